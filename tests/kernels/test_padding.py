import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal.kernels.common.neighbours import padded_size
from jaxanneal.kernels.common.randomness import Clock, Stream
from jaxanneal.kernels.quadratic.flip_loop import FlipLoop
from jaxanneal.kernels.quadratic.site_loop import SiteLoop
from jaxanneal.kernels.quadratic.tables import build_tables


@given(st.integers(0, 10**9))
def test_padding_holds_the_size_and_wastes_little_memory(size):
    assert size <= padded_size(size, 256) <= max(2**18, 1.125 * size)


@jax.jit
def three_sweeps(kernel, keys):
    block = kernel.start(Stream(keys, Clock.at(0)), None)
    block = jax.lax.fori_loop(
        np.uint32(1),
        np.uint32(4),
        lambda n, block: kernel.step(block, np.float32([0.3]), Stream(keys, Clock(n, 0 * n))),
        block,
    )
    return kernel.read(block), kernel.measure(block)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loop", "as_matrix", "lanes"),
    [(SiteLoop, False, 32), (FlipLoop, False, 1), (FlipLoop, True, 1)],
)
def test_spare_sites_leave_the_tracked_energy_exact(loop, as_matrix, lanes):
    for size in (1, 7, 33, 50):
        model = ja.qubo(np.random.default_rng(size).normal(size=(size, size)) + np.pi, offset=2.5)
        tables = build_tables(model, None if as_matrix else model.colours, padded=True)
        kernel = loop("energy", True, tables, tables.graph.sites.shape)
        states, parts = three_sweeps(kernel, (np.arange(lanes, dtype=np.uint32),) * 2)
        offset, scales = kernel.readout()
        tracked = offset + np.array(scales) @ np.array(parts)
        np.testing.assert_allclose(tracked, model.energy(np.array(states)[:size].T), rtol=1e-12)
