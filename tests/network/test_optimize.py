import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from jaxanneal import network as nw
from jaxanneal.network.routing import Routing
from tests.network.helpers import NETWORKS, kinked, kkt_residual, random_routes, reference_network


@pytest.mark.slow_except("example1", "example2")
@pytest.mark.parametrize("name", NETWORKS)
def test_reference_optimum(name):
    best, known = nw.optimum(reference_network(name)), NETWORKS[name]
    np.testing.assert_allclose(best.rates, known["optimum"], rtol=1e-8)  # A zero must be exact.
    np.testing.assert_allclose(best.loads, known["link_loads"], rtol=1e-8)
    np.testing.assert_allclose(best.prices, known["link_loads"], rtol=1e-8)
    assert best.value == pytest.approx(known["V_optimum"], rel=1e-9)
    assert best.kkt_residual <= 1e-9
    assert best.rates.dtype == best.prices.dtype == np.float64
    assert not jax.enable_x64.value
    np.testing.assert_array_equal(nw.optimum(nw.example(name)).rates, best.rates)


@pytest.mark.slow
@given(
    seed=st.integers(0, 10**6),
    alphas=st.sampled_from([[0], [0.1], [1], [3], [0, 0.5, 1, 2]]),
    exponent=st.sampled_from([1.3, 2, 5, None]),
    unit=st.sampled_from([1e-4, 1, 1e4]),
)
def test_kkt_conditions_hold_on_random_networks(seed, alphas, exponent, unit):
    rng = np.random.default_rng(seed)
    routes, alpha = random_routes(rng, 8, 4), rng.choice(alphas, 8)
    weights, sizes = unit * rng.uniform(0.2, 5, 8), rng.uniform(0.5, 5, 4)
    cost = nw.power_cost(exponent, sizes) if exponent else nw.mm1_cost(sizes)
    best = nw.optimum(nw.Network(routes, nw.alpha_fair_utility(alpha, weights), cost))

    def residual(rates):
        return kkt_residual(
            routes,
            rates,
            lambda x: weights * x**-alpha,
            lambda y: sizes * y ** (exponent - 1) if exponent else sizes / (sizes - y) ** 2,
        )

    assert residual(best.rates) < 2e-9
    assert residual(best.rates * 1.001 + 1e-6) > 1e-6
    assert exponent or (best.loads < sizes).all()


def test_tied_linear_flows_get_the_one_best_load():
    best = nw.optimum(nw.Network([[0], [0], [0], [0]], nw.linear_utility([2, 2, 1, 0])))
    assert best.rates[:2].sum() == pytest.approx(2)
    assert best.rates[2:].tolist() == [0, 0]
    assert best.value == pytest.approx(2)


def test_rates_in_bits_per_second_under_a_barrier():
    # 1/x = c/(c − x)² gives x = c (3 − √5)/2 at any scale.
    for capacity in (1e-6, 1e10):
        best = nw.optimum(nw.Network([[0]], cost=nw.mm1_cost(capacity)))
        assert best.rates[0] == pytest.approx(capacity * (3 - 5**0.5) / 2, rel=1e-8)


@pytest.mark.slow
def test_own_functions_with_parameters_on_a_sparse_network():
    rng = np.random.default_rng(0)
    routes = random_routes(rng, 600, 60)
    weights, capacity = rng.uniform(0.2, 5, 600), rng.uniform(1, 5, 60)
    utility = nw.custom(lambda x, w: w * jnp.log1p(x), w=weights)
    # Past its undeclared pole this cost is finite again, and falsely attractive.
    best = nw.optimum(nw.Network(routes, utility, nw.custom(lambda y, c: y / (c - y), c=capacity)))
    assert (best.loads < capacity).all()
    assert 100 < (best.rates == 0).sum() < 590
    residual = kkt_residual(
        routes, best.rates, lambda x: weights / (1 + x), lambda y: capacity / (capacity - y) ** 2
    )
    assert residual < 2e-9


@pytest.mark.slow
def test_a_changed_global_is_not_served_stale_code():
    weight = [1.0]

    def utility(x):
        return weight[0] * jnp.log(x)

    assert nw.optimum(nw.Network([[0]], utility)).rates == pytest.approx([1])
    weight[0] = 4.0
    assert nw.optimum(nw.Network([[0]], utility)).rates == pytest.approx([2])


@pytest.mark.slow
def test_a_million_flows():
    flows, links = 10**6, 10**4
    rng = np.random.default_rng(0)
    hops = (rng.integers(0, links, (flows, 1)) + np.array([0, 17])) % links
    routes = scipy.sparse.csr_array((np.ones(2 * flows), hops.ravel(), 2 * np.arange(flows + 1)))
    weights = rng.uniform(0.1, 10, flows)
    best = nw.optimum(nw.Network(routes, nw.log_utility(weights)))
    assert kkt_residual(routes, best.rates, lambda x: weights / x, lambda y: y) < 2e-9
    assert best.iterations < 30
    assert "999,980 more" in str(best)


@pytest.mark.slow
def test_without_leaves_flows_out():
    best = nw.optimum(reference_network("example2"), without=[0])
    assert best.rates.tolist() == [0, pytest.approx(2**0.5)]
    assert best.value == pytest.approx(np.log(2) - 1)
    for name in (7, "mail", ("a", "b")):
        network = nw.Network({name: [0], "other": [0]}, nw.log_utility([1, 2]))
        assert nw.optimum(network, without=name).rates.tolist() == best.rates.tolist()


@pytest.mark.parametrize(
    ("utility", "cost"),
    [
        (nw.log_utility(), nw.quadratic_cost([1, 0])),
        (nw.linear_utility([1, 3]), nw.power_cost(1, 2)),
        (nw.alpha_fair_utility(40), nw.quadratic_cost([1, 0])),
    ],
)
def test_an_unbounded_problem_names_its_flow(utility, cost):
    with pytest.raises(ValueError, match="no maximum: flow 'free'"):
        nw.optimum(nw.Network({"paid": [0], "free": [1]}, utility, cost))


@pytest.mark.slow
def test_a_run_that_does_not_converge_is_an_error():
    with pytest.raises(RuntimeError, match=r"flow 'a'.*kinks"):
        nw.optimum(nw.Network({"a": [0]}, kinked))


@pytest.mark.slow
def test_new_weights_compile_nothing(compilations):
    nw.optimum(nw.Network([[0], [0]], nw.log_utility([1, 2])))
    compilations.clear()
    nw.optimum(
        nw.Network([[0], [0]], nw.log_utility([5, 0.1]), nw.quadratic_cost(3)), tolerance=1e-6
    )
    assert not compilations


@pytest.mark.slow
def test_maximize_prices_every_choice_of_routes_under_jit_and_vmap():
    candidates, weights = np.array([[0, 1], [1, 2], [0, 2]]), [1, 2, 5]
    problem = nw.Network([[0], [1], [2]], nw.log_utility(weights), nw.mm1_cost([2, 3, 4])).problem

    def solve(choice):
        links = jnp.asarray(candidates)[jnp.arange(3), choice]
        routing = Routing(jnp.arange(3), links, jnp.ones(3), 3, 3)
        return nw.maximize(dataclasses.replace(problem, routing=routing))

    choices = np.array(list(itertools.product([0, 1], repeat=3)))
    found = jax.jit(jax.vmap(solve))(choices)
    assert found.converged.all()
    assert found.value.dtype == jnp.float32
    for choice, value in zip(choices, found.value, strict=True):
        routes = candidates[np.arange(3), choice][:, None]
        exact = nw.optimum(nw.Network(routes, nw.log_utility(weights), nw.mm1_cost([2, 3, 4])))
        assert value == pytest.approx(exact.value, abs=1e-5)
