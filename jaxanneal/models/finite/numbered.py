"""Models whose states are the numbers 0, …, K − 1."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import checks
from jaxanneal._core.pytrees import Array, PyTree
from jaxanneal._core.weights import read_only
from jaxanneal.models.base import Model

ROW_TOLERANCE = 1e-5  # of a row's sum; matrices often come in float32


class Numbered(Model):
    energies: np.ndarray  # (K,) float64

    @property
    def num_states(self) -> int:
        return self.energies.shape[-1]

    def _energies(self, states: Array) -> Array:
        return checks.array_module(states, self.energies).asarray(self.energies)[states]

    def state_like(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((), jnp.int32)

    def state_bounds(self) -> tuple[int, int]:
        return 0, self.num_states - 1

    def check_states(self, name: str, states: PyTree) -> Array:
        if checks.is_traced(states):
            return jnp.asarray(states, jnp.int32)
        array = checks.real_array(name, states)
        allowed = (array >= 0) & (array < self.num_states) & (array == np.rint(array))
        if (wrong := array[~allowed]).size:
            raise ValueError(
                f"{name} holds {wrong[0]:g}, but the states are 0 to {self.num_states - 1}"
            )
        return array.astype(np.int32)


def check_energies(energies: object) -> np.ndarray:
    """One finite energy for each state."""
    array = checks.number_list("energies", energies)
    checks.total_weight(array)
    return read_only(array)


def check_stochastic(name: str, sums: np.ndarray, least: np.ndarray) -> None:
    """Refuse a matrix with these sums and least entries of its rows, unless it is stochastic."""
    if (wrong := np.flatnonzero(~(least >= 0))).size:
        raise ValueError(f"{name} is not stochastic: row {wrong[0]} holds {least[wrong[0]]:g}")
    if (wrong := np.flatnonzero(np.abs(sums - 1) > ROW_TOLERANCE)).size:
        raise ValueError(f"{name} is not stochastic: row {wrong[0]} sums to {sums[wrong[0]]:.7g}")
