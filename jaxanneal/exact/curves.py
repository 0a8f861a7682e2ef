"""What simulated and exact sweeps share: the laws that cover each γ, rates, errors and tables."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxanneal._core import checks, storage, text
from jaxanneal.exact.sharp import Barriers, barriers_of
from jaxanneal.mcmc.observables import Observable
from jaxanneal.models.base import Model
from jaxanneal.results.tabular import Tabular, component, long_form
from jaxanneal.theory.constants import Constants
from jaxanneal.theory.rates import Exponent
from jaxanneal.theory.space import Space, count_states

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AFFORDABLE_STATES = 2**16  # that a table or a plot may list without being asked


def is_affordable(shape: tuple[float, ...]) -> bool:
    """Whether a table of f, shaped (state, *observable), is small enough to analyse unasked."""
    return shape[0] <= AFFORDABLE_STATES and math.prod(shape[1:]) <= min(2**20 / shape[0], 256)


def values_to_keep(model: Model, observable: Observable) -> np.ndarray | None:
    """A user's function on each state of a small model: a result can store that, but not code."""
    if observable.function is None or observable.function.whole.program.identity:  # a callback
        return None
    if not is_affordable((count_states(model), *observable.shape)):
        return None
    try:
        return Space.of(model).observe(observable)
    except ValueError:  # NaN on states that no chain visited must not cost the finished run
        return None


class Curves(storage.Storable, Tabular):
    """The mean and variance of A_n, shaped (γ, n, *observable), and what theory says of them."""

    gammas: np.ndarray
    n: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    mean_error: np.ndarray
    variance_error: np.ndarray
    resolved: np.ndarray
    model: Model
    constants: Constants
    observable: str
    observable_is_function: bool
    observable_values: np.ndarray | None
    schedule: str | None
    kernel: str
    num_steps: int
    interrupted: bool

    @abstractmethod
    def exponent(self, window: tuple[float, float] | None = None) -> Exponent:
        """The rate a in Var(A_n) ∝ n^(−a)."""

    @abstractmethod
    def title(self) -> str:
        """The model, and how its moments were found."""

    @property
    def laws(self) -> list[str]:
        """The strongest of Gantert's laws, as published, that covers each γ."""
        if self.schedule is not None:
            return ["no guarantee"] * len(self.gammas)
        return [self.constants.law(gamma) for gamma in self.gammas]

    @property
    def further_laws(self) -> list[str]:
        """What the improved or the sharp thresholds add to `laws`; empty where they add nothing."""

        def beyond(gamma: float, published: str) -> str:
            if self.schedule is not None or gamma == 0 or gamma < self.constants.strong_law:
                return ""
            if gamma < self.constants.improved_strong_law:
                return "strong law (improved)"
            sharp = published if self.barriers is None else self.barriers.law(gamma)
            return "" if sharp == published else f"{sharp} (sharp)"

        return list(map(beyond, self.gammas, self.laws))

    @cached_property
    def barriers(self) -> Barriers | None:
        """The sharp constants, for a model of up to 65,536 states that has an energy."""
        if not self.model.is_usable() or not is_affordable((size := count_states(self.model),)):
            return None
        if not self.constants.moves:
            return None
        space, values = Space.of(self.model, self.kernel), self.observable_values
        if not space.has_energy:
            return None
        if not self.observable_is_function and is_affordable((size, *self.mean.shape[2:])):
            values = space.observe(self.observable)
        return barriers_of(space, space.energies, values, self.observable)

    @property
    def limit(self) -> Any:
        """π_∞(f), or `None` where `barriers` does not give it."""
        return None if self.barriers is None else self.barriers.limit

    def predicted_exponent(self) -> np.ndarray:
        """The limit of `exponent`, shaped (γ, *observable); NaN unless it is known to hold."""
        if self.schedule is not None or self.barriers is None or self.barriers.v is None:
            return np.full((len(self.gammas), *self.mean.shape[2:]), np.nan)
        return self.barriers.predicted_exponent(self.gammas)

    def bias(self, limit: Any = None) -> np.ndarray:
        """E A_n − π_∞(f). Give π_∞(f) as `limit` if the result does not know it."""
        return self.mean - self._limit(limit)

    def mean_squared_error(self, limit: Any = None) -> np.ndarray:
        """E (A_n − π_∞(f))², which the weak law sends to 0. `limit` is as in `bias`."""
        return self.bias(limit) ** 2 + self.variance

    def _limit(self, given: Any) -> np.ndarray:
        if given is None and self.limit is None:
            raise ValueError(
                "π_∞(f) is not known for this sweep: pass it as limit=. "
                "Up to 22 spins, ja.exact.barriers(model, observable).limit gives it"
            )
        limit = checks.finite_array("limit", self.limit if given is None else given)
        if limit.shape not in ((), shape := self.mean.shape[2:]):
            raise ValueError(f"limit must be a number or have shape {shape}, got {limit.shape}")
        return limit

    def component(self, index: Any) -> tuple[str, tuple[Any, ...]]:
        """The name of one entry of the observable, and its index into the arrays."""
        return component(self.observable, self.mean.shape[2:], index)

    def plot_rates(
        self,
        path: storage.FilePath | None = None,
        *,
        component: Any = 0,
        window: tuple[float, float] | None = None,
        limit: Any = None,
    ) -> "Figure":
        """Draw the exponent against γ and, if π_∞(f) is known, the squared error against n."""
        from jaxanneal.exact.curves_plot import plot_rates

        return plot_rates(self, path, component, window, limit)

    def shown_mean(self) -> np.ndarray:
        """`mean`, less the rounding that would make an exact zero look like a curve."""
        spread = np.sqrt(np.fmax.reduce(self.variance, axis=1, keepdims=True))
        return np.where(np.abs(self.mean) < 1e-12 * spread, 0, self.mean)

    def thresholds(self) -> list[str]:
        """The published thresholds and the sharp ones, a line each."""
        if self.schedule is not None:
            return ["Gantert's laws cover only the logarithm."]
        if (sharp := self.barriers) is None:
            return [self.constants.summary()]
        return [
            self.constants.summary(),
            f"Sharp thresholds: both laws for γ < 1/m = {sharp.mixing_threshold:.4g}, "
            f"reaches the minima for γ ≤ 1/d* = {sharp.concentration_threshold:.4g}".replace(
                "inf", "∞"
            ),
        ]

    def _columns(self, *names: str) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("mean", "variance", *names)}
        if self.limit is not None:
            arrays |= {"bias": self.bias(), "mean_squared_error": self.mean_squared_error()}
        arrays |= {"law": np.array(self.laws), "further_law": np.array(self.further_laws)}
        return long_form({"gamma": self.gammas, "n": self.n}, arrays)

    @abstractmethod
    def _cells(self, entry: tuple[Any, ...]) -> dict[str, list[str]]:
        """The printed columns for one entry of the observable, up to the measured exponent."""

    def __repr__(self) -> str:
        lines = [text.printable(self.title()), *self.thresholds()]
        if self.interrupted:
            lines.insert(0, f"INTERRUPTED at step {self.n[-1]:,} of {self.num_steps:,}")
        if not self.mean.size:
            return "\n".join(lines)
        name, entry = self.component(0)
        cells = {"γ": [f"{gamma:g}" for gamma in self.gammas], **self._cells(entry)}
        if np.isfinite(predicted := self.predicted_exponent()[entry]).any():
            cells["predicted"] = ["" if np.isnan(a) else f"{a:.3g}" for a in predicted]
        cells["covered by"] = self.laws
        if any(self.further_laws):
            cells["beyond Gantert"] = self.further_laws
        if not self.constants.cools:
            del cells["γ"], cells["covered by"]
        limit = "" if self.limit is None else f", where π_∞(f) = {self._limit(None)[entry]:.10g}"
        lines.append(f"Time average A_n of {text.printable(name)} at n = {self.n[-1]:,}{limit}:")
        lines.append(text.table(list(cells), zip(*cells.values(), strict=True)))
        return "\n".join(lines)
