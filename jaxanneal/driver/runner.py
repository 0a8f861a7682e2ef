"""Many independent chains as a job for the driver, reporting their sums at the recorded steps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import jax
import numpy as np

from jaxanneal._core.functions import needs_64_bits
from jaxanneal.driver import hosts, memory, scope
from jaxanneal.driver.checkpoint import Checkpoint
from jaxanneal.driver.devices import Devices
from jaxanneal.kernels.base import Readout
from jaxanneal.kernels.common.randomness import Clock, seed_words
from jaxanneal.mcmc import blocks
from jaxanneal.mcmc.loop import Process, Tally, total
from jaxanneal.runs.plan import Plan

FIRST_CHUNK_UPDATES = 2**23
_MOST_STOPS = 32  # in one compiled call


class Recorder(Protocol):
    """Reduces what the chains report. At each step it hears from them in order."""

    steps: np.ndarray  # increasing
    wants_states: bool

    def absorb(self, records: np.ndarray, chains: range, tally: Tally) -> None:
        """Take the tally of `chains` at `steps[records]`, shaped (records, ..., chains)."""

    def absorb_states(self, chains: range, states: Any) -> None:
        """Take the last states of `chains`."""

    def snapshot(self) -> Any: ...


@dataclass(frozen=True)
class Cohort:
    """Consecutive chains that are equally far along, as a checkpoint holds them.

    States are in the model's own values, so a checkpoint does not depend on any kernel's layout.
    Without states, the chains start again from step 0, and report only the steps after `recorded`.
    """

    chains: range
    recorded: int = 0
    step: int = 0
    states: Any = None  # a list of arrays, (chains, *state)
    tally: Any = None  # a list of arrays, (..., chains)

    def part(self, where: slice) -> "Cohort":
        states = jax.tree.map(lambda leaf: leaf[where], self.states)
        tally = jax.tree.map(lambda leaf: leaf[..., where], self.tally)
        return replace(self, chains=self.chains[where], states=states, tally=tally)


class Ensemble:
    """Runs the chains of `plan` to `num_steps`, in as few batches as memory allows.

    Set `recorder` before driving it. It comes second, so that a job whose result of `result_bytes`
    would not fit is refused before anything is allocated.
    """

    title = "Annealing"
    recorder: Recorder

    def __init__(
        self,
        plan: Plan,
        num_steps: int,
        saved: Checkpoint,
        result_bytes: int,
        memory_limit: float | None,
    ) -> None:
        self.plan, self.num_steps, self.seed = plan, num_steps, saved.seed
        scope.hold(jax.enable_x64(needs_64_bits(plan.process)))
        num_blocks = -(-plan.total_chains // plan.lanes)
        self.devices = Devices.visible(num_blocks, plan.process.kernel.splits)
        lanes = jax.ShapeDtypeStruct((plan.lanes,), np.uint32)
        members = blocks.Members(lanes, lanes, None, None)
        block = jax.eval_shape(blocks.start, (plan.process, seed_words(self.seed)), members)
        self.tally_structure = jax.tree.structure(block.chains.tally)
        report_bytes = _bytes(jax.eval_shape(Process.report, plan.process, block.chains))
        self.num_stops = int(np.clip(2**22 // report_bytes, 1, _MOST_STOPS))
        block_bytes = _bytes(block) + self.num_stops * report_bytes
        if saved.path is not None or not plan.observable.tracked:
            block_bytes += 2 * plan.lanes * plan.state_size  # states leave the kernel's layout
        wave_size = plan.lanes * self.devices.blocks_per_wave
        num_waves = -(-plan.total_chains // wave_size)
        self.batch_size = wave_size * memory.waves_that_fit(
            self.devices, num_waves, block_bytes, _bytes(plan.process), result_bytes, memory_limit
        )
        held = min(self.batch_size, plan.total_chains)
        self.first_chunk = max(FIRST_CHUNK_UPDATES // (held * max(plan.state_size, 16)), 1)
        if not plan.process.is_fused:  # a user's function may take any time
            self.first_chunk = min(self.first_chunk, 8)
        if plan.process.kernel.fault:  # it runs a user's function, which may cost anything
            self.first_chunk = 1
        self.process = self.devices.replicate(plan.process)

        cohorts = [Cohort(range(plan.total_chains))]
        if saved.stored is not None:
            cohorts = [Cohort(**fields) for fields in saved.stored["cohorts"]]
            if jax.tree.leaves(block.chains.tally)[0].dtype == np.float64:
                cohorts = [_in_float64(cohort, saved.stored["readout"]) for cohort in cohorts]
            elif saved.stored["readout"] != list(plan.readout.scales):
                raise saved.refusal("its sums are in other units")
        self.done = [cohort for cohort in cohorts if cohort.recorded == num_steps]
        self.waiting = cohorts[len(self.done) :]
        self.live: Cohort | None = None  # its states are in `waves`
        self.waves: list[Any] = []

    def finished(self) -> bool:
        return not self.waiting and (self.live is None or self.live.step == self.num_steps)

    def advance(self, steps: int) -> int:
        if self.live is None or self.live.step == self.num_steps:
            self._start_next_batch()
        assert self.live is not None
        now, recorded = self.live.step, self.recorder.steps
        stop = min(now + steps, self.num_steps)
        first, last = np.searchsorted(recorded, [max(now, self.live.recorded), stop], "right")
        records = np.arange(first, min(last, first + self.num_stops))
        if len(records) == self.num_stops:
            stop = int(recorded[records[-1]])
        stops = np.append(recorded[records], np.full(self.num_stops - len(records), stop))
        shared = self.process, *self.devices.replicate((Clock.at(now), Clock.at(stops)))
        run = self.devices.compiled(blocks.advance, donate=True)
        results = self.devices.map(lambda wave: run(shared, wave), self.waves)
        for index, (self.waves[index], tallies) in enumerate(results):
            for chains, tally in self._by_block(index, tallies if len(records) else None, -1):
                if not tally.valid.all():
                    raise ValueError(f"{self.plan.fault} by step {stop}")
                tally = jax.tree.map(lambda leaf: leaf[: len(records)], tally)
                self.recorder.absorb(records, chains, tally)
        jax.block_until_ready(self.waves)
        self.live = replace(self.live, step=stop, recorded=max(stop, self.live.recorded))
        if stop == self.num_steps and self.recorder.wants_states:
            self.report_states()
        return stop - now

    def progress(self) -> tuple[float, str]:
        cohorts = self._cohorts(self.live)
        done = sum(len(cohort.chains) * cohort.recorded for cohort in cohorts)
        step = self.live.step if self.live else 0
        return done / (self.plan.total_chains * self.num_steps), f"step {step:,}"

    def snapshot(self) -> Any:
        live = self.live
        if live is not None:
            states = _join([jax.tree.leaves(part) for _, part in self._states()], 0)
            tally = _join([jax.tree.leaves(part) for _, part in self.tallies()], -1)
            live = replace(live, states=states, tally=tally)
        return {
            "cohorts": [vars(cohort) for cohort in self._cohorts(live)],
            "readout": list(self.plan.readout.scales),
            "recorder": self.recorder.snapshot(),
        }

    def tallies(self) -> Iterator[tuple[range, Tally]]:
        """The tally of the running chains as it stands, block by block."""
        for index, wave in enumerate(self.waves):
            yield from self._by_block(index, wave.chains.tally, -1)

    def report_states(self) -> None:
        for chains, states in self._states():
            self.recorder.absorb_states(chains, states)

    def _states(self) -> Iterator[tuple[range, Any]]:
        read = self.devices.compiled(blocks.read)
        for index, wave in enumerate(self.waves):
            yield from self._by_block(index, read(self.process, wave), 0)

    def _cohorts(self, live: Cohort | None) -> list[Cohort]:
        return [*self.done, *([] if live is None else [live]), *self.waiting]

    def _by_block(self, index: int, wave: Any, axis: int) -> Iterator[tuple[range, Any]]:
        """The real chains of each block of wave `index`; `axis` is that of the lanes."""
        if wave is None or self.live is None:
            return
        wave, lanes, count = (
            self.devices.gather(wave),
            self.plan.lanes,
            self.devices.blocks_per_wave,
        )
        for place in range(count):
            if chains := self.live.chains[(index * count + place) * lanes :][:lanes]:
                real = (place, *([...] if axis else []), slice(len(chains)))
                yield chains, jax.tree.map(lambda leaf, real=real: leaf[real], wave)

    def _start_next_batch(self) -> None:
        hosts.check_same(lambda: {"num_steps": self.num_steps, "record_at": self.recorder.steps})
        if self.live is not None:
            self.done.append(Cohort(self.live.chains, self.live.recorded))
        self.waves = []
        cohort = self.waiting.pop(0)
        if len(cohort.chains) > self.batch_size:
            self.waiting.insert(0, cohort.part(slice(self.batch_size, None)))
            cohort = cohort.part(slice(self.batch_size))
        shape = (self.devices.blocks_per_wave, self.plan.lanes)
        shared = self.process, self.devices.replicate(seed_words(self.seed))
        start = self.devices.compiled(blocks.start)

        def start_wave(first: int) -> Any:
            # Spare lanes repeat the last chain, and are never reported.
            places = np.minimum(first + np.arange(math.prod(shape)), len(cohort.chains) - 1)
            return start(shared, self.devices.scatter(self._members(cohort, places.reshape(shape))))

        firsts = range(0, len(cohort.chains), math.prod(shape))
        self.waves = list(self.devices.map(start_wave, firsts))
        self.live = replace(cohort, states=None, tally=None)

    def _members(self, cohort: Cohort, places: np.ndarray) -> blocks.Members:
        numbers = cohort.chains.start + places
        groups, indices = np.divmod(numbers.astype(np.uint32), self.plan.num_chains)
        if cohort.states is None:
            return blocks.Members(groups, indices, self.plan.starts(numbers), None)
        structure = jax.tree.structure(self.plan.model.state_like())
        states = jax.tree.unflatten(structure, [leaf[places] for leaf in cohort.states])
        tally = [np.moveaxis(leaf[..., places], -2, 0) for leaf in cohort.tally]
        return blocks.Members(
            groups, indices, states, jax.tree.unflatten(self.tally_structure, tally)
        )


def _in_float64(cohort: Cohort, scales: list[float]) -> Cohort:
    """Format 1 held the values of every user's function in 32-bit parts."""
    if cohort.tally is None or cohort.tally[0].dtype == np.float64:
        return cohort
    words, count = 2 if cohort.tally[0].dtype == np.uint32 else 3, len(scales)
    parts = [tuple(cohort.tally[k * words :][:words]) for k in range(count)]
    valid, *spread = cohort.tally[count * words :]
    summed = total(Readout(0.0, tuple(scales)), tuple(parts), np.float64)
    centre = [np.tensordot(scales, spread[:count], 1)] if spread else []
    squares = [word.astype(np.float64) for word in spread[count:]]
    return replace(cohort, tally=[summed, 0 * summed, 0 * summed, valid, *centre, *squares])


def _bytes(tree: Any) -> int:
    return sum(
        np.size(leaf) * jax.numpy.result_type(leaf).itemsize for leaf in jax.tree.leaves(tree)
    )


def _join(parts: list[list[np.ndarray]], axis: int) -> list[np.ndarray]:
    return [np.concatenate(leaves, axis) for leaves in zip(*parts, strict=True)]
