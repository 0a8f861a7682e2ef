"""Terms on any number of sites, laid out in rows."""

from typing import NamedTuple

import numpy as np

from jaxanneal.kernels.common.neighbours import round_up_size
from jaxanneal.models.term_model import Scopes


class Slots(NamedTuple):
    """One slot for each site of each term, row by row."""

    starts: np.ndarray
    others: np.ndarray
    terms: np.ndarray  # (slots,) the term in each
    columns: np.ndarray  # (slots, arity) the place in the term of the row, then of the others


class TermRows(NamedTuple):
    sites: np.ndarray
    rows: np.ndarray
    slots: list[Slots]  # for each array of scopes


def lay_out(scopes: Scopes, colours: np.ndarray) -> TermRows:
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
    return TermRows(sites, rows, slots)
