"""Real weights as exact integers, so that fields and energies never round or drift.

Weights that are all multiples of one unit become those multiples. Any others, and traced ones,
become two limbs, `unit * (coarse + fine * ratio)`, which hold about 60 bits of the largest field.
"""

from collections.abc import Callable
from fractions import Fraction
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxanneal._core import checks
from jaxanneal._core.pytrees import Array

# A field and its sum with a 24-bit digit must fit in int32, with room for rounding.
FIELD_LIMIT = 2.0**29


class FixedPoint(NamedTuple):
    limbs: list[Array]  # whole numbers: float64 on the host, and int32 if traced
    units: Array  # (limbs,) what 1 is worth in each


def to_fixed_point(weights: Array, reach: Callable[[np.ndarray], float]) -> FixedPoint:
    """Split `weights`; `reach(magnitudes)` is the largest field that such weights can produce."""
    if checks.is_traced(weights):
        terms = reach(np.ones(len(weights)))
        fixed = _in_two_limbs(jnp, weights, terms * jnp.abs(weights).max(initial=1e-20), terms)
        return fixed._replace(limbs=[limb.astype(np.int32) for limb in fixed.limbs])
    weights = np.asarray(weights, np.float64)
    magnitudes = np.abs(weights)
    largest_field = reach(magnitudes)
    if largest_field == 0:
        return FixedPoint([weights], np.ones(1))
    unit = _common_unit(magnitudes[magnitudes > 0], largest_field / FIELD_LIMIT)
    if unit is not None:
        return FixedPoint([np.rint(weights / unit)], np.array([unit]))
    return _in_two_limbs(np, weights, largest_field, reach(np.ones_like(weights)))


def _in_two_limbs(xp: ModuleType, weights: Array, field: ArrayLike, terms: float) -> FixedPoint:
    # Powers of two make both divisions and the remainder exact.
    unit = power_of_two_above(xp, field / FIELD_LIMIT)
    ratio = float(power_of_two_above(np, terms / 2 / FIELD_LIMIT))
    coarse = xp.rint(weights / unit)
    fine = xp.rint((weights / unit - coarse) / ratio)
    return FixedPoint([coarse, fine], xp.array([unit, unit * ratio]))


def _common_unit(magnitudes: np.ndarray, smallest_unit: float) -> float | None:
    """The largest unit of which all are multiples, to rounding, unless it is too small."""
    if magnitudes.max() < 2**62 and (magnitudes == np.rint(magnitudes)).all():
        unit = float(np.gcd.reduce(magnitudes.astype(np.int64)))
        if unit >= smallest_unit:
            return unit
    unit = float(magnitudes.min())
    while unit >= smallest_unit:
        multiples = magnitudes / unit
        misfits = np.abs(multiples - np.rint(multiples)) > multiples * 2.0**-50
        if not misfits.any():
            return unit
        parts = Fraction(multiples[misfits.argmax()]).limit_denominator(10**6).denominator
        if parts == 1:
            break
        unit /= parts
    return None


def power_of_two_above(xp: ModuleType, value: ArrayLike) -> Array:
    return xp.ldexp(1.0, xp.frexp(xp.maximum(value, 1e-320))[1])


def narrowest_integer(bound: float) -> np.dtype:
    """The smallest signed type that holds ±`bound`."""
    return np.dtype(np.int8 if bound < 2**7 else np.int16 if bound < 2**15 else np.int32)
