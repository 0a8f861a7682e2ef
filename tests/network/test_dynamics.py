import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
from hypothesis import given
from hypothesis import strategies as st

from jaxanneal import network as nw
from jaxanneal.network import equation, rosenbrock
from tests.network.helpers import NETWORKS, random_routes, reference_network

POINTS = 200


def simulate(network, start, times, **options):
    """Always records at `POINTS` times, so that the tests share compiled code."""
    padded = np.pad(np.asarray(times, float), (0, POINTS - len(times)), "edge")
    return nw.simulate(network, start, padded, **options)


@pytest.mark.slow_except("example2_alone")
@pytest.mark.parametrize("name", NETWORKS)
def test_reference_trajectories(name):
    for known in NETWORKS[name]["trajectories"]:
        run = simulate(reference_network(name), known["x"][0], known["t"], gain=known["gains"])
        count = len(known["t"])
        np.testing.assert_allclose(run.rates[:count], known["x"], rtol=3e-7)
        size = np.abs(known["V"]).max()  # V passes through zero as a difference of large terms.
        np.testing.assert_allclose(run.lyapunov[:count], known["V"], rtol=0, atol=1e-7 * size)
        assert run.rates.dtype == run.lyapunov.dtype == np.float64


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "directions"),
    [("example2", [1, -1]), ("example3", [1, -1, 1]), ("chain4", [1, -1, 1, -1])],
)
def test_the_first_flow_reverses_once_for_each_slower_flow(name, directions):
    first = simulate(nw.example(name), 0.01, np.geomspace(1e-3, 1e9, POINTS)).rates[:, 0]
    moves = np.diff(first)
    signs = np.sign(moves[abs(moves) > 1e-6])
    assert signs[np.append(True, signs[1:] != signs[:-1])].tolist() == directions
    assert first.max() > 0.88 > 1.05 * first[-1]
    if name == "example3":
        assert first[first.argmax() :].min() == pytest.approx(0.687, abs=1e-3)


@pytest.mark.parametrize("gain", [1e-6, 1, 1e6])
def test_log_utility_from_zero(gain):
    times = np.append(0, np.geomspace(1e-9, 1e3, POINTS - 1)) / gain
    run = simulate(reference_network("example2_alone"), 0, times, gain=gain)
    exact = np.sqrt(-np.expm1(-2 * gain * times))
    np.testing.assert_allclose(run.rates[:, 0], exact, rtol=1e-6)
    assert (run.lyapunov[0], run.lyapunov_rate[0]) == (-np.inf, np.inf)
    rise = gain * (1 / exact[1:] - exact[1:]) ** 2
    np.testing.assert_allclose(run.lyapunov_rate[1:], rise, rtol=1e-4, atol=1e-10 * gain)


@pytest.mark.slow
@pytest.mark.parametrize("coefficient", [0, 1e-20])
def test_flows_far_below_their_optimum_or_without_one(coefficient):
    times, cost = np.geomspace(1e-12, 1e3, POINTS), nw.power_cost(2, coefficient)
    routes = random_routes(np.random.default_rng(0), 8, 4)  # The shapes of the property test.
    for alpha in (0, 0.3, 1, 8, 30):
        run = simulate(nw.Network(routes, nw.alpha_fair_utility(alpha), cost), 0, times)
        exact = ((1 + alpha) * times) ** (1 / (1 + alpha))
        np.testing.assert_allclose(run.rates, np.tile(exact[:, None], 8), rtol=1e-6)


@pytest.mark.slow
def test_a_resting_flow_wakes_when_the_price_falls():
    # Flow 0 falls as 1 + 3 exp(−t), and flow 1 rests at zero until that price is down to 2.
    network = nw.Network([[0], [0]], nw.linear_utility([1, 2]))
    times = np.linspace(0, 2, POINTS)
    run = simulate(network, [4, 0], times)
    late = np.maximum(times - np.log(3), 0)
    np.testing.assert_allclose(run.rates[:, 1], late / 2 + np.expm1(-2 * late) / 4, atol=1e-7)
    assert (run.rates[late == 0, 1] == 0).all()
    np.testing.assert_allclose(
        run.lyapunov_rate[late == 0], 9 * np.exp(-2 * times[late == 0]), 1e-6
    )


@pytest.mark.slow
def test_a_fast_flow_hits_zero_late():
    # Flow 0 keeps the load at 1 until, at t = 1e9, flow 1 has taken all of it.
    network = nw.Network([[0], [0]], nw.linear_utility([1, 2]), gain=[1e6, 1e-9])
    run = simulate(network, [1, 0], [5e8, 2e9, 1e12])
    np.testing.assert_allclose(run.rates[:3], [[0.5, 0.5], [0, 2 - np.exp(-1)], [0, 2]], rtol=1e-6)


@pytest.mark.slow
@given(
    seed=st.integers(0, 10**6),
    alphas=st.sampled_from([[0], [0.2], [1], [4], [0, 0.5, 1, 2]]),
    exponent=st.sampled_from([1.5, 2, 4, None]),
    start=st.sampled_from([0, 0.1, 10]),
)
def test_v_never_falls_and_the_dynamics_end_at_the_optimum(seed, alphas, exponent, start):
    rng = np.random.default_rng(seed)
    alpha, sizes = rng.choice(alphas, 8), rng.uniform(2, 10, 4)
    network = nw.Network(
        random_routes(rng, 8, 4),
        nw.alpha_fair_utility(alpha, rng.uniform(0.2, 5, 8)),
        nw.power_cost(exponent, sizes) if exponent else nw.mm1_cost(sizes),
        gain=10 ** rng.uniform(-4, 4, 8),
    )
    run = simulate(network, start * rng.random(8), np.geomspace(1e-6, 1e11, POINTS))
    best = nw.optimum(network)
    assert (run.rates >= 0).all()
    assert (run.lyapunov_rate >= 0).all()
    assert (np.diff(run.lyapunov) >= -1e-8 * (1 + abs(run.lyapunov[1:]))).all()
    assert run.lyapunov[-1] == pytest.approx(best.value, rel=1e-8, abs=1e-8)
    np.testing.assert_allclose(run.loads[-1], best.loads, atol=1e-6)
    np.testing.assert_allclose(run.rates[-1, alpha > 0], best.rates[alpha > 0], atol=1e-6)


def barrier(loads):
    return -jnp.log(2 - loads)


def overloaded(**options):
    network = nw.Network([[0], [0]], cost=barrier, gain=[1, 3])
    return simulate(network, [2, 4], [0, 1e-12, 100], max_steps=500, **options)


@pytest.mark.slow
def test_an_overload_is_shed_at_once_in_proportion_to_the_gains():
    run = overloaded()
    assert (run.lyapunov[0], run.prices[0, 0]) == (-np.inf, np.inf)
    np.testing.assert_allclose(run.rates[:3], [[2, 4], [1, 1], [2 / 3, 2 / 3]], rtol=1e-5)
    assert np.isfinite(run.lyapunov[1:]).all()


@pytest.mark.slow
def test_a_sparse_stiff_network_agrees_with_scipy():
    rng = np.random.default_rng(0)
    routes = random_routes(rng, 330, 100)
    weights, gains = rng.uniform(0.5, 2, 330), 10 ** rng.uniform(-6, 0, 330)
    times, coupling = np.geomspace(0.01, 1e7, 10), (routes @ routes.T).toarray()
    run = nw.simulate(nw.Network(routes, nw.log_utility(weights), gain=gains), 0.1, times)
    exact = scipy.integrate.solve_ivp(
        lambda _, x: gains * (weights / x - coupling @ x),
        (0, times[-1]),
        np.full(330, 0.1),
        "LSODA",
        times,
        jac=lambda _, x: -gains[:, None] * (np.diag(weights / x**2) + coupling),
        rtol=1e-9,
        atol=1e-12,
    )
    np.testing.assert_allclose(run.rates, exact.y.T, rtol=3e-6)


@pytest.mark.slow
def test_batches_by_leading_axes_and_by_vmap():
    network, times = reference_network("example2_alone"), np.array([0, 0.01, 1, 10])
    gains, starts = np.array([[0.001], [1], [1000]]), np.array([[[0.0]], [[3.0]]])
    exact = np.sqrt(1 + (starts**2 - 1) * np.exp(-2 * gains * times))

    batch = nw.simulate(network, starts, times, gain=gains)
    np.testing.assert_allclose(batch.rates[..., 0], exact, rtol=1e-6)
    assert batch.lyapunov.shape == (2, 3, 4)

    def one(start, gain):
        return nw.simulate(nw.Network([[0]], gain=gain), start, times)

    mapped = jax.vmap(one)(batch.initial_rates.reshape(6, 1), batch.gain.reshape(6, 1))
    assert mapped.rates.dtype == np.float64
    np.testing.assert_allclose(np.asarray(mapped.rates).reshape(exact.shape), exact, rtol=1e-6)
    assert "batch of 6" in str(mapped)
    with pytest.raises(ValueError, match=r"gain of flow 0 .* got -1 in batch member \[1\]"):
        jax.vmap(one, (None, 0))(1.0, np.array([1.0, -1.0]))
    with pytest.raises(ValueError, match=r"initial rate of flow 0 .* batch member \[1, 0\]"):
        jax.vmap(jax.vmap(one, (0, None)), (0, None))(np.array([[1.0, 1], [-1, 1]]), 1.0)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(one)(1.0, 1.0)


@pytest.mark.slow
def test_flows_join_leave_and_return(compilations):
    network = nw.Network({"a": ["link"], "b": ["link"]}, nw.log_utility([1, 2]))
    times = [0, 99, 100, 199, 200, 200.5, 299, 400]
    run = nw.simulate(
        network, {"a": 0, "b": 0.5}, times, joins={"b": 100, "a": 300}, leaves={"a": 200}
    )
    shared = np.array([1, 2]) / 3**0.5
    decay = (2 + (shared[1] ** 2 - 2) * np.exp(-1)) ** 0.5
    expected = [[0, 0], [1, 0], [1, 0.5], shared, [0, shared[1]], [0, decay], [0, 2**0.5], shared]
    np.testing.assert_allclose(run.rates, expected, rtol=1e-6)
    np.testing.assert_allclose(run.lyapunov[[1, 6]], [-0.5, np.log(2) - 1], rtol=1e-9)
    np.testing.assert_allclose(run.lyapunov_rate[[1, 6]], 0, atol=1e-12)
    compilations.clear()
    nw.simulate(network, 1, np.arange(50), joins={"b": 7})
    assert not compilations


def test_the_step_has_order_five_and_its_interpolant_four():
    def errors(duration):
        end, _, bends = rosenbrock._step(dynamics, jnp.array([0.5]), duration)
        inside = rosenbrock._Quartic(0.0, 1.0, jnp.array([0.5]), end, bends).evaluate(0.3)
        exact = jnp.sqrt(1 - 0.75 * jnp.exp(-2 * duration * jnp.array([1, 0.3])))
        return abs(jnp.concatenate([end, inside]) - exact)

    with jax.enable_x64():
        problem, tiny = reference_network("example2_alone").problem.fastest(), jnp.full(1, 1e-12)
        dynamics = equation.Dynamics(problem, jnp.ones(1), 1e-7, tiny, tiny, tiny)
        coarse, fine = map(np.asarray, map(jax.jit(errors), (0.01, 0.005)))
    np.testing.assert_allclose(np.log2(coarse / fine), [6, 5], atol=0.4)


def test_new_gains_starts_and_times_compile_nothing(compilations):
    simulate(reference_network("example2"), 0.1, [1])
    compilations.clear()
    simulate(nw.Network([[0], [0]], nw.log_utility([3, 1]), gain=7), [0, 2], [4, 9], tolerance=1e-5)
    assert not compilations


@pytest.mark.slow
def test_running_out_of_steps_is_an_error():
    with pytest.raises(RuntimeError, match="did not reach t = 100 in 500 steps"):
        overloaded(tolerance=1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"initial_rates": [1, -1]}, "initial rate of flow 'b' must be finite and not negative"),
        ({"initial_rates": [[1, 1], [np.nan, 1]]}, r"flow 'a' .* nan in batch member \[1\]"),
        ({"initial_rates": {"a": 1}}, "initial rate of flow 'b' is missing"),
        ({"initial_rates": [1, 1, 1]}, "one for each of the 2 flows"),
        ({"gain": [1, 0]}, "gain of flow 'b' must be finite and positive"),
        ({"gain": np.ones((3, 2)), "initial_rates": np.ones((4, 2))}, "do not broadcast"),
        ({"gain": np.ones((10**5, 2)), "times": np.arange(10**4)}, "limit"),
        ({"times": [0, 2, 1]}, r"times\[1\]"),
        ({"times": [0, np.nan]}, r"times\[1\]"),
        ({"times": [-1, 0]}, r"times\[0\]"),
        ({"joins": {"c": 1}}, "flow 'c', which is unknown"),
        ({"joins": {"a": -1}}, "flow 'a' joins at -1"),
        ({"leaves": {"a": [1, 2]}}, "flow 'a' leaves at 1 and leaves at 2"),
        ({"joins": {"a": 1}, "leaves": {"a": 1}}, "different times"),
        ({"tolerance": 0}, "tolerance"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    network = nw.Network({"a": [0], "b": [0]})
    with pytest.raises(ValueError, match=message):
        nw.simulate(network, **{"initial_rates": 1, "times": [0, 1], **arguments})
