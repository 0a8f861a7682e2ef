"""Users' functions as pytrees, so that what they close over becomes an argument."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxanneal.pytrees import STATIC, pytree


@dataclass(frozen=True)
class Program:
    """A traced function without its constants. Equal programs share their compiled code."""

    digest: str
    identity: int | None  # tells apart functions that differ only in a Python callback
    jaxpr: Any = field(compare=False, repr=False)  # takes the constants, then the arguments
    outputs: Any = field(repr=False)


@pytree
@dataclass(frozen=True)
class Traced:
    """A function of fixed argument shapes. Its leaves may be tracers of an enclosing `vmap`."""

    constants: list[Any]
    program: Program = field(metadata=STATIC)

    def __call__(self, *args: Any) -> Any:
        results = jaxpr_as_fun(self.program.jaxpr)(*self.constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(self.program.outputs, results)


def trace(name: str, function: Callable[..., Any], *examples: Any) -> tuple[Traced, Any]:
    """`function` as it behaves now, and the shapes of its result; `name` is for errors.

    JAX caches by the function object, and would miss a global that a notebook has since changed.
    So this traces afresh, and keys the result on what the function computes.
    """
    try:
        closed, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise TypeError(f"{name} must be a function that JAX can trace ({reason})") from error

    def with_constants(constants: list[Any], args: Any) -> Any:
        return jaxpr_as_fun(ClosedJaxpr(closed.jaxpr, constants))(*jax.tree.leaves(args))

    abstract = [jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in closed.jaxpr.constvars]
    code = jax.jit(with_constants, keep_unused=True).lower(abstract, examples).as_text()
    digest = hashlib.sha256(code.encode()).hexdigest()
    # Keep none of JAX's own copies of NumPy arrays: while one lives, JAX reuses it in 32 and in 64
    # bits alike, and so would give a later trace of the same function the wrong precision.
    jaxpr = jax.make_jaxpr(with_constants)(abstract, examples)
    constants = [x if isinstance(x, jax.Array) else np.array(x) for x in closed.consts]
    identity = id(jaxpr) if "callback" in code else None
    return Traced(constants, Program(digest, identity, jaxpr, jax.tree.structure(shapes))), shapes


@pytree
@dataclass(frozen=True)
class PerChain:
    """A callable pytree, some of whose leaves have a leading axis with one entry for each chain."""

    leaves: list[Any]
    structure: Any = field(metadata=STATIC)
    mapped: tuple[bool, ...] = field(metadata=STATIC)

    @staticmethod
    def of(function: Any, mapped: Callable[[Any], bool] = lambda leaf: False) -> "PerChain":
        leaves, structure = jax.tree.flatten(function)
        return PerChain(leaves, structure, tuple(map(mapped, leaves)))

    def __call__(self, argument: Any, axis: int | None, lanes: int) -> Any:
        """Each chain's function at `argument`, whose `axis` is the chains; they come out last."""

        def call(leaves: list[Any], argument: Any) -> Any:
            return jax.tree.unflatten(self.structure, leaves)(argument)

        axes = [0 if mapped else None for mapped in self.mapped]
        return jax.vmap(call, (axes, axis), -1, axis_size=lanes)(self.leaves, argument)

    def select(self, chains: Any) -> "PerChain":
        """The functions of the chains at the given indices."""
        pairs = zip(self.leaves, self.mapped, strict=True)
        leaves = [leaf[chains] if mapped else leaf for leaf, mapped in pairs]
        return PerChain(leaves, self.structure, self.mapped)

    def fingerprints(self) -> list[str]:
        """Identifies the users' functions inside, the same way in every process."""
        whole = jax.tree.unflatten(self.structure, self.leaves)
        nodes = jax.tree.leaves(whole, is_leaf=lambda node: isinstance(node, Traced))
        return [node.program.digest for node in nodes if isinstance(node, Traced)]
