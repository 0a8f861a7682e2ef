"""Energies held in integer limbs, and what those are worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import checks, digits
from jaxanneal._core.pytrees import pytree


@pytree
@dataclass(frozen=True)
class Units:
    """U = offset + Σ values[k] · (count of limb k)."""

    values: Any  # (limbs,) float64
    root: Any  # the root of the largest, which float32 holds at any scale that β can matter at
    ratios: Any  # values / root²
    offset: Any

    @staticmethod
    def of(values: Any, offset: Any = 0.0) -> "Units":
        xp: Any = jnp if checks.is_traced(values) else np
        largest = xp.where((values == 0).all(), 1.0, xp.abs(values).max())
        return Units(values, xp.clip(xp.sqrt(largest), 1e-37, 1e37), values / largest, offset)

    def as_float(self, limbs: Sequence[jax.Array]) -> jax.Array:
        """A change of energy, in units of root²."""
        ratios = jnp.asarray(self.ratios, jnp.float32)
        return sum(limb.astype(jnp.float32) * ratios[k] for k, limb in enumerate(limbs))  # type: ignore[return-value]

    def scales(self) -> tuple[Any, ...]:
        """What each part is worth, where each limb's count has two digits."""
        return tuple(v * place for v in self.values for place in digits.place_values(2).tolist())


def check_total(*weights: Any) -> None:
    """Refuse weights whose energies could leave float64."""
    with np.errstate(over="ignore"):
        if sum(np.abs(part).sum() for part in weights) > 1e300:
            raise ValueError("the weights add up to more than 1e300, so energies would overflow")
