"""The GPU sweep of a sparse graph: all sites of a colour, in all chains, at once."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core.pytrees import Array, pytree
from jaxanneal.kernels.common.block_sizes import gpu_block_size
from jaxanneal.kernels.common.neighbours import Bucket
from jaxanneal.kernels.quadratic.rules import Rule
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep, Spins, masked_sum

# Unrolling a row fuses its gathers into the update, but costs compile time for each group.
_UNROLLED_GROUPS = 4


@pytree
class ColourClasses(QuadraticSweep):
    name = "colour classes"

    def block_size(self, num_chains: int) -> int:
        return gpu_block_size(num_chains, 16 * self.num_sites + 8 * len(self.tables.graph.others))

    def sweep(self, block: Spins, rule: Rule) -> Spins:
        masks, counts = block.masks, block.counts
        for bucket in self.tables.graph.buckets:
            rows = slice(bucket.start, bucket.stop)
            biases = [bias[rows, None] for bias in self.tables.biases]
            fields = self.fields(self._sums(masks, bucket), biases)
            numbers = jnp.arange(bucket.start, bucket.stop, dtype=jnp.uint32)[:, None]
            new = self.decide(rule, numbers, fields, masks[rows])
            if self.tracks == "energy":
                counts = self.recount(counts, masks[rows], new, fields)
            # Finishing every read first lets XLA write in place, without a copy of all spins.
            new, counts = lax.optimization_barrier((new, counts))
            masks = lax.dynamic_update_slice_in_dim(masks, new, bucket.start, 0)
        if self.tracks == "magnetization":  # a sum inside each class would halve its speed
            counts = ((-masks.sum(0, dtype=jnp.int32),),)
        return Spins(masks, counts)

    def _sums(self, masks: jax.Array, bucket: Bucket) -> list:
        graph = self.tables.graph
        starts = jnp.asarray(graph.starts[bucket.start : bucket.stop + 1])[:, None]
        groups = starts[:-1] + jnp.arange(max(bucket.groups, 1), dtype=jnp.uint32)
        in_row = groups < starts[1:]
        groups = jnp.where(in_row, groups, 0)

        def sum_groups(weights: Array, chosen: slice) -> jax.Array:
            others = jnp.asarray(graph.others)[groups[:, chosen]]
            used = jnp.where(in_row[:, chosen, None], jnp.asarray(weights)[groups[:, chosen]], 0)
            slots = range(others.shape[-1])
            gathered = [masks.at[others[..., k]].get(mode="promise_in_bounds") for k in slots]
            partial = masked_sum([used[..., k, None] for k in slots], gathered)
            return partial.sum(1, dtype=jnp.int32)

        width = groups.shape[1]
        pieces = (
            [slice(k, k + 1) for k in range(width)] if width <= _UNROLLED_GROUPS else [slice(None)]
        )
        return [sum(sum_groups(w, piece) for piece in pieces) for w in self.tables.weights]
