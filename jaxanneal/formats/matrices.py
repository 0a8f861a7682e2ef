"""Square matrices: Matrix Market, `.npy` and `.npz` files."""

import math
import tokenize
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.sparse

from jaxanneal import checks, limits, text
from jaxanneal.formats import problems
from jaxanneal.formats.problems import Found, Request
from jaxanneal.formats.source import Source
from jaxanneal.models import terms
from jaxanneal.models.ising import one_triangle
from jaxanneal.models.terms import Couplings
from jaxanneal.models.tour import tour, tour_of_pairs

_MOST_DEFLATION = 1032  # no deflate stream expands further
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError),
    *(SyntaxError, TypeError, ValueError, OverflowError),
)


def read_mtx(source: Source, request: Request) -> Found:
    """Matrix Market. SciPy's reader takes `3,5` for 3, and crashes on some files cut short."""
    source.skip_comments("#")
    banner = source.find("%+matrixmarket", "the banner `%%MatrixMarket`")
    words = banner.lower().split()[1:]
    if len(words) != 4 or words[0] != "matrix" or words[1] not in ("coordinate", "array"):
        raise source.unexpected("`%%MatrixMarket matrix coordinate FIELD SYMMETRY`", banner)
    _, layout, field, symmetry = words
    if field not in ("real", "double", "integer", "pattern"):
        raise source.unexpected("a real, integer or pattern matrix", field)
    if symmetry not in ("general", "symmetric"):
        raise source.unexpected("a general or symmetric matrix", symmetry)
    source.skip_comments("%#")
    names = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    size, columns, *count = source.counts(source.line("the sizes").split(), " ".join(names), names)
    if size != columns:
        raise source.error(f"the matrix must be square, but is {size:,}×{columns:,}")
    nodes = range(1, size + 1)
    if count:
        rows = source.table(count[0], "i j" if field == "pattern" else "i j w", nodes)
        entries = problems.numbered(rows, nodes)
    else:  # column by column; a symmetric matrix from the diagonal down
        values = source.numbers(size * size if symmetry == "general" else size * (size + 1) // 2)
        places = np.indices((size, size)) if symmetry == "general" else np.triu_indices(size)
        entries = Couplings(nodes, np.reshape(places, (2, len(values)))[::-1].T, values)
    source.finish(text.count(len(entries.weights), "line"))
    if symmetry == "general":
        return _of_matrix(entries, request).noting(*_listed_twice(entries))
    (_, pairs, weights), notes = problems.each_pair_once(entries)
    off = pairs[:, 0] != pairs[:, 1]
    mirrored = np.concatenate([pairs, pairs[off, ::-1]]), np.concatenate([weights, weights[off]])
    return _of_matrix(Couplings(nodes, *mirrored), request).noting(*notes)


def _listed_twice(entries: Couplings) -> tuple[str, ...]:
    below = entries.pairs[:, 0] > entries.pairs[:, 1]
    halves = (
        Couplings(entries.labels, entries.pairs[at], entries.weights) for at in (below, ~below)
    )
    return max(map(problems.repeats, halves))


def read_npy(path: Path, request: Request) -> Found:
    """One array, a SciPy sparse matrix, or named arrays: `Q` is a QUBO, `h` and `J` are Ising."""
    arrays = _arrays(path)
    if "document" in arrays:
        raise ValueError("this was saved by jaxanneal: open it with ja.load")
    if {"format", "shape", "data"} <= set(arrays):
        problems.pick_instance(request, 1)
        matrix, name, notes = _sparse(path, arrays), "matrix", []
    else:
        if not (names := [name for name, array in arrays.items() if array.ndim == 2]):
            shapes = checks.describe([array.shape for array in arrays.values()])
            raise ValueError(f"expected a square matrix, found arrays of the shapes {shapes}")
        listing = f" {checks.describe(names)}" if len(names) > 1 else ""
        name = names[problems.pick_instance(request, len(names), listing) - 1]
        matrix, notes = arrays.pop(name), [f"the array {name!r}"] * (name != "matrix")
    fields = arrays.pop("h") if name == "J" and "h" in arrays else None
    if fields is not None and request.problem not in (None, "ising"):
        raise ValueError("the arrays h and J are an Ising model, and no other problem")
    if request.problem is None and (name == "Q" or fields is not None):
        request = request._replace(problem="qubo" if name == "Q" else "ising")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"expected a square matrix, found the shape {matrix.shape}")
    if fields is not None and fields.shape != matrix.shape[:1]:
        raise ValueError(f"h has the shape {fields.shape}, but J has {matrix.shape}")
    if matrix.dtype.kind not in "biuf" or (fields is not None and fields.dtype.kind not in "biuf"):
        raise ValueError("the arrays must hold real numbers")
    fields = None if fields is None else checks.finite_array("h", fields)
    if not scipy.sparse.issparse(matrix):
        notes += [f"{checks.describe(list(arrays))} not used"] * bool(arrays)
        if request.problem == "tour":  # where a zero is a distance, not a missing entry
            return problems.of_tour(tour(matrix), request).noting(*notes)
    return _of_matrix(terms.read_couplings(name, matrix), request, fields).noting(*notes)


def _of_matrix(entries: Couplings, request: Request, fields: np.ndarray | None = None) -> Found:
    problems.check_settled(entries, request)
    if request.problem == "tour":
        return problems.of_tour(tour_of_pairs(entries), request)
    if request.problem in ("qubo", "ising"):
        return problems.of_entries(entries, request, fields)
    try:
        edges = one_triangle(entries)
    except ValueError as error:
        hint = "; for a QUBO or an Ising model, give --format (format=) qubo or ising"
        raise ValueError(f"{error}{hint * (request.problem is None)}") from None
    return problems.of_graph(edges, request)


def _arrays(path: Path) -> dict[str, np.ndarray]:
    """Every array in the file, each checked against the bytes that are there to fill it."""
    size = path.stat().st_size
    with path.open("rb") as file:
        try:
            if file.read(2) != b"PK":
                return {"matrix": _array(file, size)}
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                claimed = sum(member.file_size for member in members)
                if claimed > (most := min(limits.FILE_BYTES, _MOST_DEFLATION * size)):
                    raise ValueError(f"it claims {claimed:,} bytes, above the limit of {most:,}")
                if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members):
                    raise ValueError("it is compressed in a way that NumPy does not write")
                return {
                    member.filename.removesuffix(".npy"): _array(
                        archive.open(member), member.file_size
                    )
                    for member in members
                }
        except _DAMAGE as error:
            raise ValueError(f"this is not a sound .npy or .npz file: {error!s:.200}") from None


def _array(file: IO[bytes], size: int) -> np.ndarray:
    layout = np.lib.format
    file.seek(0)
    with warnings.catch_warnings(action="ignore"):  # of old or damaged headers
        first = layout.read_magic(file) == (1, 0)
        header = layout.read_array_header_1_0 if first else layout.read_array_header_2_0
        shape, _, dtype = header(file)
        if dtype.hasobject:
            raise ValueError("it holds Python objects, which only pickle could read")
        if (needed := math.prod(shape) * dtype.itemsize) != (left := size - file.tell()):
            raise ValueError(f"the shape {shape} needs {needed:,} bytes, but {left:,} follow")
        file.seek(0)
        return layout.read_array(file, allow_pickle=False)


def _sparse(path: Path, arrays: dict[str, np.ndarray]) -> Any:
    try:
        terms.check_size(int(arrays["shape"].max()), 0)
        matrix = scipy.sparse.load_npz(path)
        if hasattr(matrix, "indptr"):  # SciPy's conversions trust the indices, and may crash
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
    except (*_DAMAGE, LookupError, AttributeError, ZeroDivisionError) as error:
        raise ValueError(f"this is not a sound SciPy sparse matrix: {error}") from None
    return matrix
