import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxanneal._core import digits, sums


@pytest.mark.parametrize("term", [np.float32(0.1), np.float32(-1234.567), np.int32(-(2**23) - 3)])
def test_a_sum_that_holds_a_billion_terms_still_takes_each_new_one_whole(term):
    total = sums.zero(term)
    for _ in range(30):  # doubling is exact in either form
        total = (
            (total[0] << 1, 2 * total[1] + (total[0] >> 31).astype("i4"))
            if len(total) == 2
            else tuple(2 * x for x in total)
        )
        total = sums.add(total, jnp.asarray(term))
    more = jax.jit(lambda t, x: jax.lax.fori_loop(0, 10**6, lambda _, t: sums.add(t, x), t))
    before, after = (sums.value(jax.device_get(t), np.float64) for t in (total, more(total, term)))
    assert before == pytest.approx((2**30 - 1) * float(term), rel=1e-14)
    assert after - before == pytest.approx(10**6 * float(term), rel=1e-11)


def test_a_small_negative_sum_reads_exactly_in_float32():
    total = sums.add(sums.zero(np.int32(0)), jnp.int32(-3))
    assert sums.value(total, np.float32) == -3


@given(st.lists(st.integers(-(2**30), 2**30), min_size=8, max_size=8), st.integers(-(2**50), 2**50))
def test_digits_add_exactly_and_stay_balanced(changes, start):
    total = tuple(map(jnp.int32, digits.split(start)))
    low, high = map(
        int, digits.add(jax.jit(digits.add_sum)(total, jnp.array(changes[1:], "i4")), changes[0])
    )
    assert low + high * digits.BASE == start + sum(changes)
    assert abs(low) <= digits.BASE // 2
