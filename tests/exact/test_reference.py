"""Every value of tests/reference.json, apart from the networks."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import jaxanneal as ja
from tests.exact.plain import SYSTEMS, build, close, observables, system
from tests.support import REFERENCE, all_states

COUNTER = REFERENCE["counterexamples"]
each_system = pytest.mark.parametrize("name", SYSTEMS)


def check_constants(model, kernel, expected):
    laws, sharp = ja.theory.constants(model, kernel), ja.exact.barriers(model, kernel=kernel)
    close([laws.delta, laws.gamma0], [expected["delta"], expected["gamma0"]])
    if "N" in expected:
        assert laws.num_moves == expected["N"]
    else:
        assert model.reach()[:2] == (expected["M"], expected["diameter"])
    assert sharp.minima.tolist() == expected["minima"]
    for name in ("min_energy", "d_star", "m", "v_max"):
        assert getattr(sharp, name) == expected[name], name


@each_system
def test_constants_and_limits(name):
    (model, kernel), (names, function) = system(name), observables(name)
    check_constants(model, kernel, SYSTEMS[name]["constants"])
    sharp = ja.exact.barriers(model, function)
    assert dict(zip(names, sharp.v, strict=True)) == SYSTEMS[name]["constants"]["v"]
    close(sharp.limit, list(SYSTEMS[name]["limit"].values()))


@each_system
def test_fixed_temperatures(name):
    (model, kernel), expected = system(name), SYSTEMS[name]["fixed_beta"]
    steps = [ja.exact.transition_matrix(model, beta, kernel) for beta in expected["beta"]]
    close([step.contraction() for step in steps], expected["contraction"])
    close([step.gap for step in steps], expected["gap"])
    close(ja.exact.barriers(model, kernel=kernel).gap(expected["beta"]), expected["gap"])
    close([step.mean("energy") for step in steps], expected["mean_energy"])
    variances = [step.asymptotic_variance("energy") for step in steps]
    close(variances, expected["energy_asymptotic_variance"])
    if kernel == "gibbs":
        close(ja.theory.contraction_bound(model, expected["beta"]), expected["bound"])
    else:
        assert ja.theory.conditions(model, 0.1, kernel).block == expected["block"]
        close([s.contraction(expected["block"]) for s in steps], expected["contraction_block"])


@pytest.mark.slow_except(
    "moments-frustrated5",
    "moments-frustrated5_metropolis",
    "moments-double_well",
    "moments_fixed_start-potts3_triangle",
)
@each_system
@pytest.mark.parametrize("part", ["moments", "moments_fixed_start"])
def test_moments(name, part):
    (model, kernel), (names, function) = system(name), observables(name)
    expected = SYSTEMS[name][part]
    result = ja.exact.gamma_sweep(
        model,
        [run["gamma"] for run in expected["runs"]],
        num_steps=expected["n"][-1],
        record_at=expected["n"],
        observable=function,
        n0=expected.get("offset", 0),
        initial_state=expected.get("initial_state"),
        kernel=kernel,
    )
    for field in ("mean", "variance"):
        values = [[run[name][field] for name in names] for run in expected["runs"]]
        close(getattr(result, field), np.swapaxes(values, 1, 2))


def test_kuensch():
    expected, chain = REFERENCE["kuensch"], ja.kuensch()
    options = {"num_steps": expected["n"][-1], "record_at": expected["n"]}
    result = ja.exact.gamma_sweep(chain, [0], initial_state=expected["initial_state"], **options)
    close(result.mean[0], expected["mean"])
    close(result.variance[0], expected["variance"])
    close(result.variance[0, -1], expected["limit_variance"], rtol=1e-7)
    n = result.n.astype(float)
    close(ja.exact.gamma_sweep(chain, [0], **options).variance[0], (n**2 + 2) / (12 * n**2))
    steps = [ja.exact.transition_matrix(chain, n=n) for n in expected["n"]]
    close([step.contraction() for step in steps], expected["contraction"])
    staying = [ja.exact.transition_matrix(chain, n=n).matrix[0, 0] for n in range(11, 31)]
    close(np.prod(staying), 1 / 3)


def algorithm1_law(model, initial_state, run, kernel):
    steps = run["iterations"]
    assert steps == math.ceil(math.exp(run["T0"] / run["epsilon"])) - 1
    return ja.exact.gamma_sweep(
        model,
        1 / run["T0"],
        num_steps=steps,
        record_at=[steps],
        schedule=lambda gamma, k: gamma * jnp.where(k == 1, 1, jnp.log(k)),
        initial_state=initial_state,
        kernel=kernel,
    )


def test_the_laws_of_algorithm_1():
    expected = REFERENCE["algorithm1"]["double_well"]
    for run in expected["runs"]:
        result = algorithm1_law(system("double_well")[0], expected["initial_state"], run, None)
        close(result.final_law[0], run["law"])
    expected = REFERENCE["algorithm1"]["binary_actions"]
    agents = ja.discrete(lambda x: jnp.array(expected["energy_by_count"])[x.sum()], [2] * 4)
    check_constants(agents, "metropolis", expected["constants"])
    for run in expected["runs"]:
        result = algorithm1_law(agents, expected["initial_state"], run, "metropolis")
        close(np.bincount(result.states.sum(1), result.final_law[0]), run["law"], atol=0)


@pytest.mark.parametrize("name", [k for k in REFERENCE["lattices"] if k[0].isdigit()])
def test_finite_lattices(name):
    expected, betas = REFERENCE["lattices"][name], REFERENCE["lattices"]["beta"]
    shape = tuple(map(int, name.split("x")))
    close(ja.theory.kaufman_energy(shape, betas), expected["energy"])
    model = ja.lattice(shape)
    assert getattr(model, "quadratic", model).colours.max() + 1 == expected["colours"]
    if expected["method"] == "enumeration":
        size = math.prod(shape)
        spins = 2 * (np.arange(2**size)[:, None] >> np.arange(size)[::-1] & 1).astype("i1") - 1
        laws = ja.theory.gibbs_measure(model, betas)
        close(laws @ model.energy(spins.reshape(-1, *shape)) / size, expected["energy"])
        close(laws @ np.abs(spins.mean(1)), expected["abs_magnetisation"])


def test_the_infinite_lattice():
    expected = REFERENCE["lattices"]
    close(ja.theory.CRITICAL_BETA, expected["beta_critical"])
    # The magnetization rises as an eighth root, so β_c rounded to 11 digits will not do.
    betas = np.array(expected["beta"])
    betas[betas == expected["beta_critical"]] = ja.theory.CRITICAL_BETA
    close(ja.theory.onsager_energy(betas), expected["infinite"]["energy"])
    close(ja.theory.yang_magnetization(betas), expected["infinite"]["magnetisation"])


@pytest.mark.parametrize("sweep", COUNTER["metropolis_sweep"]["sweeps"])
def test_metropolis_flips_in_a_fixed_order_are_reducible(sweep):
    expected, (model, _) = COUNTER["metropolis_sweep"], system("ring4")
    energies, matrix = model.energy(all_states(model)), np.eye(16)
    for site in sweep["order"]:
        flipped = np.arange(16) ^ (8 >> site)
        accept = np.minimum(1, np.exp(-expected["beta"] * (energies[flipped] - energies)))
        matrix = matrix @ (np.diag(1 - accept) + accept[:, None] * np.eye(16)[flipped])
    count, classes = connected_components(matrix > 0, connection="strong")
    found = sorted(np.flatnonzero(classes == k).tolist() for k in range(count))
    assert found == sweep["closed_classes"]
    with pytest.raises(ValueError, match=f"{count} closed classes"):
        ja.theory.stationary_law(matrix)
    law = ja.theory.gibbs_measure(model, expected["beta"])
    close(law @ matrix, law)
    close(law @ energies, expected["equilibrium_energy"])
    means = np.empty(16)
    for states in found:
        means[states] = ja.theory.stationary_law(matrix[np.ix_(states, states)]) @ energies[states]
    close(means.mean(), sweep["long_run_energy_from_uniform"])
    close(means[15], sweep["long_run_energy_from_all_plus"])


@pytest.mark.parametrize("case", COUNTER["critical_gamma"]["cases"])
def test_at_the_critical_gamma_the_law_converges_and_the_average_does_not(case):
    n, (model, _) = COUNTER["critical_gamma"]["n"], system(case["system"])
    result = ja.exact.gamma_sweep(
        model, case["gamma"], num_steps=10**5, record_at=[*n, 10**5], kernel=case["kernel"]
    )
    close(result.variance[0, :-1], case["variance"])
    close(result.variance[0, -1], case["limit_variance"], rtol=4e-4)
    assert result.distance[0, -1] < 1e-3
    assert result.further_laws == ["law of X_n only (sharp)"]
    assert np.isnan(result.predicted_exponent()).all()


@pytest.mark.parametrize("case", COUNTER["slow_slopes"]["cases"])
def test_slopes_approach_their_limit_slowly(case):
    n, (model, _) = COUNTER["slow_slopes"]["n"], system(case["system"])
    observable = (lambda x: x == 0) if case["observable"] == "state0" else case["observable"]
    result = ja.exact.gamma_sweep(
        model, case["gamma"], num_steps=n[-1], record_at=n, observable=observable
    )
    close([-result.exponent(n[k : k + 2]).value[0] for k in range(3)], case["slope"])
    close(-result.predicted_exponent(), case["limit_slope"])


def test_the_contraction_need_not_grow_with_beta():
    expected = COUNTER["contraction_not_monotone"]
    model, _ = build(expected["definition"])
    found = [ja.exact.transition_matrix(model, beta).contraction() for beta in expected["beta"]]
    close(found, expected["contraction"])


def test_single_spin_flips_are_periodic():
    check_constants(system("ring4")[0], "metropolis", COUNTER["periodic_proposal"]["constants"])
