"""Every job runs under a user's debugging settings, and leaves a bounded number of programs."""

import gc
from functools import lru_cache

import dimod
import jax
import numpy as np
import pytest
from jax.extend.backend import get_backend

import jaxanneal as ja
from jaxanneal._core import scope, storage
from jaxanneal.dimod import SimulatedAnnealingSampler
from jaxanneal.driver import devices
from jaxanneal.network.examples import example_scenario

GLASS = ja.lattice((5, 7), np.random.default_rng(0).normal(size=(2, 5, 7)))
COOLING = ja.schedules.logarithmic(0.1)
ROUTES = [[[0], [1]], [[0], [1]]], ja.network.log_utility([1, 2]), ja.network.quadratic_cost()


def anneal(key):
    return ja.anneal(key, GLASS, COOLING, 5).state


def reads(size):
    ring = dimod.BQM.from_ising({}, {(k, (k + 1) % size): 1 for k in range(size)})
    return SimulatedAnnealingSampler().sample(ring, num_sweeps=2, seed=1).record.sample


JOBS = {
    # Several blocks, so that other threads trace them.
    "sweep": lambda: ja.gamma_sweep(GLASS, [0.1, 0.3], num_chains=1100, num_steps=3, seed=1),
    "sample": lambda: ja.sample(ja.lattice((8, 8)), 0.01, num_chains=32, num_steps=50, seed=1),
    "algorithm1": lambda: ja.algorithm1(GLASS, 1, 0, max_steps=5, seed=1),
    "solve": lambda: ja.solve(GLASS, num_sweeps=20, seed=1).states,
    "dimod": lambda: reads(5),
    "exact": lambda: ja.exact.gamma_sweep(ja.lattice(4), [0.1, 0.2], num_steps=3),
    "schedule": lambda: ja.exact.best_schedule(ja.lattice(4), 3, iterations=2),
    "matrix": lambda: ja.exact.transition_matrix(ja.lattice(4), 0.3),
    "gap": lambda: ja.exact.spectral_gap(ja.lattice(4), 0.3),
    "sums": lambda: ja.exact.partial_sums(ja.lattice(4), COOLING, num_steps=10),
    "anneal": lambda: jax.vmap(jax.jit(anneal))(jax.random.split(jax.random.key(0), 3)),
    "optimum": lambda: ja.network.optimum(ja.network.example("example3")),
    "simulate": lambda: example_scenario("example1").simulate(1.0),
    "routes": lambda: ja.network.choose_routes(ja.network.RouteModel(*ROUTES), seed=1).state,
}


@pytest.mark.slow_except("sweep", "dimod", "matrix")
@pytest.mark.parametrize("name", JOBS)
def test_debugging_settings_change_nothing(name):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.disable_jit():
        devices._compiled.cache_clear()  # so that the job is traced here
        found = JOBS[name]()
        assert jax.config.jax_disable_jit
    assert storage.digest(found) == storage.digest(JOBS[name]())


def test_settings_made_for_all_threads_change_nothing():
    expected = storage.digest(JOBS["sweep"]())
    devices._compiled.cache_clear()
    jax.config.update("jax_numpy_rank_promotion", "raise")
    jax.config.update("jax_disable_jit", True)
    try:
        assert storage.digest(JOBS["sweep"]()) == expected
    finally:
        jax.config.update("jax_numpy_rank_promotion", "allow")
        jax.config.update("jax_disable_jit", False)


def test_a_warning_points_at_the_caller():
    with pytest.warns(UserWarning, match="feasible") as caught:
        ja.solve(ja.lattice(3), feasible=lambda state: False)
    assert {warning.filename for warning in caught} == {__file__}


def live_programs():
    gc.collect()
    return len(get_backend().live_executables())


@pytest.mark.slow
@pytest.mark.parametrize(
    "run",
    [
        lambda k: ja.gamma_sweep(ja.lattice(2 * k + 3), [0.1], num_chains=1, num_steps=1),
        lambda k: reads(200 * 4**k),
    ],
    ids=["sweep", "dimod"],
)
def test_the_least_recently_used_programs_are_evicted(run, monkeypatch, compilations):
    monkeypatch.setattr(devices, "_compiled", lru_cache(2)(devices._compiled.__wrapped__))
    run(0)
    run(1)
    before = live_programs()
    run(2)
    assert live_programs() == before
    assert compilations
    compilations.clear()
    run(2)
    assert not compilations


@pytest.mark.slow
def test_programs_that_only_jax_holds_are_forgotten_after_many_compilations(monkeypatch):
    double = jax.jit(lambda x: 2 * x)
    run = scope.job(lambda size: double(np.zeros(size)))
    monkeypatch.setattr(scope, "MOST_COMPILATIONS", 3)
    monkeypatch.setattr(scope, "_compilations", 0)
    monkeypatch.setattr(jax, "clear_caches", double.clear_cache)  # spares the other tests' programs
    before, counts = live_programs(), []
    for size in range(6):
        run(size + 1)
        double(np.zeros(size + 1))
        counts.append(live_programs() - before)
    assert counts == [1, 2, 3, 4, 1, 2]
