"""Sums of floats by index that repeat bit for bit, on any device.

On a GPU a scatter adds with atomics, in whatever order its threads arrive.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core.pytrees import Array

_ROW = 64  # terms that one launch scans; each further level is more to compile


@partial(jax.jit, static_argnames=("size", "axis", "is_sorted"), inline=True)
def sum_by_index(
    terms: jax.Array, index: Array, size: int, axis: int = 0, is_sorted: bool = False
) -> jax.Array:
    """Along `axis`, entry k < `size` is the sum of the `terms` whose `index` is k."""

    def in_turn(terms: jax.Array, index: jax.Array) -> jax.Array:
        totals = _zeros(terms, size, axis).at[_along(axis, index)]
        return totals.add(terms, indices_are_sorted=is_sorted, mode="promise_in_bounds")

    by_scan = partial(sum_by_scan, size=size, axis=axis, is_sorted=is_sorted)
    return lax.platform_dependent(terms, index, cpu=in_turn, default=by_scan)


def sum_by_scan(
    terms: jax.Array, index: jax.Array, size: int, axis: int = 0, is_sorted: bool = False
) -> jax.Array:
    """The same by a segmented scan, in which no sum is rounded by another's terms."""
    places, terms = jnp.arange(len(index), dtype=index.dtype), jnp.moveaxis(terms, axis, -1)
    if not is_sorted:
        index, order = lax.sort_key_val(index, places)
        terms = terms.at[..., order].get(unique_indices=True, mode="promise_in_bounds")
    sums = _running_sums(terms, index)
    is_last = (places == len(index) - 1) | (jnp.roll(index, -1) != index)
    totals = _zeros(sums, size, -1).at[..., jnp.where(is_last, index, size + places)]
    return jnp.moveaxis(totals.set(sums, unique_indices=True, mode="drop"), -1, axis)


def take_by_index(values: jax.Array, index: Array, axis: int = 0) -> jax.Array:
    """`values` at `index` along `axis`, with a gradient that repeats too."""
    size = values.shape[axis]

    @jax.custom_vjp
    def take(values: jax.Array, index: Array) -> jax.Array:
        return values[_along(axis, index)]

    take.defvjp(
        lambda values, index: (take(values, index), index),
        lambda index, slopes: (sum_by_index(slopes, index, size, axis), None),
    )
    return take(values, index)


def _running_sums(terms: jax.Array, index: jax.Array) -> jax.Array:
    """Along the last axis, starting afresh wherever the sorted `index` changes."""
    count, batch = len(index), terms.shape[:-1]
    width = min(count, _ROW)
    spare = -count % width
    index = jnp.pad(index, (0, spare), constant_values=-1).reshape(-1, width)
    terms = jnp.pad(terms, [*[(0, 0)] * len(batch), (0, spare)]).reshape(*batch, *index.shape)
    counts = (index[:, :, None] == index[:, None]) & jnp.tri(width, dtype=bool)
    sums = jnp.where(counts, terms[..., None, :], 0).sum(-1)
    if len(index) > 1:
        ends = index[:-1, -1]
        carried = _running_sums(sums[..., :-1, -1], ends)[..., None]
        later = sums[..., 1:, :] + jnp.where(index[1:] == ends[:, None], carried, 0)
        sums = jnp.concatenate([sums[..., :1, :], later], -2)
    return sums.reshape(*batch, index.size)[..., :count]


def _along(axis: int, index: Array) -> tuple:
    return *[slice(None)] * axis, index


def _zeros(like: jax.Array, size: int, axis: int) -> jax.Array:
    shape = list(like.shape)
    shape[axis] = size
    return jnp.zeros(shape, like.dtype)
