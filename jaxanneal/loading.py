"""`load`, and the only classes that a stored file can ask for."""

from pkgutil import resolve_name
from typing import Any

from jaxanneal import storage

_CLASSES = {
    "quadratic": "jaxanneal.models.quadratic:Quadratic",
    "uniform_lattice": "jaxanneal.models.lattice:UniformLattice",
    "constants": "jaxanneal.theory.constants:Constants",
    "sweep": "jaxanneal.runs.sweep_result:SweepResult",
    "sample": "jaxanneal.runs.sample_result:SampleResult",
}


def load(path: storage.FilePath) -> Any:
    """The result that `result.save(path)` wrote. Loading runs no code from the file."""
    return storage.read(path, lambda kind: resolve_name(_CLASSES[kind]))
