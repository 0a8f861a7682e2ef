"""Kernels that evaluate a user's whole energy function at each candidate state."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core.functions import Traced
from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.base import Kernel, Parts, Readout, parts_of, readout_of, where_chains, widen
from jaxanneal.kernels.common.block_sizes import plain_block_size
from jaxanneal.kernels.common.categorical import (
    Candidates,
    SiteProposal,
    accepts,
    below,
    fine_uniform,
)
from jaxanneal.kernels.common.fusion import in_memory, row_at, set_row
from jaxanneal.kernels.common.randomness import U32, Stream, SweepNoise
from jaxanneal.kernels.general.chains_last import map_chains
from jaxanneal.kernels.local.terms import at
from jaxanneal.kernels.quadratic.rules import base2_rate
from jaxanneal.models.custom import KEY_TYPE


class Evaluated(NamedTuple):
    states: Any
    energy: Parts  # always fresh from the function, so it cannot drift
    sound: jax.Array


@dataclass(frozen=True)
class WholeEnergy(Kernel):
    fault = "energy_fn was NaN or infinite, or an integer in it passed 64 bits"

    model: Any
    function: Traced  # the model's, in the form that can run here

    def block_size(self, num_chains: int) -> int:
        return plain_block_size(num_chains, self.function.largest_array)

    def start(self, stream: Stream, states: Any | None) -> Evaluated:
        if states is None:
            states = self.first_states(stream)
        states, energy = self.settled(self.held(states), stream)
        return Evaluated(states, energy, jnp.isfinite(energy[0]))

    def held(self, states: Any) -> Any:
        """`states` in the types that a block holds them in."""
        return states.astype(Candidates(self.model.most_values).dtype)

    def first_states(self, stream: Stream) -> Any:
        sites = jnp.arange(self.model.num_sites, dtype=U32)[:, None]
        return below(at(self.model.sizes, sites), stream.words(sites)[0])

    def evaluate(self, states: Any) -> Parts:
        return parts_of(map_chains(self.function, widen(states)))

    def settled(self, states: Any, stream: Stream) -> tuple[Any, Parts]:
        """`states` and their energy, which rounds alike at every call, and so after a resume."""
        states = in_memory(states, stream.keys[0][0])
        return states, in_memory(self.evaluate(states), stream.keys[0][0])

    def difference(self, new: Parts, old: Parts) -> jax.Array:
        """In float32, but subtracted first, so that no large constant drowns it."""
        parts = zip(self.readout().scales, new, old, strict=True)
        change: Any = sum(scale * (a - b).astype(jnp.float32) for scale, a, b in parts)
        return jnp.where(jnp.isfinite(new[0]), jnp.clip(change, -1e38, 1e38), change)

    def read(self, block: Evaluated) -> Any:
        return block.states

    def measure(self, block: Evaluated) -> Parts:
        return block.energy

    def readout(self) -> Readout:
        return readout_of(self.function.dtype)

    def sound(self, block: Evaluated) -> jax.Array:
        return block.sound


@pytree
@dataclass(frozen=True)
class FunctionGibbs(WholeEnergy):
    name = "whole energy"

    def block_size(self, num_chains: int) -> int:
        values = self.function.largest_array * self.model.most_values
        return plain_block_size(num_chains, values)

    def step(self, block: Evaluated, beta: jax.Array, stream: Stream) -> Evaluated:
        noise, rate = SweepNoise.draw(stream), base2_rate(beta, 1.0)
        candidates = Candidates(self.model.most_values)

        def visit(site: jax.Array, block: Evaluated) -> Evaluated:
            size, values = row_at(self.model.sizes, site), jnp.arange(candidates.size, dtype="i4")

            # The candidates go side by side, as if they were more chains.
            tried = jnp.repeat(jnp.minimum(values, size - 1), stream.lanes).astype(candidates.dtype)
            states = set_row(jnp.tile(block.states, candidates.size), tried, site)
            energies = tuple(x.reshape(-1, stream.lanes) for x in self.settled(states, stream)[1])
            costs = self.difference(energies, block.energy)
            costs = jnp.where(values[:, None] < size, costs - costs.min(0), jnp.inf)
            new = candidates.heat_bath(candidates.listed(costs), rate, noise.uniform(site))
            return Evaluated(
                set_row(block.states, new, site),
                tuple(candidates.take(candidates.listed(part), new) for part in energies),
                block.sound & jnp.isfinite(energies[0]).all(0),
            )

        block = lax.fori_loop(U32(0), U32(self.model.num_sites), visit, block)
        return Evaluated(*self.settled(block.states, stream), block.sound)


@dataclass(frozen=True)
class FunctionMetropolis(WholeEnergy):
    @abstractmethod
    def propose(self, states: Any, stream: Stream) -> tuple[Any, jax.Array]:
        """The proposed states, and the uniform of the test."""

    def lawful(self, energy: jax.Array) -> jax.Array:
        return jnp.isfinite(energy)

    def step(self, block: Evaluated, beta: jax.Array, stream: Stream) -> Evaluated:
        states, uniform = self.propose(block.states, stream)
        states, energy = self.settled(states, stream)
        made = accepts(self.difference(energy, block.energy), base2_rate(beta, 1.0), uniform)
        kept = where_chains(made, (states, energy), block[:2])
        return Evaluated(kept[0], kept[1], block.sound & self.lawful(energy[0]))


@pytree
@dataclass(frozen=True)
class FunctionSingleSite(FunctionMetropolis):
    name = "whole energy"

    def propose(self, states: jax.Array, stream: Stream) -> tuple[jax.Array, jax.Array]:
        proposal = SiteProposal.draw(stream, len(states), self.model.most_values)
        old = jnp.take_along_axis(states, proposal.site[None], 0, mode="promise_in_bounds")[0]
        new = proposal.other_value(old, at(self.model.sizes, proposal.site))
        chosen = jnp.arange(len(states), dtype=U32)[:, None] == proposal.site
        return jnp.where(chosen, in_memory(new, stream.clock.low), states), proposal.uniform


@pytree
@dataclass(frozen=True)
class OwnProposal(FunctionMetropolis):
    name = "own proposal"
    fault = "energy_fn was NaN or −∞, or +∞ at the start, or an integer in it passed 64 bits"

    def held(self, states: Any) -> Any:
        return jax.tree.map(lambda x, like: x.astype(like.dtype), states, self.model.state_like())

    def first_states(self, stream: Stream) -> Any:
        return jax.tree.map(
            lambda x: jnp.repeat(jnp.asarray(x)[..., None], stream.lanes, -1),
            self.model.initial_state,
        )

    def propose(self, states: Any, stream: Stream) -> tuple[Any, jax.Array]:
        words = stream.words()
        keys = jax.random.wrap_key_data(jnp.stack(words[:2], 1), impl=KEY_TYPE)
        proposed = jax.vmap(self.model.proposal.exact, (0, -1), -1)(keys, states)
        return proposed, fine_uniform(*words[2:])

    def lawful(self, energy: jax.Array) -> jax.Array:
        return energy > -jnp.inf  # +∞ marks a state that is never entered
