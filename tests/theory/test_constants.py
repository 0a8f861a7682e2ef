import math

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal.models.categorical.factors import Factors
from jaxanneal.models.enumeration import enumerated_change
from jaxanneal.models.finite import landscape
from tests import zoo
from tests.exact.plain import SYSTEMS, path_proposal, system
from tests.support import all_states


def by_powers(allowed):
    """M and the diameter, straight from their definitions."""
    power = within = np.eye(len(allowed), dtype=bool)
    mixing, diameter = None, 0
    for n in range(1, 2 * len(allowed) + 1):
        power, diameter = power @ allowed, diameter + (not within.all())
        within = within | power
        mixing = mixing or (n if power.all() else None)
    return mixing, diameter


@pytest.mark.parametrize("name", SYSTEMS)
def test_reference_constants(name):
    laws, known = ja.constants(*system(name)), SYSTEMS[name]["constants"]
    assert (laws.delta, laws.M, laws.diameter) == (
        known["delta"],
        known.get("M"),
        known.get("diameter"),
    )
    assert laws.gamma0 == pytest.approx(known["gamma0"], 1e-9)
    assert not laws.delta_is_bound
    assert ("M is undefined" in str(laws)) == (name == "frustrated5_metropolis")


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_the_reach_of_single_site_proposals(sizes):
    model = Factors(
        np.array(sizes), (np.zeros((1, 1), int),), (np.zeros((1, sizes[0])),), ((sizes[0],),)
    )
    states = all_states(model)
    differences = (states[:, None] != states).sum(2)
    allowed = (differences == 1) | ((differences == 0) & (1 in sizes))
    assert model.reach()[:2] == by_powers(allowed)


@given(st.integers(1, 7), st.data())
def test_the_reach_of_a_landscape_and_its_bound(size, data):
    cells = st.integers(0, size - 1)
    tree = [(k, data.draw(st.integers(0, k - 1))) for k in range(1, size)] or [(0, 0)]
    allowed = np.zeros((size, size), bool)
    for i, j in tree + data.draw(st.lists(st.tuples(cells, cells), max_size=2 * size)):
        allowed[i, j] = allowed[j, i] = True
    # Only which entries are positive matters here.
    matrix = scipy.sparse.csr_array(allowed.astype(float))
    arrays = np.zeros(size), matrix.indptr, matrix.indices, matrix.data
    mixing, diameter = by_powers(allowed)
    assert landscape.Landscape(*arrays).reach() == (mixing, diameter, True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(landscape, "_MOST_SEARCHED", 0)
        bound = landscape.Landscape(*arrays).reach()
    assert bound.diameter >= diameter
    assert bound.mixing is None if mixing is None else bound.mixing >= mixing


@pytest.mark.parametrize("name", [*zoo.BOTH_KERNELS, "qubo"])
def test_delta_is_the_largest_change_at_one_site(name):
    model = zoo.model(name)
    states = all_states(model)
    energies, adjacent = model.energy(states), (states[:, None] != states).sum(2) == 1
    delta = np.abs(energies[:, None] - energies)[adjacent].max()
    assert ja.constants(model).delta == pytest.approx(delta, 1e-12)
    assert not ja.constants(model).delta_is_bound
    assert enumerated_change(model, 10**4) == pytest.approx(delta, 1e-12)
    if hasattr(model, "change_bounds"):
        assert model.change_bounds().max() >= delta * (1 - 1e-12)


def test_a_bound_is_called_one():
    polynomial = ja.constants(ja.ising(None, {(k, k + 1, k + 2): 1 for k in range(40)}))
    assert (polynomial.delta, polynomial.delta_is_bound) == (6, True)
    assert "Δ ≤ 6" in str(polynomial)
    assert "upper bounds" in polynomial.summary()
    size = 10**4
    path = scipy.sparse.diags_array(
        [0.5, np.r_[0.5, np.zeros(size - 2), 0.5], 0.5], offsets=[-1, 0, 1], shape=(size, size)
    )
    assert "M ≤" in str(ja.constants(ja.landscape(np.arange(size), path)))


def test_no_law_is_claimed_without_delta():
    def energy(x):
        return jnp.abs(x.sum() - 7)

    for model in (ja.discrete(energy, [3] * 40), zoo.model("custom"), zoo.model("chain")):
        laws = ja.constants(model)
        assert math.isnan(laws.gamma0)
        assert laws.law(1e-9) == "no guarantee"
        assert "unknown" in str(laws)
    assert ja.constants(ja.discrete(energy, [3] * 40, delta=2)).gamma0 == 1 / 80
    with pytest.raises(ValueError, match="but one site changes the energy by"):
        ja.constants(ja.discrete(energy, [3] * 40, delta=0.5))
    bounded = ja.custom(energy, lambda key, x: x, np.zeros(3), delta=2, diameter=5)
    assert ja.constants(bounded).gamma0 == 0.1
    assert "periodic" not in str(ja.constants(bounded))


def test_a_flat_periodic_chain_has_laws_for_its_averages_only():
    assert "law of X_n" not in str(ja.constants(ja.landscape([1, 1], [[0, 1], [1, 0]])))
    assert "law of X_n" in str(ja.constants(ja.landscape([1, 1], path_proposal(2))))
