from dataclasses import dataclass

import jax
import numpy as np

import jaxanneal as ja
from jaxanneal._core.pytrees import pytree
from tests.support import ROOT


def test_classes_with_like_fields_get_their_own_programs():
    @pytree
    @dataclass
    class Double:
        x: int
        factor = 2

    @pytree
    @dataclass
    class Triple:
        x: int
        factor = 3

    scaled = jax.jit(lambda node: node.factor * node.x)
    assert jax.tree.structure(Double(1)) != jax.tree.structure(Triple(1))
    assert (scaled(Double(1)), scaled(Triple(1))) == (2, 3)


def test_no_class_is_registered_the_unsafe_way():
    sources = (ROOT / "jaxanneal").rglob("*.py")
    assert [path.name for path in sources if "register_dataclass" in path.read_text("utf-8")] == [
        "pytrees.py"
    ]


def test_models_whose_labels_cannot_be_compared_share_a_jit():
    energy = jax.jit(lambda model: model.energy([1, 1]))
    for pair in [(np.int64(3), np.int64(7)), ((0, 1), (1, 1)), (np.float64(0.5), "a")]:
        assert energy(ja.ising(None, {pair: 2})) == 2
