"""Penalties that would drown the costs, found from the weights alone.

Single flips must break a constraint to pass from one feasible state to another, so chains freeze
at a temperature set by the penalty, where they cannot feel much smaller costs. If the weights are
`unit · multiples + costs` with small costs, the same problem can be posed with a milder unit.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxanneal.models.binary.quadratic import Quadratic

_LARGEST_COST = 1 / 3  # of the unit; unrelated weights miss their nearest multiple by up to a half
_DECISIVE = 0.02  # costs this small are no accident


@dataclass(frozen=True)
class Penalties:
    model: Quadratic
    unit: float
    multiples: np.ndarray  # of the fields, then of the couplings
    costs: np.ndarray

    def softened(self, unit: float) -> Quadratic:
        """The model with about this unit in place of its own."""
        if unit >= self.unit:
            return self.model
        # Few digits keep whole weights whole, and the kernels' integers narrow.
        step = 2.0 ** (np.frexp(unit)[1] - 4)
        return self._with(np.ceil(unit / step) * step * self.multiples + self.costs)

    def violation(self, states: np.ndarray) -> np.ndarray:
        """The penalty part of the energy, in units, up to a constant."""
        return self._with(self.multiples).energy(states)

    def _with(self, terms: np.ndarray) -> Quadratic:
        linear, weights = np.split(terms, [self.model.num_sites])
        return replace(self.model, linear=linear, weights=weights, offset=0.0)


def find_penalties(model: Quadratic) -> Penalties | None:
    """The split with the smallest costs, by Euclid's algorithm with a tolerance; or `None`."""
    terms = np.concatenate([model.linear, model.weights])
    magnitudes = np.abs(terms)
    largest, unit = magnitudes.max(initial=0), np.abs(model.weights).max(initial=0)
    best_share, best_unit = _LARGEST_COST, None
    # Each pass at least halves the unit. A spread of terms is enough to rule most units out.
    sample = magnitudes[:: len(terms) // 2**14 + 1]
    while unit > 1e-8 * largest and best_share > _DECISIVE:
        multiples = np.rint(sample / unit)
        if (large := multiples > 0).any():
            unit = np.quantile(sample[large] / multiples[large], 0.5, method="lower")
        misfit = _misfit(sample, unit)
        if misfit < best_share * unit:
            misfit = _misfit(magnitudes, unit)
        if misfit < 1e-15 * largest:
            break
        if misfit < best_share * unit:
            best_share, best_unit = misfit / unit, unit
        unit = misfit
    if best_unit is None:
        return None
    # Rounding can carry the algorithm past the unit, to a fraction of it.
    best_unit *= np.gcd.reduce(np.rint(terms / best_unit).astype(np.int64))
    multiples = np.rint(terms / best_unit)
    return Penalties(model, float(best_unit), multiples, terms - best_unit * multiples)


def _misfit(magnitudes: np.ndarray, unit: float) -> float:
    return float(np.abs(magnitudes - unit * np.rint(magnitudes / unit)).max())
