"""Users' functions give what NumPy gives in 64 bits, in every job, or are refused."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

import jaxanneal as ja
from jaxanneal._core import functions, widening
from tests.support import all_states, gibbs_mean

NUMBERS = np.array([31415, 92653, 58979, 32384, 62643, 38327, 95028, 84197])
BITS = np.array(list(itertools.product([0, 1], repeat=8)), np.int32)
RUN = {"num_chains": 64, "num_steps": 200, "seed": 1}


def widened(function, size=8, bounds=(0, 1)):
    like = jax.ShapeDtypeStruct((size,), np.int32)
    return widening.trace("f", function, like, bounds=bounds)[0]


def partition(numbers):
    return lambda x: (numbers @ (2 * x - 1)) ** 2


def test_a_partition_is_solved():
    result = ja.solve(ja.discrete(partition(NUMBERS), [2] * 8))
    assert (result.energy, result.optimal) == (254016, True)


@pytest.mark.slow
def test_a_partition_of_forty_numbers_does_not_wrap_in_any_job():
    numbers = np.random.default_rng(0).integers(10**5, size=40)
    model, truth = (
        ja.discrete(partition(numbers), [2] * 40),
        np.vectorize(partition(numbers), signature="(n)->()"),
    )
    assert model.energy(np.ones(40)) == numbers.sum() ** 2
    run = ja.sample(model, 1e-12, num_chains=64, num_steps=1, burn_in=0, seed=1)
    assert run.chain_means.tolist() == truth(run.states).tolist()
    assert run.chain_means.max() > 2**33
    best = ja.solve(model, num_sweeps=30, seed=1)
    assert best.energy == truth(best.state) < 10**8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the chains have not mixed")
def test_the_binder_ratio_from_integer_powers():
    def binder(observable):
        run = ja.sample(
            ja.lattice((16, 16)), ja.theory.CRITICAL_BETA, num_chains=64, num_steps=5000,
            observable=observable, seed=1,
        )  # fmt: skip
        return run.jackknife(lambda m: 1 - m[1] / (3 * m[0] ** 2))

    value, error = binder(lambda s: s.sum() ** np.array([2, 4]))
    assert abs(value - 0.611) < 4 * error + 0.001 < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["gibbs", "metropolis"])
def test_a_large_constant_does_not_drown_the_energy(kernel):
    model = ja.discrete(lambda x: 1e9 + 1.0 * x.sum(), [2] * 40)
    run = ja.sample(model, 1, kernel=kernel, **RUN | {"num_steps": 3000})
    assert abs(run.mean - 1e9 - 40 / (1 + math.e)) < 4 * run.error < 0.5
    assert run.r_hat < 1.05
    if kernel == "gibbs":
        assert ja.solve(model, num_sweeps=100, seed=1).energy == 1e9


@pytest.mark.slow
def test_anneal_has_64_bits_unless_a_32_bit_jit_is_around_it():
    model = ja.discrete(lambda x: 1e9 + 1.0 * x.sum(), [2] * 40)

    def ones(key):
        return ja.anneal(key, model, ja.schedules.constant(20), 3).state.sum()

    key = jax.random.key(0)
    assert ones(key) == 0
    assert jax.jit(ones)(key) > 5
    assert not jax.enable_x64.value


@pytest.mark.slow
def test_exact_answers_and_schedules_do_not_wrap():
    ring, powers = ja.lattice(4), lambda s: (1000 * s.sum()) ** 4
    truth = gibbs_mean(ring, 0.3, lambda states: (1000.0 * states.sum(1)) ** 4)
    assert ja.exact.transition_matrix(ring, 0.3).mean(powers) == pytest.approx(truth, 1e-12)
    options = {"num_chains": 256, "num_steps": 2000, "seed": 1, "observable": "energy"}
    wrapping = ja.gamma_sweep(ring, 1e-10, schedule=lambda g, n: g * n**3, **options)
    real = ja.gamma_sweep(ring, 1e-10, schedule=lambda g, n: g * (1.0 * n) ** 3, **options)
    np.testing.assert_array_equal(wrapping.mean, real.mean)


WEIGHTS = np.random.default_rng(1).normal(size=(8, 8))
SINGLES = jnp.asarray(WEIGHTS[0], jnp.float32)
SHORTS = (NUMBERS // 3).astype(np.int16)


def summed_in_a_loop(x):
    return lax.fori_loop(0, 8, lambda i, total: total + (jnp.asarray(NUMBERS)[i] * x[i]) ** 2, 0)


def doubled_while_small(x):
    return lax.while_loop(lambda t: t < 10**12, lambda t: 2 * t, 1 + x.sum())


def in_numpy(x):
    like = jax.ShapeDtypeStruct((), np.float32)
    return jax.pure_callback(lambda x: 1e9 + 0.5 * x.sum(), like, x, vmap_method="sequential")


# Each runs on JAX's arrays, and beside it on NumPy's unless that is the same code.
CASES = {
    "a quadratic form": [lambda x: x @ WEIGHTS @ x],
    "a constant of 40 bits": [lambda x: 2**40 * x[0] + x[1]],
    "a mean": [lambda x: x.mean() + 0.1],
    "a product": [lambda x: (1 + 200 * x).prod()],
    "a remainder": [lambda x: (NUMBERS @ x) ** 3 % 1000003],
    "a shift": [lambda x: (x << 5 * np.arange(8)).sum() >> 3],
    "powers by an array": [lambda x: ((x + 7) ** np.arange(12, 20)).sum() // 1000],
    "float32 weights": [lambda x: 1e9 + SINGLES @ x, lambda x: 1e9 + np.float64(SINGLES) @ x],
    "int16 weights": [
        lambda x: (jnp.where(x > 0, SHORTS, 0) ** 3).sum(),
        lambda x: (x * np.int64(SHORTS) ** 3).sum(),
    ],
    "a count by value": [
        lambda x: (jnp.bincount(x, jnp.asarray(NUMBERS), length=2) ** 2).sum(),
        lambda x: (np.bincount(x, NUMBERS, 2) ** 2).sum(),
    ],
    "a sort": [
        lambda x: jnp.sort(NUMBERS * x).cumsum()[5] ** 2,
        lambda x: np.sort(NUMBERS * x).cumsum()[5] ** 2,
    ],
    "a transform": [
        lambda x: jnp.abs(jnp.fft.fft(x))[1],
        lambda x: np.abs(np.fft.fft(x))[1],
    ],
    "a determinant": [
        lambda x: jnp.linalg.det(WEIGHTS + jnp.diag(x)),
        lambda x: np.linalg.det(WEIGHTS + np.diag(x)),
    ],
    "a rectifier": [
        lambda x: jax.nn.relu(x @ WEIGHTS).sum(),
        lambda x: np.maximum(x @ WEIGHTS, 0).sum(),
    ],
    "a loop": [summed_in_a_loop, lambda x: NUMBERS**2 @ x],
    "a loop that insists on float32": [
        lambda x: lax.scan(lambda t, v: (t + 1.0 * v, None), jnp.float32(2**30), x)[0],
        lambda x: 2**30 + x.sum(),
    ],
    "a while": [
        doubled_while_small,
        lambda x: (1 + x.sum()) * 2 ** math.ceil(math.log2(1e12 / (1 + x.sum()))),
    ],
    "a branch": [
        lambda x: lax.cond(x[0] > 0, lambda: (NUMBERS @ x) ** 2, lambda: x.sum()),
        lambda x: (NUMBERS @ x) ** 2 if x[0] else x.sum(),
    ],
    "a branch not taken, which wraps": [
        lambda x: jnp.where(x[0] > 0, x.sum(), (1 + 2**40 * x[0]) ** 2),
        lambda x: x.sum() if x[0] else 1,
    ],
    "a callback": [in_numpy, lambda x: 1e9 + 0.5 * x.sum()],
}


@pytest.mark.parametrize("name", CASES)
def test_functions_give_numpys_values(name):
    truth = [CASES[name][-1](x) for x in BITS.astype(np.int64)]
    found = widened(CASES[name][0]).on_batches(BITS)
    np.testing.assert_allclose(found, truth, rtol=1e-13, atol=1e-13)


def expressions():
    """Integer functions of 8 sites, each written for any array module `xp`."""
    weights = st.lists(st.integers(-(10**7), 10**7), min_size=8, max_size=8).map(np.array)
    leaves = st.one_of(
        weights.map(lambda w: lambda xp, x: w @ x),
        weights.map(lambda w: lambda xp, x: (w * x).max()),
        st.integers(0, 7).map(lambda site: lambda xp, x: x[site]),
        st.integers(-(2**34), 2**34).map(lambda k: lambda xp, x: x.sum() + k),
    )
    operations = st.sampled_from(
        [
            lambda xp, a, b: a + b,
            lambda xp, a, b: a - b,
            lambda xp, a, b: a * b,
            lambda xp, a, b: a**2 + b,
            lambda xp, a, b: abs(a) // (1 + abs(b)),
            lambda xp, a, b: a % 1009 * b,
            lambda xp, a, b: a + (b - a) * (a < b),
        ]
    )

    def joined(parts):
        return st.tuples(operations, parts, parts).map(
            lambda t: lambda xp, x: t[0](xp, t[1](xp, x), t[2](xp, x))
        )

    return st.recursive(leaves, joined, max_leaves=5)


@pytest.mark.slow
@settings(max_examples=40)
@given(expressions())
def test_random_integer_energies_are_right_or_refused(expression):
    states = np.random.default_rng(0).integers(-3, 4, (32, 8), np.int32)
    truth = [expression(np, x) for x in states.astype(object)]  # Python's integers never wrap
    found = widened(lambda x: expression(jnp, x) - truth[0] % 7, bounds=(-3, 3)).on_batches(states)
    for value, exact, x in zip(found, truth, states, strict=True):
        if np.isnan(value):  # some step must really have passed 64 bits
            seen = []
            expression(np, np.array([Watched(v, seen) for v in x.tolist()]))
            assert max(seen) >= 2**63
        else:
            assert value == float(exact - truth[0] % 7)


class Watched(int):
    """An integer that notes the size of every result that follows from it."""

    def __new__(cls, value, seen):
        made = super().__new__(cls, value)
        made.seen = seen
        seen.append(abs(value))
        return made


for method in ("add", "radd", "sub", "rsub", "mul", "rmul", "pow", "floordiv", "mod", "abs"):
    setattr(
        Watched,
        f"__{method}__",
        lambda self, *other, name=f"__{method}__": Watched(
            getattr(int(self), name)(*map(int, other)), self.seen
        ),
    )


@pytest.mark.parametrize(
    ("energy", "size", "message"),
    [
        (partition(NUMBERS * 10**5), 8, "passes 64 bits"),
        (partition(np.arange(40) * 10**9), 40, "passes 64 bits"),
        (lambda x: lax.fori_loop(0, 70, lambda i, t: 2 * t, x[0]), 2, "passes 64 bits"),
        (lambda x: 1e17 + 1.0 * x.sum(), 40, "take the large constant out"),
        (lambda x: (1e30 + 0.5 * x).sum() - 4e31, 40, "take the large constant out"),
        (lambda x: 2**62 + x.sum(), 8, "take the large constant out"),
    ],
)
def test_what_64_bits_cannot_hold_is_refused(energy, size, message):
    with pytest.raises(ValueError, match=message):
        ja.discrete(energy, [2] * size)


@pytest.mark.slow
def test_an_overflow_that_only_the_chains_meet_stops_the_job():
    with pytest.raises(ValueError, match="passed 64 bits"):
        ja.sample(ja.lattice((16, 16)), 1, observable=lambda s: s.sum() ** 8, **RUN)


def test_a_penalty_beyond_float64s_digits_is_no_fault():
    model = ja.discrete(lambda x: 1e18 * x[0] + 0.1 * x.sum(), [2, 2])
    assert model.energy(all_states(model)).tolist() == [0, 0.1, 1e18, 1e18]


@pytest.mark.parametrize(
    "function",
    [lambda s: s.sum(), lambda s: s @ np.sign(WEIGHTS) @ s, lambda s: (s == s[::-1]).all()],
)
def test_32_bits_are_kept_where_they_are_exact(function):
    assert not widened(function, bounds=(-1, 1)).program.is_wide


def test_a_mean_is_summed_in_32_bits():
    program = widened(lambda s: s.mean(), 4096, (-1, 1)).program
    wide = [
        v.aval for e in functions.equations(program.jaxpr) for v in e.outvars if v.aval.size > 1
    ]
    assert {aval.dtype.itemsize for aval in wide} == {4}


def test_matrix_products_never_use_tf32():
    model = ja.discrete(lambda s: s @ np.kron(WEIGHTS, np.eye(5)) @ s, [2] * 40)
    narrow = widened(lambda s: s @ np.full((8, 8), 10001.0) @ s)
    for function in (model.energy, narrow):
        text = (
            jax.jit(lambda s, f=function: f(s))
            .lower(BITS[0].repeat(1 + 4 * (function != narrow)))
            .as_text()
        )
        products = [line for line in text.splitlines() if "dot_general" in line]
        assert products
        assert all("HIGHEST" in line for line in products)


@pytest.mark.slow
def test_a_checkpoint_knows_what_a_callback_closes_over(tmp_path):
    def run(scale, table):
        def energy(x):
            like = jax.ShapeDtypeStruct((), np.float32)
            return jax.pure_callback(
                lambda x: scale * (x.sum() == 30) + table["weight"] * x[0], like, x,
                vmap_method="sequential",
            )  # fmt: skip

        options = {"num_chains": 2, "num_steps": 3, "seed": 1, "kernel": "metropolis"}
        model = ja.discrete(energy, [2] * 30)
        return ja.gamma_sweep(model, 1, checkpoint=tmp_path / "run.npz", **options).mean

    np.testing.assert_array_equal(run(1.0, {"weight": 1.0}), run(1.0, {"weight": 1.0}))
    for changed in [(2.0, {"weight": 1.0}), (1.0, {"weight": 2.0})]:
        with pytest.raises(ValueError, match="another run"):
            run(*changed)
