"""A discrete energy as a sum of tables, each over a few sites."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxanneal._core import text
from jaxanneal.kernels.common.units import Units
from jaxanneal.kernels.local import hyperedges
from jaxanneal.kernels.local.terms import LocalTerms, counts_at_zero
from jaxanneal.models.enumeration import spreads, strides_of
from jaxanneal.models.term_model import Agents, TermModel


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False, repr=False)
class Factors(TermModel, Agents):
    """U(x) = Σ_k Σ_t tables[k][t, x[scopes[k][t]]]. Build one with `discrete`."""

    kind = "factors"
    _LEAVES = ("sizes", "scopes", "tables", "pinned_order", "local")
    _STATIC = ("extents",)

    sizes: np.ndarray  # (n,) int32
    scopes: tuple[np.ndarray, ...]  # each (terms, arity) int32
    # Each (terms, entries) float64, in lexicographic order. A site with fewer values than the
    # extent of its column repeats its last.
    tables: tuple[np.ndarray, ...]
    extents: tuple[tuple[int, ...], ...]
    pinned_order: np.ndarray | None = None

    def term_values(self, xp: Any, states: Any) -> list[Any]:
        return [
            xp.asarray(table)[np.arange(len(table)), states[:, scope].astype(int) @ strides_of(ext)]
            for scope, table, ext in zip(self.scopes, self.tables, self.extents, strict=True)
        ]

    def change_bounds(self) -> np.ndarray:
        return np.sum(
            [
                np.bincount(scope.ravel(), spreads(table, extent).ravel(), self.num_sites)
                for scope, table, extent in zip(self.scopes, self.tables, self.extents, strict=True)
            ],
            axis=0,
        )

    @cached_property
    def local(self) -> LocalTerms:
        lengths = np.concatenate([np.full(*table.shape) for table in self.tables])
        bases = lengths.cumsum() - lengths
        entries = np.concatenate([table.ravel() for table in self.tables])
        fixed = hyperedges.fixed_terms(
            self.num_sites, self.scopes, entries, lambda x: np.maximum.reduceat(x, bases)
        )
        layout, families, first = hyperedges.lay_out(self.scopes, self.colours), [], 0
        for slots, table, extent in zip(layout.slots, self.tables, self.extents, strict=True):
            families.append(
                hyperedges.Lookups(
                    slots.starts,
                    slots.others,
                    (slots.terms * table.shape[1]).astype(np.int32),
                    strides_of(extent).astype(np.int32)[slots.columns],
                    hyperedges.as_int32(fixed.limbs, slice(first, first + table.size)),
                )
            )
            first += table.size
        return LocalTerms(
            tuple(families),
            Units.of(fixed.units),
            counts_at_zero(fixed, bases),
            layout.sites,
            layout.rows,
            self.sizes[layout.sites] if np.ptp(self.sizes) else None,
            int(self.sizes.max()),
            self.shape,
            False,
            layout.classes,
        )

    def __repr__(self) -> str:
        terms = f" and {text.count(self.num_terms, 'term')}" if self.num_terms > 1 else ""
        return f"Discrete model with {text.count(self.num_sites, 'site')}{terms}"
