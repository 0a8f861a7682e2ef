"""Gantert's (1990) thresholds on γ."""

import math
from dataclasses import dataclass

import numpy as np

from jaxanneal import text
from jaxanneal.kernels.choose import check_kernel
from jaxanneal.models.base import Model, ProductModel, check_model
from jaxanneal.storage import Storable


@dataclass(frozen=True, repr=False)
class Constants(Storable):
    """Sufficient conditions for the schedule β_n = γ log(n + n0).

    A γ above them means that these theorems promise nothing, not that the chain fails.
    """

    kind = "constants"

    delta: float  # Δ: the largest change of energy in one move
    num_moves: int  # that lead from any state to any other: the N sites of a sweep

    @property
    def gamma0(self) -> float:
        """1/(NΔ). For γ ≤ γ0 the law of X_n tends to the uniform law on the minima."""
        return 1 / (self.num_moves * self.delta) if self.num_moves * self.delta else math.inf

    @property
    def weak_law(self) -> float:
        """Below this γ, A_n converges in L²."""
        return self.gamma0

    @property
    def strong_law(self) -> float:
        """Below this γ, A_n converges almost surely, as Gantert published it."""
        return self.gamma0 / 2

    @property
    def improved_strong_law(self) -> float:
        """The same, by a subsequence argument that needs no square in Gantert's condition (2.4)."""
        return self.gamma0

    def law(self, gamma: float) -> str:
        """The strongest of Gantert's statements that covers `gamma`."""
        if gamma == 0:
            return "no cooling"
        if gamma < self.weak_law:
            return "strong law" if gamma < self.strong_law else "weak law"
        return "law of X_n only" if gamma == self.gamma0 else "no guarantee"

    def summary(self) -> str:
        """The thresholds in one line."""
        return (
            f"Gantert's thresholds: strong law for γ < {self.strong_law:.4g}, "
            f"weak law for γ < γ0 = {self.gamma0:.4g}"
        )

    def __repr__(self) -> str:
        rows = [
            ("law of X_n converges", f"γ ≤ {self.gamma0:.6g}", "γ0 (Geman and Geman)"),
            ("weak law for A_n", f"γ < {self.weak_law:.6g}", "γ0 (Gantert)"),
            ("strong law for A_n", f"γ < {self.strong_law:.6g}", "γ0/2 (Gantert)"),
            ("strong law, improved", f"γ < {self.improved_strong_law:.6g}", "γ0 (derived)"),
        ]
        head = f"Δ = {self.delta:.6g}, N = {self.num_moves:,}, γ0 = 1/(NΔ) = {self.gamma0:.6g}"
        return f"{head}\n{text.table(['property', 'holds if', 'threshold'], rows)}"


def constants(model: Model, kernel: str | None = None) -> Constants:
    """Δ, γ0 and the thresholds of the laws of large numbers for `model`."""
    check_kernel(check_model(model), kernel)
    assert isinstance(model, ProductModel)
    return Constants(model.largest_change(), model.num_sites)


def telling_gammas(model: Model, laws: Constants) -> np.ndarray:
    """One γ under each law, then a range across which the chains stop mixing.

    γ0 is far too cautious for a large system, whose regime changes near 1/(the cost of a move).
    """
    if not math.isfinite(laws.gamma0):
        return np.array([0.1, 1.0])
    cost = model.typical_change()
    coldest = max(2 / cost, 4 * laws.gamma0)
    warmest = max(min(0.05 / cost, 0.5 / laws.delta), 1.5 * laws.gamma0)
    gammas = [laws.gamma0 / 4, laws.gamma0 * 3 / 4, *np.geomspace(warmest, coldest, 6)]
    return np.array([float(f"{gamma:.2g}") for gamma in gammas])
