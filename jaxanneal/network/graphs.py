"""Shortest-path routes through a NetworkX graph."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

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


class Topology:
    """The nodes and links of a graph. A `length` is an edge attribute, or None to count hops."""

    def __init__(self, graph: "Graph") -> None:
        if not hasattr(graph, "is_multigraph"):
            raise TypeError(f"graph must be a NetworkX graph, got {type(graph).__name__}")
        self.graph = graph
        self.nodes, self.links = Names("node", tuple(graph)), Names("link", tuple(graph.edges))
        ends = [[self.nodes.positions[node] for node in edge[:2]] for edge in self.links.labels]
        self.tails, self.heads = np.array(ends, np.int64).reshape(-1, 2).T

    def with_attributes(self, cost: Curve | Formula | None) -> Curve:
        """`cost`, with strings read as edge attributes, and undirected edges named either way."""
        cost = as_curve(quadratic_cost() if cost is None else cost, "cost")
        return Curve(cost.formula, {name: self._resolve(x) for name, x in cost.parameters.items()})

    def shortest_routes(self, demands: Demands, length: str | None) -> tuple[Routing, Names]:
        """One flow for each (source, target) of `demands`, a list or a dict of them."""
        size, lengths = len(self.nodes), self._lengths(length)
        flows, sources, targets = self._ends(demands)
        keys, links = self._shortest_arcs(lengths)
        arcs = sparse.csr_array((lengths[links], np.divmod(keys, size)), (size, size))

        roots, root_of = np.unique(sources, return_inverse=True)
        hop_flows, hop_links = [], []
        at_once = max(1, _TREE_ENTRIES // size)
        for first in range(0, len(roots), at_once):
            batch = roots[first : first + at_once]
            _, parents = sparse.csgraph.dijkstra(arcs, indices=batch, return_predecessors=True)
            walking = np.flatnonzero(root_of // at_once == first // at_once)
            here = targets[walking]
            while walking.size:
                before = parents[root_of[walking] - first, here].astype(np.int64)
                if (before < 0).any():
                    lost = walking[before.argmin()]
                    raise self._no_path(flows[lost], sources[lost], targets[lost])
                hop_flows.append(walking.astype(np.int32))
                hop_links.append(links[np.searchsorted(keys, before * size + here)])
                goes_on = before != sources[walking]
                walking, here = walking[goes_on], before[goes_on]

        flow, link = np.concatenate(hop_flows[::-1]), np.concatenate(hop_links[::-1])
        order, shares = np.argsort(flow, kind="stable"), np.ones(len(flow))
        return Routing(flow[order], link[order], shares, len(flows), len(self.links)), flows

    def candidates(self, demands: Demands, length: str | None, count: int) -> dict[Hashable, list]:
        """For each demand, up to `count` shortest paths without loops, by Yen's algorithm."""
        nodes, links, lengths = self.nodes, self.links, self._lengths(length)
        flows, sources, targets = self._ends(demands)
        # A node in the middle of each link tells parallel links apart.
        size, middles = len(nodes) + len(links), len(nodes) + np.arange(len(links))
        ends = np.array([np.append(self.tails, middles), np.append(middles, self.heads)], np.int32)
        ends = ends if self.graph.is_directed() else np.hstack([ends, ends[::-1]])
        arcs = sparse.csr_array((np.resize(lengths, ends.shape[1]), tuple(ends)), (size, size))

        def route(parents: np.ndarray, here: int) -> list:
            backwards = []
            while (middle := parents[here]) >= 0:
                backwards.append(links.labels[middle - len(nodes)])
                here = parents[middle]
            return backwards[::-1]

        candidates = {}
        for flow, (source, target) in enumerate(np.column_stack([sources, targets]).tolist()):
            _, paths = sparse.csgraph.yen(arcs, source, target, count, return_predecessors=True)
            if not len(paths):
                raise self._no_path(flows[flow], source, target)
            candidates[flows.labels[flow]] = [route(parents, target) for parents in paths]
        return candidates

    def _attribute(self, name: str) -> list:
        """The value of an attribute on every edge."""
        values = [self.graph.edges[edge].get(name) for edge in self.links.labels]
        if None in values:
            raise ValueError(f"{self.links[values.index(None)]} has no attribute {name!r}")
        return values

    def _resolve(self, given: Values) -> Values:
        if isinstance(given, str):
            return self._attribute(given)
        given = frames.rows_by_label("a parameter of the cost", given)
        if not isinstance(given, Mapping) or self.graph.is_directed():
            return given
        listed = {(v, u, *key): (u, v, *key) for u, v, *key in self.links.labels}
        for edge in given:
            if listed.get(edge, edge) != edge and listed[edge] in given:
                raise ValueError(f"link {edge!r} is given in both directions")
        return {listed.get(edge, edge): value for edge, value in given.items()}

    def _lengths(self, length: str | None) -> Array:
        given = 1 if length is None else self._attribute(length)
        return self.links.spread(given, "length", "finite and not negative")

    def _ends(self, demands: Demands) -> tuple[Names, np.ndarray, np.ndarray]:
        """The flows of `demands`, with the positions of their sources and targets."""
        if frames.is_frame(demands):
            raise TypeError(
                "demands must be pairs (source, target): give zip() of those two columns"
            )
        demands = frames.rows_by_label("demands", demands)
        pairs = list(demands.values() if isinstance(demands, Mapping) else demands)
        flows = Names("flow", tuple(demands) if isinstance(demands, Mapping) else range(len(pairs)))
        if not pairs:
            raise ValueError("a network needs at least one flow")
        ends = []
        for position, pair in enumerate(pairs):
            try:
                source, target = pair
                ends.append((self.nodes.positions[source], self.nodes.positions[target]))
            except KeyError as error:
                raise ValueError(f"{flows[position]} names the unknown node {error}") from None
            except (TypeError, ValueError):
                message = f"{flows[position]} must be a pair (source, target), got {pair!r}"
                raise ValueError(message) from None
        sources, targets = np.array(ends).T
        flows.refuse(sources == targets, "the route of {} is empty: its source is its target")
        return flows, sources, targets

    def _shortest_arcs(self, lengths: Array) -> tuple[np.ndarray, np.ndarray]:
        """Sorted keys tail × nodes + head, each with the shortest link that joins the two."""
        keys = self.tails * len(self.nodes) + self.heads
        if not self.graph.is_directed():
            keys = np.concatenate([keys, self.heads * len(self.nodes) + self.tails])
        order = np.argsort(np.resize(lengths, len(keys)), kind="stable")
        keys, shortest = np.unique(keys[order], return_index=True)
        return keys, (order[shortest] % max(len(self.links), 1)).astype(np.int32)

    def _no_path(self, flow: str, source: int, target: int) -> ValueError:
        pair = self.nodes.labels[source], self.nodes.labels[target]
        return ValueError(f"{flow} has no path between the nodes {pair!r}")
