"""Sampling on a GPU, in updates per nanosecond."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import instances
import jax
import networkx as nx
import numpy as np
from harness import Row, seconds

import jaxanneal as ja

CORES = 4
RNG = np.random.default_rng(0)


class Job(NamedTuple):
    build: Callable[[], object]
    chains: int
    observable: str = "magnetization"
    num_gammas: int = 1
    gamma: float = 0.4

    def runner(self) -> tuple[Callable[[int], object], int]:
        """The job as a function of its number of steps, and the updates in a step."""
        model, gammas = self.build(), np.linspace(self.gamma, 0.02, self.num_gammas)
        options = {"num_chains": self.chains, "observable": self.observable, "progress": False}

        def run(steps: int) -> object:
            return ja.gamma_sweep(model, gammas, num_steps=steps, **options)

        return run, model.num_sites * self.num_gammas * self.chains


def gset(name: str) -> Callable[[], object]:
    return lambda: instances.gset(name)[1]


def potts() -> object:
    return ja.potts(dict.fromkeys(nx.grid_2d_graph(64, 64, periodic=True).edges, -1), 3)


JOBS = {
    "32768² lattice": Job(lambda: ja.lattice((32768, 32768)), 1),
    "64² lattice × 65536 chains": Job(lambda: ja.lattice((64, 64)), 65536),
    "200² lattice × 4096 chains, the energy": Job(lambda: ja.lattice((200, 200)), 4096, "energy"),
    "32³ lattice × 4096 chains": Job(lambda: ja.lattice((32, 32, 32)), 4096),
    "5 spins, 16 γ × 4096 chains": Job(lambda: instances.tiny(5), 4096, num_gammas=16),
    "16 spins, 16 γ × 4096 chains": Job(lambda: instances.tiny(16), 4096, num_gammas=16),
    "G81 × 16384 chains": Job(gset("G81"), 16384),
    "G22 × 8192 chains": Job(gset("G22"), 8192),
    "G22 × 1024 chains, the energy": Job(gset("G22"), 256, "energy", 4),
    "G55 × 8192 chains, normal weights, the energy": Job(
        lambda: instances.gaussian(gset("G55")()), 8192, "energy"
    ),
    "16³ ±J lattice × 8192 chains, the energy": Job(
        lambda: ja.lattice((16,) * 3, RNG.choice([-1, 1], (3, 16, 16, 16))), 8192, "energy"
    ),
    "1000 dense ±1 × 4096 chains": Job(lambda: instances.complete(1000), 4096, gamma=0.03),
    "1000 dense normal × 4096 chains": Job(
        lambda: instances.gaussian(instances.complete(1000)), 4096, gamma=0.03
    ),
    "Potts, q = 3, 64² × 4096 chains": Job(potts, 4096, "energy"),
}


def rate(run: Callable[[int], object], updates: int, least_seconds: float = 1.0) -> float:
    """Of a whole warm call, with as many steps as take `least_seconds`."""
    steps = 16
    while (taken := seconds(lambda: run(steps))) < least_seconds:  # noqa: B023
        steps = int(steps * min(1.3 * least_seconds / taken, 16))
    return updates * steps / taken / 1e9


def rows() -> Iterator[Row]:
    if jax.default_backend() == "cpu":
        yield Row("All rows", "unmeasured: no GPU")
        return
    for work, job in JOBS.items():
        run, updates = job.runner()
        first = seconds(lambda: run(2))  # noqa: B023
        yield Row(work, f"{rate(run, updates):.4g}; first call {first:.0f} s")
