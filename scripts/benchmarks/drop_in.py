"""The dimod sampler beside dwave-samplers, through the same calls, on one core."""

import itertools
import statistics
import time
from collections.abc import Iterator

import dimod
import networkx as nx
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler as Peer
from harness import Row, seconds

from jaxanneal.dimod import SimulatedAnnealingSampler as Ours

READS = 256
PEER_SECONDS = 3.0  # for the peer's reads of one problem; its time for the rest is in proportion


def problem(graph: nx.Graph, real: bool, vartype: str = "SPIN") -> dimod.BQM:
    rng = np.random.default_rng(len(graph))
    pairs = np.array(nx.convert_node_labels_to_integers(graph).edges)
    weights = rng.normal(size=len(pairs)) if real else rng.choice([-1.0, 1.0], len(pairs))
    return dimod.BQM.from_numpy_vectors(np.zeros(len(graph)), (*pairs.T, weights), 0, vartype)


def problems() -> dict[str, dimod.BQM]:
    return {
        "5 spins, ±1": problem(nx.complete_graph(5), False),
        "20 spins, dense, real": problem(nx.complete_graph(20), True),
        "60 spins, degree 6, ±1": problem(nx.gnm_random_graph(60, 180, 0), False),
        "40 × 40 torus, ±1": problem(nx.grid_2d_graph(40, 40, periodic=True), False),
        "800 spins, degree 24, ±1": problem(nx.gnm_random_graph(800, 9600, 0), False),
        "2000 spins, degree 6, real": problem(nx.gnm_random_graph(2000, 6000, 0), True),
        "250 bits, degree 25, ±1": problem(nx.gnm_random_graph(250, 3100, 0), False, "BINARY"),
        "400 spins, dense, ±1": problem(nx.complete_graph(400), False),
        "200 spins, dense, real": problem(nx.complete_graph(200), True),
    }


def duration(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def compared(work: str, ours: float, peer: float, target: float | None) -> Row:
    wanted, met = ("", None) if target is None else (f"{target:g}×", peer / ours >= target)
    return Row(work, duration(ours), duration(peer), f"{peer / ours:.3g}×", wanted, met)


def warm_pair(bqm: dimod.BQM, **options: object) -> tuple[float, float]:
    """The median times of our call and the peer's, taken in turns for about half a second."""
    calls = [lambda s=sampler: s.sample(bqm, **options) for sampler in (Ours(), Peer())]
    calls[0]()
    times, stop = [], time.perf_counter() + 0.5
    while len(times) < 3 or time.perf_counter() < stop:
        times.append([seconds(call) for call in calls])
    ours, peer = map(statistics.median, zip(*times, strict=True))
    return ours, peer


def many_reads(name: str, bqm: dimod.BQM, peer_single: float) -> Iterator[Row]:
    setup = seconds(lambda: Peer().sample(bqm, num_sweeps=0))
    peer_reads = int(np.clip(PEER_SECONDS / max(peer_single - setup, 1e-6), 16, READS))
    Ours().sample(bqm, num_reads=READS, num_sweeps=1)
    times, means, variances = [], [], []
    for sampler, count in [(Ours(), READS), (Peer(), peer_reads)]:
        started = time.perf_counter()
        energies = sampler.sample(bqm, num_reads=count, seed=0).record.energy
        times.append(time.perf_counter() - started)
        means.append(energies.mean())
        variances.append(energies.var(ddof=1) / count)
    peer = setup + (times[1] - setup) * READS / peer_reads
    yield compared(f"{name}: {READS} reads", times[0], peer, 10)
    cells = [f"{mean:.2f} ± {v**0.5:.2f}" for mean, v in zip(means, variances, strict=True)]
    as_good = means[0] - means[1] <= 3 * sum(variances) ** 0.5 + 1e-9
    yield Row(f"{name}: their mean energy", *cells, "", "within 3 standard errors", as_good)


def loop_of_shapes(count: int) -> list[float]:
    """Our time and the peer's for one read each of `count` problems of 10 to 100 spins."""
    shapes = itertools.islice(itertools.cycle(range(10, 101)), count)
    bqms = [problem(nx.gnm_random_graph(n, 3 * n, k), False) for k, n in enumerate(shapes)]
    return [seconds(lambda s=s: [s.sample(bqm) for bqm in bqms]) for s in (Ours(), Peer())]


def rows() -> Iterator[Row]:
    yield compared(
        "500 small problems of 91 shapes, compiling included", *loop_of_shapes(500), None
    )
    yield compared("The same again", *loop_of_shapes(500), 1)
    bqms = problems()
    for name, bqm in bqms.items():
        ours, peer = warm_pair(bqm)
        yield compared(f"{name}: 1 read", ours, peer, 1)
        yield from many_reads(name, bqm, peer)
    torus = bqms["40 × 40 torus, ±1"]
    yield compared("Torus: 8 reads", *warm_pair(torus, num_reads=8), 1)
    yield compared("Torus: 1 read, random order", *warm_pair(torus, randomize_order=True), 1)
    gibbs = warm_pair(torus, proposal_acceptance_criteria="Gibbs")
    yield compared("Torus: 1 read, Gibbs", *gibbs, 1)
