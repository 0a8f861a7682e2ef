"""The chains of a search: islands that resample as they cool, and keep their best states."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import scope
from jaxanneal._core.functions import needs_64_bits
from jaxanneal._core.pytrees import PyTree, join, move_axis
from jaxanneal.driver.devices import Devices, programs_made
from jaxanneal.driver.runner import Ensemble, Runner
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.resampling import Resampling
from jaxanneal.mcmc import blocks
from jaxanneal.mcmc.cooling import Table
from jaxanneal.mcmc.loop import Process


class Stages(NamedTuple):
    """A cooling at constant β in each stage."""

    stops: np.ndarray  # the sweep at which each ends
    betas: np.ndarray
    selection: np.ndarray  # resample first, with weights exp(−selection · U)


class Chains(NamedTuple):
    """The chains of all islands."""

    states: PyTree  # (chain, *state)
    energies: np.ndarray  # as the kernel counts them, up to a constant


class Observation(NamedTuple):
    current: Chains
    best: Chains  # each lane at its best
    rises: np.ndarray  # (chain,) how many steps have gone uphill


class Islands:
    """Groups of `lanes` chains, a block each, under a kernel that keeps their best states."""

    def __init__(self, kernel: Kernel, devices: Devices, lanes: int, steps_per_sweep: int) -> None:
        scope.hold(jax.enable_x64(needs_64_bits(kernel)))
        self.devices, self.lanes, self.steps_per_sweep = devices, lanes, steps_per_sweep
        self.scales, self.ratios = np.array(kernel.readout().scales), kernel.readout().ratios()
        kernel, self.unit = kernel.in_own_units()
        self.kernel = devices.replicate(kernel)

    def start(self, count: int, seed: int, run: int, states: PyTree, stored: PyTree = None) -> bool:
        """New chains: at uniform draws, or at `states`, repeated as needed. Did it compile?"""

        def starts(numbers: np.ndarray) -> PyTree:
            pair = jax.tree.map(lambda x: x[numbers % len(x)], states), None
            return None if states is None else pair

        self.stages, total = Stages(np.ones(1, int), *np.zeros((2, 1))), count * self.lanes
        ensemble = Ensemble(total, total, self.lanes, self.devices, starts, seed, run)
        self.runner = Runner(self._process(0, 0), ensemble, 2**62, total, stored)
        self.runner.tune, before = self._process, programs_made()
        self.runner.start_next_batch()
        if is_new := programs_made() > before:
            self.runner.advance(0)
            self.observe()
        return is_new

    def advance(self, sweeps: int, stages: Stages) -> None:
        self.stages, steps = stages, sweeps * self.steps_per_sweep
        while steps:
            steps -= self.runner.advance(steps)

    def observe(self) -> Observation:
        # Joining along the last axis and then viewing it first saves transposing every state.
        views = join(*(view for _, view in self.runner.view(_view, -1)), axis=-1)
        states, energies, rises, sound = move_axis(views, -1, 0)
        if not sound.all():
            raise ValueError(self.kernel.fault)
        with np.errstate(invalid="ignore"):
            totals = [(self.scales * np.transpose(parts)).sum(1) for parts in energies]
        current, best = map(Chains, self.kernel.unpadded(states), totals)
        return Observation(current, best, rises)

    def _process(self, now: int, stop: int) -> Process:
        stops, betas, selection = self.stages
        stops = stops * self.steps_per_sweep
        stage_of_step = np.searchsorted(stops, np.arange(now, stop), "right")
        chosen = np.flatnonzero(selection[1:])
        strengths = selection[chosen + 1] * np.abs(self.scales).max()
        move = Resampling.at(stops[chosen], strengths, self.ratios, self.lanes)
        return Process(self.kernel, Table.of(now, betas[stage_of_step], self.unit), move=move)


def _view(shared: blocks.Shared, block: blocks.Block) -> PyTree:
    kernel, (_, kept, tally) = shared[0].kernel, block.chains
    sound = jnp.broadcast_to(kernel.sound(kept), tally.valid.shape)
    return kernel.read(kept), (kernel.measure(kept), kept.lowest), tally.move.rises, sound
