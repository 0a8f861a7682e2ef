"""Several GPUs share the chains, and give the bits that one does. Host devices stand in."""

import os
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._core.target import Target
from jaxanneal.driver import shares
from jaxanneal.driver.costs import Steps
from jaxanneal.kernels.base import Form
from jaxanneal.mcmc.observables import check_observable
from tests.support import run_python

TORUS = ja.lattice((64, 64))


@pytest.mark.parametrize(
    ("chains", "widest", "devices", "splits", "expected"),
    [
        (65536, 65536, 1, False, 65536),
        (65536, 65536, 8, False, 8192),
        (65536, 65536, 3, False, 21856),
        (4096, 4096, 8, False, 2048),  # a third share would be mostly launches
        (256, 256, 8, False, 256),
        (9 * 2**16, 2**16, 8, False, 9 * 2**12),  # two full waves, and not one block in the second
        (256, 256, 8, True, 32),
        (128, 128, 8, True, 128),
    ],
)
def test_each_device_gets_a_share_that_is_worth_it(chains, widest, devices, splits, expected):
    steps, target = Steps(TORUS, Form.SWEEP, chains), Target("gpu", (None,) * devices)
    assert shares.share_of(steps, target, widest, 32, splits) == expected


@pytest.mark.parametrize(
    ("observable", "expected"),
    [
        (lambda s: (s * jnp.roll(s, 1, 0)).sum(), False),
        (lambda s: jnp.abs(s.mean()), False),
        (lambda s: jnp.sin(s * 0.3).sum(), True),
        (lambda s: s[0] @ np.linspace(0, 1, 64), True),
    ],
    ids=["integers", "mean", "floats", "product"],
)
def test_sums_of_floats_keep_their_width(observable, expected):
    assert shares.rounds_by_width(check_observable(TORUS, observable), TORUS) == expected


def test_a_mean_of_large_values_keeps_its_width():
    large = SimpleNamespace(state_bounds=lambda: (0, 2**50))
    assert shares.rounds_by_width(check_observable(TORUS, jnp.mean), large)


CODE = """
import tempfile, warnings
import jax, jax.numpy as jnp, numpy as np, jaxanneal as ja
from jaxanneal._core import storage
from jaxanneal._core.target import Target
from jaxanneal.dimod import SimulatedAnnealingSampler
from jaxanneal.driver import shares
from jaxanneal.driver.runner import Runner
from jaxanneal.solver.problem import SearchSpace

warnings.simplefilter("ignore")
shares._LEAST_WORK, SearchSpace.lanes = 1e-9, 32  # a job that needs no such help would take hours
advance, busy = Runner.advance, set()

def noting(job, steps):
    taken = advance(job, steps)
    blocks = -(-len(job.live.chains) // job.ensemble.lanes)
    busy.add(min(blocks, job.devices.mesh.size))
    return taken

def on(count, call):
    Runner.advance, Target.current = noting, lambda: Target("gpu", tuple(jax.devices()[:count]))
    busy.clear()
    return storage.digest(call()), max(busy)

def report(call):
    digests, counts = zip(*(on(count, call) for count in (1, 3, 4)))
    print(len(set(digests)), *counts)

rng = np.random.default_rng(0)
ring = ja.lattice(20, rng.normal(size=(1, 20)))
path = tempfile.TemporaryDirectory()

def swept(steps=30, **options):
    options |= dict(num_chains=768, num_steps=steps, seed=1)
    return ja.gamma_sweep(ring, [0.1, 0.2, 0.4], **dict(observable="energy") | options)
"""
JOBS = {
    "sweep": """
report(swept)
file = path.name + "/run.npz"
on(3, lambda: swept(10, checkpoint=file)), on(1, lambda: swept(20, checkpoint=file))
assert on(4, lambda: swept(checkpoint=file)) == (on(1, swept)[0], 4)
# The control: sums that are cut at the blocks alone do differ.
absorb = ja.runs.power_sums.PowerSums.absorb
def by_block(self, *arguments):
    self.plan.grain = 2**30
    absorb(self, *arguments)
ja.runs.power_sums.PowerSums.absorb = by_block
assert on(1, swept)[0] != on(4, swept)[0]
""",
    "packed": """
ring = ja.ising(None, {(k, (k + 1) % 130): rng.choice([-1, 1]) for k in range(130)})
assert on(1, lambda: swept(2).layout)[0] == storage.digest("packed chains")
report(swept)
""",
    "own observable": """
report(lambda: swept(observable=lambda s: jnp.abs(s.mean())))
assert on(4, lambda: swept(observable=lambda s: jnp.sin(s * 0.3).sum()))[1] == 1
""",
    "sample": "report(lambda: ja.sample(ring, [0.2, 0.5], num_chains=200, num_steps=9, seed=2))",
    "algorithm1": """
options = dict(max_steps=20, num_chains=400, record_at=[5], seed=3)
report(lambda: ja.algorithm1(ring, 1, 0, **options))
""",
    "reads": """
options = dict(num_reads=400, num_sweeps=5, beta_range=[0.1, 0.5], seed=4)
sampler = SimulatedAnnealingSampler()
chain = {(k, k + 1): 1 for k in range(20)}
report(lambda: np.array(sampler.sample_ising({}, chain, **options).record.sample))
""",
    "solve": """
glass = ja.lattice((6, 6), rng.choice([-1, 1], (2, 6, 6)))
def solved():
    found = ja.solve(glass, num_sweeps=30, num_chains=160, seed=5)
    return found.states, found.history_sweeps, found.history_energies
report(solved)
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_one_three_and_four_devices_give_the_same_bits(job):
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    distinct, *busy = run_python(CODE + JOBS[job], env=os.environ | settings).split()
    assert (distinct, busy) == ("1", ["1", "3", "4"])
