import numpy as np
import optax
import pytest

import jaxanneal as ja
from jaxanneal import schedules


def test_values():
    n = np.array([1, 3, 5, 9])
    for schedule, expected in [
        (schedules.logarithmic(0.5, 2), 0.5 * np.log(n + 2)),
        (schedules.constant(2), [2, 2, 2, 2]),
        (schedules.linear(1, 3, 5), [1, 2, 3, 3]),
        (schedules.geometric(1e-12, 1e12, 5), [1e-12, 1, 1e12, 1e12]),
        (schedules.from_beta(optax.linear_schedule(0, 4, 4)), [0, 2, 4, 4]),
        (schedules.from_temperature(optax.linear_schedule(4, 0, 4)), [0.25, 0.5, np.inf, np.inf]),
    ]:
        np.testing.assert_allclose(schedule(n), expected, rtol=1e-5)


def test_built_in_schedules_work_past_two_to_the_31():
    assert schedules.logarithmic(2)(2**40) == pytest.approx(80 * np.log(2))
    assert schedules.linear(0, 1, 2**34)(2**33) == pytest.approx(0.5)
    assert schedules.geometric(1, 4, 2**34)(2**33) == pytest.approx(2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: schedules.logarithmic(-1), "gamma"),
        (lambda: schedules.logarithmic(1, np.nan), "n0"),
        (lambda: schedules.constant(1e39), "float32"),
        (lambda: schedules.geometric(0, 1, 10), "start"),
        (lambda: schedules.linear(0, 1, 0), "num_steps"),
    ],
)
def test_bad_numbers_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (ja.schedules.logarithmic(0.1), "must take γ and n"),
        (ja.schedules.logarithmic, "returns a schedule"),
    ],
)
def test_a_sweep_says_what_form_its_schedule_takes(schedule, message):
    with pytest.raises(TypeError, match=message):
        ja.gamma_sweep(ja.lattice(3), [0.1], num_chains=2, num_steps=2, schedule=schedule)
