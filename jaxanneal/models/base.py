"""What every model offers to the jobs."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal import checks
from jaxanneal.storage import Storable


class Model(Storable, ABC):
    """An energy on a state space. Subclasses are frozen dataclasses and pytrees."""

    observables: ClassVar[tuple[str, ...]] = ("energy", "state")  # the first is the default
    kernels: ClassVar[tuple[str, ...]] = ("gibbs",)  # likewise

    @abstractmethod
    def energy(self, state: Any) -> Any:
        """U of one state or a batch: float64 from the user's own numbers, unless traced."""

    @abstractmethod
    def state_like(self) -> Any:
        """The shape and type of one state, as users' functions receive it."""

    @abstractmethod
    def check_states(self, name: str, states: Any) -> Any:
        """One state or a batch of them in the form that kernels take, or a `ValueError`."""

    @abstractmethod
    def largest_change(self) -> float:
        """Δ: the largest change of energy in one move."""

    def typical_change(self) -> float:
        """The size of the change of energy in a move from a random state, roughly."""
        return self.largest_change()

    def batch_shape(self, states: Any) -> tuple[int, ...]:
        """The leading axes of checked `states`, before those of one state."""
        given, single = jax.tree.leaves(states)[0], jax.tree.leaves(self.state_like())[0]
        return tuple(given.shape[: given.ndim - single.ndim])


class ProductModel(Model):
    """A model whose state gives each site one of a few values."""

    shape: tuple[int, ...]  # of one state
    labels: Sequence[Hashable]

    @property
    def num_sites(self) -> int:
        return len(self.labels)

    @property
    def order(self) -> Sequence[Hashable]:
        """The labels in the order that a sweep visits them."""
        return tuple(self.labels[site] for site in self.site_order().tolist())

    @abstractmethod
    def site_order(self) -> np.ndarray:
        """`order`, as positions in `labels`."""

    @abstractmethod
    def site_values(self) -> Sequence[Sequence[int]]:
        """The values that each site can take, in increasing order."""

    @abstractmethod
    def allows(self, states: np.ndarray) -> np.ndarray:
        """Which entries of `states` are values of their site."""

    def state_like(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(self.shape, jnp.int32)

    def check_states(self, name: str, states: Any) -> Any:
        if isinstance(states, Mapping):
            if missing := [label for label in self.labels if label not in states]:
                raise ValueError(f"{name} has no value for the site {missing[0]!r}")
            if len(states) != self.num_sites:
                raise ValueError(f"{name} has {len(states)} labels for {self.num_sites} sites")
            states = np.reshape([states[label] for label in self.labels], self.shape)
        traced = checks.is_traced(states)
        if not traced and getattr(states, "dtype", None) not in (np.int8, np.int32, np.int64):
            states = checks.real_array(name, states)
        if states.shape[max(states.ndim - len(self.shape), 0) :] != self.shape:
            raise ValueError(f"{name} has shape {states.shape}, but a state has shape {self.shape}")
        if traced:
            return jnp.asarray(states)
        states = np.asarray(states)
        if not (allowed := self.allows(states)).all():
            index = int(allowed.argmin())
            site = index % self.num_sites
            values = [int(value) for value in self.site_values()[site]]
            raise ValueError(
                f"{name} holds {states.flat[index]:g} at site {self.labels[site]!r}, "
                f"which takes the values {checks.describe(values)}"
            )
        return states.astype(np.int8 if np.abs(states).max(initial=0) < 128 else np.int32)


class BinaryModel(ProductModel):
    """A product model of spins (±1) or bits (0/1)."""

    observables = ("magnetization", "energy", "state")

    values: tuple[int, int]

    def site_values(self) -> Sequence[Sequence[int]]:
        return np.broadcast_to(self.values, (self.num_sites, 2))  # type: ignore[return-value]

    def allows(self, states: np.ndarray) -> np.ndarray:
        return (states == self.values[0]) | (states == self.values[1])


def check_model(model: Any) -> Model:
    """`model`, or a `TypeError` that says how to make one."""
    if not isinstance(model, Model):
        raise TypeError(
            "model must come from ja.ising, ja.qubo, ja.maxcut, ja.lattice, ja.read or the like, "
            f"got {type(model).__name__}"
        )
    return model
