"""The figure of a γ sweep."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from jaxanneal import plot, storage, text

if TYPE_CHECKING:
    from jaxanneal.runs.sweep_result import SweepResult


def plot_sweep(result: "SweepResult", path: storage.FilePath | None, component: Any) -> Figure:
    """Variance and mean of A_n against n, with bands of one standard error."""
    name, entry = result.component(component)
    figure = plot.new_figure(11, 4.4)
    spread, centre = figure.subplots(1, 2, sharex=True)
    n, resolved, colours = result.n, result.resolved[entry], plot.ordered_colours(result.gammas)
    variances = np.where(resolved, result.variance[entry], np.nan)
    for k, (gamma, law) in enumerate(zip(result.gammas, result.laws, strict=True)):
        for axes, values, errors in (
            (spread, variances[k], result.variance_error[entry][k]),
            (centre, result.mean[entry][k], result.mean_error[entry][k]),
        ):
            label = f"γ = {gamma:g}: {law}" if axes is spread else None
            axes.plot(n, values, ".-", color=colours[k], markersize=3, linewidth=1.3, label=label)
            axes.fill_between(
                n, values - errors, values + errors, color=colours[k], alpha=0.25, lw=0
            )
        # Marks along the foot of the axes, a row for each γ, since these points have no height.
        height = np.full((~resolved[k]).sum(), 0.02 + 0.02 * (k % 10))
        foot = spread.get_xaxis_transform()
        spread.plot(n[~resolved[k]], height, "x", color=colours[k], markersize=4, transform=foot)
    if resolved.any():
        first = resolved.any(0).argmax()
        guide = np.nanmin(variances[:, first]) * n[first] / n[first:]
        spread.plot(n[first:], guide, ":", color="0.4", label="1/n, as for independent draws")
        spread.set_yscale("log")
    else:
        spread.set_yticks([])
    if not resolved.all():
        spread.plot([], [], "x", color="0.4", label="unresolved: too few chains differ")
    spread.set(xscale="log", xlabel="step $n$", ylabel="variance of $A_n$")
    centre.set(xlabel="step $n$", ylabel="mean of $A_n$")
    for axes in (spread, centre):
        axes.grid(alpha=0.25)
    laws = result.constants.summary().replace(": ", ":\n").replace(", ", ",\n")
    figure.legend(
        loc="outside right center",
        frameon=False,
        fontsize="small",
        ncols=1 + len(result.gammas) // 18,
        title=laws if result.schedule is None else None,
        title_fontsize="small",
        alignment="left",
    )
    chains = text.count(result.num_chains, "chain")
    figure.suptitle(
        f"Time average $A_n$ of {plot.literal(name)}. "
        f"{plot.literal(result.model)}, {chains} at each γ"
        + (" (interrupted)" if result.interrupted else ""),
        fontsize="medium",
    )
    return plot.finish(figure, path)
