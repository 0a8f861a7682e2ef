"""Checks of users' arguments. Each returns the value in one form, or names what is wrong."""

import numbers
import reprlib
import secrets
import sys
from collections.abc import Callable, Collection
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from jaxanneal._core import limits


def integer(name: str, value: object, minimum: int = 0, maximum: int | None = None) -> int:
    """A whole number in a range. `1e6` passes, since that is how people write a million."""
    if not isinstance(value, numbers.Real):
        is_key = str(getattr(value, "dtype", "")).startswith("key<")  # of jax.random
        if getattr(value, "shape", None) != () or is_key or is_traced(value):
            raise TypeError(f"{name} must be an integer, got {describe(value)}")
        unmasked(name, value)
        value = np.asarray(value).item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or float(value) % 1 != 0:
        raise TypeError(f"{name} must be an integer, got {describe(value)}")
    whole = int(value)  # type: ignore[call-overload]
    if whole < minimum:
        raise ValueError(f"{name} must be at least {minimum:,}, got {whole:,}")
    if maximum is not None and whole > maximum:
        raise ValueError(f"{name} is {whole:,}, above the limit of {maximum:,}")
    return whole


def unmasked(name: str, value: object) -> None:
    """Refuse masked entries, since NumPy's conversions would bring back the numbers under them."""
    if isinstance(value, list | tuple):
        if any(
            issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in set(map(type, value))
        ):
            for item in value:
                unmasked(name, item)
    elif isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: say what they are worth, as with .filled(0)")


def real_array(name: str, value: object) -> np.ndarray:
    """A float64 copy of an array of real numbers, which may hold NaN and infinities."""
    if is_traced(value):
        raise TypeError(f"{name} must hold concrete numbers: build it outside jit and vmap")
    unmasked(name, value)
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length") from None
    entries = array.flat if array.dtype.kind in "OUScmM" else ()
    for entry in entries:
        if not isinstance(entry, numbers.Number) or isinstance(entry, complex | np.complexfloating):
            raise TypeError(f"{name} must hold real numbers, got {describe(entry)}")
    return array.astype(np.float64)


def finite_array(name: str, value: object, minimum: float | None = None) -> np.ndarray:
    """A float64 copy of an array of finite numbers, none below `minimum`."""
    array = real_array(name, value)
    wrong = ~np.isfinite(array) | (array < (-np.inf if minimum is None else minimum))
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), array.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        bound = "" if minimum is None else f" and at least {minimum:g}"
        raise ValueError(f"{name}{place} must be finite{bound}, got {array[index]:g}")
    return array


def number(name: str, value: object, minimum: float | None = None) -> float:
    """One finite number, not below `minimum`."""
    array = finite_array(name, value, minimum)
    if array.ndim:
        raise TypeError(f"{name} must be one number, got an array of shape {array.shape}")
    return float(array)


def number_list(name: str, value: object, minimum: float | None = None) -> np.ndarray:
    """One number or a list of them, as a vector that is not empty."""
    array = np.atleast_1d(finite_array(name, value, minimum))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a list of one or more numbers, got shape {array.shape}")
    return array


def choice(name: str, value: object, options: Collection[str]) -> str:
    """One of a few names."""
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}, got {describe(value)}")
    return value


def function(name: str, value: object, like: str = "") -> Callable:
    """Anything that can be called; `like` goes on to say what is wanted."""
    if not callable(value):
        raise TypeError(f"{name} must be a function{like}, got {describe(value)}")
    return value


def seed(value: object) -> int:
    """A seed of up to 64 bits; a fresh one for `None`."""
    if value is None:
        # 53 bits survive JSON readers that hold every number as a double.
        return secrets.randbits(53)
    if isinstance(value, float):
        raise TypeError(f"seed must be an integer, got {value!r}")
    return integer("seed", value, 0, 2**64 - 1)


def record_points(record_at: object, num_steps: int) -> np.ndarray:
    """The steps to record at: increasing, and within 1..`num_steps`."""
    if isinstance(record_at, range):
        integer("the length of record_at", len(record_at), 1, limits.RECORD_POINTS)
    points = number_list("record_at", record_at, 1)
    if (fractional := points[points % 1 != 0]).size:
        raise ValueError(f"record_at must hold whole steps, got {fractional[0]:g}")
    if points.max() > num_steps:
        raise ValueError(f"record_at holds {points.max():.0f}, beyond num_steps = {num_steps}")
    if (np.diff(points) < 0).any():
        raise ValueError("record_at must be in increasing order")
    return points.astype(np.int64)


def recorded_steps(record_at: object, num_steps: int) -> np.ndarray:
    """A sweep's `record_at`; by default ten steps a decade, and the last.

    A longer run's default grid holds all but that last one.
    """
    if record_at is not None:
        return record_points(record_at, num_steps)
    grid = np.rint(10 ** (np.arange(10 * np.log10(num_steps) + 1) / 10)).astype(np.int64)
    return np.unique(np.append(grid[grid < num_steps], num_steps))


def is_traced(value: object) -> bool:
    """Whether `value` is a JAX tracer, whose numbers are not known yet."""
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


def array_module(*trees: object) -> ModuleType:
    """`jax.numpy` if any of these holds a traced value, and otherwise NumPy."""
    import jax

    return jax.numpy if any(map(is_traced, jax.tree.leaves(trees))) else np


def total_weight(*weights: ArrayLike) -> None:
    """Refuse weights whose energies could leave float64."""
    with np.errstate(over="ignore"):
        if sum(np.abs(part).sum() for part in weights) > 1e300:
            raise ValueError("the weights add up to more than 1e300, so energies would overflow")


def describe(value: object) -> str:
    """A short form of a user's value for an error message."""
    if is_traced(value):
        return "a traced value (make it a static argument of jit)"
    return reprlib.repr(value.item() if isinstance(value, np.generic) else value)
