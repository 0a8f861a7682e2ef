"""The one operation in which a GPU runs a lattice's half sweep, or a tiny system."""

import dimod
import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._core.target import Target
from jaxanneal.dimod import SimulatedAnnealingSampler
from jaxanneal.kernels.common.elementwise import elementwise
from jaxanneal.kernels.multispin.bit_lattice import BitLattice
from jaxanneal.kernels.quadratic.in_registers import InRegisters


def mixed(pair, scale):
    return {"sum": pair[0] + pair[1], "large": pair[0] * scale > 2}


def test_it_is_its_function_as_one_operation_for_each_result():
    def run(column):
        return elementwise(mixed, (column[:, None], np.arange(3, dtype="i4")), np.float32(0.5))

    columns = np.arange(8, dtype="i4").reshape(2, 4)
    expected = mixed((columns[..., None] + np.zeros(3, "i4"), np.arange(3)), 0.5)
    np.testing.assert_equal(jax.device_get(jax.jit(jax.vmap(run))(columns)), expected)
    assert jax.jit(run).lower(columns[0]).as_text().count("stablehlo.map") == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the chains have not mixed")
@pytest.mark.parametrize("field", [0.0, 0.3])
def test_a_lattice_takes_one_path_in_either_form(monkeypatch, field):
    def run(on_cpu):
        monkeypatch.setattr(Target, "on_cpu", on_cpu)
        model = ja.lattice((8, 16), -1.0, field)
        return ja.sample(model, 0.3, num_chains=4, num_steps=9, seed=1)

    monkeypatch.setattr(BitLattice, "unroll", 1)
    np.testing.assert_array_equal(run(True).states, run(False).states)


@pytest.mark.slow
def test_registers_serve_traced_weights_64_bit_functions_and_reads(monkeypatch):
    model = ja.ising([0.3, -1, 0.5], {(0, 1): 1.1, (1, 2): -0.7, (0, 2): np.pi})
    keys, bqm = jax.random.split(jax.random.key(0), 32), dimod.generators.ran_r(1, 6, seed=0)

    def run(on_cpu):
        def chain(key, model):
            return ja.anneal(key, model, ja.schedules.constant(0.4), 9).state

        monkeypatch.setattr(Target, "on_cpu", on_cpu)
        options = {"num_chains": 32, "num_steps": 9, "seed": 1}
        sweep = ja.gamma_sweep(model, 0.2, observable=lambda s: 1e9 + s[0] / 3, **options)
        reads = SimulatedAnnealingSampler().sample(bqm, num_reads=32, num_sweeps=50, seed=1)
        return jax.jit(jax.vmap(chain, (0, None)))(keys, model), sweep.mean, reads.first.energy

    monkeypatch.setattr(InRegisters, "unroll", 2)
    np.testing.assert_equal(jax.device_get(run(False)), jax.device_get(run(True)))
