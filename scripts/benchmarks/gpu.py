"""Sampling on a GPU, in updates per nanosecond.

python scripts/benchmarks/gpu.py [PART OF A NAME ...]
"""

import sys
from collections.abc import Callable, Iterator

import gpu_jobs
import jax
from harness import Row, seconds

from jaxanneal._core.target import Target

CORES = 4


def rate(run: Callable[[int], object], updates: int, least_seconds: float = 1.0) -> float:
    """Of a whole warm call, with as many steps as take `least_seconds`."""
    steps = 16
    while (taken := seconds(lambda: run(steps))) < least_seconds:  # noqa: B023
        steps = int(steps * min(1.3 * least_seconds / taken, 16))
    return updates * steps / taken / 1e9


def rows(parts: list[str] | None = None) -> Iterator[Row]:
    if jax.default_backend() == "cpu":
        yield Row("All rows", "unmeasured: no GPU")
        return
    for work, job in gpu_jobs.matching(parts or []).items():
        run, updates = job.runner()
        with jax.default_device("gpu"):
            first = seconds(lambda: run(2))  # noqa: B023
            measured = f"{rate(run, updates):.4g}; first call {first:.0f} s"
        yield Row(work, f"{measured}; {gpu_jobs.placing(run)}" if Target.is_open() else measured)


if __name__ == "__main__":
    for row in rows(sys.argv[1:]):
        print(f"{row.work}: {row.ours}", flush=True)
