"""Bounds on every value in a traced function, from bounds on its arguments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxanneal._core.functions import Equation

# Each entry of the result is an entry of an operand.
MOVES = {
    *("broadcast_in_dim", "concatenate", "copy", "copy_p", "pad", "reshape", "rev", "slice"),
    *("split", "squeeze", "stack", "stop_gradient", "tile", "transpose", "unstack"),
}
CHOICES = {"dynamic_slice", "dynamic_update_slice", "gather", "scatter", "select_n"}
_EXTREMES = {"clamp", "cummax", "cummin", "max", "min", "reduce_max", "reduce_min", "sort"}


@dataclass(frozen=True)
class Range:
    """What is sure of every entry of an array, whatever the arguments."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    spread: float = math.inf  # by how much an entry can differ between arguments
    error: float = 0.0  # what sums in float64 may have rounded away, as far as it was followed

    @staticmethod
    def between(low: float, high: float, whole: bool) -> "Range":
        return Range(low, high, whole, high - low if high > low else 0.0)

    @staticmethod
    def of_type(dtype: np.dtype) -> "Range":
        if dtype == np.bool_:
            return Range.between(0, 1, True)
        if getattr(dtype, "kind", None) in ("i", "u"):
            return Range.between(float(np.iinfo(dtype).min), float(np.iinfo(dtype).max), True)
        return Range()

    @staticmethod
    def of_constant(array: np.ndarray) -> "Range":
        if array.dtype.kind not in "biuf" or np.isnan(array).any():
            return Range(spread=0.0)
        low, high = (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
        return Range(low, high, array.dtype.kind != "f" or bool((array == np.rint(array)).all()), 0)

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    def is_whole_below(self, bound: float) -> bool:
        return self.whole and self.size < bound

    def rounded(self) -> "Range":
        """After a rounding to float64."""
        if self.is_whole_below(2**53) or not self.spread:
            return self
        return replace(self, error=self.error + self.size * 2.0**-53)

    def __neg__(self) -> "Range":
        return replace(self, low=-self.high, high=-self.low)

    def __add__(self, other: "Range") -> "Range":
        low, high = self.low + other.low, self.high + other.high
        if math.isnan(low) or math.isnan(high):
            return Range()
        whole = self.whole and other.whole
        return Range(low, high, whole, self.spread + other.spread, self.error + other.error)

    def __mul__(self, other: "Range") -> "Range":
        ends = [_times(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]
        return Range(
            min(ends),
            max(ends),
            self.whole and other.whole,
            _times(self.spread, other.size) + _times(other.spread, self.size),
            _times(self.error, other.size) + _times(other.error, self.size),
        )

    def __abs__(self) -> "Range":
        return replace(self, low=max(self.low, -self.high, 0), high=self.size)

    def summed(self, fewest: int, most: int) -> "Range":
        """Of the sums of so many entries."""
        return self * Range(fewest, most, True, 0)

    def power(self, exponent: int) -> "Range":
        base = abs(self) if exponent % 2 == 0 else self
        with np.errstate(over="ignore"):
            low, high = np.array([base.low, base.high], float) ** exponent
        return Range.between(float(low), float(high), self.whole)


def hull(ranges: Sequence[Range]) -> Range:
    """Of an array whose entries come from arrays with these ranges, each always from the same."""
    low, high = min(r.low for r in ranges), max(r.high for r in ranges)
    spread, error = max(r.spread for r in ranges), max(r.error for r in ranges)
    return Range(low, high, all(r.whole for r in ranges), spread, error)


def result_range(equation: Equation, operands: Sequence[Range]) -> Range | None:
    """Of all results of `equation`, as if integers had no limit; `None` if nothing is known."""
    name, params, result = equation.primitive.name, equation.params, equation.outvars[0].aval
    if name in MOVES | CHOICES | _EXTREMES:
        return _picked(equation, operands)
    if name == "iota":
        return Range(0, max(result.shape, default=0), True, 0)
    if not operands:
        return None
    first, last, given = operands[0], operands[-1], equation.invars[0].aval
    terms = given.size // max(result.size, 1)
    match name:
        case "add" | "add_any":
            return first + last
        case "sub":
            return first + -last
        case "mul":
            return first * last
        case "neg":
            return -first
        case "abs":
            return abs(first)
        case "square" | "integer_pow" if params.get("y", 2) >= 0:
            return first.power(params.get("y", 2))
        case "reduce_sum":
            return first.summed(terms, terms)
        case "cumsum":
            return first.summed(1, given.size)
        case "scatter-add":
            return _varying(first + last.summed(0, equation.invars[-1].aval.size), operands)
        case "dot_general":
            terms = math.prod(given.shape[axis] for axis in params["dimension_numbers"][0][0])
            return (first * last).summed(terms, terms)
        case "reduce_prod" | "cumprod":
            largest = Range(0, max(first.size, 1)).power(given.size).high
            return Range.between(-largest, largest, first.whole)
        case "div" if result.dtype.kind == "f":
            bounded = last.low == last.high != 0
            return first * Range(1 / last.low, 1 / last.low, False, 0) if bounded else None
        case "div" | "rem":
            return Range.between(-first.size - 1, first.size + 1, first.whole and last.whole)
        case "convert_element_type" if result.dtype.kind == "f" or first.whole:
            return first
        case "convert_element_type" | "floor" | "ceil" | "round":
            return Range.between(first.low - 1, first.high + 1, True)
        case "sign" if first.whole:
            return Range.between(-1, 1, True)
        case "argmax" | "argmin":
            return Range.between(0, given.size, True)
        case "and" | "or" | "xor" | "not" | "shift_right_arithmetic":
            bound = 2 * max(first.size, last.size) + 1
            return Range.between(-bound, bound, True)
        case "shift_left":
            return first * Range.between(1, 2.0 ** min(last.size, 1000), True)
    return None


def _picked(equation: Equation, operands: Sequence[Range]) -> Range:
    name, kinds = equation.primitive.name, {var.aval.dtype.kind for var in equation.outvars}
    sources = [
        r for r, var in zip(operands, equation.invars, strict=True) if var.aval.dtype.kind in kinds
    ]
    if (filler := equation.params.get("fill_value")) is not None:
        sources.append(Range.of_constant(np.asarray(filler)))
    return hull(sources) if name in MOVES else _varying(hull(sources), operands)


def _varying(found: Range, operands: Sequence[Range]) -> Range:
    """`found`, where the operands also decide which entry goes where."""
    if not any(operand.spread for operand in operands):
        return found
    return replace(
        found, spread=max(found.spread, Range.between(found.low, found.high, False).spread)
    )


def _times(a: float, b: float) -> float:
    return a * b if a and b else 0.0  # a bound of ∞ stands for some number, so ∞ · 0 is 0
