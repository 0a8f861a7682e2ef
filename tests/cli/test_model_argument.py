import json

import pytest

from jaxanneal.cli.models import load_model


def test_built_in_models():
    assert load_model("Lattice:64×32").shape == (64, 32)
    assert load_model("ring:4").energy([1, 1, 1, 1]) == -4
    assert load_model("kuensch").kind == "markov_chain"


def test_a_file_comes_before_a_built_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kuensch").write_text("2 1\n1 2 5\n")
    assert load_model("kuensch").objective([1, -1]) == 5


def test_the_options_reach_the_reader_and_the_report_leaves_json_alone(tmp_path, command):
    path = tmp_path / "two.txt"
    path.write_text("2\n1 1\n1 1 9\n1 1\n1 1 -7\n")
    options = ["--format", "orlib", "--instance", 2, "--minimize", "--observable", "energy"]
    status, out, err = command("sweep", path, *options, "--gammas", 1000, "--steps", 9, "--json")
    assert status == 0
    assert json.loads(out)["mean"][0][-1] == pytest.approx(-7, abs=1)
    assert f"Read {path} as orlib (instance 2 of 2): QUBO with 1 site and 0 edges; minimise" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lattice:4by4"], "write lattice:64x64"),
        (["kuensch:3"], "write lattice:64x64"),
        (["ring:4", "--colors", 3], "--colors applies to files"),
        (["ring:4", "--maximize"], "--maximize applies to files"),
        (["missing.txt"], "missing.txt: No such file"),
        (["g.col"], "g.col: a graph to colour needs the number of colours: give --colors"),
        (["g.col", "--colors", 3], "g.col, line 2: there is no node 3"),
    ],
)
def test_bad_input_is_one_line(tmp_path, monkeypatch, command, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.col").write_text("p edge 2 1\ne 1 3\n")
    status, out, err = command("sweep", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
