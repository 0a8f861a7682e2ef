"""The Gibbs sweep of a sum of local terms: site by site on a CPU, class by class on a GPU.

Both use the same random number at the same site, so they follow the same path.
"""

import math
from collections.abc import Callable
from dataclasses import field, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxanneal._core.pytrees import STATIC, PyTree, pytree
from jaxanneal.kernels.base import Request
from jaxanneal.kernels.common.block_sizes import cpu_block_size, gpu_block_size
from jaxanneal.kernels.common.categorical import Candidates, Value
from jaxanneal.kernels.common.elementwise import elementwise
from jaxanneal.kernels.common.fixed_point import narrowest_integer
from jaxanneal.kernels.common.fusion import as_one_kernel, at, row_at, set_row
from jaxanneal.kernels.common.randomness import U32, Stream, SweepNoise
from jaxanneal.kernels.common.units import PLAIN, Units
from jaxanneal.kernels.local.base import LocalKernel, Rows
from jaxanneal.kernels.local.tables import terms_of
from jaxanneal.kernels.local.terms import Costs, Reading
from jaxanneal.kernels.local.windows import Shape, Windows, cover
from jaxanneal.models.term_model import TermModel

Limbs = list[list[jax.Array]]  # costs by limb, then by candidate


@pytree
class LocalGibbs(LocalKernel):
    """Redraws each of its windows at once, or one row at a time if it has none."""

    windows: Windows | None = None
    # A type that holds a row's change of energy above the bits of its new value, if there is one.
    outcome: np.dtype | None = field(default=None, metadata=STATIC)

    @staticmethod
    def of(model: TermModel, request: Request) -> "LocalGibbs":
        kernel = LocalGibbs(request.tracks, request.target.on_cpu, terms := terms_of(model))
        if kernel.on_cpu:
            return kernel
        windows = cover(terms, model.colours[terms.sites], kernel.block_size(request.num_chains))
        if kernel.tracks == "energy" and len(terms.units.ratios) == 1:
            change = math.ceil(model.change_bounds().max(initial=0) / terms.units.largest)
            if (bound := (change + 1) << kernel._value_bits) < 2**31:
                kernel = replace(kernel, outcome=narrowest_integer(bound))
        return replace(kernel, windows=windows)

    @property
    def name(self) -> str:  # type: ignore[override]
        return "site loop" if self.windows is None else "colour classes"

    @property
    def unroll(self) -> int:  # type: ignore[override]
        return 1 if self.windows is None else self.windows.sweeps_per_trip

    @property
    def candidates(self) -> Candidates:
        return Candidates(self.terms.most_values, not self.on_cpu)

    @property
    def _value_bits(self) -> int:
        return (self.terms.most_values - 1).bit_length()

    def block_size(self, num_chains: int) -> int:
        if not self.on_cpu:
            return gpu_block_size(num_chains, 16 * self.num_sites * self.terms.most_values)
        widest = min(256, 2**26 // max(self.num_sites, 1))
        return 1 if num_chains < 4 else cpu_block_size(num_chains, widest, pad=True)

    def step(self, block: Rows, beta: jax.Array, stream: Stream) -> Rows:
        heat = SweepNoise.draw(stream), self.terms.units.rate(beta)
        if not self.num_sites:
            return block
        if self.windows is not None:
            return self._class_by_class(block, heat, self.windows)
        return as_one_kernel(LocalGibbs._row_by_row, self, block, heat, U32(self.num_sites))

    def _row_by_row(self, block: Rows, heat: tuple, num_rows: jax.Array) -> Rows:
        (noise, rate), terms, choices = heat, self.terms, self.candidates.values

        def visit(row: jax.Array, carry: tuple) -> tuple:
            values, counts, old = carry
            limbs = self._by_limb(terms.costs(row, partial(row_at, values), choices()), rate)
            new = self._draw(terms.units, limbs, self._size(row), rate, noise.uniform(row))
            values = set_row(values, new, row)
            # Both reads come after the write. One beside it would make XLA copy every value.
            new = row_at(values, row)
            changes = self.tracked_change(self._changes(limbs, old, new), old, new)
            return values, self.recount(counts, changes), row_at(values, row + 1)

        return Rows(*lax.fori_loop(U32(0), num_rows, visit, (*block, block.values[0]))[:2])

    def _class_by_class(self, block: Rows, heat: tuple, windows: Windows) -> Rows:
        heat = lax.optimization_barrier(heat)  # or every row would run Philox

        def one_round(block: Rows, bounds: jax.Array) -> tuple[Rows, None]:
            for shape, (first, stop) in zip(windows.shapes, bounds, strict=True):
                start = jnp.minimum(first, self.num_sites - shape.width)
                rows = start + jnp.arange(shape.width, dtype=U32)
                # Behind a barrier, windows of one shape share their compiled kernels.
                place = lax.optimization_barrier((start, (first <= rows) & (rows < stop)))
                block = self._window(block, heat, shape, *place)
            return block, None

        if windows.bounds is None:
            start = 0
            for shape in windows.shapes:
                block = self._window(block, heat, shape, U32(start), None)
                start += shape.width
        else:
            block = lax.scan(one_round, block, jnp.asarray(windows.bounds))[0]
        if self.tracks == "magnetization":
            return Rows(block.values, ((block.values.sum(0, dtype=jnp.int32),),))
        return block

    def _window(
        self, block: Rows, heat: tuple, shape: Shape, start: ArrayLike, chosen: jax.Array | None
    ) -> Rows:
        """Redraws the rows from `start` on, or only those of them that are `chosen`."""
        (values, counts), terms, candidates = block, self.terms, self.candidates
        ratios = list(terms.units.ratios) if len(terms.units.ratios) > 1 else None

        def redraw(reading: Reading, old: jax.Array, row: jax.Array, *inputs: PyTree) -> jax.Array:
            (noise, rate), size, ratios, chosen = inputs
            limbs, units = self._by_limb(reading(), old), PLAIN if ratios is None else Units(ratios)
            new = self._draw(units, limbs, size, rate, noise.uniform(row))
            new = new if chosen is None else jnp.where(chosen, new, old)
            if self.outcome is None:
                return new
            (change,) = self._changes(limbs, old, new)
            return ((change << self._value_bits) + new).astype(self.outcome)

        def recompute(reading: Reading, old: jax.Array, new: jax.Array) -> list[jax.Array]:
            return self._changes(self._by_limb(reading(), old), old, new)

        def as_one(function: Callable, *inputs: PyTree) -> PyTree:
            # Without the barrier, XLA would repeat the work for each use.
            result = function(*inputs) if candidates.stacked else elementwise(function, *inputs)
            return lax.optimization_barrier(result)

        def visit(row: jax.Array, old: jax.Array, chosen: jax.Array | None) -> tuple:
            reading = terms.read(row, partial(at, values), candidates, shape.trips)
            if candidates.stacked:
                reading = Partial(list, lax.optimization_barrier(reading()))
            drawn = as_one(redraw, reading, old, row, heat, self._size(row), ratios, chosen)
            if self.outcome is not None:
                new = drawn & (2**self._value_bits - 1)
                return new.astype(old.dtype), [drawn >> self._value_bits]
            return drawn, as_one(recompute, reading, old, drawn) if self.tracks == "energy" else []

        rows = jnp.arange(shape.width, dtype=U32) + start
        old = lax.dynamic_slice_in_dim(values, start, shape.width)
        new, changes = jax.vmap(visit)(rows, old, chosen)
        if self.tracks == "energy":
            counts = self.recount(counts, changes)
        if self.outcome is None:  # finishing every read first lets XLA write in place
            new, counts = lax.optimization_barrier((new, counts))
        return Rows(lax.dynamic_update_slice_in_dim(values, new, start, 0), counts)

    def _size(self, row: jax.Array) -> Value | None:
        return None if self.terms.sizes is None else self.terms.size_at(row)

    def _by_limb(self, costs: Costs, lanes: jax.Array) -> Limbs:
        shape = jnp.broadcast_shapes(jnp.shape(self.candidates.values()[0]), lanes.shape)
        return [[jnp.broadcast_to(x, shape) for x in limb] for limb in zip(*costs, strict=True)]

    def _draw(
        self, units: Units, limbs: Limbs, size: Value | None, rate: jax.Array, uniform: jax.Array
    ) -> jax.Array:
        """The new values of a row, which are below `size` if that is given."""
        candidates = self.candidates

        def barred(items: list[jax.Array], instead: float) -> list[jax.Array]:
            if size is None:
                return items
            pairs = zip(candidates.values(), items, strict=True)
            return [jnp.where(c < size, x, instead) for c, x in pairs]

        # Subtracting in integers first keeps small differences beside a large penalty.
        least = candidates.least(barred(limbs[0], 2**30))
        above = [
            units.as_float([coarse - least, *fine]) for coarse, *fine in zip(*limbs, strict=True)
        ]
        above = barred(above, jnp.inf)
        if len(limbs) > 1:
            least = candidates.least(above)
            above = [cost - least for cost in above]
        return candidates.heat_bath(above, rate, uniform)

    def _changes(self, limbs: Limbs, old: jax.Array, new: jax.Array) -> list[jax.Array]:
        return [self.candidates.take(limb, new) - self.candidates.take(limb, old) for limb in limbs]
