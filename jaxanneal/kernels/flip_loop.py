"""The CPU sweep for a few chains: fields are kept, and only a flip visits the neighbours."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal.kernels.fusion import as_one_kernel, row_at, set_row
from jaxanneal.kernels.quadratic import QuadraticSweep, Spins
from jaxanneal.kernels.randomness import U32, Stream
from jaxanneal.kernels.rules import Rule


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FlipLoop(QuadraticSweep):
    name = "flip loop"
    fusable = True

    def block_size(self, num_chains: int) -> int:
        return 1

    def all_down(self, lanes: int) -> Spins:
        block = super().all_down(lanes)
        sums = tuple(jnp.zeros(block.masks.shape, jnp.int32) for _ in self.tables.weights)
        return block._replace(sums=sums)

    def rule_at(self, beta: jax.Array, stream: Stream) -> Rule:
        return super().rule_at(beta, stream).ahead(jnp.arange(self.num_sites, dtype=U32)[:, None])

    def sweep(self, block: Spins, rule: Rule) -> Spins:
        return as_one_kernel(FlipLoop._visit_all, self, block, rule, U32(self.num_sites))

    def _visit_all(self, block: Spins, rule: Rule, num_rows: jax.Array) -> Spins:
        tables, graph = self.tables, self.tables.graph
        others, weights = graph.others.ravel(), [limb.ravel() for limb in tables.weights]

        def fields_at(row: jax.Array, block: Spins) -> list[jax.Array]:
            biases = [row_at(bias, row) for bias in tables.biases]
            return self.fields([row_at(total, row) for total in block.sums], biases)

        def next_flip(row: jax.Array, block: Spins) -> jax.Array:
            def stays(row: jax.Array) -> jax.Array:
                old = row_at(block.masks, row)
                same = self.decide(rule, row, fields_at(row, block), old) == old
                return same[0] & (row < num_rows)

            return lax.while_loop(stays, lambda row: row + 1, row)

        def flip(carry: tuple[jax.Array, Spins]) -> tuple[jax.Array, Spins]:
            row, block = carry
            masks = set_row(block.masks, ~row_at(block.masks, row), row)
            new = row_at(masks, row)
            raised = (~new - new).astype(jnp.int32)

            # One neighbour a trip: XLA copies the whole array between unrolled updates.
            def tell(slot: jax.Array, sums: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
                other = row_at(others, slot)
                return tuple(
                    set_row(total, row_at(total, other) + raised * row_at(limb, slot), other)
                    for total, limb in zip(sums, weights, strict=True)
                )

            span = [row_at(graph.starts, end) * graph.others.shape[1] for end in (row, row + 1)]
            block = Spins(masks, block.counts, lax.fori_loop(span[0], span[1], tell, block.sums))
            block = block._replace(
                counts=self.recount(block.counts, ~new, new, fields_at(row, block))
            )
            return next_flip(row + 1, block), block

        first = next_flip(jnp.asarray(U32(0)), block), block
        return lax.while_loop(lambda carry: carry[0] < num_rows, flip, first)[1]
