import itertools

import dimod
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxanneal.formats.bqm import from_bqm, is_bqm

LABELS = st.sampled_from([0, 1, 5, -3, "a", "b", ("x", 0), frozenset({1})])
BIASES = st.integers(-40, 40).map(lambda quarters: quarters / 4)


@given(
    st.dictionaries(LABELS, BIASES, max_size=4),
    st.dictionaries(st.tuples(LABELS, LABELS).filter(lambda p: p[0] != p[1]), BIASES, max_size=8),
    BIASES,
    st.sampled_from(["SPIN", "BINARY"]),
    st.sampled_from([np.float32, np.float64, object]),
    st.sampled_from([None, "spin", "binary"]),
)
def test_every_state_keeps_its_energy(linear, quadratic, offset, vartype, dtype, view):
    bqm = dimod.BQM(linear, quadratic, offset, vartype, dtype=dtype)
    bqm = getattr(bqm, view) if view else bqm
    model = from_bqm(bqm)
    assert set(model.labels) == set(bqm.variables)
    assert set(model.values) == bqm.vartype.value
    states = np.array(list(itertools.product(model.values, repeat=len(bqm))), np.int8)
    expected = [bqm.energy(dict(zip(model.labels, state, strict=True))) for state in states[:40]]
    np.testing.assert_array_equal(model.energy(states[:40]), expected)
    assert model.pairs.tolist() == sorted(sorted(pair) for pair in model.pairs.tolist())


def test_integer_labels_are_sorted_and_others_keep_their_order():
    assert from_bqm(dimod.BQM({2: 1, 0: 2, 1: 3}, {}, 0, "SPIN")).labels == range(3)
    assert from_bqm(dimod.BQM({"b": 1, "a": 2}, {}, 0, "SPIN")).labels == ("b", "a")


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_term_that_is_not_finite_is_named(bad):
    for terms, message in [
        (({"p": 1, "q": bad}, {}, 0), "bias of 'q' must be finite"),
        (({0: 1}, {(0, 1): bad, (1, 2): 1}, 0), r"bias of \(0, 1\) must be finite"),
        (({0: 1}, {}, bad), "offset must be finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_bqm(dimod.BQM(*terms, "SPIN"))


def test_other_objects_are_refused():
    assert not is_bqm({(0, 1): 1})
    with pytest.raises(TypeError, match="got ConstrainedQuadraticModel"):
        from_bqm(dimod.ConstrainedQuadraticModel())
