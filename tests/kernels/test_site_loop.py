"""The site loop's short cuts change neither its path nor its count of the energy."""

import jax
import networkx as nx
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.kernels.common.randomness import Clock, Stream
from jaxanneal.kernels.quadratic import site_loop
from jaxanneal.kernels.quadratic.flip_loop import FlipLoop
from jaxanneal.kernels.quadratic.site_loop import SiteLoop
from jaxanneal.kernels.quadratic.tables import build_tables

SIZE = 300


def after_a_sweep(loop, model, tracks, lanes, states=None, padded=False):
    tables = build_tables(model, model.colours, padded)
    kernel = loop(tracks, True, tables, tables.graph.sites.shape)

    @jax.jit
    def run(kernel, keys):
        block = kernel.start(Stream(keys, Clock.at(0)), states)
        block = kernel.step(block, np.float32([2]), Stream(keys, Clock.at(1)))
        return kernel.read(block), kernel.measure(block)

    return *run(kernel, (np.arange(lanes, dtype=np.uint32),) * 2), kernel.readout()


@pytest.mark.slow_except("known")
@pytest.mark.parametrize("traced", [False, True], ids=["known", "traced"])
def test_the_largest_changes_all_of_one_sign_do_not_overflow_a_digit(traced):
    # Each field is just below a power of two, and so fills its limb. Every site rises.
    fields = np.random.default_rng(0).uniform(63, 64, SIZE).astype(np.float32)
    model, states = ja.ising(np.pi * 1e-9 - fields.astype(float), {}), -np.ones((SIZE, 32))

    def rise(model):
        return after_a_sweep(SiteLoop, model, "energy", 32, states)

    states, parts, (offset, scales) = jax.jit(rise)(model) if traced else rise(model)
    assert (states == 1).all()
    tracked = offset + np.array(scales) @ np.array(parts)
    np.testing.assert_allclose(tracked, model.linear.sum(), rtol=1e-6 if traced else 1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tracks", "lanes", "padded"),
    [("energy", 128, False), ("energy", 32, True), ("magnetization", 96, False), (None, 128, True)],
)
def test_fetching_ahead_keeps_the_path(monkeypatch, tracks, lanes, padded):
    monkeypatch.setattr(site_loop, "_CACHE", 0)
    rng, graph = np.random.default_rng(0), nx.gnm_random_graph(SIZE, SIZE, seed=0)
    assert nx.number_of_isolates(graph)
    model = ja.ising(rng.normal(size=SIZE), {edge: rng.normal() for edge in graph.edges})
    states, parts, _ = after_a_sweep(SiteLoop, model, tracks, lanes, padded=padded)
    expected_states, expected_parts, _ = after_a_sweep(FlipLoop, model, tracks, 1, padded=padded)
    np.testing.assert_array_equal(states[:SIZE, :1], expected_states[:SIZE])
    assert [part[0] for part in parts] == [part[0] for part in expected_parts]
