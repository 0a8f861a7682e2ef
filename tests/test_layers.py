"""Imports point down the layers, form no cycle, and never reach for private names."""

import ast
import graphlib

import pytest

from tests.support import ROOT

# A place imports only from those after it.
LAYERS = {
    "faces": ["__main__", "cli", "__init__", "storage", "dimod"],
    "jobs": ["network", "solver", "runs", "exact", "theory"],
    "output": ["results"],
    "host": ["driver"],
    "pure": ["mcmc", "estimators"],
    "step": ["schedules", "kernels"],
    "data": ["formats", "models"],
    "tools": ["_core"],
}
PLACES = [place for layer in LAYERS.values() for place in layer]
PACKAGE = ROOT / "jaxanneal"
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
}


def imported_names(source, module):
    """Every name in the package that `source` imports, also inside functions and for types."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = ["jaxanneal", *module.split(".")][: -node.level] if node.level else []
            origin = ".".join(filter(None, [*above, node.module]))
            names = [f"{origin}.{alias.name}" for alias in node.names]
        yield from (name.split(".")[1:] for name in names if name.split(".")[0] == "jaxanneal")


def wrong_imports(source, module):
    allowed = PLACES[PLACES.index(module.split(".")[0]) :]
    return [
        parts
        for parts in imported_names(source, module)
        # `jaxanneal` itself, and each public name in it, belongs to `__init__.py`.
        if (parts[0] if parts and parts[0] in PLACES else "__init__") not in allowed
        or any(part.startswith("_") for part in parts[1:])
    ]


def check_for_cycles(sources):
    def module_of(parts):
        names = [
            ".".join([*parts[:k], *end]) for k in range(9, -1, -1) for end in ([], ["__init__"])
        ]
        return next(name for name in names if name in sources)

    graph = {
        name: set(map(module_of, imported_names(x, name))) - {name} for name, x in sources.items()
    }
    graphlib.TopologicalSorter(graph).prepare()


def test_each_part_of_the_package_has_one_place():
    assert sorted(PLACES) == sorted({name.split(".")[0] for name in SOURCES})


def test_imports_point_down():
    found = {name: wrong_imports(source, name) for name, source in SOURCES.items()}
    assert not {name: wrong for name, wrong in found.items() if wrong}


def test_imports_form_no_cycle():
    check_for_cycles(SOURCES)
    with pytest.raises(graphlib.CycleError):
        check_for_cycles(SOURCES | {"models.base": "from jaxanneal.models.custom import Custom"})


def test_the_device_is_decided_in_one_place():
    asking = [name for name, x in SOURCES.items() if "default_backend" in x or "jax.devices(" in x]
    assert asking == ["_core.target"]


@pytest.mark.parametrize(
    "source",
    [
        "from jaxanneal.mcmc.observables import Observable",
        "from jaxanneal import models, schedules",
        "from jaxanneal import solve",
        "import jaxanneal as ja",
        "def late():\n    import jaxanneal.runs.sweep",
        "from ..driver import chunks",
        "from jaxanneal.kernels.local.terms import _UNROLLED_SLOTS",
        "from .transitions import _MOST_CLASSES",
    ],
)
def test_a_wrong_import_is_found(source):
    assert len(wrong_imports(source, "kernels.new")) == 1
