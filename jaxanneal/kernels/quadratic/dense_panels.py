"""The GPU sweep of a dense graph, whose colour classes are too small to be worth a launch.

A matrix product of bytes gives a panel of rows their fields, but for what the earlier rows of the
panel add. A thread for each chain then redraws it row by row, in registers.
"""

import math
from dataclasses import field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._core import checks
from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal.kernels.common.block_sizes import gpu_block_size
from jaxanneal.kernels.common.fixed_point import narrowest_integer
from jaxanneal.kernels.common.fusion import row_at, rows_from, set_row
from jaxanneal.kernels.common.randomness import U32
from jaxanneal.kernels.common.subfields import Subfields
from jaxanneal.kernels.quadratic.rules import Forced, HeatBath, Metropolis, Rule
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep, Spins
from jaxanneal.kernels.quadratic.tables import Tables

_HEIGHTS = {8: 32, 16: 16, 32: 16}  # by the bits that the sum over a panel needs
# More would spare trips of the loop, but each takes seconds to compile, and most with wide weights.
_UNROLLED_PANELS = 4


@pytree
class Panels:
    # (panels, limbs, bytes of a weight, rows, sites), without the earlier rows of the same panel.
    strips: jax.Array
    columns: jax.Array  # (panels, limbs, rows, words): what a row adds to the later ones
    biases: jax.Array  # (panels, limbs, rows, 1)
    subfields: Subfields = field(metadata=STATIC)


def panels_of(tables: Tables) -> Panels:
    largest = np.inf
    if len(tables.weights) == 1 and not checks.is_traced(tables.weights[0]):
        largest = float(np.abs(tables.weights[0]).max(initial=0))
    height = _HEIGHTS[bits := 8 * narrowest_integer(_HEIGHTS[8] * largest).itemsize]
    size = -(-len(tables.graph.sites) // height) * height
    return _panels(matrices_of(tables, size), tables.biases, height, Subfields(bits))


@partial(jax.jit, static_argnums=(2, 3))
def _panels(matrices: jax.Array, biases: tuple, height: int, subfields: Subfields) -> Panels:
    numbers = jnp.arange(count := (size := matrices.shape[1]) // height)
    row, column = jnp.indices((size, size), sparse=True)
    earlier = (row // height == column // height) & (column < row)
    squares = jnp.where(earlier, matrices, 0).reshape(-1, count, height, count, height)
    columns = subfields.joined(squares[:, numbers, :, numbers].swapaxes(-1, -2))
    rest, parts = jnp.where(earlier, 0, matrices).astype(jnp.int32), []
    for _ in range(matrices.dtype.itemsize):
        parts.append(rest.astype(jnp.int8))
        rest = (rest - parts[-1]) >> 8
    strips = jnp.moveaxis(jnp.stack(parts, 1).reshape(len(biases), -1, count, height, size), 2, 0)
    padded = jnp.stack([jnp.pad(bias, (0, size - len(bias))) for bias in biases])
    return Panels(strips, columns, padded.reshape(-1, count, height, 1).swapaxes(0, 1), subfields)


def matrices_of(tables: Tables, size: int) -> jax.Array:
    """The weights as a square matrix for each limb."""
    return _matrices(tables.graph.starts, tables.graph.others, tables.weights, size)


@partial(jax.jit, static_argnums=3)
def _matrices(starts: Array, others: Array, weights: tuple, size: int) -> jax.Array:
    rows = jnp.searchsorted(starts, jnp.arange(len(others), dtype=U32), side="right") - 1
    zeros = jnp.zeros((len(weights), size, size), weights[0].dtype)
    return zeros.at[:, rows[:, None], others].add(jnp.stack(weights), mode="drop")


@pytree
class DensePanels(QuadraticSweep):
    """Its `masks` end in spare rows that fill the last panel."""

    name = "dense panels"

    panels: Panels

    @property
    def scratch(self) -> int:  # type: ignore[override]
        return 8 * self.num_sites * math.prod(self.panels.strips.shape[1:3])

    def block_size(self, num_chains: int) -> int:
        return gpu_block_size(num_chains, self.scratch, multiple=16)

    def all_down(self, lanes: int) -> Spins:
        masks = jnp.zeros((self.panels.strips.shape[-1], lanes), jnp.int8)
        return super().all_down(lanes)._replace(masks=masks)

    def sweep(self, block: Spins, rule: Rule) -> Spins:
        count, size = len(self.panels.strips), len(block.masks)
        if isinstance(rule, Forced):
            masks = -jnp.pad(rule.up, ((0, size - self.num_sites), (0, 0))).astype(jnp.int8)
        else:
            # Each operation on a single row adds to the time to compile, so few are left there.
            assert isinstance(rule, HeatBath | Metropolis)
            ahead = lax.optimization_barrier(rule.ahead(jnp.arange(size, dtype=U32)[:, None]))
            redraw = partial(self._redraw, ahead)
            unroll = _UNROLLED_PANELS if self.panels.subfields.per_word > 1 else 1
            masks = lax.fori_loop(U32(0), U32(count), redraw, block.masks, unroll=unroll)
        return Spins(masks, self._counts(masks))

    def _redraw(self, rule: Rule, index: jax.Array, masks: jax.Array) -> jax.Array:
        strips, columns, biases = (row_at(x, index) for x in jax.tree.leaves(self.panels))
        height, subfields = strips.shape[2], self.panels.subfields
        first, outside = index * U32(height), _sums(strips, masks)
        old = rows_from(masks, first, height)
        within = [[jnp.asarray(subfields.zeros)] * columns.shape[-1] for _ in columns]
        word = jnp.uint32(0)
        for row in range(height):
            place, part = divmod(row, subfields.per_word)
            pairs = zip(outside, within, strict=True)
            sums = [out[row] + subfields.get(words[place], part) for out, words in pairs]
            fields = self.fields(sums, list(biases[:, row]))
            up = (self.decide(rule, first + U32(row), fields, old[row]) & 1).astype(U32)
            word |= up << U32(row)
            for limb, column in zip(within, columns, strict=True):
                for later in range((row + 1) // subfields.per_word, len(limb)):
                    limb[later] += up * column[row, later]
        new = (lax.optimization_barrier(word) >> jnp.arange(height, dtype=U32)[:, None]) & 1
        return set_row(masks, -new.astype(jnp.int8), first)

    def _counts(self, masks: jax.Array) -> tuple:
        counts = self.all_down(masks.shape[1]).counts
        real = jnp.where(jnp.arange(len(masks))[:, None] < self.num_sites, masks, 0)
        fields = []
        if self.tracks == "energy":
            # Raising the rows from the last to the first, each meets only the later ones.
            strips, size = jnp.moveaxis(self.panels.strips, 0, 2), len(masks)
            later = jnp.triu(strips.reshape(*strips.shape[:2], size, size), 1)
            biases = jnp.moveaxis(self.panels.biases, 0, 1).reshape(-1, size, 1)
            fields = self.fields(_sums(later, masks), list(biases))
        return self.recount(counts, jnp.zeros_like(real), real, fields)


def _sums(strips: jax.Array, masks: jax.Array) -> list[jax.Array]:
    """For each limb, Σ weights · x, from the bytes of the weights."""
    flat = lax.dot(strips.reshape(-1, len(masks)), masks, preferred_element_type=jnp.int32)
    limbs = flat.reshape(*strips.shape[:-1], -1)
    return [-jnp.asarray(sum(part << 8 * k for k, part in enumerate(limb))) for limb in limbs]
