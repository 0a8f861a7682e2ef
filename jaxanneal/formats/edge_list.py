"""Rows `source, target, weight`: what each column holds, the line of counts, and rows of fields."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from jaxanneal._core import checks, limits, text
from jaxanneal.formats import cells, problems
from jaxanneal.formats.cells import Row, Sheet, filled, is_number
from jaxanneal.formats.problems import Found, Request
from jaxanneal.formats.source import Malformed, is_count
from jaxanneal.models.inputs.columns import ROLES, UNUSED, bare, roles_of
from jaxanneal.models.inputs.terms import Couplings

_PLACE_NAMES = [{"x", "y"}, {"lat", "lon"}, {"lat", "lng"}, {"latitude", "longitude"}]


class Columns(NamedTuple):
    roles: list[str | None]  # None for a column that must hold no numbers
    header: Row | None


class Listed(NamedTuple):
    """The rows, as they are written."""

    lines: Sequence[int]
    nodes: list[str]  # each once
    pairs: np.ndarray  # positions in `nodes`
    weights: list[str]
    fields: list[int]  # which rows are `i h`, and so stand here as `i i h`


def read_edges(sheet: Sheet, width: int, request: Request) -> Found:
    """The list in a sheet without its title. Header, counts and weights may be left out."""
    sample, counts = sheet.sample, None
    if _is_count_line(sample, width, request):
        counts, sample, request = sample[0], sample[1:], request._replace(header=None)
    columns = _columns(sample, width, request)
    rows = chain(sample[bool(columns.header) :], sheet.rest)
    listed = _collect(rows, columns, request)
    labels, pairs = cells.read_nodes(
        listed.nodes, listed.pairs, listed.lines, not request.has_format
    )
    entries, notes = Couplings(labels, pairs, np.ones(len(pairs))), ["no header"]
    if columns.header:
        names = dict(zip(columns.roles, columns.header[1], strict=False))
        used = [checks.describe(names.get(role, "").strip()) for role in ROLES if role in names]
        notes = [f"columns {', '.join(used)}"]
    if request.header is None and not counts:
        _check_first_row(sample[0], columns, entries, sheet.separator, request)
    if not columns.header and not request.columns:
        _check_nodes(listed, entries, columns)
    if listed.weights:
        weights, decimal_commas = cells.read_weights(listed.weights, listed.lines, sheet.separator)
        entries = entries._replace(weights=weights)
        notes += ["decimal commas"] * decimal_commas
    else:
        notes.append("every weight 1")
    if listed.fields:
        _check_fields(listed, entries, request)
        notes.append(f"{text.count(len(listed.fields), 'row')} `i h`")
    if counts:
        entries = _counted(counts, entries, len(listed.fields))
        notes.append(f"counts on line {counts[0]}")
        is_biq_mac = len(counts[1]) > 1 and sheet.separator in " \t" and 0 not in entries.labels
        if is_biq_mac and request.problem == "qubo" and not request.layout and not listed.fields:
            raise ValueError(
                "in Biq Mac's files, which look like this, a line `i j w` counts twice: "
                "choose with --format (format=) sparse or csv:qubo, where it counts once"
            )
    return problems.of_list(entries, request).noting(*notes)


def names_columns(row: list[str], request: Request) -> bool:
    """Whether `row` is a header in which we, or the user, know the columns of the nodes."""
    is_named = bool(request.columns) and {*request.columns} <= {*filled(row)}
    return request.header is not False and (is_named or "source" in roles_of(row))


def _is_count_line(sample: list[Row], width: int, request: Request) -> bool:
    """Whether the first row is `n`, `n m` or `n n m`. Above rows `i h`, it may be one of them."""
    words = filled(sample[0][1])
    if not all(map(is_count, words)) or request.header is False:
        return False
    if len(words) >= width or sample[0][1][0].strip() == "":
        return bool(request.header) and not cells.counts_from_zero(words) and len(sample) > 1
    others = [row for _, written in sample[1:] if len(row := filled(written)) == 2 < width]
    nodes = [int(row[0]) for row in others if is_count(row[0])]
    return len(words) == 1 or (len(words) == 2 and int(words[0]) >= max(nodes, default=0))


def _columns(sample: list[Row], width: int, request: Request) -> Columns:
    """What each column holds. Only the user can give a role to a name that we do not know."""
    if not sample:
        raise ValueError("there is a header, but no edge")
    line, top = sample[0]
    words, has_header = filled(top), request.header
    if any(word.startswith("{") for word in words[2:]):
        raise Malformed("these are attributes: save with NetworkX's write_weighted_edgelist", line)
    could_be_title = len(words) < width and is_number(words[-1])
    if could_be_title and any(names_columns(row, request) for _, row in sample[1:10]):
        cause = "this row of numbers stands above the header: if it is a title, start it with #"
        raise Malformed(cause, line)
    is_unnamed = cells.counts_from_zero(words) and len(words) > 1
    if has_header is None:
        is_worded = len(words) >= width > 2 and not any(map(cells.could_be_weight, words[2:]))
        is_indexed = is_unnamed and not top[0].strip() and len(words) < width
        if request.columns and not is_indexed:  # the last columns may hold words in every row
            is_worded = is_worded and not any(map(is_number, words))
            is_worded &= any(is_number(cell) for _, row in sample[1:2] for cell in row)
        has_header = names_columns(top, request) or is_worded or is_indexed
        has_header |= width > 3 and len(words) == width - 1 and not any(map(is_number, words))
    body = [row for _, row in sample[has_header:] if len(filled(row)) >= min(width, 3)]
    body = body or [row for _, row in sample[has_header:]] or [top]
    taken = sorted({at for row in body for at, cell in enumerate(row) if cell.strip()})
    roles: list[str | None] = [None] * max(taken[-1] + 1, len(top) * has_header)
    names = [cell.strip() for cell in top] if has_header else []
    if request.columns:
        _assign(roles, names, taken, request.columns, line)
    elif has_header and "source" in roles_of(top):
        roles[: len(top)] = roles_of(top)
    elif has_header and not is_unnamed and not (request.header and width == 2):
        if any(place <= {*map(bare, top)} for place in _PLACE_NAMES):
            raise Malformed("these are places, not edges: pass them to ja.tour(coordinates=)", line)
        known = roles_of(top) + roles
        free = [at for at in taken if not known[at]]
        for at, role in zip(free, ROLES[: 2 if "weight" in known else 3], strict=False):
            known[at] = role
        cause = f"nothing says which of {checks.describe(words)} are the nodes and the weight"
        raise Malformed(f"{cause}: {_say_columns(known[: len(roles)])}", line)
    else:
        if has_header and not top[0].strip() and taken[0] == 0:
            roles[taken.pop(0)] = UNUSED
        for at, role in zip(taken, ROLES[:width], strict=False):
            roles[at] = role
        if width - (UNUSED in roles) > 3:
            cause = f"{width} columns are no square matrix, and no header names them"
            raise Malformed(f"{cause}: {_say_columns(roles)}", line)
        roles = roles[: max(at for at, role in enumerate(roles) if role) + 1]
    return Columns(roles, sample[0] if has_header else None)


def _assign(
    roles: list[str | None], names: list[str], taken: list[int], given: Sequence[str], line: int
) -> None:
    """Follow the user's `columns`: two or three of the header's names, or a role for each."""
    roles[:] = [UNUSED] * len(roles)
    if len(given) in (2, 3) and len({*given}) == len(given) and all(map(names.count, given)):
        for name, role in zip(given, ROLES, strict=False):
            roles[names.index(name)] = role
        return
    meant = [UNUSED if given[at] == UNUSED else role for at, role in enumerate(roles_of(given))]
    places = range(len(roles)) if len(given) == len(roles) else taken
    if None in meant or "source" not in meant or len(given) != len(places):
        by_name, found = "two or three names from the header", checks.describe(list(given))
        by_role = f"one of source, target, weight and _ for each of the {len(taken)} columns"
        raise Malformed(f"columns must be {by_name}, or {by_role}, got {found}", line)
    for at, meaning in zip(places, meant, strict=True):
        roles[at] = meaning


def _say_columns(*choices: Sequence[str | None]) -> str:
    listed = " or ".join(",".join(role or UNUSED for role in roles) for roles in choices)
    example = listed if len(listed) < 200 else "source,target,weight,_,…"
    return f"say what each column is, as in --columns (columns=) {example}"


def _collect(rows: Iterable[Row], columns: Columns, request: Request) -> Listed:
    roles, header = columns
    first, second = roles.index("source"), roles.index("target")
    weight = roles.index("weight") if "weight" in roles else None
    needed, width = max(first, second, weight or 0) + 1, len(roles)
    unknown = [at for at, role in enumerate(roles) if role is None]
    repeated_header = header[1] if header and (weight is not None or request.header) else None
    lines, ends, weights, fields = array("q"), array("i"), [], []
    numbers: dict[str, int] = defaultdict(count().__next__)
    pending: list[str] = []
    for line, row in rows:
        if not needed <= len(row) <= width:
            words = filled(row)
            is_field = len(words) == 2 and weight is not None and is_number(words[1])
            if not is_field or len(row) > width or filled(row[first : first + 1]) != words[:1]:
                cause = f"expected {width} cells, found {len(row)}: {checks.describe(row)}"
                raise Malformed(cause, line)
            fields.append(len(lines))
            lines.append(line)
            pending += words[0], words[0]
            weights.append(words[1])
        elif row != repeated_header:
            lines.append(line)
            pending += row[first], row[second]
            if weight is not None:
                weights.append(row[weight])
            if unknown:
                _check_unused(row, unknown, columns, line)
            if len(pending) > 2048:  # look-ups in a batch overlap their waits for memory
                ends.extend(map(numbers.__getitem__, pending))
                pending.clear()
    ends.extend(map(numbers.__getitem__, pending))
    if not lines:
        raise ValueError("there is a header, but no edge")
    return Listed(lines, list(numbers), np.reshape(ends, (-1, 2)), weights, fields)


def _check_unused(row: list[str], unknown: list[int], columns: Columns, line: int) -> None:
    """A column with an unknown name may hold words, such as types or labels, but no numbers."""
    roles, has_weight = columns.roles, "weight" in columns.roles
    for at in unknown:
        has_digit = at < len(row) and re.match(r"\W*\d", row[at])
        if has_digit and (not has_weight or is_number(row[at])):
            name = "".join(columns.header[1][at : at + 1]) if columns.header else ""
            as_weight = [[*roles[:at], "weight", *roles[at + 1 :]]] * (not has_weight)
            cause = f"nothing says what the numbers in column {checks.describe(name or at + 1)} are"
            raise Malformed(f"{cause}: {_say_columns(*as_weight, roles)}", line)


def _check_first_row(
    top: Row, columns: Columns, entries: Couplings, separator: str, request: Request
) -> None:
    """Refuse a first row that could be a header as well as an edge."""
    (labels, pairs, _), (line, row), words = entries, top, filled(top[1])
    if columns.header:
        named = zip(row, columns.roles, strict=False)
        ends = {name.strip() for name, role in named if role in ROLES[:2]}
        shared = len(ends & {*labels}) if not isinstance(labels, range) else 0
        is_usual = {*map(bare, ends)} == {*ROLES[:2]}
        in_doubt = shared > is_usual and not (request.columns and "weight" in columns.roles)
    elif cells.counts_from_zero(words) and len(words) == sum(map(bool, columns.roles)):
        in_doubt = separator != " " and (separator != "\t" or line == 1)  # as pandas writes it
    elif all(map(is_count, words)):
        *sizes, listed = map(int, words)
        in_doubt = len({*sizes}) == 1 and listed == len(pairs) - 1 > 1
        in_doubt = in_doubt and isinstance(labels[-1], int) and sizes[0] >= labels[-1]
    else:
        alone = len(pairs) > 1 and not np.isin(pairs[1:], pairs[0]).any()
        is_worded = not any(map(is_number, (str(labels[node]) for node in pairs[0])))
        in_doubt = alone and is_worded
        if in_doubt and "weight" in columns.roles:
            in_doubt = sum(not is_number(str(label)) for label in labels) <= 2 < len(labels)
    if in_doubt:
        advice = "give --header (header=True) or --no-header (header=False)"
        raise Malformed(f"{checks.describe(words)} could be a header or an edge: {advice}", line)


def _check_nodes(listed: Listed, entries: Couplings, columns: Columns) -> None:
    """Fractions and negative numbers are more likely coordinates, fields or entries than nodes."""
    first = entries.labels[0]
    if first < 0 if isinstance(first, int) else all(map(is_number, listed.nodes)):
        for index, node in enumerate(listed.nodes):
            if re.search(r"^\s*-|[.,]\d*[1-9]", node):
                line = listed.lines[int((listed.pairs == index).argmax()) // 2]
                cause = f"{checks.describe(node)} stands where a node should; if it is one"
                raise Malformed(f"{cause}, {_say_columns(columns.roles)}", line)


def _check_fields(listed: Listed, entries: Couplings, request: Request) -> None:
    """Rows `i h` must not be edges that have lost their weights."""
    labels, pairs, weights = entries
    sites, values = pairs[listed.fields, 0], weights[listed.fields]
    line, known = listed.lines[listed.fields[0]], {*labels}
    cause = "expected 3 cells, found 2"
    if len(values) == 1:
        could_be_edges = values[0] % 1 == 0 and values[0] >= 0
    else:
        could_be_edges = {*values.tolist()} <= known
        could_be_edges &= not any(labels[i] == h for i, h in zip(sites, values, strict=True))
    loops = pairs[:, 0] == pairs[:, 1]
    is_repeated = np.bincount(pairs[loops, 0], minlength=len(labels))[sites] > 1
    is_stray = isinstance(labels[0], str) and not np.isin(sites, pairs[~loops]).all()
    if could_be_edges or is_repeated.any() or is_stray:
        line = listed.lines[listed.fields[is_repeated.argmax()]]
        raise Malformed(f"{cause}: give an edge its weight, and write a field as `i i h`", line)
    if request.problem not in ("qubo", "ising"):
        raise Malformed(f"{cause}: for rows `i h`, give {request.choose('ising', 'qubo')}", line)


def _counted(counts: Row, entries: Couplings, num_fields: int) -> Couplings:
    """The entries among all the nodes that the first line counts, once both counts are checked."""
    (labels, pairs, weights), line = entries, counts[0]
    sizes = list(map(int, filled(counts[1])))
    if len(sizes) > 3 or len({*sizes[:-1]}) > 1:
        raise Malformed("this header names no column, and is not the counts `n m`", line)
    size, numbered = sizes[0], isinstance(labels[0], int)
    nodes = range(int(labels[0] != 0), size + (labels[0] != 0))
    fits = labels[0] in nodes and labels[-1] in nodes if numbered else size == len(labels)
    if len(sizes) == 1:  # of the nodes, or of the rows
        if size == len(pairs) and size != len(labels):
            return entries
        if not fits or (numbered and labels[-1] != nodes[-1]):
            found = f"{text.count(len(labels), 'node')} in {text.count(len(pairs), 'row')}"
            raise Malformed(f"the count is {size:,}, but there are {found}", line)
    elif sizes[-1] not in (len(pairs), len(pairs) - num_fields):
        promised = text.count(sizes[-1], "row")
        raise Malformed(f"the header promises {promised}, but {len(pairs):,} follow", line)
    elif not fits:
        found = f"{labels[0]} to {labels[-1]}" if numbered else f"{len(labels):,} names"
        promised = text.count(size, "node")
        raise Malformed(f"the header promises {promised}, but they are {found}", line)
    if not numbered:
        return entries
    checks.integer("the number of nodes", size, 0, limits.SITES)
    return Couplings(nodes, (np.array(labels) - nodes.start)[pairs], weights)
