"""The Gibbs sweep of a sum of local terms: site by site on a CPU, class by class on a GPU.

Both use the same random number at the same site, so they follow the same path.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.common.block_sizes import cpu_block_size, gpu_block_size
from jaxanneal.kernels.common.fusion import as_one_kernel, row_at, set_row
from jaxanneal.kernels.common.randomness import U32, Stream, SweepNoise
from jaxanneal.kernels.local.base import LocalKernel, Rows
from jaxanneal.kernels.local.terms import Trips


@pytree
class LocalGibbs(LocalKernel):
    """Redraws the classes of its terms at once, or one row at a time if they list none."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return "colour classes" if self.terms.classes else "site loop"

    def block_size(self, num_chains: int) -> int:
        if not self.on_cpu:
            return gpu_block_size(num_chains, 16 * self.num_sites * self.terms.most_values)
        widest = min(256, 2**26 // max(self.num_sites, 1))
        return 1 if num_chains < 4 else cpu_block_size(num_chains, widest, pad=True)

    def step(self, block: Rows, beta: jax.Array, stream: Stream) -> Rows:
        heat = SweepNoise.draw(stream), self.terms.units.rate(beta)
        if self.terms.classes or not self.num_sites:
            return self._class_by_class(block, heat)
        return as_one_kernel(LocalGibbs._row_by_row, self, block, heat, U32(self.num_sites))

    def _row_by_row(self, block: Rows, heat: tuple, num_rows: jax.Array) -> Rows:
        def visit(row: jax.Array, carry: tuple) -> tuple:
            values, counts, old = carry
            new, costs = self._redraw(values, heat, row, None)
            values = set_row(values, new, row)
            # Both reads come after the write. One beside it would make XLA copy every value.
            counts = self.recount(counts, self._changes(costs, old, row_at(values, row)))
            return values, counts, row_at(values, row + 1)

        return Rows(*lax.fori_loop(U32(0), num_rows, visit, (*block, block.values[0]))[:2])

    def _class_by_class(self, block: Rows, heat: tuple) -> Rows:
        values, counts = block

        def visit(values: jax.Array, row: jax.Array, old: jax.Array, trips: Trips) -> tuple:
            new, costs = self._redraw(values, heat, row, trips)
            return new, self._changes(costs, old, new)

        for start, stop, trips in self.terms.classes:
            rows = jnp.arange(start, stop, dtype=U32)
            new, changes = jax.vmap(lambda row, old, v=values, t=trips: visit(v, row, old, t))(
                rows, values[start:stop]
            )
            # Finishing every read first lets XLA write in place.
            new, counts = lax.optimization_barrier((new, self.recount(counts, changes)))
            values = lax.dynamic_update_slice_in_dim(values, new, start, 0)
        return Rows(values, counts)

    def _redraw(self, values: jax.Array, heat: tuple, row: jax.Array, trips: Trips) -> tuple:
        """The new values of `row`, and the costs of its candidates, limb by limb."""
        (noise, rate), terms, candidates = heat, self.terms, self.candidates
        choices = candidates.values()
        costs = terms.costs(row, lambda other: row_at(values, other), choices, trips)
        shape = jnp.broadcast_shapes(jnp.shape(choices[0]), rate.shape)
        limbs = [[jnp.broadcast_to(x, shape) for x in limb] for limb in zip(*costs, strict=True)]

        def barred(items: list[jax.Array], instead: float) -> list[jax.Array]:
            if terms.sizes is None:
                return items
            size = terms.size_at(row)
            return [jnp.where(c < size, x, instead) for c, x in zip(choices, items, strict=True)]

        # Subtracting in integers first keeps small differences beside a large penalty.
        least = candidates.least(barred(limbs[0], 2**30))
        above = [
            terms.units.as_float([coarse - least, *fine])
            for coarse, *fine in zip(*limbs, strict=True)
        ]
        above = barred(above, jnp.inf)
        if len(limbs) > 1:
            least = candidates.least(above)
            above = [cost - least for cost in above]
        return candidates.heat_bath(above, rate, noise.uniform(row)), limbs

    def _changes(self, limbs: list, old: jax.Array, new: jax.Array) -> list[jax.Array]:
        take = self.candidates.take
        return self.tracked_change([take(limb, new) - take(limb, old) for limb in limbs], old, new)
