"""The CPU sweep for many chains: one site at a time, with the chains in vector registers."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.common.block_sizes import NARROWEST, cpu_block_size
from jaxanneal.kernels.common.fusion import as_one_kernel, row_at, set_row
from jaxanneal.kernels.common.randomness import U32
from jaxanneal.kernels.quadratic.rules import Forced, Rule
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep, Spins, masked_sum


@pytree
class SiteLoop(QuadraticSweep):
    name = "site loop"
    fusable = True

    def block_size(self, num_chains: int) -> int:
        # Wide blocks amortise the loop, while their spins fit in cache.
        widest = max(2**13 // max(self.num_sites, 4), 256) if self.num_sites < 4096 else 128
        widest = min(widest, 2**28 // max(self.num_sites, 1))
        return cpu_block_size(num_chains, widest, pad=True)

    def sweep(self, block: Spins, rule: Rule) -> Spins:
        if isinstance(rule, Forced) and not block.counts:
            return Spins(-rule.up.astype(jnp.int8), ())
        return as_one_kernel(SiteLoop._visit_all, self, block, rule, self.num_rows)

    def _visit_all(self, block: Spins, rule: Rule, num_rows: jax.Array) -> Spins:
        tables, graph = self.tables, self.tables.graph

        def visit(row: jax.Array, carry: tuple) -> tuple:
            masks, counts, old = carry
            if masks.shape[1] <= 2 * NARROWEST and not graph.padded:
                # LLVM would carry so short a row byte by byte. One copy of all spins costs less.
                old = row_at(block.masks, row)

            def add_group(group: jax.Array, sums: list[jax.Array]) -> list[jax.Array]:
                others = [row_at(masks, other) for other in row_at(graph.others, group)]
                return [
                    total + masked_sum(list(row_at(weights, group)), others)
                    for total, weights in zip(sums, tables.weights, strict=True)
                ]

            zeros = [jnp.zeros(masks.shape[1], tables.row_type) for _ in tables.weights]
            span = row_at(graph.starts, row), row_at(graph.starts, row + 1)
            sums = lax.fori_loop(*span, add_group, zeros)
            fields = self.fields(sums, [row_at(bias, row) for bias in tables.biases])
            masks = set_row(masks, self.decide(rule, row, fields, old), row)
            # Both reads come after the write. One beside it would make XLA copy every spin.
            counts = self.recount(counts, old, row_at(masks, row), fields)
            return masks, counts, row_at(masks, row + 1)

        carry = block.masks, block.counts, block.masks[0]
        return Spins(*lax.fori_loop(U32(0), num_rows, visit, carry)[:2])
