"""The solver: quality at equal time, and time to solution.

The seeds and sizes of the generated problems are not those that the solver was tuned on.
"""

import csv
import math
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import families
import jax
import numpy as np
import solver_peers
from harness import DATA, Row

import jaxanneal as ja

CORES = 2
OUR_SECONDS, PEER_SECONDS = 2, 10

# The generator, its arguments, and how many reads suit the peers' annealers.
FAMILIES = {
    "random, 6,000 sites": (families.random_cut, (6000,), 1),
    "toroidal, 100²": (families.torus, (100,), 1),
    "3D, 18³": (families.cubic, (18,), 1),
    "scale-free, 3,000 sites": (families.scale_free, (3000,), 1),
    "dense, 1,200 sites": (families.dense, (1200,), 4),
    "real weights, 3,500 sites": (families.real_weights, (3500,), 1),
    "penalty QUBO, assignment 24²": (families.assignment, (24,), 100),
    "penalty QUBO, tour of 15": (families.salesman, (15,), 100),
    "penalty QUBO, independent set 2,500": (families.independent_set, (2500,), 1),
}
# Seconds to the best known cut with 99% confidence that Goto et al. (2021) give for their dSB.
PUBLISHED = {"G1": 0.033, "G6": 0.0063, "G11": 0.0035, "G22": 0.429, "G27": 0.05, "G43": 0.0059}
PUBLISHED |= {"G14": 72, "G32": 3.6, "G39": 56, "K2000": 1.3}


def rows() -> Iterator[Row]:
    yield from equal_time()
    if DATA.exists():
        yield from public_instances()
    else:
        yield Row("Public instances", "unmeasured: no data")


def generate(family: str):
    make, arguments, _ = FAMILIES[family]
    return make(*arguments, np.random.default_rng([2718, list(FAMILIES).index(family)]))


def run_peer(family: str, peer: str) -> float:
    return solver_peers.PEERS[peer](generate(family), PEER_SECONDS, FAMILIES[family][2])


def take_a_core(cores) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {cores.get()})


def compiled(model):
    """`model`, after a short run that compiles what it needs."""
    ja.solve(model, num_sweeps=20, seed=0)
    return model


def equal_time() -> Iterator[Row]:
    context = multiprocessing.get_context("spawn")
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(CORES)
    cores = context.Queue()
    for core in usable:
        cores.put(core)
    with ProcessPoolExecutor(len(usable), context, take_a_core, (cores,)) as pool:
        runs = {(f, p): pool.submit(run_peer, f, p) for f in FAMILIES for p in solver_peers.PEERS}
    for family in FAMILIES:
        ja.solve(generate(family), num_sweeps=3000, seed=0)  # long enough to compile every method
        # A new copy, so that preparing the model counts against the limit.
        result = ja.solve(generate(family), time_limit=OUR_SECONDS, seed=1)
        peers = {peer: runs[family, peer].result() for peer in solver_peers.PEERS}
        least = min(peers.values())
        yield Row(
            f"Least energy, {family}",
            f"{result.energy:.7g} in {result.seconds:.2f} s",
            ", ".join(f"{peer} {value:.7g}" for peer, value in peers.items() if value < math.inf),
            target=f"as low as any peer in {PEER_SECONDS} s",
            met=result.energy <= least + 1e-9 * abs(least) and result.seconds <= 1.1 * OUR_SECONDS,
        )


def published_values() -> dict[tuple[str, str], dict[str, str]]:
    with (DATA / "best_known.csv").open() as file:
        return {(row["file"], row["instance"]): row for row in csv.DictReader(file)}


def read(row: dict[str, str]):
    """A published instance, and its best known objective."""
    value, options = float(row["best_known"]), {}
    if row["file"].endswith(".col"):  # the value is the number of colours that leaves no conflict
        options, value = {"colors": int(value)}, 0
    elif row["file"].endswith(".qubo"):
        options = {"maximize": row["sense"] == "max"}
    elif row["file"].endswith(".npz"):
        options = {"format": "maxcut"}
    return ja.read(DATA / row["file"], instance=int(row["instance"] or 0) or None, **options), value


def public_instances() -> Iterator[Row]:
    known = published_values()
    cuts = {key[0].split("/")[-1].removesuffix(".npz"): row for key, row in known.items()}
    result = ja.solve(compiled(read(cuts["G81"])[0]), time_limit=10, seed=1)
    yield Row(
        "Cut of G81 in 10 s", f"{result.objective:.0f}", "", "", "14000", result.objective >= 14000
    )

    easy = ["G1", "G6", "G11", "G43"]
    wanted = [row for row in known.values() if not row["file"].startswith(("gset", "K2000"))]
    wanted += [cuts[name] for name in easy]
    results = [(ja.solve(model, seed=1), value) for model, value in map(read, wanted)]
    reached = sum(math.isclose(result.objective, value) for result, value in results)
    times = [result.seconds for result, _ in results]
    yield Row(
        "Best known values, with defaults",
        f"{reached} of {len(wanted)}; median {np.median(times):.2g} s, longest {max(times):.2g} s",
        target="all",
        met=reached == len(wanted),
    )
    for name in easy:
        yield against_peer(name, *read(cuts[name]))
    yield from on_gpu(cuts)


def time_to_solution(model, value: float, runs: int, limit: float) -> float:
    """The least time that reaches `value` with 99% confidence, by restarts of any one length."""
    compiled(model)
    results = [ja.solve(model, target=value, time_limit=limit, seed=seed) for seed in range(runs)]
    times = sorted(result.seconds for result in results if result.stop_reason == "target")
    # The k-th time is taken to succeed with chance k / (runs + 1), so never with certainty.
    return min(
        (solver_peers.repeats(k / (runs + 1)) * time for k, time in enumerate(times, 1)),
        default=math.inf,
    )


def against_peer(name: str, model, value: float) -> Row:
    ours = time_to_solution(model, value, runs=20, limit=0.3)
    energy = (value - model.objective_offset) / model.objective_scale
    theirs = solver_peers.dwave_time_to_solution(model, energy, seconds=3)
    work = f"Time to the best known cut with 99% confidence, {name}"
    ratio = f"{theirs / ours:.1f}×" if max(ours, theirs) < math.inf else ""
    return Row(work, duration(ours), f"dwave SA on one core {duration(theirs)}", ratio)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < math.inf else "not reached"


def on_gpu(cuts: dict[str, dict[str, str]]) -> Iterator[Row]:
    has_gpu, absent = jax.default_backend() == "gpu", "unmeasured: no GPU"
    for name, seconds in PUBLISHED.items():
        goal = 0.1 if name == "K2000" else seconds / 2
        with jax.default_device(jax.default_backend()):
            ours = time_to_solution(*read(cuts[name]), 10, max(goal, 1)) if has_gpu else None
        yield Row(
            f"GPU, time to the best known cut with 99% confidence, {name}",
            absent if ours is None else duration(ours),
            f"Toshiba dSB {seconds:g} s, published",
            target=f"{goal:g} s",
            met=None if ours is None else ours <= goal,
        )
    for name in "G67", "G70", "G81":
        model, value = read(cuts[name])
        with jax.default_device(jax.default_backend()):
            found = ja.solve(model, time_limit=60, target=value, seed=1) if has_gpu else None
        cut = None if found is None else found.objective
        yield Row(
            f"GPU, cut of {name} in 60 s",
            absent if cut is None else f"{cut:.0f}",
            f"best known {value:.0f}",
            target="within 0.1%",
            met=None if cut is None else cut >= 0.999 * value,
        )
