import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._core import storage
from tests import zoo
from tests.support import gibbs_mean, reference_ising, worst_z

GLASS = reference_ising("frustrated5")


def mean_overlap(model, beta):
    """For independent replicas, it follows from each site's own law."""
    values = model.site_values()[0]
    laws = gibbs_mean(model, beta, lambda states: states[..., None] == np.array(values))
    return (len(values) * np.square(laws).sum(1).mean() - 1) / (len(values) - 1)


@pytest.mark.slow_except("QUBO with 6 sites and 7 edges-gibbs-2")
@pytest.mark.parametrize(
    ("model", "kernel", "replicas"),
    [(zoo.model("qubo"), "gibbs", 2), (zoo.model("potts"), "metropolis", 3)],
    ids=str,
)
def test_the_mean_overlap(model, kernel, replicas):
    options = {"kernel": kernel, "replicas": replicas, "observable": "overlap", "seed": 1}
    result = ja.sample(model, [0.6, 0.612], num_chains=2048, num_steps=600, **options)
    misses = (result.mean - mean_overlap(model, 0.6)) / result.error
    assert abs(misses[0]) < 4
    assert abs(misses[1]) > 5
    assert result.states.shape == (2, 2048, replicas, model.num_sites)


@pytest.mark.slow
def test_a_function_receives_independent_copies():
    def squared_overlap(pair):
        return (pair[0] @ pair[1] / 5) ** 2

    correlations = gibbs_mean(GLASS, 0.4, lambda s: s[:, :, None] * s[:, None, :])
    options = {"replicas": 2, "observable": squared_overlap, "seed": 1}
    result = ja.sample(GLASS, 0.4, num_chains=2048, num_steps=100, **options)
    assert abs(result.mean - np.square(correlations).mean()) < 4 * result.error


@pytest.mark.slow
def test_each_replica_anneals_like_one_chain_and_resumes(tmp_path):
    options = {"observable": "energy", "initial_state": [1] * 5, "record_at": [2, 20]}
    exact = ja.exact.gamma_sweep(GLASS, [0.3], num_steps=40, **options)

    def run(num_steps, **more):
        more |= {"num_chains": 4096, "replicas": 2, "seed": 1}
        return ja.gamma_sweep(GLASS, [0.3], num_steps=num_steps, **options, **more)

    result, path = run(40), tmp_path / "run.npz"
    assert result.mean.shape == (1, 2, 2)
    assert worst_z(result, exact.mean[..., None], exact.variance[..., None]) < 4
    assert result.constants.gamma0 == ja.constants(GLASS).gamma0 / 2
    run(20, checkpoint=path)
    assert storage.digest(run(40, checkpoint=path)) == storage.digest(result)
    path.unlink()
    result.save(path)
    assert "in 2 replicas" in str(ja.load(path))


@pytest.mark.slow
@pytest.mark.parametrize("model", [GLASS, zoo.model("table")], ids=str)
def test_the_overlap_of_one_chain_under_jit(model):
    def run(model):
        return ja.anneal(jax.random.key(0), model, ja.schedules.constant(0.3), 1, replicas=2)

    chain = jax.jit(run)(model)
    chance = sum(1 / len(values) for values in model.site_values())
    agreements = int((chain.state[0] == chain.state[1]).sum())
    assert chain.average == pytest.approx(
        (agreements - chance) / (model.num_sites - chance), abs=1e-6
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicas": 0}, "replicas must be at least 1"),
        ({"observable": "overlap"}, "replicas=2"),
        ({"replicas": 2, "initial_state": np.ones((3, 5))}, "each of the 2 replicas"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        ja.sample(GLASS, 1, num_chains=3, num_steps=5, **options)
