"""Distances between cities, by one formula for NumPy's float64 and a device's float32."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from types import ModuleType
from typing import NamedTuple, TypeVar

import numpy as np

from jaxanneal._core.pytrees import Array

Lengths = TypeVar("Lengths", bound=Array)


class Metric(NamedTuple):
    norm: float  # p of the distance between points: 1, 2 or ∞
    finish: Callable | None = None  # of that distance, and NumPy or `jax.numpy`
    radians: Callable[[np.ndarray], np.ndarray] | None = None  # of latitudes and longitudes
    divisor: int = 1  # of the squared distance

    def points(self, coordinates: np.ndarray) -> np.ndarray:
        """The cities in a space where nearer points are nearer cities."""
        if self.radians is None:
            return coordinates
        latitude, longitude = self.radians(coordinates).T
        ring = np.cos(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)

    def distance(self, gaps: Iterable[Lengths], xp: ModuleType) -> Lengths:
        """The distance between points that differ by `gaps` along the axes."""
        if self.norm == 2:
            length = xp.sqrt(reduce(xp.add, [gap * gap for gap in gaps]) / self.divisor)
        else:
            length = reduce(xp.add if self.norm == 1 else xp.maximum, map(abs, gaps))
        return length if self.finish is None else self.finish(length, xp)


def _nearest(length: Array, xp: ModuleType) -> Array:
    return xp.floor(length + 0.5)


def _up(length: Array, xp: ModuleType) -> Array:
    return xp.ceil(length)


def _angle(chord: Array, xp: ModuleType) -> Array:
    return 2 * xp.arcsin(xp.minimum(chord / 2, 1))


def _from_minutes(coordinates: np.ndarray) -> np.ndarray:
    degrees = np.trunc(coordinates)
    return 3.141592 * (degrees + 5 * (coordinates - degrees) / 3) / 180  # TSPLIB's own π


# The names in capitals are TSPLIB's (Reinelt 1991), whose distances are whole numbers.
METRICS = {
    "euclidean": Metric(2),
    "manhattan": Metric(1),
    "chebyshev": Metric(math.inf),
    "great_circle": Metric(2, lambda chord, xp: 6371.0088 * _angle(chord, xp), np.radians),
    **dict.fromkeys(["EUC_2D", "EUC_3D"], Metric(2, _nearest)),
    **dict.fromkeys(["MAN_2D", "MAN_3D"], Metric(1, _nearest)),
    **dict.fromkeys(["MAX_2D", "MAX_3D"], Metric(math.inf, _nearest)),
    "CEIL_2D": Metric(2, _up),
    "ATT": Metric(2, _up, divisor=10),
    "GEO": Metric(2, lambda chord, xp: xp.floor(6378.388 * _angle(chord, xp) + 1), _from_minutes),
}
