"""Terms on any number of sites: their colouring, their rows, and their two families."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.common.fixed_point import FixedPoint, to_fixed_point
from jaxanneal.kernels.common.neighbours import find_buckets, round_up_size
from jaxanneal.kernels.local.terms import Costs, RowClass, Slotted, at
from jaxanneal.models import colouring
from jaxanneal.models.inputs import terms

Scopes = Sequence[np.ndarray]  # each (terms, arity): the distinct sites of each term


@pytree
@dataclass(frozen=True)
class Parities(Slotted):
    """A weight that counts where an odd number of binary sites are 1."""

    weights: tuple[Any, ...]  # per limb, (slots,)

    def slot_costs(self, slot: Any, others: list[jax.Array], candidates: Sequence[Any]) -> Costs:
        weights = [at(limb, slot) for limb in self.weights]
        return [[w * ((sum(others) + c) & 1).astype(w.dtype) for w in weights] for c in candidates]


@pytree
@dataclass(frozen=True)
class Lookups(Slotted):
    """A table for each term, with an entry for each choice of its sites' values."""

    bases: Any  # (slots,) where the term's table begins
    strides: Any  # (slots, 1 + width) of the row itself, then of the others
    entries: tuple[Any, ...]  # per limb

    def slot_costs(self, slot: Any, others: list[jax.Array], candidates: Sequence[Any]) -> Costs:
        own, *strides = at(self.strides, slot)
        index = at(self.bases, slot) + sum(s * x for s, x in zip(strides, others, strict=True))
        return [[at(limb, index + own * c) for limb in self.entries] for c in candidates]


class Slots(NamedTuple):
    """One slot for each site of each term, row by row."""

    starts: np.ndarray
    others: np.ndarray
    terms: np.ndarray  # (slots,) the term in each
    columns: np.ndarray  # (slots, arity) the place in the term of the row, then of the others


class Layout(NamedTuple):
    sites: np.ndarray
    rows: np.ndarray
    slots: list[Slots]  # for each array of scopes
    classes: tuple[RowClass, ...]


def lay_out(scopes: Scopes, colours: np.ndarray) -> Layout:
    """The rows of the terms, in the order of `colours`."""
    degrees = np.array([np.bincount(scope.ravel(), minlength=len(colours)) for scope in scopes])
    sites = np.lexsort((degrees.sum(0), colours)).astype(np.uint32)
    rows, degrees = sites.argsort().astype(np.uint32), degrees[:, sites]
    slots = []
    for scope, lengths in zip(scopes, degrees, strict=True):
        arity, by_row = scope.shape[1], rows[scope].ravel().argsort(kind="stable")
        term, column = np.divmod(np.resize(by_row, round_up_size(len(by_row))), arity)
        columns = (column[:, None] + np.arange(arity)) % arity
        starts = np.append(0, lengths.cumsum()).astype(np.uint32)
        others = rows[scope[term[:, None], columns[:, 1:]]]
        slots.append(Slots(starts, others, term, columns))
    classes = tuple(
        RowClass(start, stop, tuple(degrees[:, start:stop].max(1).tolist()))
        for start, stop, _ in find_buckets(colours[sites], degrees.sum(0))
    )
    return Layout(sites, rows, slots, classes)


def colour(num_sites: int, scopes: Scopes, order: np.ndarray | None) -> np.ndarray:
    """Classes in which no two sites share a term, and which keep `order` if there is one."""
    joined = [
        scope[:, list(itertools.combinations(range(scope.shape[1]), 2))].reshape(-1, 2)
        for scope in scopes
    ]
    pairs = np.concatenate([np.zeros((0, 2), np.int32), *joined])
    pairs = terms.merge_pairs(num_sites, pairs, np.ones(len(pairs)))[0]
    return colouring.colour(num_sites, pairs, order)


def site_sums(num_sites: int, scopes: Scopes, by_term: np.ndarray) -> np.ndarray:
    """For each site, the sum over its terms; `by_term` runs through all of `scopes`."""
    arities = np.repeat([scope.shape[1] for scope in scopes], list(map(len, scopes)))
    sites = np.concatenate([scope.ravel() for scope in scopes])
    return np.bincount(sites, np.repeat(by_term, arities), num_sites)


def fixed_terms(
    num_sites: int, scopes: Scopes, weights: np.ndarray, by_term: Callable[[Any], Any] = np.asarray
) -> FixedPoint:
    """`weights` as integers; `by_term` turns their magnitudes into the largest of each term."""

    def reach(magnitudes: np.ndarray) -> float:
        largest = by_term(magnitudes)
        # The whole energy has two digits to fit in.
        return max(site_sums(num_sites, scopes, largest).max(initial=0), largest.sum() / 2**22)

    return to_fixed_point(weights, reach)


def as_int32(limbs: Sequence[np.ndarray], chosen: Any) -> tuple[np.ndarray, ...]:
    """The chosen entries of each limb."""
    return tuple(limb[chosen].astype(jnp.int32) for limb in limbs)
