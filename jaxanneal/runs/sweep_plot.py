"""The figures of a simulated γ sweep."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from jaxanneal._core import checks, storage
from jaxanneal.exact import curves_plot
from jaxanneal.exact.curves import is_affordable
from jaxanneal.exact.steps import operations
from jaxanneal.exact.sweep_result import ExactSweep
from jaxanneal.results import plot
from jaxanneal.theory.space import Space, count_states

if TYPE_CHECKING:
    from jaxanneal.runs.sweep_result import SweepResult

_OVERLAY_OPERATIONS = 3e8  # a fraction of a second
_STEP_OVERHEAD = 3e3  # in operations
_PATHS_SHOWN = 5


def plot_sweep(
    result: "SweepResult", path: storage.FilePath | None, component: Any, exact: Any
) -> Figure:
    """Variance and mean of A_n against n, with bands of one standard error."""
    name, entry = result.component(component)
    overlay = _overlay(result, exact)
    figure = plot.new_figure(8.4, 4.6)
    spread, centre = panels = figure.subplots(1, 2, sharex=True)
    resolved = result.resolved[entry]
    variances = np.where(resolved, result.variance[entry], np.nan)
    errors = result.variance_error[entry], result.mean_error[entry]
    curves_plot.draw_moments(result, panels, entry, variances, errors)
    for k, colour in enumerate(plot.ordered_colours(result.gammas)):
        # Marks along the foot of the axes, a row for each γ, since these points have no height.
        height = np.full((~resolved[k]).sum(), 0.02 + 0.02 * (k % 10))
        foot = spread.get_xaxis_transform()
        spread.plot(result.n[~resolved[k]], height, "x", color=colour, markersize=4, transform=foot)
    if not resolved.all():
        spread.plot([], [], "x", color="0.4", label="unresolved: too few chains differ")
    if overlay is not None:
        if resolved.any():
            spread.plot(overlay.n, overlay.variance[entry].T, color="k", lw=0.6)
        lines = centre.plot(overlay.n, overlay.mean[entry].T, color="k", lw=0.6)
        last = overlay.n[-1]
        lines[0].set_label("exact" if last >= result.n[-1] else f"exact, to n = {last:,}")
    return curves_plot.finish_sweep(result, figure, name, path)


def _overlay(result: "SweepResult", exact: Any) -> ExactSweep | None:
    if isinstance(exact, ExactSweep):
        shapes = exact.mean.shape[2:], result.mean.shape[2:]
        if not np.array_equal(exact.gammas, result.gammas) or shapes[0] != shapes[1]:
            raise ValueError("exact must have the same gammas and observable as this sweep")
        return exact
    if exact is not None:
        if not isinstance(exact, bool):
            raise TypeError(f"exact must be a bool or an exact sweep, got {checks.describe(exact)}")
        return result.exact() if exact else None
    shape = result.mean.shape[2:]
    if not result.model.is_usable() or not is_affordable((count_states(result.model), *shape)):
        return None
    if not result.constants.moves:
        return None
    vectors = len(result.gammas) * (1 + math.prod(shape))
    each_step = operations(Space.of(result.model, result.kernel)) * vectors + _STEP_OVERHEAD
    steps = int(_OVERLAY_OPERATIONS / each_step)
    if steps < max(result.n[0], min(result.n[-1], 30)):
        return None
    try:
        return result.exact(steps)
    except ValueError:  # it needs a function that the result does not keep
        return None


def plot_paths(
    result: "SweepResult", path: storage.FilePath | None, component: Any, limit: Any
) -> Figure:
    """A few chains' A_n, and the median and upper decile of the tail supremum."""
    name, entry = result.component(component)
    with_tails = limit is not None or result.limit is not None
    tails = result.tail_supremum(limit)[(*entry, slice(None))] if with_tails else None
    figure = plot.new_figure(4.4 * (1 + with_tails), 4.6)
    single, *others = figure.subplots(1, 1 + with_tails, sharex=True, squeeze=False)[0]
    colours = plot.ordered_colours(result.gammas)
    for paths, colour in zip(result.paths[(*entry, slice(_PATHS_SHOWN))], colours, strict=True):
        single.plot(result.n, paths, color=colour, lw=0.8)
    single.set(xscale="log", xlabel="step $n$", ylabel="$A_n$ of single chains")
    single.grid(alpha=0.25)
    if tails is not None:
        median, decile = np.quantile(tails, [0.5, 0.9], axis=-1)
        label = "largest $|A_k − π_∞(f)|$ over the recorded $k ≥ n$"
        curves_plot.draw_by_gamma(result, others[0], label, median)
        for row, colour in zip(decile, colours, strict=True):
            others[0].plot(result.n, row, ":", color=colour, lw=1)
        curves_plot.use_log_scale(others[0], decile)
        others[0].plot([], [], "-", color="0.4", label=f"median of {tails.shape[-1]} chains")
        others[0].plot([], [], ":", color="0.4", label="9 in 10 lie below")
    return curves_plot.finish_sweep(result, figure, name, path)
