"""Each job on 20 · 2,000 · 20,000 sites, in seconds for the first call / a later one."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import jax.numpy as jnp
import networkx as nx
import numpy as np
import scipy.sparse
from harness import Row, seconds

import jaxanneal as ja
from jaxanneal.kernels.quadratic.tables import tables_of

RNG = np.random.default_rng(7)
SIZES = (20, 2000, 20_000)  # sites, unless the row says otherwise
RUN = {"num_chains": 64, "num_steps": 100, "seed": 0, "progress": False}


def couplings(size: int) -> scipy.sparse.coo_array:
    """A small world of degree 6, with weights from 1 to 100."""
    edges = np.array(nx.watts_strogatz_graph(size, 6, 0.2, seed=0).edges)
    return scipy.sparse.coo_array((RNG.integers(1, 101, len(edges)), edges.T), (size, size))


def graph(size: int) -> object:
    return ja.ising(None, couplings(size))


def named(size: int, arity: int = 2) -> dict:
    keys = RNG.integers(0, size, (3 * size, arity))
    return {tuple(f"v{i}" for i in key): float(RNG.integers(1, 9)) for key in keys}


def glass(size: int, axes: int) -> object:
    shape = (round(size ** (1 / axes)),) * axes
    return ja.lattice(shape, RNG.choice([-1, 1], (axes, *shape)), periodic=axes > 2)


def string(size: int) -> object:
    bonds = np.c_[np.arange(size - 1), np.arange(1, size)]
    return ja.discrete([(lambda x, t: (x[0] - x[1]) ** 2, bonds)], [5] * size)


def crowd(size: int) -> object:
    """Agents who pick among four resources; there are no local terms."""
    return ja.discrete(
        lambda x: jnp.square((x == jnp.arange(4)[:, None]).sum(1)).sum(), [4] * (size // 100 + 4)
    )


def path_landscape(size: int) -> object:
    walk = scipy.sparse.diags_array(
        [0.5, np.r_[0.5, np.zeros(size - 2), 0.5], 0.5], offsets=[-1, 0, 1], shape=(size, size)
    )
    return ja.landscape(RNG.normal(size=size), walk)


def sweeping(build: Callable, **options: object) -> Callable:
    def job(size: int) -> Callable:
        model = build(size)
        return lambda: ja.gamma_sweep(model, [0.001, 0.01], **RUN | options)

    return job


def applying(function: Callable, build: Callable) -> Callable:
    def job(size: int) -> Callable:
        given = build(size)
        return lambda: function(given)

    return job


def jobs(folder: Path) -> dict[str, Callable]:
    def edge_file(size: int) -> Path:
        lines = [f"{u},{v},{w}" for (u, v), w in named(size).items() if u < v]
        (folder / "edges.csv").write_text("\n".join(["source,target,weight", *lines]))
        return folder / "edges.csv"

    def swept(size: int) -> object:
        return sweeping(graph, observable="state")(size)()

    def round_trip(result: object) -> None:
        result.save(folder / "result.npz")
        ja.load(folder / "result.npz")

    def small(size: int) -> object:
        return ja.lattice({20: 4, 2000: 10, 20_000: 14}[size], field=0.1)

    def network(size: int) -> object:
        routes = [RNG.choice(size // 4, 3, replace=False) for _ in range(size)]
        return ja.network.Network([route.tolist() for route in routes])

    return {
        "`ising` from a dict of names, with tables": applying(
            lambda J: tables_of(ja.ising(None, J)), named
        ),
        "`maxcut` from NetworkX": applying(
            ja.maxcut, lambda n: nx.from_scipy_sparse_array(couplings(n))
        ),
        "`read`, CSV": applying(ja.read, edge_file),
        "`constants`": applying(ja.constants, graph),
        "`gamma_sweep`, small world": sweeping(graph),
        "the same, a user's observable": sweeping(
            graph, observable=lambda s: (s[1:] * s[:-1]).mean()
        ),
        "the same, a user's schedule": sweeping(graph, schedule=lambda gamma, n: gamma * n**0.1),
        'the same, `"state"`': sweeping(graph, observable="state"),
        "the same, two replicas": sweeping(graph, replicas=2),
        "the same, one chain at each γ": sweeping(graph, num_chains=1),
        "the same, 10,000 Metropolis steps": sweeping(graph, kernel="metropolis", num_steps=10_000),
        "open 2D glass": sweeping(lambda n: glass(n, 2)),
        "3D glass": sweeping(lambda n: glass(n, 3)),
        "dense, normal weights, a twentieth of the sites": sweeping(
            lambda n: ja.ising(None, RNG.normal(size=(n // 20 + 4,) * 2))
        ),
        "Potts, q = 5": sweeping(lambda n: ja.potts(couplings(n), 5)),
        "three-spin terms": sweeping(lambda n: ja.ising(None, named(n, 3))),
        "`discrete`, local terms": sweeping(string),
        "`discrete`, a function, a hundredth of the sites": sweeping(crowd),
        "`landscape`, 10,000 steps": sweeping(path_landscape, num_steps=10_000),
        "`sample`": applying(lambda model: ja.sample(model, 0.001, **RUN), graph),
        "`algorithm1`, 64 chains, 10,000 steps": applying(
            lambda model: ja.algorithm1(model, 100, 0, max_steps=10_000, num_chains=64), graph
        ),
        "`solve`, 100 sweeps": applying(
            lambda model: ja.solve(model, num_sweeps=100, seed=0), graph
        ),
        "`exact.gamma_sweep`, 4, 10 and 14 spins": applying(
            lambda model: ja.exact.gamma_sweep(model, [0.1, 0.2], num_steps=100), small
        ),
        "`exact.barriers`, the same": applying(ja.exact.barriers, small),
        "`network.optimum`, flows": applying(ja.network.optimum, network),
        "`network.simulate`, flows": applying(
            lambda net: ja.network.simulate(net, 0.1, [0, 1, 10]), network
        ),
        '`save` and `load` of `"state"`': applying(round_trip, swept),
        "`plot`": applying(lambda result: result.plot(folder / "result.png"), swept),
    }


def rows() -> Iterator[Row]:
    """Sweeps are 2 γ × 64 chains × 100 steps."""
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs(Path(folder)).items():
            times = [[seconds(work), seconds(work)] for work in map(job, SIZES)]
            yield Row(name, " · ".join(f"{first:.2f} / {later:.3f}" for first, later in times))
