"""Estimates for an H100, from its compiled programs: none of these rates is a measurement.

    python scripts/benchmarks/gpu_estimates.py [PART OF A NAME ...] [--launches 10]

docs/gpu.md has the method, and what to install.
"""

import argparse
import importlib.util
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

import gpu_jobs
import h100
import launches
from harness import Row

STEPS = 1000


def describe(job: gpu_jobs.Job, num_listed: int = 0) -> str:
    run, updates = job.runner()
    began = h100.cpu_seconds()
    program = h100.program_of(partial(run, STEPS), insist=True)
    preparing, step = h100.cpu_seconds() - began, launches.estimate(program)
    with h100.as_if_installed():
        placing = gpu_jobs.placing(run)
    blocks = math.ceil(job.chains / program.lanes)
    rate = updates / (blocks * step.microseconds) / 1e3
    bound = "" if all(each.is_exact for each in step.launches) else "at most "
    kernels = [each for each in step.launches if not each.is_trip]
    count = sum(each.times for each in kernels)
    num_bytes = blocks * sum(each.times * each.num_bytes for each in kernels)
    instructions = blocks * sum(each.times * each.threads * each.instructions for each in kernels)
    summary = (
        f"estimated {bound}{rate:.4g} updates/ns; {program.kernel.name}, "
        f"{blocks} × {program.lanes} chains; a step: {count:.4g} launches, "
        f"{step.microseconds:.4g} µs; an update: {num_bytes / updates:.3g} bytes, "
        f"{instructions / updates:.3g} instructions; "
        f"{preparing:.0f} s to lay out and trace, {step.compile_seconds:.0f} s to compile; "
        f"{placing}"
    )
    costliest = sorted(_merged(step.launches), key=lambda each: -each.times * each.microseconds)
    return "\n".join([summary, *map(_line, costliest[:num_listed])])


def _merged(listed: list[launches.Launch]) -> list[launches.Launch]:
    """The copies of a launch that unrolling makes, as one."""
    times = Counter[launches.Launch]()
    for each in listed:
        times[each._replace(name=re.sub(r"\.\d+", "", each.name), times=0)] += each.times
    return [each._replace(times=total) for each, total in times.items()]


def _line(launch: launches.Launch) -> str:
    code = f"{launch.threads:,} threads × {launch.instructions}" if launch.threads else ""
    return (
        f"{launch.times:10.4g} × {launch.microseconds:7.1f} µs {launch.num_bytes / 1e6:8.1f} MB "
        f"{code:>28}  {launch.name}{'' if launch.is_exact else ', its loop counted once'}"
    )


def rows() -> Iterator[Row]:
    if not importlib.util.find_spec("jax_cuda13_plugin"):
        yield Row("All rows", "not estimated: install the cuda-compiler extra")
        return
    for work, job in gpu_jobs.JOBS.items():
        yield Row(work, describe(job))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="run only the jobs whose names hold one of these")
    parser.add_argument("--launches", type=int, default=0, help="list so many of the costliest")
    options = parser.parse_args()
    for work, job in gpu_jobs.matching(options.parts).items():
        print(f"{work}: {describe(job, options.launches)}", flush=True)


if __name__ == "__main__":
    main()
