import gzip
import re

import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._core import limits
from jaxanneal.formats import read_with_report, source
from tests.formats.samples import EDGES, SAMPLES, TERMS, assert_means, cut, form, rows, written

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no last newline": str.rstrip,
    "padding": lambda text: "".join(f"  {line} \n" for line in text.splitlines()),
    "title": lambda text: "Problem 7 of 2024\n\n" + text,
    "comment": lambda text: "# made by a script\n" + text,
}
NOT_CSV = {"tabs": lambda text: text.replace(" ", "\t"), "upper": str.upper, "lower": str.lower}


@each_sample
def test_a_file_means_the_same_however_it_was_saved(tmp_path, sample):
    for change in (SAVED_AS | ({} if sample.name.endswith(".csv") else NOT_CSV)).values():
        model = ja.read(written(tmp_path, sample.name, change(sample.text)), **sample.options)
        assert_means(model, sample.objective, sample.maximized)


@each_sample
def test_blocks_may_end_anywhere(tmp_path, monkeypatch, sample):
    monkeypatch.setattr(source, "_BLOCK", 7)
    model = ja.read(written(tmp_path, sample.name, sample.text), **sample.options)
    assert_means(model, sample.objective, sample.maximized)


@pytest.mark.parametrize("sample", [s for s in SAMPLES if s.name != "q.sparse"])
def test_the_content_tells_the_format(tmp_path, sample):
    model = ja.read(written(tmp_path, "unnamed.0", sample.text), **sample.options)
    assert_means(model, sample.objective, sample.maximized)


@pytest.mark.parametrize("sample", [s for s in SAMPLES if s.name != "g.col"])
def test_the_other_sense_keeps_the_objective(tmp_path, sample):
    path, sense = written(tmp_path, sample.name, sample.text), not sample.maximized
    model, report = read_with_report(path, maximize=sense, **sample.options)
    assert_means(model, sample.objective, sense)
    assert ("maximise" if sense else "minimise") in report


@each_sample
def test_models_survive_saving(tmp_path, sample):
    model = ja.read(written(tmp_path, sample.name, sample.text), **sample.options)
    model.save(tmp_path / "model.npz")
    loaded = ja.load(tmp_path / "model.npz")
    assert_means(loaded, sample.objective, sample.maximized)
    assert loaded.objective_name == model.objective_name


def test_the_report_is_one_line_with_each_choice(tmp_path):
    both_ways = EDGES + [(j, i, w) for i, j, w in EDGES]
    path = written(tmp_path, "two\nlines", "5 10\n" + rows(both_ways))
    model, report = read_with_report(path)
    assert_means(model, cut, True)
    assert model.labels == range(1, 6)
    assert report.endswith(
        "two\\nlines as gset (each pair is listed both ways and counts once): "
        "Max-Cut problem with 5 sites and 5 edges; maximise the cut"
    )


def test_other_repeats_add_up(tmp_path):
    edges = [*EDGES, (2, 1, 10)]
    model, report = read_with_report(written(tmp_path, "g", "4 6\n" + rows(edges)))
    assert_means(model, lambda x: cut(x, edges), True)
    assert "1 repeated pair added up" in report


def test_a_diagonal_asks_for_the_format(tmp_path):
    path = written(tmp_path, "q", "4 5\n" + rows(TERMS))
    with pytest.raises(ValueError, match=r"--format .* gset, sparse or ising"):
        ja.read(path)
    assert_means(ja.read(path, "sparse"), form, False)
    assert_means(ja.read(path, "csv:qubo"), lambda x: form(x, off_diagonal=1), False)
    for name in ("Gset", "maxcut"):
        assert_means(ja.read(path, name), lambda x: cut(x, TERMS), True)


def test_any_graph_can_be_coloured_or_cut(tmp_path):
    coloured = ja.read(written(tmp_path, "g", "4 5\n" + rows(EDGES)), colors=3)
    assert_means(coloured, lambda x: sum(w for *_, w in EDGES) - cut(x), False)
    assert coloured.objective_name == "conflicts"
    text = "p col 4 6\nn 1 5\n" + rows([*EDGES, (3, 3)], "e {} {}") + "s 3\n"
    model, report = read_with_report(written(tmp_path, "g.col", text), "maxcut")
    assert_means(model, lambda x: sum(x[i] != x[j] for i, j, _ in EDGES), True)
    assert "1 loop left out" in report


def test_a_remark_may_be_in_another_encoding(tmp_path):
    content = "c Städte\np qubo 0 1 1 0\n0 0 -2 # größer\n".encode("latin-1")
    assert ja.read(written(tmp_path, "q", content)).energy([1]) == -2


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            "3 3\n1 2 1\n\n2 3 1\n\n",
            {},
            "line 4: the header promises 3 lines `i j w`, but they end",
        ),
        ("3 1\n1 2 1\n2 3 1\n", {}, "line 3: the header promises 1 line, but more follows"),
        ("3 2\n1 2 1\n2 3", {}, "line 3: expected `i j w`, found '2 3'"),
        ("3 2\n1 2 1\n# remark\n2 3 1 1\n", {}, "line 4: expected `i j w`"),
        (
            "3 2\n1 2 1\n0 3 1\n",
            {},
            "line 3: there is no node 0: by the header, the nodes are 1 to",
        ),
        ("3 2\n1 2 1\n1 4 1\n", {}, "line 3: there is no node 4"),
        ("3 2\n1 2 1\n1.5 3 1\n", {}, "line 3: there is no node 1.5"),
        ("3 2\n1 2 1\n2 3 0,5\n", {}, "line 3: '0,5' is not a number: write a decimal point"),
        ("3 2\n1 2 1\n2 3 nan\n", {}, "line 3: 'nan' is not a number"),
        ("3 2\n1 2 1\n2 3 1e999\n", {}, "line 3: '1e999' is too large"),
        ("3.5 1\n1 2 1\n", {"format": "gset"}, "line 1: expected `n m` in whole numbers"),
        ("1000000000000 1\n", {}, "line 1: the header claims 1,000,000,000,000 nodes"),
        ("5 1000000000000\n", {}, "line 1: the header claims 1,000,000,000,000 entries"),
        ("1 2 1\n2 3 1\n", {}, "the file holds bare rows"),
        ("hello\n", {}, "no row has two cells"),
        ("", {}, "the file is empty"),
        ("2 1\n1 2 1\n".encode("utf-16"), {}, "line 1: this is UTF-16"),
        (gzip.compress(b"2 1\n1 2 1\n", mtime=0), {}, "unpack it first"),
        ("2\n2 1\n1 2 9\n2 1\n1 2 9\n", {}, "holds 2 instances: choose one"),
        ("2\n2 1\n1 2 9\n2 1\n1 2 9\n", {"instance": 3}, "there is no instance 3"),
        ("2\n2 1\n1 2 9\n", {"instance": 1}, "line 3: the file ends where instance 2 of 2"),
        ("2 1\n1 2 1\n", {"instance": 2}, "there is no instance 2"),
        ("p qubo 0 2 1 1\n0 0 1\n0 2 1\n", {}, "line 3: there is no node 2"),
        ("p qubo 0 2 1\n0 0 1\n", {}, "line 1: expected `p qubo topology"),
        ("0 0 1\np qubo 0 2 1 0\n", {}, "line 1: expected `p qubo topology"),
        ("p qubo 0 2 1 0\n0 0 1\n", {"colors": 2}, "holds no colouring problem"),
        ("p edge 2 1\ne 1 2\n", {}, "give --colors"),
        ("p edge 2 1\ne 1 2\n", {"colors": 2, "maximize": True}, "cannot be maximised"),
        ("p edge 3 2\ne 1 2\n", {"colors": 2}, "line 2: the header promises 2 lines `e i j`"),
        ("p edge 3 1\ne 1 2\ne 2 3\n", {"colors": 2}, "line 3: the header promises 1 edge, but 2"),
        ("p edge 3 2\ne 1 2\na 2 3\n", {"colors": 2}, "line 3: expected `e i j`, found 'a 2 3'"),
        ("2 1\n1 2 1\n", {"format": "biqmac"}, "format must be one of"),
        ("2 1\n1 2 1\n", {"format": "gset:tour"}, "holds no tour problem"),
        ("2 1\n1 2 1\n", {"colors": 0}, "colors must be at least 1"),
        ("2 1\n1 2 1\n", {"instance": 0}, "instance must be at least 1"),
    ],
)
def test_a_bad_file_gets_its_line_and_the_cause(tmp_path, content, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        ja.read(written(tmp_path, "file", content), **options)


def test_a_fault_deep_in_a_long_file_gets_its_line(tmp_path):
    lines = [f"{i} {i + 1} 1" for i in range(1, 100_001)]
    lines[98_765] = "7 8 x"
    with pytest.raises(ValueError, match="line 98767: 'x' is not a number"):
        ja.read(written(tmp_path, "g", "100001 100000\n" + "\n".join(lines)))


def test_a_file_above_the_limit_is_not_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 9)
    with pytest.raises(ValueError, match="10 bytes, above the limit of 9"):
        ja.read(written(tmp_path, "g", "2 1\n1 2 1\n"))


def test_wrong_arguments(tmp_path):
    with pytest.raises(FileNotFoundError):
        ja.read(tmp_path / "missing")
    with pytest.raises(ValueError, match="directory"):
        ja.read(tmp_path)
    with pytest.raises(TypeError, match="maximize"):
        ja.read(tmp_path, maximize="no")
    with pytest.raises(TypeError, match="format"):
        ja.read(tmp_path, np.int8(1))


def test_repeats_are_counted_in_both_triangles_of_a_matrix(tmp_path):
    path = tmp_path / "repeats.mtx"
    header = "%%MatrixMarket matrix coordinate real general\n2 2 5\n"
    path.write_text(header + "1 2 1\n" * 2 + "2 1 1\n" * 3)
    assert "3 repeated pairs added up" in read_with_report(path, "qubo")[1]
