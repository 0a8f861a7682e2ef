import itertools
import re
import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal.kernels.tours.road_map import road_map_of
from jaxanneal.models.tours.metrics import METRICS
from jaxanneal.models.tours.tour import Tour

RECTANGLE = {"a": (0, 0), "b": (3, 0), "c": (3, 4), "d": (0, 4)}
DISTANCES = np.array([[0, 3, 5, 4], [3, 0, 4, 5], [5, 4, 0, 3], [4, 5, 3, 0]])
PAIRS = {(u, v): DISTANCES[i, j] for (i, u), (j, v) in itertools.combinations(enumerate("abcd"), 2)}
POINTS = np.random.default_rng(0).uniform(0, 80, (12, 2))


@pytest.mark.parametrize(
    "model",
    [
        ja.tour(coordinates=RECTANGLE),
        ja.tour(DISTANCES + np.diag([np.inf] * 4), labels="abcd"),
        ja.tour(np.tril(DISTANCES), labels=np.array([*"abcd"])),
        ja.tour(PAIRS),
    ],
)
def test_each_form_gives_the_same_lengths(model):
    assert model.energy([[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2]]).tolist() == [14, 18, 16]
    assert model.objective(model.state_of("cabd")) == 16
    assert model.route([2, 0, 1, 3]) == [*"cabd"]
    assert jax.jit(lambda m, s: m.energy(s))(model, np.array([0, 2, 1, 3])) == 18
    assert model.longest().objective([0, 2, 1, 3]) == 18 == -model.longest().energy([0, 2, 1, 3])


def test_metrics():
    def leg(metric, one, other):
        return ja.tour(coordinates=[one, other], metric=metric).energy([0, 1]) / 2

    assert leg("manhattan", (1, 1), (4.5, -3)) == 7.5
    assert leg("chebyshev", (1, 1), (4.5, -3)) == 4
    assert leg("great_circle", (0, 179), (90, 12)) == pytest.approx(10_007.557)


@pytest.mark.parametrize("metric", sorted({id(m): name for name, m in METRICS.items()}.values()))
def test_a_device_computes_the_same_distances(metric, monkeypatch):
    monkeypatch.setattr(Tour, "is_tabulated", False)
    points = 45 + POINTS / 8
    road_map = road_map_of(ja.tour(coordinates=points, metric=metric))
    exact = ja.tour(coordinates=points, metric=metric).distance_matrix()
    one, other = np.triu_indices(12, 1)
    found = jax.jit(jax.vmap(road_map.distance))(one, other) * road_map.units.largest
    np.testing.assert_allclose(found, exact[one, other], rtol=1e-6)
    np.fill_diagonal(exact, np.inf)
    assert np.array_equal(exact[np.arange(12), road_map.nearest], np.sort(exact)[:, :8].T)


@given(st.integers(4, 9).flatmap(lambda size: st.permutations(range(size))), st.data())
def test_a_reversal_changes_the_length_by_at_most_delta(order, data):
    model = ja.tour(coordinates=POINTS[: len(order)])
    i, j = sorted(data.draw(st.tuples(*[st.integers(0, len(order))] * 2)))
    turned = order[:i] + order[i:j][::-1] + order[j:]
    assert abs(model.energy(turned) - model.energy(order)) <= model.largest_change()
    assert model.energy(np.roll(order[::-1], i)) == model.energy(order)


def test_many_cities_need_no_table_even_if_they_coincide():
    points = np.random.default_rng(0).integers(0, 3, (20_000, 2))
    tracemalloc.start()
    model = ja.tour(coordinates=points)
    assert 0 < model.typical_change() <= model.largest_change()
    assert not model.distance(np.arange(20_000), model.nearest).any()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 20_000


def test_a_quick_tour_is_at_most_twice_the_shortest():
    # Clusters on a line, each larger than a list of nearest cities: the shortest goes out and back.
    places = np.random.default_rng(0).permutation(np.repeat(np.arange(150.0), 20))
    model = ja.tour(coordinates=np.c_[places, 0 * places])
    assert model.energy(model.quick_tour()) <= 2 * (2 * 149)
    assert ja.tour(DISTANCES).energy(ja.tour(DISTANCES).quick_tour()) <= 16
    assert ja.tour([[0]]).quick_tour().tolist() == [0]


@pytest.mark.parametrize(("size", "length"), [(1, 0), (3, 12)])
def test_tours_with_no_choice(size, length):
    model = ja.tour(coordinates=[*RECTANGLE.values()][:size])
    chain = ja.anneal(jax.random.key(0), model, ja.schedules.constant(1.0), 3)
    assert chain.state.tolist() == [*range(size)]
    assert chain.average == length


@pytest.mark.slow
def test_anneal_under_vmap_with_a_function_of_the_tour():
    model = ja.tour(coordinates=RECTANGLE)

    def chain(key):
        cold = ja.schedules.constant(50.0)
        return ja.anneal(key, model, cold, 60, observable=model.energy, initial_state=[3, 1, 2, 0])

    chains = jax.vmap(chain)(jax.random.split(jax.random.key(0), 5))
    assert (chains.state == np.arange(4)).all()
    assert ((chains.average >= 14) & (chains.average < 15)).all()


@pytest.mark.slow
def test_a_sweep_resumes_saves_and_compiles_once(tmp_path, compilations):
    model = ja.tour(coordinates=POINTS, labels=range(1, 13))
    options = {"num_chains": 16, "seed": 3}
    whole = ja.gamma_sweep(model, [0.01, 0.1], num_steps=100, record_at=[50, 100], **options)
    assert whole.mean[1, -1] < whole.mean[0, -1]
    for points in ([50], [50, 100]):
        options |= {"num_steps": points[-1], "record_at": points, "checkpoint": tmp_path / "run"}
        resumed = ja.gamma_sweep(model, [0.01, 0.1], **options)
    assert np.array_equal(resumed.mean, whole.mean)
    whole.save(tmp_path / "sweep.npz")
    assert np.array_equal(ja.load(tmp_path / "sweep.npz").mean, whole.mean)
    compilations.clear()
    other = ja.tour(coordinates=POINTS[::-1] * 3)
    ja.gamma_sweep(other, [0.02, 0.2], num_chains=16, num_steps=100, record_at=[50, 100], seed=4)
    assert not compilations


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either distances or coordinates"),
        ({"distances": POINTS}, "use coordinates="),
        ({"distances": [[0, 1], [2, 0]]}, "from 0 to 1 is 1, but 2 back: 2-opt reverses"),
        ({"distances": [[0, 10**7], [10**7 + 1, 0]]}, "needs symmetric distances"),
        ({"distances": [[0, np.nan], [2, 0]]}, "distances[0, 1] must be finite"),
        ({"distances": np.zeros((0, 0))}, "must be at least 1"),
        ({"distances": {("a", "b"): 1, ("b", "c"): 1}}, "all 3 pairs, got 2"),
        ({"distances": {(0, 1): 1, (1, 0): 1, (1, 2): 1}}, "no distance from 0 to 2"),
        ({"distances": PAIRS | {("b", "a"): 0}}, "from 'a' to 'b' is 3, but 0 back"),
        ({"distances": DISTANCES, "metric": "GEO"}, "metric applies to coordinates"),
        ({"distances": DISTANCES, "labels": "abc"}, "3 names for 4 cities"),
        ({"distances": DISTANCES, "labels": "abca"}, "must all differ"),
        ({"coordinates": POINTS, "metric": "taxi"}, "metric must be one of"),
        ({"coordinates": [1, 2]}, "a row for each city"),
        ({"coordinates": [(120, 10)], "metric": "great_circle"}, "latitude comes first"),
        ({"coordinates": POINTS * 1e200}, "must lie within"),
    ],
)
def test_bad_problems(arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        ja.tour(**arguments)


@pytest.mark.parametrize("state", [[1, 2, 3, 4], [0, 1, 1, 3], [0, 1, 2], [0, 1, 2, 3.5]])
def test_a_state_must_visit_each_city_once(state):
    with pytest.raises(ValueError, match="state"):
        ja.tour(DISTANCES).energy(state)
