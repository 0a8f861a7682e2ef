import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.kernels.common.randomness import U32, Clock, Stream
from jaxanneal.kernels.multispin.signed_lattice import SignedLattice
from jaxanneal.kernels.quadratic import layouts
from tests.support import kernel_for


@pytest.fixture(autouse=True)
def _however_small(monkeypatch):
    monkeypatch.setattr(layouts, "_FEWEST_LATTICE_SITES", 0)


def glass(shape, values=(-1, 1), periodic=True):
    return ja.lattice(
        shape, np.random.default_rng(0).choice(values, (len(shape), *shape)), 0, periodic
    )


@pytest.mark.slow_except("energy-diluted")
@pytest.mark.parametrize(
    "model",
    [
        pytest.param(glass((12, 24), (-0.3, 0.3)), id="±J"),
        pytest.param(glass((8, 16), (-1, 0, 1)), id="diluted"),
        pytest.param(glass((4, 8, 12), periodic=(True, False, True)), id="3D"),
        pytest.param(ja.lattice((2, 64), periodic=False), id="ladder"),
        pytest.param(glass((128,)), id="ring"),
    ],
)
@pytest.mark.parametrize("tracks", ["energy", "magnetization"])
def test_a_quench_follows_the_neighbours_exactly(model, tracks):
    kernel, lanes = kernel_for(model, "gibbs", 3, tracks), 3
    assert isinstance(kernel, SignedLattice)
    stream = Stream(tuple(np.arange(2 * lanes, dtype=U32).reshape(2, -1)), Clock.at(1))

    @jax.jit
    def quench(spins):
        block = kernel.step(kernel.start(stream, spins), np.full(lanes, np.inf, "f4"), stream)
        return kernel.read(block), kernel.measure(block)

    before = np.random.default_rng(1).choice([-1, 1], (model.num_sites, lanes))
    after, parts = jax.device_get(quench(before.reshape(*model.shape, lanes)))
    spins, black = after.reshape(-1, lanes), (model.colours == 0)[:, None]
    couplings = model.upper_triangle + model.upper_triangle.T
    fields = np.where(black, couplings @ before, couplings @ spins).round(9)
    assert (fields * spins <= 0).all()
    assert (ties := spins[fields == 0]).size < 60 or abs(ties.mean()) < 0.5
    states, (offset, scales) = np.moveaxis(after, -1, 0), kernel.readout()
    expected = model.energy(states) if tracks == "energy" else spins.mean(0)
    np.testing.assert_allclose(offset + np.dot(scales, parts), expected, atol=1e-9)


def strip_energy(bonds, beta):
    """The mean energy of a lattice that is open along its first axis, by transfer matrix."""
    rows = 1 - 2 * (np.arange(2 ** bonds.shape[2])[:, None] >> np.arange(bonds.shape[2]) & 1)

    def log_z(beta):
        weights = np.ones(len(rows))
        for k, (down, along) in enumerate(zip(*bonds, strict=True)):
            weights *= np.exp(beta * (rows * np.roll(rows, -1, 1)) @ along)
            weights = np.exp(beta * (rows * down) @ rows.T) @ weights if k < 7 else weights
        return np.log(weights.sum())

    return (log_z(beta - 1e-5) - log_z(beta + 1e-5)) / 2e-5


@pytest.mark.slow_except("cpu")
@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_the_energy_is_exact_and_a_cold_kernel_fails(laid_out_for, platform):
    laid_out_for(platform)
    bonds = np.random.default_rng(2).choice([-1, -1, 0, 1, 1], (2, 8, 8))
    model, betas = ja.lattice((8, 8), bonds, periodic=(False, True)), np.array([0.3, 0.8])

    def z(coldness):
        result = ja.sample(model, coldness * betas, num_chains=64, num_steps=3000, seed=1)
        assert result.layout == "bit-sliced lattice"
        return np.abs(result.mean - [strip_energy(bonds, beta) for beta in betas]) / result.error

    assert z(1).max() < 4
    assert z(1.02).min() > 8


def test_other_lattices_keep_a_general_layout():
    bonds = np.random.default_rng(0).choice([-1, 1], (2, 16, 16))
    others = [
        ja.lattice((16, 16), bonds, 1),
        glass((16, 16), (1, 2)),
        glass((15, 16)),
        glass((4, 4)),
    ]
    assert {kernel_for(model, "gibbs", 64, "energy").name for model in others} == {"site loop"}


@pytest.mark.slow
def test_it_goes_on_from_another_layouts_checkpoint(monkeypatch, tmp_path):
    def sweep(steps, path):
        options = {"num_chains": 64, "record_at": [40], "seed": 1, "checkpoint": path}
        options["record_at"] += [steps] * (steps > 40)
        return ja.gamma_sweep(model, 0.2, num_steps=steps, observable="energy", **options)

    model = glass((16, 16), (-0.3, 0.3))
    with monkeypatch.context() as patch:
        patch.setattr(layouts, "signed_lattice", lambda *_: None)
        assert sweep(40, tmp_path / "run").layout == "site loop"
    resumed, whole = sweep(80, tmp_path / "run"), sweep(80, None)
    assert resumed.layout == "bit-sliced lattice"
    assert (np.abs(resumed.mean - whole.mean) < 6 * whole.mean_error).all()
