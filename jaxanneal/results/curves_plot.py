"""The parts of a sweep's figures that do not depend on whether it was simulated."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxanneal._core import storage
from jaxanneal.results import figures
from jaxanneal.results.curves import Curves
from jaxanneal.results.rates import Window
from jaxanneal.results.tabular import Component, Entry


class PlottedCurves(Curves):
    """Draws `Curves`, in one colour for each γ."""

    def plot_rates(
        self,
        path: storage.FilePath | None = None,
        *,
        component: Component = 0,
        window: Window = None,
        limit: ArrayLike | None = None,
    ) -> "figures.Figure":
        """Draw the exponent against γ and, if π_∞(f) is known, the squared error against n."""
        name, entry = self.component(component)
        measured = [x[entry] for x in self.exponent(window)]
        with_errors = limit is not None or self.limit is not None
        squared = self.mean_squared_error(limit)[entry] if with_errors else None
        figure = figures.new_figure(4.4 * (1 + with_errors), 4.6)
        rates, *others = figure.subplots(1, 1 + with_errors, squeeze=False)[0]
        self._draw_exponents(rates, entry, *measured)
        if squared is not None:
            self._draw_by_gamma(others[0], "mean squared error of $A_n$", squared)
            self._use_log_scale(others[0], squared)
            others[0].set_ylim(others[0].get_ylim())
            biases = self.bias(limit)
            biases = np.where(np.abs(biases) > 3 * self.mean_error, biases, np.nan)[entry]
            for bias, colour in zip(biases, self._colours, strict=True):
                others[0].plot(self.n, bias**2, ":", color=colour, lw=1)
            others[0].plot([], [], ":", color="0.4", label="squared bias, where it is clear")
        return self._finish(figure, name, path)

    @property
    def _colours(self) -> np.ndarray:
        return figures.ordered_colours(self.gammas)

    def _draw_by_gamma(
        self, axes: "figures.Axes", label: str, values: np.ndarray, errors: np.ndarray | None = None
    ) -> None:
        """A curve against n for each γ, with a band of one standard error if there are errors."""
        for k, colour in enumerate(self._colours):
            axes.plot(self.n, values[k], ".-", color=colour, markersize=3, linewidth=1.3)
            if errors is not None:
                band = values[k] - errors[k], values[k] + errors[k]
                axes.fill_between(self.n, *band, color=colour, alpha=0.25, lw=0)
        axes.set(xscale="log", xlabel="step $n$", ylabel=label)
        axes.grid(alpha=0.25)

    @staticmethod
    def _use_log_scale(axes: "figures.Axes", values: np.ndarray) -> None:
        """A logarithmic height, or none if there is nothing positive to show."""
        if (values > 0).any():
            axes.set_yscale("log")
        else:
            axes.set_yticks([])

    def _draw_moments(
        self,
        panels: Sequence["figures.Axes"],
        entry: Entry,
        variances: np.ndarray,
        errors: Sequence[np.ndarray | None] = (None, None),
    ) -> None:
        """The variance of A_n with its predicted slopes, and its mean with its limit."""
        (spread, centre), n = panels, self.n
        self._draw_by_gamma(spread, "variance of $A_n$", variances, errors[0])
        self._draw_by_gamma(centre, "mean of $A_n$", self.shown_mean()[entry], errors[1])
        self._use_log_scale(spread, variances)
        if (seen := (variances > 0).any(0)).any():
            first = seen.argmax()
            guide = np.nanmin(variances[:, first]) * n[first] / n[first:]
            spread.plot(n[first:], guide, ":", color="0.4", label="1/n, as for independent draws")
        rates = self.predicted_exponent()[entry]
        drawn = np.flatnonzero(np.isfinite(rates) & (variances[:, -1] > 0))
        ends = np.array([max(n[-1] / 30, n[0]), n[-1]])
        for k in drawn:
            slope = variances[k, -1] * (ends / n[-1]) ** -rates[k]
            spread.plot(ends, slope, "--", color=self._colours[k], lw=1)
        if drawn.size:
            spread.plot([], [], "--", color="0.4", lw=1, label="predicted slope, as n → ∞")
        if self.limit is not None:
            limit = float(self._limit(None)[entry])
            centre.axhline(limit, color="0.4", ls="-.", lw=1, label="$π_∞(f)$")

    def _finish(
        self, figure: "figures.Figure", name: str, path: storage.FilePath | None
    ) -> "figures.Figure":
        """Add the title and a legend with the law that covers each γ, and save if given a path."""
        from matplotlib.lines import Line2D

        handles = [line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]]
        for k, (law, further) in enumerate(zip(self.laws, self.further_laws, strict=True)):
            law = (f"{further}; Gantert: {law}" if further else law).replace("X_n", "$X_n$")
            label = f"γ = {self.gammas[k]:g}: {law}" if self.constants.cools else law
            handles.insert(k, Line2D([], [], color=self._colours[k], label=label))
        columns = 1 + len(handles) // 20
        figure.set_figwidth(figure.get_figwidth() + 3.8 * columns)
        figure.legend(
            handles=handles,
            loc="outside right center",
            frameon=False,
            fontsize="small",
            ncols=columns,
            title="\n".join(self.thresholds()).replace(": ", ":\n  ").replace(", ", ",\n  "),
            title_fontsize="small",
            alignment="left",
        )
        title = f"Time average $A_n$ of {figures.literal(name)}. {figures.literal(self.title())}"
        title += " (interrupted)" if self.interrupted else ""
        figure.suptitle(title, fontsize="medium", x=0.01, ha="left")
        return figures.finish(figure, path)

    def _draw_exponents(
        self, axes: "figures.Axes", entry: Entry, values: np.ndarray, errors: np.ndarray
    ) -> None:
        from matplotlib.ticker import LogLocator

        gammas, sharp = self.gammas, self.barriers
        for gamma, value, error, colour in zip(gammas, values, errors, self._colours, strict=True):
            axes.errorbar(gamma, value, error or None, fmt="o", color=colour, markersize=5)
        axes.set(xlabel="γ", ylabel="$a$ in Var$(A_n) \\propto n^{-a}$")
        if gammas.max() > 10 * gammas.min() > 0:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.tick_params("x", which="minor", labelbottom=False)
        axes.grid(alpha=0.25)
        if self.schedule is not None:
            return
        marks = {"γ0/2": self.constants.strong_law, "γ0": self.constants.gamma0}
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
