"""Edges as Python objects hold them: graphs of NetworkX and rustworkx, and lists of tuples."""

import numbers
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, MappingView, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from jaxanneal._core import checks
from jaxanneal.models.inputs import columns, frames


class Edges(NamedTuple):
    nodes: Iterable[Hashable]  # those that are known without an edge
    rows: list[tuple]  # (u, v, weight)
    weighted: bool  # or else some have no weight, and weigh 1


def edges_of(name: str, given: object, has_diagonal: bool) -> Edges | None:
    """The edges that `given` lists, or None if it is a matrix or a dict."""
    rustworkx = sys.modules.get("rustworkx")
    if rustworkx and isinstance(given, rustworkx.PyGraph | rustworkx.PyDiGraph):
        held = given.nodes()
        are_names = all(isinstance(node, str | numbers.Integral) for node in held)
        nodes = held if are_names and len({*held}) == len(held) else given.node_indices()
        label = dict(zip(given.node_indices(), nodes, strict=True))
        rows = [(label[u], label[v], data) for u, v, data in given.weighted_edge_list()]
        return _edges(name, nodes, [(u, v, {} if data is None else data) for u, v, data in rows])
    if hasattr(given, "nodes") and hasattr(given, "edges"):
        return _edges(name, given.nodes, given.edges(data=True))
    if frames.is_frame(given):
        listed = frames.edge_rows(name, given)
    elif isinstance(given, list | tuple | Set | Iterator | MappingView) or _is_view(given):
        listed = _tuples(name, given, has_diagonal)
    else:
        return None
    if listed is None:
        return None
    return _edges(name, (), ((_node(name, u), _node(name, v), *rest) for u, v, *rest in listed))


def could_be_edges(rows: np.ndarray) -> bool:
    """Whether the first two columns could number nodes."""
    ends = rows[:, :2]
    return bool(((ends >= 0) & (ends < 2**53) & (ends == np.floor(ends))).all())


def _is_view(given: object) -> bool:
    return type(given).__module__.startswith(("networkx", "rustworkx"))


def _tuples(name: str, given: Any, has_diagonal: bool) -> list | None:
    """Rows that are tuples are edges, unless two or three of them could be a matrix."""
    if type(given).__name__.endswith("EdgeView"):  # of NetworkX: it lists keys, and no weights
        given = given(data=True)
    is_sequence = isinstance(given, list | tuple)
    rows = sorted(given, key=repr) if isinstance(given, set | frozenset) else list(given)
    if not is_sequence:
        checks.unmasked(name, rows)
        rows = [row.tolist() if isinstance(row, np.ndarray) else row for row in rows]
    widths = {len(row) if isinstance(row, list | tuple) else 0 for row in rows}
    are_tuples = all(isinstance(row, tuple) for row in rows)
    is_small_square = is_sequence and widths == {len(rows)} <= {2, 3}
    if is_small_square and all(isinstance(entry, numbers.Real) for row in rows for entry in row):
        matrix = np.array(rows, float)
        has_loops = not has_diagonal and matrix.diagonal().any()
        if not could_be_edges(matrix) or not (are_tuples or has_loops):
            return None
        if not (are_tuples and has_loops):
            raise ValueError(
                f"the {len(rows)} rows of {name} could be a matrix or edges: "
                "give np.array(rows) for a matrix, or iter(rows) for edges"
            )
    if widths == {2} and all(isinstance(u, tuple) and isinstance(v, numbers.Real) for u, v in rows):
        raise ValueError(f"{name} looks like the items of a dict: give dict(rows)")
    if widths in ({2}, {3}) and (are_tuples or not is_sequence):
        return rows
    if rows and (not is_sequence or (are_tuples and widths == {2, 3})):
        raise ValueError(f"the edges of {name} must be all (u, v), or all (u, v, weight)")
    return None if is_sequence else rows


def _node(name: str, label: Hashable) -> Hashable:
    """Arrays and data frames hold the node 12 as 12.0, beside weights that have fractions."""
    if not isinstance(label, float):
        return label
    if not label.is_integer():
        raise ValueError(f"{name} has {label} where a node should stand in (u, v, weight)")
    return int(label)


def _edges(name: str, nodes: Iterable[Hashable], listed: Iterable[Sequence]) -> Edges:
    """Each edge with its weight, which it gives as a number or among its attributes."""
    rows, weighted = [], True
    for u, v, *rest in listed:
        weight = rest[0] if rest else {}
        if isinstance(weight, Mapping):
            if "weight" not in weight:
                _check_attributes(name, weight)
                weighted = False
            weight = weight.get("weight", 1)
        rows.append((u, v, weight))
    return Edges(nodes, rows, weighted)


def _check_attributes(name: str, attributes: Iterable[Hashable]) -> None:
    for key in attributes:
        if columns.bare(key) in columns.WEIGHT_NAMES:
            raise ValueError(
                f"an edge of {name} has {checks.describe(key)} and no 'weight': "
                f"give the edges (u, v, weight), as in graph.edges(data={key!r})"
            )
