import numpy as np
import pytest

import jaxanneal as ja

pd = pytest.importorskip("pandas")


@pytest.mark.parametrize("J", [{(0, 1): 1}, {(0, 1, 1): 1}, np.triu(np.ones((2, 2)), 1)])
def test_fields_follow_the_index_of_a_series(J):
    fields = {1: 1.0, 0: -2.0}
    assert ja.ising(pd.Series(fields), J).energy([1, -1]) == ja.ising(fields, J).energy([1, -1])


def test_potts_fields_follow_the_index_of_a_frame():
    model = ja.potts({(0, 1): 1}, 2, pd.DataFrame([[0, 10], [0, 100]], index=[1, 0]))
    assert model.energy([1, 0]) == 100


@pytest.mark.parametrize(("u", "v"), ["ab", (0, 1), (1, 0), (7, 3)])
def test_columns_are_matched_to_rows(u, v):
    model = ja.qubo(pd.DataFrame([[1, 2], [4, 8]], index=[u, v], columns=[v, u]))
    assert model.labels == ja.qubo({(u, v): 1}).labels
    assert [model.energy({u: x, v: y}) for x, y in [(1, 0), (0, 1), (1, 1)]] == [2, 4, 15]


def test_one_labelled_axis_is_enough():
    assert ja.maxcut(pd.DataFrame([[0, 2], [2, 0]], columns=["x", "y"])).labels == ("x", "y")
    assert ja.qubo(pd.Series({("x", "y"): 3.0, ("y", "y"): 1.0})).energy([1, 1]) == 4


def test_states_are_matched_by_label():
    model = ja.ising({"b": 1, "a": -2, "c": 0.5}, {("a", "c"): 1})
    states = pd.DataFrame([[1, -1, -1], [-1, -1, 1]], columns=["c", "a", "b"])
    assert model.energy(states).tolist() == [0.5, 3.5]
    assert model.energy(states.iloc[0]) == 0.5
    assert ja.lattice((2, 3), field=1).energy(pd.DataFrame(np.ones((2, 3)))) == -18


def test_labels_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="only one has 'b'"):
        ja.qubo(pd.DataFrame(np.eye(2), index=["a", "b"], columns=["a", "c"]))
    with pytest.raises(ValueError, match="h has the label 'a' twice"):
        ja.ising(pd.Series([1, 2], index=["a", "a"]), None)
    with pytest.raises(ValueError, match="h has the sites 0 to 1, but J names 3"):
        ja.ising([1, 2], pd.DataFrame(np.eye(2), index=[7, 3], columns=[7, 3]))
