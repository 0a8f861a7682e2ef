import itertools
import math
import re

import numpy as np
import pytest

import jaxanneal as ja
from tests.formats.samples import rows, written


def geo(one, other):
    (a, b), (c, d) = (
        [3.141592 * (int(x) + 5 * (x - int(x)) / 3) / 180 for x in point] for point in (one, other)
    )
    q1, q2, q3 = math.cos(b - d), math.cos(a - c), math.cos(a + c)
    return int(6378.388 * math.acos(0.5 * ((1 + q1) * q2 - (1 - q1) * q3)) + 1)


def att(one, other):
    exact = math.sqrt(sum((one - other) ** 2) / 10)
    return int(exact + 0.5) + (int(exact + 0.5) < exact)


# As the TSPLIB 95 report defines them.
DEFINITIONS = {
    "EUC": lambda one, other: int(math.dist(one, other) + 0.5),
    "MAN": lambda one, other: int(sum(abs(one - other)) + 0.5),
    "MAX": lambda one, other: max(int(gap + 0.5) for gap in abs(one - other)),
    "CEI": lambda one, other: math.ceil(math.dist(one, other)),
    "ATT": att,
    "GEO": geo,
}
PLANAR = ["EUC_2D", "MAN_2D", "MAX_2D", "CEIL_2D", "ATT", "GEO"]


@pytest.mark.parametrize("kind", [*PLANAR, "EUC_3D", "MAN_3D", "MAX_3D"])
def test_distances_follow_the_report(tmp_path, kind):
    axes = 2 if kind in PLANAR else 3
    points = np.random.default_rng(0).uniform(-80, 80, (30, axes)).round(2)
    points[:4] = np.array([(0, 0, 0), (3, 4, 0), (9, 3, 0), (0, 0.5, 0)])[:, :axes]  # on the edges
    listed = rows([(i + 1, *points[i]) for i in reversed(range(30))], "{} " * (axes + 1))
    text = f"DIMENSION: 30\nEDGE_WEIGHT_TYPE: {kind}\nNODE_COORD_SECTION\n{listed}"
    distances = ja.read(written(tmp_path, "t.tsp", text)).distance_matrix()
    for i, j in itertools.permutations(range(30), 2):
        assert distances[i, j] == DEFINITIONS[kind[:3]](points[i], points[j])


LAYOUTS = {
    "FULL_MATRIX": "99 12 13 14 12 99 23 24 13 23 99 34 14 24 34 99",
    "UPPER_ROW": "12 13 14 23 24 34",
    "LOWER_ROW": "12 13 23 14 24 34",
    "UPPER_COL": "12 13 23 14 24 34",
    "LOWER_COL": "12 13 14 23 24 34",
    "UPPER_DIAG_ROW": "0 12 13 14 0 23 24 0 34 0",
    "LOWER_DIAG_ROW": "0 12 0 13 23 0 14 24 34 0",
    "UPPER_DIAG_COL": "0 12 0 13 23 0 14 24 34 0",
    "LOWER_DIAG_COL": "0 12 13 14 0 23 24 0 34 0",
}
LISTED = (
    "DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {}\nEDGE_WEIGHT_SECTION\n{}\n"
)
PLACED = "DIMENSION: 2\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_listed_distances(tmp_path, layout):
    text = "TYPE: TSP (by a name)\n" + LISTED.format(layout, LAYOUTS[layout].replace(" 2", "\n2"))
    text += "DISPLAY_DATA_SECTION\n1 0 0\n2 0 1\n3 1 1\n4 1 0\nEOF\n"
    distances = ja.read(written(tmp_path, "t.tsp", text)).distances
    assert distances.tolist() == [
        [0, 12, 13, 14],
        [12, 0, 23, 24],
        [13, 23, 0, 34],
        [14, 24, 34, 0],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NAME: br17\nTYPE: ATSP\n", "line 2: an asymmetric problem (ATSP) cannot be read: 2-opt"),
        (LISTED.format("FULL_MATRIX", "1 2 3 4\n" * 4), "from 1 to 2 is 2, but 1 back"),
        ("TYPE: CVRP\n", "line 1: expected the TYPE TSP, found 'CVRP'"),
        ("EDGE_WEIGHT_TYPE: XRAY1\n", "line 1: expected the EDGE_WEIGHT_TYPE EXPLICIT or"),
        ("DIMENSION: 3\nFIXED_EDGES_SECTION\n1 2\n-1\n", "line 2: a tour with fixed edges"),
        ("DIMENSION: 1000000000000\n", "line 1: the header claims 1,000,000,000,000 cities"),
        ("DIMENSION: 2\nDIMENSION: 3\n", "line 2: DIMENSION is given twice"),
        ("NAME: x\nNODE_COORD_SECTION\n1 0 0\n", "line 2: DIMENSION must be given"),
        (PLACED + "1 0 0\n", "line 4: the header promises 2 lines `i x y`"),
        (PLACED + "1 0 0\nEOF\n", "line 5: expected `i x y`, found 'EOF'"),
        (
            PLACED + "1 0 0\n1 0 1\n",
            "line 5: the section that ends here repeats node 1 and lacks 2",
        ),
        (PLACED + "1 0 0\n2 0 1\n3 1 1\n", "line 6: expected a keyword of a TSP file, as there"),
        (LISTED.format("UPPER_ROW", "1 2 3\n4 5\nEOF"), "line 6: the header promises 6 numbers"),
        (
            LISTED.format("UPPER_ROW", "1 2 3\n4 5 6\n7"),
            "line 7: the header promises 6 numbers, but",
        ),
        (LISTED.format("UPPER_ROW", "1 2 3\n4 5,5 6"), "line 6: '5,5' is not a number"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        ja.read(written(tmp_path, "t.tsp", text))
