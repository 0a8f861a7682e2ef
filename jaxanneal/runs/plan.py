"""The chains of a job, from checked arguments: their process, their blocks and their starts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxanneal import schedules
from jaxanneal._core import checks, fingerprints, functions, limits, storage
from jaxanneal._core.functions import PerChain
from jaxanneal.kernels.base import Readout
from jaxanneal.kernels.common.randomness import Clock
from jaxanneal.kernels.select import check_kernel, choose_kernel
from jaxanneal.mcmc.loop import Process, Spread
from jaxanneal.mcmc.observables import Observable, ObservableLike, check_observable
from jaxanneal.models.base import Model


@dataclass(frozen=True)
class Plan:
    """`num_chains` chains for each of `num_groups` temperatures, numbered group by group."""

    model: Model
    kernel: str
    observable: Observable
    schedule: PerChain  # its mapped leaves have one entry for each group
    num_groups: int
    num_chains: int
    initial_state: Any  # None, one state, one for each chain, or one for each group and chain
    burn_in: int | None
    reports_states: bool
    # The user's own functions, if any, by which a checkpoint knows the job.
    given_observable: Any
    given_schedule: Any

    @staticmethod
    def checked(
        model: Model,
        kernel: str | None,
        observable: ObservableLike,
        schedule: Any,
        temperatures: np.ndarray,
        num_chains: int,
        initial_state: Any,
        *,
        given_schedule: Any = None,
        burn_in: int | None = None,
        reports_states: bool = False,
    ) -> "Plan":
        """`schedule` is a pytree that holds the array `temperatures` itself as a leaf."""
        num_groups = len(temperatures)
        num_chains = checks.integer("num_chains", num_chains, 1)
        checks.integer("the number of chains in all", num_chains * num_groups, 1, limits.CHAINS)
        if initial_state is not None:
            initial_state = model.check_states("initial_state", initial_state)
            if (batch := model.batch_shape(initial_state)) not in [
                (),
                (num_chains,),
                (num_groups, num_chains),
            ]:
                raise ValueError(
                    f"initial_state must be one state or one for each of the {num_chains} chains, "
                    f"got a batch of shape {batch}"
                )
        per_group = PerChain.of(schedule, lambda leaf: leaf is temperatures)
        # Padding lets any number of temperatures up to 64 share one compiled program.
        padded = per_group.select(np.minimum(np.arange(-(-num_groups // 64) * 64), num_groups - 1))
        kernel, observed = check_kernel(model, kernel), check_observable(model, observable)
        return Plan(
            model,
            kernel,
            observed,
            padded,
            num_groups,
            num_chains,
            initial_state,
            burn_in,
            reports_states,
            observable if callable(observable) else None,
            given_schedule,
        )

    @property
    def built_in_schedule(self) -> bool:
        return self.given_schedule is None

    @property
    def total_chains(self) -> int:
        return self.num_groups * self.num_chains

    @property
    def state_size(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.model.state_like()))

    @cached_property
    def process(self) -> Process:
        kernel = choose_kernel(self.model, self.kernel, self.total_chains, self.observable.tracked)
        spread = None
        if self.burn_in is not None:
            first, *rest = self.observable.readout(kernel).scales
            spread = Spread(Clock.at(self.burn_in), (1.0, *(float(s / (first or 1)) for s in rest)))
        return Process(
            kernel,
            self.observable,
            self.schedule,
            self.built_in_schedule,
            spread,
            self.reports_states,
        )

    @cached_property
    def lanes(self) -> int:
        """The width of a block. It follows from the job alone, as float sums may depend on it."""
        widest = max(2**24 // max(math.prod(self.observable.shape), 1), 1)
        return min(self.process.kernel.block_size(self.total_chains), widest)

    @cached_property
    def readout(self) -> Readout:
        """The observable's offset and scales, in float64."""
        offset, scales = self.observable.readout(self.process.kernel)
        return Readout(float(offset), tuple(map(float, scales)))

    @property
    def fault(self) -> str:
        """Why a tally may not be valid."""
        schedule, kernel = "schedule gave a β that is negative or NaN", self.process.kernel.fault
        if kernel is None:
            return schedule
        return kernel if self.built_in_schedule else f"{kernel}, or {schedule},"

    def starts(self, chains: np.ndarray) -> Any:
        """The initial states of the chains with these numbers, or `None` for uniform draws."""
        if self.initial_state is None:
            return None
        rank = len(self.model.batch_shape(self.initial_state))
        index = np.divmod(chains, self.num_chains)[2 - rank :] or np.zeros_like(chains)
        return jax.tree.map(
            lambda leaf: np.asarray(leaf if rank else leaf[None])[index], self.initial_state
        )

    def settings(self) -> dict[str, Any]:
        """What the numbers depend on, for a checkpoint to compare."""
        observable, schedule = self.given_observable, self.given_schedule
        state, step = self.model.state_like(), (schedules.GAMMA, schedules.STEP)
        cooling: Any = self.schedule
        if schedule is not None:
            cooling = functions.trace_or_none(schedule, step), self.schedule.leaves[-1]
        running = self.model.functions(), self.observable.function, self.schedule
        return {
            "model": storage.digest(self.model),
            "kernel": self.kernel,
            "observable": self.observable.built_in
            or fingerprints.of_traced(functions.trace_or_none(observable, (state,))),
            "schedule": fingerprints.of_traced(cooling),
            "num_chains": self.num_chains,
            "initial_state": storage.digest(jax.tree.leaves(self.initial_state)),
            "burn_in": self.burn_in,
            "functions": [
                fingerprints.in_64_bits(observable, state),
                fingerprints.in_64_bits(schedule, *step),
                fingerprints.of_callbacks(running, self.model.probes),
            ],
        }
