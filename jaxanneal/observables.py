"""Observables: a user's name or function, checked and put in the form that chains evaluate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from jaxanneal import checks, digits, functions
from jaxanneal.kernels.base import Kernel, Parts, Readout, widen
from jaxanneal.models.base import Model
from jaxanneal.pytrees import STATIC, pytree

ObservableLike = str | Callable[[Any], Any] | None


@pytree
@dataclass(frozen=True)
class Observable:
    function: functions.PerChain | None  # of one state; None for a built-in
    built_in: str | None = field(metadata=STATIC)
    shape: tuple[int, ...] = field(metadata=STATIC)
    is_integer: bool = field(metadata=STATIC)

    @property
    def tracked(self) -> str | None:
        """The name of what the kernel has to keep count of, if anything."""
        return None if self.built_in == "state" else self.built_in

    def measure(self, kernel: Kernel, block: Any, lanes: int) -> Parts:
        """The parts of f(X), each shaped (*shape, lanes)."""
        if self.tracked:
            return kernel.measure(block)
        states = widen(kernel.read(block))
        if self.function is None:
            return (states,)
        value = self.function(states, -1, lanes)
        return digits.split(value.astype(jnp.int32)) if self.is_integer else (value.astype("f4"),)

    def readout(self, kernel: Kernel) -> Readout:
        if self.tracked:
            return kernel.readout()
        return Readout(0.0, tuple(digits.place_values(2 if self.is_integer else 1).tolist()))


def check_observable(model: Model, observable: ObservableLike) -> Observable:
    """`observable` for `model`; `None` is the model's default."""
    state = model.state_like()
    if not callable(observable):
        name = model.observables[0] if observable is None else observable
        if not isinstance(name, str):
            raise TypeError(f"observable must be a name or a function, got {checks.describe(name)}")
        name = name.replace("magnetisation", "magnetization")
        if name == "overlap" and name not in model.observables:
            raise ValueError("the observable 'overlap' needs replicas=2 and a model with sites")
        checks.choice("observable", name, model.observables)
        return Observable(None, name, model.observable_shape(name), False)
    function, result = functions.trace("observable", observable, state)
    if not isinstance(result, jax.ShapeDtypeStruct) or result.dtype.kind == "c":
        raise TypeError("observable must return one real number or one array of them")
    is_integer = result.dtype == jnp.int32  # which float32 would round above 2^24
    return Observable(functions.PerChain.of(function), None, result.shape, is_integer)


def observable_name(model: Model, observable: ObservableLike) -> str:
    """What tables and plots call the observable."""
    if callable(observable):
        return str(getattr(observable, "__name__", "f")).replace("<lambda>", "f")
    return str(check_observable(model, observable).built_in)
