import itertools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from jax import lax

import jaxanneal as ja
from jaxanneal.kernels.common.randomness import Clock, Stream, chain_keys
from jaxanneal.kernels.tours.road_map import road_map_of
from jaxanneal.kernels.tours.two_opt import TwoOpt
from jaxanneal.models.tours.tour import Tour

POINTS = np.random.default_rng(0).uniform(0, 1, (40, 2))


def every_tour(size):
    rest = np.array(list(itertools.permutations(range(1, size))))
    return np.insert(rest[rest[:, 0] < rest[:, -1]], 0, 0, axis=1)


def run(kernel, chains, beta, steps, start=None):
    """The states of the chains with these numbers, and the lengths that the kernel tracked."""

    @jax.jit
    def go(kernel, keys):
        def step(n, block):
            stream = Stream(keys, Clock(n.astype("u4"), jnp.uint32(0)))
            return kernel.step(block, jnp.full(len(chains), beta, "f4"), stream)

        states = None if start is None else jnp.tile(start[:, None], len(chains))
        block = lax.fori_loop(1, steps + 1, step, kernel.start(Stream(keys, Clock.at(0)), states))
        return kernel.read(block).T, kernel.measure(block)

    states, parts = go(kernel, chain_keys(np.uint32([1, 0]), 0, np.asarray(chains)))
    return np.asarray(states), np.sum(parts, 0, np.float64) * kernel.road_map.units.largest


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WithoutHastings(TwoOpt):
    near_bonus = 0.0


def chance_of_the_counts(kind, beta, steps, too_cold=1.0, start=None):
    """The p-value of the counts of all 60 tours of 6 cities, with lists that leave cities out."""
    model, tours = ja.tour(coordinates=POINTS[:6]), every_tour(6)
    nearest = np.argsort(model.distance_matrix())[:, 1:3].T.astype(np.uint32)
    kernel = kind("energy", True, replace(road_map_of(model), nearest=nearest))
    states, _ = run(kernel, range(20_000), beta * too_cold, steps, start)
    counts = (states[:, None] == tours).all(2).sum(0)
    weights = np.exp(-beta * model.energy(tours))
    return scipy.stats.chisquare(counts, len(states) * weights / weights.sum()).pvalue


def test_every_tour_has_its_gibbs_probability():
    assert chance_of_the_counts(TwoOpt, 2.0, 150, start=np.arange(6)) > 1e-3


def test_the_start_is_uniform():
    assert chance_of_the_counts(TwoOpt, 0.0, 0) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "too_cold"), [(WithoutHastings, 1.0), (TwoOpt, 1.15)])
def test_a_wrong_kernel_is_rejected(kind, too_cold):
    assert chance_of_the_counts(kind, 2.0, 150, too_cold, np.arange(6)) < 1e-9


@pytest.mark.slow
def test_sample_gives_the_exact_mean_length_at_any_scale():
    lengths = ja.tour(coordinates=POINTS[:10]).energy(every_tour(10))
    betas = np.array([0, 2.0, 6.0])
    exact = [np.average(lengths, weights=np.exp(-beta * lengths)) for beta in betas]
    for scale in (1, 1e-12, 1e12):
        model = ja.tour(coordinates=POINTS[:10] * scale)
        result = ja.sample(model, betas / scale, num_chains=64, num_steps=3000, seed=0)
        assert np.abs((result.mean - np.multiply(exact, scale)) / result.error).max() < 4
        assert result.error.max() < 3e-3 * scale


@pytest.mark.slow
def test_a_path_depends_on_neither_the_block_nor_the_device_nor_the_listing():
    model = ja.tour(coordinates=POINTS)
    kernel, start = TwoOpt("energy", True, road_map_of(model)), np.arange(40)
    states, lengths = run(kernel, range(4), 8.0, 30, start)
    assert len(np.unique(states, axis=0)) == 4
    np.testing.assert_allclose(lengths, model.energy(states), rtol=1e-7)
    for other in (
        run(kernel, [2, 3], 8.0, 30, np.roll(start[::-1], 7)),
        run(replace(kernel, on_cpu=False), [2, 3], 8.0, 30, start),
    ):
        assert np.array_equal(other[0], states[2:])
        assert np.array_equal(other[1], lengths[2:])


@pytest.mark.slow
def test_computed_distances_give_the_path_of_the_table(monkeypatch):
    points = (POINTS * 1000).round() + 1e9  # where float32 has steps of 64
    model = ja.tour(coordinates=points, metric="CEIL_2D")
    listed = road_map_of(model)
    monkeypatch.setattr(Tour, "is_tabulated", False)
    computed = replace(road_map_of(replace(model)), nearest=listed.nearest)
    one, other = (run(TwoOpt("energy", True, m), [0], 0.01, 50) for m in (listed, computed))
    assert np.array_equal(one[0], other[0])
    assert one[1] == other[1] == model.energy(one[0])


@pytest.mark.slow
def test_infinite_beta_untangles_a_circle():
    angles = np.arange(30) * 2 * np.pi / 30
    model = ja.tour(coordinates=np.c_[np.cos(angles), np.sin(angles)])
    states, _ = run(TwoOpt("energy", True, road_map_of(model)), range(3), np.inf, 3000)
    assert (states == np.arange(30)).all()
