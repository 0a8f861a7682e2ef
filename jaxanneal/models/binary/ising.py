"""Ising, QUBO and Max-Cut problems, from the forms that people hold them in."""

import dataclasses
from collections.abc import Hashable, Iterable
from itertools import chain

import numpy as np
import scipy.sparse

from jaxanneal._core import checks
from jaxanneal._core.weights import read_only
from jaxanneal.models.binary.polynomial import Polynomial, has_higher_order, polynomial
from jaxanneal.models.binary.quadratic import BITS, SPINS, Quadratic
from jaxanneal.models.inputs import frames, graphs, terms
from jaxanneal.models.inputs.terms import Couplings


def ising(
    h: object, J: object, offset: float = 0.0, *, order: Iterable[Hashable] | None = None
) -> Quadratic | Polynomial:
    """The Ising model U(s) = offset + Σ h_i s_i + Σ J_ij s_i s_j, with s = ±1.

    Args:
        h: The fields: an array, a dict `{label: value}`, or `None`.
        J: The couplings: a dict `{(u, v): w}` with any hashable labels, a dense or sparse
            matrix, or edges as in `maxcut`. Every entry counts: (i, j) and (j, i) add up, and
            (i, i) adds to the offset.
            A key of three or more labels is a term of higher order, w s_u s_v s_t ….
        offset: A constant added to every energy.
        order: The labels in the order that a sweep must visit them. By default the graph is
            coloured and swept class by class.
    """
    h = frames.rows_by_label("h", h)
    J = J if frames.is_frame(J) else frames.rows_by_label("J", J)
    if has_higher_order(J):
        return polynomial(h, J, offset, order)
    J, singles, constant = terms.split_short_keys("J", J)
    if h is None or terms.is_dict(h):
        fields = terms.dict_values("h", h or {})
        couplings = terms.read_couplings("J", J, chain(h or (), singles))
        linear = np.zeros(len(couplings.labels))
        if h:
            linear[terms.positions("h", h, couplings.labels)] = fields
    else:
        linear = terms.field_vector(h)
        couplings = terms.read_couplings("J", J, chain(range(len(linear)), singles))
        if not len(linear):
            linear = np.zeros(len(couplings.labels))
        elif (size := len(couplings.labels)) != len(linear):
            strangers = [label for label in couplings.labels if label not in range(len(linear))]
            named = strangers and (frames.is_frame(J) or getattr(J, "ndim", 0) != 2)
            found = f"names {strangers[0]!r}" if named else f"is {size}×{size}"
            raise ValueError(f"h has the sites 0 to {len(linear) - 1}, but J {found}")
    if singles:
        linear[terms.positions("J", singles, couplings.labels)] += list(singles.values())
    offset = checks.number("offset", offset) + constant
    return from_couplings(couplings, SPINS, linear, offset, order)


def qubo(Q: object, offset: float = 0.0, *, order: Iterable[Hashable] | None = None) -> Quadratic:
    """The binary problem U(x) = offset + Σ Q_ij x_i x_j, with x in {0, 1}.

    `Q` is a dict `{(u, v): w}`, in which `(u,)` is a linear term and `()` a constant, a dense or
    sparse matrix, or edges as in `maxcut`. Every entry counts, on either side of the diagonal.
    `order` is as in `ising`.
    """
    Q, singles, constant = terms.split_short_keys("Q", Q)
    couplings = terms.read_couplings("Q", Q, singles)
    linear = np.zeros(len(couplings.labels))
    if singles:
        linear[terms.positions("Q", singles, couplings.labels)] = list(singles.values())
    offset = checks.number("offset", offset) + constant
    return from_couplings(couplings, BITS, linear, offset, order)


def maxcut(graph: object) -> Quadratic:
    """Max-Cut as the Ising model U(s) = Σ w_ij s_i s_j; `model.objective(s)` is the cut.

    `graph` is a symmetric or triangular adjacency matrix (each edge counts once), a dict
    `{(u, v): w}`, or edges: a list of tuples `(u, v)` or `(u, v, w)`, a DataFrame with the columns
    source, target and weight, or a NetworkX or rustworkx graph. An edge without a weight weighs 1.
    """
    if edges := graphs.edges_of("graph", graph, has_diagonal=False):
        return cut_of(terms.of_edges("graph", edges))
    couplings = terms.read_couplings("graph", graph)
    is_list = terms.is_dict(graph) or getattr(graph, "ndim", 2) == 1  # or a Series
    return cut_of(couplings if is_list else one_triangle(couplings))


def one_triangle(couplings: Couplings) -> Couplings:
    """The edges of a symmetric or triangular adjacency matrix, each once."""
    labels, pairs, weights = couplings
    matrix = scipy.sparse.csr_array((weights, pairs.T), shape=(len(labels),) * 2)
    upper, lower = scipy.sparse.triu(matrix, 1), scipy.sparse.tril(matrix, -1).T
    if not upper.count_nonzero() or not lower.count_nonzero():
        return couplings
    # Matrices computed in floating point are often symmetric only to rounding.
    mismatch = (abs(upper - lower) > 1e-6 * (abs(upper) + abs(lower))).tocoo()
    if mismatch.nnz:
        i, j = mismatch.row[0], mismatch.col[0]
        u, v = labels[i], labels[j]
        raise ValueError(
            f"graph must be symmetric or triangular, but entry ({u}, {v}) is {matrix[i, j]:g} "
            f"and entry ({v}, {u}) is {matrix[j, i]:g}"
        )
    return Couplings(labels, pairs, weights / 2)


def cut_of(edges: Couplings) -> Quadratic:
    """The Max-Cut problem of a list of edges. Loops are never cut, so they are left out."""
    weights = np.where(edges.pairs[:, 0] == edges.pairs[:, 1], 0.0, edges.weights)
    model = from_couplings(edges._replace(weights=weights), SPINS)
    half_total = float(model.weights.sum()) / 2
    return dataclasses.replace(
        model, objective_name="cut", objective_scale=-0.5, objective_offset=half_total
    )


def from_couplings(
    couplings: Couplings,
    values: tuple[int, int],
    linear: np.ndarray | None = None,
    offset: float = 0.0,
    order: Iterable[Hashable] | None = None,
) -> Quadratic:
    """The model of finite entries that may repeat and lie on the diagonal."""
    labels, offset = couplings.labels, checks.number("offset", offset)
    linear = np.zeros(len(labels)) if linear is None else linear
    checks.total_weight(offset, linear, couplings.weights)
    pairs, weights, diagonal = terms.merge_pairs(len(labels), couplings.pairs, couplings.weights)
    if values == SPINS:
        offset += float(diagonal.sum())
    else:
        linear = linear + diagonal
    pinned = terms.read_order(order, labels)
    return Quadratic(
        read_only(linear), pairs, weights, offset, values, labels, linear.shape, pinned
    )
