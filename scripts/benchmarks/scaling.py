"""Cores, sizes, memory and cold starts."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from harness import Row, seconds, warm_seconds
from sampling import own_vmap_row

CORES = 2

_RATE = """
import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])
import instances, sampling
print(sampling.rate(instances.gset("G22")[1], sampling.GAMMAS, 256, 1000))
"""
_MEASURED = """
import time, numpy as np, scipy.sparse, jaxanneal as ja
def peak():
    return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) / 1e3
ja.gamma_sweep(ja.lattice((3, 3)), [0.1], num_chains=1, num_steps=1)
before = peak()
{setup}
start = time.perf_counter()
{work}
print([time.perf_counter() - start, peak(), peak() - before])
"""


def fresh(code: str) -> object:
    """What `code` prints, as JSON, in a new process."""
    folder = os.path.dirname(__file__)
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=folder))


def size_rows() -> Iterator[Row]:
    per_site = []
    for size in (10**5, 10**6, 10**7):
        setup = (
            f"n = {size}; rng = np.random.default_rng(0); ends = rng.integers(0, n, (2, 2 * n))\n"
            "J = scipy.sparse.coo_array((rng.choice([-1.0, 1.0], 2 * n), ends), (n, n))"
        )
        work = "ja.gamma_sweep(ja.ising(None, J), [0.1], num_chains=1, num_steps=1, progress=False)"
        taken, _, megabytes = fresh(_MEASURED.format(setup=setup, work=work))
        per_site.append((taken / size, megabytes / size))
        ours = f"{taken:.1f} s, {megabytes:,.0f} MB"
        target, met = ("60 s", taken < 60) if size == 10**7 else ("", None)
        yield Row(
            f"{size:,} sites of mean degree 4, arrays to first sweep", ours, "", "", target, met
        )
    growth = [large / small for large, small in zip(per_site[2], per_site[1], strict=True)]
    ours = f"time {growth[0]:.2f}×, memory {growth[1]:.2f}×"
    yield Row(
        "Cost per site at 10^7 sites, over that at 10^6", ours, "", "", "below 2×", max(growth) < 2
    )


def cold_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:

        def run(*args: str) -> None:
            environment = os.environ | {"XDG_CACHE_HOME": cache}
            subprocess.run(
                [sys.executable, *args], check=True, capture_output=True, env=environment
            )

        jax = warm_seconds(lambda: run("-c", "import jax"), 5)
        peer = f"`import jax` {jax:.2f} s"
        for command in ("sweep ring:4", "solve ring:4"):
            first = seconds(lambda command=command: run("-m", "jaxanneal", *command.split()))
            later = warm_seconds(
                lambda command=command: run("-m", "jaxanneal", *command.split()), 5
            )
            ours = f"{later:.2f} s ({first:.2f} s the first time)"
            yield Row(
                f"`jaxanneal {command}`",
                ours,
                peer,
                f"{later / jax:.2f}×",
                "at most 2×",
                later <= 2 * jax,
            )
        yield Row(
            "`jaxanneal --help`", f"{warm_seconds(lambda: run('-m', 'jaxanneal', '--help')):.2f} s"
        )


def rows() -> Iterator[Row]:
    one, two = (fresh(_RATE.format(cores=cores)) for cores in (1, 2))
    ours, peer = f"{two:.3g} updates/ns", f"one core {one:.3g}"
    yield Row(
        "G22, 4 γ × 256 chains, two cores",
        ours,
        peer,
        f"{two / one:.2f}×",
        "1.8×",
        two >= 1.8 * one,
    )
    yield own_vmap_row(256, 1000)
    sweep = "ja.gamma_sweep(ja.lattice(5), [0.1], num_chains=256, num_steps={}, progress=False)"
    short, long = (
        fresh(_MEASURED.format(setup="", work=sweep.format(n)))[1] for n in (10**3, 10**7)
    )
    ours, peer = f"{long:.0f} MB", f"10^3 steps {short:.0f} MB"
    yield Row(
        "Peak memory over 10^7 steps",
        ours,
        peer,
        f"{long / short:.2f}×",
        "no growth",
        long < 1.05 * short,
    )
    yield from size_rows()
    yield from cold_rows()
