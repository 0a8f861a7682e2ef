"""What one binary site does, given its field: the cost of raising it, in the model's units."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.kernels.common.instructions import exp2
from jaxanneal.kernels.common.randomness import SweepNoise


class HeatBath(NamedTuple):
    """The Gibbs rule: go up with probability 1 / (1 + exp(β · field))."""

    noise: SweepNoise
    rate: jax.Array  # β per unit of field, in base 2

    def goes_up(self, row: jax.Array, field: jax.Array, up: jax.Array) -> jax.Array:
        # Draw the less likely value: small uniforms are exact in float32, those near 1 are not.
        odds = exp2(self.rate * jnp.abs(field))
        uniform = self.noise.uniform(row)
        return (uniform * odds + uniform < 2.0**31) ^ (field < 0)

    def ahead(self, rows: jax.Array) -> "HeatBathAhead":
        """The same rule with all but a comparison worked out, for every row at once."""
        uniform = self.noise.uniform(rows)
        return HeatBathAhead(jnp.log2((2.0**31 - uniform) / uniform) / self.rate)


class HeatBathAhead(NamedTuple):
    limits: jax.Array  # (n, lanes): a field smaller than this is defied

    def goes_up(self, row: jax.Array, field: jax.Array, up: jax.Array) -> jax.Array:
        return (jnp.abs(field) < self.limits[row]) ^ (field < 0)


def free_chance(rate: jax.Array) -> jax.Array:
    """Nearly sure flips keep domain walls moving: at 1/2, ±1 spin glasses end 0.5% higher."""
    return jnp.where(rate > 0, np.float32(31 / 32), np.float32(1 / 2))


class Metropolis(NamedTuple):
    """Flip with probability min(1, exp(−β · cost)), but not always if β · cost is zero.

    Sure flips at no cost would trap a sweep in a fixed order in part of the state space.
    """

    noise: SweepNoise
    rate: jax.Array

    def goes_up(self, row: jax.Array, field: jax.Array, up: jax.Array) -> jax.Array:
        exponent = self.rate * jnp.abs(field)
        odds = jnp.where(exponent == 0, 1 / free_chance(self.rate), exp2(exponent))
        downhill = (exponent != 0) & (up != (field < 0))
        return up ^ (downhill | (self.noise.uniform(row) * odds < 2.0**31))

    def ahead(self, rows: jax.Array) -> "MetropolisAhead":
        """The same rule with all but a comparison worked out, for every row at once."""
        uniform = self.noise.uniform(rows)
        free = uniform < free_chance(self.rate) * 2.0**31
        limits = jnp.log2(2.0**31 / uniform) / self.rate
        return MetropolisAhead(jnp.where((self.rate > 0) | free, limits, -jnp.inf), free)


class MetropolisAhead(NamedTuple):
    limits: jax.Array  # (n, lanes): a flip that costs less than this is made
    free: jax.Array  # (n, lanes): whether a free flip is made

    def goes_up(self, row: jax.Array, field: jax.Array, up: jax.Array) -> jax.Array:
        cheap = jnp.where(up, -field, field) < self.limits[row]
        return up ^ (cheap & ((field != 0) | self.free[row]))


class Forced(NamedTuple):
    """Sets given values. Sweeping with it from all down counts the energy of any start exactly."""

    up: jax.Array  # (n, lanes) bool

    def goes_up(self, row: jax.Array, field: jax.Array, up: jax.Array) -> jax.Array:
        # Using the field orders its reads before this write; otherwise XLA copies all spins.
        return self.up[row.reshape(row.shape[:1])] & jnp.isfinite(field)


class Rule(Protocol):
    def goes_up(self, row: Any, field: jax.Array, up: jax.Array) -> jax.Array:
        """`row` is an array of rows; for a rule that is worked out ahead, it may be a slice."""
