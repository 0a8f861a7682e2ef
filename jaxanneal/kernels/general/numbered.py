"""Steps on the states 0, …, K − 1: by Metropolis on a landscape, or by a given matrix."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal._core import digits
from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.base import Kernel, Parts, Readout
from jaxanneal.kernels.common.block_sizes import plain_block_size
from jaxanneal.kernels.common.categorical import Candidates, accepts, below, fine_uniform
from jaxanneal.kernels.common.fusion import as_one_kernel
from jaxanneal.kernels.common.randomness import Stream
from jaxanneal.kernels.local.terms import at
from jaxanneal.kernels.quadratic.rules import base2_rate
from jaxanneal.models.finite.numbered import ROW_TOLERANCE


class Walkers(NamedTuple):
    states: jax.Array  # (lanes,) int32
    sound: jax.Array


@dataclass(frozen=True)
class NumberedKernel(Kernel):
    model: Any

    def block_size(self, num_chains: int) -> int:
        return plain_block_size(num_chains, 1)

    def start(self, stream: Stream, states: jax.Array | None) -> Walkers:
        if states is None:
            states = below(self.model.num_states, *stream.words()[:2])
        return Walkers(jnp.asarray(states, jnp.int32), jnp.ones(stream.lanes, bool))

    def read(self, block: Walkers) -> jax.Array:
        return block.states

    def measure(self, block: Walkers) -> Parts:
        limbs = self.model.levels.limbs
        return tuple(digit for limb in limbs for digit in digits.split(at(limb, block.states)))

    def readout(self) -> Readout:
        return Readout(0.0, self.model.levels.units.scales())


@pytree
@dataclass(frozen=True)
class LandscapeWalk(NumberedKernel):
    name = "landscape"
    fusable = True

    def step(self, block: Walkers, beta: jax.Array, stream: Stream) -> Walkers:
        model, old = self.model, block.states
        high, low, *test = stream.words()
        entry, last = at(model.starts, old), at(model.starts, old + 1) - 1
        for power in reversed(range(model.search_depth)):
            further = jnp.minimum(entry + 2**power, last)
            mark_high, mark_low = (at(word, further) for word in model.thresholds)
            passed = (high > mark_high) | ((high == mark_high) & (low >= mark_low))
            entry = jnp.where(passed, further, entry)
        new, (limbs, units) = at(model.targets, entry), model.levels
        cost = units.as_float([at(limb, new) - at(limb, old) for limb in limbs])
        made = accepts(cost, base2_rate(beta, units.root), fine_uniform(*test))
        return block._replace(states=jnp.where(made, new, old))


@pytree
@dataclass(frozen=True)
class MatrixWalk(NumberedKernel):
    name = "matrix"
    fault = "matrix_fn gave a row that is not a law (or n passed the range of int32)"

    @property
    def fusable(self) -> bool:  # type: ignore[override]
        return self.model.function is None

    def block_size(self, num_chains: int) -> int:
        return plain_block_size(num_chains, self.model.num_states ** (1 + self.model.with_beta))

    def step(self, block: Walkers, beta: jax.Array, stream: Stream) -> Walkers:
        model, clock = self.model, stream.clock
        n = clock.low.astype(jnp.int32) if model.whole_steps else clock.as_float()
        if model.with_beta:
            rows = jax.vmap(lambda b, x: at(model.matrix(n, b), x))(beta, block.states)
        else:
            rows = at(model.matrix(n), block.states)
        candidates = Candidates(model.num_states)
        chances = candidates.listed(rows.T.astype(jnp.float32))
        inputs = chances, fine_uniform(*stream.words()[:2])
        block = block._replace(sound=block.sound & (n > 0))
        if candidates.stacked:
            return as_one_kernel(MatrixWalk._draw, self, block, *inputs)
        return self._draw(block, *inputs)

    def _draw(self, block: Walkers, chances: list[jax.Array], uniform: jax.Array) -> Walkers:
        candidates = Candidates(self.model.num_states)
        total = candidates.fold(lambda total, _, x: total + x, jnp.zeros_like(uniform), chances)
        # A float32 sum rounds, and `1 - p` can come out just below zero.
        slack = ROW_TOLERANCE + candidates.size * 2.0**-23
        lawful = (jnp.abs(total - 1) <= slack) & (candidates.least(chances) >= -1e-6)
        return Walkers(candidates.draw(chances, uniform).astype(jnp.int32), block.sound & lawful)

    def sound(self, block: Walkers) -> jax.Array:
        return block.sound
