"""Simulated annealing on JAX, with error bars and the laws that cover them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxanneal import estimators as estimators
    from jaxanneal import exact as exact
    from jaxanneal import network as network
    from jaxanneal import schedules as schedules
    from jaxanneal import theory as theory
    from jaxanneal.formats import read as read
    from jaxanneal.loading import load as load
    from jaxanneal.models.custom import custom as custom
    from jaxanneal.models.discrete import discrete as discrete
    from jaxanneal.models.ising import ising as ising
    from jaxanneal.models.ising import maxcut as maxcut
    from jaxanneal.models.ising import qubo as qubo
    from jaxanneal.models.landscape import landscape as landscape
    from jaxanneal.models.lattice import lattice as lattice
    from jaxanneal.models.markov import kuensch as kuensch
    from jaxanneal.models.markov import markov_chain as markov_chain
    from jaxanneal.models.potts import potts as potts
    from jaxanneal.models.tour import tour as tour
    from jaxanneal.one_chain import anneal as anneal
    from jaxanneal.pictures import plot_gibbs as plot_gibbs
    from jaxanneal.pictures import plot_states as plot_states
    from jaxanneal.runs.algorithm1 import algorithm1 as algorithm1
    from jaxanneal.runs.sample import sample as sample
    from jaxanneal.runs.sweep import gamma_sweep as gamma_sweep
    from jaxanneal.solver.solve import solve as solve
    from jaxanneal.theory.constants import constants as constants

# Names resolve on first use, so that `jaxanneal --help` does not wait for JAX.
_MODULE_OF = {
    "algorithm1": "runs.algorithm1",
    "anneal": "one_chain",
    "constants": "theory.constants",
    "gamma_sweep": "runs.sweep",
    "ising": "models.ising",
    "lattice": "models.lattice",
    "load": "loading",
    "maxcut": "models.ising",
    "custom": "models.custom",
    "discrete": "models.discrete",
    "kuensch": "models.markov",
    "markov_chain": "models.markov",
    "landscape": "models.landscape",
    "plot_gibbs": "pictures",
    "plot_states": "pictures",
    "potts": "models.potts",
    "qubo": "models.ising",
    "read": "formats",
    "sample": "runs.sample",
    "solve": "solver.solve",
    "tour": "models.tour",
}
_SUBMODULES = [
    "estimators",
    "exact",
    "network",
    "schedules",
    "theory",
]

__all__ = [*_MODULE_OF, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
