"""What every figure shares. Import this module only where a figure is drawn: matplotlib is slow."""

import sys
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from jaxanneal._core import outputs, storage, text


class _ShownOnce(Figure):
    """A notebook shows a cell's value and then every open figure, so showing this one closes it."""

    def _repr_html_(self) -> None:
        from matplotlib import pyplot

        pyplot.close(self)


def new_figure(width: float, height: float) -> Figure:
    """A figure that `plt.show()` shows if the program uses pyplot, and that needs no screen."""
    if "matplotlib.pyplot" not in sys.modules and "ipykernel" not in sys.modules:
        return Figure((width, height), layout="constrained")
    from matplotlib import pyplot

    kind = _ShownOnce if "inline" in matplotlib.get_backend() else Figure
    return pyplot.figure(figsize=(width, height), layout="constrained", FigureClass=kind)


def check_path(path: storage.FilePath) -> str:
    """The image format of a path that can be written."""
    kind, known = Path(path).suffix[1:].lower(), FigureCanvasBase.get_supported_filetypes()
    if kind not in known:
        raise ValueError(f"cannot tell an image format from {path}: end it in .png, .pdf or .svg")
    storage.check_writable(path)
    return kind


def finish(figure: Figure, path: storage.FilePath | None) -> Figure:
    """`figure`, saved to `path` if there is one."""
    if path is not None:
        kind = check_path(path)
        with outputs.replacing(path) as file:
            figure.savefig(file, format=kind, dpi=150)
    return figure


def literal(label: object) -> str:
    """A user's text as matplotlib must get it to draw it as it is, and not as mathematics."""
    escaped = text.printable(label).replace("$", r"\$")
    # A legend drops labels that start with an underscore.
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def ordered_colours(values: np.ndarray) -> Any:
    """Colours from dark to light, in the order of `values`."""
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return matplotlib.colormaps["viridis"](0.88 * ranks / max(len(values) - 1, 1))
