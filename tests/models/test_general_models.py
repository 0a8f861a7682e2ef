"""What the general constructors accept and refuse, and the energies of their models."""

import itertools
import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal._core import storage
from tests import zoo
from tests.exact.plain import path_proposal
from tests.support import all_states, kernel_for, run_python

LABELS = st.sampled_from(["a", 7, ("x", 0), 2])
WEIGHTS = st.floats(-10, 10)
FEW = {"num_chains": 32, "num_steps": 20, "seed": 1}


def each_sample(model):
    states = all_states(model)
    samples = [dict(zip(model.labels, state, strict=True)) for state in states.tolist()]
    return zip(samples, model.energy(states), strict=True)


def assert_no_term_joins_a_class(model):
    for scope in itertools.chain(*model.scopes):
        assert len(set(model.colours[scope])) == len(scope)


@given(
    st.dictionaries(st.tuples(LABELS, LABELS), WEIGHTS),
    st.dictionaries(LABELS, st.tuples(WEIGHTS, WEIGHTS, WEIGHTS)),
)
def test_potts_energy(J, h):
    model = ja.potts(J, 3, h)
    if model.num_sites:
        for x, energy in each_sample(model):
            bonds = sum(w * (x[u] == x[v]) for (u, v), w in J.items())
            assert energy == pytest.approx(bonds + sum(h[u][x[u]] for u in h), abs=1e-12)
    assert_no_term_joins_a_class(model)


@given(
    st.dictionaries(st.lists(LABELS, max_size=5).map(tuple), WEIGHTS),
    st.dictionaries(LABELS, WEIGHTS),
)
def test_higher_order_energy(J, h):
    J = {("a", 7, 2): 1.5} | J
    model = ja.ising(h, J, 0.5)
    for s, energy in each_sample(model):
        terms = sum(w * math.prod(s[u] for u in key) for key, w in J.items())
        assert energy == pytest.approx(0.5 + terms + sum(h[u] * s[u] for u in h), abs=1e-12)
    assert_no_term_joins_a_class(model)


@pytest.mark.slow
def test_potts_from_a_sparse_matrix_with_a_pinned_order():
    J = scipy.sparse.eye_array(4, k=1)
    model = ja.potts(J, 2, order=[2, 3, 0, 1])
    assert model.order == (2, 3, 0, 1)
    assert model.energy([0, 0, 1, 1]) == 2
    options = {"num_steps": 1, "n0": 9, "observable": "state", "initial_state": [0, 1, 1, 0]}
    result = ja.gamma_sweep(model, 1, num_chains=4096, seed=1, **options)
    assert (
        abs(result.mean - ja.exact.gamma_sweep(model, 1, **options).mean) < 4 * result.mean_error
    ).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "kernel", "energy"),
    [
        (ja.potts({}, 3), "gibbs", 0),
        (ja.potts({(0, 1): 2.5}, 1), "metropolis", 2.5),
        (ja.ising({}, {}, 2.5), "metropolis", 2.5),
        (ja.ising(None, {("a", "a", "b", "b"): 2}), "gibbs", 2),
        (ja.landscape([4], [[1]]), "metropolis", 4),
    ],
    ids=str,
)
def test_models_with_nothing_to_change(model, kernel, energy):
    assert ja.sample(model, 1, kernel=kernel, **FEW).mean == energy


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_the_scale_of_a_landscape_does_not_matter(scale):
    def states(scale):
        model = ja.landscape(zoo.RING_ENERGIES * scale**0.5, path_proposal(7))
        return ja.sample(model, scale**-0.5, num_chains=32, num_steps=2000, seed=1).states

    np.testing.assert_array_equal(states(scale), states(1))


def test_a_landscape_keeps_tiny_chances_at_the_end_of_a_row():
    tiny = 1e-13
    model = ja.landscape(
        [0, 0, 0], [[0.7, 0.3 - tiny, tiny], [0.3 - tiny, 0.7 + tiny, 0], [tiny, 0, 1 - tiny]]
    )
    high, low = (int(word[2]) for word in kernel_for(model, "metropolis", 1, None).thresholds)
    assert (2**64 - (high << 32 | low)) / 2**64 == pytest.approx(tiny, rel=0.01)


@pytest.mark.parametrize("sizes", [[2] * 2, [2] * 40])
def test_energies_come_from_the_users_float64_numbers(sizes):
    costs = np.r_[-16777217.25, -16777216.25, np.zeros(len(sizes) - 2)]
    model = ja.discrete(lambda x: jnp.where(x > 0, costs, 0).sum(), sizes)
    assert model.energy(np.eye(len(sizes))[:2]).tolist() == costs[:2].tolist()
    costs[0] = 0  # the model holds its own copy
    assert jax.jit(model.energy)(np.eye(len(sizes), dtype=int)[0]) == np.float32(-16777217.25)


def test_random_numbers_in_an_energy_are_the_same_everywhere():
    def energy(x):
        return x @ jax.random.normal(jax.random.key(0), (3,))

    assert ja.discrete(energy, [2] * 3).energy([1, 1, 1]) == pytest.approx(
        float(energy(np.ones(3))), 1e-6
    )


@pytest.mark.slow
def test_integer_energies_are_exact_past_float32():
    model = ja.discrete(lambda x: 2**30 + x[0], [2] * 20)
    result = ja.sample(model, 1, num_chains=256, num_steps=2000, kernel="metropolis", seed=1)
    assert abs(result.mean - 2**30 - 1 / (1 + math.e)) < 4 * result.error


@pytest.mark.slow
def test_a_model_can_be_built_under_vmap():
    def run(target):
        model = ja.discrete(lambda x: jnp.square(x - target).sum(), [3, 3])
        return ja.anneal(jax.random.key(0), model, ja.schedules.constant(50), 2).state

    assert jax.vmap(run)(jnp.arange(3)).tolist() == [[0, 0], [1, 1], [2, 2]]


@jax.tree_util.register_dataclass
@dataclass
class Point:
    place: jax.Array
    mirrored: jax.Array


@pytest.mark.slow
def test_a_custom_chain_on_a_pytree_with_forbidden_states(tmp_path):
    def propose(key, point):
        return Point(point.place + 2 * jax.random.normal(key, (2,)), ~point.mirrored)

    def energy(point):
        return jnp.where(point.place[0] < 0, jnp.inf, 0.5 * point.place @ point.place)

    def run(num_steps, **options):
        model = ja.custom(energy, propose, Point([1.0, 1.0], False))
        return ja.algorithm1(model, 3, 0, max_steps=num_steps, num_chains=64, seed=1, **options)

    result = ja.sample(
        ja.custom(energy, propose, Point([1.0, 1.0], False)),
        2,
        num_chains=512,
        num_steps=500,
        seed=1,
    )
    assert abs(result.mean - 0.5) < 4 * result.error  # equipartition
    assert result.states.place[:, 0].min() >= 0
    result.save(tmp_path / "result.npz")
    loaded = ja.load(tmp_path / "result.npz")
    assert str(loaded) == str(result)
    np.testing.assert_array_equal(loaded.states["place"], result.states.place)
    with pytest.raises(ValueError, match="cannot hold its function 'energy'"):
        loaded.model.energy(loaded.states)

    run(30, checkpoint=tmp_path / "run.npz")
    assert storage.digest(run(99, checkpoint=tmp_path / "run.npz")) == storage.digest(run(99))


@pytest.mark.slow
def test_a_checkpoint_knows_its_energy_function_in_a_new_process(tmp_path):
    source = "ja.discrete(lambda x: jnp.{}(x @ np.linspace(0, {}, 30)), [3] * 30)"

    def build(*parts):
        return eval(source.format(*parts))

    elsewhere = run_python(
        "import jaxanneal as ja, jaxanneal._core.storage, jax.numpy as jnp, numpy as np\n"
        f"print(jaxanneal._core.storage.digest({source.format('sin', 1)}))"
    )
    assert elsewhere.strip() == storage.digest(build("sin", 1))
    options = FEW | {"kernel": "metropolis", "checkpoint": tmp_path / "run.npz"}
    ja.gamma_sweep(build("sin", 1), 1, **options)
    ja.gamma_sweep(build("sin", 1), 1, **options)
    for other in (build("cos", 1), build("sin", 1.001)):
        with pytest.raises(ValueError, match="its model differs"):
            ja.gamma_sweep(other, 1, **options)


@pytest.mark.slow
def test_n_can_index_and_does_not_overflow():
    pair = jnp.array([np.eye(2), np.eye(2)[::-1]])
    assert ja.markov_chain(lambda n: pair[n % 2]).matrix(2**24 + 1).tolist() == pair[1].tolist()
    rare = ja.markov_chain(lambda n: jnp.eye(2) + (1 - 2 * jnp.eye(2)) / n**2)
    assert rare.matrix(np.int32(10**5))[0, 1] == pytest.approx(1e-10, rel=1e-5, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: ja.markov_chain(lambda n: jnp.eye(2) * jnp.where(n == 7, 1.1, 1)),
            "not a distribution",
        ),
        (lambda: ja.discrete(lambda x: -jnp.log(19.0 - x.sum()), [2] * 20), "NaN or infinite"),
        (lambda: ja.custom(jnp.sqrt, lambda k, x: x + jax.random.normal(k), 1.0), "was NaN"),
    ],
)
def test_a_function_that_goes_wrong_later_stops_the_job(build, message):
    model = build()
    start = {"initial_state": [1] * 18 + [0, 0]} if hasattr(model, "sizes") else {}
    with pytest.raises(ValueError, match=message):
        ja.sample(model, 1, observable=lambda state: 0.0, **FEW, **start)


def total(x, *_):
    return x.sum()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ja.potts({(0, 1): 1}, 0), "q must be at least 1"),
        (lambda: ja.potts({(0, 1): np.nan}, 2), r"J\[\(0, 1\)\] must be finite"),
        (lambda: ja.potts({(0, 1): 1}, 3, [1, 2]), r"h must have shape \(3,\) or \(2, 3\)"),
        (lambda: ja.potts({}, 3, {"a": [1, 2]}), r"h\['a'\] must hold q = 3"),
        (lambda: ja.potts({(0, 1): 1}, 3).energy([0, 3]), "holds 3 at site 1"),
        (lambda: ja.ising([0, 0], {(0, 1, 2): 1}), "but J names 2"),
        (lambda: ja.ising(None, {(0, 1, 2): np.inf}), "must be finite"),
        (lambda: ja.ising(None, {(0, 1, 2): 1, "ab": 1}), "tuples of labels"),
        (lambda: ja.discrete(total, [2, 0]), r"sizes\[1\]"),
        (lambda: ja.discrete(total, [2.5]), "whole numbers"),
        (lambda: ja.discrete(total, 3), "one or more sites"),
        (lambda: ja.discrete("energy", [2]), "must be a function"),
        (lambda: ja.discrete(lambda x: x, [2]), "one real number"),
        (lambda: ja.discrete(lambda x: 1 if x[0] else 0, [2]), "JAX can trace"),
        (lambda: ja.discrete(lambda x: 1 / x[1], [2, 2]), r"inf at \[0, 0\]"),
        (lambda: ja.discrete([total], [2]), "must be a pair"),
        (lambda: ja.discrete([(total, [[0, 2]])], [2, 2]), "up to 1, got 2"),
        (lambda: ja.discrete([(total, [[1, 1]])], [2, 2]), "repeats a site"),
        (lambda: ja.discrete([(total, [range(40)])], [2] * 40), "above the limit"),
        (lambda: ja.landscape([0, 1], np.eye(3)), "must be 2×2"),
        (lambda: ja.landscape([0, np.nan], path_proposal(2)), r"energies\[1\]"),
        (lambda: ja.landscape([0, 1], [[0.5, 0.4], [0.4, 0.6]]), "row 0 sums to 0.9"),
        (lambda: ja.landscape([0, 1], [[1.5, -0.5], [-0.5, 1.5]]), "row 0 holds -0.5"),
        (lambda: ja.landscape([0, 1], [[0.5, 0.5], [0.1, 0.9]]), r"not symmetric: entry \(0, 1\)"),
        (lambda: ja.landscape([0, 1], scipy.sparse.eye_array(2)), "not irreducible.*to state 1"),
        (lambda: ja.constants(zoo.ring_landscape(), "gibbs"), "kernel must be one of 'metropolis'"),
        (lambda: ja.markov_chain(np.eye(2)), "must be a function"),
        (lambda: ja.markov_chain(lambda n: jnp.ones(2)), "square matrix"),
        (lambda: ja.markov_chain(lambda n: jnp.ones((2, 2))), "P_1 is not stochastic"),
        (lambda: ja.markov_chain(lambda n: jnp.eye(2), [1]), "1 entries for 2 states"),
        (lambda: ja.custom(total, lambda k, x: x / 2, [1, 2]), r"int32\[2\], got float32\[2\]"),
        (lambda: ja.custom(jnp.log, lambda k, x: x, 0.0), "-inf at initial_state"),
        (lambda: zoo.model("custom").energy({"spot": 1}), "like the model's state"),
        (lambda: zoo.model("custom").energy({"place": 1.5}), "does not fit in int32"),
    ],
)
def test_bad_input_is_refused_with_the_reason(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
