"""Published values, within a budget in sweeps. The benchmark checks them under the defaults."""

import csv

import pytest

import jaxanneal as ja
from tests.support import DATA, needs_data

pytestmark = needs_data
GSET = {f"gset/{name}" for name in ("G1", "G6", "G11", "G43")}


def published():
    if not DATA.exists():
        return []
    with (DATA / "best_known.csv").open() as file:
        rows = list(csv.DictReader(file))
    wanted = [
        row for row in rows if row["file"] in GSET or not row["file"].startswith(("gset", "K"))
    ]
    return [pytest.param(row, id=row["file"] + row["instance"]) for row in wanted]


@pytest.mark.slow
@pytest.mark.parametrize("row", published())
def test_the_best_known_value_is_reached(row):
    path, value, options = DATA / row["file"], float(row["best_known"]), {}
    if row["file"].endswith(".col"):  # the value is the number of colours that leaves no conflict
        options, value = {"colors": int(value)}, 0
    elif row["file"].endswith(".qubo"):
        options = {"maximize": row["sense"] == "max"}
    model = ja.read(path, instance=int(row["instance"] or 0) or None, **options)
    result = ja.solve(model, target=value, num_sweeps=10**6, seed=0)
    assert result.objective == model.objective(result.state) == pytest.approx(value, rel=1e-15)


@pytest.mark.slow
def test_g81_reaches_14000():
    model = ja.read(DATA / "gset" / "G81")
    result = ja.solve(model, target=14000, num_sweeps=10_000, seed=0)
    ends = result.state[model.pairs]
    assert result.objective == model.weights[ends[:, 0] != ends[:, 1]].sum() >= 14000
