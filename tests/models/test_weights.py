"""A model is a structure with weights, and those can be traced and stacked."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from tests import zoo
from tests.support import gibbs_mean

KEYS = jax.random.split(jax.random.key(0), 256)


def scaled(model, factor):
    return jax.tree.map(lambda weights: factor * weights, model)


def mean_energies(model):
    def one(key):
        options = {"observable": "energy", "record_at": [100, 500]}
        early, late = ja.anneal(key, model, ja.schedules.constant(0.3), 500, **options).averages
        return (5 * late - early) / 4

    return ja.estimators.moments(jax.vmap(one)(KEYS))


@pytest.mark.slow_except("qubo")
@pytest.mark.parametrize("name", ["qubo", "potts", "polynomial", "terms"])
def test_a_stack_of_weights_of_any_kind_samples_exactly(name):
    model = zoo.model(name)
    # Weights that are real, that are whole, and that are 0.
    models = [model, jax.tree.map(np.rint, model), scaled(model, 0.0)]
    stack = jax.tree.map(lambda *weights: np.stack(weights), *models)
    found = jax.jit(jax.vmap(mean_energies))(stack)

    def z(beta):
        exact = [gibbs_mean(each, beta, each.energy) for each in models[:2]]
        return np.abs((found.mean[:2] - np.array(exact)) / found.mean_error[:2])

    assert z(0.3).max() < 4 < z(0.33).min()
    assert found.mean[2] == 0


def test_weights_that_pass_through_zero_compile_nothing(compilations):
    model = ja.ising([0.5, 0, 1], {(0, 1): 1, (1, 2): -2})
    run = jax.jit(lambda model: ja.anneal(KEYS[0], model, ja.schedules.constant(50), 9).state)
    weights = [jax.tree.map(jnp.float32, scaled(model, factor)) for factor in (1, 0, -np.pi)]
    run(weights[0])
    compilations.clear()
    states = [run(each) for each in weights]
    assert not compilations
    assert (states[0].tolist(), states[2].tolist()) == ([-1, 1, 1], [1, 1, -1])


def test_models_with_one_structure_share_what_follows_from_it():
    model = ja.ising(None, {("a", "b"): 1, ("b", "c"): 2})
    assert scaled(model, 2).colours is model.colours
    assert jax.tree.structure(model) == jax.tree.structure(
        ja.ising(None, {("a", "b"): 5, ("b", "c"): 0.1})
    )
    assert jax.tree.structure(model) != jax.tree.structure(
        ja.ising(None, {("a", "b"): 1, ("a", "c"): 2})
    )
