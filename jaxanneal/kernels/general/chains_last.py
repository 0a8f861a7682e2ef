"""A user's function of one state, on a block whose chains are the last axis of every array.

`vmap` moves the chains to the front, which leaves a CPU vectorising over a state's short axes.
Mapping each operation on its own keeps them last, and short sums written out fuse with the rest.
"""

import functools
import math
from typing import cast

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var

from jaxanneal._core.functions import Traced
from jaxanneal._core.pytrees import PyTree

Mapped = tuple[jax.Array, bool]  # a value, and whether it has an axis of chains

_LONGEST_UNROLLED = 32
_FOLDS = {"reduce_sum": lax.add, "reduce_max": lax.max, "reduce_min": lax.min}
_ELEMENTWISE = {
    *("add", "sub", "mul", "div", "rem", "pow", "max", "min", "select_n", "clamp"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor"),
}


def map_chains(function: Traced, states: PyTree) -> jax.Array:
    """`jax.vmap(function, -1, -1)(states)`, for a function that returns one array."""
    leaves = [(leaf, True) for leaf in jax.tree.leaves(states)]
    arguments = [(constant, False) for constant in function.constants] + leaves
    ((result, mapped),) = _evaluate(function.program.jaxpr, arguments)
    return (
        result if mapped else jnp.repeat(jnp.asarray(result)[..., None], leaves[0][0].shape[-1], -1)
    )


def _evaluate(closed: ClosedJaxpr, arguments: list[Mapped]) -> list[Mapped]:
    jaxpr = closed.jaxpr
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known.update((v, (x, False)) for v, x in zip(jaxpr.constvars, closed.consts, strict=True))

    def read(variable: Var | Literal) -> Mapped:
        return (variable.val, False) if isinstance(variable, Literal) else known[variable]

    for equation in jaxpr.eqns:
        results = _apply(equation, list(map(read, equation.invars)))
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(equation: JaxprEqn, arguments: list[Mapped]) -> list[Mapped]:
    primitive, values = equation.primitive, [value for value, _ in arguments]
    if primitive.name == "jit":
        return _evaluate(equation.params["jaxpr"], arguments)

    def operation(*values: jax.Array) -> list[jax.Array]:
        result = primitive.bind(*values, **primitive.get_bind_params(equation.params))
        return result if primitive.multiple_results else [result]

    if not any(mapped for _, mapped in arguments):
        return [(result, False) for result in operation(*values)]
    lanes = next(value.shape[-1] for value, mapped in arguments if mapped)
    if (result := _directly(equation, arguments, lanes)) is not None:
        return [(result, True)]
    axes = [-1 if mapped else None for _, mapped in arguments]
    return [(result, True) for result in jax.vmap(operation, axes, -1)(*values)]


def _directly(equation: JaxprEqn, arguments: list[Mapped], lanes: int) -> jax.Array | None:
    """The result of one of the common operations that `vmap` would transpose, or else `None`."""
    name, params, first = equation.primitive.name, equation.params, arguments[0][0]
    if len(equation.outvars) != 1:
        return None
    shape = (*cast(ShapedArray, equation.outvars[0].aval).shape, lanes)
    values = [
        x if mapped else jnp.asarray(x, cast(ShapedArray, v.aval).dtype)[..., None]
        for (x, mapped), v in zip(arguments, equation.invars, strict=True)
    ]
    if name in _ELEMENTWISE:
        return equation.primitive.bind(*(jnp.broadcast_to(x, shape) for x in values), **params)
    if name == "broadcast_in_dim":
        return lax.broadcast_in_dim(first, shape, (*params["broadcast_dimensions"], len(shape) - 1))
    if name == "bitcast_convert_type":  # which adds or removes a last axis
        return jnp.moveaxis(equation.primitive.bind(jnp.moveaxis(first, -1, 0), **params), 0, -1)
    if name == "reshape" and params["dimensions"] is None:
        return first.reshape(shape)
    if name == "concatenate":
        wide = [jnp.broadcast_to(x, (*x.shape[:-1], lanes)) for x in values]
        return lax.concatenate(wide, params["dimension"])
    if name == "gather" and not arguments[1][1]:
        numbers = params["dimension_numbers"]
        numbers = numbers._replace(offset_dims=(*numbers.offset_dims, len(shape) - 1))
        changed = {"dimension_numbers": numbers, "slice_sizes": (*params["slice_sizes"], lanes)}
        return equation.primitive.bind(first, arguments[1][0], **{**params, **changed})
    if name in _FOLDS and 0 < first.size <= _LONGEST_UNROLLED * math.prod(shape):
        for axis in sorted(params["axes"], reverse=True):
            first = functools.reduce(_FOLDS[name], jnp.unstack(first, axis=axis))
        return first
    return None
