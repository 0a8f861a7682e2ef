"""The figure of a run of Algorithm 1."""

import numpy as np
from matplotlib.figure import Figure

from jaxanneal._core import storage
from jaxanneal.results import plot
from jaxanneal.runs.algorithm1_result import Algorithm1Result


def plot_cooling(result: Algorithm1Result, path: storage.FilePath | None) -> Figure:
    """The temperature, and the current and best energies, against the iteration."""
    if not len(result.n):
        raise ValueError("this run recorded no iteration: pass record_at= to algorithm1")
    figure = plot.new_figure(9.5, 3.8)
    cooling, descent = figure.subplots(1, 2, sharex=True)
    cooling.plot(result.n, result.temperatures, color="C3", label="T")
    if result.epsilon:
        cooling.axhline(result.epsilon, color="0.4", ls="--", lw=1, label="ε")
    cooling.set(ylabel="temperature", ylim=(0, None))

    current, best = np.atleast_2d(result.energies, result.best_energies)  # (chain, n)
    suffix = f", mean of {len(current):,} chains" if len(current) > 1 else ""
    if len(current) > 1:
        descent.plot(result.n, current[0], color="0.7", lw=0.6, label="current, first chain")
    descent.plot(result.n, current.mean(0), color="C0", lw=1.2, label=f"current{suffix}")
    descent.plot(result.n, best.mean(0), color="C1", label=f"best so far{suffix}")
    descent.set_ylabel("energy")
    for axes in (cooling, descent):
        axes.set(xscale="log", xlabel="iteration $k$")
        axes.grid(alpha=0.25)
        axes.legend(fontsize="small", loc="upper right")
    title = f"{plot.literal(result.model)}: Algorithm 1 from T0 = {result.t0:g}"
    figure.suptitle(title, fontsize="medium")
    return plot.finish(figure, path)
