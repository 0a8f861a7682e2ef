"""Region merging: where two states differ, each connected region comes from the better of them.

Regions of the difference share no edge, so their gains add up (Möbius et al. 1999). Separate
components of the graph are such regions too.
"""

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from jaxanneal.solver.reductions import as_spins, from_spins, has_fields


def merge(
    couplings: csr_array, values: tuple[int, int], states: np.ndarray, rng: Generator
) -> np.ndarray:
    """A state at least as good as each of `states`. `couplings` are from `spin_couplings`."""
    symmetric = not has_fields(couplings)
    merged, *others = as_spins(states)
    fields = couplings @ merged
    for other in others:
        differing = np.flatnonzero(merged != other)
        _adopt(couplings, merged, fields, differing, rng)
        # Without fields the opposite of a state is as good, and may be closer in places.
        if symmetric and len(differing) > len(merged) / 8:
            _adopt(couplings, merged, fields, np.flatnonzero(merged == other), rng)
    return from_spins(merged, values)


def _adopt(
    couplings: csr_array, spins: np.ndarray, fields: np.ndarray, sites: np.ndarray, rng: Generator
) -> None:
    """Turn over those regions of `sites` that lower the energy, and half of those that tie."""
    if not len(sites):
        return
    rows = couplings[sites]
    inner, values = rows[:, sites], spins[sites]
    # For a symmetric matrix the strong components are the weak ones, and are found sooner.
    count, regions = connected_components(inner, connection="strong")
    gains = np.bincount(regions, values * (fields[sites] - inner @ values), count)
    turned = np.where(gains == 0, rng.integers(2, size=count, dtype=bool), gains > 0)[regions]
    if turned.any():
        fields -= rows.T @ (2.0 * values * turned)
        spins[sites[turned]] *= -1
