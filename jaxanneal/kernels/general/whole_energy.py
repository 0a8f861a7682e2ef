"""Kernels that evaluate a user's whole energy function at each candidate state."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core.functions import Traced
from jaxanneal._core.pytrees import STATIC, Array, PyTree, pytree
from jaxanneal.kernels.base import (
    Layout,
    Parts,
    Readout,
    excess,
    parts_of,
    readout_of,
    where_chains,
    widen,
)
from jaxanneal.kernels.common.block_sizes import plain_block_size
from jaxanneal.kernels.common.categorical import Candidates, SiteProposal, accepts
from jaxanneal.kernels.common.fusion import at, in_memory, row_at, set_row
from jaxanneal.kernels.common.randomness import U32, Stream, SweepNoise, below, fine_uniform
from jaxanneal.kernels.common.units import PLAIN
from jaxanneal.kernels.general.chains_last import map_chains
from jaxanneal.models.categorical.discrete import Discrete
from jaxanneal.models.custom import KEY_TYPE


class Evaluated(NamedTuple):
    states: PyTree
    energy: Parts  # always fresh from the function, so it cannot drift
    sound: jax.Array


@dataclass(frozen=True)
class WholeEnergy(Layout):
    fault = "energy_fn was NaN or infinite, or an integer in it passed 64 bits"

    function: Traced  # the model's, in the form that can run here

    def block_size(self, num_chains: int) -> int:
        return plain_block_size(num_chains, self.function.largest_array, self.on_cpu)

    def start(self, stream: Stream, states: PyTree | None) -> Evaluated:
        if states is None:
            states = self.first_states(stream)
        states, energy = self.settled(self.held(states), stream)
        return Evaluated(states, energy, jnp.isfinite(energy[0]))

    @abstractmethod
    def held(self, states: PyTree) -> PyTree:
        """`states` in the types that a block holds them in."""

    @abstractmethod
    def first_states(self, stream: Stream) -> PyTree: ...

    def settled(self, states: PyTree, stream: Stream) -> tuple[PyTree, Parts]:
        """`states` and their energy, which rounds alike at every call, and so after a resume."""
        states = in_memory(states, word := stream.keys[0][0], self.on_cpu)
        energy = parts_of(map_chains(self.function, widen(states)))
        return states, in_memory(energy, word, self.on_cpu)

    def difference(self, new: Parts, old: Parts) -> jax.Array:
        """In float32, but subtracted first, so that no large constant drowns it."""
        change = excess(self.readout().scales, new, old)
        return jnp.where(jnp.isfinite(new[0]), jnp.clip(change, -1e38, 1e38), change)

    def read(self, block: Evaluated) -> PyTree:
        return block.states

    def measure(self, block: Evaluated) -> Parts:
        return block.energy

    def readout(self) -> Readout:
        return readout_of(self.function.dtype)

    def sound(self, block: Evaluated) -> jax.Array:
        return block.sound

    def metropolis(
        self,
        block: Evaluated,
        proposed: PyTree,
        uniform: jax.Array,
        beta: jax.Array,
        stream: Stream,
    ) -> Evaluated:
        states, energy = self.settled(proposed, stream)
        made = accepts(self.difference(energy, block.energy), PLAIN.rate(beta), uniform)
        states, kept = where_chains(made, (states, energy), block[:2])
        return Evaluated(states, kept, block.sound & self.is_valid(energy[0]))

    def is_valid(self, energy: jax.Array) -> jax.Array:
        return jnp.isfinite(energy)


@dataclass(frozen=True)
class OnSites(WholeEnergy):
    name = "whole energy"

    sizes: Array
    most_values: int = field(metadata=STATIC)

    @classmethod
    def of(cls, model: Discrete, on_cpu: bool) -> Self:
        return cls("energy", on_cpu, model.function.runnable, model.sizes, model.most_values)

    def held(self, states: jax.Array) -> jax.Array:
        return states.astype(Candidates(self.most_values).dtype)

    def first_states(self, stream: Stream) -> jax.Array:
        sites = jnp.arange(len(self.sizes), dtype=U32)[:, None]
        return below(at(self.sizes, sites), stream.words(sites)[0])


@pytree
class FunctionGibbs(OnSites):
    def block_size(self, num_chains: int) -> int:
        values = self.function.largest_array * self.most_values
        return plain_block_size(num_chains, values, self.on_cpu)

    def step(self, block: Evaluated, beta: jax.Array, stream: Stream) -> Evaluated:
        noise, rate = SweepNoise.draw(stream), PLAIN.rate(beta)
        candidates = Candidates(self.most_values)

        def visit(site: jax.Array, block: Evaluated) -> Evaluated:
            size, values = row_at(self.sizes, site), jnp.arange(candidates.size, dtype="i4")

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

        block = lax.fori_loop(U32(0), U32(len(self.sizes)), visit, block)
        return Evaluated(*self.settled(block.states, stream), block.sound)


@pytree
class FunctionSingleSite(OnSites):
    def step(self, block: Evaluated, beta: jax.Array, stream: Stream) -> Evaluated:
        states = block.states
        proposal = SiteProposal.draw(stream, len(states), self.most_values, self.on_cpu)
        old = jnp.take_along_axis(states, proposal.site[None], 0, mode="promise_in_bounds")[0]
        new = proposal.other_value(old, at(self.sizes, proposal.site))
        chosen = jnp.arange(len(states), dtype=U32)[:, None] == proposal.site
        states = jnp.where(chosen, in_memory(new, stream.clock.low, self.on_cpu), states)
        return self.metropolis(block, states, proposal.uniform, beta, stream)


@pytree
class OwnProposal(WholeEnergy):
    name = "own proposal"
    fault = "energy_fn was NaN or −∞, or +∞ at the start, or an integer in it passed 64 bits"

    proposal: Traced
    initial_state: PyTree

    def held(self, states: PyTree) -> PyTree:
        return jax.tree.map(lambda x, like: x.astype(like.dtype), states, self.initial_state)

    def first_states(self, stream: Stream) -> PyTree:
        return jax.tree.map(
            lambda x: jnp.repeat(x[..., None], stream.lanes, -1), self.initial_state
        )

    def step(self, block: Evaluated, beta: jax.Array, stream: Stream) -> Evaluated:
        words = stream.words()
        keys = jax.random.wrap_key_data(jnp.stack(words[:2], 1), impl=KEY_TYPE)
        proposed = jax.vmap(self.proposal, (0, -1), -1)(keys, block.states)
        return self.metropolis(block, proposed, fine_uniform(*words[2:]), beta, stream)

    def is_valid(self, energy: jax.Array) -> jax.Array:
        return energy > -jnp.inf  # +∞ marks a state that is never entered
