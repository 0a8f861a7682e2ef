"""Shortest-path routes through a NetworkX graph."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from jaxanneal._core.pytrees import Array
from jaxanneal.models.inputs import frames
from jaxanneal.network.binding import as_curve
from jaxanneal.network.curves import Curve, Formula, quadratic_cost
from jaxanneal.network.names import Names, Values
from jaxanneal.network.routing import Routing

if TYPE_CHECKING:
    from networkx import Graph as Graph

Demands = Iterable[tuple[Hashable, Hashable]] | Mapping[Any, tuple[Hashable, Hashable]]

_TREE_ENTRIES = 2**22  # of the shortest-path trees that are held at once


def edges_of(graph: "Graph") -> Names:
    if not hasattr(graph, "is_multigraph"):
        raise TypeError(f"graph must be a NetworkX graph, got {type(graph).__name__}")
    return Names("link", tuple(graph.edges))


def attribute(graph: "Graph", links: Names, name: str) -> list:
    """The value of an attribute on every edge."""
    values = [graph.edges[edge].get(name) for edge in links.labels]
    if None in values:
        raise ValueError(f"{links[values.index(None)]} has no attribute {name!r}")
    return values


def with_attributes(cost: Curve | Formula | None, graph: "Graph", links: Names) -> Curve:
    """`cost`, with strings read as edge attributes, and undirected edges named either way round."""
    cost = as_curve(quadratic_cost() if cost is None else cost, "cost")

    def resolve(given: Values) -> Values:
        if isinstance(given, str):
            return attribute(graph, links, given)
        given = frames.rows_by_label("a parameter of the cost", given)
        if not isinstance(given, Mapping) or graph.is_directed():
            return given
        listed = {(v, u, *key): (u, v, *key) for u, v, *key in links.labels}
        resolved = {listed.get(edge, edge): value for edge, value in given.items()}
        if len(resolved) < len(given):
            twice = next(
                edge for edge in given if listed.get(edge, edge) != edge and listed[edge] in given
            )
            raise ValueError(f"link {twice!r} is given in both directions")
        return resolved

    return Curve(cost.formula, {name: resolve(given) for name, given in cost.parameters.items()})


def shortest_routes(
    graph: "Graph", links: Names, demands: Demands, length: str | None
) -> tuple[Routing, Names]:
    """One flow for each (source, target) of `demands`, a list or a dict of them."""
    from scipy.sparse.csgraph import dijkstra

    nodes, lengths = Names("node", tuple(graph)), _lengths(graph, links, length)
    flows, sources, targets = _ends(demands, nodes)
    arc_keys, arc_links = _shortest_arcs(links, nodes, lengths, graph.is_directed())
    size = len(nodes)
    arcs = scipy.sparse.csr_array((lengths[arc_links], np.divmod(arc_keys, size)), (size, size))

    roots, root_of = np.unique(sources, return_inverse=True)
    hop_flows, hop_links = [], []
    at_once = max(1, _TREE_ENTRIES // size)
    for first in range(0, len(roots), at_once):
        _, parents = dijkstra(
            arcs, indices=roots[first : first + at_once], return_predecessors=True
        )
        walking = np.flatnonzero(root_of // at_once == first // at_once)
        here = targets[walking]
        while walking.size:
            before = parents[root_of[walking] - first, here].astype(np.int64)
            if (before < 0).any():
                lost = walking[before.argmin()]
                raise _no_path(flows[lost], nodes, sources[lost], targets[lost])
            hop_flows.append(walking.astype(np.int32))
            hop_links.append(arc_links[np.searchsorted(arc_keys, before * size + here)])
            goes_on = before != sources[walking]
            walking, here = walking[goes_on], before[goes_on]

    flow, link = np.concatenate(hop_flows[::-1]), np.concatenate(hop_links[::-1])
    order = np.argsort(flow, kind="stable")
    return Routing(flow[order], link[order], np.ones(len(flow)), len(flows), len(links)), flows


def candidate_routes(
    graph: "Graph", links: Names, demands: Demands, length: str | None, count: int
) -> dict[Hashable, list[list]]:
    """For each demand, up to `count` shortest paths without loops, by Yen's algorithm."""
    from scipy.sparse.csgraph import yen

    nodes, lengths = Names("node", tuple(graph)), _lengths(graph, links, length)
    flows, sources, targets = _ends(demands, nodes)
    # A node in the middle of each link tells parallel links apart.
    (tails, heads), middles = _link_ends(links, nodes), len(nodes) + np.arange(len(links))
    ends = np.array([np.append(tails, middles), np.append(middles, heads)], np.int32)
    ends = ends if graph.is_directed() else np.hstack([ends, ends[::-1]])
    size = len(nodes) + len(links)
    arcs = scipy.sparse.csr_array((np.resize(lengths, ends.shape[1]), tuple(ends)), (size, size))

    def route(parents: np.ndarray, here: int) -> list:
        backwards = []
        while (middle := parents[here]) >= 0:
            backwards.append(links.labels[middle - len(nodes)])
            here = parents[middle]
        return backwards[::-1]

    candidates = {}
    for flow, (source, target) in enumerate(zip(sources.tolist(), targets.tolist(), strict=True)):
        _, paths = yen(arcs, source, target, count, return_predecessors=True)
        if not len(paths):
            raise _no_path(flows[flow], nodes, source, target)
        candidates[flows.labels[flow]] = [route(parents, target) for parents in paths]
    return candidates


def _no_path(flow: str, nodes: Names, source: int, target: int) -> ValueError:
    pair = nodes.labels[source], nodes.labels[target]
    return ValueError(f"{flow} has no path between the nodes {pair!r}")


def _lengths(graph: "Graph", links: Names, length: str | None) -> Array:
    given = 1 if length is None else attribute(graph, links, length)
    return links.spread(given, "length", "finite and not negative")


def _link_ends(links: Names, nodes: Names) -> np.ndarray:
    ends = [[nodes.positions[node] for node in edge[:2]] for edge in links.labels]
    return np.array(ends, np.int64).reshape(-1, 2).T


def _ends(demands: Demands, nodes: Names) -> tuple[Names, np.ndarray, np.ndarray]:
    """The flows of `demands`, with the positions of their sources and targets."""
    if frames.is_frame(demands):
        raise TypeError("demands must be pairs (source, target): give zip() of those two columns")
    demands = frames.rows_by_label("demands", demands)
    pairs = list(demands.values() if isinstance(demands, Mapping) else demands)
    flows = Names("flow", tuple(demands) if isinstance(demands, Mapping) else range(len(pairs)))
    if not pairs:
        raise ValueError("a network needs at least one flow")
    ends = []
    for position, pair in enumerate(pairs):
        try:
            source, target = pair
            ends.append((nodes.positions[source], nodes.positions[target]))
        except KeyError as error:
            raise ValueError(f"{flows[position]} names the unknown node {error}") from None
        except (TypeError, ValueError):
            message = f"{flows[position]} must be a pair (source, target), got {pair!r}"
            raise ValueError(message) from None
    sources, targets = np.array(ends).T
    flows.refuse(sources == targets, "the route of {} is empty: its source is its target")
    return flows, sources, targets


def _shortest_arcs(
    links: Names, nodes: Names, lengths: Array, is_directed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted keys tail × nodes + head, each with the shortest of the links that join the two."""
    tails, heads = _link_ends(links, nodes)
    keys = tails * len(nodes) + heads
    if not is_directed:
        keys = np.concatenate([keys, heads * len(nodes) + tails])
    order = np.argsort(np.resize(lengths, len(keys)), kind="stable")
    keys, shortest = np.unique(keys[order], return_index=True)
    return keys, (order[shortest] % max(len(links), 1)).astype(np.int32)
