"""A damaged file gives a model or a ValueError, quickly and in little room."""

import io
import re
import time
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal._core import limits
from tests.formats.samples import SAMPLES, random_states, written

GRAPH = np.array([[0, 1.5, 2], [1.5, 0, -3], [2, -3, 0]])
SCRAPS = [
    *(b"", b"\n", b" ", b"-", b"0", b"9", b",", b";", b'"', b"#", b"%", b":", b"\0", b"\xff", b"e"),
    *(b"nan", b"1e308", b"-1e999", b"99999", b"9" * 12, b"9" * 5000, b"EOF", "²\u2028".encode()),
]
EDITS = st.tuples(
    st.sampled_from(["insert", "overwrite", "number", "cut", "drop line", "repeat line"]),
    st.integers(0, 999),
    st.sampled_from(SCRAPS) | st.binary(max_size=3),
)


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


FILES = [(sample.name, sample.text.encode(), sample.options) for sample in SAMPLES] + [
    ("m.npy", saved(lambda file: np.save(file, GRAPH)), {}),
    ("m.npz", saved(lambda file: np.savez_compressed(file, h=GRAPH[0], J=GRAPH)), {}),
    ("s.npz", saved(lambda file: scipy.sparse.save_npz(file, scipy.sparse.csr_array(GRAPH))), {}),
    ("a.mtx", b"%%MatrixMarket matrix array real symmetric\n3 3\n0\n1\n2\n0\n3\n0\n", {}),
    ("t.csv", b"Trips\nfrom;to;length\na;b;1,5\nb;c;2\na;c;3\n", {"format": "tour"}),
]


def damaged(content, kind, place, scrap):
    at, lines = place % (len(content) + 1), content.splitlines(keepends=True) or [b""]
    line = place % len(lines)
    if kind == "number" and (numbers := list(re.finditer(rb"\d+", content))):
        start, end = numbers[place % len(numbers)].span()
        return content[:start] + scrap + content[end:]
    if kind.endswith("line"):
        return b"".join(lines[:line] + [lines[line]] * 2 * (kind[0] == "r") + lines[line + 1 :])
    if kind == "cut":
        return content[:at]
    return content[:at] + scrap + content[at + len(scrap) * (kind == "overwrite") :]


def read_within_caps(path, **options):
    tracemalloc.start()
    start = time.process_time()
    try:
        return ja.read(path, **options)
    except ValueError as error:
        message = str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert time.process_time() - start < 10
        assert peak < 2**24 + 100 * path.stat().st_size
    assert message.startswith(str(path))
    assert message.isprintable()
    assert len(message) < 1000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "content", "options"), FILES, ids=[file[0] for file in FILES])
def test_damaged_files(tmp_path, monkeypatch, name, content, options):
    # A sound header may claim any number of nodes up to the limit, and each node takes room.
    monkeypatch.setattr(limits, "SITES", 10**5)
    ja.read(written(tmp_path, name, content), **options)

    @settings(max_examples=100)
    @given(st.lists(EDITS, min_size=1, max_size=3))
    def check(edits):
        changed = content
        for edit in edits:
            changed = damaged(changed, *edit)
        model = read_within_caps(written(tmp_path, name, changed), **options)
        if model is not None and 0 < len(model.labels) < 100:
            assert np.isfinite(model.objective(next(random_states(model))[0]))

    check()


@pytest.mark.parametrize("sample", [s for s in SAMPLES if s.name != "g.csv"], ids=lambda s: s.name)
def test_a_lost_last_line_never_goes_unnoticed(tmp_path, sample):
    lines = sample.text.removesuffix("EOF\n").splitlines(keepends=True)
    for kept in range(len(lines)):
        path = written(tmp_path, sample.name, "".join(lines[:kept]))
        assert read_within_caps(path, **sample.options) is None


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["", ".csv", ".tsp", ".col", ".mtx"])
@pytest.mark.parametrize("filler", ["\n", " ", "1", "1 ", '"', ",", "#\n"])
def test_long_runs_of_one_thing(tmp_path, suffix, filler):
    path = written(tmp_path, "file" + suffix, filler * 30_000 + "!")
    assert read_within_caps(path, colors=2 if suffix == ".col" else None) is None


@pytest.mark.parametrize(
    "text",
    [
        "100000000 1000000000\n1 2 1\n",
        "%%MatrixMarket matrix coordinate real general\n100000000 100000000 1000000000\n",
        "DIMENSION: 100000000\nEDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n1 2 3\n",
        "DIMENSION: 30000\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\n"
        "EDGE_WEIGHT_SECTION\n1\n",
        "p edge 100000000 1000000000\ne 1 2\n",
    ],
)
def test_an_empty_promise_takes_no_room(tmp_path, text):
    path = written(tmp_path, "file", text)
    assert read_within_caps(path, colors=2 if text.startswith("p") else None) is None
