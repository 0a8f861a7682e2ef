"""What `sample` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxanneal import estimators
from jaxanneal._core import checks, functions, text
from jaxanneal._core.storage import FilePath, Storable
from jaxanneal.models.base import Model
from jaxanneal.results.tabular import Tabular, long_form

if TYPE_CHECKING:
    from matplotlib.figure import Figure

R_HAT_LIMIT = 1.05
_MOST_FOLDS = 512


class Estimate(NamedTuple):
    """A value and its standard error, which is NaN where too few chains differ to tell it."""

    value: Any
    error: Any


@dataclass(frozen=True, eq=False, repr=False)
class SampleResult(Storable, Tabular):
    """Averages at fixed temperatures. Given a list of β, every array has it as a first axis."""

    kind = "sample"

    beta: Any
    mean: Any  # (*observable)
    error: Any  # the standard error of `mean`; NaN where not `resolved`
    resolved: Any  # whether enough chains differ to estimate the error
    r_hat: Any  # split R-hat: near 1 if the chains have mixed; NaN if nothing varied
    chain_means: np.ndarray  # (chain, *observable)
    states: Any  # (chain, *state), the last of each chain
    model: Model
    observable: str
    initial_state: Any
    kernel: str
    layout: str  # the tuned form of the kernel that ran
    num_chains: int
    num_steps: int
    burn_in: int
    seed: int
    interrupted: bool

    def cautions(self) -> list[str]:
        """Reasons not to take the estimates at face value."""
        found = []
        if (high := self._worst_r_hat() > R_HAT_LIMIT).any():
            betas = ", ".join(f"{beta:g}" for beta in np.atleast_1d(self.beta)[high])
            found.append(
                f"the chains have not mixed at β = {betas} "
                f"(R-hat {self._worst_r_hat()[high].max():.3g}, above {R_HAT_LIMIT}), "
                "so the mean may be further off than its error says"
            )
        if self.interrupted:
            found.append(f"interrupted after {text.count(self.num_steps, 'counted step')}")
        return found

    def jackknife(self, statistic: Callable[..., Any]) -> Estimate:
        """`statistic(mean)` at each β, with an error from leaving out chains in turn.

        This is for functions of several means, such as the Binder cumulant: with the observable
        (m², m⁴), it is `result.jackknife(lambda mean: 1 - mean[1] / (3 * mean[0] ** 2))`. A
        function of two arguments receives β too, as a specific heat needs.
        """
        if not callable(statistic):
            raise TypeError(f"statistic must be a function, got {checks.describe(statistic)}")
        betas = np.atleast_1d(self.beta)
        by_beta = self.chain_means if np.ndim(self.beta) else self.chain_means[None]
        if functions.required_arguments(statistic) > 1:
            each = [lambda mean, beta=beta: statistic(mean, beta) for beta in betas]
        elif len(betas) > 1 and _adds_an_axis(statistic, by_beta[0].mean(0), len(betas)):
            raise ValueError(
                f"statistic is called at one β at a time, but returns {len(betas)} values, as many "
                "as there are β: write it as a function of (mean, beta)"
            )
        else:
            each = [statistic] * len(betas)
        found = zip(*map(_jackknife, each, by_beta), strict=True)
        return Estimate(*(np.array(part) if np.ndim(self.beta) else part[0] for part in found))

    def plot(
        self,
        path: FilePath | None = None,
        *,
        component: Any = 0,
        per: float = 1,
        exact: Callable[[float], Any] | None = None,
    ) -> "Figure":
        """Draw the mean against β, and mark each β at which the chains have not mixed.

        The mean is divided by `per`, such as the number of sites. `exact` maps β to the true value
        on that scale, and adds a panel of the differences in standard errors.
        """
        from jaxanneal.runs.sample_plot import plot_sample

        return plot_sample(self, path, component, per, exact)

    def columns(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("mean", "error", "resolved", "r_hat")}
        if not np.ndim(self.beta):
            arrays = {name: np.asarray(array)[None] for name, array in arrays.items()}
        return long_form({"beta": np.atleast_1d(self.beta)}, arrays)

    def _worst_r_hat(self) -> np.ndarray:
        by_beta = np.reshape(
            self.r_hat, (np.size(self.beta), np.size(self.r_hat) // np.size(self.beta))
        )
        return np.fmax.reduce(by_beta, axis=1, initial=np.nan)

    def __repr__(self) -> str:
        shape = np.shape(self.mean)[np.ndim(self.beta) :]
        means, errors = (
            np.reshape(x, (np.size(self.beta), *shape)) for x in (self.mean, self.error)
        )
        rows = [
            (
                f"{beta:g}",
                np.array2string(mean.ravel(), precision=4, threshold=6)
                if shape
                else text.with_error(mean, error),
                "unresolved" if np.isnan(r_hat) else f"{r_hat:.3f}",
            )
            for beta, mean, error, r_hat in zip(
                np.atleast_1d(self.beta), means, errors, self._worst_r_hat(), strict=True
            )
        ]
        return "\n".join(
            [
                *(f"WARNING: {caution}" for caution in self.cautions()),
                f"{self.model}: {text.count(self.num_chains, 'chain')}, "
                f"{text.count(self.num_steps, 'step')} after {self.burn_in:,}, seed {self.seed}",
                text.table(["β", self.observable, "R-hat"], rows),
            ]
        )


def _adds_an_axis(statistic: Callable[[np.ndarray], Any], mean: np.ndarray, length: int) -> bool:
    """Whether the result has an axis of this length that does not come from `mean`."""
    if length not in np.shape(statistic(mean)):
        return False
    try:
        return length in np.shape(statistic(mean[(slice(1),) * mean.ndim]))
    except (IndexError, ValueError):
        return True


def _jackknife(statistic: Callable[[np.ndarray], Any], chain_means: np.ndarray) -> Estimate:
    mean = chain_means.mean(0)
    value = checks.real_array("the result of statistic", statistic(mean))
    if len(chain_means) < 2:
        return Estimate(value[()], np.full_like(value, np.nan)[()])
    folds = np.array_split(chain_means - mean, min(len(chain_means), _MOST_FOLDS))
    with np.errstate(all="ignore"):
        left_out = [statistic(mean - f.sum(0) / (len(chain_means) - len(f))) for f in folds]
        # Scaled so, the values spread as independent estimates from single folds would.
        deviations = (len(folds) - 1) * (np.array(left_out, float) - np.mean(left_out, 0))
        unit = np.abs(deviations).max(0)
        second, fourth = (((deviations / unit) ** power).mean(0) for power in (2, 4))
        error = estimators.from_central(np, len(folds), value, second, fourth, unit).mean_error
    return Estimate(value[()], error[()])
