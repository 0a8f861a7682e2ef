"""Dataclasses as pytrees."""

import dataclasses
from typing import Any, TypeVar

import jax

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

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(node, n) for n in dynamic], tuple(getattr(node, n) for n in static)

    def unflatten(fixed: tuple[Any, ...], leaves: Any) -> Any:
        return cls(**dict(zip(names, (*leaves, *fixed), strict=True)))

    jax.tree_util.register_pytree_node(cls, flatten, unflatten)
    return cls
