"""What a checkpoint knows a user's function by, the same in every process."""

import functools
import inspect
import numbers
from collections.abc import Callable
from types import CodeType

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxanneal._core import functions, storage
from jaxanneal._core.pytrees import PyTree


def of_traced(tree: PyTree) -> str:
    """The numbers in `tree`, and the programs of the traced functions in it."""
    programs = [traced.program.digest for traced in functions.functions_in(tree)]
    return storage.digest([numbers_in(tree), programs])


def numbers_in(tree: PyTree) -> list[ArrayLike]:
    """The concrete leaves of `tree`, with random keys as their words."""
    leaves = [x for x in jax.tree.leaves(tree) if not isinstance(x, jax.core.Tracer)]
    is_key = [str(getattr(x, "dtype", "")).startswith("key<") for x in leaves]
    return [jax.random.key_data(x) if key else x for x, key in zip(leaves, is_key, strict=True)]


def of_python(function: Callable[..., PyTree]) -> str:
    """A Python function's code, and the numbers, arrays, text and functions that it names.

    Lists, dicts and objects are left out, since a function may keep a count or a cache in them. So
    whoever compares these must also compare what the functions return.
    """
    return storage.digest(_described(function, set()))


def _described(value: object, seen: set[int]) -> object:
    if isinstance(value, numbers.Real | str | bytes | np.ndarray | jax.Array):
        return None if getattr(value, "dtype", None) == np.object_ else numbers_in(value)
    if isinstance(value, tuple):
        return [_described(item, seen) for item in value]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, _described(value.co_consts, seen)]
    if not callable(value) or id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, functools.partial):
        return _described((value.func, value.args, *value.keywords.items()), seen)
    # The last is what JAX wraps the function of a `pure_callback` in.
    for wrapped in ("__wrapped__", "__func__", "callback_func"):
        if hasattr(value, wrapped):
            return _described(getattr(value, wrapped), seen)
    if not inspect.isfunction(value) or "site-packages" in value.__code__.co_filename:
        return getattr(value, "__qualname__", type(value).__qualname__)
    closure = tuple(cell.cell_contents for cell in value.__closure__ or ())
    named = tuple(value.__globals__.get(name) for name in _names(value.__code__))
    defaults = value.__defaults__, *(value.__kwdefaults__ or {}).items()
    return _described((value.__code__, closure, named, defaults), seen)


def _names(code: CodeType) -> list[str]:
    inner = [name for x in code.co_consts if isinstance(x, CodeType) for name in _names(x)]
    return [*code.co_names, *inner]


def in_64_bits(function: Callable[..., PyTree] | None, *examples: PyTree) -> str | None:
    """Tells apart two functions whose numbers round to the same 32 bits."""
    with jax.enable_x64():
        return function and of_traced(functions.trace_or_none(function, examples))


def of_callbacks(tree: PyTree, probes: Callable[[], PyTree]) -> str:
    """What no trace shows: the Python that functions in `tree` call, and their values on `probes`.

    Only functions that take such arguments are tried on them.
    """
    found: list[str | np.ndarray] = []
    for traced in functions.functions_in(tree):
        calls = [call.params.get("callback") for call in functions.equations(traced.program.jaxpr)]
        if any(calls):
            found += [of_python(callback) for callback in calls if callback]
            wanted = traced.program.jaxpr.in_avals[len(traced.constants) :]
            if [aval.shape for aval in wanted] == [x.shape[1:] for x in jax.tree.leaves(probes())]:
                found.append(traced.on_batches(probes()))
    return storage.digest(found)
