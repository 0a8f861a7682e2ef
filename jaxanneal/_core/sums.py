"""Running sums that lose nothing over 10^9 terms and more.

Integers add exactly, in two words. Floats add in three, each holding the rounding error of the one
before; two would drift by 1e-6 over 10^9 equal terms.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._core.pytrees import Array

Sum = tuple[Array, ...]


def zero(like: jax.Array | jax.ShapeDtypeStruct) -> Sum:
    """An empty sum of int32, float32 or float64 terms."""
    if like.dtype == jnp.int32:
        return jnp.zeros(like.shape, jnp.uint32), jnp.zeros(like.shape, jnp.int32)
    return (jnp.zeros(like.shape, like.dtype),) * 3


def add(total: Sum, term: jax.Array) -> Sum:
    if len(total) == 2:
        addend = term.astype(jnp.uint32)
        low = total[0] + addend
        return low, total[1] + (term >> 31) + (low < addend).astype(jnp.int32)
    # The barrier keeps XLA from fusing a product into these additions, or regrouping them.
    first, second, third = map(jnp.asarray, total)
    first, error = two_sum(first, lax.optimization_barrier(term))
    second, error = two_sum(second, error)
    second, third = two_sum(second, third + error)
    return *two_sum(first, second), third


def two_sum(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The rounded sum and its exact error (Knuth)."""
    total = a + b
    b_kept = total - a
    return total, (a - (total - b_kept)) + (b - b_kept)


def value(total: Sum, dtype: type[np.floating]) -> Array:
    """The sum as one float: float32 on the device, or float64 from NumPy arrays."""
    if len(total) == 2:
        # A signed low word, so that a small negative sum is not a difference of two huge ones.
        low = total[0].astype(np.int32)
        return (total[1] + (low < 0)).astype(dtype) * dtype(2**32) + low.astype(dtype)
    return total[0].astype(dtype) + (total[1].astype(dtype) + total[2].astype(dtype))
