import math

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal._core import storage
from jaxanneal.runs.algorithm1 import count_iterations
from tests import zoo
from tests.exact.plain import system
from tests.support import REFERENCE

KNOWN = REFERENCE["algorithm1"]
WELL = system("double_well")[0]
GLASS = ja.lattice((9, 9), np.random.default_rng(0).normal(size=(2, 9, 9)))


def miss(outcomes, law):
    """The largest miss of the frequencies, in standard errors, with one count to spare."""
    law, count = np.array(law), len(outcomes)
    seen = np.bincount(outcomes, minlength=len(law))
    return (np.abs(seen - count * law) / np.sqrt(count * law * (1 - law) + 1)).max()


def test_temperatures_and_counts():
    result = ja.algorithm1(WELL, 1, 0.5, max_steps=100, record_at=range(1, 20), seed=0)
    np.testing.assert_allclose(result.temperatures, KNOWN["first_temperatures"]["T"], 1e-9)
    assert result.temperature == 1 / math.log(8)
    for run in KNOWN["iterations"]:
        result = ja.algorithm1(WELL, run["T0"], run["epsilon"], max_steps=10**6, seed=0)
        assert (result.iterations, result.stop_reason) == (run["count"], "epsilon")


@given(st.floats(0.01, 100), st.floats(0.5, 8) | st.integers(2, 500).map(math.log))
def test_the_count_is_that_of_the_literal_loop(t0, ratio):
    temperature, k, epsilon = t0, 1, t0 / ratio
    while temperature > epsilon:
        temperature, k = t0 / math.log(1 + k), k + 1
    assert count_iterations(t0, epsilon) == k - 1


@pytest.mark.parametrize(
    ("epsilon", "budget", "reason"),
    [(0.5, 7, "epsilon"), (0.5, 6, "max_steps"), (1e-3, 50, "max_steps"), (0, 0, "max_steps")],
)
def test_it_says_which_limit_stopped_it(epsilon, budget, reason):
    result = ja.algorithm1(WELL, 1, epsilon, max_steps=budget, initial_state=2, seed=0)
    assert (result.iterations, result.stop_reason) == (budget, reason)
    assert ("max_steps" in str(result)) == (reason == "max_steps")
    assert budget or (result.state, result.best_state, result.energy) == (2, 2, 3)


@pytest.mark.slow
def test_the_law_of_the_last_state_on_the_double_well():
    def run(known, chains, colder=1.0):
        t0, epsilon = known["T0"] / colder, known["epsilon"] / colder
        options = {"max_steps": 10**6, "initial_state": KNOWN["double_well"]["initial_state"]}
        result = ja.algorithm1(WELL, t0, epsilon, num_chains=chains, seed=1, **options)
        assert result.iterations == known["iterations"]
        return miss(result.state, known["law"])

    short, *long = KNOWN["double_well"]["runs"]
    assert run(short, 2**19) < 4
    assert run(short, 2**19, colder=1.02) > 6
    assert max(run(known, 1024) for known in long) < 4


def test_the_law_of_agents_with_two_actions():
    known = KNOWN["binary_actions"]
    model = ja.discrete(lambda x: jnp.array(known["energy_by_count"])[x.sum()], [2] * 4)
    for run in known["runs"]:
        options = {"max_steps": 10**6, "num_chains": 8192, "initial_state": known["initial_state"]}
        result = ja.algorithm1(model, run["T0"], run["epsilon"], seed=1, **options)
        assert result.iterations == run["iterations"]
        assert miss(result.state.sum(1), run["law"]) < 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["glass", "potts", "function", "custom"])
def test_the_best_is_the_lowest_state_of_the_path(name):
    model = GLASS if name == "glass" else zoo.model(name)
    start = ja.algorithm1(model, 1, 1, max_steps=9, num_chains=40, seed=1)
    result = ja.algorithm1(
        model, 9, 0, max_steps=300, num_chains=40, record_at=range(1, 301), seed=1
    )
    path = np.c_[start.energy, result.energies]
    np.testing.assert_array_equal(result.best_energies, np.minimum.accumulate(path, 1)[:, 1:])
    np.testing.assert_array_equal(result.best_energy, path.min(1))
    np.testing.assert_array_equal(result.energy, path[:, -1])
    assert (result.best_energy < result.energy).any()


@pytest.mark.slow
def test_energies_that_float32_cannot_tell_apart():
    model = ja.qubo({(0, 0): -16777217, (1, 1): -16777216, (0, 1): 4e7})
    result = ja.algorithm1(model, 1e9, 0, max_steps=200, num_chains=40, seed=1)
    assert result.best_energy.tolist() == [-16777217] * 40


@pytest.mark.slow
def test_ctrl_c_keeps_the_chains_and_a_checkpoint_resumes_them(ctrl_c, tmp_path):
    def run(max_steps=200, **options):
        options |= {"num_chains": 40, "record_at": [5, 48], "seed": 1}
        return ja.algorithm1(GLASS, 9, 0, max_steps=max_steps, **options)

    whole, shorter, path = run(), run(48), tmp_path / "run.npz"
    ctrl_c(3)
    with pytest.warns(UserWarning, match="interrupted"):
        stopped = run(checkpoint=path)
    assert (stopped.stop_reason, stopped.iterations) == ("interrupted", 48)
    assert "INTERRUPTED" in str(stopped)
    np.testing.assert_array_equal(stopped.best_state, shorter.best_state)
    run(100, checkpoint=path)
    for _ in range(2):  # the second finds it finished
        assert storage.digest(run(checkpoint=path)) == storage.digest(whole)
    with pytest.raises(ValueError, match="has reached step 200"):
        run(100, checkpoint=path)
    whole.save(tmp_path / "result.npz")
    assert str(ja.load(tmp_path / "result.npz")) == str(whole)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"t0": 0}, "t0"),
        ({"epsilon": -1}, "epsilon"),
        ({"max_steps": 10**13}, "max_steps"),
        ({"record_at": [11]}, "record_at"),
        ({"initial_state": 5}, "the states are 0 to 4"),
        ({"model": ja.kuensch()}, "Metropolis kernel"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ja.algorithm1(**{"model": WELL, "t0": 1, "epsilon": 0.1, "max_steps": 10} | changes)
