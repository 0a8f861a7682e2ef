import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.kernels import transitions
from jaxanneal.kernels.common.randomness import U32, Clock, Stream
from jaxanneal.kernels.multispin.bit_lattice import BitLattice
from jaxanneal.kernels.quadratic import layouts
from jaxanneal.models.colouring import colour_lattice

SHAPES = [(64,), (400,), (8, 8), (10, 10), (2, 64), (64, 6), (12, 24), (4, 8, 12), (4, 4, 4, 4)]


def stream(lanes):
    return Stream(tuple(np.arange(2 * lanes, dtype=U32).reshape(2, -1)), Clock.at(1))


@pytest.mark.slow_except("(64,)", "(8, 8)")
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_quench_follows_the_neighbours_exactly(shape):
    # With a small field there are no ties, so a step at β = ∞ is known in advance.
    model = ja.lattice(shape, coupling=-0.75, field=0.25)
    kernel = BitLattice("energy", True, model)
    spins = np.random.default_rng(0).choice([-1, 1], (*shape, 3))

    @jax.jit
    def quench(spins):
        block = kernel.step(kernel.start(stream(3), spins), np.full(3, np.inf, "f4"), stream(3))
        return kernel.read(block), kernel.measure(block)

    after, parts = quench(spins)
    colours = colour_lattice(shape, (True,) * len(shape)).reshape(*shape, 1)
    for colour in (0, 1):
        around = sum(np.roll(spins, s, axis) for axis in range(len(shape)) for s in (-1, 1))
        spins = np.where(colours == colour, np.sign(-0.75 * around + 0.25), spins)
    np.testing.assert_array_equal(after, spins)
    energies = model.quadratic.energy(np.moveaxis(spins, -1, 0))
    np.testing.assert_allclose(np.dot(kernel.readout().scales, parts), energies)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [ja.lattice((8, 4, 4), -1.0), ja.lattice((10, 10), 0.7, -0.3)], ids=["3D", "field"]
)
def test_time_averages_agree_with_the_general_kernel(model, monkeypatch):
    monkeypatch.setattr(transitions, "gibbs_layout", layouts._unpacked_layout)

    def sweep(model, gamma):
        options = {"num_chains": 4096, "num_steps": 30, "record_at": [1, 3, 30]}
        return ja.gamma_sweep(model, [gamma], observable="energy", seed=1, **options)

    def z(a, b):
        means = (a.mean - b.mean) / np.hypot(a.mean_error, b.mean_error)
        variances = (a.variance - b.variance) / np.hypot(a.variance_error, b.variance_error)
        return np.abs([means, variances]).max()

    packed, general = sweep(model, 0.08), sweep(model.quadratic, 0.08)
    assert packed.layout == "bit-sliced lattice" != general.layout
    assert z(packed, general) < 4
    assert z(sweep(model, 0.08 * 1.02), general) > 8


@pytest.mark.slow
def test_the_form_for_gpus_follows_the_same_path(monkeypatch):
    options = {"num_chains": 3, "num_steps": 21, "record_at": [3, 11, 21], "seed": 1}
    plain = ja.gamma_sweep(ja.lattice(64), [0.2], **options)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(BitLattice, "unroll", 2)  # eight take long to compile for a CPU
    np.testing.assert_array_equal(
        ja.gamma_sweep(ja.lattice(64), [0.2], **options).paths, plain.paths
    )


@pytest.mark.slow
def test_counts_that_take_two_digits_are_exact(monkeypatch):
    # Only lattices of 2^28 sites need them, which is too large for a test.
    monkeypatch.setattr(BitLattice, "_num_digits", lambda kernel: 2)
    model = ja.lattice((4096, 2304), 1, 0.5)
    kernel = BitLattice("energy", True, model)
    white = np.zeros((*kernel.tiles.word_shape, 1), U32)
    white[0, 0] = 1
    parts = kernel.measure((0 * white, white))
    assert parts[1] == 1
    assert np.dot(kernel.readout().scales, parts) == -1.5 * model.num_sites + 8 - 1
