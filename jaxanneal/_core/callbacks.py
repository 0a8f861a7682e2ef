"""Python callbacks on 64-bit numbers.

JAX may call back in a thread that has no 64-bit mode, so the numbers travel as 32-bit words.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def wide_callback(
    callback: Callable[..., list], wanted: list, arrays: list[jax.Array], vmap_method: str
) -> list[jax.Array]:
    """`jax.pure_callback`, whose results have the shapes and types of `wanted`."""
    in_words = partial(_call_back, callback, [x.dtype for x in arrays], wanted)
    shapes = jax.eval_shape(_as_words, wanted)
    words = jax.pure_callback(in_words, shapes, *_as_words(arrays), vmap_method=vmap_method)
    return [
        lax.bitcast_convert_type(x, like.dtype) if like.dtype.itemsize == 8 else x
        for x, like in zip(words, wanted, strict=True)
    ]


def _as_words(arrays: list[jax.Array]) -> list[jax.Array]:
    return [lax.bitcast_convert_type(x, np.uint32) if x.dtype.itemsize == 8 else x for x in arrays]


def _call_back(
    callback: Callable[..., list], given: list, wanted: list, *words: jax.Array
) -> list[np.ndarray]:
    with jax.enable_x64():
        arguments = [
            jnp.asarray(np.array(x).view(dtype)[..., 0] if dtype.itemsize == 8 else x)
            for x, dtype in zip(words, given, strict=True)
        ]
        results = [np.array(x, y.dtype) for x, y in zip(callback(*arguments), wanted, strict=True)]
    return [
        np.ascontiguousarray(x[..., None]).view("u4") if x.itemsize == 8 else x for x in results
    ]
