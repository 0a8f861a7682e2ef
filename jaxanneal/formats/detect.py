"""Which format a file has: what the user said, else its own signature, else its name or shape."""

import re
from itertools import islice
from pathlib import Path

from jaxanneal import checks
from jaxanneal.formats.numbered import NUMBERS_ONLY

ANY_PROBLEM = ("maxcut", "qubo", "ising", "tour", "colouring")
# The problems that each format can hold.
FORMATS = {
    "gset": ("maxcut", "colouring"),
    "sparse": ("qubo",),
    "orlib": ("qubo",),
    "qbsolv": ("qubo",),
    "dimacs": ("colouring", "maxcut"),
    "tsplib": ("tour",),
    "mtx": ANY_PROBLEM,
    "npy": ANY_PROBLEM,
    "csv": ANY_PROBLEM,
}
_SUFFIXES = {
    **{"mc": "gset", "rud": "gset", "sparse": "sparse", "qubo": "qbsolv", "col": "dimacs"},
    **{"tsp": "tsplib", "mtx": "mtx", "npy": "npy", "npz": "npy", "csv": "csv", "tsv": "csv"},
}
_SIGNATURES = {
    "mtx": r"%+matrixmarket\b",
    "qbsolv": r"p[^\S\n]+qubo[^\S\n]+\S+[^\S\n]",
    "dimacs": r"p[^\S\n]+(?:edges?|col)[^\S\n]+\S+[^\S\n]",
    "tsplib": r"(?:edge_weight_type[^\S\n]*:|node_coord_section\b)",
}
_PACKED = (b"\x1f\x8b", b"BZh91", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_HEAD = 2**20  # characters searched for a signature


def split_format(format: str | None) -> tuple[str | None, str | None]:
    """The format and the problem in a name such as `gset`, `qubo` or `csv:qubo`."""
    if format is None:
        return None, None
    if not isinstance(format, str):
        raise TypeError(f"format must be a name, got {checks.describe(format)}")
    layout, colon, problem = format.lower().partition(":")
    if not colon and layout in ANY_PROBLEM[:-1]:
        return None, layout
    options = FORMATS if colon else [*FORMATS, *ANY_PROBLEM[:-1]]
    layout = checks.choice("format", _SUFFIXES.get(layout.lstrip("."), layout), options)
    if colon:
        return layout, checks.choice(f"the problem in {format!r}", problem, ANY_PROBLEM[:-1])
    return layout, "maxcut" if layout == "gset" else None


def is_numpy(path: Path) -> bool:
    """Whether this is one of NumPy's files. Other binary files are refused."""
    with path.open("rb") as file:
        start = file.read(6)
    if start.startswith(_PACKED):
        raise ValueError("the file is compressed: unpack it first")
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise ValueError("this is a workbook: save the sheet as CSV, in UTF-8")
    return start.startswith((b"\x93NUMPY", b"PK\x03\x04")) or suffix in (".npy", ".npz")


def text_format(path: Path, content: str, problem: str | None) -> str:
    """The format of a text file, or a `ValueError` that asks for it."""
    head, named = content[:_HEAD], _SUFFIXES.get(path.suffix.lower().lstrip("."))
    for name, signature in _SIGNATURES.items() if named != "csv" else ():
        if re.search(rf"^[^\S\n]*+{signature}", head, re.IGNORECASE | re.MULTILINE):
            return name
    if named:
        return named
    lines = [line.strip() for line in head.split("\n", 1000)[:1000]]
    lines = [line for line in lines if line and line[0] not in "#%"]
    numeric = (line.partition("#")[0] for line in lines if re.match(NUMBERS_ONLY, line))
    widths = [len(line.split()) for line in islice(numeric, 2)]
    if widths == [1, 2]:
        return "orlib"
    if widths in ([2], [2, 3]):
        return "sparse" if problem == "qubo" else "gset"
    if not widths and lines and re.search("[,;\t]", lines[-1]):
        return "csv"
    if widths in ([2, 2], [3, 3]):
        raise ValueError(
            "this could be a plain edge list, or a file that has lost its header or its weights: "
            "for an edge list, give --format (format=) csv"
        )
    raise ValueError(f"cannot tell the format: give --format (format=) {', '.join(FORMATS)}")
