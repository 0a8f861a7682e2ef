"""Each public instance against its objective, worked out here from the file's own numbers."""

import csv
import itertools

import numpy as np
import pytest

import jaxanneal as ja
from tests.formats.samples import random_states
from tests.formats.test_tsplib import geo
from tests.support import DATA, needs_data

pytestmark = needs_data
LISTED = (
    list(csv.DictReader((DATA / "best_known.csv").read_text().splitlines()))
    if DATA.exists()
    else []
)


def objective_of(name, instance):
    if name.endswith(".npz"):
        weights = np.triu(np.load(DATA / name)["J"]).astype(np.int32)
        return lambda x: weights[np.not_equal.outer(*[list(x.values())] * 2)].sum()
    lines = [line.split() for line in (DATA / name).read_text().splitlines() if line.strip()]
    if name.endswith(".col"):
        edges = {frozenset(map(int, line[1:])) for line in lines if line[0] == "e"}
        return lambda x: sum(x[i] == x[j] for i, j in edges)
    lines = [list(map(float, line)) for line in lines if line[0].isdigit()]
    if name.endswith(".tsp"):
        at = {city: point for city, *point in lines}
        return lambda route: sum(
            geo(at[a], at[b]) for a, b in itertools.pairwise(route + route[:1])
        )
    if name.endswith(".mtx"):
        return lambda x: sum(x[i] != x[j] for i, j in lines[1:])
    if name.endswith(".qubo"):
        return lambda x: sum(w * x[i] * x[j] for i, j, w in lines)
    headers = [at for at, line in enumerate(lines) if len(line) == 2] + [len(lines)]
    terms = lines[headers[instance - 1] + 1 : headers[instance]]
    if name.endswith((".sparse", ".txt")):
        return lambda x: sum(w * x[i] * x[j] * (1 + (i != j)) for i, j, w in terms)
    return lambda x: sum(w for i, j, w in terms if x[i] != x[j])


@pytest.mark.parametrize("row", LISTED, ids=lambda row: row["file"] + row["instance"])
def test_objective_and_sense(row):
    name, instance, maximize = row["file"], int(row["instance"] or 1), row["sense"] == "max"
    model = ja.read(
        DATA / name,
        instance=instance,
        maximize=maximize if name.endswith(".qubo") else None,
        colors=5 if name.endswith(".col") else None,
    )
    objective = objective_of(name, instance)
    for state, answer in random_states(model, 2):
        assert model.objective(state) == pytest.approx(objective(answer), rel=1e-14)
    assert (model.objective_scale < 0) == maximize


def test_published_optima():
    burma = ja.read(DATA / "other" / "burma14.tsp")
    assert burma.objective(burma.state_of([1, 2, 14, 3, 4, 5, 6, 12, 7, 13, 8, 11, 9, 10])) == 3323
    queens = ja.read(DATA / "other" / "queen5_5.col", colors=5)
    assert (
        queens.objective([(column + 2 * row) % 5 for row in range(5) for column in range(5)]) == 0
    )
    assert queens.objective([0] * 25) == 160
    assert ja.read(DATA / "gset" / "G70").labels == range(1, 10_001)
