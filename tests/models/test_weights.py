"""A model is a structure with weights, and those can be traced and stacked."""

import copy
import pickle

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


RNG = np.random.default_rng(0)
OTHERS = {
    "tour": ja.tour(np.triu(RNG.random((5, 5)), 1)),
    "cut": ja.maxcut({(0, 1): 1, (1, 2): 2.5}),
}
KINDS = [*OTHERS, "potts", "polynomial", "terms", "function", "qubo", "lattice", "landscape"]
KINDS += ["chain", "custom"]


def model_and_states(name):
    model = OTHERS.get(name) or zoo.model(name)
    return model, jax.tree.map(np.asarray, model.probes())


def stacked(*models):
    return jax.tree.map(lambda *weights: jnp.stack(weights), *models)


def one_chain(model):
    return ja.anneal(KEYS[0], model, ja.schedules.constant(0.3), 5).average


@pytest.mark.parametrize("name", KINDS)
def test_a_traced_model_has_the_same_energies(name):
    model, states = model_and_states(name)
    found = jax.jit(jax.vmap(lambda model: model.energy(states)))(stacked(model, model))
    np.testing.assert_allclose(found, [model.energy(states)] * 2, atol=1e-4)


@pytest.mark.parametrize("name", KINDS)
def test_a_stack_is_refused_outside_vmap(name):
    model, states = model_and_states(name)
    stack = stacked(model, model)
    for call in (lambda m: m.energy(states), one_chain, jax.jit(one_chain), ja.solve, ja.constants):
        with pytest.raises(ValueError, match=r"stack of models with jax\.vmap"):
            call(stack)
    assert jax.eval_shape(jax.vmap(one_chain), stack).shape == (2,)


@pytest.mark.parametrize("name", KINDS)
def test_one_model_out_of_a_stack_is_an_ordinary_model(name):
    model, states = model_and_states(name)
    first = jax.tree.map(lambda weights: weights[0], stacked(model, model))
    assert first.energy(states).dtype == np.float64
    np.testing.assert_allclose(first.energy(states), model.energy(states), atol=1e-4)
    assert jax.eval_shape(lambda: one_chain(first)).shape == ()


@pytest.mark.parametrize("name", ["cut", "qubo", "tour"])
def test_the_objective_scales_with_the_weights(name):
    model, states = model_and_states(name)
    np.testing.assert_allclose(scaled(model, 3).objective(states), 3 * model.objective(states))


def test_a_packed_lattice_cannot_gain_a_field_that_its_kernel_would_ignore():
    bare, pulled = (
        jax.tree.map(lambda weight: weight + 1, ja.lattice((8, 8), 1, field)) for field in (0, 2)
    )
    assert (bare.coupling, bare.field, pulled.field) == (2, 0, 3)


def test_weights_that_are_no_longer_finite_are_refused():
    with pytest.raises(ValueError, match=r"weights.* must be finite"):
        ja.solve(scaled(zoo.model("qubo"), np.nan))


@pytest.mark.parametrize("name", ["tour", "potts", "polynomial", "terms", "qubo", "landscape"])
def test_weights_cannot_change_under_the_tables_made_from_them(name):
    arrays = [x for x in jax.tree.leaves(model_and_states(name)[0]) if np.ndim(x)]
    assert arrays
    assert not any(array.flags.writeable for array in arrays)


@pytest.mark.parametrize("name", ["tour", "potts", "terms", "qubo", "lattice", "landscape"])
def test_a_copy_keeps_its_structure_and_a_copied_stack_stays_a_stack(name):
    model, states = model_and_states(name)
    for copied in (copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))):
        assert jax.tree.structure(copied(model)) == jax.tree.structure(model)
        assert np.array_equal(copied(model).energy(states), model.energy(states))
        with pytest.raises(ValueError, match="stack"):
            copied(stacked(model, model)).energy(states)
