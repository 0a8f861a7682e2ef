"""The one-kernel attribute is experimental: check that it holds, and that it never aborts."""

import re

import jax
import numpy as np
import pytest

import jaxanneal as ja
from tests.support import run_python

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="about XLA's CPU code")


@pytest.mark.slow_except("False-magnetization-1", "True-energy-64")
@pytest.mark.parametrize("num_chains", [1, 64])
@pytest.mark.parametrize(
    ("real", "observable"),
    [(False, "magnetization"), (False, "state"), (False, "energy"), (True, "energy")],
)
def test_the_sweep_is_one_kernel_and_never_copies_all_spins(num_chains, real, observable):
    bonds = np.random.default_rng(0).normal(size=(2, 25, 31))
    model = ja.lattice((25, 31), bonds if real else np.sign(bonds))

    def run(key):
        return ja.anneal(key, model, ja.schedules.constant(1), 5, observable=observable).average

    keys = jax.random.split(jax.random.key(0), num_chains)
    program = jax.jit(jax.vmap(run)).lower(keys).compile().as_text()
    assert re.search(r'call\(.*inlineable="false",xla_cpu_small_call="true"', program)
    # A computation that writes one row of the spins or fields runs once a site, or more often.
    whole = rf"= s\d+\[775,{num_chains}\]\S* "
    bodies = [
        part
        for part in program.split("\n\n")
        if re.search(r"update-slice\S* " + whole + "fusion", part)
    ]
    assert bodies
    assert not [body for body in bodies if re.search(whole + r"copy\(", body)]


@pytest.mark.slow
def test_constants_and_degenerate_models_do_not_abort_the_process():
    output = run_python(
        """
import jax, jax.numpy as jnp, numpy as np, jaxanneal as ja
cases = [
    (ja.ising([0.5], None), "energy", 1),
    (ja.ising([0.0], None), "magnetization", 40),
    (ja.ising([0.1, np.pi], None), "energy", 40),
    (ja.qubo({(0, 1): np.pi, (1, 1): 1}), "state", 1),
    (ja.ising(None, {}), "energy", 40),
    (ja.lattice((3, 3)), lambda s: s[0, 0], 40),
]
for model, observable, count in cases:
    start = np.ones(model.shape)
    def chain(key):
        schedule = ja.schedules.constant(0.0)
        return ja.anneal(key, model, schedule, 1, observable=observable, initial_state=start)
    keys = jax.random.split(jax.random.key(0), count)
    print(np.isfinite(jax.jit(lambda: jax.vmap(chain)(keys).average)()).all())
"""
    )
    assert output.split() == ["True"] * 6
