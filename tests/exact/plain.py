"""The reference systems, and the definitions written as plainly as possible to test against."""

import itertools
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

import jaxanneal as ja
from tests.support import REFERENCE, all_states

SYSTEMS = REFERENCE["systems"]


def close(actual, expected, rtol=1e-8, atol=1e-12):
    np.testing.assert_allclose(actual, expected, rtol, atol, equal_nan=False)


def build(definition):
    """The model and the kernel of a definition in the reference."""
    if definition["type"] == "landscape":
        return ja.landscape(definition["energies"], definition["proposal"]), "metropolis"
    couplings = {(i, j): w for i, j, w in definition["edges"]}
    if definition["type"] == "potts":
        model = ja.potts(couplings, len(definition["h"][0]), definition["h"])
        assert list(model.order) == definition["order"]
    else:
        model = ja.ising(definition["h"], couplings, order=definition.get("order"))
    return model, definition["kernel"]


def system(name):
    return build(SYSTEMS[name]["definition"])


def observables(name):
    """The names of a system's observables, and one function that gives them all."""
    model, _ = system(name)
    least = SYSTEMS[name]["constants"]["min_energy"]
    known = {
        "energy": model.energy,
        "ground": lambda state: model.energy(state) == least,
        "magnetisation": jnp.mean,
        "site0_is_0": lambda state: state[0] == 0,
        "state0": lambda state: state == 0,
    }
    names = list(SYSTEMS[name]["limit"])
    return names, lambda state: jnp.array([known[name](state) for name in names], float)


def table_model(energies):
    """A product model with the given energy on each state."""
    table = np.asarray(energies, float)
    return ja.discrete(lambda state: jnp.asarray(table)[tuple(state)], table.shape)


def path_proposal(size):
    matrix = (np.eye(size, k=1) + np.eye(size, k=-1)) / 2
    return matrix + np.diag(1 - matrix.sum(1))


def energies_of(model):
    return model.energies if hasattr(model, "proposal") else model.energy(all_states(model))


def proposal_of(model):
    """Q, in exact fractions."""
    if hasattr(model, "proposal"):
        chances = model.proposal.toarray()
        return np.array([[Fraction(x).limit_denominator(999) for x in row] for row in chances])
    sizes = [len(values) for values in model.site_values()]
    states = list(itertools.product(*map(range, sizes)))
    proposal = np.full((len(states),) * 2, Fraction(0))
    for x, state in enumerate(states):
        for site, size in enumerate(sizes):
            for value in set(range(size)) - {state[site]} or {0}:
                y = states.index((*state[:site], value, *state[site + 1 :]))
                proposal[x, y] += Fraction(1, len(sizes) * max(size - 1, 1))
    return proposal


def plain_matrix(model, weights, kernel):
    """P from the weights exp(−βU), which may be floats or fractions."""
    identity = np.eye(len(weights), dtype=int).astype(weights.dtype)
    if kernel == "metropolis":
        moves = proposal_of(model) * np.minimum(weights / weights[:, None], 1)
        return (moves + identity * (1 - moves.sum(1))).astype(weights.dtype)
    matrix, states = identity, all_states(model).reshape(len(weights), -1)
    for site in model.site_order():
        others = np.delete(states, site, 1)
        redraw = (others[:, None] == others).all(-1) * weights
        matrix = matrix @ (redraw / redraw.sum(1, keepdims=True))
    return matrix


def matrix_at(model, beta, kernel):
    energies = energies_of(model)
    return plain_matrix(model, np.exp(-beta * (energies - energies.min())), kernel)


@st.composite
def small_models(draw, most_states=12):
    """Models with whole energies, so that ties and plateaus abound, and a kernel for each."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    kind = draw(st.sampled_from(["landscape", "ising", "potts"]))
    kernel = draw(st.sampled_from(["gibbs", "metropolis"]))
    if kind == "landscape":
        size = draw(st.integers(2, most_states))
        edges = np.eye(size, k=1) + np.triu(rng.random((size, size)) < 0.1, 2)
        moves = (edges + edges.T) / size
        energies = rng.integers(0, 5, size)
        return ja.landscape(energies, moves + np.diag(1 - moves.sum(1))), "metropolis"
    values = 2 if kind == "ising" else 3
    sites = int(np.log(most_states + 0.5) / np.log(values))
    couplings = np.triu(rng.integers(-2, 3, (sites, sites)), 1)
    if kind == "potts":
        return ja.potts(couplings, 3, rng.integers(0, 2, (sites, 3))), kernel
    fields = rng.integers(-1, 2, sites) * draw(st.integers(0, 1))
    return ja.ising(fields, couplings, order=rng.permutation(sites).tolist()), kernel
