"""dimod's binary quadratic models, as ours."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxanneal import checks
from jaxanneal.models import terms
from jaxanneal.models.ising import from_couplings
from jaxanneal.models.quadratic import BITS, SPINS, Quadratic


def is_bqm(value: Any) -> bool:
    """Whether `value` is a `dimod.BinaryQuadraticModel`. Asking does not import dimod."""
    return "dimod" in sys.modules and isinstance(value, sys.modules["dimod"].BinaryQuadraticModel)


def from_bqm(bqm: Any, labels: Sequence[Hashable] | None = None) -> Quadratic:
    """The model with the labels, vartype and energies of `bqm`.

    `labels` lists the variables in the order of a state. By default integers are sorted, and other
    labels keep the order of `bqm.variables`.
    """
    if not is_bqm(bqm):
        raise TypeError(f"bqm must be a dimod.BinaryQuadraticModel, got {type(bqm).__name__}")
    terms.check_size(bqm.num_variables, bqm.num_interactions)
    labels = terms.arrange_labels(bqm.variables) if labels is None else labels
    linear, (rows, columns, weights), offset = bqm.to_numpy_vectors(labels)
    linear = checks.real_array("the linear biases", linear)
    weights = checks.real_array("the quadratic biases", weights)
    if not (finite := np.isfinite(linear)).all():
        site = finite.argmin()
        raise ValueError(f"the bias of {labels[site]!r} must be finite, got {linear[site]}")
    if not (finite := np.isfinite(weights)).all():
        edge = finite.argmin()
        pair = tuple(labels[end] for end in sorted([rows[edge], columns[edge]]))
        raise ValueError(f"the bias of {pair!r} must be finite, got {weights[edge]}")
    couplings = terms.Couplings(labels, np.array([rows, columns]).T, weights)
    return from_couplings(couplings, SPINS if bqm.vartype.name == "SPIN" else BITS, linear, offset)
