"""Steps on the states 0, …, K − 1: by Metropolis on a landscape, or by a given matrix."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import digits
from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal.kernels.base import Layout, Parts, Readout
from jaxanneal.kernels.common.block_sizes import plain_block_size
from jaxanneal.kernels.common.categorical import Candidates, accepts
from jaxanneal.kernels.common.fixed_point import to_fixed_point
from jaxanneal.kernels.common.fusion import as_one_kernel, at
from jaxanneal.kernels.common.randomness import Stream, below, fine_uniform
from jaxanneal.kernels.common.units import Units, once_per_model
from jaxanneal.models.finite.landscape import Landscape
from jaxanneal.models.finite.markov import MarkovChain
from jaxanneal.models.finite.numbered import ROW_TOLERANCE, Numbered


class Walkers(NamedTuple):
    states: jax.Array  # (lanes,) int32
    sound: jax.Array


@dataclass(frozen=True)
class NumberedKernel(Layout):
    limbs: tuple[Array, ...]  # the energies in exact integers, each (K,) int32
    units: Units

    def block_size(self, num_chains: int) -> int:
        return plain_block_size(num_chains, 1, self.on_cpu)

    def start(self, stream: Stream, states: jax.Array | None) -> Walkers:
        if states is None:
            states = below(len(self.limbs[0]), *stream.words()[:2])
        return Walkers(jnp.asarray(states, jnp.int32), jnp.ones(stream.lanes, bool))

    def read(self, block: Walkers) -> jax.Array:
        return block.states

    def measure(self, block: Walkers) -> Parts:
        return tuple(digit for limb in self.limbs for digit in digits.split(at(limb, block.states)))

    def readout(self) -> Readout:
        return Readout(0.0, self.units.scales())


def _levels(model: Numbered) -> tuple[tuple[Array, ...], Units]:
    fixed = to_fixed_point(model.energies, np.max)
    return tuple(limb.astype(np.int32) for limb in fixed.limbs), Units.of(fixed.units)


@once_per_model
def _thresholds(model: Landscape) -> tuple[np.ndarray, np.ndarray]:
    """The chance of the entries before each in its row, as the two words of a 64-bit fraction."""
    # Integers wrap around, so one running sum serves all rows and loses nothing.
    shares = np.minimum(model.chances * 2.0**64, 2.0**64 - 2048).astype(np.uint64)
    before = shares.cumsum() - shares
    before -= np.repeat(before[model.starts[:-1]], np.diff(model.starts))
    # Rounding can carry the end of a row past 1.
    rows = np.repeat(np.arange(model.num_states), np.diff(model.starts))
    before[(model.chances.cumsum() - model.chances - rows > 0.75) & (before < 2**62)] = 2**64 - 1
    return (before >> 32).astype(np.uint32), before.astype(np.uint32)


@pytree
class LandscapeWalk(NumberedKernel):
    name = "landscape"
    fusable = True

    starts: Array
    targets: Array
    thresholds: tuple[Array, Array]
    depth: int = field(metadata=STATIC)  # how many halvings find an entry in the longest row

    @staticmethod
    def of(model: Landscape, on_cpu: bool) -> "LandscapeWalk":
        rows = model.starts, model.targets, _thresholds(model)
        depth = int(np.diff(model.starts).max() - 1).bit_length()
        limbs, units = _levels(model)
        return LandscapeWalk("energy", on_cpu, limbs, units, *rows, depth)

    def step(self, block: Walkers, beta: jax.Array, stream: Stream) -> Walkers:
        old, (high, low, *test) = block.states, stream.words()
        entry, last = at(self.starts, old), at(self.starts, old + 1) - 1
        for power in reversed(range(self.depth)):
            further = jnp.minimum(entry + 2**power, last)
            mark_high, mark_low = (at(word, further) for word in self.thresholds)
            passed = (high > mark_high) | ((high == mark_high) & (low >= mark_low))
            entry = jnp.where(passed, further, entry)
        new = at(self.targets, entry)
        cost = self.units.as_float([at(limb, new) - at(limb, old) for limb in self.limbs])
        made = accepts(cost, self.units.rate(beta), fine_uniform(*test))
        return block._replace(states=jnp.where(made, new, old))


@pytree
class MatrixWalk(NumberedKernel):
    name = "matrix"
    fault = "matrix_fn gave a row that is not a distribution (or n passed the range of int32)"

    model: MarkovChain

    @staticmethod
    def of(model: MarkovChain, on_cpu: bool) -> "MatrixWalk":
        return MatrixWalk("energy", on_cpu, *_levels(model), model)

    @property
    def fusable(self) -> bool:  # type: ignore[override]
        return self.model.function is None

    def block_size(self, num_chains: int) -> int:
        values = self.model.num_states ** (1 + self.model.with_beta)
        return plain_block_size(num_chains, values, self.on_cpu)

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
        valid = (jnp.abs(total - 1) <= slack) & (candidates.least(chances) >= -1e-6)
        return Walkers(candidates.draw(chances, uniform).astype(jnp.int32), block.sound & valid)

    def sound(self, block: Walkers) -> jax.Array:
        return block.sound
