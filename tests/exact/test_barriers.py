import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal.theory.space import Table
from tests.exact.plain import (
    close,
    energies_of,
    path_proposal,
    plain_matrix,
    small_models,
    system,
)


def order_in(base, value):
    """The k for which a fraction is about base^−k."""
    return (
        math.inf
        if value == 0
        else -round((math.log(value.numerator) - math.log(value.denominator)) / math.log(base))
    )


def rational_chain(model, kernel, base):
    """Heights, π_β and P_β at β = log(base), in exact fractions."""
    heights = np.rint(energies_of(model) - energies_of(model).min()).astype(int)
    weights = np.array([Fraction(1, base) ** int(height) for height in heights])
    return heights, weights / weights.sum(), plain_matrix(model, weights, kernel)


def solve(matrix, vector):
    rows = np.column_stack([matrix, vector])
    for k in range(len(rows)):
        pivot = k + np.flatnonzero(rows[k:, k])[0]
        rows[[k, pivot]] = rows[[pivot, k]]
        rows[k] = rows[k] / rows[k, k]
        others = np.arange(len(rows)) != k
        rows[others] -= np.outer(rows[others, k], rows[k])
    return rows[:, -1]


@given(small_models(most_states=16))
def test_barriers_equal_floyd_warshall_on_the_costs_of_the_kernel(drawn):
    model, kernel = drawn
    heights, _, matrix = rational_chain(model, kernel, 10**12)
    elevation = heights[:, None] + np.array([[order_in(10**12, p) for p in row] for row in matrix])
    np.fill_diagonal(elevation, heights)
    for k in range(len(heights)):
        elevation = np.minimum(elevation, np.maximum(elevation[:, [k]], elevation[k]))
    minima, sharp = np.flatnonzero(heights == 0), ja.exact.barriers(model)
    assert sharp.minima.tolist() == minima.tolist()
    assert sharp.d_star == (elevation[:, minima].min(1) - heights).max()
    assert sharp.b == elevation[np.ix_(minima, minima)].max()
    assert sharp.m == (elevation - heights - heights[:, None]).max()
    assert sharp.v_max == np.delete(elevation[:, minima[0]] - 2 * heights, minima[0]).max()
    assert sharp.d_star <= sharp.m <= 1 / ja.constants(model, kernel).gamma0 * (1 + 1e-12)


def rational_v(model, kernel, values):
    _, law, matrix = rational_chain(model, kernel, 10**12)
    centred = values.astype(object) - law @ values.astype(object)
    g = solve(np.eye(len(law), dtype=int) - matrix + law, centred)
    return -order_in(10**12, law @ (centred * (2 * g - centred)))


@settings(max_examples=60)
@given(small_models(most_states=9), st.sampled_from(["any", "rare", "even"]), st.integers(0, 999))
def test_v_is_the_order_of_the_asymptotic_variance_in_exact_arithmetic(drawn, kind, seed):
    (model, kernel), rng = drawn, np.random.default_rng(seed)
    energies = np.rint(energies_of(model)).astype(int)
    values = {
        "any": rng.integers(-1, 2, len(energies)),
        "rare": np.eye(len(energies), dtype=int)[rng.integers(len(energies))],
        "even": rng.integers(0, 2, np.ptp(energies) + 1)[energies - energies.min()],
    }[kind]
    if np.ptp(energies):  # or else flips alternate, and can average out exactly
        found = ja.exact.barriers(model, Table("f", values * 1.0)).v
        assert found == rational_v(model, kernel, values)


@pytest.mark.parametrize(
    "energies",
    [
        [0, 1, 9, 1, 0],  # the two sides cancel to all orders
        [0, 1, 9, 2, 0],  # only in the first
        [0, 1, 2, 3, 4, 5, 6, 20, 7, 5, 4, 3, 2, 1, 0],  # in the first six
        [0, 2, 12, 3, 1, 12, 1, 3],
    ],
)
def test_v_sees_cancellations_of_any_depth(energies):
    model = ja.landscape(energies, path_proposal(len(energies)))
    expected = rational_v(model, "metropolis", np.array(energies))
    assert ja.exact.barriers(model, "energy").v == expected
    scaled = ja.landscape(0.1 * np.array(energies) + 0.7, path_proposal(len(energies)))
    close(ja.exact.barriers(scaled, "energy").v, 0.1 * expected)


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.1, 1 / 3, 1e-20, 7e11 / 3]),
    st.sampled_from([0, 0.7, 1e6]),
)
def test_rounding_breaks_no_tie(seed, scale, offset):
    rng = np.random.default_rng(seed)
    linear, pairs = rng.integers(-3, 4, 6), np.triu(rng.integers(-3, 4, (6, 6)), 1)
    whole = ja.exact.barriers(ja.ising(linear, pairs), "energy")
    real = ja.exact.barriers(ja.ising(linear * scale, pairs * scale, offset * scale), "energy")
    assert real.minima.tolist() == whole.minima.tolist()
    for name in ("d_star", "b", "v_max", "v", "excitation"):
        close(getattr(real, name) / scale, getattr(whole, name), atol=1e-8)


@pytest.mark.parametrize(
    ("energies", "minima"),
    [
        ([0.1 + 0.2, 1, 0.3], [0, 2]),
        ([0.1 + 0.2 - 0.3, 1, 0], [0, 2]),
        ([1e-12, 1, 0], [2]),
        ([0.7, 1e30, 0.3], [2]),
        ([1e15 + 1, 1e15 + 5, 1e15], [2]),
    ],
)
def test_only_rounding_makes_a_tie(energies, minima):
    sharp = ja.exact.barriers(ja.landscape(energies, path_proposal(3)))
    assert sharp.minima.tolist() == minima
    assert (sharp.d_star == 0) == (len(minima) == 2)


def test_a_tolerance_joins_energies_that_were_rounded_before():
    model = ja.landscape([0.333333, 1, 1 / 3], path_proposal(3))
    assert ja.exact.barriers(model).minima.tolist() == [0]
    assert ja.exact.barriers(model, tolerance=1e-5).minima.tolist() == [0, 2]


def test_a_4x4_lattice_crosses_between_its_minima_through_a_stripe():
    sharp = ja.exact.barriers(ja.lattice((4, 4)))
    # A stripe breaks 8 bonds, and a step in its edge 2 more.
    assert (sharp.m, sharp.d_star, sharp.v, sharp.excitation) == (20, 4, 20, 8)
    assert sharp.ground_states.tolist() == [[[s] * 4] * 4 for s in (-1, 1)]


def test_the_gap_has_order_m():
    sharp = ja.exact.barriers(system("frustrated5")[0])
    close(-np.diff(np.log(sharp.gap([8, 9]))), sharp.m, rtol=0.02)
    assert np.isnan(sharp.gap(20))


def test_each_range_of_gamma_has_its_law():
    model, _ = system("triple_well")
    found = [ja.exact.barriers(model, lambda x: x == 0).law(g) for g in (0.3, 1 / 3, 1, 1.01)]
    assert found == ["strong law", "law of X_n only", "reaches the minima only", "can be trapped"]
    assert ja.exact.barriers(model, "energy").law(1) == "weak law"


def test_the_predicted_exponent_is_at_most_two_and_only_where_it_holds():
    sharp = ja.exact.barriers(ja.landscape([0, 4, 5, 4], path_proposal(4)))
    assert (sharp.m, sharp.v) == (1, -3)
    np.testing.assert_array_equal(sharp.predicted_exponent([0, 0.25, 0.5, 1]), [1, 1.75, 2, np.nan])


@pytest.mark.parametrize("model", [ja.ising(None, {}), ja.ising([0, 0], {})])
def test_a_constant_energy_has_no_barriers(model):
    sharp = ja.exact.barriers(model, "energy")
    assert (sharp.m, sharp.mixing_threshold, sharp.v) == (0, math.inf, -math.inf)
    assert np.isnan(sharp.predicted_exponent(1)).all()
    assert "d* = 0" in str(sharp)
