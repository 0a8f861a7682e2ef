"""Reading files, and annealing tours."""

import math
import random
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
import scipy.sparse
from harness import Row, seconds, warm_seconds

import jaxanneal as ja

NODES, EDGES = 100_000, 1_000_000


def rows() -> Iterator[Row]:
    yield from reading()
    for size in (100, 1000, 10_000):
        yield touring(size)


def reading() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    first = rng.integers(1, NODES, EDGES)
    edges = np.c_[first, rng.integers(first + 1, NODES + 1), rng.integers(-99, 99, EDGES)].tolist()
    files = [
        ("Gset", f"{NODES} {EDGES}", "{} {} {}", numbers_by_numpy),
        ("CSV", "source,target,weight", "n{},n{},{}.5", names_by_numpy),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, header, form, by_numpy in files:
            path = Path(folder, f"edges.{name}")
            path.write_text("\n".join([header, *(form.format(*edge) for edge in edges)]))
            ours, peer = (warm_seconds(partial(read, path)) for read in (ja.read, by_numpy))
            yield Row(
                f"{name} file of {EDGES:,} edges to a checked model",
                f"{ours:.2f} s",
                f"numpy.loadtxt to a SciPy matrix, unchecked: {peer:.2f} s",
                f"{peer / ours:.2f}×",
            )


def numbers_by_numpy(path: Path) -> scipy.sparse.csr_array:
    table = np.loadtxt(path, skiprows=1)
    return scipy.sparse.csr_array((table[:, 2], table[:, :2].T.astype(np.int32)))


def names_by_numpy(path: Path) -> scipy.sparse.csr_array:
    table = np.loadtxt(path, "U8,U8,f8", delimiter=",", skiprows=1)
    ends = np.unique([table["f0"], table["f1"]], return_inverse=True)[1]
    return scipy.sparse.csr_array((table["f2"], ends.reshape(2, -1)))


def touring(size: int) -> Row:
    """The length reached by one chain, beside simanneal's with 2-opt moves in as much time."""
    from simanneal import Annealer

    points = np.random.default_rng(size).uniform(0, math.sqrt(size), (size, 2))
    model, places, steps = ja.tour(coordinates=points), points.tolist(), 2 * 10**7 // size
    cooling = ja.schedules.geometric(2.0, 25.0, steps)

    def anneal() -> np.ndarray:
        return np.asarray(ja.anneal(jax.random.key(0), model, cooling, steps).state)

    class Peer(Annealer):
        copy_strategy, updates, Tmax, Tmin = "slice", 0, 1 / 2, 1 / 25

        def energy(self) -> float:
            return float(model.energy(self.state))

        def move(self) -> float:
            i, j = sorted(random.sample(range(size), 2))
            a, b, c, d = (places[self.state[at % size]] for at in (i, i + 1, j, j + 1))
            self.state[i + 1 : j + 1] = self.state[j:i:-1]
            return math.dist(a, c) + math.dist(b, d) - math.dist(a, b) - math.dist(c, d)

    random.seed(0)
    ours, length = warm_seconds(anneal, 1), model.energy(anneal())
    trial, peer = Peer(list(range(size))), Peer(list(range(size)))
    trial.steps = 2000
    peer.steps = round(trial.steps * ours / seconds(trial.anneal))
    peer_length = peer.anneal()[1]
    return Row(
        f"Tour of {size:,} random cities in {ours:.2f} s",
        f"length {length:,.1f}, {steps * size / ours / 1e6:.0f} proposals/µs",
        f"simanneal: length {peer_length:,.1f}",
        f"{peer_length / length:.2f}× shorter",
    )
