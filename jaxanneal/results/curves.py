"""What simulated and exact sweeps share: the laws that cover each γ, rates, errors and tables."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from jaxanneal._core import checks, storage, text
from jaxanneal._core.pytrees import PyTree
from jaxanneal.models.base import Model
from jaxanneal.results.constants import Constants
from jaxanneal.results.rates import Exponent, Window
from jaxanneal.results.tabular import Component, Entry, Tabular, component, long_form


class SharpConstants(Protocol):
    """What a sweep needs of `exact.barriers`."""

    @property
    def mixing_threshold(self) -> float: ...
    @property
    def concentration_threshold(self) -> float: ...
    @property
    def v(self) -> np.ndarray | float | None: ...
    @property
    def limit(self) -> np.ndarray | float | None: ...
    def law(self, gamma: float) -> str: ...
    def predicted_exponent(self, gammas: ArrayLike) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Curves(storage.Storable, Tabular):
    """The mean and variance of A_n, shaped (γ, n, *observable), and what theory says of them."""

    gammas: np.ndarray
    n: np.ndarray
    mean: np.ndarray
    variance: np.ndarray  # across chains, with ddof 1, unless it is exact
    mean_error: np.ndarray  # standard errors; NaN where not `resolved`, and 0 if exact
    variance_error: np.ndarray
    resolved: np.ndarray  # whether enough chains differ; if exact, whether the run got there
    model: Model
    constants: Constants
    observable: str
    observable_is_function: bool = False
    observable_values: np.ndarray | None = None  # a user's function on each state of a small model
    schedule: str | None  # the name of the user's function, if it replaced the logarithm
    n0: float
    initial_state: PyTree
    kernel: str
    num_steps: int
    interrupted: bool

    @property
    @abstractmethod
    def barriers(self) -> SharpConstants | None: ...

    @abstractmethod
    def exponent(self, window: Window = None) -> Exponent:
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

    @property
    def limit(self) -> np.ndarray | float | None:
        """π_∞(f), or `None` where `barriers` does not give it."""
        return None if self.barriers is None else self.barriers.limit

    def predicted_exponent(self) -> np.ndarray:
        """The limit of `exponent`, shaped (γ, *observable); NaN unless it is known to hold."""
        if self.schedule is not None or self.barriers is None or self.barriers.v is None:
            return np.full((len(self.gammas), *self.mean.shape[2:]), np.nan)
        return self.barriers.predicted_exponent(self.gammas)

    def bias(self, limit: ArrayLike | None = None) -> np.ndarray:
        """E A_n − π_∞(f). Give π_∞(f) as `limit` if the result does not know it."""
        return self.mean - self._limit(limit)

    def mean_squared_error(self, limit: ArrayLike | None = None) -> np.ndarray:
        """E (A_n − π_∞(f))², which the weak law sends to 0. `limit` is as in `bias`."""
        return self.bias(limit) ** 2 + self.variance

    def _limit(self, given: ArrayLike | None) -> np.ndarray:
        if given is None and self.limit is None:
            raise ValueError(
                "π_∞(f) is not known for this sweep: pass it as limit=. "
                "Up to 22 spins, ja.exact.barriers(model, observable).limit gives it"
            )
        limit = checks.finite_array("limit", self.limit if given is None else given)
        if limit.shape not in ((), shape := self.mean.shape[2:]):
            raise ValueError(f"limit must be a number or have shape {shape}, got {limit.shape}")
        return limit

    def component(self, index: Component) -> tuple[str, Entry]:
        """The name of one entry of the observable, and its index into the arrays."""
        return component(self.observable, self.mean.shape[2:], index)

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
        laws = f"both laws for γ < 1/m = {sharp.mixing_threshold:.4g}"
        minima = f"reaches the minima for γ ≤ 1/d* = {sharp.concentration_threshold:.4g}"
        return [self.constants.summary(), f"Sharp thresholds: {laws}, {minima}".replace("inf", "∞")]

    def _columns(self, *names: str) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("mean", "variance", *names)}
        if self.limit is not None:
            arrays |= {"bias": self.bias(), "mean_squared_error": self.mean_squared_error()}
        arrays |= {"law": np.array(self.laws), "further_law": np.array(self.further_laws)}
        return long_form({"gamma": self.gammas, "n": self.n}, arrays)

    @abstractmethod
    def _cells(self, entry: Entry) -> dict[str, list[str]]:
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
