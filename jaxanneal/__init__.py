"""Simulated annealing on JAX, with error bars and the laws that cover them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxanneal.loading import load as load

# Names resolve on first use, so that `jaxanneal --help` does not wait for JAX.
_MODULE_OF = {
    "load": "loading",
}
_SUBMODULES = ["network"]

__all__ = [*_MODULE_OF, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
