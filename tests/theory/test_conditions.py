from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings

import jaxanneal as ja
from jaxanneal import theory
from tests.exact.plain import close, energies_of, plain_matrix, small_models, system

RING = system("ring4")[0]


def verdicts(model, gamma):
    return list(theory.conditions(model, gamma).holds.values())


def test_a_large_model_gets_gantert_s_thresholds_and_no_refutation():
    model = ja.lattice((7, 7), 0.3)
    gamma0 = ja.constants(model).gamma0
    assert verdicts(model, 0.49 * gamma0) == [True] * 5
    assert verdicts(model, gamma0 / 2) == [True, True, True, None, True]
    assert verdicts(model, ja.schedules.logarithmic(gamma0, 5)) == [True, True, None, None, None]
    assert verdicts(model, 1.01 * gamma0) == [True, None, None, None, None]
    assert "not shown" in str(theory.conditions(model, 1))


def test_a_small_model_has_each_condition_proved_or_refuted():
    assert verdicts(RING, 0.12) == [True] * 5  # although γ0 is 1/16
    assert verdicts(RING, 0.25) == [True, True, False, False, False]
    assert verdicts(RING, 0.26) == [True, False, False, False, False]


@settings(max_examples=25)
@given(small_models(most_states=9))
def test_the_rate_is_the_order_of_the_true_coefficient(drawn):
    model, kernel = drawn
    heights = np.rint(energies_of(model) - energies_of(model).min()).astype(int)
    if heights.any():
        decided = theory.conditions(model, 1, kernel)
        weights = np.array([Fraction(1, 10**20) ** int(height) for height in heights])
        matrix = np.linalg.matrix_power(plain_matrix(model, weights, kernel), decided.block)
        overlap = np.minimum(matrix[:, None], matrix).sum(-1).min()
        digits = len(str(overlap.denominator)) - len(str(overlap.numerator))
        assert decided.rate == round(digits / 20)
        assert (
            ja.exact.barriers(model).m
            <= decided.rate
            <= 1 / ja.constants(model, kernel).gamma0 + 1e-9
        )


def test_other_schedules_are_not_decided():
    with pytest.raises(TypeError, match="partial_sums"):
        theory.conditions(RING, ja.schedules.linear(0, 1, 10))
    with pytest.raises(ValueError, match="not known"):
        theory.conditions(ja.kuensch(), 1)


def test_partial_sums_follow_the_definitions():
    sums = theory.partial_sums([0.5, 0.75, 0.5], [[1, 0], [0.5, 0.5], [0.75, 0.25]])
    close(sums.series["1.2"], [0, 0.5, 0.75])
    close(sums.series["1.3"], [0.5, 0.75, 1.25])
    close(sums.series["2.3"], [0.5, 0.5, 0.75])
    close(sums.series["2.4"], [4, 8, 8 + 16 / 9])
    close(sums.series["2.4 improved"], [2, 3, 3 + 4 / 9])
    assert "No finite run can show" in str(sums)
    assert "holds" not in str(sums)


def test_kuensch_meets_the_first_two_conditions_and_not_the_third():
    sums = ja.exact.partial_sums(ja.kuensch(), num_steps=200)
    close(sums.contractions, np.abs(1 - 2 / sums.n))
    close([sums.series["1.2"], sums.series["2.3"]], 0)
    close(sums.series["1.3"][-1], 2 * (1 / sums.n[1:]).sum())
    assert "n (1 − c(P_n)) = 2." in str(sums)


def test_metropolis_steps_count_in_blocks():
    model = system("double_well")[0]
    sums = ja.exact.partial_sums(model, ja.schedules.constant(0.5), num_steps=9)
    close(sums.contractions, [ja.exact.transition_matrix(model, 0.5).contraction(4)] * 2)
    sums = ja.exact.partial_sums(RING, lambda n: 0.1 * n, num_steps=3)
    close(sums.drifts[2], theory.total_variation(*theory.gibbs_measure(RING, [0.2, 0.3])))
