"""Operations whose fastest form differs between a CPU and a GPU."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import batching, mlir
from jax.typing import ArrayLike

# The minimax polynomial for 2^x on [-1/2, 1/2], highest power first, to float32's precision.
_EXP2 = (1.3276472e-3, 9.6755413e-3, 5.5507133e-2, 0.24022120, 0.69314697, 1.00000007)
_ROUNDER = 1.5 * 2**23  # adding this leaves a float32's nearest integer in its low bits

_exp2, _wide_product = Primitive("capped_exp2"), Primitive("wide_product")


def exp2(x: jax.Array) -> jax.Array:
    """2^x for float32 x ≥ −96. From x = 96 on, it is only sure to be 2^96 or more."""
    return _exp2.bind(x)


def _by_polynomial(x: jax.Array) -> jax.Array:
    """It skips the cases that `jnp.exp` spends its time on."""
    x = jnp.where(x < 96, x, np.float32(96))
    whole = lax.bitcast_convert_type(x + _ROUNDER, jnp.int32)
    fraction = x - jnp.rint(x)
    power: float | jax.Array = _EXP2[0]
    for coefficient in _EXP2[1:]:
        power = power * fraction + coefficient
    scaled = lax.bitcast_convert_type(power, jnp.int32) + (whole << 23)
    return lax.bitcast_convert_type(scaled, jnp.float32)


_exp2.def_abstract_eval(lambda x: x)
_exp2.def_impl(jax.jit(_exp2.bind))
batching.defvectorized(_exp2)
mlir.register_lowering(_exp2, mlir.lower_fun(_by_polynomial, False))
mlir.register_lowering(_exp2, mlir.lower_fun(jnp.exp2, False), platform="cuda")


def wide_product(one: jax.Array, other: ArrayLike) -> list[jax.Array]:
    """The high and the low word of a product of uint32.

    `lax.mulhi` gives the first, but jax 0.10 cannot compile it for more than one device.
    """
    return _wide_product.bind(*jnp.broadcast_arrays(one, jnp.asarray(other, np.uint32)))


def _lower(context: mlir.LoweringRuleContext, *words: ir.Value, as_one: bool = False) -> list:
    # 64-bit integers that exist only here do not depend on JAX's 64-bit mode.
    narrow = words[0].type
    wide = ir.RankedTensorType.get(narrow.shape, ir.IntegerType.get_unsigned(64))
    product = stablehlo.multiply(*(stablehlo.convert(wide, word) for word in words))
    half = ir.DenseElementsAttr.get_splat(wide, ir.IntegerAttr.get(wide.element_type, 32))
    high = stablehlo.shift_right_logical(product, stablehlo.constant(half))
    low = stablehlo.convert(narrow, product) if as_one else stablehlo.multiply(*words)
    return [stablehlo.convert(narrow, high), low]


def _batch(words: list, axes: list) -> tuple[list[jax.Array], list[int]]:
    pairs = zip(words, axes, strict=True)
    return wide_product(*(x if k is None else jnp.moveaxis(x, k, 0) for x, k in pairs)), [0, 0]


_wide_product.multiple_results = True
_wide_product.def_abstract_eval(lambda one, other: [one, one])
_wide_product.def_impl(lambda one, other: [lax.mulhi(one, other), one * other])
batching.primitive_batchers[_wide_product] = _batch
mlir.register_lowering(_wide_product, _lower)
mlir.register_lowering(_wide_product, partial(_lower, as_one=True), platform="cuda")
