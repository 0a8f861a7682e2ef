"""CSV edge lists with named nodes."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from jaxanneal import checks
from jaxanneal.formats import cells, problems
from jaxanneal.formats.cells import Row
from jaxanneal.formats.problems import Found, Request
from jaxanneal.formats.source import NUMBER, Malformed, Source
from jaxanneal.models.terms import Couplings
from jaxanneal.models.tour import tour_of_pairs

_END_NAMES = [
    *(("source", "target"), ("source", "destination"), ("src", "dst"), ("from", "to")),
    *(("origin", "destination"), ("node1", "node2"), ("nodea", "nodeb"), ("vertex1", "vertex2")),
    *(("fromnodeid", "tonodeid"), ("start", "end"), ("tail", "head"), ("row", "col")),
    *(("row", "column"), ("u", "v"), ("i", "j")),
]
_WEIGHT_NAMES = ["weight", "w", "value", "cost", "distance", "coupling", "bias", "length"]
_ROW_NUMBER_NAMES = ["", "id", "index", "unnamed0"]
_PLACE_NAMES = [{"x", "y"}, {"lat", "lon"}, {"lat", "lng"}, {"latitude", "longitude"}]
_IN_DOUBT = "could be a header or an edge: start the file with the row source,target"


class Columns(NamedTuple):
    first: int
    second: int
    weight: int | None
    width: int
    header: Row | None


def read_csv(source: Source, request: Request) -> Found:
    """Rows `source, target, weight`. The header and the weight may be left out."""
    sheet = cells.read_sheet(source.text)
    columns, sample = _columns(sheet.sample)
    lines, nodes, pairs, written = _collect(chain(sample, sheet.rest), columns)
    labels, pairs = cells.read_nodes(nodes, pairs, lines, refuse_lookalikes=not request.has_format)
    entries = Couplings(labels, pairs, np.ones(len(lines)))
    notes = [f"separated by {cells.SEPARATORS[sheet.separator]}"]
    notes.append(_header_note(columns, entries, lines[0]))
    if columns.weight is None:
        notes.append("every weight 1")
    else:
        weights, decimal_commas = cells.read_weights(written, lines, sheet.separator)
        entries = entries._replace(weights=weights)
        notes += ["decimal commas"] * decimal_commas
    problems.check_settled(entries, request)
    if request.problem == "tour":
        return problems.of_tour(tour_of_pairs(entries), request).noting(*notes)
    if request.problem in ("qubo", "ising"):
        return problems.of_entries(entries, request).noting(*notes, *problems.repeats(entries))
    edges, merges = problems.each_pair_once(entries)
    return problems.of_graph(edges, request).noting(*notes, *merges)


def _names(row: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in row]


def _ends(names: list[str]) -> list[int] | None:
    return next(([*map(names.index, pair)] for pair in _END_NAMES if {*pair} <= {*names}), None)


def _could_be_weight(cell: str) -> bool:
    return bool(re.match(rf"\W*{NUMBER}", cell) or cells.NO_VALUE.fullmatch(cell.strip()))


def _columns(sample: list[Row]) -> tuple[Columns, list[Row]]:
    """What each column holds, and the rows below the title and the header."""
    widths = Counter(len(row) for _, row in reversed(sample) if len(row) > 1)
    if not widths:
        raise ValueError("expected rows `source, target, weight`, but no row has two cells")
    width = widths.most_common(1)[0][0]
    top = next(at for at, (_, row) in enumerate(sample) if len(row) >= width)
    for at, (_, row) in enumerate(sample[top:], top):  # a title may be as wide as the table
        if width == 2 or _could_be_weight(row[-1]):
            break
        if _ends(names := _names(row)) and {*names} & {*_WEIGHT_NAMES}:
            top = at
            break
    line, row = sample[top]
    if not _could_be_weight(row[-1]) and (width > 2 or _ends(_names(row))):
        return _named_columns(sample[top], sample[top + 1 :]), sample[top + 1 :]
    if width > 3:
        raise Malformed(f"{width} columns need a header that names source, target and weight", line)
    first = next(at for at, (_, row) in enumerate(sample) if len(row) > 1)
    return Columns(0, 1, 2 if width == 3 else None, width, None), sample[first:]


def _named_columns(header: Row, rows: list[Row]) -> Columns:
    line, names = header[0], _names(header[1])
    ends, weights = _ends(names), [names.index(name) for name in _WEIGHT_NAMES if name in names][:1]
    if not ends and not weights and any(place <= {*names} for place in _PLACE_NAMES):
        raise Malformed("these are places, not edges: pass them to ja.tour(coordinates=)", line)
    numbers_rows = len(names) > 2 and names[0] in _ROW_NUMBER_NAMES
    others = [at for at in range(numbers_rows, len(names)) if at not in (*weights, *(ends or ()))]
    if ends is None:
        if len(others) not in (2, 3 - len(weights)):
            raise Malformed("name the columns source, target and weight", line)
        ends, others = others[:2], others[2:]
    else:  # a column of words, such as a type or a label, holds no weights
        others = [
            at
            for at in others
            if names[at] not in _ROW_NUMBER_NAMES
            and any(re.search(r"\d", cell) for _, row in rows for cell in row[at : at + 1])
        ]
    if not weights and len(others) > 1:
        found = checks.describe([header[1][at] for at in others])
        raise Malformed(f"any of the columns {found} could hold the weights: name one weight", line)
    return Columns(ends[0], ends[1], next(iter(weights + others), None), len(names), header)


def _collect(
    rows: Iterable[Row], columns: Columns
) -> tuple[Sequence[int], list[str], np.ndarray, list[str]]:
    """The edges' lines, the distinct nodes as written, the edges' ends, and the weights' cells."""
    first, second, weight, width, header = columns
    needed = max(first, second, weight or 0) + 1
    repeated_header = header[1] if header and weight is not None else None
    lines, ends, weights = array("q"), array("i"), []
    numbers: dict[str, int] = defaultdict(count().__next__)
    pending: list[str] = []
    for line, row in rows:
        if not needed <= len(row) <= width:
            cause = f"expected {width} cells, found {len(row)}: {checks.describe(row)}"
            raise Malformed(cause, line)
        if row != repeated_header:
            lines.append(line)
            pending += row[first], row[second]
            if weight is not None:
                weights.append(row[weight])
            if len(pending) > 2048:  # look-ups in a batch overlap their waits for memory
                ends.extend(map(numbers.__getitem__, pending))
                pending.clear()
    ends.extend(map(numbers.__getitem__, pending))
    if not lines:
        raise ValueError("there is a header, but no edge")
    return lines, list(numbers), np.reshape(ends, (-1, 2)), weights


def _header_note(columns: Columns, entries: Couplings, first_line: int) -> str:
    """Which columns were read, once the nodes show that the first row was judged rightly."""
    labels, pairs, _ = entries
    if columns.header is None:
        names = [labels[node] for node in pairs[0]]
        alone = len(pairs) > 1 and not np.isin(pairs[1:], pairs[0]).any()
        if columns.weight is None and alone and isinstance(names[0], str):
            raise Malformed(f"{checks.describe(names)} {_IN_DOUBT}", first_line)
        return "no header"
    line, row = columns.header
    used = [row[at].strip() for at in columns[:3] if at is not None]
    shared = {*used[:2]} & {*labels}
    if len(shared) == len(used) == 2 and (pairs == [*map(labels.index, used)]).all(1).any():
        raise Malformed("this header comes again further down, where it could be an edge", line)
    if shared and _names(used[:2]) != ["source", "target"]:
        raise Malformed(f"{checks.describe(row)} {_IN_DOUBT}{',weight' * (len(used) > 2)}", line)
    return f"columns {', '.join(map(checks.describe, used))}"
