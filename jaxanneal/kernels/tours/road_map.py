"""A tour problem as its kernel reads it: float32 distances, and each city's nearest others."""

from dataclasses import field

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import checks
from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal.kernels.common.fixed_point import power_of_two_above
from jaxanneal.kernels.common.fusion import row_at
from jaxanneal.kernels.common.units import Units, once_per_model
from jaxanneal.models.tours.metrics import METRICS
from jaxanneal.models.tours.tour import Tour


@pytree
class RoadMap:
    nearest: Array  # (up to NEAR, n) uint32
    # Without a metric, the n² distances. With one, (n, 2·axes) coordinates and what float32 lost of
    # them, which keeps a short distance accurate far from the origin.
    numbers: Array
    units: Units  # a power of two: what a distance of 1 stands for
    metric: str | None = field(metadata=STATIC)

    def distance(self, one: jax.Array, other: jax.Array) -> jax.Array:
        """Between two different cities."""
        if self.metric is None:
            return row_at(self.numbers, one * self.nearest.shape[1] + other)
        gaps = list(row_at(self.numbers, one) - row_at(self.numbers, other))
        axes = len(gaps) // 2
        return METRICS[self.metric].distance(list(map(jnp.add, gaps[:axes], gaps[axes:])), jnp)


@once_per_model
def road_map_of(model: Tour) -> RoadMap:
    xp, metric = checks.array_module(model), None if model.is_tabulated else model.metric
    exact = (
        model.points - model.points.mean(0).round() if metric else model.distance_matrix().ravel()
    )
    rounds = metric and METRICS[metric].finish
    unit = xp.array([1.0 if rounds else power_of_two_above(xp, xp.abs(exact).max())])
    numbers = (exact / unit).astype(np.float32)
    if metric:
        numbers = np.hstack([numbers, (exact / unit - numbers).astype(np.float32)])
    return RoadMap(xp.array(model.nearest, np.uint32, order="K"), numbers, Units.of(unit), metric)
