import itertools
import json

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal import network as nw
from jaxanneal.network import route_model
from jaxanneal.network.route_choice import _descend
from tests.network.helpers import kinked

# Every small model has these shapes, and every choice four hops, so that all share compiled code.
CANDIDATES = {
    "a": [["x"], ["y"], ["z"]],
    "b": [["x", "y"], ["y", "z"]],
    "c": [["z"], ["x"]],
}
CHOICES = np.array(list(itertools.product(range(3), range(2), range(2))))


def small(weights=(1, 2, 5), coefficients=(1, 2, 3)):
    return nw.RouteModel(CANDIDATES, nw.log_utility(weights), nw.quadratic_cost(coefficients))


def enumerated(model):
    """max V of every choice, from networks that are built without the model."""
    networks = (
        nw.Network(
            [own[number] for own, number in zip(CANDIDATES.values(), choice, strict=True)],
            model.utility,
            model.cost,
            links=["x", "y", "z"],
        )
        for choice in CHOICES
    )
    return np.array([nw.optimum(network).value for network in networks])


def parallel_links():
    """18 flows that each pick one of 2 links, and one that cannot: too many choices to try."""
    rng = np.random.default_rng(0)
    weights, costs = rng.uniform(1, 9, 19), rng.uniform(1, 2, 9)
    options = np.array([rng.choice(9, 2, replace=False) for _ in weights])
    candidates = [*options[:18, :, None], options[18, :1, None]]
    model = nw.RouteModel(candidates, nw.log_utility(weights), nw.quadratic_cost(costs))

    def value(states):
        # A link of weight W in all has the load √(W/c), and its flows the rates w/√(cW).
        first, second = np.eye(9)[options.T] * weights[:, None]
        totals = (1 - states) @ first + states @ second
        own = weights @ np.log(weights) - weights.sum() / 2
        return own - (totals * np.log(np.maximum(totals, 1e-300) * costs)).sum(-1) / 2

    return model, value


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6))
def test_the_enumerated_best_is_found(seed):
    model = small(*10 ** np.random.default_rng(seed).uniform(-2, 2, (2, 3)))
    values, choice = enumerated(model), nw.choose_routes(model)
    np.testing.assert_allclose(model.energy(CHOICES), -values, rtol=1e-11)
    best = CHOICES[values.argmax()]
    assert choice.routes == {flow: CANDIDATES[flow][n] for flow, n in zip("abc", best, strict=True)}
    assert choice.optimum.value == pytest.approx(values.max(), rel=1e-12)
    assert choice.optimal


def test_a_tie_in_float32_is_settled_in_float64():
    # With equal links x and z, a choice and its mirror image tie.
    up, down = (small(coefficients=[1 + tilt, 2, 1]) for tilt in (1e-10, -1e-10))
    assert np.diff(np.sort(enumerated(up))[-2:]) < 1e-8
    choices = [nw.choose_routes(model).state.tolist() for model in (up, down)]
    assert choices == [CHOICES[enumerated(model).argmax()].tolist() for model in (up, down)]
    assert choices[0] != choices[1]
    assert not jax.enable_x64.value


@pytest.mark.slow
def test_annealing_finds_the_best_of_too_many_choices():
    model, value = parallel_links()
    every = np.arange(2**18)[:, None] >> np.arange(19) & 1
    choice = nw.choose_routes(model, seed=1)
    assert (choice.optimal, choice.num_sweeps, choice.seed) == (False, 40, 1)
    assert choice.value == pytest.approx(value(choice.state), rel=1e-12)
    best = value(every).max()
    assert choice.value == pytest.approx(best, rel=1e-12)
    alone = -_descend(model, every[0], 1)[1]
    assert value(every[0]) < alone < best - 1e-6, "single moves would pass without annealing"


@pytest.mark.slow
def test_two_flows_swap_where_neither_gains_alone():
    model, value = parallel_links()
    starts = np.random.default_rng(0).integers(0, model.sizes, (5, 19))
    stuck = [_descend(model, start, 1)[0] for start in starts]
    freed = np.array([_descend(model, state, 2)[0] for state in stuck])
    assert (value(freed) > value(np.array(stuck)) + 1e-6).any()
    flips = np.eye(19, dtype=int)[:18]
    assert (value(freed) + 1e-12 >= value(freed[:, None, None] ^ flips ^ flips[:, None]).T).all()


@pytest.mark.slow
def test_chains_in_float32_see_the_energy():
    model, value = parallel_links()
    states = np.random.default_rng(0).integers(0, model.sizes, (8, 19))
    energies = jax.jit(lambda model, states: model.energy(states))(model, states)
    assert energies.dtype == jnp.float32
    np.testing.assert_allclose(energies, -value(states), rtol=1e-5)


def test_the_model_samples_the_gibbs_measure_and_solves():
    model = small()
    values = enumerated(model)
    run = ja.gamma_sweep(
        model, [0.5], num_chains=256, num_steps=400, schedule=lambda gamma, n: gamma, seed=0
    )

    def miss(beta):
        exact = -np.average(values, weights=np.exp(beta * values))
        return abs(run.mean[0, -1] - exact) / run.mean_error[0, -1]

    assert miss(0.5) < 4 < 8 < miss(0.55)
    assert list(ja.solve(model).sample) == ["a", "b", "c"]
    changes = [np.ptp(values.reshape(3, 2, 2), axis).max() for axis in range(3)]
    assert ja.constants(model).delta == pytest.approx(max(changes))


def test_a_failed_search_is_made_again_by_other_methods(monkeypatch):
    model, attempt, tried = small(), route_model.least_energies, []

    def failing(problem, hops, choices, method):
        tried.append(method)
        return np.where(choices[:, 0] == 1, np.nan, attempt(problem, hops, choices, "prices"))

    monkeypatch.setattr(route_model, "least_energies", failing)
    np.testing.assert_allclose(model.energy(CHOICES), -enumerated(model), rtol=1e-11)
    assert tried == ["prices", "interior point"]


@pytest.mark.slow
def test_a_value_that_has_not_converged_is_never_an_energy():
    model = nw.RouteModel({"a": [[0], [0]]}, kinked)
    with pytest.raises(RuntimeError, match=r"flow 'a'.*kinks"):
        nw.choose_routes(model)


def test_a_free_candidate_is_named():
    with pytest.raises(ValueError, match=r"no maximum: flow 'a' .* its candidate 1"):
        nw.choose_routes(small(coefficients=[1, 0, 1]))


@pytest.mark.parametrize(
    ("candidates", "error", "message"),
    [
        ({"a": []}, ValueError, "flow 'a' has no candidate"),
        ({"a": [["x"], []]}, ValueError, r"flow 'a' \(candidate 1\) is empty"),
        ({"a": [["x"], ["q"]]}, ValueError, r"flow 'a' \(candidate 1\) has the unknown link 'q'"),
        ({"a": ["x", "y"]}, TypeError, r"flow 'a' \(candidate 0\) must be a list of links"),
        ({"a": "x"}, TypeError, "candidates of flow 'a' must be a list of routes"),
        ({}, ValueError, "at least one flow"),
    ],
)
def test_bad_candidates_are_named(candidates, error, message):
    with pytest.raises(error, match=message):
        nw.RouteModel(candidates, links=["x", "y"])


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_graph_candidates_are_the_shortest_paths(kind):
    rng, graph = np.random.default_rng(0), kind()
    for u, v in [*nx.cycle_graph(7, nx.DiGraph).edges, *rng.integers(0, 7, (9, 2)).tolist()]:
        graph.add_edge(u, v, km=int(rng.integers(0, 9)))
    demands = list(itertools.permutations(range(7), 2))
    model = nw.RouteModel.from_graph(graph, demands, k=4, length="km")

    def km(route):
        return sum(graph.edges[link]["km"] for link in route)

    for demand, candidates in zip(demands, model.candidates, strict=True):
        paths = list(nx.all_simple_edge_paths(graph, *demand))
        assert list(map(km, candidates)) == sorted(map(km, paths))[:4]
        assert len(set(map(tuple, candidates))) == len(candidates)
        nodes = [[set(link[:2]) for link in path] for path in paths]
        assert all([set(link[:2]) for link in route] in nodes for route in candidates)
    with pytest.raises(ValueError, match="flow 'f' has no path"):
        nw.RouteModel.from_graph(kind([(0, 1), (2, 3)]), {"f": (0, 3)})


def test_the_command_chooses_prints_and_saves(command, tmp_path):
    flows = {**CANDIDATES, "c": {"routes": CANDIDATES["c"], "weight": 5}}
    links = {link: {"coefficient": c} for c, link in enumerate("xyz", 1)}
    (path := tmp_path / "net.json").write_text(json.dumps({"flows": flows, "links": links}))
    known = nw.choose_routes(small([1, 1, 5]))
    status, out, err = command("network", path, "--json", "--out", tmp_path / "choice.npz")
    assert (status, err) == (0, "")
    printed, loaded = json.loads(out), ja.load(tmp_path / "choice.npz")
    assert printed["routes"] == loaded.routes == known.routes
    assert printed["rates"] == loaded.optimum.rates.tolist() == known.optimum.rates.tolist()
    assert command("network", path)[1] == f"{loaded}\n"
    assert ", ".join(known.routes["b"]) in str(loaded)
    assert nw.choose_routes(loaded.model).routes == known.routes
    assert nw.read(path).network.route("b") == known.routes["b"]
