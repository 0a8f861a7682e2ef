"""The one rule by which a job stays on the CPU of a machine that has a GPU.

A job goes to the GPU only if it should end sooner there, compiling included. Each function here
does nothing unless `Target.is_open()`, and its choice holds until the running job ends.
"""

import logging
import math

import jax

from jaxanneal._core import scope
from jaxanneal._core.target import Target
from jaxanneal.driver.costs import LAUNCH, TRIP, Steps

_CPU_COMPILING, _GPU_COMPILING = 1e9, 10e9  # in nanoseconds, like all times here
_HEAD_START = _GPU_COMPILING - _CPU_COMPILING
_log = logging.getLogger("jaxanneal")


def choose(gpu: bool, reason: str) -> None:
    if Target.is_open():
        _log.info("this job runs on the %s: %s", "GPU" if gpu else "CPU", reason)
        if not gpu:
            scope.hold(jax.default_device("cpu"))


def stay(reason: str = "it would keep a GPU waiting for the host") -> None:
    choose(False, reason)


def length(count: float, checkpoint: object) -> float:
    """A job with a checkpoint counts as endless, so that extending it never changes its device."""
    return count if checkpoint is None else math.inf


def place_chains(
    steps: Steps, count: float, gpu_chains: int | None = None, seconds: float = math.inf
) -> None:
    """For `count` of these steps, or fewer within `seconds`. A GPU may run more chains."""
    if Target.is_open():
        _place(steps, min(count, _steps_within(seconds, steps)), gpu_chains or steps.num_chains, 1)


def place_timed_chains(steps: Steps, seconds: float, gpu_chains: int) -> None:
    """For as many steps as fit in `seconds`, where the device that makes more updates wins."""
    if Target.is_open():
        _place(steps, _steps_within(seconds, steps), gpu_chains, steps.num_chains / gpu_chains)


def place_passes(count: float, width: int) -> None:
    """For `count` trips of a loop, each over arrays of `width` numbers in float64."""
    _race(count, width, TRIP + 3 * LAUNCH + width / 20)


def _steps_within(seconds: float, steps: Steps) -> float:
    return max(1e9 * seconds - _CPU_COMPILING, 0) / max(steps.on_cpu(), 1)


def _place(steps: Steps, count: float, gpu_chains: int, gpu_share: float) -> None:
    if steps.waits_for_the_host():
        stay()
    elif count * (on_cpu := steps.on_cpu()) < _HEAD_START:  # a GPU's cost needs the graph coloured
        stay("it should end before a GPU has compiled it")
    else:
        _race(count, on_cpu, gpu_share * sum(steps._replace(num_chains=gpu_chains).on_gpu()))


def _race(count: float, on_cpu: float, on_gpu: float) -> None:
    times = f"{on_cpu / 1e3:.3g} µs on the CPU and {on_gpu / 1e3:.3g} µs on a GPU"
    choose(count * (on_cpu - on_gpu) > _HEAD_START, f"{count:.3g} steps, each of roughly {times}")
