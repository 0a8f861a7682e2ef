"""The routes that each flow may take, and the best V of a choice among them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core.pytrees import Array, pytree
from jaxanneal.network.interior_point import follow_central_path
from jaxanneal.network.names import Labels, Names, Values
from jaxanneal.network.optimize import maximize
from jaxanneal.network.problem import Problem
from jaxanneal.network.routes import as_list, by_flow, parse_routes
from jaxanneal.network.routing import Routing

Method = Literal["prices", "interior point", "either"]

_MOST_HOPS = 2**24  # flows × the most candidates × the longest route


class _Candidate(NamedTuple):
    """Stands for a flow in `parse_routes`, so that its errors name the candidate."""

    flow: Hashable
    number: int

    def __repr__(self) -> str:
        return f"{self.flow!r} (candidate {self.number})"


def parse_candidates(
    candidates: Any, flows: Labels | None, links: Labels | None, link_parameters: dict[str, Values]
) -> tuple[np.ndarray, Names, Names]:
    """The positions of the links by (flow, candidate, hop), filled up with −1, and the names."""
    form = "must hold a list of routes for each flow"
    candidates, flow_names = by_flow("candidates", candidates, flows, form)
    routes, places = {}, []
    for flow, given in enumerate(candidates):
        listed = as_list(given, f"the candidates of {flow_names[flow]} must be a list of routes")
        if not listed:
            raise ValueError(f"{flow_names[flow]} has no candidate route")
        for number, route in enumerate(listed):
            routes[_Candidate(flow_names.labels[flow], number)] = route
            places.append((flow, number))
    pool, _, link_names = parse_routes(routes, None, links, link_parameters)
    hop = np.arange(len(pool.flow)) - np.searchsorted(pool.flow, pool.flow)
    index = (*np.array(places)[pool.flow].T, hop)
    shape = [int(part.max()) + 1 for part in index]
    if np.prod(shape, dtype=float) > _MOST_HOPS:
        raise ValueError(
            "{:,} flows × {:,} candidates × {:,} links in a route".format(*shape)
            + f" is above the limit of {_MOST_HOPS:,}"
        )
    hops = np.full(shape, -1, np.int32)
    hops[index] = pool.link
    return hops, flow_names, link_names


def routed(problem: Problem, hops: Array, choice: Array | int) -> Problem:
    """`problem` with flow r on its candidate `choice[r]`."""
    count, _, longest = hops.shape
    links = jnp.asarray(hops)[np.arange(count), choice].ravel()
    flows = np.repeat(np.arange(count, dtype=np.int32), longest)
    shares = (links >= 0).astype(float)
    routing = Routing(flows, jnp.maximum(links, 0), shares, count, problem.routing.num_links)
    return replace(problem, routing=routing)


@pytree
@dataclass(frozen=True, eq=False)
class _Switched(Routing):
    """Sums over all candidates with the idle ones masked, so that a batch shares one matrix."""

    pool: Routing  # candidate c of flow r is its flow number c × flows + r
    is_chosen: jax.Array  # (candidates, flows)

    def loads(self, rates: jax.Array) -> jax.Array:
        return self.pool.loads(jnp.where(self.is_chosen, rates, 0).ravel())

    def along(self, prices: jax.Array) -> jax.Array:
        sums = self.pool.along(prices).reshape(self.is_chosen.shape)
        return sum(jnp.where(self.is_chosen, sums, 0))  # type: ignore[return-value]

    def fastest(self) -> Routing:
        return replace(self, pool=self.pool.fastest())


def _switched(problem: Problem, hops: Array, choice: jax.Array) -> Problem:
    count, most, longest = hops.shape
    size, stacked = problem.routing.num_links, hops.transpose(1, 0, 2).reshape(-1, 1, longest)
    pool = routed(problem, stacked, 0).routing
    is_chosen = jnp.arange(most)[:, None] == choice
    return replace(problem, routing=_Switched(None, None, None, count, size, pool, is_chosen))


def least_energy(
    problem: Problem, hops: Array, choice: jax.Array, tolerance: float | None, method: Method
) -> jax.Array:
    """−max V, or NaN if it was not found."""
    if method == "prices":
        from jaxanneal.network.price_iteration import iterate_prices  # Loads optax.

        best = iterate_prices(_switched(problem, hops, choice), tolerance)
    else:
        search = follow_central_path if method == "interior point" else maximize
        best = search(routed(problem, hops, choice), tolerance)
    return jnp.where(best.converged, -best.value, jnp.nan)


@partial(jax.jit, static_argnames="method")
def least_energies(problem: Problem, hops: Array, choices: Array, method: Method) -> jax.Array:
    return jax.vmap(lambda choice: least_energy(problem, hops, choice, 1e-9, method))(choices)
