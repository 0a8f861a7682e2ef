"""What `exact.gamma_sweep` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxanneal._core import storage
from jaxanneal.exact.curves import Curves
from jaxanneal.models.base import Model
from jaxanneal.theory.constants import Constants
from jaxanneal.theory.rates import Exponent, fit_exponent
from jaxanneal.theory.space import Space

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ExactSweep(Curves):
    """The exact statistics of A_n and X_n, in float64 arrays shaped (γ, n, *observable)."""

    kind = "exact_sweep"

    gammas: np.ndarray
    n: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    mean_error: np.ndarray  # zeros, as there is no sampling error
    variance_error: np.ndarray
    resolved: np.ndarray  # true wherever the run got to
    expectation: np.ndarray  # E f(X_n)
    distance: np.ndarray  # (γ, n): ‖law of X_n − π_∞‖; NaN for a chain given by its matrices
    at_minimum: np.ndarray  # (γ, n): the chance that X_n is a global minimum; likewise
    law: np.ndarray | None  # (γ, n, state): of X_n; None if that is over 10^7 numbers
    final_law: np.ndarray  # (γ, state): of X_n at the last recorded step
    model: Model
    constants: Constants
    observable: str
    observable_is_function: bool
    observable_values: np.ndarray | None  # a user's function on each state of a small model
    schedule: str | None  # the name of the user's function, if it replaced the logarithm
    n0: float
    initial_state: Any
    initial_law: np.ndarray | None
    kernel: str
    num_steps: int
    interrupted: bool

    @property
    def states(self) -> np.ndarray:
        """The states that the laws range over, in lexicographic order."""
        return Space.of(self.model).states(np.arange(self.final_law.shape[1]))

    def exponent(self, window: tuple[float, float] | None = None) -> Exponent:
        """The rate a in Var(A_n) ∝ n^(−a) over `window`, by default the last decade.

        The error is zero, and yet the slope at a finite n can be far from its limit.
        """
        no_folds = np.empty((*self.variance.shape, 0))
        return fit_exponent(self.n, self.variance, self.variance > 0, no_folds, window)

    def plot(self, path: storage.FilePath | None = None, *, component: Any = 0) -> "Figure":
        """Draw the variance, the mean and the distance from π_∞, and save them if given a path."""
        from jaxanneal.exact import curves_plot
        from jaxanneal.results import plot

        name, entry = self.component(component)
        count = 3 if np.isfinite(self.distance).any() else 2
        figure = plot.new_figure(3.9 * count, 4.6)
        panels = figure.subplots(1, count, sharex=True)
        variances = np.where(self.variance > 0, self.variance, np.nan)[entry]
        curves_plot.draw_moments(self, panels[:2], entry, variances)
        for axes in panels[2:]:
            curves_plot.draw_by_gamma(self, axes, "distance of $X_n$ from $π_∞$", self.distance)
            curves_plot.use_log_scale(axes, self.distance)
        return curves_plot.finish_sweep(self, figure, name, path)

    def title(self) -> str:
        return f"{self.model}: exact"

    def columns(self) -> dict[str, np.ndarray]:
        return self._columns("expectation", "distance", "at_minimum")

    def _cells(self, entry: tuple[Any, ...]) -> dict[str, list[str]]:
        cells = {
            name: [f"{value:.6g}" for value in array[:, -1]]
            for name, array in (
                ("mean", self.shown_mean()[entry]),
                ("variance", self.variance[entry]),
                ("‖law − π_∞‖", self.distance),
            )
            if np.isfinite(array).any()
        }
        rates = self.exponent().value[entry]
        return cells | {"decay exponent": ["" if np.isnan(a) else f"{a:.3f}" for a in rates]}
