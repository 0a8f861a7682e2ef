"""The CPU sweep for a few chains: fields are kept, and only a flip visits the neighbours."""

from collections.abc import Callable
from dataclasses import field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal.kernels.base import Parts
from jaxanneal.kernels.common.block_sizes import NARROWEST
from jaxanneal.kernels.common.fusion import as_one_kernel, row_at, rows_from, set_row
from jaxanneal.kernels.common.instructions import wide_product
from jaxanneal.kernels.common.neighbours import FEWEST_ROWS
from jaxanneal.kernels.common.randomness import U32, SweepNoise
from jaxanneal.kernels.quadratic.rules import (
    Forced,
    HeatBath,
    HeatBathAhead,
    Metropolis,
    MetropolisAhead,
    Rule,
)
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep, Spins


@pytree
class FlipLoop(QuadraticSweep):
    name = "flip loop"
    fusable = True

    # Whether each turn of a sweep goes to a uniformly drawn row, which may come up again.
    random_order: bool = field(default=False, kw_only=True, metadata=STATIC)

    def block_size(self, num_chains: int) -> int:
        return 1

    def all_down(self, lanes: int) -> Spins:
        block = super().all_down(lanes)
        sums = tuple(jnp.zeros(block.masks.shape, jnp.int32) for _ in self.tables.weights)
        return block._replace(sums=sums)

    def sweep(self, block: Spins, rule: Rule) -> Spins:
        return as_one_kernel(FlipLoop._visit_all, self, block, rule, self.num_rows)

    def _visit_all(
        self, block: Spins, rule: HeatBath | Metropolis | Forced, num_rows: jax.Array
    ) -> Spins:
        graph = self.tables.graph
        if isinstance(rule, Forced):
            return self._visit(block, rule, U32(0), num_rows, lambda row: row)
        if not graph.padded and not self.random_order:
            ahead = rule.ahead(jnp.arange(self.num_sites, dtype=U32)[:, None])
            return self._visit(block, ahead, U32(0), num_rows, lambda row: row)
        # The rule is worked out a tile of rows at a time, so that spare rows cost nothing.
        size = NARROWEST if self.num_sites <= FEWEST_ROWS else FEWEST_ROWS

        def visit_tile(tile: jax.Array, block: Spins) -> Spins:
            first = tile * size
            places = first + jnp.arange(size, dtype=U32)
            ahead, count = rule.ahead(places[:, None]), jnp.minimum(num_rows - first, size)
            if self.random_order:
                rows = _uniform_rows(rule.noise, places, num_rows)
                return self._visit(block, ahead, U32(0), count, partial(row_at, rows))
            quiet = self._quiet_turns(block, ahead, first, count) if size > NARROWEST else U32(0)
            return self._visit(block, ahead, quiet, count, lambda turn: first + turn)

        num_tiles = (num_rows + (size - 1)) // size
        return lax.fori_loop(U32(0), num_tiles, visit_tile, block)

    def _quiet_turns(
        self,
        block: Spins,
        rule: HeatBathAhead | MetropolisAhead,
        first: jax.Array,
        count: jax.Array,
    ) -> jax.Array | np.uint32:
        """How many rows from `first` stay as they are: one vector pass, which pays when cold."""
        tile = partial(rows_from, start_index=first, slice_size=len(rule.limits))
        biases = [tile(bias)[:, None] for bias in self.tables.biases]
        fields, old = self.fields(list(map(tile, block.sums)), biases), tile(block.masks)
        stays = self.decide(rule, slice(None), fields, old) == old
        return lax.while_loop(
            lambda turn: row_at(stays, turn)[0] & (turn < count), lambda turn: turn + 1, U32(0)
        )

    def _visit(
        self,
        block: Spins,
        rule: Rule,
        start: ArrayLike,
        count: jax.Array,
        row_of: Callable[[jax.Array], jax.Array],
    ) -> Spins:
        """At each turn from `start` to `count`, apply that entry of `rule` to `row_of(turn)`."""
        tables, tell = self.tables, self._teller()

        def fields_at(row: jax.Array, block: Spins) -> list[jax.Array]:
            biases = [row_at(bias, row) for bias in tables.biases]
            return self.fields([row_at(total, row) for total in block.sums], biases)

        def next_flip(turn: jax.Array, block: Spins) -> jax.Array:
            def stays(turn: jax.Array) -> jax.Array:
                row = row_of(turn)
                old = row_at(block.masks, row)
                same = self.decide(rule, turn, fields_at(row, block), old) == old
                return same[0] & (turn < count)

            return lax.while_loop(stays, lambda turn: turn + 1, turn)

        def flip(carry: tuple[jax.Array, Spins]) -> tuple[jax.Array, Spins]:
            turn, block = carry
            row = row_of(turn)
            masks = set_row(block.masks, ~row_at(block.masks, row), row)
            new = row_at(masks, row)
            raised = (~new - new).astype(jnp.int32)
            block = Spins(masks, block.counts, tell(block.sums, row, raised))
            block = block._replace(
                counts=self.recount(block.counts, ~new, new, fields_at(row, block))
            )
            return next_flip(turn + 1, block), block

        first = next_flip(jnp.asarray(start), block), block
        return lax.while_loop(lambda carry: carry[0] < count, flip, first)[1]

    def _teller(self) -> Callable[[Parts, jax.Array, jax.Array], Parts]:
        """A function for the sums after the site at `row` went up (`raised` is 1) or down (−1)."""
        graph, size = self.tables.graph, self.tables.graph.others.shape[1]
        others, flat_weights = graph.others.ravel(), [limb.ravel() for limb in self.tables.weights]

        def tell_matrix_row(sums: Parts, row: jax.Array, raised: jax.Array) -> Parts:
            first, stop = row_at(graph.starts, row), row_at(graph.starts, row + 1)

            def add(group: jax.Array, total: jax.Array, limb: Array) -> jax.Array:
                at = (group - first) * size
                old = rows_from(total, at, size)
                return set_row(total, old + raised * row_at(limb, group)[:, None], at)

            def tell(group: jax.Array, sums: Parts) -> Parts:
                return tuple(map(partial(add, group), sums, self.tables.weights))

            return lax.fori_loop(first, stop, tell, sums)

        def tell_neighbours(sums: Parts, row: jax.Array, raised: jax.Array) -> Parts:
            # One neighbour a trip: XLA copies the whole array between unrolled updates.
            def tell(slot: jax.Array, sums: Parts) -> Parts:
                other = row_at(others, slot)
                return tuple(
                    set_row(total, row_at(total, other) + raised * row_at(limb, slot), other)
                    for total, limb in zip(sums, flat_weights, strict=True)
                )

            first, stop = (row_at(graph.starts, end) * size for end in (row, row + 1))
            return lax.fori_loop(first, stop, tell, sums)

        return tell_neighbours if others.size else tell_matrix_row


def _uniform_rows(noise: SweepNoise, places: jax.Array, num_rows: jax.Array) -> jax.Array:
    """A row for each turn, from words that no rule uses: there are fewer than 2^31 rows."""
    return wide_product(noise.word(places + U32(2**31)), num_rows)[0]
