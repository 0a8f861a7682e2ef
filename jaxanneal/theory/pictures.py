"""Pictures of lattice states, and of the Gibbs measure of a small model."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxanneal._core import checks, storage
from jaxanneal.models.base import Model
from jaxanneal.results import figures
from jaxanneal.theory.measures import gibbs_measure
from jaxanneal.theory.space import Space

Pictures = ArrayLike | Mapping[Any, ArrayLike]
_MOST_PICTURES, _MOST_BARS, _MOST_BETAS = 100, 1024, 12
_MOST_NAMED_COLOURS = 10


def plot_states(
    states: Pictures, path: storage.FilePath | None = None, *, columns: int = 6
) -> Figure:
    """Draw two-dimensional states side by side, on one scale of colours.

    Two values are black and white, and 3 to 10 whole values get a colour each, as Potts states
    need. Anything else, such as a time average of `"state"`, is drawn in greys with a colour bar.

    Args:
        states: One state, a batch of up to 100, or a dict from a title to a state.
        path: Where to save the figure, if anywhere.
        columns: The most pictures in a row.
    """
    titles, pictures = _read_pictures(states)
    columns = min(checks.integer("columns", columns, 1), len(pictures))
    rows = math.ceil(len(pictures) / columns)
    values = np.unique(np.concatenate([np.unique(picture) for picture in pictures]))
    low, high = values[0], values[-1]
    if low == high:  # a uniform state is white if its spins are up, and black otherwise
        low, high = (low - 1, low) if low > 0 else (low, low + 1)
    is_labelled = len(values) > 2 and np.isin(values, range(_MOST_NAMED_COLOURS)).all()
    style: dict[str, Any] = {"cmap": "gray", "vmin": low, "vmax": high}
    if is_labelled:
        style = {"cmap": "tab10", "vmin": -0.5, "vmax": _MOST_NAMED_COLOURS - 0.5}
    has_bar = not is_labelled and (len(values) > 2 or (values % 1).any())

    width = min(3.0, 12 / columns)
    height = width * np.clip(max(p.shape[0] / p.shape[1] for p in pictures), 0.2, 2)
    height += 0.3 * any(titles)
    figure = figures.new_figure(width * columns + 0.7 * has_bar, height * rows)
    for place, (title, picture) in enumerate(zip(titles, pictures, strict=True), 1):
        axes = figure.add_subplot(rows, columns, place, xticks=[], yticks=[])
        # Smoothing would invent values, but sites smaller than a pixel need it.
        smoothing = "nearest" if max(picture.shape) <= 100 * width else "antialiased"
        image = axes.imshow(picture, interpolation=smoothing, **style)
        axes.set_title(title, fontsize="medium")
    if has_bar:
        figure.colorbar(image, ax=figure.axes, shrink=0.8, pad=0.02)
    return figures.finish(figure, path)


def _read_pictures(states: Pictures) -> tuple[list[str], list[np.ndarray]]:
    if isinstance(states, Mapping):
        titles = [figures.literal(title) for title in states]
        pictures = [checks.finite_array(f"states[{key!r}]", x) for key, x in states.items()]
    else:
        batch = checks.finite_array("states", states)
        pictures = list(batch) if batch.ndim == 3 else [batch]
        titles = [""] * len(pictures)
    checks.integer("the number of states", len(pictures), 1, _MOST_PICTURES)
    for picture in pictures:
        if picture.ndim != 2 or not picture.size:
            raise ValueError(
                f"a picture needs a state with two axes, got shape {picture.shape}: "
                "reshape it, or take a slice"
            )
    return titles, pictures


def plot_gibbs(
    model: Model | ArrayLike, betas: ArrayLike, path: storage.FilePath | None = None
) -> Figure:
    """Draw the energy of each state and, below it, the Gibbs measure at each β.

    Args:
        model: A model of up to 1,024 states, drawn in lexicographic order, or a list of energies.
        betas: Up to 12 inverse temperatures. With `math.inf` it draws the limit π_∞.
        path: Where to save the figure, if anywhere.
    """
    betas = np.atleast_1d(checks.real_array("betas", betas))
    if betas.ndim != 1:
        raise ValueError(f"betas must be a list of numbers, got shape {betas.shape}")
    checks.integer("the number of betas", len(betas), 1, _MOST_BETAS)
    if isinstance(model, Model):
        energies = Space.of(model, None, _MOST_BARS).energies
    else:
        energies = checks.number_list("the energies", model)
        checks.integer("the number of energies", len(energies), 1, _MOST_BARS)
    measures, places = gibbs_measure(energies, betas), np.arange(len(energies))

    figure = figures.new_figure(7.5, 2.2 + 0.85 * len(betas))
    heights = [2, *[1] * len(betas)]
    top, *panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    top.plot(places, energies, ".-", color="0.2", lw=1)
    top.set_ylabel("energy")
    colours = matplotlib.colormaps["coolwarm"]([0.95, 0.05])
    for axes, beta, measure in zip(panels, betas, measures, strict=True):
        axes.bar(places, measure, color=colours[(gibbs_measure(energies, np.inf) == 0).astype(int)])
        axes.set_ylabel(r"$\pi_\beta$")
        name = f"β = {beta:.3g}\nT = {1 / beta if beta else math.inf:.3g}".replace("inf", "∞")
        axes.text(1.02, 0.5, name, va="center", transform=axes.transAxes)
    panels[-1].set_xlabel("state (global minima in red)")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.align_ylabels()
    return figures.finish(figure, path)
