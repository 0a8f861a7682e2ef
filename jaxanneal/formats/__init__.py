"""Files to models."""

from collections.abc import Callable
from pathlib import Path

from jaxanneal import checks, limits, storage, text
from jaxanneal.formats import detect, edge_list, matrices, numbered, tsplib
from jaxanneal.formats.problems import Found, Request, pick_instance
from jaxanneal.formats.source import Source
from jaxanneal.models.base import Model

_TEXT_READERS: dict[str, Callable[[Source, Request], Found]] = {
    "gset": numbered.read_gset,
    "sparse": numbered.read_sparse,
    "orlib": numbered.read_orlib,
    "qbsolv": numbered.read_qbsolv,
    "dimacs": numbered.read_dimacs,
    "tsplib": tsplib.read_tsplib,
    "mtx": matrices.read_mtx,
    "csv": edge_list.read_csv,
}


def read(
    path: storage.FilePath,
    format: str | None = None,
    *,
    instance: int | None = None,
    maximize: bool | None = None,
    colors: int | None = None,
) -> Model:
    """The problem in a file. `model.objective(state)` and `model.labels` are in the file's terms.

    Args:
        path: The file.
        format: `"gset"`, `"sparse"`, `"orlib"`, `"qbsolv"`, `"dimacs"`, `"tsplib"`, `"mtx"`,
            `"npy"` or `"csv"`; or what a matrix or an edge list stands for: `"maxcut"`, `"qubo"`,
            `"ising"` or `"tour"`; or both, as in `"csv:qubo"`. By default the file decides, and
            one that could be read in two ways is refused.
        instance: Which problem to read, from 1, if the file holds several.
        maximize: Whether to maximise the objective, in place of the format's usual sense.
        colors: Colour the file's graph with this many colours. DIMACS files need it.
    """
    return read_with_report(path, format, instance=instance, maximize=maximize, colors=colors)[0]


def read_with_report(
    path: storage.FilePath,
    format: str | None = None,
    *,
    instance: int | None = None,
    maximize: bool | None = None,
    colors: int | None = None,
) -> tuple[Model, str]:
    """The model that `read` gives, and one line that says how the file was read."""
    path, (layout, problem) = Path(path), detect.split_format(format)
    if maximize not in (None, True, False):
        raise TypeError(f"maximize must be True, False or None, got {checks.describe(maximize)}")
    if instance is not None:
        instance = checks.integer("instance", instance, 1)
    if colors is not None:
        colors = checks.integer("colors", colors, 1, limits.SITE_VALUES)
        if problem not in (None, "maxcut"):
            raise ValueError(f"colors applies to graphs, not to the format {format!r}")
        problem = "colouring"
    try:
        request = Request(problem, instance, maximize, colors, format is not None)
        layout, found = _read(path, layout, request)
    except ValueError as error:
        line = getattr(error, "line", None)
        raise ValueError(
            text.printable(f"{path}{f', line {line}' * bool(line)}: {error}")
        ) from None
    notes = f" ({'; '.join(found.notes)})" * bool(found.notes)
    report = f"Read {path} as {layout}{notes}: {found.model!r}; {found.goal}"
    return found.model, text.printable(report)


def _read(path: Path, layout: str | None, request: Request) -> tuple[str, Found]:
    size = path.stat().st_size
    if not path.is_file():
        raise ValueError("this is a directory, a pipe or a device, not a file")
    if size > limits.FILE_BYTES:
        raise ValueError(f"the file has {size:,} bytes, above the limit of {limits.FILE_BYTES:,}")
    if not size:
        raise ValueError("the file is empty")
    if layout == "npy" or (detect.is_numpy(path) and layout is None):
        return "npy", matrices.read_npy(path, request)
    source = Source(path)
    layout = layout or detect.text_format(path, source.text, request.problem)
    if request.problem not in (None, *detect.FORMATS[layout]):
        raise ValueError(f"a {layout} file holds no {request.problem} problem")
    if layout != "orlib":
        pick_instance(request, 1)
    return layout, _TEXT_READERS[layout](source, request)
