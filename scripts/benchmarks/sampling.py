"""Sampling on one core, in updates per nanosecond.

On a machine with a GPU, set JAX_PLATFORMS=cpu.
"""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import instances
import jax
import numpy as np
import sampling_peers as peers
from harness import Row, seconds, warm_seconds

import jaxanneal as ja

GAMMAS = np.array([0.05, 0.1, 0.2, 0.4])


def rate(
    model: object,
    gammas: np.ndarray,
    chains: int,
    steps: int,
    observable: object = "energy",
    repeats: int = 2,
) -> float:
    """Through `gamma_sweep`, warm, with its estimators running."""
    options = {"num_chains": chains, "observable": observable, "progress": False}
    run = partial(ja.gamma_sweep, model, gammas, **options)
    run(num_steps=2)  # any number of steps takes the same program
    taken = statistics.median(seconds(partial(run, num_steps=steps)) for _ in range(repeats))
    return model.num_sites * len(gammas) * chains * steps / taken / 1e9


def own_vmap_rate(model: object, chains: int, steps: int) -> Callable[[], float]:
    """A function that measures it, and compiles only once."""

    def chain(key: jax.Array, gamma: jax.Array) -> jax.Array:
        schedule = ja.schedules.logarithmic(gamma)
        return ja.anneal(key, model, schedule, steps, observable="energy").average

    run = jax.jit(jax.vmap(jax.vmap(chain, (0, None)), (None, 0)))
    keys = jax.random.split(jax.random.key(0), chains)
    updates = model.num_sites * len(GAMMAS) * chains * steps
    return lambda: updates / warm_seconds(lambda: run(keys, GAMMAS).block_until_ready(), 1) / 1e9


def compared(work: str, ours: float, peer: str, theirs: float, target: float | None) -> Row:
    goal, met = ("", None) if target is None else (f"{target:g}×", ours >= target * theirs)
    return Row(work, f"{ours:.3g}", f"{peer} {theirs:.3g}", f"{ours / theirs:.3g}×", goal, met)


def own_vmap_row(chains: int, steps: int) -> Row:
    name, model = instances.gset("G22")
    ours, sweep = own_vmap_rate(model, chains, steps)(), rate(model, GAMMAS, chains, steps)
    return compared(f"{name}, a user's `jit(vmap(anneal))`", ours, "`gamma_sweep`", sweep, 0.5)


def rows() -> Iterator[Row]:
    graphs = dict(map(instances.gset, ["G22", "G55", "G81"]))
    (g22, random), _, (g81, torus) = graphs.items()
    jobs = [(name, model, GAMMAS, 20) for name, model in graphs.items()]
    jobs += [("hubs, weights to ±9", instances.hubs(), GAMMAS / 5, 20)]
    jobs += [
        (f"{name}, normal weights", instances.gaussian(graphs[name]), GAMMAS, 10)
        for name in (g22, g81)
    ]
    for name, model, gammas, target in jobs:
        ours, theirs = (
            rate(model, gammas, 64, 1000),
            peers.dwave(model, gammas, 1000, reads=1 + 8000 // model.num_sites),
        )
        yield compared(f"{name}, 4 γ × 64 chains", ours, "dwave-samplers", theirs, target)
        if name == g22:
            yield compared("the same", ours, "OpenJij", peers.open_jij(model, gammas, 5000), 2)
            yield compared("the same", ours, "THRML", peers.thrml_blocks(model, 256, 50), 2)
            for label, observable in [
                ('`"state"`', "state"),
                ("a user's function", lambda s: abs(s.mean())),
            ]:
                ours = rate(model, gammas, 64, 1000, observable)
                yield compared(f"the same, observing {label}", ours, "dwave-samplers", theirs, None)
    normal = instances.gaussian(random)
    ours, theirs = (
        rate(normal, GAMMAS, 64, 1000, "magnetization"),
        peers.dwave(normal, GAMMAS, 1000, 5),
    )
    yield compared(f"{g22}, normal weights, the magnetization", ours, "dwave-samplers", theirs, 10)
    dense, gammas = instances.complete(1000), GAMMAS / 15
    yield compared(
        "1000 dense, 4 γ × 64 chains",
        rate(dense, gammas, 64, 100),
        "dwave-samplers",
        peers.dwave(dense, gammas, 100, 32),
        2,
    )

    for name, model, steps in [(g22, random, 3000), (g81, torus, 500)]:
        theirs = {gamma: peers.dwave(model, [gamma], steps, 4) for gamma in GAMMAS[[0, -1]]}
        for chains in (1, 4, 16):
            ours = {gamma: rate(model, [gamma], chains, steps) for gamma in theirs}
            worst = min(theirs, key=lambda gamma: ours[gamma] / theirs[gamma])
            work = f"{name}, {chains} chain{'s' * (chains > 1)}, the worse of γ = 0.05 and 0.4"
            yield compared(work, ours[worst], "dwave-samplers", theirs[worst], 1)

    for side, gammas, chains, steps in [
        (64, GAMMAS, 64, 2000),
        (100, GAMMAS, 64, 1000),
        (2048, GAMMAS[:1], 1, 500),
    ]:
        ours = rate(ja.lattice((side, side)), gammas, chains, steps, "magnetization")
        theirs = peers.plain_checkerboard(side, gammas, chains, steps // 50)
        yield compared(
            f"{side}² lattice, {len(gammas)} γ × {chains}", ours, "plain JAX", theirs, 50
        )
    gammas = np.linspace(0.02, 0.4, 16)
    for size in (4, 5, 16):
        model = instances.tiny(size)
        ours, theirs = (
            rate(model, gammas, 4096, 10_000, "magnetization"),
            peers.plain_sites(model, gammas, 4096, 30),
        )
        yield compared(f"{size} spins, 16 γ × 4096 chains", ours, "plain JAX", theirs, 20)
    yield own_vmap_row(64, 1000)
