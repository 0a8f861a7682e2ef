"""Energies held in integer limbs, and what those are worth."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxanneal._core import checks, digits
from jaxanneal._core.pytrees import Array, pytree

M = TypeVar("M")
T = TypeVar("T")


@pytree
class Units:
    """U = offset + Σ values[k] · (count of limb k)."""

    ratios: Array  # (limbs,) the values over the largest
    # The rest is left out of a kernel that is `in_own_units`.
    values: Array = None  # type: ignore[assignment]
    root: ArrayLike | None = None  # of the largest; float32 holds it wherever β can matter
    offset: ArrayLike = None  # type: ignore[assignment]

    @staticmethod
    def of(values: Array, offset: ArrayLike = 0.0) -> "Units":
        if not checks.is_traced(values):
            largest = max(map(abs, values.tolist())) or 1.0
            return Units(values / largest, values, min(max(largest**0.5, 1e-37), 1e37), offset)
        size = jnp.where((values == 0).all(), 1.0, jnp.abs(values).max())
        return Units(values / size, values, jnp.sqrt(size), offset)

    @property
    def largest(self) -> float:
        return max(map(abs, self.values.tolist())) or 1.0

    def as_float(self, limbs: Sequence[jax.Array]) -> jax.Array:
        """A change of energy, in units of the largest value."""
        ratios = [jnp.float32(ratio) for ratio in self.ratios]
        return functools.reduce(jnp.add, (x.astype("f4") * ratios[k] for k, x in enumerate(limbs)))

    def scales(self, num_digits: int = 2) -> tuple[ArrayLike, ...]:
        """What each digit of each limb's count is worth."""
        places = digits.place_values(num_digits).tolist()
        return tuple(value * place for value in self.values for place in places)

    def rate(self, beta: jax.Array, base: float = 2) -> jax.Array:
        """β per unit of `as_float`, as an exponent of `base`."""
        root = jnp.asarray(1 if self.root is None else self.root, jnp.float32)
        # The barrier stops XLA from multiplying the roots first. The cap makes ∞ · 0 a tie.
        rate = lax.optimization_barrier(beta * root) * (root * np.float32(1 / np.log(base)))
        return jnp.minimum(rate, 1e30)


PLAIN = Units(np.ones(1))


def once_per_model(build: Callable[[M], T]) -> Callable[[M], T]:
    """Keeps the tables of a concrete model for as long as the model lives."""
    built: weakref.WeakKeyDictionary[M, T] = weakref.WeakKeyDictionary()

    @functools.wraps(build)
    def cached(model: M) -> T:
        if checks.array_module(model) is jnp:
            return build(model)
        return built[model] if model in built else built.setdefault(model, build(model))

    return cached
