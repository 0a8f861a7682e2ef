"""The GPU sweep of a dense or tiny system, whose colour classes are too small to be worth a launch.

One matrix product gives the fields of a panel of rows. The panel is then redrawn row by row in
straight-line code, each flip correcting the fields of the rows after it.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core.pytrees import Array, pytree
from jaxanneal.kernels.base import GPU_UNROLL
from jaxanneal.kernels.common.block_sizes import gpu_block_size
from jaxanneal.kernels.quadratic.rules import Rule
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep, Spins

PANEL = 16


@pytree
@dataclass(frozen=True)
class DensePanels(QuadraticSweep):
    name = "dense panels"

    matrices: tuple[jax.Array, ...]  # per limb, (n, n)

    @property
    def unroll(self) -> int:  # type: ignore[override]
        return GPU_UNROLL if self.num_sites <= PANEL // 2 else 1

    def block_size(self, num_chains: int) -> int:
        return gpu_block_size(num_chains, 16 * self.num_sites)

    def sweep(self, block: Spins, rule: Rule) -> Spins:
        whole, left_over = divmod(self.num_sites, PANEL)
        if whole:
            block = lax.fori_loop(
                0,
                whole,
                lambda panel, block: self._redraw(block, rule, panel * PANEL, PANEL),
                block,
            )
        return self._redraw(block, rule, whole * PANEL, left_over) if left_over else block

    def _redraw(self, block: Spins, rule: Rule, first: jax.Array | int, height: int) -> Spins:
        def panel(array: Array, axis: int = 0) -> jax.Array:
            return lax.dynamic_slice_in_dim(array, first, height, axis)

        strips = [panel(matrix) for matrix in self.matrices]
        old = panel(block.masks)
        if height == self.num_sites:  # too small for a matrix product to pay
            sums: list = [
                -sum(s[:, k, None].astype(jnp.int32) * old[k] for k in range(height))
                for s in strips
            ]
        else:
            up = (-block.masks).astype(strips[0].dtype)
            sums = [lax.dot(strip, up, preferred_element_type=jnp.int32) for strip in strips]
        within = [panel(strip, 1).astype(jnp.int32) for strip in strips]
        biases = [panel(bias) for bias in self.tables.biases]

        counts = block.counts
        new: list[jax.Array] = []
        raised: list[jax.Array] = []
        for k in range(height):
            corrected = [
                total[k] + sum(inner[k, j] * raised[j] for j in range(k))
                for total, inner in zip(sums, within, strict=True)
            ]
            fields = self.fields(corrected, [bias[k] for bias in biases])
            new.append(self.decide(rule, jnp.asarray(first + k, jnp.uint32), fields, old[k]))
            raised.append(old[k] - new[k])
            counts = self.recount(counts, old[k], new[k], fields)
        return Spins(lax.dynamic_update_slice_in_dim(block.masks, jnp.stack(new), first, 0), counts)


@jax.jit
def dense_matrices(starts: jax.Array, others: jax.Array, weights: tuple) -> tuple[jax.Array, ...]:
    """The compressed rows of `Tables` as one square matrix per limb."""
    size = len(starts) - 1
    rows = jnp.searchsorted(starts, jnp.arange(len(others), dtype=jnp.uint32), side="right") - 1
    return tuple(
        jnp.zeros((size, size), limb.dtype).at[rows[:, None], others].add(limb, mode="drop")
        for limb in weights
    )
