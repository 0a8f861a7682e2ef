"""Comments go first, every number that is left is used, and nothing is taken by guess."""

import itertools
import json
import re
import shutil

import dimod
import numpy as np
import pandas as pd
import pytest
import scipy.io
from dimod.serialization import coo
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

import jaxanneal as ja
from tests.formats.samples import SAMPLES, assert_means, rows, written
from tests.support import DATA, needs_data

FIELDS, BONDS = "1 1 0.5/2 2 -1/3 3 0.25", "1 2 1/2 3 -2/1 3 0.75"
GLASS = f"{FIELDS}/{BONDS}"
FROM_ZERO = "0 0 0.5/1 1 -1/2 2 0.25/0 1 1/1 2 -2/0 2 0.75"


def saved(folder, text, name="file"):
    return written(folder, name, text.replace("/", "\n") + "\n")


def objectives(model):
    return model.objective(np.array(list(itertools.product(model.values, repeat=model.num_sites))))


def best(model):
    return (max if model.objective_scale < 0 else min)(objectives(model))


@pytest.mark.parametrize(
    ("text", "format", "value"),
    [
        (f"#/# i j J/{GLASS}", "csv:ising", -5),
        (f"{FIELDS}/#2 3 9/{BONDS}", "csv:ising", -5),
        (f"{FIELDS}/# bonds/{BONDS}", "csv:ising", -5),
        (f"# fields/1 0.5/2 -1/3 0.25/# couplings/{BONDS}", "csv:ising", -5),
        (f"# fields/1 0.5/2 -1/3 0.25/# couplings/{BONDS}", "ising", -5),
        (f"3 6/1 0.5/2 -1/3 0.25/{BONDS}", "ising", -5),
        (f"3 3/{BONDS}/1 0.5/2 -1/3 0.25", "ising", -5),
        *((top + body, "ising", -5) for top in ("", "3 6/", "3/") for body in (GLASS, FROM_ZERO)),
        (f"i j J/{GLASS}", "ising", -5),
        (f"3 6/i j J/{GLASS}", "ising", -5),
        (BONDS, "ising", -3.75),
        ("0 1 2/1 2 -1/2 3 1/0 3 1", "ising", -3),
        (GLASS, "qubo", -2.75),
        (f"3 6/{FROM_ZERO}", "qubo", -2.75),
        *((text, "maxcut", 1.75) for text in (BONDS, f"3 3/{BONDS}", f"3 6/{FROM_ZERO}")),
        ("# ObjectiveOffset 10/2 3/1 1 -3/1 2 2/2 2 -1", "qubo", 7),
        ("# ObjectiveOffset 10/2 3/1 1 3/1 2 -4/2 2 1", None, 6),
        ("-2,5,-4/0,-3,1/0,0,1", "qubo", -5),
        ("-2,5,-4/0,-3,1/0,0,1", "csv:qubo", -5),
        (",A,B,C/A,0,5,2/B,5,0,3/C,2,3,0", None, 8),
        (",C,A,B/A,2,0,5/B,3,5,0/C,0,2,3", None, 8),
        ("4/0 1 0 0/0 0 2 0/0 0 0 3/0 0 0 0", "maxcut", 6),
        ("source,target,key/0,1,0/0,2,0/1,2,0", None, 2),
        (",0,1,2/0,a,b,1/1,b,c,2", None, 3),
        ("a,,b,1/b,,c,2", None, 3),
        ("a,,b/b,,c", None, 2),
        ("Friends,by,year/from,gap,to,weight/a,,b,1/b, ,c,2", None, 3),
        ("#a,b,1/b,#a,1/#a,c,2/c,#a,2", "maxcut", 3),
        ("a,b,1 # close/#a,c,9/b,c,2", None, 3),
        ("#,source,target/1,5,6/2,6,7", "csv", 2),
        ("# vartype=BINARY/0 0 -1/0 1 2/1 1 -1e-3", None, -1),
        ("# vartype=SPIN/0 1 2", None, -2),
    ],
)
def test_the_right_value(tmp_path, text, format, value):
    assert best(ja.read(saved(tmp_path, text), format)) == value


def test_many_fields_may_stand_above_the_couplings(tmp_path):
    text = "".join(f"{i} 0.5\n" for i in range(300)) + rows((i, i + 1, 2) for i in range(299))
    assert ja.read(written(tmp_path, "file", text), "ising").energy(np.ones(300)) == 150 + 598


@pytest.mark.parametrize("size", [4, 5, 130])
@pytest.mark.parametrize(
    "save",
    [
        lambda path, Q: np.savetxt(path, Q, header="a matrix"),
        lambda path, Q: np.savetxt(path, Q, "%d", ","),
        lambda path, Q: pd.DataFrame(Q).to_csv(path),
        lambda path, Q: pd.DataFrame(Q).to_csv(path, index=False),
        lambda path, Q: pd.DataFrame(Q).add_prefix("x").to_csv(path, index=False, sep="\t"),
        lambda path, Q: pd.DataFrame(Q).iloc[::-1].to_csv(path, sep=";", index_label="name"),
        lambda path, Q: path.write_text(
            pd.DataFrame(Q).rename("x{}".format, axis=0).add_prefix("x").to_string()
        ),
    ],
)
def test_matrices_as_text(tmp_path, save, size):
    Q = np.random.default_rng(size).integers(0, 9, (size, size))
    save(tmp_path / "m.txt", Q)
    model = ja.read(tmp_path / "m.txt", "qubo")
    assert_means(model, lambda x: [*x.values()] @ Q @ [*x.values()], False)


# A file, what was said of it, and the best value after each way out that its refusal names.
DOUBTS = [
    (GLASS, {}, [-2.75, -5, 1.75]),
    (GLASS, {"format": "csv"}, [-2.75, -5, 1.75]),
    (f"3 6/{GLASS}", {}, [1.75, -4.75, -5]),
    (f"3 6/{GLASS}", {"format": "qubo"}, [-4.75, -2.75]),
    (f"1 0.5/2 -1/3 0.25/{BONDS}", {}, [-5, -2.75]),
    (f"3 3 6/{GLASS}", {"format": "ising"}, [-5, -8.5]),
    ("0,1,2/1,2,1/2,3,1/3,4,1", {}, [3, 5]),
    ("0,1/1,2/2,3", {}, [2, 3]),
    ("3 3/1 2/2 3/1 3", {"format": "maxcut"}, [2, 2]),
    ("0,5,2/5,0,3/2,3,0", {}, [8, 5]),
    ("0 5 2/5 0 3/2 3 0", {"format": "maxcut"}, [8, 5]),
    ("A,B,C/0,5,2/5,0,3/2,3,0", {}, [8, 5]),
    ("1 0 0 0/0 -2 0 0/0 0 1 0/0 0 0 1", {}, [-2, -5, 0]),
    ("Von;Nach;Gewicht/a;b;2/b;c;3", {}, [5]),
    (",one,other,size/0,a,b,2/1,b,c,3", {}, [5]),
    ("weight,one,other/2,a,b/3,b,c", {}, [5]),
    ("source,target,capacity/a,b,2/b,c,3", {}, [5, 2]),
    ("source,target,weight,year/a,b,2,1999/b,c,3,2001", {}, [5]),
    ("a,b,2,1999/b,c,3,2001", {}, [5]),
    ("left,right/a,b/b,c", {}, [2, 3]),
    ("u,v/v,w", {}, [1, 2]),
    ("1.1,1.2,5/1.2,1.3,2", {}, [7]),
    ("a,b,1/#tag,b,2", {}, [1, 3]),
    ("a,Room #4/a,Room #5", {}, [2, 2]),
    ("Ada,b,1/b,ADA,2", {}, [3]),
    ("p edge 2 1/e 1 2", {"format": "ising"}, [1]),
    ("p qubo 0 1 1 0/0 0 -2", {"format": "maxcut"}, [-2]),
    ("# vartype=BINARY/0 0 -1", {"format": "ising"}, [-1]),
]


def ways_out(message):
    """Each option that a message names, as Python's keywords and as words of a command."""
    for flag, name, value in re.findall(r"(--[\w-]+) \((\w+)=(True|False)\)", message):
        yield {name: value == "True"}, [flag]
    listing = r"(--\w+) \((\w+)=\) ([\w:,]*\w(?:(?:, | or )(?!where)[\w:,]*\w)*)"
    for flag, name, values in re.findall(listing, message):
        for value in re.split(", | or ", values):
            yield {name: value}, [flag, value]


@pytest.mark.parametrize(("text", "options", "values"), DOUBTS)
def test_the_advice_of_a_refusal_works(tmp_path, command, text, options, values):
    path = saved(tmp_path, text)
    with pytest.raises(ValueError, match="--") as refusal:
        ja.read(path, **options)
    advice = [way for way, _ in ways_out(str(refusal.value))]
    assert [best(ja.read(path, **options | way)) for way in advice] == values

    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    status, _, message = command("constants", path, *words)
    assert status == 2
    for way, more in ways_out(message):
        status, _, report = command("constants", path, *words, *more)
        assert status == 0
        assert repr(ja.read(path, **options | way)) in report


def test_columns_are_picked_by_their_names(tmp_path):
    path = saved(tmp_path, "Wege/km;Jahr;Nach;Von/2;1999;b;a/3;2001;c;b")
    for columns in ("Von,Nach,km", ["Von", "Nach", "km"], "weight,_,target,source"):
        model = ja.read(path, columns=columns)
        assert (model.labels, best(model)) == (("a", "b", "c"), 5)
    with pytest.raises(ValueError, match="two or three names from the header"):
        ja.read(path, columns="Von,Nach,miles")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"3 7/{GLASS}", "line 1: the header promises 7 rows, but 6 follow"),
        (f"2 6/{GLASS}", "line 1: the header promises 2 nodes, but they are 1 to 3"),
        (f"9/{GLASS}", "line 1: the count is 9"),
        (f"{GLASS}/2 3", "line 7: expected 3 cells, found 2"),
        ("1 2 0.5/2 3/3 1/3 4 1/1 4 1", "line 2: expected 3 cells, found 2"),
        (f"1 0.5/1 0.25/{BONDS}", "expected 3 cells, found 2"),
        (f"offset 10/{GLASS}", "line 1:"),
        (f"Glass 1.5/{GLASS}", "line 1:"),
        (f"1 -1 1/{GLASS}", "line 1: '-1' stands where a node should"),
        ("offset,10/u,v,w/a,b,1/b,c,2", "line 1: this row of numbers stands above the header"),
        ("0 1 {'weight': 3}/1 2 {'weight': 2}", "write_weighted_edgelist"),
        (f"{GLASS}/7", "line 7: expected 3 cells, found 1"),
        ("1 0.5/2 -1/3 0.25", "'0.5' stands where a node should"),
        ("1 2 3 4/1 2 3 4/1 2 3 4", "no square matrix"),
        (f"# ObjectiveOffset 1/# ObjectiveOffset 2/{GLASS}", "line 2: this comment contradicts"),
    ],
)
def test_no_number_is_passed_over(tmp_path, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        ja.read(saved(tmp_path, text), "ising")


@pytest.mark.parametrize(
    ("arrays", "options", "value"),
    [
        ({"Q": [[0, 2], [2, 0]], "b": [-3, -1]}, {}, -3),
        ({"Q": [[0, 2], [2, 0]], "c": [-3, -1], "offset": 10}, {}, 7),
        ({"Q": [[0, 2], [2, 0]], "c": [-3, -1], "offset": 10}, {"maximize": True}, 10),
        ({"J": [[0, 1], [0, 0]], "H": [2, 0.5]}, {}, -2.5),
        ({"i": [0, 1], "j": [1, 2], "Jij": [1.5, -2]}, {}, -3.5),
        ({"i": [1, 2], "j": [2, 3], "Jij": [1.5, -2], "h": [1, 0, 0]}, {}, -4.5),
        ({"a": [0], "z": [1], "k": [3]}, {"columns": "a,z,k"}, 3),
        ({"A": [[0, 2], [2, 0]], "g": [-3, -1]}, {"columns": "A,g", "format": "qubo"}, -3),
        ({"Q": [[-1]], "solution": [1]}, {"columns": "Q"}, -1),
    ],
)
def test_every_array_is_used(tmp_path, arrays, options, value):
    np.savez(tmp_path / "m.npz", **arrays)
    assert best(ja.read(tmp_path / "m.npz", **options)) == value


def test_an_array_of_labels_names_the_sites(tmp_path):
    np.savez(tmp_path / "m.npz", Q=np.diag([1, 2]), labels=["b", "a"])
    assert ja.read(tmp_path / "m.npz").energy({"a": 1, "b": 0}) == 2


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_files_of_dimod(tmp_path, vartype):
    bqm = dimod.BQM({0: 0.5, 1: -1, 2: 0.25}, {(0, 1): 1, (1, 2): -2}, 0, vartype)
    assert_means(ja.read(written(tmp_path, "m", coo.dumps(bqm, True))), bqm.energy, False)
    bqm.relabel_variables({0: "a # b", 1: ("x", 1)})
    bqm.offset = 7
    with bqm.to_file() as file, open(tmp_path / "m.bqm", "wb") as copy:
        shutil.copyfileobj(file, copy)
    for path in tmp_path / "m.bqm", written(tmp_path, "j", json.dumps(bqm.to_serializable())):
        assert_means(ja.read(path), bqm.energy, False)
        assert_means(ja.read(path, maximize=True), bqm.energy, True)
        content = path.read_bytes()
        for kept in range(9, len(content) - 64, 13):
            with pytest.raises(ValueError, match="not a sound binary quadratic model"):
                ja.read(written(tmp_path, "cut", content[:kept]))


def test_an_unsigned_matrix(tmp_path):
    scipy.io.mmwrite(tmp_path / "m.mtx", np.array([[0, 3], [3, 0]], np.uint32))
    assert best(ja.read(tmp_path / "m.mtx")) == 3


def test_a_header_that_counts_each_edge_twice(tmp_path):
    assert best(ja.read(saved(tmp_path, "p edge 3 4/e 2 1/e 3 2"), "maxcut")) == 2


@needs_data
def test_public_files_that_need_it():
    assert len(ja.read(DATA / "hard" / "DSJC125.1.col", colors=5).pairs) == 736
    glass = ja.read(DATA / "hard" / "glass16", "ising")
    assert (glass.num_sites, len(glass.pairs), glass.objective_name) == (4096, 11776, "energy")


def test_distances_that_round_to_nothing(tmp_path):
    text = "DIMENSION: 4/EDGE_WEIGHT_TYPE: EUC_2D/NODE_COORD_SECTION/1 0 0/2 0 .3/3 .3 .3/4 .3 0"
    with pytest.warns(UserWarning, match="EUC_2D rounds every distance to 0"):
        ja.read(saved(tmp_path, text))


REMARKS = st.sampled_from(
    ["#", "# i j J", "#2 3 9", "# 1 0.5", "% a, b; c", '# "open', "  # bonds", "#####", "%1 2", ""]
)


def with_comments(draw, lines):
    """The lines, with comments above, below and after any of them."""
    noisy = []
    for line in lines:
        noisy += draw(st.lists(REMARKS, max_size=2))
        noisy.append(line + draw(st.sampled_from(["", "", " # 4 5", "\t# a,b", " % note"])))
    return "\n".join(noisy + draw(st.lists(REMARKS, max_size=2)))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_comments_change_nothing_in_any_format(tmp_path, sample):
    @settings(max_examples=15, phases=[Phase.generate])
    @given(st.data())
    def check(data):
        text = with_comments(data.draw, sample.text.splitlines())
        model = ja.read(written(tmp_path, sample.name, text), **sample.options)
        assert_means(model, sample.objective, sample.maximized)

    check()


def test_comments_columns_and_blocks_anywhere_give_the_clean_model(tmp_path):
    weights = st.integers(-20, 20).map(lambda halves: halves / 2 + 0.25)

    @settings(max_examples=150, phases=[Phase.generate])
    @given(st.data())
    def check(data):
        draw = data.draw
        first, size = draw(st.integers(0, 1)), draw(st.integers(5, 7))
        sites = range(first, first + size)
        pairs = draw(st.sets(st.sampled_from(list(itertools.combinations(sites, 2)))))
        bonds = [(i, j, draw(weights)) for i, j in sorted({*pairs, *itertools.pairwise(sites)})]
        fields = [(i, i, draw(weights)) for i in sorted(draw(st.sets(st.sampled_from(sites))))]
        problem = draw(st.sampled_from(["ising", "csv:qubo", "maxcut"]))
        clean = ja.read(written(tmp_path, "clean", rows(fields + bonds)), problem)

        separator = draw(st.sampled_from([" ", "\t", ",", ";"]))
        order, has_header = [0, 1, 2], draw(st.booleans())
        if has_header:
            order = draw(st.permutations(order + [3, 4] * draw(st.booleans())))
        if separator != " ":
            order.insert(draw(st.integers(0, len(order))), 5)

        def line(*cells):
            return separator.join(str([*cells, ""][at]) for at in order)

        blocks = [[line(*row, 7, "kind") for row in block] for block in (bonds, fields)]
        if not has_header and problem != "maxcut" and order[0] == 0 and draw(st.booleans()):
            blocks[1] = [f"{i}{separator}{h}" for i, _, h in fields]
        blocks = [blocks[0][:2], blocks[0][2:], blocks[1]]
        lines = [line("i", "j", "J", "id", "type")] * has_header
        lines += itertools.chain.from_iterable(draw(st.permutations(blocks)))
        lines[:0] = [f"{size}{separator}{len(bonds + fields)}"] * draw(st.booleans())
        note(text := with_comments(draw, lines))
        model = ja.read(written(tmp_path, "noisy", text), problem)
        assert model.labels == clean.labels == sites
        assert np.array_equal(objectives(model), objectives(clean))

    check()
