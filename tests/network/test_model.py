import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
import scipy.sparse

from jaxanneal import network as nw
from jaxanneal.network import graphs

ROUTES = {"a": ["x"], "b": ["x", "y"]}


def test_every_form_of_routes_gives_the_same_value():
    matrix = scipy.sparse.coo_matrix([[1, 0], [1, 1]])
    named = nw.Network(
        ROUTES, nw.log_utility({"b": 2, "a": 1}), nw.quadratic_cost({"y": 3, "x": 1})
    )
    unnamed = [
        nw.Network(routes, nw.log_utility([1, 2]), nw.quadratic_cost([1, 3]))
        for routes in ([[0], [0, 1]], (np.array([0]), {1, 0}), matrix, matrix.astype(bool).tocsc())
    ]
    for network in (named, *unnamed):
        assert network.value([1, 2]) == pytest.approx(2 * np.log(2) - 9 / 2 - 6)
    assert named.route("b") == ["x", "y"]


def test_links_are_sorted_if_integers_and_else_kept_in_order():
    assert nw.Network([[7], [3, 7]]).links == (3, 7)
    assert nw.Network([["z"], [3, "z"]]).links == ("z", 3)


def test_a_network_keeps_its_own_copy_of_its_input():
    weights, matrix = np.array([1.0, 2.0]), scipy.sparse.csr_array([[1.0, 0], [0.5, 1]])
    network = nw.Network(matrix, nw.log_utility(weights))
    weights[:], matrix.data[:] = 9, 9
    assert network.value([1, 2]) == pytest.approx(2 * np.log(2) - 2 - 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"routes": {"a": ["x"], "b": []}}, "route of flow 'b' is empty"),
        ({"routes": scipy.sparse.csr_array([[1, 1], [0, 0]])}, "route of flow 1 is empty"),
        ({"routes": scipy.sparse.coo_array(([1], ([0], [0])), (10**9, 5))}, "flow 1 is empty"),
        ({"routes": scipy.sparse.csr_array([[1, np.nan]])}, "flow 0 and link 1"),
        ({"routes": []}, "at least one flow"),
        ({"routes": {"a": ["x", "x"]}}, "flow 'a' lists link 'x' twice"),
        ({"routes": {"a": [0, np.nan]}}, "flow 'a' has the unknown link nan"),
        ({"links": ["x"]}, "flow 'b' has the unknown link 'y'"),
        ({"links": ["x", "y", "x"]}, "link 'x' is listed twice"),
        ({"cost": nw.mm1_cost({"x": 1})}, "flow 'b' has the unknown link 'y'"),
        ({"routes": [[0], [0, 7]], "cost": nw.quadratic_cost([1, 1])}, "flow 1 .* unknown link 7"),
        ({"gain": [1, 0]}, "gain of flow 'b' must be finite and positive, got 0"),
        ({"gain": {"a": np.nan, "b": 1}}, "gain of flow 'a'"),
        ({"gain": {"a": 1, "b": 1, "c": 1}}, "flow 'c', which is unknown"),
        ({"utility": nw.log_utility([1, np.nan])}, "weight of flow 'b'"),
        ({"utility": nw.log_utility([0, 1])}, "weight of flow 'a' must be positive"),
        ({"utility": nw.alpha_fair_utility([1, -1])}, "alpha of flow 'b'"),
        ({"utility": nw.quadratic_cost()}, "cannot be a utility"),
        ({"cost": nw.quadratic_cost([1, -1])}, "coefficient of link 'y'"),
        ({"cost": nw.power_cost(0.5)}, "exponent of link 'x'"),
        ({"cost": nw.mm1_cost([1, np.nan])}, "capacity of link 'y'"),
        ({"cost": nw.custom(lambda y, c: c * y, c=[1, np.nan])}, "c of link 'y'"),
        ({"utility": nw.custom(lambda x, p: x**p, p=[0.5, 2])}, "flow 'b' is not concave"),
        ({"utility": lambda x: jnp.log(x - 1)}, "flow 'a' has no finite value"),
        ({"utility": lambda x: jnp.log(x).sum()}, "2 values, unsummed"),
        ({"utility": lambda x: jnp.log(x / x.sum())}, "depends on other flows"),
        ({"cost": nw.custom(lambda y, p: y**p, p=[2, 0.5])}, "link 'y' must be convex"),
        ({"cost": lambda y: jax.nn.sigmoid(y - 3)}, "link 'x' must be convex"),
    ],
)
def test_bad_networks_name_the_flow_or_link(arguments, message):
    with pytest.raises(ValueError, match=message):
        nw.Network(**{"routes": ROUTES, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"routes": {"a": "xy"}}, "route of flow 'a' must be a list"),
        ({"routes": [0, 1]}, "route of flow 0 must be a list"),
        ({"routes": np.eye(2)}, "sparse matrix"),
        ({"utility": "log"}, "log_utility"),
        ({"utility": nw.log_utility}, "log_utility"),
        ({"utility": np.log}, "JAX can trace"),
        ({"routes": {"a": [["x"], ["y"]]}}, "use RouteModel"),
        ({"links": "xy"}, "links must be a list of names"),
        ({"gain": "1"}, "gain"),
    ],
)
def test_wrong_types_are_named(arguments, message):
    with pytest.raises(TypeError, match=message):
        nw.Network(**{"routes": ROUTES, **arguments})


@pytest.mark.parametrize(
    ("cost", "pole"),
    [
        (lambda y: y / (3 - y), 3),
        (lambda y: -jnp.log(5 - y), 5),
        (lambda y: (1e9 - y) ** -2, 1e9),
        (jax.nn.softplus, np.inf),
        (lambda y: jnp.sqrt(1 + y**2), np.inf),
    ],
)
def test_the_pole_of_an_own_cost_is_found(cost, pole):
    np.testing.assert_allclose(nw.Network([[0]], cost=cost).problem.capacity, pole, rtol=1e-14)


def test_a_function_of_one_number_is_mapped():
    network = nw.Network(ROUTES, lambda x: jax.lax.cond(x < 1, lambda: x - 1, lambda: jnp.log(x)))
    assert network.value([0.5, 2]) == pytest.approx(-0.5 + np.log(2) - 2.5**2 / 2 - 2)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_graph_routes_are_shortest_paths(kind, monkeypatch):
    monkeypatch.setattr(graphs, "_TREE_ENTRIES", 100)
    rng, graph = np.random.default_rng(0), kind()
    for u, v in [*nx.cycle_graph(20, nx.DiGraph).edges, *rng.integers(0, 20, (60, 2)).tolist()]:
        graph.add_edge(u, v, km=int(rng.integers(0, 9)))
    demands = [(u, v) for u in range(20) for v in range(0, 20, 3) if u != v]
    network = nw.Network.from_graph(graph, demands, length="km")
    for flow, (source, target) in enumerate(demands):
        here = source
        for u, v, *_ in network.route(flow):
            assert here == u or (here == v and not graph.is_directed())
            here = u + v - here
        assert here == target
        km = sum(graph.edges[link]["km"] for link in network.route(flow))
        assert km == nx.shortest_path_length(graph, source, target, "km")


def test_graph_costs_come_from_attributes_or_from_edges_either_way_round():
    graph = nx.Graph([("a", "b", {"capacity": 2}), ("b", "c", {"capacity": 5})])
    for capacities in ("capacity", {("b", "a"): 2, ("b", "c"): 5}):
        network = nw.Network.from_graph(graph, {"f": ("c", "a")}, cost=nw.mm1_cost(capacities))
        assert network.problem.capacity.tolist() == [2, 5]
        assert network.route("f") == [("b", "c"), ("a", "b")]


@pytest.mark.parametrize(
    ("demand", "options", "message"),
    [
        ((0, 3), {}, "flow 'f' has no path"),
        ((0, 0), {}, "flow 'f' is empty"),
        ((0, 9), {}, "flow 'f' names the unknown node 9"),
        ((0, 1, 2), {}, "flow 'f' must be a pair"),
        ((0, 1), {"length": "km"}, r"link \(0, 1\) has no attribute 'km'"),
        ((0, 1), {"cost": nw.mm1_cost({(0, 1): 1, (1, 0): 2})}, "both directions"),
    ],
)
def test_bad_demands_are_named(demand, options, message):
    with pytest.raises(ValueError, match=message):
        nw.Network.from_graph(nx.Graph([(0, 1), (2, 3)]), {"f": demand}, **options)
