"""Tabu search (Glover 1989) for wide plateaus, such as the schedules that break one constraint.

Annealing settles where a plateau has most states, and that is seldom beside a way down. Here each
step takes the cheapest flip that is not tabu, and sites that have moved often are charged for it,
which drives the walk into the rarer parts.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from jaxanneal.solver.reductions import as_spins, from_spins, has_fields

MOST_SITES = 4096  # the couplings are held as a dense matrix
WALKERS = 32
_LONGEST_TENURE = 3
_CHARGE = 0.1, 0.4  # for each flip of a site, in small uphill steps; walkers span this range
_MEMORY = 150  # steps in which a charge fades by a factor of e
_STRIDE = 16  # steps between fadings


def is_plateau(couplings: csr_array, states: np.ndarray) -> bool:
    """Whether these states of equal energy are many, and have little in common."""
    if len(states) < 8:
        return False
    spins = as_spins(states)[:, :-1].astype(np.float64)
    if not has_fields(couplings):  # opposites are alike
        spins *= np.where(spins @ spins[0] < 0, -1, 1)[:, None]
        return spins.var(0).mean() > 0.55  # two families of chains give at most a half
    return spins.var(0).mean() > 0.35 * spins.var()  # as a share of that of unrelated states


def num_steps(size: int, sweeps: int) -> int:
    """How far to walk after a cooling: a few flips for each site, within a second or so."""
    return min(4 * size, 20 * sweeps, 10**7 // size)


def search(
    couplings: csr_array,
    values: tuple[int, int],
    states: np.ndarray,
    steps: int,
    rng: np.random.Generator,
    must_stop: Callable[[], bool],
) -> np.ndarray:
    """The lowest state of each walker. `couplings` are from `spin_couplings`."""
    couplings = couplings / (abs(couplings).max() or 1)
    walkers, size = np.arange(WALKERS), states.shape[1]
    start = as_spins(states[walkers % len(states)])
    matrix = (2 * couplings[:-1, :-1]).astype(np.float32).toarray()
    fields = np.ascontiguousarray((couplings @ start.T).T[:, :-1], np.float32)
    spins, best = start[:, :-1].astype(np.float32), start.copy()
    uphill = -(spins * fields)[spins * fields < -1e-6]
    unit = np.quantile(uphill, 0.03, method="lower") if len(uphill) else 1.0
    charge = (unit * np.geomspace(*_CHARGE, WALKERS)).astype(np.float32)
    tie_breaks = rng.random((2 * WALKERS, size), np.float32) * np.float32(unit / 100)
    charges, tabu_until = np.zeros_like(spins), np.zeros(spins.shape, np.int32)
    energies, lowest = np.zeros(WALKERS), np.zeros(WALKERS)
    for step in range(steps):
        if step % _STRIDE == 0:
            if must_stop():
                break
            charges *= np.float32(np.exp(-_STRIDE / _MEMORY))
            tenures = rng.integers(1, _LONGEST_TENURE + 1, (_STRIDE, WALKERS))
            shifts = rng.integers(WALKERS, size=_STRIDE)
        costs = charges - spins * fields
        costs += tie_breaks[shifts[step % _STRIDE] :][:WALKERS]
        np.putmask(costs, tabu_until > step, np.inf)
        flipped = walkers, costs.argmin(1)
        spins[flipped] *= -1
        energies += spins[flipped] * fields[flipped]
        fields += spins[flipped][:, None] * matrix[flipped[1]]
        charges[flipped] += charge
        tabu_until[flipped] = step + 1 + tenures[step % _STRIDE]
        if (lower := energies < lowest).any():
            best[lower, :-1], lowest[lower] = spins[lower], energies[lower]
    return from_spins(best, values)
