"""Dataclasses as pytrees, and work on batches of pytrees."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import jax
import numpy as np
from jax.typing import ArrayLike

PyTree: TypeAlias = Any  # a nest of arrays, whose form depends on the model or the layout
Array: TypeAlias = np.ndarray | jax.Array  # NumPy's on the host, and traced in a compiled program
T = TypeVar("T", bound=type)

STATIC = {"static": True}  # marks a field as part of the compiled program, not an input to it


def pytree(cls: T) -> T:
    """Register a dataclass, whose fields are leaves unless their metadata is `STATIC`.

    `jax.tree_util.register_dataclass` takes any two classes with as many fields for the same, so
    `jit` would hand one of them the program that it compiled for the other.
    """
    fields = [field for field in dataclasses.fields(cls) if field.init]
    static = [field.name for field in fields if field.metadata.get("static")]
    dynamic = [field.name for field in fields if field.name not in static]
    names = dynamic + static

    def flatten(node: object) -> tuple[list[PyTree], tuple]:
        return [getattr(node, n) for n in dynamic], tuple(getattr(node, n) for n in static)

    def unflatten(fixed: tuple, leaves: Iterable[PyTree]) -> object:
        return cls(**dict(zip(names, (*leaves, *fixed), strict=True)))

    jax.tree_util.register_pytree_node(cls, flatten, unflatten)
    return cls


class Structure:
    """What `jit` compiles in, and compares. It keeps whatever is derived from it alone."""

    def __init__(self, parts: dict[str, object]) -> None:
        self.parts = parts
        self.derived: dict[str, np.ndarray] = {}

    def __hash__(self) -> int:
        return hash(tuple(self.parts))

    def __eq__(self, other: object) -> bool:
        try:
            return isinstance(other, Structure) and all(
                map(_are_equal, self.parts.values(), other.parts.values())
            )
        except (TypeError, ValueError):  # labels need not be comparable: `np.int64(3) == (0, 1)`
            return False


def _are_equal(one: object, other: object) -> bool:
    if isinstance(one, tuple) and isinstance(other, tuple) and one and hasattr(one[0], "shape"):
        return len(one) == len(other) and all(map(_are_equal, one, other))
    if isinstance(one, np.ndarray):
        return one is other or np.array_equal(one, np.asarray(other))
    return one is other or bool(one == other)


class Weighted:
    """A pytree of a fixed structure, and of weights that can be traced and stacked."""

    _WEIGHTS: ClassVar[tuple[str, ...]]
    _STRUCTURE: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    @cached_property
    def structure(self) -> Structure:
        return Structure({name: getattr(self, name) for name in self._STRUCTURE})

    def _flatten(self) -> tuple[list[PyTree], Structure]:
        return [getattr(self, name) for name in self._WEIGHTS], self.structure

    @classmethod
    def _unflatten(cls, structure: Structure, weights: Iterable[PyTree]) -> Self:
        made = object.__new__(cls)
        vars(made).update(zip(cls._WEIGHTS, weights, strict=True), **structure.parts)
        vars(made)["structure"] = structure
        return made


def take(batch: PyTree, index: ArrayLike | slice | Sequence | None) -> PyTree:
    """The same entries of each array."""
    return jax.tree.map(lambda leaf: leaf[index], batch)


def join(*batches: PyTree, axis: int = 0) -> PyTree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *batches)


def move_axis(batch: PyTree, source: int, destination: int) -> PyTree:
    return jax.tree.map(lambda x: _moved(x, source, destination), batch)


def _moved(array: Array, source: int, destination: int) -> Array:
    return (np if isinstance(array, np.ndarray) else jax.numpy).moveaxis(array, source, destination)


def size_of(tree: PyTree) -> int:
    """How many numbers it holds."""
    return sum(leaf.size for leaf in jax.tree.leaves(tree))
