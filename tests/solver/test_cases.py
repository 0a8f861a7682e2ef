"""Faults that users of annealing libraries have met. Each toy is both listed and annealed."""

import inspect
import signal

import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.kernels.quadratic import layouts
from jaxanneal.solver import problem
from jaxanneal.solver.search import Search
from tests.solver.problems import FrozenSweep, assignment, glass, model_m, planted
from tests.support import all_states, run_python

COSTS = [[7, 2, 9, 4], [3, 8, 5, 6], [9, 4, 1, 7], [5, 6, 8, 2]]


def listed(model, **options):
    return ja.solve(model, **options)


def annealed(model, **options):
    """Every chain starts in the highest state, which leaves nothing to luck or to merging."""

    def highest(self, count, rng):
        states = all_states(self.core)
        return np.tile(states[self.core.energy(states).argmax()], (count, 1))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(problem.QuadraticSpace, "random_states", highest)
        result = ja.solve(model, num_sweeps=1500, seed=1, **options)
    assert "exact reductions" not in result.methods
    return result


@pytest.fixture(params=[listed, annealed])
def solve(request):
    return request.param


@pytest.mark.parametrize("num_sweeps", [None, 1500])
def test_empty_model(num_sweeps):
    result = ja.solve(ja.ising(None, None, 2.5), num_sweeps=num_sweeps)
    assert (result.state.shape, result.energy, result.sample) == ((0,), 2.5, {})


def test_one_variable(solve):
    result = solve(ja.ising({"q": -0.75}, {}))
    assert (result.sample, result.energy) == ({"q": 1}, -0.75)


def test_no_terms_at_all(solve):
    assert solve(ja.ising([0, 0, 0], None, 1.0)).energies.tolist() == [1.0] * 8


@pytest.mark.parametrize("scale", [1e-290, 1e-12, 1, 1e12, 1e290])
def test_any_scale_of_weights(solve, scale):
    result = solve(model_m(scale))
    assert result.state.tolist() == [-1, 1, 1, -1]
    assert result.energy == pytest.approx(-8 * scale, rel=1e-14, abs=0)


def test_tiny_fields_alone(solve):
    signs = (-1) ** np.arange(12)
    result = solve(ja.ising(signs * np.arange(1, 13) * 1e-9, None))
    assert (result.state == -signs).all()
    assert result.energy == pytest.approx(-7.8e-8, rel=1e-14, abs=0)


def test_the_offset_counts(solve):
    result = solve(ja.qubo({("a", "a"): 1, ("b", "b"): -2, ("a", "b"): 3}, -7.5))
    assert result.sample == {"a": 0, "b": 1}
    assert result.energies.tolist() == [-9.5, -7.5, -6.5, -5.5][: len(result.energies)]


def test_both_triangles_count(solve):
    matrix = np.array([[-2, 0, 0], [5, -3, 0], [-4, 1, 1]])
    for form in matrix, matrix.T, (matrix + matrix.T) / 2:
        result = solve(ja.qubo(form))
        assert (result.state.tolist(), result.energy) == ([1, 0, 1], -5)


def test_a_pair_given_twice_adds_up(solve):
    result = solve(ja.ising({0: 0.5}, {(0, 1): 2, (1, 0): -3}))
    assert (result.state.tolist(), result.energy) == ([-1, -1], -1.5)


def test_labels_of_mixed_types(solve):
    p, q, r, t = "x", 7, ("x", 0), frozenset({1})
    result = solve(ja.ising({p: 1, q: -0.5}, {(p, q): -2, (q, r): 1, (r, t): 1}))
    assert (result.sample, result.energy) == ({p: -1, q: -1, r: 1, t: -1}, -4.5)


def test_a_start_of_bits(solve):
    model = ja.qubo({(0, 0): -1, (1, 1): -2, (2, 2): 1, (0, 1): -1, (1, 2): 2})
    result = solve(model, initial_state=[0, 0, 1])
    assert (result.state.tolist(), result.energy) == ([1, 1, 0], -4)
    for wrong, cause in ([0, 2, 1], "holds 2"), ([0, 1], "shape"):
        with pytest.raises(ValueError, match=f"initial_state .*{cause}"):
            solve(model, initial_state=wrong)


def test_zero_sweeps_return_the_start_by_label():
    model = ja.ising({"b": 1, "a": -2, "c": 0.5}, {("a", "c"): 1})
    start = {"c": 1, "a": -1, "b": -1}
    result = ja.solve(model, initial_state=start, num_sweeps=0)
    assert (result.sample, result.energy, result.stop_reason) == (start, 0.5, "num_sweeps")


def test_seeds_repeat_and_differ():
    model, seeds = glass(200), [0, 2**31, 2**32 - 1, 2**32, np.int64(5)]
    runs = [[ja.solve(model, num_sweeps=5, seed=s).states.tobytes() for s in seeds] for _ in "12"]
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == len(seeds)
    fresh = ja.solve(model, num_sweeps=5)
    assert (ja.solve(model, num_sweeps=5, seed=fresh.seed).states == fresh.states).all()
    with pytest.raises(TypeError, match="seed must be an integer"):
        ja.solve(model, seed=1.5)


SEEDED_RUN = """
import numpy as np, jaxanneal as ja
rng = np.random.default_rng(0)
edges = {(f"s{u}", f"s{v}"): 1 for u, v in rng.integers(200, size=(700, 2))}
result = ja.solve(ja.maxcut(edges), num_sweeps=1500, num_chains=96, seed=3)
answer = str([result.states.tolist(), result.history_sweeps.tolist()])
"""


@pytest.mark.slow
def test_a_seed_repeats_in_a_new_process_on_other_devices():
    here = {}
    exec(SEEDED_RUN, here)
    two_devices = "import jax; jax.config.update('jax_num_cpu_devices', 2)"
    assert run_python(f"{two_devices}{SEEDED_RUN}print(answer)").strip() == here["answer"]


def test_energies_beyond_float32(solve):
    result = solve(ja.qubo({(0, 0): -16777217, (1, 1): -16777216, (0, 1): 4e7}))
    assert (result.state.tolist(), result.energy) == ([1, 0], -16777217)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_term_that_is_not_finite(bad):
    dimod = pytest.importorskip("dimod")
    with pytest.raises(ValueError, match=r"\(0, 1\)"):
        ja.solve(dimod.BQM({0: 1}, {(0, 1): bad}, 0, "SPIN"))


def test_a_time_limit_cuts_a_billion_sweeps_short():
    result = ja.solve(model_m(), num_sweeps=10**9, time_limit=0.2)
    assert (result.energy, result.stop_reason) == (-8, "time_limit")
    assert "time limit" in str(result)


def test_ctrl_c_returns_the_best_so_far(monkeypatch):
    advance = Search.advance

    def interrupted(self, steps):
        if self.budget.sweeps > 50:
            signal.raise_signal(signal.SIGINT)
        return advance(self, steps)

    monkeypatch.setattr(Search, "advance", interrupted)
    result = ja.solve(model_m(), num_sweeps=10**9)
    assert (result.energy, result.stop_reason) == (-8, "interrupted")
    assert result.num_sweeps < 100


@pytest.mark.slow
def test_a_long_ring_stays_sparse():
    size = 200_000
    ring = ja.ising(None, {(site, (site + 1) % size): -1 for site in range(size)})
    assert ja.solve(ring, num_sweeps=10).energy == -200_000


@pytest.mark.parametrize("penalty", [20, 1000, 1e8])
def test_penalties_do_not_drown_the_costs(solve, penalty):
    result = solve(assignment(COSTS, penalty)[0])
    assert (result.state.reshape(4, 4).argmax(1).tolist(), result.energy) == ([1, 0, 2, 3], 8)


def test_a_misspelt_option_is_an_error():
    with pytest.raises(TypeError, match="num_runs"):
        ja.solve(model_m(), num_runs=10)


@pytest.mark.parametrize("scale", [1e-290, 1, 1e290])
def test_a_glass_too_large_for_luck_needs_the_sweep(scale, monkeypatch):
    unscaled, least = planted(14)
    pairs = map(tuple, unscaled.pairs.tolist())
    model = ja.ising(None, dict(zip(pairs, scale * unscaled.weights, strict=True)))
    assert unscaled.energy(ja.solve(model, num_sweeps=3000, seed=1).state) == least
    monkeypatch.setattr(layouts, "QuickSweep", FrozenSweep)
    assert unscaled.energy(ja.solve(model, num_sweeps=3000, seed=1).state) > least


def annealed_cases():
    for name, test in list(globals().items()):
        if name.startswith("test_") and "solve" in inspect.signature(test).parameters:
            marks = getattr(test, "pytestmark", [])
            for values in [[value] for value in marks[0].args[1]] if marks else [[]]:
                yield pytest.param(test, values, id=f"{name}{values}")


@pytest.mark.parametrize(("case", "values"), list(annealed_cases()))
def test_every_annealed_case_fails_with_a_frozen_sweep(case, values, monkeypatch):
    monkeypatch.setattr(layouts, "QuickSweep", FrozenSweep)
    with pytest.raises(AssertionError) as failure:
        case(annealed, *values)
    assert failure.traceback[-1].name == case.__name__  # its own check of the answer
