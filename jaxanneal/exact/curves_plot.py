"""The parts of a sweep's figures that do not depend on whether it was simulated."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from jaxanneal._core import storage
from jaxanneal.exact.curves import Curves
from jaxanneal.results import plot


def draw_by_gamma(
    result: Curves, axes: Axes, label: str, values: np.ndarray, errors: np.ndarray | None = None
) -> None:
    """A curve against n for each γ, with a band of one standard error if there are errors."""
    for k, colour in enumerate(plot.ordered_colours(result.gammas)):
        axes.plot(result.n, values[k], ".-", color=colour, markersize=3, linewidth=1.3)
        if errors is not None:
            band = values[k] - errors[k], values[k] + errors[k]
            axes.fill_between(result.n, *band, color=colour, alpha=0.25, lw=0)
    axes.set(xscale="log", xlabel="step $n$", ylabel=label)
    axes.grid(alpha=0.25)


def use_log_scale(axes: Axes, values: np.ndarray) -> None:
    """A logarithmic height, or none if there is nothing positive to show."""
    if (values > 0).any():
        axes.set_yscale("log")
    else:
        axes.set_yticks([])


def draw_moments(
    result: Curves, panels: Any, entry: Any, variances: np.ndarray, errors: Any = (None, None)
) -> None:
    """The variance of A_n with its predicted slopes, and its mean with its limit."""
    (spread, centre), n = panels, result.n
    draw_by_gamma(result, spread, "variance of $A_n$", variances, errors[0])
    draw_by_gamma(result, centre, "mean of $A_n$", result.shown_mean()[entry], errors[1])
    use_log_scale(spread, variances)
    if (seen := (variances > 0).any(0)).any():
        first = seen.argmax()
        guide = np.nanmin(variances[:, first]) * n[first] / n[first:]
        spread.plot(n[first:], guide, ":", color="0.4", label="1/n, as for independent draws")
    rates = result.predicted_exponent()[entry]
    drawn = np.flatnonzero(np.isfinite(rates) & (variances[:, -1] > 0))
    ends, colours = np.array([max(n[-1] / 30, n[0]), n[-1]]), plot.ordered_colours(result.gammas)
    for k in drawn:
        spread.plot(
            ends, variances[k, -1] * (ends / n[-1]) ** -rates[k], "--", color=colours[k], lw=1
        )
    if drawn.size:
        spread.plot([], [], "--", color="0.4", lw=1, label="predicted slope, as n → ∞")
    if result.limit is not None:
        limit = np.asarray(result.limit)[entry]
        centre.axhline(limit, color="0.4", ls="-.", lw=1, label="$π_∞(f)$")


def finish_sweep(
    result: Curves, figure: Figure, name: str, path: storage.FilePath | None
) -> Figure:
    """Add the title, and a legend with the law that covers each γ; then save if given a path."""
    laws = [
        f"{further}; Gantert: {law}" if further else law
        for law, further in zip(result.laws, result.further_laws, strict=True)
    ]
    laws = [law.replace("X_n", "$X_n$") for law in laws]
    handles: list[Any] = [
        Line2D(
            [], [], color=colour, label=f"γ = {gamma:g}: {law}" if result.constants.cools else law
        )
        for gamma, law, colour in zip(
            result.gammas, laws, plot.ordered_colours(result.gammas), strict=True
        )
    ]
    handles += [line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]]
    columns = 1 + len(handles) // 20
    figure.set_figwidth(figure.get_figwidth() + 3.8 * columns)
    figure.legend(
        handles=handles,
        loc="outside right center",
        frameon=False,
        fontsize="small",
        ncols=columns,
        title="\n".join(result.thresholds()).replace(": ", ":\n  ").replace(", ", ",\n  "),
        title_fontsize="small",
        alignment="left",
    )
    figure.suptitle(
        f"Time average $A_n$ of {plot.literal(name)}. {plot.literal(result.title())}"
        + (" (interrupted)" if result.interrupted else ""),
        fontsize="medium",
        x=0.01,
        ha="left",
    )
    return plot.finish(figure, path)


def plot_rates(
    result: Curves, path: storage.FilePath | None, component: Any, window: Any, limit: Any
) -> Figure:
    """The measured exponent beside the predicted one; the mean squared error beside the bias."""
    name, entry = result.component(component)
    measured = [x[entry] for x in result.exponent(window)]
    with_errors = limit is not None or result.limit is not None
    squared = result.mean_squared_error(limit)[entry] if with_errors else None
    figure = plot.new_figure(4.4 * (1 + with_errors), 4.6)
    rates, *others = figure.subplots(1, 1 + with_errors, squeeze=False)[0]
    _draw_exponents(result, rates, entry, *measured)
    if squared is not None:
        draw_by_gamma(result, others[0], "mean squared error of $A_n$", squared)
        use_log_scale(others[0], squared)
        others[0].set_ylim(others[0].get_ylim())
        biases = result.bias(limit)
        biases = np.where(np.abs(biases) > 3 * result.mean_error, biases, np.nan)[entry]
        for bias, colour in zip(biases, plot.ordered_colours(result.gammas), strict=True):
            others[0].plot(result.n, bias**2, ":", color=colour, lw=1)
        others[0].plot([], [], ":", color="0.4", label="squared bias, where it is clear")
    return finish_sweep(result, figure, name, path)


def _draw_exponents(result: Curves, axes: Axes, entry: Any, values: Any, errors: Any) -> None:
    gammas, sharp = result.gammas, result.barriers
    colours = plot.ordered_colours(gammas)
    for gamma, value, error, colour in zip(gammas, values, errors, colours, strict=True):
        axes.errorbar(gamma, value, error or None, fmt="o", color=colour, markersize=5)
    axes.set(xlabel="γ", ylabel="$a$ in Var$(A_n) \\propto n^{-a}$")
    if gammas.max() > 10 * gammas.min() > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params("x", which="minor", labelbottom=False)
    axes.grid(alpha=0.25)
    if result.schedule is not None:
        return
    marks = {"γ0/2": result.constants.strong_law, "γ0": result.constants.gamma0}
    if sharp is not None:
        marks["1/m"] = sharp.mixing_threshold
        if sharp.v is not None:
            grid = np.linspace(gammas.min(), min(gammas.max(), sharp.mixing_threshold), 400)
            if np.isfinite(predicted := sharp.predicted_exponent(grid)[entry]).any():
                axes.plot(grid, predicted, "--", color="0.3", label="predicted, as n → ∞")
    for label, gamma in marks.items():
        if gammas.min() / 10 < gamma < gammas.max() * 10:
            axes.axvline(gamma, color="0.6", lw=0.8)
            axes.text(gamma, 1.01, label, ha="center", transform=axes.get_xaxis_transform())
