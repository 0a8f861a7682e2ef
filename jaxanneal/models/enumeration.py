"""Listing every state of a few sites, and the largest changes of energy among them."""

import math
from collections.abc import Sequence

import numpy as np

from jaxanneal.models.base import ProductModel


def _count_states(size_counts: dict[int, int]) -> int:
    """The number of states, or a smaller number that is still far too many to list."""
    return math.prod(size ** min(count, 64) for size, count in size_counts.items())


def grid(sizes: Sequence[int]) -> np.ndarray:
    """Every tuple of values below `sizes`, in lexicographic order."""
    return (np.arange(math.prod(sizes))[:, None] // strides_of(sizes) % sizes).astype(np.int32)


def strides_of(sizes: Sequence[int]) -> np.ndarray:
    """The place values of that order."""
    return math.prod(sizes) // np.cumprod(sizes, dtype=np.int64)


def spreads(tables: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """For each table over `grid(sizes)` and each site, the largest change there."""
    return np.array(
        [
            np.ptp(tables.reshape(len(tables), -1, size, stride), axis=2).max((1, 2))
            for size, stride in zip(sizes, strides_of(sizes), strict=True)
        ]
    ).T


def enumerated_change(model: ProductModel, most_states: int) -> float | None:
    """Δ from the energy of every state, if there are few enough."""
    if _count_states(model.size_counts()) > most_states:
        return None
    values = model.site_values()
    sizes = [len(site) for site in values]
    states = grid(sizes)
    for site, choices in enumerate(values):
        states[:, site] = np.asarray(choices)[states[:, site]]
    return float(spreads(model.energy(states)[None], sizes).max(initial=0))
