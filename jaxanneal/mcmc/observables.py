"""Observables: a user's name or function, checked and put in the form that chains evaluate."""

from collections.abc import Callable
from dataclasses import field, replace

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxanneal._core import checks, functions, widening
from jaxanneal._core.pytrees import STATIC, Array, PyTree, pytree
from jaxanneal.kernels.base import Kernel, Parts, Readout, parts_of, readout_of, widen
from jaxanneal.models.base import Model
from jaxanneal.models.user_function import name_of

ObservableLike = str | Callable[[PyTree], ArrayLike] | None


@pytree
class Observable:
    function: functions.PerChain | None  # of one state; None for a built-in
    built_in: str | None = field(metadata=STATIC)
    shape: tuple[int, ...] = field(metadata=STATIC)
    dtype: np.dtype | None = field(metadata=STATIC)  # of what the function returns

    @property
    def tracked(self) -> str | None:
        """The name of what the kernel has to keep count of, if anything."""
        return None if self.built_in == "state" else self.built_in

    def select(self, chains: Array) -> "Observable":
        return replace(self, function=self.function and self.function.select(chains))

    def measure(self, kernel: Kernel, block: PyTree, lanes: int) -> Parts:
        """The parts of f(X), each shaped (*shape, lanes)."""
        if self.tracked:
            return kernel.measure(block)
        states = widen(kernel.read(block))
        if self.function is None:
            return (states,)
        return parts_of(self.function(states, -1, lanes))

    def readout(self, kernel: Kernel) -> Readout:
        return kernel.readout() if self.tracked else readout_of(self.dtype)


def check_observable(model: Model, observable: ObservableLike | Observable) -> Observable:
    """`observable` for `model`; `None` is the model's default."""
    if isinstance(observable, Observable):
        return observable
    state = model.state_like()
    if not callable(observable):
        name = model.observables[0] if observable is None else observable
        if not isinstance(name, str):
            raise TypeError(f"observable must be a name or a function, got {checks.describe(name)}")
        name = name.replace("magnetisation", "magnetization")
        if name == "overlap" and name not in model.observables:
            raise ValueError("the observable 'overlap' needs replicas=2 and a model with sites")
        checks.choice("observable", name, model.observables)
        return Observable(None, name, model.observable_shape(name), None)
    function, result = widening.trace("observable", observable, state, bounds=model.state_bounds())
    if not isinstance(result, jax.ShapeDtypeStruct) or result.dtype.kind == "c":
        raise TypeError("observable must return one real number or one array of them")
    return Observable(functions.PerChain.of(function), None, result.shape, result.dtype)


def observable_name(model: Model, observable: ObservableLike) -> str:
    """What tables and plots call the observable."""
    if callable(observable):
        return name_of(observable)
    return str(check_observable(model, observable).built_in)
