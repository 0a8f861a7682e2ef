"""The graphs that the sampling benchmarks run on."""

import networkx as nx
import numpy as np
import scipy.sparse
from harness import DATA

import jaxanneal as ja


def gset(name: str) -> tuple[str, object]:
    """A Gset instance, or without the data a generated graph of its kind and size."""
    if (DATA / "gset" / name).exists():
        return name, ja.read(DATA / "gset" / name)
    if name == "G81":
        signs = np.random.default_rng(0).choice([-1, 1], (2, 100, 200))
        return "like G81", ja.ising(None, ja.lattice((100, 200), signs).upper_triangle)
    size, edges = {"G22": (2000, 19990), "G55": (5000, 12498)}[name]
    return f"like {name}", ja.maxcut(nx.gnm_random_graph(size, edges, seed=0))


def hubs(size: int = 5000) -> object:
    """A scale-free graph with weights from −9 to 9."""
    graph = ja.maxcut(nx.barabasi_albert_graph(size, 4, seed=0))
    rng = np.random.default_rng(0)
    return reweighted(
        graph, rng.integers(1, 10, len(graph.pairs)) * rng.choice([-1, 1], len(graph.pairs))
    )


def degree_six(size: int) -> object:
    """A random graph of mean degree 6, with normal weights."""
    return gaussian(ja.maxcut(nx.gnm_random_graph(size, 3 * size, seed=0)))


def gaussian(model: object) -> object:
    """The same graph with normal weights."""
    return reweighted(model, np.random.default_rng(0).normal(size=len(model.pairs)))


def reweighted(model: object, weights: np.ndarray) -> object:
    return ja.ising(None, scipy.sparse.coo_array((weights, model.pairs.T), (model.num_sites,) * 2))


def complete(size: int) -> object:
    """The complete graph with weights ±1."""
    return ja.ising(None, np.triu(np.random.default_rng(0).choice([-1, 1], (size, size)), 1))


def tiny(size: int) -> object:
    """A ring with chords and fields, in quarters."""
    rng = np.random.default_rng(size)
    pairs = [(i, (i + gap) % size) for gap in (1, 2) for i in range(0, size, gap)]
    return ja.ising(rng.integers(-2, 3, size) / 4, {pair: rng.choice([-1, 1]) for pair in pairs})
