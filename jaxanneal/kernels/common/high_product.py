"""The high word of a 32-bit product, as Philox needs it.

`lax.mulhi` is the same operation, but jax 0.10 cannot compile it for more than one device.
"""

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import batching, mlir

_primitive = Primitive("high_product")


def high_product(words: jax.Array, factor: int) -> jax.Array:
    """⌊words · factor / 2^32⌋, for uint32 words."""
    return _primitive.bind(words, factor=factor)


def _lower(context: mlir.LoweringRuleContext, words: ir.Value, *, factor: int) -> list[ir.Value]:
    # 64-bit integers that exist only here do not depend on JAX's 64-bit mode.
    wide = ir.RankedTensorType.get(words.type.shape, ir.IntegerType.get_unsigned(64))

    def filled(value: int) -> ir.Value:
        entry = ir.IntegerAttr.get(wide.element_type, value)
        return stablehlo.constant(ir.DenseElementsAttr.get_splat(wide, entry))

    product = stablehlo.multiply(stablehlo.convert(wide, words), filled(factor))
    return [stablehlo.convert(words.type, stablehlo.shift_right_logical(product, filled(32)))]


_primitive.def_abstract_eval(lambda words, *, factor: words)
_primitive.def_impl(
    lambda words, *, factor: jax.lax.mulhi(words, jax.lax.full_like(words, np.uint32(factor)))
)
batching.defvectorized(_primitive)
mlir.register_lowering(_primitive, _lower)
