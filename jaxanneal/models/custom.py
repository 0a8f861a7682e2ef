"""A user's own energy and symmetric proposal, on any pytree of arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxanneal._core import checks, text
from jaxanneal._core.pytrees import Array, PyTree
from jaxanneal.models.base import Model, Reach
from jaxanneal.models.user_function import OVERFLOW_ADVICE, UserFunction, traced_energy

KEY_TYPE = "threefry2x32"  # of the keys that a proposal receives


def custom(
    energy_fn: Callable[[PyTree], ArrayLike],
    propose_fn: Callable[[jax.Array, PyTree], PyTree],
    initial_state: PyTree,
    *,
    delta: float | None = None,
    diameter: int | None = None,
) -> "Custom":
    """A Metropolis chain of your own making.

    Args:
        energy_fn: A JAX function from a state to a finite number.
        propose_fn: A JAX function `(key, state)` ↦ a state of the same shapes and types. It must
            be symmetric: as likely to propose x from y as y from x. That cannot be checked here.
        initial_state: An array, or any pytree of them. Chains start here by default.
        delta: A bound on the change of energy in one proposal.
        diameter: A bound on how many proposals lead from any state to any other. With both
            bounds, on a finite state space, `constants` gives thresholds for γ.
    """
    state = jax.tree.map(_as_array, initial_state, is_leaf=_is_list_of_numbers)
    if not jax.tree.leaves(state):
        raise ValueError("initial_state must hold at least one array")
    probe = jax.tree.map(lambda leaf: leaf[None], state)
    function = traced_energy("energy_fn", energy_fn, (probe,), None)
    key = jax.eval_shape(lambda: jax.random.key(0, impl=KEY_TYPE))
    proposal, proposed = UserFunction.of("propose_fn", propose_fn, key, _like(state))
    if _describe(proposed) != _describe(state):
        raise TypeError(
            f"propose_fn must return a state like initial_state, {_describe(state)}, "
            f"got {_describe(proposed)}"
        )
    delta = None if delta is None else checks.number("delta", delta, 0)
    diameter = None if diameter is None else checks.integer("diameter", diameter, 1)
    model = Custom(function, proposal, state, delta, diameter)
    if not checks.is_traced(first := model.energy(state)) and not np.isfinite(first):
        raise ValueError(
            f"energy_fn is {first} at initial_state, but must be finite; {OVERFLOW_ADVICE}"
        )
    return model


def _is_list_of_numbers(node: object) -> bool:
    return isinstance(node, list) and all(
        isinstance(item, int | float | np.number) or _is_list_of_numbers(item) for item in node
    )


def _as_array(
    leaf: PyTree, dtype: np.dtype | type | None = None, name: str = "initial_state"
) -> Array:
    if checks.is_traced(leaf):
        return jnp.asarray(leaf, dtype or (jnp.int32 if leaf.dtype == jnp.int8 else leaf.dtype))
    numbers = checks.real_array(name, leaf)
    if dtype is None:
        dtype = jax.dtypes.canonicalize_dtype(np.asarray(leaf).dtype)
        dtype = np.int32 if dtype == np.int8 else dtype  # as every user's function gets states
    with np.errstate(all="ignore"):
        array = np.asarray(leaf).astype(dtype)
    if array.dtype.kind in "biu" and (wrong := numbers[array != numbers]).size:
        raise ValueError(f"{name} holds {wrong[0]:g}, which does not fit in {array.dtype}")
    return array


def _like(state: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), state)


def _describe(state: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", state)


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Model):
    """Build one with `custom`."""

    kind = "custom"
    _WEIGHTS = ("function", "proposal", "initial_state", "delta")

    function: UserFunction
    proposal: UserFunction
    initial_state: PyTree
    delta: float | None  # the user's bounds
    diameter: int | None

    @property
    def observables(self) -> tuple[str, ...]:  # type: ignore[override]
        summable = getattr(self.initial_state, "dtype", None) in (np.int32, np.float32)
        return ("energy", "state") if summable else ("energy",)

    def _energies(self, states: PyTree) -> Array:
        return self.function.evaluate(states)

    def state_like(self) -> PyTree:
        return _like(self.initial_state)

    def check_states(self, name: str, states: PyTree) -> PyTree:
        likes = jax.tree.leaves(self.state_like())
        structure: Any = jax.tree.structure(self.state_like())
        expected = f"{name} must be like the model's state, {_describe(self.initial_state)}"
        try:
            given = structure.flatten_up_to(states)
        except ValueError:
            raise ValueError(f"{expected}, got {checks.describe(states)}") from None
        leaves = [_as_array(x, like.dtype, name) for x, like in zip(given, likes, strict=True)]
        states = structure.unflatten(leaves)
        batch = self.batch_shape(states)
        if any(x.shape != batch + like.shape for x, like in zip(leaves, likes, strict=True)):
            raise ValueError(f"{expected}, got {_describe(states)}")
        return states

    def probes(self) -> PyTree:
        """The proposals from the start."""
        keys = jax.random.split(jax.random.key(0, impl=KEY_TYPE), 32)
        return jax.vmap(self.proposal.exact, (0, None))(keys, self.initial_state)

    def largest_change(self) -> float:
        return math.nan if self.delta is None else self.delta

    def change_is_exact(self) -> bool:
        return False

    def typical_change(self) -> float:
        return float(np.abs(self.energy(self.probes()) - self.energy(self.initial_state)).mean())

    def reach(self) -> Reach | None:
        return None if self.diameter is None else Reach(None, self.diameter, exact=False)

    def __repr__(self) -> str:
        size = sum(map(np.size, jax.tree.leaves(self.initial_state)))
        return f"Custom model with {text.count(size, 'number')} in a state"
