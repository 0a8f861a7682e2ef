"""What `sample` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxanneal import estimators
from jaxanneal._core import checks, functions, text
from jaxanneal._core.pytrees import PyTree
from jaxanneal._core.storage import FilePath, Storable
from jaxanneal.models.base import Model
from jaxanneal.results import figures, tabular

R_HAT_LIMIT = 1.05
_MOST_FOLDS = 512
_CURVE_POINTS = 300


class Estimate(NamedTuple):
    """A value and its standard error, which is NaN where too few chains differ to tell it."""

    value: np.ndarray | float
    error: np.ndarray | float


@dataclass(frozen=True, eq=False, repr=False)
class SampleResult(Storable, tabular.Tabular):
    """Averages at fixed temperatures. Given a list of β, every array has it as a first axis."""

    kind = "sample"

    beta: np.ndarray | float
    mean: np.ndarray | float  # (*observable)
    error: np.ndarray | float  # the standard error of `mean`; NaN where not `resolved`
    resolved: np.ndarray | bool  # whether enough chains differ to estimate the error
    r_hat: np.ndarray | float  # split R-hat: near 1 if the chains have mixed; NaN if nothing varied
    chain_means: np.ndarray  # (chain, *observable)
    states: PyTree  # (chain, *state), the last of each chain
    model: Model
    observable: str
    initial_state: PyTree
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

    def jackknife(self, statistic: Callable[..., ArrayLike]) -> Estimate:
        """`statistic(mean)` at each β, with an error from leaving out chains in turn.

        This is for functions of several means, such as the Binder cumulant: with the observable
        (m², m⁴), it is `result.jackknife(lambda mean: 1 - mean[1] / (3 * mean[0] ** 2))`. A
        function of two arguments receives β too, as a specific heat needs.
        """
        checks.function("statistic", statistic)
        betas, by_beta = self._by_beta("beta", "chain_means")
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
        component: tabular.Component = 0,
        per: float = 1,
        exact: Callable[[float], float] | None = None,
    ) -> "figures.Figure":
        """Draw the mean against β, and mark each β at which the chains have not mixed.

        The mean is divided by `per`, such as the number of sites. `exact` maps β to the true value
        on that scale, and adds a panel of the differences in standard errors.
        """
        if (per := checks.number("per", per)) <= 0:
            raise ValueError(f"per must be above 0, got {per:g}")
        exact = None if exact is None else checks.function("exact", exact, " of β")
        betas, means, errors, r_hats = self._by_beta("beta", "mean", "error", "r_hat")
        if not np.isfinite(betas).all():
            raise ValueError("β = ∞ has no place on an axis: sample at a large finite β")
        name, entry = tabular.component(self.observable, means.shape[1:], component)
        means, errors, r_hats = means[entry] / per, errors[entry] / per, r_hats[entry]
        compared = exact is not None
        if exact is not None:
            grid = np.linspace(betas.min(), betas.max(), _CURVE_POINTS)
            curve, expected = (np.array(list(map(exact, at)), np.float64) for at in (grid, betas))

        figure = figures.new_figure(6.8, 4.2 + 1.2 * compared)
        heights = [3, 1] if compared else [3]
        figure.subplots(len(heights), sharex=True, height_ratios=heights)
        top, bottom, unmixed = figure.axes[0], figure.axes[-1], r_hats > R_HAT_LIMIT
        for chosen, colour, label in (
            (~unmixed, "C0", "sample, ± 1 standard error"),
            (unmixed, "C3", f"not mixed: R-hat above {R_HAT_LIMIT}"),
        ):
            if chosen.any():
                style: dict[str, Any] = {"marker": "o", "ms": 4, "ls": "", "color": colour}
                top.errorbar(betas[chosen], means[chosen], errors[chosen], label=label, **style)
                if compared:
                    scores = (means - expected) / np.where(errors > 0, errors, np.nan)
                    bottom.plot(betas[chosen], scores[chosen], **style)
        if compared:
            top.plot(grid, curve, color="k", lw=1, label="exact", zorder=1)
            bottom.axhspan(-2, 2, color="0.9", zorder=0)
            bottom.axhline(0, color="k", lw=1, zorder=1)
            reach = 1.1 * np.fmax.reduce(np.abs(scores), initial=3)
            bottom.set(ylim=(-reach, reach), ylabel="difference, in\nstandard errors")
        top.set_ylabel(f"mean of {figures.literal(name)}" + (f" / {per:g}" if per != 1 else ""))
        title = figures.literal(self.model) + " (interrupted)" * self.interrupted
        top.set_title(title, fontsize="medium")
        top.grid(alpha=0.25)
        top.legend(frameon=False)
        bottom.set_xlabel("β")
        return figures.finish(figure, path)

    def columns(self) -> dict[str, np.ndarray]:
        names = "mean", "error", "resolved", "r_hat"
        betas, *arrays = self._by_beta("beta", *names)
        return tabular.long_form({"beta": betas}, dict(zip(names, arrays, strict=True)))

    def _by_beta(self, *names: str) -> list[np.ndarray]:
        """These fields, each with a first axis of β even if only one was given."""
        return [np.expand_dims(getattr(self, x), () if np.ndim(self.beta) else 0) for x in names]

    def _worst_r_hat(self) -> np.ndarray:
        (r_hats,) = self._by_beta("r_hat")
        return np.fmax.reduce(r_hats, axis=tuple(range(1, r_hats.ndim)), initial=np.nan)

    def __repr__(self) -> str:
        betas, means, errors = self._by_beta("beta", "mean", "error")
        r_hats = ["unresolved" if np.isnan(x) else f"{x:.3f}" for x in self._worst_r_hat()]
        if means.ndim > 1:
            shown = [np.array2string(mean.ravel(), precision=4, threshold=6) for mean in means]
        else:
            shown = list(map(text.with_error, means, errors))
        rows = zip([f"{beta:g}" for beta in betas], shown, r_hats, strict=True)
        chains, steps = text.count(self.num_chains, "chain"), text.count(self.num_steps, "step")
        lines = [f"WARNING: {caution}" for caution in self.cautions()]
        lines.append(f"{self.model}: {chains}, {steps} after {self.burn_in:,}, seed {self.seed}")
        return "\n".join([*lines, text.table(["β", self.observable, "R-hat"], rows)])


def _adds_an_axis(
    statistic: Callable[[np.ndarray], ArrayLike], mean: np.ndarray, length: int
) -> bool:
    """Whether the result has an axis of this length that does not come from `mean`."""
    if length not in np.shape(statistic(mean)):
        return False
    try:
        return length in np.shape(statistic(mean[(slice(1),) * mean.ndim]))
    except (IndexError, ValueError):
        return True


def _jackknife(statistic: Callable[[np.ndarray], ArrayLike], chain_means: np.ndarray) -> Estimate:
    mean = chain_means.mean(0)
    value = checks.real_array("the result of statistic", statistic(mean))
    if len(chain_means) < 2:
        return Estimate(value[()], np.full_like(value, np.nan)[()])
    folds = np.array_split(chain_means - mean, min(len(chain_means), _MOST_FOLDS))
    with np.errstate(all="ignore"):
        means = [mean - f.sum(0) / (len(chain_means) - len(f)) for f in folds]
        left_out = np.array(list(map(statistic, means)), float)
        # Scaled so, the values spread as independent estimates from single folds would.
        deviations = (len(folds) - 1) * (left_out - left_out.mean(0))
        unit = np.abs(deviations).max(0)
        second, fourth = (((deviations / unit) ** power).mean(0) for power in (2, 4))
        error = estimators.from_central(np, len(folds), value, second, fourth, unit).mean_error
    return Estimate(value[()], np.asarray(error)[()])
