"""The GPU sweep of a sparse graph: all sites of a colour, in all chains, at once.

The block holds a bit for each chain. With bytes, fetching the neighbours would set the pace.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._core import checks
from jaxanneal._core.pytrees import Array, pytree
from jaxanneal.kernels.common.block_sizes import gpu_block_size
from jaxanneal.kernels.common.chain_words import WORD, InWords, Packed, count_up, pack, unpack
from jaxanneal.kernels.common.fusion import at
from jaxanneal.kernels.common.randomness import U32
from jaxanneal.kernels.common.subfields import Subfields
from jaxanneal.kernels.quadratic.rules import Forced, Rule
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep
from jaxanneal.kernels.quadratic.tables import Tables

# Up to so many slots in all bands, unrolled sums are worth their time to compile.
_UNROLLED_SLOTS, _LONGEST_UNROLLED = 400, 64


class Band(NamedTuple):
    """Consecutive rows of one colour, padded to one length. Arrays are (slots, rows)."""

    others: Array
    weights: tuple[Array, ...]


def bands_of(tables: Tables, colours: np.ndarray) -> list[list[Band]]:
    """For each colour, its rows in bands whose padding at most doubles the work."""
    graph = tables.graph
    lengths = np.diff(graph.starts).astype(np.int64)

    def band(start: int, stop: int) -> Band:
        groups = graph.starts[start:stop, None] + np.arange(max(lengths[stop - 1], 1))
        in_row = groups < graph.starts[start + 1 : stop + 1, None]

        def table(flat: Array) -> Array:
            used = flat[np.where(in_row, groups, 0)] * in_row[..., None]
            return used.reshape(stop - start, -1).T.astype(U32)

        whole = Band(table(graph.others), tuple(map(table, tables.weights)))
        if checks.is_traced(whole.weights[0]):
            return whole
        longest = np.flatnonzero(np.any(whole.weights, (0, 2))).max(initial=0) + 1
        return jax.tree.map(lambda slots: slots[:longest], whole)

    def split(start: int, stop: int) -> list[Band]:
        bands, allowed = [], lengths[start:stop].sum() + 64
        while stop > start:  # the rows of a colour come in order of length
            padding = (lengths[stop - 1] - lengths[start:stop])[::-1].cumsum()
            first = stop - int(np.searchsorted(padding, allowed, "right"))
            bands.append(band(first, stop))
            stop = first
        return bands[::-1]

    edges = itertools.pairwise([0, *np.bincount(colours).cumsum()])
    return [split(start, stop) for start, stop in edges if stop > start]


@pytree
class ColourClasses(InWords, QuadraticSweep):
    name = "colour classes"

    classes: list[list[Band]]

    @property
    def scratch(self) -> int:  # type: ignore[override]
        return 6 * self.num_sites * len(self.tables.weights)

    def block_size(self, num_chains: int) -> int:
        return gpu_block_size(num_chains, self.scratch)

    def all_down(self, lanes: int) -> Packed:
        # The counts also say how many chains the words hold, so there is always one.
        counts = super().all_down(lanes).counts or ((jnp.zeros(lanes, jnp.int32),),)
        return Packed(jnp.zeros((self.num_sites, -(-lanes // WORD)), U32), counts)

    def read(self, block: Packed) -> jax.Array:
        return self.in_values(unpack(block.words[self.tables.graph.rows], block.lanes))

    def sweep(self, block: Packed, rule: Rule) -> Packed:
        words, lanes, start, by_class = block.words, block.lanes, 0, []
        if isinstance(rule, Forced) and self.tracks != "energy":
            return self._counted(block, pack(rule.up))
        for bands in self.classes:
            sums = _joined([self._sums(words, band, lanes) for band in bands])
            rows = slice(start, start := start + len(sums[0]))
            numbers = jnp.arange(rows.start, rows.stop, dtype=U32)[:, None]
            old = unpack(words[rows], lanes)
            new = self.decide(rule, numbers, self._fields(sums, rows, lanes), old)
            new = pack(lax.optimization_barrier(new & 1))
            words = lax.dynamic_update_slice_in_dim(words, new, rows.start, 0)
            by_class.append(sums)
        if self.tracks != "energy":
            return self._counted(block, words)
        fields = self._fields(_joined(by_class), slice(None), lanes)
        old, new = unpack(block.words, lanes), unpack(words, lanes)
        return Packed(words, self.recount(block.counts, old, new, fields))

    def _counted(self, block: Packed, words: jax.Array) -> Packed:
        if self.tracks is None:
            return block._replace(words=words)
        return Packed(words, ((count_up(words, on_cpu=False)[: block.lanes],),))

    def _subfields(self, lanes: int) -> Subfields:
        return Subfields(8 * self.tables.row_type.itemsize if lanes >= WORD else WORD)

    def _sums(self, words: jax.Array, band: Band, lanes: int) -> list[jax.Array]:
        """For each limb, Σ weights · x in `Subfields`, shaped (rows, words, bits in a subfield)."""
        subfields = self._subfields(lanes)
        shifts = jnp.arange(min(subfields.bits, lanes), dtype=U32)

        def terms(around: jax.Array, weights: Array) -> jax.Array:
            return ((around[..., None] >> shifts) & subfields.ones) * weights[..., None, None]

        around = at(words, band.others)
        lengths = [len(each.others) for bands in self.classes for each in bands]
        short = sum(length for length in lengths if length <= _LONGEST_UNROLLED)
        if len(around) > _LONGEST_UNROLLED or short * len(band.weights) > _UNROLLED_SLOTS:
            sums = [terms(around, limb).sum(0, dtype=U32) for limb in band.weights]
        else:
            sums = [jnp.asarray(sum(map(terms, around, limb))) for limb in band.weights]
        # Fused with the decisions, a word's sums would be worked out for each of its subfields.
        return lax.optimization_barrier([limb + subfields.zeros for limb in sums])

    def _fields(self, sums: list[jax.Array], rows: slice, lanes: int) -> list[jax.Array]:
        subfields = self._subfields(lanes)
        index = jnp.arange(subfields.per_word, dtype=U32)[:, None]
        sums = [subfields.get(limb[:, :, None], index).reshape(len(limb), -1) for limb in sums]
        biases = [bias[rows, None] for bias in self.tables.biases]
        return self.fields([limb[:, :lanes] for limb in sums], biases)


def _joined(parts: list[list[jax.Array]]) -> list[jax.Array]:
    return [jnp.concatenate(limb) for limb in zip(*parts, strict=True)]
