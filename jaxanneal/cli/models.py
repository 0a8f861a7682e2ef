"""The MODEL argument: a file, or the name of a built-in model."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import jaxanneal as ja

if TYPE_CHECKING:
    from jaxanneal.models.base import Model

ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A file, or a built-in: lattice:64x64, ring:4.")
]


def load_model(name: str) -> "Model":
    """The model that `name` stands for. A file of that name comes first."""
    kind, _, sides = name.lower().partition(":")
    if Path(name).exists() or kind not in ("lattice", "ring"):
        return ja.read(name)
    if not re.fullmatch(r"\d+([x×]\d+)*" if kind == "lattice" else r"\d+", sides):
        raise ValueError(f"cannot read the size in {name!r}: write lattice:64x64 or ring:4")
    return ja.lattice([int(side) for side in re.split("[x×]", sides)])
