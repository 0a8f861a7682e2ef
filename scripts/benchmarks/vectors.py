"""Sparse graphs and lattices on one core, beside the peer in turns.

For a CPU without AVX-512, set XLA_FLAGS=--xla_cpu_max_isa=AVX2.
"""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import gpu_jobs
import instances
import networkx as nx
import numpy as np
import sampling_peers as peers
from harness import Row
from sampling import GAMMAS, compared, own_vmap_rate, rate

import jaxanneal as ja


def in_turns(ours: Callable[[], float], theirs: Callable[[], float]) -> tuple[float, float]:
    """The pair of rates with the median ratio, since a shared machine's speed drifts."""
    pairs = [(ours(), theirs()) for _ in range(3)]
    middle = statistics.median_low(a / b for a, b in pairs)
    return next((a, b) for a, b in pairs if a / b == middle)


def signed(degree: int, size: int) -> object:
    model = ja.maxcut(nx.random_regular_graph(degree, size, seed=0))
    return instances.reweighted(model, np.random.default_rng(0).choice([-1, 1], len(model.pairs)))


def rows() -> Iterator[Row]:
    (g22, random), (g55, sparse), (g81, torus) = map(instances.gset, ["G22", "G55", "G81"])
    for name, model, chains, target in [
        (g81, torus, 512, 100),
        ("±1, 2000 sites of degree 3", signed(3, 2000), 512, 100),
        ("±1, 2000 sites of degree 6", signed(6, 2000), 512, 100),
        ("16³ ±J lattice", gpu_jobs.glass(16, 16, 16)(), 512, 100),
        (
            "64² lattice, a third of its bonds missing",
            gpu_jobs.glass(64, 64, couplings=(-1, 0, 1))(),
            512,
            100,
        ),
        (f"{g55}, of degree up to 15", sparse, 512, None),
        (f"{g22}, normal weights", instances.gaussian(random), 64, 10),
        ("Normal weights, 2000 sites of mean degree 6", instances.degree_six(2000), 64, 10),
        ("Normal weights, 20,000 sites of mean degree 6", instances.degree_six(20_000), 64, 10),
    ]:
        ours, reads = (
            partial(rate, model, GAMMAS, chains, 1000, repeats=1),
            1 + 4000 // model.num_sites,
        )
        rates = in_turns(ours, partial(peers.dwave, model, GAMMAS, 1000, reads))
        yield compared(f"{name}, 4 γ × {chains}", rates[0], "dwave-samplers", rates[1], target)
    for name, model, chains in [
        ("384 × 256 lattice", ja.lattice((384, 256)), 8),
        ("16³ ±J lattice", gpu_jobs.glass(16, 16, 16)(), 64),
    ]:
        steps = 2 * 10**8 // (model.num_sites * chains)
        own = own_vmap_rate(model, chains, steps)
        rates = in_turns(own, partial(rate, model, GAMMAS, chains, steps, repeats=1))
        work = f"{name}, `jit(vmap(anneal))`, 4 γ × {chains}"
        yield compared(work, rates[0], "`gamma_sweep`", rates[1], 0.5)
