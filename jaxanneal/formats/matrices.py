"""Square matrices: Matrix Market, `.npy` and `.npz` files."""

import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import scipy.sparse

from jaxanneal._core import checks, limits, text
from jaxanneal.formats import problems
from jaxanneal.formats.numbered import NUMBERS_ONLY
from jaxanneal.formats.problems import Found, Request
from jaxanneal.formats.source import Malformed, Source
from jaxanneal.models.binary.ising import one_triangle
from jaxanneal.models.inputs import columns, graphs, terms
from jaxanneal.models.inputs.terms import Couplings
from jaxanneal.models.tours.tour import tour, tour_of_pairs

BANNER = r"%+matrixmarket\b"
_LINEAR_NAMES = {"h", "hi", "b", "c", "linear", "field", "fields", "bias", "biases"}
_OFFSET_NAMES = {"offset", "constant", "const"}
_LABEL_NAMES = {"labels", "names", "nodes", "variables"}
_MOST_DEFLATION = 1032  # no deflate stream expands further
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError),
    *(SyntaxError, TypeError, ValueError, OverflowError),
)


def read_mtx(source: Source, request: Request) -> Found:
    """Matrix Market. SciPy's reader takes `3,5` for 3, and crashes on some files cut short."""
    banner, line = source.stated(f"({BANNER}[^#%]*)") or ("", 1)

    def unexpected(expected: str, found: str) -> Malformed:
        return Malformed(f"expected {expected}, found {checks.describe(found)}", line)

    words = banner.lower().split()[1:]
    if len(words) != 4 or words[0] != "matrix" or words[1] not in ("coordinate", "array"):
        raise unexpected("`%%MatrixMarket matrix coordinate FIELD SYMMETRY`", banner)
    _, layout, field, symmetry = words
    if field not in ("real", "double", "integer", "unsigned-integer", "pattern"):
        raise unexpected("a real, integer or pattern matrix", field)
    if symmetry not in ("general", "symmetric"):
        raise unexpected("a general or symmetric matrix", symmetry)
    names = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    sizes = source.find(NUMBERS_ONLY, "the sizes").split()
    size, columns, *count = source.counts(sizes, " ".join(names), names)
    if size != columns:
        raise source.error(f"the matrix must be square, but is {size:,}×{columns:,}")
    nodes = range(1, size + 1)
    if count:
        entries = source.entries(count[0], "i j" if field == "pattern" else "i j w", nodes)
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
    size = len(entries.labels)  # rows and columns count apart: (i, j) does not repeat (j, i)
    return problems.repeats(
        entries._replace(pairs=np.add(entries.pairs, [0, size]), labels=range(2 * size))
    )


def read_npy(path: Path, request: Request) -> Found:
    """A matrix, or the arrays i, j and weights; beside it perhaps fields, an offset and labels."""
    arrays = _arrays(path)
    if "document" in arrays:
        raise ValueError("this was saved by jaxanneal: open it with ja.load")
    if {"format", "shape", "data"} <= set(arrays):
        problems.pick_instance(request, 1)
        return _of_matrix(terms.read_couplings("matrix", _sparse(path, arrays)), request)
    if request.columns:
        arrays = {name: arrays[checks.choice("columns", name, arrays)] for name in request.columns}
    main = _main_arrays(arrays, request)
    given = [arrays.pop(name) for name in main]
    others = {name: array for name, array in arrays.items() if array.ndim != 2 or len(main) > 1}

    def take(known: Collection[str], ndim: int | None) -> np.ndarray | None:
        for name, array in others.items():
            named = bool(request.columns) and array.ndim == ndim and array.dtype.kind in "biuf"
            if columns.bare(name) in known or named:
                main.append(name)
                return others.pop(name)
        return None

    kind = columns.bare(main[-1]).removesuffix("ij")
    labels = take(_LABEL_NAMES, None)
    fields, offset = take(_LINEAR_NAMES, 1), take(_OFFSET_NAMES, 0)
    if unknown := [key for key in others if others[key].dtype.kind not in "US" and key != "seed"]:
        raise ValueError(
            f"nothing says what the arrays {checks.describe(unknown)} stand for: name those to "
            f"read, with fields and an offset if there are any, as in --columns (columns=) "
            f"{','.join(main)}"
        )
    if any(array.dtype.kind not in "biuf" for array in (given[-1], fields) if array is not None):
        raise ValueError("the arrays must hold real numbers")
    has_terms = fields is not None or offset is not None
    if request.problem is None and (kind == "q" or (kind == "j" and (has_terms or given[1:]))):
        request = request._replace(problem="qubo" if kind == "q" else "ising")
    if has_terms and request.problem not in ("qubo", "ising"):
        advice = request.choose("qubo", "ising")
        raise ValueError(f"a graph has no fields and no offset: choose with {advice}")
    if len(given) == 1:
        if (size := len(given[0])) != given[0].shape[1]:
            raise ValueError(f"expected a square matrix, found the shape {given[0].shape}")
    else:
        entries = _listed(given, main, labels if fields is None else fields)
        size = len(entries.labels)
    if fields is not None and (fields := checks.finite_array("h", fields)).shape != (size,):
        raise ValueError(f"h has the shape {fields.shape}, but there are {size:,} sites")
    names = None if labels is None else terms.check_labels(labels, size)
    if len(given) == 1:
        found = of_dense(given[0], names or range(size), request, fields, main[0])
    else:
        found = problems.of_list(entries._replace(labels=names or entries.labels), request, fields)
    if offset is not None:
        found = problems.with_offset(found, checks.number("offset", offset))
    return found.noting(*[f"the arrays {', '.join(map(repr, main))}"] * (main != ["matrix"]))


def _main_arrays(arrays: dict[str, np.ndarray], request: Request) -> list[str]:
    """The name of the matrix, or those of the edges' two ends and their weights."""
    if names := [name for name, array in arrays.items() if array.ndim == 2]:
        listing = f" {checks.describe(names)}" if len(names) > 1 else ""
        return [names[problems.pick_instance(request, len(names), listing) - 1]]
    problems.pick_instance(request, 1)
    names = [name for name, array in arrays.items() if array.ndim == 1]
    by_role = dict(zip(columns.roles_of(names), names, strict=True))
    if {*columns.ROLES} <= {*by_role}:
        return [by_role[role] for role in columns.ROLES]
    if len(names) >= 3 and request.columns:
        return names[:3]
    shapes = checks.describe({name: array.shape for name, array in arrays.items()})
    cause, example = f"expected a square matrix or edges, found {shapes}", ",".join(names[:3])
    advice = f"name the two ends and the weights, as in --columns (columns=) {example}"
    raise ValueError(f"{cause}: {advice}" if len(names) > 2 else cause)


def _listed(given: list[np.ndarray], names: list[str], by_site: np.ndarray | None) -> Couplings:
    """Edges from three arrays. Their ends index `by_site` from 0, unless only 1 can be meant."""
    if len({*map(len, given)}) > 1:
        raise ValueError(f"the arrays {checks.describe(names[:3])} differ in length")
    ends, weights = np.stack(given[:2], axis=1), checks.finite_array(names[2], given[2])
    if ends.dtype.kind not in "iuU":
        if not graphs.could_be_edges(ends := checks.finite_array("the ends", ends)):
            raise ValueError(f"{names[0]} and {names[1]} must hold whole numbers, or names")
        ends = ends.astype(np.int64)
    labels, pairs = np.unique(ends, return_inverse=True)
    known, pairs = terms.arrange_labels(labels.tolist()), pairs.reshape(-1, 2)
    if by_site is None:
        return Couplings(known, pairs, weights)
    first = int(by_site.size in known)
    sites = range(first, first + by_site.size)
    return Couplings(sites, terms.positions("an edge", known, sites)[pairs], weights)


def of_dense(
    matrix: np.ndarray,
    labels: Sequence[Hashable],
    request: Request,
    fields: np.ndarray | None = None,
    name: str = "matrix",
) -> Found:
    """The problem that a square array stands for."""
    if request.problem == "tour":  # where a zero is a distance, not a missing entry
        return problems.of_tour(tour(matrix, labels=labels), request)
    return _of_matrix(terms.read_couplings(name, matrix)._replace(labels=labels), request, fields)


def _of_matrix(entries: Couplings, request: Request, fields: np.ndarray | None = None) -> Found:
    if request.problem == "tour":
        return problems.of_tour(tour_of_pairs(entries), request)
    if request.problem in ("qubo", "ising"):
        return problems.of_entries(entries, request, fields)
    try:
        edges = one_triangle(entries)
    except ValueError as error:
        hint = f"; for a QUBO or an Ising model, give {request.choose('qubo', 'ising')}"
        raise ValueError(f"{error}{hint * (request.colors is None)}") from None
    problems.check_settled(entries, request)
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
                names = [member.filename.removesuffix(".npy") for member in members]
                arrays = [_array(archive.open(member), member.file_size) for member in members]
                return dict(zip(names, arrays, strict=True))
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


def _sparse(path: Path, arrays: dict[str, np.ndarray]) -> scipy.sparse.sparray:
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
