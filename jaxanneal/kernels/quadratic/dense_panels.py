"""The GPU sweep of a dense or tiny system, whose colour classes are too small to be worth a launch.

A panel of rows is one word for each chain. One matrix product gives the fields that reach it from
outside, and a thread then redraws it row by row in registers. A tiny system is a single panel.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core import digits
from jaxanneal._core.pytrees import Array, PyTree, pytree
from jaxanneal.kernels.common.block_sizes import gpu_block_size
from jaxanneal.kernels.common.elementwise import elementwise
from jaxanneal.kernels.common.randomness import U32
from jaxanneal.kernels.common.units import Units
from jaxanneal.kernels.quadratic.rules import Forced, Rule
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep, Spins

T = TypeVar("T")
PANEL = 16
_UNROLLED_WEIGHTS = 512  # in one trip of the loop; the time to compile grows with them


class Panel(NamedTuple):
    """For each limb and each row, apart, so that all are elementwise in the chains."""

    outside: list[list[jax.Array]]  # the field when the whole panel is down
    within: list[
        list[list[jax.Array]]
    ]  # what raising each earlier row adds to it, and it to theirs

    def fields(self, row: int, up: list[jax.Array]) -> list[jax.Array]:
        others = [k for k in range(len(up)) if k != row]
        return [
            sum((within[max(row, k)][min(row, k)] * up[k] for k in others), outside[row])
            for outside, within in zip(*self, strict=True)
        ]


@pytree
class DensePanels(QuadraticSweep):
    """Its `masks` are (panels, lanes) words, with a bit for each row."""

    name = "dense panels"

    matrices: tuple[jax.Array, ...]  # per limb, (n, n)

    @property
    def in_registers(self) -> bool:  # type: ignore[override]
        return self.num_sites <= PANEL // 2

    @property
    def unroll(self) -> int:  # type: ignore[override]
        return max(min(_UNROLLED_WEIGHTS // self.num_sites**2, 16), 1)

    def block_size(self, num_chains: int) -> int:
        return gpu_block_size(num_chains, 16 * self.num_sites)

    def all_down(self, lanes: int) -> Spins:
        words = jnp.zeros((-(-self.num_sites // PANEL), lanes), U32)
        return super().all_down(lanes)._replace(masks=words)

    def read(self, block: Spins) -> jax.Array:
        return super().read(block._replace(masks=-self._unpacked(block.masks)))

    def sweep(self, block: Spins, rule: Rule) -> Spins:
        whole, left_over = divmod(self.num_sites - 1, PANEL)
        if whole:
            block = lax.fori_loop(0, whole, lambda k, b: self._redraw(b, rule, k, PANEL), block)
        return self._redraw(block, rule, whole, left_over + 1)

    def _redraw(self, block: Spins, rule: Rule, index: jax.Array | int, height: int) -> Spins:
        def swept(rule: Rule, first: Array, word: Array, panel: Panel, units: Units) -> jax.Array:
            up = _bits(word, height)
            for row in range(height):
                field = units.as_float(panel.fields(row, up))
                up[row] = rule.goes_up(first + U32(row), field, up[row] != 0).astype(jnp.int32)
            return jnp.asarray(sum(bit << row for row, bit in enumerate(up)), U32)

        first = jnp.asarray(index * PANEL, U32)
        panel, old = self._panel(block.masks, index, height), block.masks[index]
        if isinstance(rule, Forced):
            rows = lax.dynamic_slice_in_dim(rule.up, first, height).astype(U32)
            new = (rows << jnp.arange(height, dtype=U32)[:, None]).sum(0, dtype=U32)
        else:
            units = Units(list(jnp.float32(self.tables.units.ratios)))  # type: ignore[arg-type]
            new = self._fused(swept, rule, first, old, panel, units)
        words = lax.dynamic_update_index_in_dim(block.masks, new, index, 0)
        return Spins(words, self._recounted(block.counts, old, new, panel, height))

    def _recounted(
        self, counts: tuple, old: jax.Array, new: jax.Array, panel: Panel, height: int
    ) -> tuple:
        def row_by_row(counts: tuple, old: jax.Array, new: jax.Array, panel: Panel) -> tuple:
            up = _bits(old, height)
            for row, bit in enumerate(_bits(new, height)):
                counts, up[row] = self.recount(counts, up[row], bit, panel.fields(row, up)), bit
            return counts

        if self.tracks == "energy":
            return self._fused(row_by_row, counts, old, new, panel)
        raised = (lax.population_count(new) - lax.population_count(old)).astype(jnp.int32)
        return tuple(digits.add(count, raised) for count in counts)

    def _fused(self, function: Callable[..., T], *inputs: PyTree) -> T:
        # With the weights of a whole panel as operands, `elementwise` is slow to compile.
        return elementwise(function, *inputs) if self.in_registers else function(*inputs)

    def _panel(self, words: jax.Array, index: jax.Array | int, height: int) -> Panel:
        def rows_of(array: Array, axis: int = 0) -> jax.Array:
            return lax.dynamic_slice_in_dim(array, index * PANEL, height, axis)

        strips = [rows_of(matrix) for matrix in self.matrices]
        sums = [jnp.zeros((height, 1), jnp.int32) for _ in strips]
        if self.num_sites > PANEL:
            up = self._unpacked(words.at[index].set(0)).astype(strips[0].dtype)
            sums = [lax.dot(strip, up, preferred_element_type=jnp.int32) for strip in strips]
        outside = self.fields(sums, [rows_of(bias)[:, None] for bias in self.tables.biases])
        squares = self.fields([rows_of(strip, 1) for strip in strips], [jnp.int32(0)] * len(strips))
        within = [[list(square[row, :row]) for row in range(height)] for square in squares]
        return Panel([list(limb) for limb in outside], within)

    def _unpacked(self, words: jax.Array) -> jax.Array:
        bits = (words[:, None] >> jnp.arange(PANEL, dtype=U32)[:, None]) & 1
        return bits.astype(jnp.int8).reshape(-1, words.shape[1])[: self.num_sites]


def _bits(word: Array, count: int) -> list[jax.Array]:
    return [(jnp.asarray(word, jnp.int32) >> row) & 1 for row in range(count)]


@jax.jit
def dense_matrices(starts: jax.Array, others: jax.Array, weights: tuple) -> tuple[jax.Array, ...]:
    """The compressed rows of `Tables` as one square matrix per limb."""
    size = len(starts) - 1
    rows = jnp.searchsorted(starts, jnp.arange(len(others), dtype=jnp.uint32), side="right") - 1
    return tuple(
        jnp.zeros((size, size), limb.dtype).at[rows[:, None], others].add(limb, mode="drop")
        for limb in weights
    )
