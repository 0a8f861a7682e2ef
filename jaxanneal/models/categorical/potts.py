"""The Potts model: sites with q values, and a weight for each pair that agrees."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import checks, limits, text
from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.common.fixed_point import narrowest_integer
from jaxanneal.kernels.common.neighbours import group_size, lay_out
from jaxanneal.kernels.common.units import Units, check_total
from jaxanneal.kernels.local import hyperedges
from jaxanneal.kernels.local.terms import (
    Costs,
    Family,
    LocalTerms,
    Lookup,
    RowClass,
    Slotted,
    at,
    counts_at_zero,
)
from jaxanneal.models.inputs import frames, terms
from jaxanneal.models.term_model import Categorical, TermModel


def potts(J: Any, q: int, h: Any = None, *, order: Iterable[Hashable] | None = None) -> "Potts":
    """The Potts model U(x) = Σ J_ij [x_i = x_j] + Σ h_i(x_i), with x in {0, …, q − 1}.

    Args:
        J: A dict `{(u, v): w}`, a matrix or edges, as in `ising`. Every entry counts.
            Negative weights favour agreement; positive ones make it a graph colouring.
        q: How many values each site takes.
        h: The fields: q numbers for all sites, an array (sites, q), a dict of rows, or `None`.
        order: The labels in the order that a sweep must visit them.
    """
    q = checks.integer("q", q, 1, limits.SITE_VALUES)
    if frames.is_frame(h):  # whose columns are the values 0, …, q − 1
        h = h[frames.by_position("a row of h", h.columns.to_series())]
    h = frames.check_unlabelled("h", frames.rows_by_label("h", h))
    rows = None if h is None or terms.is_dict(h) else checks.finite_array("h", h)
    known = (h or ()) if rows is None else range(len(rows) if rows.ndim == 2 else 0)
    labels, pairs, weights = terms.read_couplings("J", J, known)
    fields = None
    if rows is not None or h:
        checks.integer("sites × q", len(labels) * q, 0, limits.EDGES)
        fields = np.zeros((len(labels), q))
        if rows is None:
            fields[terms.positions("h", h, labels)] = [_row(f"h[{u!r}]", h[u], q) for u in h]
        elif rows.shape in ((q,), fields.shape):
            fields[:] = rows
        else:
            raise ValueError(f"h must have shape {(q,)} or {fields.shape}, got {rows.shape}")
        check_total(fields)
    check_total(weights)
    pairs, weights, diagonal = terms.merge_pairs(len(labels), pairs, weights)
    order = terms.read_order(order, labels)
    return Potts(q, pairs, weights, fields, float(diagonal.sum()), labels, order)


def _row(name: str, given: Any, q: int) -> np.ndarray:
    if (row := checks.finite_array(name, frames.by_position(name, given))).shape != (q,):
        raise ValueError(f"{name} must hold q = {q} numbers, got shape {row.shape}")
    return row


@pytree
@dataclass(frozen=True)
class Agreements(Slotted):
    """A slot is a group of neighbours."""

    weights: tuple[Any, ...]  # per limb, like `others`, in a type that holds the sum of a row

    def slot_costs(self, slot: Any, others: list[jax.Array], candidates: Sequence[Any]) -> Costs:
        def total(weights: jax.Array, candidate: Any) -> Any:
            pairs = zip(weights, others, strict=True)
            return sum(jnp.where(other == candidate, weight, 0) for weight, other in pairs)

        return [[total(at(limb, slot), c) for limb in self.weights] for c in candidates]


@pytree
@dataclass(frozen=True)
class Fields(Family):
    entries: tuple[Any, ...]  # per limb, (n, q)

    def costs(self, row: Any, value_at: Lookup, candidates: Sequence[Any], trips: Any) -> Costs:
        return [[at(at(limb, row), c) for limb in self.entries] for c in candidates]


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False, repr=False)
class Potts(TermModel, Categorical):
    """U(x) = offset + Σ weights_k [x_i = x_j] + Σ fields[i, x_i], where (i, j) = pairs[k]."""

    kind = "potts"
    _LEAVES = ("pairs", "weights", "fields", "offset", "pinned_order", "local")
    _STATIC = ("q", "labels")

    q: int
    pairs: np.ndarray  # (edges, 2) int32, distinct and sorted, i < j
    weights: np.ndarray  # (edges,) float64
    fields: np.ndarray | None  # (n, q) float64
    offset: float
    labels: Sequence[Hashable]
    pinned_order: np.ndarray | None = None

    @property
    def sizes(self) -> np.ndarray:  # type: ignore[override]
        return np.broadcast_to(self.q, self.shape)

    @property
    def scopes(self) -> hyperedges.Scopes:  # type: ignore[override]
        return (self.pairs,)

    def size_counts(self) -> dict[int, int]:
        return {self.q: self.num_sites}

    def term_values(self, xp: Any, states: Any) -> list[Any]:
        agree = states[:, self.pairs[:, 0]] == states[:, self.pairs[:, 1]]
        values = [agree * self.weights, xp.full((len(states), 1), self.offset)]
        if self.fields is not None:
            values.append(xp.asarray(self.fields)[np.arange(self.num_sites), states.astype(int)])
        return values

    def change_bounds(self) -> np.ndarray:
        bonds = hyperedges.site_sums(self.num_sites, self.scopes, np.abs(self.weights))
        return (self.q > 1) * bonds + (0 if self.fields is None else np.ptp(self.fields, axis=1))

    def largest_change(self) -> float:
        # Each neighbour is free to take the value that makes a change cost the most.
        return float(self.change_bounds().max(initial=0))

    def change_is_exact(self) -> bool:
        return True

    @cached_property
    def local(self) -> LocalTerms:
        size, count, q = self.num_sites, len(self.pairs), self.q
        fields = np.zeros((0, q)) if self.fields is None else self.fields
        fixed = hyperedges.fixed_terms(
            size,
            (self.pairs, np.arange(len(fields))[:, None]),
            np.concatenate([self.weights, fields.ravel()]),
            lambda x: np.concatenate([x[:count], x[count:].reshape(-1, q).max(1)]),
        )
        graph, edges = lay_out(self.pairs, self.colours, min(group_size(size, count), 8))
        weights = [limb[:count] for limb in fixed.limbs]
        reach = max(hyperedges.site_sums(size, self.scopes, abs(w)).max(initial=0) for w in weights)
        padded = tuple(np.append(w, 0).astype(narrowest_integer(reach))[edges] for w in weights)
        families: tuple[Family, ...] = (Agreements(graph.starts, graph.others, padded),)
        if len(fields):
            by_site = [limb[count:].reshape(size, q) for limb in fixed.limbs]
            families += (Fields(hyperedges.as_int32(by_site, graph.sites)),)
        return LocalTerms(
            families,
            Units.of(fixed.units, self.offset),
            counts_at_zero(fixed, np.r_[:count, count : count + fields.size : q]),
            graph.sites,
            graph.rows,
            None,
            q,
            self.shape,
            False,
            tuple(RowClass(a, b, (groups,) * len(families)) for a, b, groups in graph.buckets),
        )

    def __repr__(self) -> str:
        sites, edges = text.count(self.num_sites, "site"), text.count(len(self.pairs), "edge")
        return f"{self.q}-state Potts model with {sites} and {edges}"
