"""What the kernels of sums of local terms share: their blocks, and an exact count of the energy."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core import digits
from jaxanneal.kernels.base import Layout, Parts, Readout, counted_parts
from jaxanneal.kernels.common.categorical import Candidates
from jaxanneal.kernels.common.fusion import as_one_kernel, at, row_at
from jaxanneal.kernels.common.randomness import U32, Stream, below
from jaxanneal.kernels.local.terms import LocalTerms

_ROWS_AT_ONCE = 4096  # of a start, on an accelerator


class Rows(NamedTuple):
    values: jax.Array  # (n, lanes)
    counts: tuple[digits.Digits, ...]  # the tracked observable; one count per limb for the energy


@dataclass(frozen=True)
class LocalKernel(Layout):
    terms: LocalTerms

    @property
    def fusable(self) -> bool:  # type: ignore[override]
        return self.num_sites > 0

    @property
    def num_sites(self) -> int:
        return math.prod(self.terms.shape)

    @property
    def candidates(self) -> Candidates:
        return Candidates(self.terms.most_values)

    def start(self, stream: Stream, states: jax.Array | None) -> Rows:
        terms = self.terms
        if states is None:
            rows = jnp.arange(self.num_sites, dtype=U32)[:, None]
            values = below(terms.size_at(rows), stream.words(rows)[0])
        else:
            values = jnp.asarray(states).reshape(self.num_sites, stream.lanes)
            values = values if terms.sites is None else values[terms.sites]
        values = (values > 0 if terms.spins else values).astype(self.candidates.dtype)
        if self.tracks != "energy":
            return Rows(values, ((values.sum(0, dtype=jnp.int32),),) if self.tracks else ())
        counts = tuple(tuple(jnp.full(stream.lanes, d) for d in limb) for limb in terms.all_zero)
        if self.num_sites:
            counts = as_one_kernel(
                LocalKernel._count_energy, self, counts, values, U32(len(values))
            )
        return Rows(values, counts)

    def _count_energy(self, counts: tuple, values: jax.Array, num_rows: jax.Array) -> tuple:
        """Adds the changes on the way from all zeros to `values`, one row after another."""

        def change(row: jax.Array) -> list[jax.Array]:
            new = jnp.where(row < num_rows, row_at(values, row), 0)
            row = jnp.minimum(row, num_rows - 1)

            def value_at(other: jax.Array) -> jax.Array:
                return jnp.where(other < row, row_at(values, other), 0)

            return self.terms.change(row, value_at, jnp.zeros_like(new), new)

        def add(index: jax.Array, counts: tuple) -> tuple:
            if self.on_cpu:
                return self.recount(counts, change(index))
            rows = index * width + jnp.arange(width, dtype=U32)
            return self.recount(counts, jax.vmap(change)(rows))

        width = 1 if self.on_cpu else min(_ROWS_AT_ONCE, self.num_sites)
        return lax.fori_loop(U32(0), (num_rows + width - 1) // width, add, counts)

    def tracked_change(self, limbs: Sequence[jax.Array], old: jax.Array, new: jax.Array) -> list:
        """What the counts gain, given each limb's change of energy."""
        if self.tracks == "energy":
            return list(limbs)
        return [(new - old).astype(jnp.int32)] if self.tracks else []

    def recount(self, counts: tuple, changes: Sequence[jax.Array]) -> tuple:
        """`counts` after the change of one row, or of a stack of rows."""

        def add(count: digits.Digits, change: jax.Array) -> digits.Digits:
            if change.ndim == 1:
                return digits.add(count, change)
            if len(change) * jnp.iinfo(change.dtype).max < 2**30:
                return digits.add(count, change.sum(0, dtype=jnp.int32))
            return digits.add_sum(count, change.astype(jnp.int32))

        return tuple(itertools.starmap(add, zip(counts, changes, strict=True)))

    def read(self, block: Rows) -> jax.Array:
        values = block.values if self.terms.rows is None else at(block.values, self.terms.rows)
        values = 2 * values - 1 if self.terms.spins else values
        return values.reshape(*self.terms.shape, values.shape[-1])

    def measure(self, block: Rows) -> Parts:
        return counted_parts(block.counts, self.tracks, self.terms.spins, self.num_sites)

    def readout(self) -> Readout:
        if self.tracks == "magnetization":
            return Readout(0.0, (1 / max(self.num_sites, 1),))
        return Readout(self.terms.units.offset, self.terms.units.scales())
