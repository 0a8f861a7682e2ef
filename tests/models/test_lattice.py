import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxanneal as ja
from tests.support import REFERENCE, all_states, gibbs_mean


@given(
    st.lists(st.tuples(st.integers(1, 5), st.booleans()), min_size=1, max_size=4), st.integers(0, 9)
)
def test_energy_and_colours_follow_the_definition(axes, seed):
    shape, periodic = zip(*axes, strict=True)
    rng = np.random.default_rng(seed)
    coupling, field = rng.normal(size=(len(shape), *shape)), rng.normal(size=shape)
    model, spins = ja.lattice(shape, coupling, field, periodic), rng.choice([-1, 1], shape)
    expected = -(field * spins).sum()
    for axis, wraps in enumerate(periodic):
        bonds = coupling[axis] * spins * np.roll(spins, -1, axis)
        expected -= (bonds if wraps else np.delete(bonds, -1, axis)).sum()
    assert model.energy(spins) == pytest.approx(expected)
    if hasattr(model, "pairs"):
        assert (model.colours[model.pairs[:, 0]] != model.colours[model.pairs[:, 1]]).all()
        assert model.colours.max() <= 1 + any(s % 2 and wraps for s, wraps in axes)


def test_small_tori_have_the_enumerated_energy():
    table = REFERENCE["lattices"]
    for name, shape in [("3x3", (3, 3)), ("4x4", (4, 4))]:
        model = ja.lattice(shape)
        assert model.colours.max() + 1 == table[name]["colours"]
        energy = gibbs_mean(model, table["beta"][2], model.energy) / model.num_sites
        assert energy == pytest.approx(table[name]["energy"][2], rel=1e-9)
    assert all_states(ja.lattice((2, 3))).shape == (64, 2, 3)


def test_a_uniform_lattice_lists_no_edges_and_equals_the_one_that_does():
    assert ja.constants(ja.lattice((32768, 32768))).gamma0 == 1 / (8 * 2**30)
    model = ja.lattice((2, 64), 0.5, -0.25)
    spins = np.random.default_rng(0).choice([-1, 1], (5, 2, 64))
    np.testing.assert_allclose(model.energy(spins), model.quadratic.energy(spins))
    assert model.order == model.quadratic.order
    assert model.largest_change() == model.quadratic.largest_change()


def test_an_open_axis_may_leave_out_its_last_layer():
    model = ja.lattice((2, 3), [np.full((1, 3), 2.0), 1.0], periodic=False)
    assert model.energy(np.ones((2, 3))) == -10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (4, 0)}, "each side in shape must be at least 1"),
        ({"shape": ()}, "at least one side"),
        ({"shape": (10**6, 10**6)}, "limit"),
        ({"shape": (30_001, 30_001)}, "limit"),
        ({"shape": (4, 4), "coupling": np.ones((4, 4))}, "one entry per axis"),
        ({"shape": (4, 4), "coupling": np.ones((2, 3, 4))}, r"coupling\[0\]"),
        ({"shape": (4, 4), "field": np.ones(4)}, "field must be a number or have shape"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        ja.lattice(**arguments)
