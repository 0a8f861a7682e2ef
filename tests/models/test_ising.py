import jax
import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jaxanneal as ja
from jaxanneal._core import digits
from jaxanneal.kernels.quadratic.tables import tables_of
from tests.support import all_states

M_FIELDS = {0: 0.5, 1: -1, 2: 0, 3: 0.25}
M_COUPLINGS = {(0, 1): 1, (1, 2): -2, (2, 3): 1.5, (0, 3): -1, (0, 2): 0.75}


def minimum(model):
    states = all_states(model)
    energies = model.energy(states)
    return states[energies.argmin()].tolist(), energies.min()


def test_energy_is_the_stated_formula():
    assert minimum(ja.ising(M_FIELDS, M_COUPLINGS)) == ([-1, 1, 1, -1], -8)


def test_the_offset_is_kept():
    model = ja.qubo({("a", "a"): 1, ("b", "b"): -2, ("a", "b"): 3}, -7.5)
    assert model.energy(all_states(model)).tolist() == [-7.5, -9.5, -6.5, -5.5]
    assert model.energy({"b": 1, "a": 0}) == -9.5


@pytest.mark.parametrize(
    "form", [np.array, np.ndarray.tolist, scipy.sparse.csr_matrix, jax.numpy.array]
)
def test_both_triangles_of_a_matrix_count(form):
    Q = np.array([[-2, 0, 0], [5, -3, 0], [-4, 1, 1]])
    for matrix in (Q, Q.T, (Q + Q.T) / 2):
        assert minimum(ja.qubo(form(matrix))) == ([1, 0, 1], -5)


def test_a_pair_given_twice_adds_up_and_a_square_is_constant():
    assert minimum(ja.ising({0: 0.5}, {(0, 1): 2, (1, 0): -3})) == ([-1, -1], -1.5)
    assert ja.ising(None, {(0, 0): 2}).energy([[1], [-1]]).tolist() == [2, 2]


def test_narrow_integers_do_not_overflow():
    model = ja.ising(None, np.array([[0, 100], [100, 0]], np.int8))
    assert model.energy(np.ones(2, np.int8)) == 200


def test_labels_of_mixed_types_keep_their_order_and_integers_are_sorted():
    p, q, r, t = "x", 7, ("x", 0), frozenset({1})
    model = ja.ising({p: 1, q: -0.5}, {(p, q): -2, (q, r): 1, (r, t): 1})
    assert tuple(model.labels) == (p, q, r, t)
    assert minimum(model) == ([-1, -1, 1, -1], -4.5)
    assert tuple(ja.ising(None, {(9, 2): 1, (-4, 2): 1}).labels) == (-4, 2, 9)


def test_energy_is_float64():
    model = ja.qubo({(0, 0): -16777217, (1, 1): -16777216, (0, 1): 4e7})
    assert model.energy(jax.numpy.array([[1, 0], [0, 1]])).tolist() == [-16777217, -16777216]


def test_maxcut_counts_each_edge_once_in_every_form():
    graph = nx.Graph([(0, 1), (1, 2, {"weight": 2.5}), (2, 2)])
    graph.add_node(3)
    matrix = nx.to_numpy_array(graph)
    forms = [graph, matrix, np.triu(matrix), scipy.sparse.csr_array(np.tril(matrix))]
    for form in [*forms, {(0, 1): 1, (2, 1): 2.5, (3, 3): 1}]:
        assert ja.maxcut(form).objective([[1, -1, 1, 1], [1, 1, -1, 1]]).tolist() == [3.5, 2.5]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_term_that_is_not_finite_is_named(bad):
    for build, name in [
        (lambda: ja.ising({0: 1}, {(0, 1): bad}), r"J\[\(0, 1\)\]"),
        (lambda: ja.ising({"q": bad}, None), r"h\['q'\]"),
        (lambda: ja.ising([0, bad], None), r"h\[1\]"),
        (lambda: ja.ising([1], None, bad), "offset"),
        (lambda: ja.qubo([[0, 0], [bad, 0]]), r"Q\[1, 0\]"),
        (lambda: ja.maxcut(nx.Graph([("a", "b", {"weight": bad})])), "'a', 'b'"),
        (lambda: ja.lattice((4, 4), bad), "coupling"),
    ]:
        with pytest.raises(ValueError, match=name + ".* must be finite"):
            build()


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: ja.ising([0, 0], {(1, 2): 1}), ValueError, "sites 0 to 1, but J names 2"),
        (lambda: ja.ising([0, 0], np.zeros((3, 3))), ValueError, "J is 3×3"),
        (lambda: ja.ising({"a": 1}, np.zeros((2, 2))), ValueError, "h names 'a'"),
        (lambda: ja.ising(None, {"ab": 1}), ValueError, "keys of J"),
        (lambda: ja.ising(None, {(0, 1): "1"}), TypeError, r"J\[\(0, 1\)\] must hold real"),
        (lambda: ja.ising(None, {(0, 1): 1j}), TypeError, "real numbers"),
        (lambda: ja.ising(None, {(0, 1): 1}, order=[0, 0]), ValueError, "lists 0 2 times"),
        (lambda: ja.ising(None, {(0, 1): 1e308, (1, 0): 1e308}), ValueError, "overflow"),
        (lambda: ja.qubo(np.zeros((2, 3))), ValueError, "square matrix"),
        (lambda: ja.qubo([[1, 2], [3]]), ValueError, "ragged"),
        (lambda: ja.qubo(scipy.sparse.coo_array((10**12, 10**12))), ValueError, "limit"),
        (lambda: ja.maxcut([[0, 1], [2, 0]]), ValueError, "symmetric or triangular"),
        (lambda: ja.qubo(np.eye(2)).energy([1, -1]), ValueError, "-1 at site 1"),
    ],
)
def test_bad_input_names_its_cause(build, error, message):
    with pytest.raises(error, match=message):
        build()


weights = st.one_of(st.integers(-300, 300), st.floats(-1e3, 1e3), st.sampled_from([0.1, 0.3, 1e8]))
terms = st.dictionaries(st.tuples(st.integers(0, 5), st.integers(0, 5)), weights, min_size=1)


@given(terms, st.booleans())
def test_colours_are_proper_and_delta_is_the_largest_single_change(terms, spins):
    model = ja.ising(None, terms) if spins else ja.qubo(terms)
    assert (model.colours[model.pairs[:, 0]] != model.colours[model.pairs[:, 1]]).all()
    assert (np.diff(model.colours[model.site_order()]) >= 0).all()
    energies = model.energy(all_states(model)).reshape((2,) * model.num_sites)
    largest = max(np.abs(np.diff(energies, axis=site)).max() for site in range(model.num_sites))
    assert ja.constants(model).delta == pytest.approx(largest, abs=1e-14 * np.abs(energies).max())


@given(terms, st.booleans(), st.sampled_from([1e-200, 1e-12, 1, 1e12, 1e200]))
def test_the_integer_tables_hold_every_energy_to_float64s_precision(terms, spins, scale):
    terms = {pair: scale * weight for pair, weight in terms.items()}
    model = ja.ising({0: scale}, terms, scale) if spins else ja.qubo(terms, scale)
    tables, states = tables_of(model), all_states(model)
    up = np.zeros((len(states), model.num_sites))
    energies = tables.units.offset + tables.units.values[0] * (
        tables.all_down @ digits.place_values(len(tables.all_down))
    )
    for row, site in enumerate(tables.graph.sites):
        groups = slice(*tables.graph.starts[row : row + 2])
        for unit, limb, biases in zip(
            tables.units.values, tables.weights, tables.biases, strict=True
        ):
            field = (
                biases[row]
                + (1 + spins) * up[:, tables.graph.others[groups].ravel()] @ limb[groups].ravel()
            )
            assert np.abs(field).max() < 2**30
            energies = energies + unit * field * (states[:, site] > 0)
        up[:, row] = states[:, site] > 0
    size = scale + sum(map(abs, terms.values()))
    np.testing.assert_allclose(energies, model.energy(states), rtol=0, atol=1e-14 * size)


def test_a_pinned_order_is_kept_and_a_bipartite_graph_gets_two_colours():
    ring = dict.fromkeys(map(tuple, ["ab", "bc", "cd", "da"]), -1)
    assert ja.ising(None, ring).order == tuple("acbd")
    assert ja.ising(None, ring, order="dcab").order == tuple("dcab")
    assert ja.ising(None, ring, order="dcab").colours.tolist() == [1, 2, 1, 0]


def test_tables_are_linear_in_the_edges_of_a_graph_with_a_hub():
    size = 50_000
    star = scipy.sparse.coo_array(
        (np.ones(size - 1), (np.zeros(size - 1), np.arange(1, size))), (size, size)
    )
    model = ja.ising(None, star)
    assert sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(tables_of(model))) < 50 * size


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_every_sparse_format_reads_as_the_dense_matrix(kind, form):
    dense = np.array([[0, 2, 0], [2, 0, 0], [0, 0, 0.0]])
    for build in (ja.qubo, ja.maxcut, lambda J: ja.ising(None, J), lambda J: ja.potts(J, 3)):
        model = build(kind(dense).asformat(form))
        assert (model.num_sites, model.weights.tolist()) == (3, build(dense).weights.tolist())
