"""Distances between distributions, Gibbs measures, and the bounds that Gantert's proofs rest on."""

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.sparse import sparray

from jaxanneal._core import checks
from jaxanneal.models.base import Model
from jaxanneal.theory.constants import constants
from jaxanneal.theory.space import MOST_MATRIX_STATES, Space, merge_ties


def check_distributions(name: str, value: ArrayLike) -> np.ndarray:
    """An array whose last axis holds probabilities."""
    array = checks.finite_array(name, value, 0)
    if not array.ndim or not array.size:
        raise ValueError(f"{name} must list a probability for each state, got shape {array.shape}")
    totals = array.sum(-1).ravel()
    if abs((worst := totals[np.abs(totals - 1).argmax()]) - 1) > 1e-5:
        raise ValueError(f"{name} must sum to 1 along its last axis, but one sum is {worst:g}")
    return array


def check_matrix(value: ArrayLike | sparray) -> np.ndarray:
    """A dense stochastic matrix, from a dense or a sparse one."""
    shape = np.shape(value)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"matrix must be square, got shape {shape}")
    checks.integer("the number of states in matrix", shape[0], 1, MOST_MATRIX_STATES)
    return check_distributions("matrix", value.toarray() if hasattr(value, "toarray") else value)


def total_variation(mu: ArrayLike, nu: ArrayLike) -> np.ndarray | float:
    """‖μ − ν‖ = ½ Σ |μ(x) − ν(x)|, in [0, 1]. States are the last axis; the others broadcast."""
    mu, nu = check_distributions("mu", mu), check_distributions("nu", nu)
    if mu.shape[-1] != nu.shape[-1]:
        raise ValueError(f"mu has {mu.shape[-1]:,} states, but nu has {nu.shape[-1]:,}")
    return np.minimum(np.abs(mu - nu).sum(-1) / 2, 1)


def dobrushin(matrix: ArrayLike | sparray) -> float:
    """c(P): the largest total variation distance between two rows of a stochastic matrix."""
    distances = scipy.spatial.distance.pdist(check_matrix(matrix), "cityblock")
    return min(float(distances.max(initial=0)) / 2, 1.0)


def stationary_law(matrix: ArrayLike | sparray) -> np.ndarray:
    """The π with πP = π, or a `ValueError` if there are several."""
    matrix = check_matrix(matrix)
    count, classes = scipy.sparse.csgraph.connected_components(matrix > 0, connection="strong")
    leaks = ((matrix > 0) & (classes[:, None] != classes)).any(1)
    closed = np.setdiff1d(np.arange(count), classes[leaks])
    if len(closed) > 1:
        raise ValueError(f"matrix has {len(closed)} closed classes, so no single stationary law")
    inside = np.flatnonzero(classes == closed[0])
    # Removing states one by one subtracts nothing, so rare transitions keep their digits.
    rates, weights = matrix[np.ix_(inside, inside)], np.ones(len(inside))
    for last in range(len(inside) - 1, 0, -1):
        rates[:last, last] /= rates[last, :last].sum()
        rates[:last, :last] += np.outer(rates[:last, last], rates[last, :last])
    for last in range(1, len(inside)):
        weights[last] = weights[:last] @ rates[:last, last]
    return np.bincount(inside, weights / weights.sum(), len(matrix))


def check_beta(beta: ArrayLike) -> np.ndarray:
    """Inverse temperatures, with ∞ as a number that acts like it but gives 0 when times 0."""
    capped = np.minimum(checks.real_array("beta", beta), np.finfo(np.float64).max)
    return checks.finite_array("beta", capped, 0)


def gibbs_measure(model: Model | ArrayLike, beta: ArrayLike) -> np.ndarray:
    """π_β ∝ exp(−βU), shaped (*β, state), for a small model or a list of energies."""
    beta = check_beta(beta)
    if isinstance(model, Model):
        energies = Space.of(model).energies
    else:
        energies = merge_ties(checks.number_list("the energies", model))
    with np.errstate(over="ignore"):
        weights = np.exp(-beta[..., None] * (energies - energies.min()))
    return weights / weights.sum(-1, keepdims=True)


def limit_measure(model: Model | ArrayLike) -> np.ndarray:
    """π_∞: the uniform distribution on the global minima of a small model or a list of energies."""
    return gibbs_measure(model, np.inf)


def contraction_bound(
    model: Model, beta: ArrayLike, kernel: str | None = None
) -> np.ndarray | float:
    """Gantert's (3.1), c(P_β) ≤ 1 − exp(−βNΔ), for a Gibbs sweep of a model of any size."""
    laws = constants(model, kernel)
    if laws.moves != "N":
        raise ValueError(
            "the bound (3.1) is for Gibbs sweeps. For this kernel, compute the coefficient "
            "itself: ja.exact.transition_matrix(model, beta).contraction(steps)"
        )
    with np.errstate(over="ignore"):
        return -np.expm1(-check_beta(beta) / laws.gamma0)


def variance_bound(
    oscillation: ArrayLike, contraction: ArrayLike, n: ArrayLike
) -> np.ndarray | float:
    """Var(A_n) ≤ (osc f)² (1 + c_n) / (4n(1 − c_n)), or (osc f)²/4 where that is less.

    `oscillation` is max f − min f, and `contraction` is c_n, the largest c(P_i) up to step n.
    """
    oscillation = checks.finite_array("oscillation", oscillation, 0)
    contraction, n = check_contractions("contraction", contraction), checks.finite_array("n", n, 1)
    with np.errstate(divide="ignore"):
        return oscillation**2 / 4 * np.minimum((1 + contraction) / (n * (1 - contraction)), 1)


def check_contractions(name: str, value: ArrayLike) -> np.ndarray:
    """An array of Dobrushin coefficients."""
    contractions = checks.finite_array(name, value, 0)
    if contractions.max(initial=0) > 1:
        raise ValueError(f"{name} must be at most 1, got {contractions.max():g}")
    return contractions
