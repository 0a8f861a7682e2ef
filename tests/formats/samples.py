"""One small file in each text format, with its objective written out independently."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

EDGES = [(1, 2, 3), (2, 3, -2), (4, 3, 1.5), (1, 4, 7), (2, 4, 1)]
TERMS = [(1, 1, 4), (1, 3, -2), (2, 2, -5), (2, 4, 3), (3, 4, 6)]
POINTS = [(0, 0), (30, 4), (25.5, 40), (-8, 33), (10, 17)]
NAMES = {1: "Ada", 2: "Zoë", 3: "Dan Li", 4: "#4"}


class Sample(NamedTuple):
    name: str
    text: str
    objective: Callable  # of a dict from label to value, or of a route
    maximized: bool
    options: dict = {}  # noqa: RUF012


def rows(entries, form="{} {} {}"):
    return "".join(form.format(*entry) + "\n" for entry in entries)


def cut(x, edges=EDGES):
    return sum(w for i, j, w in edges if x[i] != x[j])


def form(x, terms=TERMS, off_diagonal=2):
    return sum(w * x[i] * x[j] * (1 if i == j else off_diagonal) for i, j, w in terms)


def length(route):
    legs = zip(route, route[1:] + route[:1], strict=True)
    return sum(int(np.hypot(*np.subtract(POINTS[a - 1], POINTS[b - 1])) + 0.5) for a, b in legs)


_FROM_ZERO = [(i - 1, j - 1, w) for i, j, w in TERMS]
_NAMED = [(NAMES[i], NAMES[j], w) for i, j, w in EDGES]
_LOWER = [[length([a, b]) // 2 for b in range(1, a + 1)] for a in range(1, 6)]

SAMPLES = [
    Sample("graph", "5 5\n" + rows(EDGES), cut, True),
    Sample("q.sparse", "4 5\n" + rows(TERMS), form, False),
    Sample("bqp.txt", " 2 \n2 1\n1 2 9\n4 5\n" + rows(TERMS), form, True, {"instance": 2}),
    Sample(
        "q.qubo",
        "c a remark\np qubo 0 4 2 3\nc the terms\n" + rows(_FROM_ZERO),
        lambda x: form(x, _FROM_ZERO, 1),
        False,
    ),
    Sample(
        "g.col",
        "c a remark\np edge 4 6\n" + rows([*EDGES, (2, 1)], "e {} {}"),
        lambda x: sum(x[i] == x[j] for i, j, _ in EDGES),
        False,
        {"colors": 3},
    ),
    Sample(
        "g.mtx",
        "%%MatrixMarket matrix coordinate real symmetric\n% a remark\n4 4 5\n"
        + rows((max(i, j), min(i, j), w) for i, j, w in EDGES),
        cut,
        True,
    ),
    Sample(
        "points.tsp",
        "NAME : five\nTYPE : TSP\nDIMENSION : 5\nEDGE_WEIGHT_TYPE : EUC_2D\nNODE_COORD_SECTION\n"
        + rows((i, *point) for i, point in enumerate(POINTS, 1))
        + "EOF\n",
        length,
        False,
    ),
    Sample(
        "listed.tsp",
        "TYPE: TSP\nDIMENSION: 5\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: LOWER_DIAG_ROW\n"
        "EDGE_WEIGHT_SECTION\n" + "".join(" ".join(map(str, row)) + "\n" for row in _LOWER),
        length,
        False,
    ),
    Sample(
        "g.csv", "source,target,weight\n" + rows(_NAMED, "{},{},{}"), lambda x: cut(x, _NAMED), True
    ),
]


def written(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def random_states(model, count=12):
    """Random states, each with its form in the file's own labels."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        if model.kind == "tour":
            state = rng.permutation(model.num_cities)
            yield state, model.route(state)
        else:
            state = rng.choice(list(model.site_values()[0]), model.num_sites)
            yield state, dict(zip(model.labels, state.tolist(), strict=True))


def assert_means(model, objective, maximized):
    for state, answer in random_states(model):
        assert model.objective(state) == objective(answer)
    assert (model.objective_scale < 0) == maximized
    expected = model.objective_offset + model.objective_scale * model.energy(state)
    assert model.objective(state) == expected
