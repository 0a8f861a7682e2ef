"""Real weights as exact integers, so that fields and energies never round or drift.

Weights that are all multiples of one unit become those multiples. Any others become two limbs,
`unit * (coarse + fine * ratio)`, which hold about 60 bits of the largest field.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

# A field and its sum with a 24-bit digit must fit in int32, with room for rounding.
FIELD_LIMIT = 2.0**29


class FixedPoint(NamedTuple):
    limbs: list[np.ndarray]  # whole numbers, held as float64
    units: np.ndarray  # (limbs,) what 1 is worth in each


def to_fixed_point(weights: np.ndarray, reach: Callable[[np.ndarray], float]) -> FixedPoint:
    """Split `weights`; `reach(magnitudes)` is the largest field that such weights can produce."""
    magnitudes = np.abs(weights)
    largest_field = reach(magnitudes)
    if largest_field == 0:
        return FixedPoint([weights], np.ones(1))
    unit = _common_unit(magnitudes[magnitudes > 0], largest_field / FIELD_LIMIT)
    if unit is not None:
        return FixedPoint([np.rint(weights / unit)], np.array([unit]))
    # Powers of two make both divisions and the remainder exact.
    unit = _power_of_two_above(largest_field / FIELD_LIMIT)
    coarse = np.rint(weights / unit)
    ratio = _power_of_two_above(reach(np.ones_like(weights)) / 2 / FIELD_LIMIT)
    fine = np.rint((weights / unit - coarse) / ratio)
    return FixedPoint([coarse, fine], np.array([unit, unit * ratio]))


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


def _power_of_two_above(value: float) -> float:
    return float(np.ldexp(1.0, np.frexp(max(value, 1e-320))[1]))


def narrowest_integer(bound: float) -> np.dtype:
    """The smallest signed type that holds ±`bound`."""
    return np.dtype(np.int8 if bound < 2**7 else np.int16 if bound < 2**15 else np.int32)
