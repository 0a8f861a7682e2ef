"""A discrete energy as a sum of tables, each over a few sites."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from jaxanneal._core import text
from jaxanneal._core.pytrees import Array
from jaxanneal.models.enumeration import spreads, strides_of
from jaxanneal.models.term_model import Agents, TermModel


@dataclass(frozen=True, eq=False, repr=False)
class Factors(TermModel, Agents):
    """U(x) = Σ_k Σ_t tables[k][t, x[scopes[k][t]]]. Build one with `discrete`."""

    kind = "factors"
    _WEIGHTS = ("tables",)

    sizes: np.ndarray  # (n,) int32
    scopes: tuple[np.ndarray, ...]  # each (terms, arity) int32
    # Each (terms, entries) float64, in lexicographic order. A site with fewer values than the
    # extent of its column repeats its last.
    tables: tuple[np.ndarray, ...]
    extents: tuple[tuple[int, ...], ...]
    pinned_order: np.ndarray | None = None

    def term_values(self, xp: ModuleType, states: Array) -> list[Array]:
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

    def __repr__(self) -> str:
        terms = f" and {text.count(self.num_terms, 'term')}" if self.num_terms > 1 else ""
        return f"Discrete model with {text.count(self.num_sites, 'site')}{terms}"
