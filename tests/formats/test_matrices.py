import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import jaxanneal as ja
from tests.formats.samples import assert_means, written

SQUARE = np.random.default_rng(0).integers(-60, 60, (5, 5))
UPPER = np.triu(SQUARE, 1)
GRAPH = UPPER + UPPER.T


def vector(x):
    return np.array(list(x.values()))


def cut(x):
    return UPPER[vector(x)[:, None] != vector(x)].sum()


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_as_scipy_writes_it(tmp_path, layout, symmetry):
    path = tmp_path / "m.mtx"
    scipy.io.mmwrite(path, layout(GRAPH), symmetry=symmetry)
    assert_means(ja.read(path), cut, True)
    assert ja.read(path).labels == range(1, 6)
    assert np.array_equal(ja.read(path, "tour").distances, GRAPH)
    matrix = SQUARE / 4 if symmetry == "general" else (SQUARE + SQUARE.T) / 4
    scipy.io.mmwrite(path, layout(matrix), symmetry=symmetry)
    assert_means(ja.read(path, "qubo"), lambda x: vector(x) @ matrix @ vector(x), False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real general\n3 3 1\n1 2 3,5\n", "line 3: '3,5' is not a number"),
        ("coordinate pattern general\n3 3 1\n1 2 3.5 ", "line 3: expected `i j`"),
        ("coordinate real general\n3 4 0\n", "line 2: the matrix must be square"),
        ("coordinate complex general\n3 3 0\n", "line 1: expected a real, integer or pattern"),
        ("coordinate real skew-symmetric\n3 3 0\n", "line 1: expected a general or symmetric"),
        ("coordinate real general\n2 2 2\n1 2 3\n2 1 4\n", "entry (1, 2) is 3 and entry (2, 1)"),
        ("coordinate real general\n2 2 1\n1 1 3\n", "--format (format=) qubo, ising or maxcut"),
        ("array real general\n99999 99999\n1\n", "line 3: the header promises 9,999,800,001"),
        ("array real general\n1 1\n0\n2\n", "line 4: the header promises 1 number, but more"),
    ],
)
def test_bad_matrix_market_files(tmp_path, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        ja.read(written(tmp_path, "m.mtx", "%%MatrixMarket matrix " + text))


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, GRAPH.astype(np.int8)),
        lambda file: np.save(file, np.asfortranarray(UPPER, ">f4")),
        lambda file: np.savez_compressed(file, J=GRAPH, seed=3),
        *(
            lambda file, kind=kind: scipy.sparse.save_npz(
                file, scipy.sparse.coo_array(GRAPH).asformat(kind)
            )
            for kind in ("csr", "csc", "coo", "bsr", "dia")
        ),
    ],
)
def test_a_numpy_matrix_is_a_graph(tmp_path, save):
    with open(tmp_path / "unnamed", "wb") as file:
        save(file)
    assert_means(ja.read(tmp_path / "unnamed"), cut, True)


def test_names_of_arrays_tell_the_problem(tmp_path):
    path = tmp_path / "m.npz"
    np.savez(path, Q=SQUARE)
    assert_means(ja.read(path), lambda x: vector(x) @ SQUARE @ vector(x), False)
    np.savez(path, h=SQUARE[0], J=UPPER)
    assert_means(ja.read(path), lambda s: (SQUARE[0] + vector(s) @ UPPER) @ vector(s), False)
    np.savez(path, first=SQUARE, second=GRAPH)
    assert_means(ja.read(path, instance=2), cut, True)
    assert np.array_equal(ja.read(path, "tour", instance=2).distances, GRAPH)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": GRAPH, "b": GRAPH}, "2 instances ['a', 'b']: choose one"),
        ({"a": SQUARE}, "--format (format=) qubo or ising"),
        ({"a": SQUARE - np.diag(np.diag(SQUARE))}, "symmetric or triangular"),
        ({"a": GRAPH[:3]}, "expected a square matrix"),
        ({"a": GRAPH[0]}, "expected a square matrix"),
        ({"Q": GRAPH, "e0": 3}, "nothing says what the arrays ['e0']"),
        ({"a": GRAPH * 1j}, "real numbers"),
        ({"a": GRAPH * np.nan}, "a[0, 0] must be finite"),
        ({"a": GRAPH.astype(object)}, "only pickle could read"),
        ({"h": [1], "J": GRAPH}, "h has the shape (1,)"),
        ({"format": "coo", "shape": [10**12] * 2, "data": []}, "above the limit"),
        (
            {"format": "csr", "shape": [2, 2], "data": [1], "indices": [0], "indptr": [0, 999, 0]},
            "indptr must",
        ),
    ],
)
def test_bad_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "m.npz", **arrays)
    with pytest.raises(ValueError, match=re.escape(message)):
        ja.read(tmp_path / "m.npz")


def test_a_header_cannot_claim_more_than_the_file_holds(tmp_path):
    with open(tmp_path / "m.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="needs 8,000,000,000,000 bytes, but 0 follow"):
        ja.read(tmp_path / "m.npy")
