"""The figure of a sample at fixed temperatures."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxanneal._core import checks, storage
from jaxanneal.results import plot, tabular
from jaxanneal.runs.sample_result import R_HAT_LIMIT, SampleResult

_CURVE_POINTS = 300


def plot_sample(
    result: SampleResult, path: storage.FilePath | None, component: Any, per: Any, exact: Any
) -> Figure:
    """The mean against β with its error, and its distance from an exact curve if there is one."""
    if (per := checks.number("per", per)) <= 0:
        raise ValueError(f"per must be above 0, got {per:g}")
    if exact is not None and not callable(exact):
        raise TypeError(f"exact must be a function of β, got {checks.describe(exact)}")
    betas, shape = np.atleast_1d(result.beta), np.shape(result.mean)[np.ndim(result.beta) :]
    if not np.isfinite(betas).all():
        raise ValueError("β = ∞ has no place on an axis: sample at a large finite β")
    name, entry = tabular.component(result.observable, shape, component)
    means, errors, r_hats = (
        np.reshape(x, (len(betas), *shape))[entry]
        for x in (result.mean / per, result.error / per, result.r_hat)
    )
    compared = exact is not None
    if compared:
        grid = np.linspace(betas.min(), betas.max(), _CURVE_POINTS)
        curve, expected = (np.array([exact(b) for b in at], float) for at in (grid, betas))

    figure = plot.new_figure(6.8, 4.2 + 1.2 * compared)
    panels = figure.subplots(
        1 + compared, sharex=True, squeeze=False, height_ratios=[3, 1][: 1 + compared]
    )[:, 0]
    unmixed = r_hats > R_HAT_LIMIT
    for chosen, colour, label in (
        (~unmixed, "C0", "sample, ± 1 standard error"),
        (unmixed, "C3", f"not mixed: R-hat above {R_HAT_LIMIT}"),
    ):
        if chosen.any():
            style: dict[str, Any] = {"marker": "o", "ms": 4, "ls": "", "color": colour}
            panels[0].errorbar(betas[chosen], means[chosen], errors[chosen], label=label, **style)
            if compared:
                scores = (means - expected) / np.where(errors > 0, errors, np.nan)
                panels[1].plot(betas[chosen], scores[chosen], **style)
    if compared:
        panels[0].plot(grid, curve, color="k", lw=1, label="exact", zorder=1)
        panels[1].axhspan(-2, 2, color="0.9", zorder=0)
        panels[1].axhline(0, color="k", lw=1, zorder=1)
        reach = 1.1 * np.fmax.reduce(np.abs(scores), initial=3)
        panels[1].set_ylim(-reach, reach)
        panels[1].set_ylabel("difference, in\nstandard errors")
    panels[0].set_ylabel(f"mean of {plot.literal(name)}" + (f" / {per:g}" if per != 1 else ""))
    panels[0].set_title(
        plot.literal(result.model) + " (interrupted)" * result.interrupted, fontsize="medium"
    )
    panels[0].grid(alpha=0.25)
    panels[0].legend(frameon=False)
    panels[-1].set_xlabel("β")
    return plot.finish(figure, path)
