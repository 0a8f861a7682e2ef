"""The names that people give to the columns of a list of edges, in files and in data frames."""

import re
from collections.abc import Iterable

ROLES = ("source", "target", "weight")
UNUSED = "_"

_END_NAMES = [
    *(("source", "target"), ("source", "destination"), ("src", "dst"), ("from", "to")),
    *(("origin", "destination"), ("node1", "node2"), ("nodea", "nodeb"), ("vertex1", "vertex2")),
    *(("fromnodeid", "tonodeid"), ("start", "end"), ("tail", "head"), ("row", "col")),
    *(("row", "column"), ("u", "v"), ("i", "j")),
]
WEIGHT_NAMES = {
    *("weight", "weights", "w", "wij", "j", "jij", "q", "qij", "value", "cost", "distance"),
    *("coupling", "bias", "length", "strength", "coefficient"),
}
_IDENTIFIERS = {"id", "index", "key"}  # NetworkX tells parallel edges apart by `key`


def bare(name: object) -> str:
    """A name without its case and punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower())


def roles_of(header: Iterable[object]) -> list[str | None]:
    """For each column one of `ROLES`, `UNUSED` if it numbers the rows, or None if it is unknown."""
    written = [str(name).strip() for name in header]
    # Beside `j`, a node, `J` is the coupling.
    names = ["jij" if name == "J" and "j" in written else bare(name) for name in written]
    roles: list[str | None] = [UNUSED if name in _IDENTIFIERS else None for name in names]
    if names[:1] in ([""], ["unnamed0"]):  # the index of a data frame
        roles[0] = UNUSED
    ends = next((pair for pair in _END_NAMES if {*pair} <= {*names}), ())
    for role, name in zip(ROLES, ends, strict=False):
        roles[names.index(name)] = role
    weights = [at for at, name in enumerate(names) if name in WEIGHT_NAMES and not roles[at]]
    if len(weights) > 1:
        weights = [at for at in weights if names[at] == "weight"]
    if len(weights) == 1:
        roles[weights[0]] = "weight"
    return roles
