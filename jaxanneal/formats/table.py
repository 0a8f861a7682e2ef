"""Tables of text: where the title ends, and whether a matrix or a list of edges follows."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain, islice

import numpy as np

from jaxanneal._core import checks
from jaxanneal.formats import cells, edge_list, matrices
from jaxanneal.formats.cells import Row, Sheet, filled, is_number
from jaxanneal.formats.problems import PROBLEMS, Found, Request
from jaxanneal.formats.source import Comment, Malformed, Source, holds_data
from jaxanneal.models.inputs import columns, graphs


def read_table(source: Source, request: Request) -> Found:
    """A square matrix, or rows `source, target, weight`."""
    sheet = cells.read_sheet(source.text)
    if request.comments is None and (rows := _rows_among_comments(source, sheet)):
        source.restore(rows)
        sheet = cells.read_sheet(source.text)
    width = _width(sheet.sample)
    top = _top(sheet, width, request)
    sheet = sheet._replace(sample=sheet.sample[top:] + list(islice(sheet.rest, width + 2)))
    found = None if request.columns else _as_matrix(sheet, width, request)
    if found is None and request.layout == "matrix":
        cause = f"expected a square matrix, with {width:,} numbers in each of as many rows"
        raise Malformed(cause, sheet.sample[0][0])
    found = found or edge_list.read_edges(sheet, width, request)
    if top:
        found = found.noting(f"a title above line {sheet.sample[0][0]}")
    return found.noting(f"separated by {cells.SEPARATORS[sheet.separator]}")


def _rows_among_comments(source: Source, sheet: Sheet) -> list[Comment]:
    """Where nodes have names, one may start with #. It does if it stands in other rows too."""
    marked = [comment for comment in source.comments if re.match(r"[#%][^\s#%]", comment.text)]
    if not marked or (sheet.sample and holds_data(" ".join(filled(sheet.sample[-1][1])))):
        return []
    separator = sheet.separator if sheet.sample else ","
    names = {cell.strip('" \t') for cell in source.text.replace("\n", separator).split(separator)}
    rows = []
    for comment in marked:
        first, *others = comment.text.split(separator)
        if comment.before.strip():
            in_doubt = not is_number(comment.before.strip().split(separator)[-1])
        elif first.strip() in names:
            rows.append(comment)
            continue
        else:
            as_wide = not sheet.sample or len(others) + 1 == len(sheet.sample[-1][1])
            is_header = "source" in columns.roles_of([first, *others])
            in_doubt = as_wide and not is_header and first[1:].strip() not in names
        if in_doubt:
            cause = f"{checks.describe(comment.text)} could be a comment or hold a node's name"
            advice = "give --comments (comments=True) or --no-comments (comments=False)"
            raise Malformed(f"{cause}: {advice}", comment.line)
    return rows


def _width(sample: list[Row]) -> int:
    """How many cells a whole row fills. Rows `i h` may outnumber rows `i j J`."""
    rows = [row for _, written in reversed(sample) if len(row := filled(written)) > 1]
    if not rows:
        raise ValueError("expected a matrix or rows `i j weight`, but no row has two cells")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    has_weights = any(len(row) == 3 and is_number(row[2]) for row in rows)
    return 3 if width == 2 and has_weights else width


def _top(sheet: Sheet, width: int, request: Request) -> int:
    """The first row that is no title: the header, or else the first that could hold data."""
    worded = []
    for at, (_, row) in enumerate(sheet.sample):
        words = filled(row)
        fits = len(words) <= width or sheet.separator != " "  # or else it is a sentence
        if fits and len(words) > 1 and edge_list.names_columns(row, request):
            return at
        ends_in_number = len(words) > 1 and fits and cells.could_be_weight(words[-1])
        if holds_data(" ".join(words)) or ends_in_number or len(words) == width == 2:
            break
        worded += [at] * (len(words) > 1)
    else:
        return next(at for at in worded if len(filled(sheet.sample[at][1])) >= width)
    # Above rows of numbers, or above a header, words are a title. Above names they may be edges.
    above = sheet.sample[worded[-1]][1] if worded else []
    is_sentence = sheet.separator == " " and len(above) > width
    if len(above) >= max(width - (width > 3), len(row) - 1) and not is_sentence:
        return worded[-1]
    return worded[0] if worded and not holds_data(" ".join(words)) else at


def _as_matrix(sheet: Sheet, width: int, request: Request) -> Found | None:
    """The matrix that the rows form, if they do. Its rows and columns may have labels."""
    if len(sheet.sample) > width + 2:
        return None
    lines, rows = [line for line, _ in sheet.sample], [filled(row) for _, row in sheet.sample]
    if rows[0] in ([str(len(rows) - 1)], [str(len(rows) - 1)] * 2) and len(rows) == width + 1 > 3:
        if len(rows[0]) == 2 and width == 3 and request.layout != "matrix":
            return None
        lines, rows = lines[1:], rows[1:]
    head, size = rows[0], len(rows) - 1
    across = down = None
    if {*map(len, rows[1:])} == {size + 1} and {*head[-size:]} == {row[0] for row in rows[1:]}:
        corner = head[:-size]
        if len(corner) <= 1 and not any(map(is_number, corner)):
            across, down = head[-size:], [row[0] for row in rows[1:]]
    if across is None and {*map(len, rows)} == {size} and request.header is not False:
        across = head if cells.counts_from_zero(head) or not is_number(head[-1]) else None
    if across is not None:
        lines, rows = lines[1:], [row[-size:] for row in rows[1:]]
    is_square = {*map(len, rows)} == {len(rows)}
    if not is_square or (down is None and edge_list.names_columns(head, request)):
        return None
    entries = list(chain.from_iterable(rows))
    small = len(rows) <= 3 and request.layout != "matrix"
    if small and not all(map(is_number, entries)):
        return None
    line_of_entry = np.repeat(lines, len(rows)).tolist()
    values, commas = cells.read_weights(entries, line_of_entry, sheet.separator)
    matrix = values.reshape(len(rows), -1)
    named = down is not None and not cells.counts_from_zero(down)
    if small and not named and _is_list(matrix, request):
        return None
    labels: Sequence[Hashable] = range(len(rows))
    if across is not None:
        if len({*across}) < size:
            raise Malformed("two columns of the matrix have the same name", sheet.sample[0][0])
        names = np.arange(2 * size).reshape(2, size)
        labels, places = cells.read_nodes((down or across) + across, names, lines * 2, False)
        matrix = matrix[np.ix_(*places.argsort(axis=1))]
    notes = [f"a {len(rows)}×{len(rows)} matrix", *["decimal commas"] * commas]
    return matrices.of_dense(matrix, labels, request).noting(*notes)


def _is_list(matrix: np.ndarray, request: Request) -> bool:
    """Whether two or three rows of as many numbers are edges. If both readings fit, we ask."""
    if not graphs.could_be_edges(matrix):
        return False
    nodes = np.unique(matrix[:, :2])
    is_triangle = not (np.triu(matrix, 1).any() and np.tril(matrix, -1).any())
    is_adjacency = is_triangle or (matrix == matrix.T).all()
    if request.problem in ("qubo", "ising"):
        gapless = nodes[0] <= 1 and nodes[-1] - nodes[0] < len(nodes)
        in_doubt = is_adjacency or not gapless or len(matrix) == 2
    else:
        in_doubt = is_adjacency and (len(matrix) == 3 or not matrix.diagonal().any())
    if not in_doubt:
        return True
    format = f"matrix:{request.problem}" if request.problem in PROBLEMS else "matrix"
    roles = ",".join(columns.ROLES[: len(matrix)])
    raise ValueError(
        f"these {len(matrix)} rows could be a matrix or edges: "
        f"give --format (format=) {format} or --columns (columns=) {roles}"
    )
