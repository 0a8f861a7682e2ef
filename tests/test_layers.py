"""Imports point down the last table of docs/kernels.md, and never at private names."""

import ast
import re

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "jaxanneal"
TABLE = (ROOT / "docs" / "kernels.md").read_text("utf-8").rpartition("## The package")[2]
PLACES = [
    place
    for row in re.findall(r"^\| (`.*?) \|", TABLE, re.M)
    for place in re.findall(r"`(\w+)(?:/|\.py)`", row)
]


def imported_names(source, package):
    """Every dotted name that `source`, a module of `package`, imports, also inside functions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            module = ".".join(filter(None, [*above, node.module]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def wrong_imports(source, path):
    """The imports that `source` may not make at `path`, which is relative to the package."""
    *folders, file = path.removesuffix(".py").split("/")
    allowed = PLACES[PLACES.index(folders[0] if folders else file) :]
    wrong = []
    for name in imported_names(source, ("jaxanneal", *folders)):
        top, *inside = name.split(".")
        # `jaxanneal` itself, and each public name in it, belongs to `__init__.py`.
        place = inside[0] if inside and inside[0] in PLACES else "__init__"
        if top == "jaxanneal" and (place not in allowed or any(x[0] == "_" for x in inside)):
            wrong.append(name)
    return wrong


MODULES = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}


def test_the_table_lists_each_part_of_the_package_once():
    assert sorted(PLACES) == sorted({re.split(r"[/.]", name)[0] for name in MODULES})


def test_imports_point_down_the_table():
    found = {name: wrong_imports(path.read_text("utf-8"), name) for name, path in MODULES.items()}
    assert not {name: wrong for name, wrong in found.items() if wrong}


@pytest.mark.parametrize(
    "source",
    [
        "from jaxanneal.mcmc.observables import Observable",
        "from jaxanneal import checks, chain",
        "from jaxanneal import solve",
        "import jaxanneal as ja",
        "def late():\n    import jaxanneal.runs.sweep",
        "from ..driver import loop",
        "from jaxanneal.kernels.local.terms import _UNROLLED_SLOTS",
        "from .best import _MOST_COPIED",
    ],
)
def test_a_wrong_import_is_found(source):
    assert len(wrong_imports(source, "kernels/new.py")) == 1
