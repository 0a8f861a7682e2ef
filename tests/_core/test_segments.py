"""The sums that a GPU takes, run here on any device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxanneal._core.segments import sum_by_index, sum_by_scan, take_by_index

by_scan = jax.jit(sum_by_scan, static_argnums=(2, 3, 4))
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("function", [sum_by_index, by_scan], ids=["own", "by scan"])
@pytest.mark.parametrize("index", [[2], [3] * 64, [3] * 65, RNG.choice([0, 1, 4], 9000)], ids=len)
def test_sums_along_an_axis(function, index):
    index, terms = np.int32(index), np.float32(RNG.integers(1, 99, (2, len(index), 3)))
    expected = np.einsum("anb,nk->akb", terms, np.eye(6)[index])
    np.testing.assert_array_equal(function(terms, index, 6, 1, False), expected)
    order = index.argsort()
    np.testing.assert_array_equal(function(terms[:, order], index[order], 6, 1, True), expected)


def test_a_sum_is_not_spoilt_by_another():
    terms, index = np.float32([np.inf, 1e-20, 1e30, np.nan, 1e-20]), np.int32([0, 2, 1, 3, 2])
    expected = np.float32([np.inf, 1e30, 2e-20, np.nan])
    np.testing.assert_array_equal(by_scan(terms, index, 4, 0, False), expected)


def test_gradients():
    index, weights = np.int32([3, 0, 3, 1, 3]), np.float32([1, 2, 4, 8, 16])
    taken = jax.grad(lambda x: take_by_index(x, index) @ weights)(jnp.zeros(5))
    summed = jax.grad(lambda x: by_scan(x, index, 5, 0, False) @ weights)(jnp.zeros(5))
    np.testing.assert_array_equal(taken, [2, 8, 0, 21, 0])
    np.testing.assert_array_equal(summed, weights[index])
