"""Edge lists with named nodes, as spreadsheets and data frames save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from jaxanneal import checks
from jaxanneal.formats import problems
from jaxanneal.formats.problems import Found, Request
from jaxanneal.formats.source import NUMBER, Malformed, Source
from jaxanneal.models import terms
from jaxanneal.models.terms import Couplings
from jaxanneal.models.tour import tour_of_pairs

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "blanks"}
_END_NAMES = [
    *(("source", "target"), ("source", "destination"), ("src", "dst"), ("from", "to")),
    *(("origin", "destination"), ("node1", "node2"), ("nodea", "nodeb"), ("vertex1", "vertex2")),
    *(("fromnodeid", "tonodeid"), ("start", "end"), ("tail", "head"), ("row", "col")),
    *(("row", "column"), ("u", "v"), ("i", "j")),
]
_WEIGHT_NAMES = ["weight", "w", "value", "cost", "distance", "coupling", "bias", "length"]
_ROW_NUMBER_NAMES = ["", "id", "index", "unnamed0"]
_GROUPED = r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"
_SWAP_MARKS = str.maketrans(",.", ".,")
_SAMPLE = 100  # rows that settle the separator and the columns

Row = tuple[int, list[str]]  # a line number and its cells


class Columns(NamedTuple):
    first: int
    second: int
    weight: int | None
    width: int
    header: Row | None


def read_csv(source: Source, request: Request) -> Found:
    """Rows `source, target, weight`. The header and the weight may be left out."""
    # Comments, and Excel's `sep=;`, stand only at the top: further down, a name may start with #.
    top = re.match(r"(?:\s++|[#%]\s.*+|\"?sep=.\"?\n)*+", source.text, re.IGNORECASE)
    start = top.end() if top else 0
    body, above = source.text[start:], source.text.count("\n", 0, start)
    separator = _separator(body)
    rows = _rows(body, separator, above)
    sample = list(islice(rows, _SAMPLE))
    columns, sample = _columns(sample)
    lines, names, cells = _collect(chain(sample, rows), columns)
    labels, pairs = _labels(names, lines)
    notes = [f"separated by {_SEPARATORS[separator]}"]
    notes += _header_note(columns, names, labels, pairs, lines)
    if columns.weight is None:
        weights = np.ones(len(lines))
    else:
        weights, decimal_commas = _weights(cells, lines, separator)
        notes += ["decimal commas"] * decimal_commas
    entries = Couplings(labels, pairs, weights)
    problems.check_settled(entries, request)
    if request.problem == "tour":
        return problems.of_tour(tour_of_pairs(entries), request).noting(*notes)
    if request.problem in ("qubo", "ising"):
        return problems.of_entries(entries, request).noting(*notes, *problems.repeats(entries))
    edges, merges = problems.each_pair_once(entries)
    return problems.of_graph(edges, request).noting(*notes, *merges)


def _separator(body: str) -> str:
    """The first separator that splits most rows. Those that names and numbers hold come last."""
    lines = [line.strip() for line in body[: 2**16].split("\n") if re.search(r"\w", line)][:_SAMPLE]
    lines = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    shares = {
        mark: sum(mark in line for line in lines) / max(len(lines), 1) for mark in _SEPARATORS
    }
    most = [mark for mark, share in shares.items() if share > 0.5 and mark != " "]
    return most[0] if most else max(shares, key=shares.__getitem__)


def _rows(body: str, separator: str, above: int) -> Iterator[Row]:
    """The rows that hold anything, without their empty cells at the end."""
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            while row and not row[-1].strip():
                row.pop()
            if row:
                yield above + reader.line_num, row
    except csv.Error as error:
        raise Malformed(f"a quote is out of place: {error}", above + reader.line_num) from None


def _columns(sample: list[Row]) -> tuple[Columns, list[Row]]:
    """What each column holds, and the rows below the title and the header."""
    widths = Counter(len(row) for _, row in reversed(sample) if len(row) > 1)
    if not widths:
        raise ValueError("expected rows `source, target, weight`, but no row has two cells")
    width = widths.most_common(1)[0][0]
    top = next(at for at, (_, row) in enumerate(sample) if len(row) >= width)
    line, row = sample[top]
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
    ends = next(([*map(names.index, pair)] for pair in _END_NAMES if {*pair} <= {*names}), None)
    # A name that could be a node's makes a header only in a row without a weight.
    weighted = any(re.fullmatch(NUMBER, cell.strip().replace(",", "")) for cell in row[width - 1 :])
    if not weighted and (ends or width > 2):
        return _named_columns(sample[top], names, ends, sample[top + 1 :]), sample[top + 1 :]
    if width > 3:
        raise Malformed(f"{width} columns need a header that names source, target and weight", line)
    first = next(at for at, (_, row) in enumerate(sample) if len(row) > 1)
    return Columns(0, 1, 2 if width == 3 else None, width, None), sample[first:]


def _named_columns(
    header: Row, names: list[str], ends: list[int] | None, rows: list[Row]
) -> Columns:
    line, cells = header
    weights = [names.index(name) for name in _WEIGHT_NAMES if name in names]
    numbers_rows = len(names) > 2 and names[0] in _ROW_NUMBER_NAMES
    others = [
        at for at in range(numbers_rows, len(names)) if at not in (*weights[:1], *(ends or ()))
    ]
    if ends is None:
        if len(others) not in (2, 3 - len(weights[:1])):
            raise Malformed("name the columns source, target and weight", line)
        ends, others = others[:2], others[2:]
    elif len(others) > 1:  # columns of words, such as a type or a label, hold no weights
        others = [
            at
            for at in others
            if names[at] not in _ROW_NUMBER_NAMES
            and any(re.match(NUMBER, cell.strip()) for _, row in rows for cell in row[at : at + 1])
        ]
    if not weights and len(others) > 1:
        found = checks.describe([cells[at] for at in others])
        raise Malformed(f"any of the columns {found} could hold the weights: name one weight", line)
    return Columns(ends[0], ends[1], [*weights, *others, None][0], len(names), header)


def _collect(rows: Iterator[Row], columns: Columns) -> tuple[list[int], list[str], list[str]]:
    """Each edge's line, its two names in turn, and its weight as written."""
    first, second, weight, width, header = columns
    needed = max(first, second, weight or 0) + 1
    repeated_header = header and len(header[1]) > 2 and header[1]
    lines, names, cells = [], [], []
    for line, row in rows:
        if not needed <= len(row) <= width:
            cause = f"expected {width} cells, found {len(row)}: {checks.describe(row)}"
            raise Malformed(cause, line)
        if row != repeated_header:
            lines.append(line)
            names += row[first].strip(), row[second].strip()
            cells.append(row[weight or 0])
    if not lines:
        raise ValueError("there is a header, but no edge")
    return lines, names, cells


def _labels(names: list[str], lines: list[int]) -> tuple[Sequence[Hashable], np.ndarray]:
    """The nodes, as integers if all are written as such, and each edge's positions among them."""
    distinct = list(dict.fromkeys(names))
    for name in distinct:
        if not name or (not name.isascii() and re.search("[\udc80-\udcff]", name)):
            cause = (
                "this is not UTF-8: save the file as UTF-8 text" if name else "a node is missing"
            )
            raise Malformed(cause, lines[names.index(name) // 2])
    labels: Sequence[Hashable] = tuple(distinct)
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in distinct):
        labels = terms.arrange_labels(map(int, distinct))
    return labels, terms.positions("a row", names, list(map(str, labels))).reshape(-1, 2)


def _header_note(
    columns: Columns,
    names: list[str],
    labels: Sequence[Hashable],
    pairs: np.ndarray,
    lines: list[int],
) -> list[str]:
    """Says which columns were read, once the names show that the first row was judged rightly."""
    weighing = ["every weight 1"] * (columns.weight is None)
    advice = "could be a header or an edge: start the file with the row source,target"
    if columns.header is None:
        alone = len(pairs) > 1 and not np.isin(pairs[1:], pairs[0]).any()
        if weighing and alone and not all(re.fullmatch(NUMBER, name) for name in names[:2]):
            raise Malformed(f"{checks.describe(names[:2])} {advice}", lines[0])
        return ["no header", *weighing]
    line, cells = columns.header
    used = [cells[at].strip() for at in columns[:3] if at is not None]
    if {*used[:2]} & {*labels} and [name.lower() for name in used[:2]] != ["source", "target"]:
        raise Malformed(f"{checks.describe(cells)} {advice}{',weight' * (not weighing)}", line)
    return [f"columns {', '.join(map(checks.describe, used))}", *weighing]


def _weights(cells: list[str], lines: list[int], separator: str) -> tuple[np.ndarray, bool]:
    """The weights, and whether they have decimal commas. One convention must fit them all."""
    written = list(dict.fromkeys(cells))
    points = [cell.strip().replace("−", "-") for cell in written]
    readings = [_numbers(points)]
    if any("," in cell for cell in points) or separator == ";":
        readings.append(_numbers([cell.translate(_SWAP_MARKS) for cell in points]))
    fitting = [reading for reading in readings if np.isfinite(reading).all()]

    def fault(index: int, cause: str) -> Malformed:
        return Malformed(
            f"the weight {checks.describe(written[index])} {cause}",
            lines[cells.index(written[index])],
        )

    if not fitting:
        if (hopeless := ~np.isfinite(readings).any(0)).any():
            raise fault(int(hopeless.argmax()), "is not a finite number")
        index = int(np.isfinite(readings).argmin(1).max())
        raise fault(index, "has another decimal mark than the weights above it")
    if (differs := fitting[0] != fitting[-1]).any():
        index = int(differs.argmax())
        one, other = (f"{reading[index]:g}" for reading in fitting)
        advice = "drop the thousands separator, or add a 0 to the decimals"
        raise fault(index, f"could be {one} or {other}: {advice}")
    return fitting[0][terms.positions("a weight", cells, written)], fitting[0] is not readings[0]


def _numbers(cells: list[str]) -> np.ndarray:
    """Numbers with a decimal point, and perhaps commas between thousands; NaN for other cells."""
    number = re.compile(f"{NUMBER}|{_GROUPED}").fullmatch
    return np.array([float(cell.replace(",", "")) if number(cell) else np.nan for cell in cells])
