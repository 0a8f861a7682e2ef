"""Many elementwise operations as one, which XLA can neither split nor partly repeat.

On a GPU, XLA cuts a long chain of them wherever its cost model likes, and that depends on the
shapes. Each cut sends all intermediate values through memory.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import batching, mlir

from jaxanneal._core.pytrees import PyTree

T = TypeVar("T")
_primitive = Primitive("elementwise")
Scalar = Callable[..., jax.Array]


def elementwise(function: Callable[..., T], *inputs: PyTree) -> T:
    """`function(*inputs)`. The inputs broadcast, and it must close over no array.

    Each array of the result is an operation of its own.
    """
    leaves, structure = jax.tree.flatten(inputs)
    arrays = jnp.broadcast_arrays(*leaves)

    @partial(jax.jit, inline=True)  # traced once
    def flat(*values: jax.Array) -> T:
        return function(*jax.tree.unflatten(structure, values))

    def result(place: int, like: jax.ShapeDtypeStruct) -> jax.Array:
        return _primitive.bind(
            *arrays, function=lambda *x: jax.tree.leaves(flat(*x))[place], dtype=like.dtype
        )

    likes, outputs = jax.tree.flatten(flat.eval_shape(*(ShapedArray((), x.dtype) for x in arrays)))
    return jax.tree.unflatten(outputs, itertools.starmap(result, enumerate(likes)))


def _lower(
    context: mlir.LoweringRuleContext, *arrays: ir.Value, function: Scalar, **_: object
) -> list:
    avals = cast(list[ShapedArray], [*context.avals_out, *context.avals_in])
    shape, (result, *scalars) = avals[0].shape, [ShapedArray((), aval.dtype) for aval in avals]
    kind = ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(result.dtype))
    mapped = stablehlo.MapOp(kind, arrays, ir.DenseI64ArrayAttr.get(list(range(len(shape)))))
    types = [ir.RankedTensorType.get((), array.type.element_type) for array in arrays]
    with ir.InsertionPoint(body := mapped.regions[0].blocks.append(*types)):
        inner = context.replace(primitive=None, avals_in=scalars, avals_out=[result])
        stablehlo.return_(mlir.lower_fun(function, False)(inner, *body.arguments))
    return [mapped.result]


def _batch(arrays: list, axes: list, **parameters: object) -> tuple[jax.Array, int]:
    pairs = zip(arrays, axes, strict=True)
    fronted = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    return _primitive.bind(*jnp.broadcast_arrays(*fronted), **parameters), 0


_primitive.def_abstract_eval(lambda x, *_, function, dtype: x.update(dtype=dtype, weak_type=False))
_primitive.def_impl(lambda *arrays, function, dtype: function(*arrays))
batching.primitive_batchers[_primitive] = _batch
mlir.register_lowering(_primitive, _lower)
