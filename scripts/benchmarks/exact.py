"""Exact answers for small systems."""

import itertools
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import scipy.sparse
from harness import Row, seconds, warm_seconds

import jaxanneal as ja
from jaxanneal.models.base import Model

GAMMAS, STEPS, PEER_STEPS = np.linspace(0.02, 0.5, 16), 10**4, 4


def spin_glass(size: int) -> Model:
    """Every pair coupled, with real weights: no two moves cost the same."""
    rng = np.random.default_rng(size)
    couplings = np.triu(rng.normal(size=(size, size)), 1) / np.sqrt(size)
    return ja.ising(rng.normal(size=size) / 4, couplings)


def dense_kernel(energies: np.ndarray, order: list[int], beta: float) -> np.ndarray:
    """The sweep's matrix, from sparse factors: the quickest plain way to form it."""
    states, matrix = np.arange(len(energies)), np.eye(len(energies))
    for site in reversed(order):
        flipped = states ^ (len(states) >> (site + 1))
        flip = 1 / (1 + np.exp(beta * (energies[flipped] - energies)))
        entries = np.append(1 - flip, flip), (np.tile(states, 2), np.append(states, flipped))
        matrix = scipy.sparse.csr_array(entries) @ matrix
    return matrix


def dense_variances(energies: np.ndarray, kernel_at, steps: int) -> list[float]:
    """Var(A_n) of the energy for each γ, by the same recursion in NumPy."""
    variances = []
    for gamma in GAMMAS:
        law, past, total = np.full(len(energies), 1 / len(energies)), 0 * energies, 0.0
        for n in range(1, steps + 1):
            law, past = np.stack([law, past]) @ kernel_at(gamma * np.log(n))
            deviation = energies - law @ energies
            total += (2 * past + law * deviation) @ deviation
            past = past + law * deviation
        variances.append(total / steps**2)
    return variances


def moments() -> Iterator[Row]:
    model = spin_glass(10)
    energies = model.energy(np.array(list(itertools.product([-1, 1], repeat=10))))
    order = model.site_order().tolist()

    def ours(steps: int) -> np.ndarray:
        result = ja.exact.gamma_sweep(model, GAMMAS, num_steps=steps, observable="energy")
        return result.variance[:, -1]

    def formed() -> list[float]:
        return dense_variances(energies, lambda b: dense_kernel(energies, order, b), PEER_STEPS)

    cold, warm = seconds(lambda: ours(STEPS)), seconds(lambda: ours(STEPS))
    np.testing.assert_allclose(ours(PEER_STEPS), formed(), rtol=1e-9)
    given = dense_kernel(energies, order, 1.0)
    for work, peer, target in [
        (
            f"NumPy over dense kernels, scaled from {PEER_STEPS} steps",
            seconds(formed) / PEER_STEPS,
            10,
        ),
        (
            "NumPy with the dense kernels given free, scaled from 50 steps",
            warm_seconds(lambda: dense_variances(energies, lambda _: given, 50)) / 50,
            None,
        ),
    ]:
        ratio = peer * STEPS / cold
        yield Row(
            "Moments: 10 spins, 16 γ, 10,000 steps",
            f"{cold:.2f} s with compiling ({warm:.2f} s without)",
            f"{work}: {peer * STEPS:,.0f} s",
            f"{ratio:,.0f}×",
            f"{target}×" if target else "",
            ratio >= target if target else None,
        )


def twenty_spins() -> None:
    """Prints the seconds and the peak bytes of this process."""
    import resource

    model = spin_glass(20)
    took = seconds(lambda: ja.exact.gamma_sweep(model, GAMMAS[::4], num_steps=10))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(took, peak * (1 if sys.platform == "darwin" else 1024))


def rows() -> Iterator[Row]:
    # First, since a child's peak counts what its parent held when it started.
    child = subprocess.run([sys.executable, __file__], capture_output=True, text=True, check=True)
    took, peak = map(float, child.stdout.split())
    yield from moments()
    yield Row(
        "Moments: 20 spins, 4 γ, 10 steps; peak memory of the whole process",
        f"{peak / 1e9:.2f} GB, {took:.1f} s",
        target="1 GB",
        met=peak < 1e9,
    )
    for name, model, target in [
        ("16-spin glass", spin_glass(16), 5),
        ("4×4 lattice", ja.lattice((4, 4)), 5),
        ("20-spin glass", spin_glass(20), None),
    ]:
        took = seconds(lambda model=model: ja.exact.barriers(model, "energy"))
        yield Row(
            f"`barriers` with v(energy): {name}",
            f"{took:.2f} s",
            target=f"{target} s" if target else "",
            met=took < target if target else None,
        )


if __name__ == "__main__":
    twenty_spins()
