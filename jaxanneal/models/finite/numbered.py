"""Models whose states are the numbers 0, …, K − 1."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import checks
from jaxanneal.kernels.common.fixed_point import to_fixed_point
from jaxanneal.kernels.common.units import Units, check_total
from jaxanneal.models.base import CachedLeaves, Model

ROW_TOLERANCE = 1e-5  # of a row's sum; matrices often come in float32


class Levels(NamedTuple):
    """The energies in exact integers."""

    limbs: tuple[Any, ...]  # each (K,) int32
    units: Units


class Numbered(CachedLeaves, Model):
    energies: np.ndarray  # (K,) float64

    @property
    def num_states(self) -> int:
        return len(self.energies)

    def energy(self, state: Any) -> Any:
        states = self.check_states("state", state)
        xp: Any = jnp if checks.is_traced(states) or checks.is_traced(self.energies) else np
        return xp.asarray(self.energies)[states]

    objective = energy

    def state_like(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((), jnp.int32)

    def state_bounds(self) -> tuple[int, int]:
        return 0, self.num_states - 1

    def check_states(self, name: str, states: Any) -> Any:
        if checks.is_traced(states):
            return jnp.asarray(states, jnp.int32)
        array = checks.real_array(name, states)
        allowed = (array >= 0) & (array < self.num_states) & (array == np.rint(array))
        if (wrong := array[~allowed]).size:
            raise ValueError(
                f"{name} holds {wrong[0]:g}, but the states are 0 to {self.num_states - 1}"
            )
        return array.astype(np.int32)

    @cached_property
    def levels(self) -> Levels:
        fixed = to_fixed_point(self.energies, np.max)
        return Levels(tuple(limb.astype(np.int32) for limb in fixed.limbs), Units.of(fixed.units))


def check_energies(energies: Any) -> np.ndarray:
    """One finite energy for each state."""
    array = checks.number_list("energies", energies)
    check_total(array)
    array.flags.writeable = False  # the kernels' tables would not follow a change
    return array


def check_stochastic(name: str, sums: np.ndarray, least: np.ndarray) -> None:
    """Refuse a matrix with these sums and least entries of its rows, unless they are laws."""
    if (wrong := np.flatnonzero(~(least >= 0))).size:
        raise ValueError(f"{name} is not stochastic: row {wrong[0]} holds {least[wrong[0]]:g}")
    if (wrong := np.flatnonzero(np.abs(sums - 1) > ROW_TOLERANCE)).size:
        raise ValueError(f"{name} is not stochastic: row {wrong[0]} sums to {sums[wrong[0]]:.7g}")
