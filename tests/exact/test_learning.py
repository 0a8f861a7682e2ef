import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from tests.exact.plain import close, system
from tests.support import worst_z

MODEL = system("frustrated5")[0]


@pytest.fixture(scope="module")
def learned():
    return ja.exact.best_schedule(MODEL, 100)


def final_energies(schedule, gammas):
    options = {"num_steps": 100, "record_at": [100], "observable": "energy"}
    return ja.exact.gamma_sweep(MODEL, gammas, schedule=schedule, **options).expectation[:, 0]


@pytest.mark.slow
def test_a_learned_schedule_beats_the_best_logarithmic_and_geometric_ones(learned):
    close(final_energies(learned, 1), learned.value, rtol=1e-12)
    first, second = (x.ravel() for x in np.meshgrid(*[np.geomspace(0.01, 100, 40)] * 2))
    for name, family in [
        ("logarithmic", lambda a, b: ja.schedules.logarithmic(a, b)),
        ("geometric", lambda a, b: ja.schedules.geometric(a, b, 100)),
    ]:

        def on_grid(index, n, family=family):
            return family(*jnp.asarray([first, second])[:, index.astype(int)])(n)

        best_on_grid = final_energies(on_grid, np.arange(len(first))).min()
        reported, rival = getattr(learned, f"{name}_value"), getattr(learned, name)
        close(final_energies(lambda _, n, rival=rival: rival(n), 1), reported, rtol=1e-12)
        assert best_on_grid - 0.01 < reported < best_on_grid + 1e-5
        assert learned.value < best_on_grid - 0.04


@pytest.mark.slow
def test_it_serves_as_a_schedule_after_a_round_trip(learned, tmp_path):
    learned.save(tmp_path / "schedule.npz")
    loaded = ja.load(tmp_path / "schedule.npz")
    assert str(loaded) == str(learned)
    keys = jax.random.split(jax.random.key(0), 20_000)
    energies = MODEL.energy(jax.vmap(lambda key: ja.anneal(key, MODEL, loaded, 100).state)(keys))
    error = energies.std() / np.sqrt(len(keys))
    assert abs(energies.mean() - learned.value) < 4 * error
    assert abs(energies.mean() - learned.geometric_value) > 8 * error
    options = {"num_steps": 120, "record_at": [50, 120], "schedule": loaded}
    exact = ja.exact.gamma_sweep(MODEL, [0.5, 1], **options)
    simulated = ja.gamma_sweep(MODEL, [0.5, 1], num_chains=4000, seed=3, **options)
    assert worst_z(simulated, exact.mean, exact.variance) < 4
    close(learned.plot().axes[0].lines[0].get_ydata(), learned.betas, rtol=1e-6)


@pytest.mark.slow_except("error-double_well-options1")
@pytest.mark.parametrize(
    ("objective", "name", "options"),
    [
        ("miss", "double_well", {"initial_state": 4}),
        ("error", "double_well", {"initial_state": 4, "observable": lambda x: x == 0}),
    ],
)
def test_other_objectives_are_lowered_and_reported_exactly(objective, name, options):
    model, _ = system(name)
    found = ja.exact.best_schedule(model, 30, objective=objective, iterations=100, **options)
    exact = ja.exact.gamma_sweep(model, 1, num_steps=30, schedule=found, **options)
    value = 1 - exact.at_minimum if objective == "miss" else exact.mean_squared_error()
    close(found.value, value[0, -1])
    assert found.value < 0.995 * min(found.geometric_value, found.logarithmic_value)


@pytest.mark.slow
def test_the_scale_of_the_energy_does_not_matter(learned):
    couplings = dict(zip(map(tuple, MODEL.pairs.tolist()), MODEL.weights * 1e-9, strict=True))
    tiny = ja.exact.best_schedule(ja.ising(MODEL.linear * 1e-9, couplings, order=range(5)), 100)
    close(tiny.value * 1e9, learned.value, rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"objective": "speed"}, "objective must be one of"),
        ({"observable": "energy"}, "observable applies to"),
        ({"num_steps": 10**9}, "above the limit"),
        ({"model": ja.kuensch()}, "not by an energy"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ja.exact.best_schedule(**{"model": MODEL, "num_steps": 10} | change)
