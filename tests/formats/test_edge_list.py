import re

import pytest

import jaxanneal as ja
from jaxanneal.formats import read_with_report
from tests.formats.samples import TERMS, assert_means, cut, form, rows, written

EDGES = [("a", "b", 1.5), ("b", "c", -2), ("c", "a", 1234.5)]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,1.5\nb,c,-2\nc,a,1234.5",
        "a;b;1,5\nb;c;-2\nc;a;1.234,5",
        "a\tb\t1,5\nb\tc\t−2\nc\ta\t1\u00a0234,5",
        "a b 1,5\nb  c -2,0\nc a 1234,5",
        "a | b | 1.5\nb | c | -2\nc | a | 1.2345e3",
        'a,b,"1,5"\nb,c,-2\nc,a,"1234,5"',
        '"a", "b", 1.5\nb, c ,-2\nc,a,"1,234.5"',
        "sep=;\nFrom;To;Cost\na;b;1.5\nb;c;-2\nc;a;1234.5",
        "Friends, by strength\n\nWeight,Target,Source\n1.5,b,a\n-2,c,b\n1234.5,a,c",
        "Friends;;\n;;\nFrom;To;Strength;\na;b;1,5;\n;;\nb;c;-2;\nc;a;1234,5;",
        "Ends,Ends,Data\nsource,target,weight\na,b,1.5\nb,c,-2\nsource,target,weight\nc,a,1234.5",
        ",u,v,w\n0,a,b,1.5\n1,b,c,-2\n2,c,a,1234.5",
        "Source,Target,Type,Id,Weight\na,b,plain,1,1.5\nb,c,,2,-2\nc,a,plain,3,1234.5",
        "Title\n,source,,target,weight\n,a,,b,1.5\n,b,,c,-2\n,c,,a,1234.5",
        "a,b,1.5\nb,a,1.5\nb,c,-2\nc,b,-2\nc,a,1234.5\na,c,1234.5",
    ],
)
def test_spreadsheets_give_the_same_graph(tmp_path, text):
    model = ja.read(written(tmp_path, "g.csv", text))
    assert model.labels == ("a", "b", "c")
    assert_means(model, lambda x: cut(x, EDGES), True)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("10,2\n2,7\n", (2, 7, 10)),
        ("# FromNodeId\tToNodeId\n1.0\t2.0\n2.000e+00\t3\n", range(1, 4)),
        ("from,to,note\n007,8,fine\n8,9,good\n", ("007", "8", "9")),
        ("u,v\nZoe\u0308,x\nZoë,NA\n", ("Zoë", "x", "NA")),
        ('"Li; Dan, Jr",x\nx,y\n', ("Li; Dan, Jr", "x", "y")),
    ],
)
def test_nodes_keep_their_names(tmp_path, text, labels):
    model, report = read_with_report(written(tmp_path, "g.csv", text))
    assert model.labels == labels
    assert model.weights.tolist() == [1, 1]
    assert "every weight 1" in report


@pytest.mark.parametrize("row", ["{};{};{},0", "{};;{};{}"])
def test_a_long_list_keeps_each_row(tmp_path, row):
    edges = [(f"n{i}", f"n{i * 7 % 4999}", i % 5) for i in range(1, 4999)]
    text = "Title\n" + rows([("from", "to", "weight")], row.replace(",0", "")) + rows(edges, row)
    for ending in ("", "\n;;\n"):
        model = ja.read(written(tmp_path, "g.csv", text + ending))
        assert_means(model, lambda x: cut(x, edges), True)
    with pytest.raises(ValueError, match="line 5002: the weight 'x"):
        ja.read(written(tmp_path, "g.csv", text + "\n" + row.format("a", "b", "x")))


def test_the_format_says_what_the_rows_stand_for(tmp_path):
    path = written(tmp_path, "terms.txt", rows(TERMS))
    assert_means(ja.read(path, "csv:qubo"), lambda x: form(x, off_diagonal=1), False)
    ising = lambda s: sum(w * s[i] * (1 if i == j else s[j]) for i, j, w in TERMS)  # noqa: E731
    assert_means(ja.read(path, "csv:ising"), ising, False)
    tour = ja.read(written(tmp_path, "g.csv", rows(EDGES, "{},{},{}")), "tour")
    assert_means(tour, lambda route: 1234, False)
    assert ja.read(written(tmp_path, "g.csv", "a,A\nA,b\n"), "csv").labels == ("a", "A", "b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b;2\nb;c;1,234\n", "line 2: the weight '1,234' could be 1234 or 1.234"),
        ("a;b;1.234\n", "line 1: the weight '1.234' could be 1.234 or 1234"),
        ("a;b;1,5\nb;c;2.5\n", "line 2: the weight '2.5' has another decimal mark"),
        ("a,b,1\nb,c,2\nc,d,1,5\n", "line 3: expected 3 cells, found 4"),
        ("a,b,1,5\nb,c,2,5\n", "line 1: 4 columns are no square matrix"),
        ("a,b\nb,c,2\nc,d,3\n", "line 1: expected 3 cells, found 2"),
        ("a,b,n/a\nc,d,2\n", "line 1: the weight 'n/a' is not a finite number"),
        ("a,b,1\nc,d,1_0\n", "line 2: the weight '1_0' is not a finite number"),
        ("a,b,one\nb,c,2\n", "line 1: nothing says which of ['a', 'b', 'one'] are the nodes"),
        ("left,right\na,b\nb,c\n", "line 1: ['left', 'right'] could be a header or an edge"),
        ("u,v\nv,w\n", "line 1: ['u', 'v'] could be a header or an edge"),
        ("from,to,x,y\na,b,1,2\n", "line 2: nothing says what the numbers in column 'x' are"),
        ("city,lat,lon\nOslo,59.9,10.7\n", "line 1: these are places, not edges"),
        ("a,b,1\n\nTotal,,1\n", "line 3: a node is missing"),
        ("1,2\n2,NaN\n", "line 2: a node is missing, found 'NaN'"),
        ("Ada,b\nb,ADA\n", "line 2: 'Ada' and 'ADA' could be one node or two"),
        ("a,b,1\nb,b,2\n", "choose with --format (format=) qubo, ising or maxcut"),
        ('a,b,1\n"b,c,2\n', "line 2: a quote is out of place"),
        ("a,b\nb,Zoë\n".encode("latin-1"), "line 2: this is not UTF-8"),
        ("source,target\na,b\nsource,target\nb,c\n", "could be a header or an edge"),
        ("source,target\n", "there is a header, but no edge"),
    ],
)
def test_doubt_is_never_settled_silently(tmp_path, content, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        ja.read(written(tmp_path, "g.csv", content))
