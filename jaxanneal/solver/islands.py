"""The host's handle on the islands: one on each core or device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxanneal._core.functions import needs_64_bits
from jaxanneal.driver import scope
from jaxanneal.driver.devices import Devices, programs_made
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.best import keep_best
from jaxanneal.kernels.common.randomness import U32, Clock, seed_words
from jaxanneal.kernels.common.units import Units
from jaxanneal.kernels.tours.road_map import RoadMap
from jaxanneal.solver import population
from jaxanneal.solver.population import InitialChains, Island, Schedule

MOST_STAGES = 128


class Stage(NamedTuple):
    sweeps: int
    beta: float
    selection: float  # resample first, with weights exp(−selection · U)


class Chains(NamedTuple):
    """The chains of all islands."""

    states: Any  # (chain, *state)
    energies: np.ndarray  # as the kernel counts them, up to a constant


class Observation(NamedTuple):
    current: Chains
    best: Chains  # each lane at its best
    rises: np.ndarray  # (chain,) how many steps have gone uphill


class Islands:
    """`count` blocks of `lanes` chains. Their paths do not depend on the devices that run them."""

    def __init__(self, kernel: Kernel, count: int, lanes: int, steps_per_sweep: int = 1) -> None:
        self.count, self.lanes, self.steps_per_sweep = count, lanes, steps_per_sweep
        self.devices = Devices.visible(count)
        scope.hold(jax.enable_x64(needs_64_bits(kernel)))
        self.scales = np.array(kernel.readout().scales, np.float64)
        kernel, self.unit = _in_own_units(kernel)
        self.kernel = self.devices.replicate(keep_best(kernel))
        self.waves: list[Island] = []

    def start(self, seed: int, run: int, states: Any = None) -> bool:
        """New chains: at uniform draws, or at `states` (state, *shape), repeated as needed.

        Says whether it had to compile.
        """
        indices = np.arange(self.count * self.lanes, dtype=U32).reshape(self.count, self.lanes)
        states = jax.tree.map(lambda x: np.moveaxis(x[indices % len(x)], 1, -1), states)
        shared = self.kernel, seed_words(seed), U32(run)
        start, before = self.devices.compiled(population.start), programs_made()
        self.waves = [start(shared, wave) for wave in self._scatter(InitialChains(indices, states))]
        if is_new := programs_made() > before:
            self.advance(0, [])
            self.observe()
        return is_new

    def advance(self, sweeps_so_far: int, stages: Sequence[Stage]) -> None:
        def filled(values: np.ndarray, dtype: Any) -> np.ndarray:
            table = np.zeros(MOST_STAGES, dtype)
            table[: len(values)] = values
            return table

        sweeps, betas, selection = np.reshape(stages, (-1, 3)).T
        firsts = np.flatnonzero((selection > 0) | (np.arange(len(stages)) == 0))
        plan = Schedule(
            Clock.at(sweeps_so_far * self.steps_per_sweep),
            filled(sweeps * self.steps_per_sweep, U32),
            filled(np.minimum(betas * self.unit, 1e37), np.float32),
            np.int32(len(firsts)),
            filled(np.append(firsts, len(stages)), U32),
            filled(np.minimum(selection[firsts] * np.abs(self.scales).max(), 1e30), np.float32),
        )
        advance = self.devices.compiled(population.advance)
        moved = self.devices.map(lambda wave: advance((self.kernel, plan), wave), self.waves)
        self.waves = jax.block_until_ready(list(moved))

    def observe(self) -> Observation:
        view = self.devices.compiled(population.view)
        views = self._gather([view(self.kernel, wave) for wave in self.waves])
        # Joining along the last axis and then viewing it first saves transposing every state.
        *both, rises, sound = jax.tree.map(
            lambda x: np.moveaxis(np.concatenate(x, -1), -1, 0), views
        )
        if not sound.all():
            raise ValueError(self.kernel.fault)
        with np.errstate(invalid="ignore"):
            current, best = (Chains(s, (self.scales * np.transpose(e)).sum(1)) for s, e in both)
        return Observation(current, best, rises)

    def snapshot(self) -> list[np.ndarray]:
        return jax.tree.leaves(self._gather(self.waves))

    def restore(self, leaves: list[np.ndarray]) -> None:
        """Take up a snapshot, after `start` has set the structure."""
        self.waves = self._scatter(jax.tree.unflatten(jax.tree.structure(self.waves[0]), leaves))

    def _scatter(self, islands: Any) -> list[Any]:
        # Spare devices in the last wave repeat an island.
        num_waves = -(-self.count // self.devices.blocks_per_wave)
        slots = np.arange(num_waves * self.devices.blocks_per_wave) % self.count
        return [
            self.devices.scatter(jax.tree.map(lambda leaf, chosen=chosen: leaf[chosen], islands))
            for chosen in np.split(slots, num_waves)
        ]

    def _gather(self, waves: list[Any]) -> Any:
        return jax.tree.map(
            lambda *leaves: np.concatenate(leaves)[: self.count], *map(self.devices.gather, waves)
        )


def _in_own_units(kernel: Kernel) -> tuple[Kernel, float]:
    """A kernel that takes β times its unit of energy, which fits in float32 at any scale."""
    nodes, structure = jax.tree.flatten(kernel, lambda node: isinstance(node, Units | RoadMap))
    unit = 1.0
    for index, node in enumerate(nodes):
        if isinstance(node, Units):
            nodes[index], unit = replace(node, root=1.0), np.abs(node.values).max()
        elif isinstance(node, RoadMap):
            nodes[index], unit = replace(node, root_unit=1.0), node.unit
    return jax.tree.unflatten(structure, nodes), float(unit or 1)
