"""The general kernels against exact moments. Each test also runs the kernel 2% too cold."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._core import storage
from jaxanneal._core.target import Target
from jaxanneal.kernels.common.categorical import Candidates
from jaxanneal.kernels.common.randomness import below
from jaxanneal.kernels.local.gibbs import LocalGibbs
from tests import zoo
from tests.exact.plain import SYSTEMS, observables, system
from tests.support import REFERENCE, worst_z


@pytest.mark.slow_except("double_well")
@pytest.mark.parametrize(
    "name", ["potts3_triangle", "frustrated5_metropolis", "double_well", "triple_well"]
)
def test_reference_moments(name):
    (model, kernel), (names, function) = system(name), observables(name)
    for part in ("moments", "moments_fixed_start"):
        table = SYSTEMS[name][part]
        runs, n = table["runs"][:3], table["n"][2:5]
        gammas = np.array([run["gamma"] for run in runs])
        exact = [
            np.array([[run[key][moment][2:5] for key in names] for run in runs]).transpose(0, 2, 1)
            for moment in ("mean", "variance")
        ]
        options = {"n0": table.get("offset", 0), "initial_state": table.get("initial_state")}
        options |= {"observable": function, "kernel": kernel, "record_at": n, "seed": 1}

        def miss(gammas, exact=exact, options=options):
            result = ja.gamma_sweep(model, gammas, num_chains=4096, num_steps=1000, **options)
            return worst_z(result, *exact)

        assert miss(gammas) < 4
        if part == "moments":
            assert miss(1.02 * gammas) > 6


@pytest.mark.slow_except(
    "potts-gibbs",
    "function-gibbs",
    "table-metropolis",
    "function-metropolis",
    "custom-metropolis",
    "chain-matrix",
)
@pytest.mark.parametrize(("name", "kernel"), zoo.CASES)
def test_every_kernel_follows_the_exact_recursion_and_resumes(name, kernel, tmp_path):
    model, gammas = zoo.model(name), np.array([0.15, 0.3])
    steps = 100 if kernel == "gibbs" else 400
    options = {"num_steps": steps, "record_at": [1, 3, 20, steps], "n0": 3, "observable": "energy"}
    if name == "custom":
        exact = ja.exact.gamma_sweep(zoo.ring_landscape(), gammas, initial_state=3, **options)
    else:
        exact = ja.exact.gamma_sweep(model, gammas, kernel=kernel, **options)

    def run(gammas, **changes):
        chains = 2048 if name == "chain" else 16384 if kernel == "metropolis" else 8192
        return ja.gamma_sweep(
            model, gammas, num_chains=chains, kernel=kernel, seed=1, **options | changes
        )

    result = run(gammas)
    assert worst_z(result, exact.mean, exact.variance) < 4
    assert worst_z(run(1.02 * gammas), exact.mean, exact.variance) > 5

    path = tmp_path / "run.npz"
    if name not in ("potts of 10", "table", "lattice"):  # these start as others do
        run(gammas, num_steps=20, record_at=[1, 3, 20], checkpoint=path)
        assert storage.digest(run(gammas, checkpoint=path)) == storage.digest(result)
    path.unlink(missing_ok=True)
    result.save(path)
    loaded = ja.load(path)
    assert storage.digest(loaded) == storage.digest(result)
    assert str(loaded).startswith(str(model))
    if (name, kernel) in [("function", "gibbs"), ("chain", "matrix")]:
        loaded.plot()


@pytest.mark.slow
@pytest.mark.parametrize("q", [3, 5])
def test_the_gpu_layout_of_a_potts_model_follows_the_exact_recursion(q, monkeypatch):
    def as_for_a_gpu(model, request, of=LocalGibbs.of):
        return of(model, request._replace(target=Target("gpu")))

    monkeypatch.setattr(LocalGibbs, "of", as_for_a_gpu)
    pairs = itertools.combinations(range(5), 2) if q == 5 else [(k, (k + 1) % 6) for k in range(6)]
    model = ja.potts({pair: (-2, 1, -1)[k % 3] for k, pair in enumerate(pairs)}, q)
    options = {"num_steps": 100, "record_at": [1, 3, 100], "n0": 3, "observable": "energy"}
    exact = ja.exact.gamma_sweep(model, [0.2], **options)

    def miss(gamma):
        result = ja.gamma_sweep(model, [gamma], num_chains=8192, seed=1, **options)
        assert result.layout == "colour classes"
        return worst_z(result, exact.mean, exact.variance)

    assert miss(0.2) < 4
    assert miss(0.204) > 5


@pytest.mark.slow
def test_kuensch_reference_moments_and_a_chain_that_flips_too_rarely():
    table, n = REFERENCE["kuensch"], REFERENCE["kuensch"]["n"][2:6]
    exact = table["mean"][2:6], table["variance"][2:6]
    options = {
        "num_chains": 2**16,
        "num_steps": 1000,
        "record_at": n,
        "initial_state": 0,
        "seed": 1,
    }
    result = ja.gamma_sweep(ja.kuensch(), **options)
    assert worst_z(result, *exact) < 4
    assert result.variance[0, -1] == pytest.approx(1 / 12, rel=0.02)
    assert "γ  " not in str(result)
    assert result.laws == ["no guarantee"]

    slow = ja.markov_chain(lambda n: jnp.eye(2) + (1 - 2 * jnp.eye(2)) / (1.02 * n))
    assert worst_z(ja.gamma_sweep(slow, **options), *exact) > 5


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kernel"), [("polynomial", "gibbs"), ("lattice", "metropolis")])
def test_the_magnetization_is_kept_count_of(name, kernel):
    options = {"num_steps": 30, "record_at": [1, 30], "kernel": kernel, "n0": 2}
    exact = ja.exact.gamma_sweep(zoo.model(name), [0.4], **options)
    result = ja.gamma_sweep(zoo.model(name), [0.4], num_chains=8192, seed=1, **options)
    assert result.observable == "magnetization"
    assert worst_z(result, exact.mean, exact.variance) < 4


@pytest.mark.slow
def test_metropolis_on_a_lattice_gives_kaufmans_energy():
    table = REFERENCE["lattices"]
    result = ja.sample(
        ja.lattice((8, 8)),
        [0.3, 0.306],
        num_chains=512,
        num_steps=8000,
        kernel="metropolis",
        seed=1,
    )
    misses = (result.mean - 64 * table["8x8"]["energy"][table["beta"].index(0.3)]) / result.error
    assert abs(misses[0]) < 4
    assert abs(misses[1]) > 5


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["gibbs", "metropolis"])
def test_small_differences_count_beside_a_huge_penalty(kernel):
    model = ja.potts({}, 3, [[1e9 + 0.123, 0.0, 0.5]])
    result = ja.sample(model, 1, num_chains=4096, num_steps=50, kernel=kernel, seed=1)
    assert abs(result.mean - 0.5 / (1 + np.exp(0.5))) < 4 * result.error


@pytest.mark.parametrize("count", [3, 12])
def test_a_rare_value_keeps_its_chance_wherever_it_stands(count):
    candidates, uniform = Candidates(count), jnp.array([2.0, 2.3, 2.0**31])
    for rare in (0, count - 1):
        weights = jnp.zeros((count, 3)).at[1].set(1).at[rare].set(1e-9)
        assert candidates.draw(candidates.listed(weights), uniform).tolist() == [rare, 1, 1]


def test_a_uniform_site_uses_64_bits():
    words = jax.random.bits(jax.random.key(0), (2, 500), jnp.uint32)
    size = 3 * 10**9
    expected = [((high << 32 | low) * size) >> 64 for high, low in words.T.tolist()]
    assert below(size, *words).tolist() == expected
