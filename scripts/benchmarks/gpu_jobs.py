"""The jobs that are timed on a GPU, and estimated without one."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import instances
import networkx as nx
import numpy as np

import jaxanneal as ja
from jaxanneal.driver import placement

Run = Callable[[int], object]  # takes a number of steps


def sweep(observable: str = "magnetization", gammas: int = 1, gamma: float = 0.4) -> Callable:
    def prepare(model: Any, chains: int) -> Run:
        options = {"num_chains": chains // gammas, "observable": observable, "progress": False}
        values = np.linspace(gamma, 0.02, gammas)
        return lambda steps: ja.gamma_sweep(model, values, num_steps=steps, **options)

    return prepare


def sample(model: Any, chains: int) -> Run:
    return lambda steps: ja.sample(model, 0.4, num_chains=chains, num_steps=steps, progress=False)


def solve(model: Any, chains: int) -> Run:
    return lambda steps: ja.solve(model, num_chains=chains, num_sweeps=steps, progress=False)


def reads(model: Any, chains: int) -> Run:
    import dimod

    from jaxanneal.dimod import SimulatedAnnealingSampler

    couplings = *model.pairs.T, model.weights
    bqm = dimod.BinaryQuadraticModel.from_numpy_vectors(model.linear, couplings, 0, "SPIN")
    return lambda steps: SimulatedAnnealingSampler().sample(bqm, num_reads=chains, num_sweeps=steps)


class Job(NamedTuple):
    build: Callable[[], Any]
    chains: int  # at all temperatures together
    prepare: Callable[[Any, int], Run] = sweep()

    def runner(self) -> tuple[Run, int]:
        """The job as a function of its number of steps, and the updates in a step."""
        model = self.build()
        return self.prepare(model, self.chains), model.num_sites * self.chains


class _Chosen(Exception):
    pass


def placing(run: Run) -> str:
    """Where the job goes if no device is named. It is stopped as soon as that is decided."""

    def stop(gpu: bool, reason: str) -> None:
        raise _Chosen(gpu)

    with mock.patch.object(placement, "choose", stop):
        for power in range(1, 12):
            try:
                run(10**power)
            except _Chosen as chosen:
                if chosen.args[0]:
                    return f"stays on the CPU at 10^{power - 1} steps, and not at 10^{power}"
            else:
                raise RuntimeError("a device is named, so there is no choice to report")
    return "always stays on the CPU"


def lattice(*sides: int) -> Callable[[], Any]:
    return partial(ja.lattice, sides)


def glass(*sides: int, couplings: tuple[int, ...] = (-1, 1)) -> Callable[[], Any]:
    bonds = len(sides), *sides
    return lambda: ja.lattice(sides, np.random.default_rng(0).choice(couplings, bonds))


def gset(name: str) -> Callable[[], Any]:
    return lambda: instances.gset(name)[1]


def normal(build: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: instances.gaussian(build())


def tiny(size: int) -> Callable[[], Any]:
    return partial(instances.tiny, size)


def dense(size: int) -> Callable[[], Any]:
    return partial(instances.complete, size)


def regular(degree: int, size: int) -> Callable[[], Any]:
    return lambda: ja.maxcut(nx.random_regular_graph(degree, size, seed=0))


def potts(side: int, q: int) -> Callable[[], Any]:
    return lambda: ja.potts(dict.fromkeys(nx.grid_2d_graph(side, side, periodic=True).edges, -1), q)


def colouring(size: int, density: float, q: int) -> Callable[[], Any]:
    return lambda: ja.potts(dict.fromkeys(nx.gnp_random_graph(size, density, seed=0).edges, 1), q)


ENERGY, HOT = sweep("energy"), sweep(gamma=0.03)
JOBS = {
    "32768² lattice": Job(lattice(32768, 32768), 1),
    "64² lattice × 65536 chains": Job(lattice(64, 64), 65536),
    "200² lattice × 4096 chains, the energy": Job(lattice(200, 200), 4096, ENERGY),
    "32³ lattice × 4096 chains": Job(lattice(32, 32, 32), 4096),
    "5 spins, 16 γ × 4096 chains": Job(tiny(5), 65536, sweep(gammas=16)),
    "16 spins, 16 γ × 4096 chains": Job(tiny(16), 65536, sweep(gammas=16)),
    "G81 × 16384 chains": Job(gset("G81"), 16384),
    "G22 × 8192 chains": Job(gset("G22"), 8192),
    "G22 × 1024 chains, the energy": Job(gset("G22"), 1024, sweep("energy", 4)),
    "G55 × 8192 chains, normal weights, the energy": Job(normal(gset("G55")), 8192, ENERGY),
    "16³ ±J lattice × 8192 chains, the energy": Job(glass(16, 16, 16), 8192, ENERGY),
    "1000 dense ±1 × 4096 chains": Job(dense(1000), 4096, HOT),
    "1000 dense normal × 4096 chains": Job(normal(dense(1000)), 4096, HOT),
    "Potts, q = 3, 64² × 4096 chains": Job(potts(64, 3), 4096, ENERGY),
    "sample: 128² lattice × 8192 chains": Job(lattice(128, 128), 8192, sample),
    "sample: 32² ±J lattice × 16384 chains": Job(glass(32, 32), 16384, sample),
    "sample: G55 × 4096 chains": Job(gset("G55"), 4096, sample),
    "solve: G22 × 4096 chains": Job(gset("G22"), 4096, solve),
    "solve: G81 × 1024 chains": Job(gset("G81"), 1024, solve),
    "solve: 2000 dense ±1 × 4096 chains": Job(dense(2000), 4096, solve),
    "dimod: G22 × 1000 reads": Job(gset("G22"), 1000, reads),
    "dimod: G81 × 4096 reads": Job(gset("G81"), 4096, reads),
    "dimod: 200 dense normal × 10000 reads": Job(normal(dense(200)), 10000, reads),
    # Fusion changes with the shape, so these show whether tuning carries over. Do not tune to them.
    "untuned: 1000 × 600 lattice × 300 chains": Job(lattice(1000, 600), 300),
    "untuned: 24 × 40 × 56 lattice × 3000 chains": Job(lattice(24, 40, 56), 3000, ENERGY),
    "untuned: 96 × 80 diluted lattice × 5000 chains": Job(glass(96, 80, couplings=(0, 1)), 5000),
    "untuned: 7 spins, 10 γ × 10000 chains": Job(tiny(7), 100000, sweep("energy", 10)),
    "untuned: 40 spins × 50000 chains": Job(tiny(40), 50000),
    "untuned: 3-regular graph of 7000 × 6000 chains": Job(regular(3, 7000), 6000, ENERGY),
    "untuned: scale-free graph of 5000 × 3000 chains": Job(instances.hubs, 3000, ENERGY),
    "untuned: 300 dense normal × 10000 chains": Job(normal(dense(300)), 10000, ENERGY),
    "untuned: Potts, q = 5, 50² × 3000 chains": Job(potts(50, 5), 3000, ENERGY),
    "untuned: dense 8-colouring of 250 × 4096 chains": Job(colouring(250, 0.5, 8), 4096, ENERGY),
}


def matching(parts: list[str]) -> dict[str, Job]:
    """The jobs whose names hold any of `parts`, or all if there are none."""
    if unknown := [part for part in parts if not any(part in name for name in JOBS)]:
        raise SystemExit("\n  ".join([f"no job's name holds {unknown[0]!r}. They are:", *JOBS]))
    return {name: job for name, job in JOBS.items() if any(p in name for p in parts or [""])}
