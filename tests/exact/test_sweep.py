import itertools
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.exact import recursion
from tests.exact.plain import close, energies_of, matrix_at, path_proposal, system, table_model
from tests.support import all_states, worst_z

RNG = np.random.default_rng(5)
MODELS = {
    "qubo": lambda: ja.qubo({("b", "a"): -1.3, ("a", "a"): 0.4, ("c", "b"): 0.8, ("c", "c"): -0.2}),
    "lattice": lambda: ja.lattice((2, 3), 0.4, 0.1),
    "higher order": lambda: ja.ising([0.2, 0, 0], {(0, 1, 2): -0.7, (0, 1): 0.4}),
    "potts": lambda: ja.potts({(0, 1): -1, (1, 2): 0.5}, 3, np.arange(9).reshape(3, 3) % 4 / 4),
    "uneven": lambda: table_model(np.random.default_rng(1).normal(size=(3, 1, 2, 4))),
    "landscape": lambda: ja.landscape([0, 1.5, 0.4, 2, 0.1], path_proposal(5)),
}
CASES = [
    (n, k) for n in MODELS for k in ("gibbs", "metropolis") if (n, k) != ("landscape", "gibbs")
]
RING = system("ring4")[0]


@pytest.mark.slow_except("qubo-gibbs", "potts-metropolis", "landscape-metropolis")
@pytest.mark.parametrize(("name", "kernel"), CASES)
def test_matrices_and_moments_equal_the_definition_and_the_simulation(name, kernel):
    model, gammas, steps = MODELS[name](), [0.4, 0.9], 6
    close(ja.exact.transition_matrix(model, 0.8, kernel).matrix, matrix_at(model, 0.8, kernel))
    options = {"num_steps": steps, "record_at": [3, steps], "n0": 1, "observable": "energy"}
    exact = ja.exact.gamma_sweep(model, gammas, kernel=kernel, **options)
    f = energies_of(model)
    matrices = [matrix_at(model, gammas[1] * np.log(n + 1), kernel) for n in range(1, steps + 1)]
    laws = list(itertools.accumulate(matrices, np.matmul, initial=np.ones(len(f)) / len(f)))[1:]
    second = 0
    for i, law in enumerate(laws):
        ahead = list(itertools.accumulate(matrices[i + 1 :], np.matmul, initial=law * f))
        second += 2 * sum(ahead) @ f - ahead[0] @ f
    mean = np.mean(laws, 0) @ f
    close([exact.mean[1, 1], exact.variance[1, 1]], [mean, second / steps**2 - mean**2])
    close(exact.law[1], [laws[2], laws[5]])
    close(exact.expectation[1, 1], laws[5] @ f)
    close(exact.distance, ja.theory.total_variation(exact.law, ja.theory.limit_measure(model)))
    close(exact.at_minimum, exact.law[..., np.isclose(f, f.min())].sum(-1))

    simulated = ja.gamma_sweep(model, gammas, kernel=kernel, num_chains=40_000, seed=1, **options)
    assert worst_z(simulated, exact.mean, exact.variance) < 4
    colder = ja.exact.gamma_sweep(model, np.multiply(gammas, 1.2), kernel=kernel, **options)
    assert worst_z(simulated, colder.mean, colder.variance) > 8


@pytest.mark.slow
def test_a_chain_given_by_its_matrices_agrees_with_its_simulation():
    def matrix(n, beta):
        leave = jnp.exp(-beta) / jnp.sqrt(n)
        return (1 - leave) * jnp.eye(3) + leave * jnp.roll(jnp.eye(3), 1, 1)

    chain, options = ja.markov_chain(matrix), {"num_steps": 20, "initial_state": 0, "n0": 1}
    exact = ja.exact.gamma_sweep(chain, [0.2, 0.5], **options)
    close(exact.law[1, 0], [1 - 2**-0.5, 2**-0.5, 0])
    simulated = ja.gamma_sweep(chain, [0.2, 0.5], num_chains=20_000, seed=2, **options)
    assert worst_z(simulated, exact.mean, exact.variance) < 4
    assert worst_z(simulated, exact.mean[::-1], exact.variance[::-1]) > 8
    assert np.isnan(exact.distance).all()
    assert exact.limit is None


def test_a_matrix_that_stops_being_stochastic_is_refused():
    chain = ja.markov_chain(lambda n: jnp.array([[1 - n / 50, n / 50], [0.5, 0.5]]))
    with pytest.raises(ValueError, match="not stochastic"):
        ja.exact.gamma_sweep(chain, [0], num_steps=60)
    with pytest.raises(ValueError, match="not stochastic at step 60"):
        ja.exact.transition_matrix(chain, n=60)


def test_tiles_and_chunks_change_nothing(monkeypatch):
    model, starts = MODELS["lattice"](), RNG.choice([-1, 1], (3, 4, 2, 3))
    options = {"num_steps": 700, "record_at": [1, 1, *range(2, 700, 2)], "observable": "state"}
    options["n0"] = 1  # or the first sweep would erase the starts
    whole = ja.exact.gamma_sweep(model, [0.1, 0.2, 0.3], initial_state=starts, **options)
    assert whole.mean.shape == (3, 351, 2, 3)
    monkeypatch.setattr(recursion, "_TILE_VALUES", 64 * 5)
    monkeypatch.setattr(recursion, "_CACHED_VALUES", 64 * 8)
    monkeypatch.setattr(recursion, "_KEPT_PROBABILITIES", 0)
    tiled = ja.exact.gamma_sweep(model, [0.1, 0.2, 0.3], initial_state=starts, **options)
    assert tiled.law is None
    for name in ("mean", "variance", "expectation", "distance"):
        close(getattr(tiled, name), getattr(whole, name), rtol=1e-10)
    close(tiled.final_law, whole.law[:, -1])


def test_a_batch_of_starts_is_their_mixture():
    states, options = all_states(RING), {"num_steps": 5, "n0": 3}
    mixed = ja.exact.gamma_sweep(RING, 0.5, initial_state=states[[1, 15, 15]], **options)
    law = np.bincount([1, 15, 15]) / 3
    close(ja.exact.gamma_sweep(RING, 0.5, initial_law=law, **options).variance, mixed.variance)
    one, other = (
        ja.exact.gamma_sweep(RING, 0.5, initial_state=s, **options) for s in states[[1, 15]]
    )
    close(mixed.law, (one.law + 2 * other.law) / 3)
    np.testing.assert_array_equal(mixed.states, states)


def test_users_functions_run_in_float64_and_leave_jax_in_float32():
    custom = ja.exact.gamma_sweep(
        system("frustrated5")[0],
        0.3,
        num_steps=50,
        schedule=lambda gamma, n: gamma * jnp.log(n + 2),
        observable=lambda spins: spins.mean(),
    )
    plain = ja.exact.gamma_sweep(system("frustrated5")[0], 0.3, num_steps=50, n0=2)
    close([custom.mean, custom.variance], [plain.mean, plain.variance], rtol=1e-13, atol=1e-15)
    assert jnp.zeros(1).dtype == np.float32
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("kernel", ["gibbs", "metropolis"])
def test_infinite_beta_is_a_quench(kernel):
    options = {"num_steps": 9, "kernel": kernel}
    frozen = ja.exact.gamma_sweep(RING, 1, schedule=lambda gamma, n: jnp.inf, **options)
    close(frozen.law, ja.exact.gamma_sweep(RING, 1e3, n0=1, **options).law)


def test_an_offset_costs_no_precision():
    couplings = {(0, 1): -1, (1, 2): 0.5}
    low, high = (
        ja.exact.gamma_sweep(
            ja.ising(None, couplings, offset), 2, num_steps=999, observable="energy"
        )
        for offset in (0, 1e12)
    )
    close(high.variance, low.variance, rtol=1e-12, atol=0)


def test_new_numbers_compile_nothing(compilations):
    def run(weight, gammas, steps):
        ja.exact.gamma_sweep(ja.lattice(5, weight), gammas, num_steps=steps, n0=weight)

    run(1.0, [0.1, 0.2], 10)
    compilations.clear()
    run(0.7, [0.3, 0.4], 5000)
    assert not compilations


def test_ctrl_c_keeps_what_was_reached(monkeypatch):
    advance, whole = recursion.Recursion.advance, ja.exact.gamma_sweep(RING, 0.1, num_steps=10)

    def interrupt(job, steps):
        if job.done == 9:
            signal.raise_signal(signal.SIGINT)
        return advance(job, 1)

    monkeypatch.setattr(recursion.Recursion, "advance", interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        result = ja.exact.gamma_sweep(RING, 0.1, num_steps=10**11)
    close(result.variance, whole.variance)
    assert str(result).startswith("INTERRUPTED at step 10 ")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gammas": [-1]}, "gammas"),
        ({"record_at": [11]}, "beyond num_steps"),
        ({"kernel": "wolff"}, "kernel"),
        ({"initial_state": [0, 1, 1, 1]}, "initial_state holds 0"),
        ({"initial_state": np.ones((2, 3, 4))}, "initial_state must be one state"),
        ({"initial_law": np.ones(16)}, "sum to 1"),
        ({"initial_law": np.ones(16) / 16, "initial_state": [1] * 4}, "not both"),
        ({"schedule": lambda gamma, n: 5.0 - n}, "got -1 at γ = 0.1, n = 6"),
        ({"schedule": lambda gamma, n: n, "n0": 1}, "n0 belongs"),
        ({"observable": lambda s: 1 / s.sum()}, r"infinite at the state \[-1, -1, 1, 1\]"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ja.exact.gamma_sweep(**{"model": RING, "gammas": 0.1, "num_steps": 10} | change)


@pytest.mark.parametrize("shape", [23, (2**15, 2**15)])
def test_large_systems_are_refused_with_the_limit(shape, compilations):
    model = ja.lattice(shape)
    for call, limit in [
        (lambda: ja.exact.gamma_sweep(model, 0.1, num_steps=1), "4,194,304"),
        (lambda: ja.exact.barriers(model), "4,194,304"),
        (lambda: ja.exact.spectral_gap(model, 1), "1,048,576"),
        (lambda: ja.exact.best_schedule(model, 5), "65,536"),
        (lambda: ja.exact.transition_matrix(model, 1), "4,096"),
    ]:
        with pytest.raises(ValueError, match=f"limit for this exact answer is {limit}"):
            call()
    assert not compilations


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["gibbs", "metropolis"])
def test_the_gap_without_a_matrix_equals_the_gap_with_one(kernel):
    model = ja.ising(np.cos(np.arange(9)), np.triu(np.sin(np.arange(81).reshape(9, 9)), 1))
    expected = [ja.exact.transition_matrix(model, beta, kernel).gap for beta in (0.2, 1.5)]
    close(ja.exact.spectral_gap(model, [0.2, 1.5], kernel), expected, rtol=1e-6)
    assert ja.exact.spectral_gap(model, 0) == 1


@pytest.mark.parametrize("observable", ["magnetization", "energy", "state"])
def test_an_empty_model_has_one_state(observable):
    result = ja.exact.gamma_sweep(ja.ising(None, {}), 0.1, num_steps=3, observable=observable)
    assert result.law.tolist() == [[[1]] * 3]
    assert not result.variance.any()
    assert "exact" in str(result)
