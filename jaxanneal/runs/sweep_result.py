"""What `gamma_sweep` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxanneal._core import checks, storage, text
from jaxanneal.exact.curves import Curves
from jaxanneal.exact.sweep import gamma_sweep
from jaxanneal.exact.sweep_result import ExactSweep
from jaxanneal.models.base import Model
from jaxanneal.theory.constants import Constants
from jaxanneal.theory.rates import Exponent, fit_exponent
from jaxanneal.theory.space import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult(Curves):
    """Statistics of A_n across chains, in float64 arrays shaped (γ, n, *observable)."""

    kind = "sweep"

    gammas: np.ndarray
    n: np.ndarray
    mean: np.ndarray
    variance: np.ndarray  # ddof 1
    mean_error: np.ndarray  # standard errors; NaN where not `resolved`
    variance_error: np.ndarray
    resolved: np.ndarray  # whether enough chains differ to estimate the variance
    chains_counted: np.ndarray  # (γ, n); below `num_chains` only after an interruption
    jackknife_variances: np.ndarray  # (γ, n, *observable, fold): with one fold of chains left out
    paths: np.ndarray  # (γ, n, *observable, chain): A_n itself, for the first few chains
    model: Model
    constants: Constants
    observable: str
    schedule: str | None  # the name of the user's function, if it replaced the logarithm
    n0: float
    initial_state: Any
    kernel: str
    layout: str  # the tuned form of the kernel that ran
    num_chains: int
    num_steps: int
    seed: int
    interrupted: bool
    observable_is_function: bool = False
    observable_values: np.ndarray | None = None  # a user's function on each state of a small model

    def exponent(self, window: tuple[float, float] | None = None) -> Exponent:
        """The rate a in Var(A_n) ∝ n^(−a), as `(value, error)`, each shaped (γ, *observable).

        It is fitted to the resolved points in `window = (first n, last n)`, by default the last
        decade. The error comes from a jackknife over chains.
        """
        return fit_exponent(self.n, self.variance, self.resolved, self.jackknife_variances, window)

    def mean_squared_error(self, limit: Any = None) -> np.ndarray:
        """The mean over the chains of (A_n − π_∞(f))². `limit` is as in `bias`."""
        counts = self.chains_counted.reshape(*self.mean.shape[:2], *[1] * (self.mean.ndim - 2))
        spread = np.where(counts > 1, self.variance * (1 - 1 / np.maximum(counts, 1)), 0)
        return self.bias(limit) ** 2 + spread

    def tail_supremum(self, limit: Any = None) -> np.ndarray:
        """The largest |A_k − π_∞(f)| over k ≥ n, for each chain in `paths` and shaped like it.

        The strong law says that this tends to 0 for almost every chain. Only the recorded k count,
        so it is a lower bound: it misses what happens between them and after the last, and says
        little over the last decade. `limit` is as in `bias`.
        """
        errors = np.abs(self.paths - self._limit(limit)[..., None])
        return np.fmax.accumulate(errors[:, ::-1], axis=1)[:, ::-1]

    def exact(self, num_steps: int | None = None) -> ExactSweep:
        """The same sweep without sampling error, at the recorded steps up to `num_steps`."""
        last = (
            self.n[-1] if num_steps is None else checks.integer("num_steps", num_steps, self.n[0])
        )
        if self.schedule is not None or (
            self.observable_is_function and self.observable_values is None
        ):
            raise ValueError(
                "a result does not keep your schedule or observable function: "
                "pass them to ja.exact.gamma_sweep"
            )
        n, values = self.n[self.n <= last], self.observable_values
        return gamma_sweep(
            self.model,
            self.gammas,
            num_steps=n[-1],
            observable=self.observable if values is None else Table(self.observable, values),
            record_at=n,
            n0=self.n0,
            initial_state=self.initial_state,
            kernel=self.kernel,
        )

    def plot(
        self,
        path: storage.FilePath | None = None,
        *,
        component: Any = 0,
        exact: bool | ExactSweep | None = None,
    ) -> "Figure":
        """Draw the variance and the mean against n, and save the figure if given a path.

        For an observable that is an array, `component` is the index of the entry to draw. The
        exact curves are drawn too: by default as far as they are cheap, with `exact=True` to the
        end, and with `False` not at all. `exact` may also be a result of `ja.exact.gamma_sweep`.
        """
        from jaxanneal.runs.sweep_plot import plot_sweep

        return plot_sweep(self, path, component, exact)

    def plot_paths(
        self, path: storage.FilePath | None = None, *, component: Any = 0, limit: Any = None
    ) -> "Figure":
        """Draw A_n for single chains and, if π_∞(f) is known, their `tail_supremum`."""
        from jaxanneal.runs.sweep_plot import plot_paths

        return plot_paths(self, path, component, limit)

    def title(self) -> str:
        chains = text.count(self.num_chains, "chain") + " at each γ" * self.constants.cools
        return f"{self.model}: {chains}, seed {self.seed}"

    def columns(self) -> dict[str, np.ndarray]:
        return self._columns("mean_error", "variance_error", "resolved", "chains_counted")

    def _cells(self, entry: tuple[Any, ...]) -> dict[str, list[str]]:
        variance = np.where(self.resolved, self.variance, np.nan)
        pairs = {
            "mean": (self.mean[:, -1], self.mean_error[:, -1]),
            "variance": (variance[:, -1], self.variance_error[:, -1]),
            "decay exponent": self.exponent(),
        }
        return {k: list(map(text.with_error, x[entry], y[entry])) for k, (x, y) in pairs.items()}
