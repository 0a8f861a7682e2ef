"""A tour problem as its kernel reads it: float32 distances, and each city's nearest others."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._core.pytrees import STATIC, pytree
from jaxanneal.models.tours.metrics import METRICS

NEAR = 8  # cities on each city's list


@pytree
@dataclass(frozen=True)
class RoadMap:
    nearest: Any  # (up to NEAR, n) uint32
    # Without a metric, the n² distances. With one, (n, 2·axes) coordinates and what float32 lost of
    # them, which keeps a short distance accurate far from the origin.
    numbers: Any
    unit: Any  # a power of two: what a distance of 1 stands for
    root_unit: Any  # its square root, which float32 can hold at any scale
    metric: str | None = field(metadata=STATIC)

    @staticmethod
    def of_matrix(distances: np.ndarray) -> "RoadMap":
        others = np.where(np.eye(len(distances), dtype=bool), np.inf, distances)
        count = min(NEAR, len(distances) - 1)
        nearest = np.argpartition(others, max(count - 1, 0))[:, :count]
        unit = _power_of_two_above(distances)
        table = (distances / unit).astype(np.float32).ravel()
        return RoadMap(_by_rank(nearest), table, unit, math.sqrt(unit), None)

    @staticmethod
    def of_points(points: np.ndarray, metric: str) -> "RoadMap":
        centred = points - points.mean(0).round()
        unit = 1.0 if METRICS[metric].finish else _power_of_two_above(centred)
        high = (centred / unit).astype(np.float32)
        numbers = np.hstack([high, (centred / unit - high).astype(np.float32)])
        nearest = _nearest_points(centred, METRICS[metric].norm)
        return RoadMap(_by_rank(nearest), numbers, unit, math.sqrt(unit), metric)

    @property
    def num_cities(self) -> int:
        return self.nearest.shape[1]

    def distance(self, one: jax.Array, other: jax.Array) -> jax.Array:
        """Between two different cities, in units of `unit`."""

        def at(index: jax.Array) -> jax.Array:
            return lax.dynamic_index_in_dim(
                self.numbers, index, keepdims=False, allow_negative_indices=False
            )

        if self.metric is None:
            return at(one * self.num_cities + other)
        gaps = list(at(one) - at(other))
        axes = len(gaps) // 2
        return METRICS[self.metric].distance(list(map(jnp.add, gaps[:axes], gaps[axes:])), jnp)


def _by_rank(nearest: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(nearest.T, np.uint32)


def _power_of_two_above(values: np.ndarray) -> float:
    return math.ldexp(1.0, math.frexp(np.abs(values).max())[1])


def _nearest_points(points: np.ndarray, norm: float) -> np.ndarray:
    from scipy.spatial import KDTree

    # A tree cannot split cities that coincide, and would search all of them for each.
    spread = 1e-12 * (np.abs(points).max() or 1.0)
    points = points + np.random.default_rng(0).uniform(-spread, spread, points.shape)
    return KDTree(points).query(points, range(2, min(NEAR + 1, len(points)) + 1), p=norm)[1]
