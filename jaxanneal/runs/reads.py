"""Independent runs of one schedule on a quadratic model, of which only the last states are kept."""

import math
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal.driver import hosts, memory, scope
from jaxanneal.driver.checkpoint import Checkpoint
from jaxanneal.driver.chunks import SHORT_SECONDS, drive
from jaxanneal.driver.devices import Devices
from jaxanneal.driver.signals import deferred_stop
from jaxanneal.kernels.common.block_sizes import NARROWEST
from jaxanneal.kernels.common.fusion import as_one_kernel, row_at
from jaxanneal.kernels.common.neighbours import FEWEST_ROWS
from jaxanneal.kernels.common.randomness import U32, Clock, Stream, SweepNoise, Words, chain_keys
from jaxanneal.kernels.quadratic.flip_loop import FlipLoop
from jaxanneal.kernels.quadratic.site_loop import SiteLoop
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep, Spins
from jaxanneal.kernels.quadratic.tables import matrix_tables, padded_tables
from jaxanneal.kernels.select import choose_kernel, few_chains
from jaxanneal.models.binary.quadratic import Quadratic
from jaxanneal.runs.ladder import Ladder

_MOST_SWEEPS = 8192  # in one compiled call


class Reads(NamedTuple):
    states: np.ndarray  # (reads, sites) int8
    num_complete: int  # the others were hurried through the rest of the schedule, after Ctrl-C
    interrupted: bool


@scope.job
def anneal_reads(
    model: Quadratic,
    ladder: Ladder,
    num_reads: int,
    seed: int,
    *,
    starts: np.ndarray | None = None,
    metropolis: bool = True,
    random_order: bool = False,
    enough: Callable[[], bool] | None = None,
) -> Reads:
    """Anneal from `starts`, shaped (reads, sites), or from uniform draws.

    On a CPU a sweep visits the sites in the order of their labels. `enough` is asked once for each
    finished read, in order, whether that read should be the last.
    """
    if not model.num_sites:
        return Reads(np.empty((num_reads, 0), np.int8), num_reads, False)
    seed = hosts.from_first(lambda: seed)  # each host may have drawn its own
    hosts.check_same(lambda: {"model": model, "num_reads": num_reads, "sweeps": ladder.num_sweeps})
    kernel = _choose_kernel(model, num_reads, metropolis, random_order)
    job = _Job(kernel, model.num_sites, ladder, num_reads, seed, starts, enough)
    if job.is_brief():
        job.advance(job.first_chunk)
    else:
        started = monotonic()
        # Listening here as well as in the driver catches a Ctrl-C during the last chunk.
        with deferred_stop(False) as job.signals:
            drive(job, Checkpoint(None, dict, seed), progress=False)
        # Ctrl-C must be able to stop a user's loop over short calls, which have little to lose.
        stop, seconds = hosts.greatest_over_hosts(bool(job.signals), monotonic() - started)
        if stop and seconds < SHORT_SECONDS * job.progress()[0]:
            raise KeyboardInterrupt
    num_complete = job.num_done
    if job.waves:
        job.hurry()
    return Reads(job.states[: job.num_done], num_complete, num_complete < job.num_reads)


def check_room(num_reads: int, num_sites: int) -> None:
    """Refuse reads that would not fit in memory, with their starts and the copies made of them."""
    if (needed := 4 * num_reads * (num_sites + 8)) > 2**25:
        memory.waves_that_fit(Devices.visible(1), 1, 0, 0, needed, None)


def _choose_kernel(
    model: Quadratic, num_reads: int, metropolis: bool, random_order: bool
) -> QuadraticSweep:
    if jax.default_backend() != "cpu" and not random_order:
        kernel: Any = choose_kernel(model, "gibbs", num_reads, None)
        return replace(kernel, metropolis=metropolis)
    size, num_edges = model.num_sites, len(model.pairs)
    # A flip reaches a matrix's sixteen entries in the time of one neighbour in a list.
    dense = size <= FEWEST_ROWS or size**2 <= 16 * num_edges
    # A flip is cheaper in a matrix than `few_chains` assumes, and a call dearer for a few sites.
    degree = 2 * num_edges / size
    weight = 0.5 if dense and degree > 64 else 2 if size <= 64 and degree < 16 else 1
    # Chains side by side would have to share a random order, and so be correlated.
    singly = random_order or few_chains(math.ceil(weight * num_reads), degree)
    tables = matrix_tables(model) if singly and dense else padded_tables(model, np.arange(size))
    shape = tables.graph.sites.shape
    if singly:
        return FlipLoop(tables, None, shape, metropolis=metropolis, random_order=random_order)
    return SiteLoop(tables, None, shape, metropolis=metropolis)


class _Job:
    """Takes a few waves of reads at a time through the whole schedule. A step is a sweep."""

    title = "Annealing"

    def __init__(
        self,
        kernel: QuadraticSweep,
        num_sites: int,
        ladder: Ladder,
        num_reads: int,
        seed: int,
        starts: np.ndarray | None,
        enough: Callable[[], bool] | None,
    ) -> None:
        self.ladder, self.num_reads, self.seed, self.enough = ladder, num_reads, seed, enough
        # Narrow blocks finish sooner, so `enough` is asked about as often as if reads ran singly.
        self.lanes = kernel.block_size(min(num_reads, NARROWEST) if enough else num_reads)
        cost = max(self.lanes, 64)  # of a block's sweep, in lanes of the site loop
        self.program = _anneal
        small = num_sites <= FEWEST_ROWS and not enough
        if self.lanes == 1 and small and num_reads >= 2 * NARROWEST:
            self.lanes, cost, self.program = NARROWEST, NARROWEST * cost, _anneal_in_turn
        self.devices = Devices.visible(-(-num_reads // self.lanes))
        self.wave_size = self.lanes * self.devices.blocks_per_wave
        graph, self.unit = kernel.tables.graph, float(kernel.tables.units[0])
        work = num_sites + int(graph.starts[-1]) * graph.others.shape[1] // 4
        self.first_chunk = self.last_chunk = max(2**27 // (cost * work), 1)
        # β comes in the tables' own unit, and each array that is left out makes a call quicker.
        unread: Any = dict.fromkeys(["units", "root_unit", "all_down", "offset"])
        self.kernel = kernel = replace(kernel, tables=replace(kernel.tables, **unread))
        # Moving a small model to the device costs as much as sending it with a dozen calls.
        if not self.is_brief() or (num_reads - 1) // self.wave_size * (work + 10**4) > 10**5:
            many = self.devices.blocks_per_wave > 1
            self.kernel = self.devices.replicate(kernel) if many else jax.device_put(kernel)
        sizes = self.lanes, kernel.num_sites, kernel.tables.weights[0].shape
        self.run = self.devices.compiled(self.program, sizes=sizes)
        self.fresh = starts is None
        self.states = np.empty((num_reads, num_sites), np.int8) if starts is None else starts.copy()
        self.num_done = 0
        self.signals: list[int] = []
        self.waves: dict[int, Any] = {}  # the states of the running waves, by first read
        self.sweep = 0  # how far those are

    def is_brief(self) -> bool:
        num_waves = -(-self.num_reads // self.wave_size)
        in_one_go = self.ladder.num_sweeps <= _MOST_SWEEPS and not self.enough
        return in_one_go and num_waves * self._steps_per_wave() <= self.first_chunk

    def _steps_per_wave(self) -> int:
        return self.ladder.num_sweeps + 1

    def finished(self) -> bool:
        return self.num_done == self.num_reads or any(hosts.greatest_over_hosts(len(self.signals)))

    def advance(self, steps: int) -> int:
        num_sweeps, rounds = self.ladder.num_sweeps, 1
        if not self.waves:
            if num_sweeps <= _MOST_SWEEPS and not self.enough:
                rounds = max(steps // self._steps_per_wave(), 1)
            firsts = range(self.num_done, self.num_reads, self.wave_size)
            at_once = self.devices.waves_at_once if len(firsts) > 1 else 1
            self.waves = dict.fromkeys(firsts[: rounds * at_once])
        count = min(steps, num_sweeps - self.sweep, _MOST_SWEEPS)
        self.last_chunk = min(steps, _MOST_SWEEPS)
        self._run(np.arange(self.sweep, self.sweep + count), self.sweep + count == num_sweeps)
        return rounds * max(count, 1)

    def hurry(self) -> None:
        """Finish the running reads in one chunk, skipping evenly through the schedule."""
        left = self.ladder.num_sweeps - self.sweep
        count = min(left, self.last_chunk)
        self._run(self.sweep + np.arange(1, count + 1) * left // count - 1, last=True)

    def progress(self) -> tuple[float, str]:
        running = min(len(self.waves) * self.wave_size, self.num_reads - self.num_done)
        return (self.num_done + running * self.sweep / self._steps_per_wave()) / self.num_reads, ""

    def snapshot(self) -> None:
        """Reads keep no checkpoint."""

    def _run(self, sweeps: np.ndarray, last: bool) -> None:
        """Run the waves at the temperatures of `sweeps`."""
        # In the tables' own unit, any β that matters fits in float32.
        betas = np.zeros(_MOST_SWEEPS, np.float32)
        betas[: len(sweeps)] = np.minimum(self.ladder.at(sweeps), 1e30 / self.unit) * self.unit
        words = *divmod(self.seed, 2**32)[::-1], *divmod(self.sweep, 2**32)[::-1]
        control = np.array([*words, len(sweeps), self.fresh and not self.sweep], U32)
        shared, num_sites = (self.kernel, betas, control), self.states.shape[1]
        fetch: Any = self.devices.gather if self.wave_size > self.lanes else np.asarray

        def run_wave(first: int) -> None:
            firsts = np.arange(first, first + self.wave_size, self.lanes, dtype=U32)
            reads = [self.states[start : start + self.lanes] for start in firsts.tolist()]
            if (states := self.waves[first]) is None:
                states = np.zeros((len(reads), self.kernel.num_sites, self.lanes), np.int8)
                for block, rows in zip(states, () if self.fresh else reads, strict=False):
                    block[:num_sites, : len(rows)] = rows.T
            states = fetch(self.run(shared, (firsts, states)))
            self.waves[first] = None if last else states
            for block, rows in zip(states, reads if last else (), strict=False):
                rows[:] = block[:num_sites, : len(rows)].T

        firsts = list(self.waves)
        list((self.devices.map if len(firsts) > 1 else map)(run_wave, firsts))
        self.sweep += len(sweeps)
        if last:
            self._collect(min(firsts[-1] + self.wave_size, self.num_reads))

    def _collect(self, num_done: int) -> None:
        if self.enough is not None:
            for count in range(self.num_done + 1, num_done + 1):
                if any(hosts.greatest_over_hosts(self.enough())):
                    num_done = self.num_reads = count
                    break
        self.num_done, self.waves, self.sweep = num_done, {}, 0


def _anneal(shared: tuple[QuadraticSweep, jax.Array, jax.Array], block: tuple) -> jax.Array:
    """The states of a block of reads, shaped (sites, lanes), after some sweeps.

    One program serves every chunk of a job, and its small arguments travel as one array.
    """
    (kernel, betas, control), (first, states) = shared, block
    kernel = replace(kernel, tables=replace(kernel.tables, root_unit=np.float64(1)))
    seed, now, count, fresh = control[:2], Clock(*control[2:4]), control[4], control[5]
    num_sites, lanes = states.shape
    keys = chain_keys(seed, jnp.zeros((), U32), first + jnp.arange(lanes, dtype=U32))
    stream = Stream(keys, Clock.at(0))
    drawn = SweepNoise.draw(stream).word(jnp.arange(num_sites, dtype=U32)[:, None]) >> 31
    spins = kernel.start(stream, jnp.where(fresh == 1, drawn.astype(jnp.int8), states))
    arguments = kernel, spins, keys, betas, now, count
    return kernel.read(as_one_kernel(_sweep, *arguments) if kernel.fusable else _sweep(*arguments))


def _anneal_in_turn(shared: tuple[QuadraticSweep, jax.Array, jax.Array], block: tuple) -> jax.Array:
    """As `_anneal`, for a kernel that runs one read at a time: a call for each would cost more."""
    first, states = block
    singles = first + jnp.arange(states.shape[1], dtype=U32), states.T[:, :, None]
    return lax.map(lambda single: _anneal(shared, single), singles)[:, :, 0].T


def _sweep(
    kernel: QuadraticSweep, spins: Spins, keys: Words, betas: jax.Array, now: Clock, count: Any
) -> Spins:
    def step(index: jax.Array, carry: tuple[Spins, Clock]) -> tuple[Spins, Clock]:
        stream = Stream(keys, carry[1].tick())
        beta = jnp.full(stream.lanes, row_at(betas, index))
        return kernel.step(carry[0], beta, stream), stream.clock

    return lax.fori_loop(U32(0), count, step, (spins, now))[0]
