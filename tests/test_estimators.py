import jax
import numpy as np
import pytest

from jaxanneal.estimators import moments


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_mean_and_variance_hold_at_a_ratio_of_1e_minus_12(scale):
    values = (scale * (1 + 1e-6 * np.random.default_rng(0).normal(size=(3, 1000)))).astype("f4")
    result = moments(values / np.float32(scale**0.5), axis=1)
    exact = (values / np.float32(scale**0.5)).astype(float)
    np.testing.assert_allclose(result.mean, exact.mean(1), rtol=1e-7)
    np.testing.assert_allclose(result.variance, exact.var(1, ddof=1), rtol=1e-5)
    assert result.resolved.all()


def test_errors_match_the_spread_over_repeats_also_for_skewed_values():
    values = np.random.default_rng(0).exponential(size=(2000, 1000))
    result = jax.device_get(moments(values))
    assert np.mean(result.mean_error) == pytest.approx(np.std(result.mean), rel=0.07)
    assert np.nanmean(result.variance_error) == pytest.approx(np.std(result.variance), rel=0.07)


@pytest.mark.parametrize(
    ("differing", "resolved"), [(0, False), (1, False), (7, False), (12, True)]
)
def test_too_few_differing_chains_are_unresolved(differing, resolved):
    result = moments(np.arange(256) < differing)
    assert result.resolved == resolved
    assert np.isnan([result.mean_error, result.variance_error]).tolist() == [not resolved] * 2
