"""Potts sweeps against THRML, and Algorithm 1 against the simanneal package."""

import random
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from harness import Row, seconds, warm_seconds

import jaxanneal as ja

CHAINS = 1024


def torus(side: int) -> np.ndarray:
    sites = np.arange(side * side).reshape(side, side)
    return np.concatenate([np.c_[sites.ravel(), np.roll(sites, -1, a).ravel()] for a in (0, 1)])


def as_dict(pairs: np.ndarray, weights: np.ndarray) -> dict:
    return dict(zip(map(tuple, pairs.tolist()), weights.tolist(), strict=True))


def thrml_potts(model, beta: float, chains: int, sweeps: int) -> Callable[[], np.ndarray]:
    """A function that gives the last states of THRML's chains, in the same colour classes."""
    import thrml
    from thrml.models import CategoricalGibbsConditional, SquareCategoricalEBMFactor

    nodes = [thrml.CategoricalNode() for _ in range(model.num_sites)]
    classes = [np.flatnonzero(model.colours == c) for c in range(model.colours.max() + 1)]
    blocks = [thrml.Block([nodes[i] for i in sites]) for sites in classes]
    ends = [thrml.Block([nodes[i] for i in end]) for end in model.pairs.T]
    tables = jnp.asarray(-beta * model.weights[:, None, None] * np.eye(model.q))
    program = thrml.FactorSamplingProgram(
        thrml.BlockGibbsSpec(blocks, []),
        [CategoricalGibbsConditional(model.q)] * len(blocks),
        [SquareCategoricalEBMFactor(ends, tables)],
        [],
    )
    schedule = thrml.SamplingSchedule(sweeps, 1, 1)

    def chain(key):
        first, *keys = jax.random.split(key, len(blocks) + 1)
        start = [
            jax.random.randint(k, (len(sites),), 0, model.q, jnp.uint8)
            for k, sites in zip(keys, classes, strict=True)
        ]
        return thrml.sample_states(first, program, schedule, start, [], [thrml.Block(nodes)])[0][0]

    run = jax.jit(jax.vmap(chain))
    return lambda: np.asarray(run(jax.random.split(jax.random.key(0), chains)))


def potts_row(work: str, model, chains: int = 256, sweeps: int = 200) -> Row:
    """Both sides must also reach the same mean energy, or they did not do the same work."""
    beta, few = 0.4, max(sweeps // 10, 20)

    def ours():
        return ja.gamma_sweep(model, [0.1], num_chains=chains, num_steps=sweeps, seed=0)

    theirs = thrml_potts(model, beta, chains, few)
    rate = chains * model.num_sites * sweeps / warm_seconds(ours) / 1e9
    energies = model.energy(theirs())
    peer = chains * model.num_sites * few / seconds(theirs) / 1e9
    truth = ja.sample(model, beta, num_chains=chains, num_steps=few, seed=0).mean
    assert abs(energies.mean() - truth) < 6 * energies.std() / chains**0.5
    return ratio_row(work, f"{rate:.3g} updates/ns", f"THRML {peer:.3g}", rate / peer, 10)


def ratio_row(work: str, ours: str, peer: str, ratio: float, target: int | None) -> Row:
    if target is None:
        return Row(work, ours, peer, f"{ratio:.0f}×")
    return Row(work, ours, peer, f"{ratio:.0f}×", f"{target}×", ratio >= target)


def simanneal_rate(state: list, move: Callable, energy: Callable, steps: int) -> float:
    """Steps a second, with its cheapest copies. A `move` may return the change of energy."""
    from simanneal import Annealer

    class Problem(Annealer):
        copy_strategy, updates, Tmax, Tmin = "slice", 0, 2.0, 0.3

    Problem.move, Problem.energy, Problem.steps = move, energy, steps
    Problem.__abstractmethods__ = frozenset()
    return steps / min(seconds(Problem(state).anneal) for _ in range(3))


def algorithm1_row(work: str, model, steps: int, peer: float, target: int | None = 100) -> Row:
    def ours():
        return ja.algorithm1(model, 3, 0, max_steps=steps, num_chains=CHAINS, seed=0)

    rate = CHAINS * steps / warm_seconds(ours)
    ours_text, peer_text = f"{rate / 1e6:.3g} million steps/s", f"simanneal {peer / 1e6:.3g}"
    return ratio_row(f"Algorithm 1, {work}", ours_text, peer_text, rate / peer, target)


def spin_glass_rows(side: int) -> Iterator[Row]:
    pairs, size = torus(side), side * side
    weights = np.random.default_rng(1).choice([-1.0, 1.0], len(pairs))
    model, edges = ja.ising(None, as_dict(pairs, weights)), list(as_dict(pairs, weights).items())
    around: list[list] = [[] for _ in range(size)]
    for (i, j), w in edges:
        around[i].append((j, w))
        around[j].append((i, w))

    def energy(self):
        return sum(w * self.state[i] * self.state[j] for (i, j), w in edges)

    def move(self):
        state, i = self.state, random.randrange(size)
        state[i] = -state[i]
        return 2 * state[i] * sum(w * state[j] for j, w in around[i])

    peer = simanneal_rate([1] * size, move, energy, 100_000)
    yield algorithm1_row(f"{side}×{side} spin glass, both by local changes", model, 30_000, peer)


def agents_row() -> Row:
    """Agents pick among 2 to 6 shared resources, and pay the square of each one's load."""
    sizes = [2 + i % 5 for i in range(24)]
    demands = np.random.default_rng(2).uniform(0.5, 1.5, len(sizes))
    listed = demands.tolist()

    def congestion(x):
        return jnp.square(jnp.where(x == jnp.arange(6)[:, None], demands, 0).sum(1)).sum()

    def energy(self):
        loads = [0.0] * 6
        for action, demand in zip(self.state, listed):  # noqa: B905
            loads[action] += demand
        return sum(load * load for load in loads)

    def move(self):
        i = random.randrange(len(sizes))
        self.state[i] = (self.state[i] + random.randrange(1, sizes[i])) % sizes[i]

    peer = simanneal_rate([0] * len(sizes), move, energy, 100_000)
    return algorithm1_row("24 agents, whole energy", ja.discrete(congestion, sizes), 10_000, peer)


def landscape_row() -> Row:
    energies = [0, 2, 3, 2, 1]
    proposal = (np.eye(5, k=1) + np.eye(5, k=-1) + np.diag([1, 0, 0, 0, 1])) / 2

    def move(self):
        self.state[0] = min(max(self.state[0] + random.choice((-1, 1)), 0), 4)

    peer = simanneal_rate([4], move, lambda self: energies[self.state[0]], 200_000)
    return algorithm1_row("double well", ja.landscape(energies, proposal), 100_000, peer)


def flat_cost_row() -> Row:
    def nanoseconds(side: int) -> float:
        model, steps = ja.lattice((side, side)), 200_000
        start = {"num_chains": 32, "kernel": "metropolis", "seed": 0, "observable": "energy"}
        run = lambda n: warm_seconds(lambda: ja.gamma_sweep(model, [0.1], num_steps=n, **start), 1)  # noqa: E731
        return (run(steps) - run(1)) / (32 * steps) * 1e9

    times = ", ".join(f"{nanoseconds(side):.3g}" for side in (16, 128, 1024))
    return Row("One Metropolis step on 16², 128² and 1024² lattices", f"{times} ns")


def rows() -> Iterator[Row]:
    rng, grid = np.random.default_rng(0), torus(32)
    ferromagnet = as_dict(grid, -np.ones(len(grid)))
    yield potts_row("Potts, q = 3, 32×32 torus", ja.potts(ferromagnet, 3))
    yield potts_row("Potts, q = 10, 32×32 torus", ja.potts(ferromagnet, 10), sweeps=100)
    pairs = rng.integers(1000, size=(4000, 2))
    glass = ja.potts(as_dict(pairs, rng.normal(size=len(pairs))), 5)
    yield potts_row("Potts glass, q = 5, 1000 sites, real weights", glass, sweeps=100)
    yield landscape_row()
    yield agents_row()
    yield from spin_glass_rows(8)
    yield from spin_glass_rows(32)
    yield flat_cost_row()
