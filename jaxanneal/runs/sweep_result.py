"""What `gamma_sweep` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxanneal import storage, text
from jaxanneal.models.base import Model
from jaxanneal.runs.rates import Exponent, fit_exponent
from jaxanneal.theory.constants import Constants

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult(storage.Storable):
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

    @property
    def laws(self) -> list[str]:
        """The strongest of Gantert's laws that covers each γ."""
        if self.schedule is not None:
            return ["no guarantee"] * len(self.gammas)
        return [self.constants.law(gamma) for gamma in self.gammas]

    def exponent(self, window: tuple[float, float] | None = None) -> Exponent:
        """The rate a in Var(A_n) ∝ n^(−a), as `(value, error)`, each shaped (γ, *observable).

        It is fitted to the resolved points in `window = (first n, last n)`, by default the last
        decade. The error comes from a jackknife over chains.
        """
        return fit_exponent(self.n, self.variance, self.resolved, self.jackknife_variances, window)

    def plot(self, path: storage.FilePath | None = None, *, component: Any = 0) -> "Figure":
        """Draw the variance and the mean against n, and save the figure if given a path.

        For an observable that is an array, `component` is the index of the entry to draw.
        """
        from jaxanneal.runs.sweep_plot import plot_sweep

        return plot_sweep(self, path, component)

    def component(self, index: Any) -> tuple[str, tuple[Any, ...]]:
        """The name of one entry of the observable, and its index into the arrays."""
        shape = self.mean.shape[2:]
        if not shape:
            return self.observable, (...,)
        try:
            flat = np.arange(np.prod(shape)).reshape(shape if np.ndim(index) else -1)[index].item()
        except (IndexError, ValueError):
            raise ValueError(f"component {index!r} is not an index into shape {shape}") from None
        place = np.unravel_index(flat, shape)
        return f"{self.observable}[{', '.join(map(str, place))}]", (..., *place)

    def __repr__(self) -> str:
        lines = [
            f"{self.model}: {text.count(self.num_chains, 'chain')} at each γ, seed {self.seed}",
            self.constants.summary()
            if self.schedule is None
            else "Gantert's laws cover only the logarithm.",
        ]
        if self.interrupted:
            lines.insert(0, f"INTERRUPTED at step {self.n[-1]:,} of {self.num_steps:,}")
        if not self.mean.size:
            return "\n".join(lines)
        name, entry = self.component(0)
        at_end = [
            [x[entry][:, -1] for x in pair]
            for pair in ((self.mean, self.mean_error), (self.variance, self.variance_error))
        ]
        at_end[1][0] = np.where(self.resolved[entry][:, -1], at_end[1][0], np.nan)
        cells = [
            map(text.with_error, *pair) for pair in (*at_end, [x[entry] for x in self.exponent()])
        ]
        rows = zip((f"{gamma:g}" for gamma in self.gammas), *cells, self.laws, strict=True)
        lines.append(f"Time average A_n of {text.printable(name)} at n = {self.n[-1]:,}:")
        lines.append(text.table(["γ", "mean", "variance", "decay exponent", "covered by"], rows))
        return "\n".join(lines)
