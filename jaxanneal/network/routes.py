"""Routes as users give them, to a `Routing` with the names of its flows and links."""

from collections.abc import Collection, Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse

from jaxanneal._core import checks
from jaxanneal.models.inputs import frames
from jaxanneal.network.names import Labels, Names, Values, distinct
from jaxanneal.network.routing import Routing


def parse_routes(
    routes: Any, flows: Labels | None, links: Labels | None, link_parameters: dict[str, Values]
) -> tuple[Routing, Names, Names]:
    """Where `links` is None, the cost's `link_parameters` may tell which links there are."""
    if isinstance(routes, Routing):
        return routes, distinct("flow", flows), distinct("link", links)
    if scipy.sparse.issparse(routes):
        if routes.ndim != 2 or routes.dtype.kind not in "biuf":
            raise TypeError("routes must be a real matrix with a row for each flow")
        flow_names = _counted_names("flow", flows, routes.shape[0])
        link_names = _counted_names("link", links, routes.shape[1])
        if routes.nnz < len(flow_names):  # Before a row index of that length is allocated.
            rows = np.unique(routes.tocoo().row)
            empty = int(np.count_nonzero(rows == np.arange(len(rows))))
            raise ValueError(f"the route of {flow_names[empty]} is empty")
        matrix = scipy.sparse.csr_array(routes, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return _routing(matrix, flow_names, link_names), flow_names, link_names

    form = "must be a list of link lists, a dict or a sparse matrix"
    routes, flow_names = by_flow("routes", routes, flows, form)
    routes = [
        route
        if isinstance(route, list)
        else as_list(route, f"the route of {flow_names[position]} must be a list of links")
        for position, route in enumerate(routes)
    ]
    hops = list(chain.from_iterable(routes))
    starts = np.cumsum([0, *map(len, routes)])
    try:
        used = list(dict.fromkeys(hops))
    except TypeError as error:
        raise TypeError(
            f"links must be named by numbers, strings or tuples ({error}); "
            "for several candidate routes of a flow, use RouteModel"
        ) from None
    link_names = distinct("link", _infer_links(used, link_parameters) if links is None else links)
    for label in used:
        if label != label or label not in link_names.positions:
            owner = flow_names[next(i for i, route in enumerate(routes) if label in route)]
            known = f"the links are {link_names.labels!r:.80}"
            raise ValueError(f"the route of {owner} has the unknown link {label!r}: {known}")
    columns = np.fromiter(map(link_names.positions.__getitem__, hops), np.int32, len(hops))
    shape = len(flow_names), len(link_names)
    matrix = scipy.sparse.csr_array((np.ones(len(hops)), columns, starts), shape)
    routing = _routing(matrix, flow_names, link_names)
    pairs = np.sort(routing.flow.astype(np.int64) * shape[1] + routing.link)
    if (repeats := pairs[1:][np.diff(pairs) == 0]).size:
        flow, link = divmod(repeats[0], shape[1])
        raise ValueError(
            f"the route of {flow_names[flow]} lists {link_names[link]} twice "
            "(a matrix of zeros and ones must be a SciPy sparse matrix)"
        )
    return routing, flow_names, link_names


def by_flow(what: str, given: Any, flows: Labels | None, form: str) -> tuple[list, Names]:
    """An entry for each flow, from a list or a dict, and the names of the flows."""
    given = given if frames.is_frame(given) else frames.rows_by_label(what, given)
    if isinstance(given, Mapping):
        if flows is not None:
            raise ValueError(f"flows cannot be given with a dict of {what}, whose keys name them")
        flows, given = tuple(given), given.values()
    entries = as_list(given, f"{what} {form}")
    return entries, _counted_names("flow", flows, len(entries))


def as_list(items: Any, requirement: str) -> list:
    checks.unmasked("a route", items)
    if isinstance(items, Mapping) or frames.is_frame(items) or not _is_iterable(items):
        raise TypeError(f"{requirement}, got {items!r:.60}")
    if hasattr(items, "dtype"):
        if items.dtype.kind in "bf":
            raise TypeError(f"{requirement}, got an array of {items.dtype}")
        return items.tolist()
    return list(items)


def _is_iterable(value: object) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def _counted_names(noun: str, labels: Labels | None, count: int) -> Names:
    names = distinct(noun, range(count) if labels is None else labels)
    if len(names) != count:
        raise ValueError(f"routes has {count} {noun}s, but {noun}s has {len(names)} names")
    if not count:
        raise ValueError(f"a network needs at least one {noun}")
    return names


def _infer_links(used: list, given: dict[str, Values]) -> Labels:
    def all_integers(labels: Collection) -> bool:
        return all(isinstance(label, Integral) for label in labels)

    parameters = [frames.rows_by_label("a parameter of the cost", x) for x in given.values()]
    for parameter in parameters:
        if isinstance(parameter, Mapping):
            return sorted(parameter) if all_integers(parameter) else list(parameter)
    if not all_integers(used):
        return used
    for parameter in parameters:
        if isinstance(parameter, Collection) and _is_iterable(parameter):
            return range(len(parameter))
    return sorted(map(int, used))


def _routing(matrix: scipy.sparse.csr_array, flows: Names, links: Names) -> Routing:
    lengths = np.diff(matrix.indptr)
    flows.refuse(lengths == 0, "the route of {} is empty")
    flow = np.repeat(np.arange(len(flows), dtype=np.int32), lengths)
    if (bad := ~(np.isfinite(matrix.data) & (matrix.data > 0))).any():
        hop = bad.argmax()
        raise ValueError(
            f"the entry of routes for {flows[flow[hop]]} and {links[matrix.indices[hop]]} must be "
            f"finite and not negative, got {matrix.data[hop]:g}"
        )
    return Routing(flow, matrix.indices.astype(np.int32, copy=False), matrix.data, *matrix.shape)
