"""Figures of a trajectory. Each `plot_` function draws on the matplotlib axes that it is given."""

from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxanneal._core import storage
from jaxanneal.network.optimize import optimum
from jaxanneal.network.results import Optimum, Trajectory
from jaxanneal.results import plot

_MAX_FLOWS = 10
_MAX_MEMBERS = 64  # of a batch


def plot_trajectory(
    trajectory: Trajectory, path: storage.FilePath | None, flows: Sequence[Hashable] | None
) -> Figure:
    if path is not None:
        plot.check_path(path)
    network = trajectory.network
    has_plane = len(network.flows) == 2 and network.utility.is_usable and network.cost.is_usable
    figure = plot.new_figure(4.4 * (2 + has_plane), 3.8)
    axes = figure.subplots(1, 2 + has_plane)
    plot_rates(trajectory, axes[0], flows)
    plot_lyapunov(trajectory, axes[1])
    if has_plane:
        plot_path(trajectory, axes[2])
    return plot.finish(figure, path)


def plot_rates(trajectory: Trajectory, axes: Axes, flows: Sequence[Hashable] | None = None) -> None:
    """Each rate against time and, dashed, its optimum among the flows then present."""
    names = trajectory.network.flow_names
    chosen = names.labels[:_MAX_FLOWS] if flows is None else names.listed(flows)
    if not len(chosen):
        raise ValueError("flows must name at least one flow")
    times, optima = _times(trajectory), _optima(trajectory)
    (rates,) = trajectory.flattened(trajectory.rates)
    for number, label in enumerate(chosen):
        flow, colour = names.position(label, "flows"), f"C{number}"
        lines = axes.plot(times, rates[:_MAX_MEMBERS, :, flow].T, color=colour, lw=_width(rates))
        lines[0].set_label(plot.literal(label))
        for begin, end, best in optima:
            axes.hlines(best.rates[flow], begin, end, colour, "dashed", lw=1)
    title = "Rates, and their optima dashed" if optima else "Rates"
    if len(chosen) < len(names):
        title += f" ({len(chosen)} of {len(names):,})"
    axes.set(title=title, ylabel="rate")
    axes.legend(title="flow", fontsize="small")
    _time_axis(axes, times)


def plot_lyapunov(trajectory: Trajectory, axes: Axes) -> None:
    """V against time and, dashed, its maximum."""
    times = _times(trajectory)
    values = np.asarray(trajectory.lyapunov).reshape(-1, len(times))
    axes.plot(times, values[:_MAX_MEMBERS].T, color="black", lw=_width(values))
    for begin, end, best in _optima(trajectory):
        axes.hlines(best.value, begin, end, "grey", "dashed", lw=1)
    axes.set(title="The Lyapunov function", ylabel="V")
    _time_axis(axes, times)


def plot_path(trajectory: Trajectory, axes: Axes) -> None:
    """The path of two flows over the contours of V, from a dot to a star at the optimum."""
    network = trajectory.network
    if len(network.flows) != 2:
        raise ValueError(f"a path needs a network of 2 flows, not {len(network.flows):,}")
    (rates,) = trajectory.flattened(trajectory.rates)
    stars = np.array([best.rates for *_, best in _optima(trajectory)]).reshape(-1, 2)
    reach = np.vstack([rates.reshape(-1, 2), stars]).max(axis=0)
    reach = 1.25 * np.where(reach > 0, reach, reach.max() or 1)
    grid = np.stack(np.meshgrid(*np.linspace(0, reach, 121).T), axis=-1)
    values = np.ma.masked_invalid(network.value(grid))
    if len(heights := np.unique(values.compressed())) > 1:
        # Even levels would all crowd at the edges, where V dives.
        levels = np.unique(np.quantile(heights, 1 - np.linspace(0.97, 0.05, 14) ** 2))
        axes.contour(grid[..., 0], grid[..., 1], values, levels, colors="silver", linewidths=0.7,
                     linestyles="solid")  # fmt: skip
    axes.plot(*rates[:_MAX_MEMBERS].T, color="C3", lw=_width(rates), clip_on=False)
    axes.plot(*rates[:_MAX_MEMBERS, 0].T, "o", color="C3", ms=4, clip_on=False)
    axes.plot(*stars.T, "k*", ms=11, clip_on=False)
    labels = [f"rate of flow {plot.literal(label)}" for label in network.flows]
    axes.set(title="The path over the contours of V", xlabel=labels[0], ylabel=labels[1])


def _optima(trajectory: Trajectory) -> list[tuple[float, float, Optimum]]:
    """Each stretch between events with its optimum, where there is one to be found."""
    network, times, optima = trajectory.network, _times(trajectory), []
    for begin, end, present in trajectory.events.phases(len(network.flows), times[-1]):
        try:
            best = optimum(network, without=[network.flows[i] for i in np.flatnonzero(~present)])
        except (ValueError, RuntimeError):
            continue
        if end >= times[0]:
            optima.append((max(begin, times[0]), end, best))
    return optima


def _times(trajectory: Trajectory) -> np.ndarray:
    times = np.asarray(trajectory.times)
    return times.reshape(-1, times.shape[-1])[0]  # `vmap` repeats them.


def _time_axis(axes: Axes, times: np.ndarray) -> None:
    axes.set_xlabel("time")
    if np.median(times) < 0.1 * times[-1] and (times > 0).sum() > 1:
        axes.set_xscale("log")
        axes.set_xlim(times[times > 0][0], times[-1] * 1.2)


def _width(batch: np.ndarray) -> float:
    return 1.6 if len(batch) == 1 else 0.6
