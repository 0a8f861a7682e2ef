"""A utility or a cost, bound to a network's flows or links and checked for its shape.

Nothing is known about a user's own function, so it is probed: is it separable, does it bend the
right way, and at which load does a cost become infinite?
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import fingerprints, functions
from jaxanneal._core.pytrees import Array
from jaxanneal.network.curves import COSTS, UTILITIES, Curve, Formula
from jaxanneal.network.names import Names, has_tracers

_RULE_OF = {
    "weight": "finite and not negative",
    "alpha": "finite and not negative",
    "coefficient": "finite and not negative",
    "exponent": "finite and at least 1",
    "capacity": "finite and positive",
}
_PROBES = np.geomspace(1e-12, 1e18, 121)


@dataclass(frozen=True, repr=False)
class _OwnFormula:
    """A user's function, which shares compiled code only while it computes the same thing."""

    function: Formula
    is_scalar: bool
    fingerprint: str = ""

    def __call__(self, at: jax.Array, **parameters: jax.Array) -> jax.Array:
        return (jax.vmap(self.function) if self.is_scalar else self.function)(at, **parameters)

    def __repr__(self) -> str:
        return f"<{getattr(self.function, '__name__', 'function').strip('<>')}>"


def as_curve(given: Curve | Formula, what: str) -> Curve:
    if isinstance(given, Curve):
        return given
    if not callable(given) or getattr(given, "__module__", None) == Curve.__module__:
        example = {"utility": "log_utility()", "cost": "quadratic_cost()"}[what]
        raise TypeError(f"{what} must be a JAX function or a family like {example}, got {given!r}")
    return Curve(given, {})


def bind_utility(utility: Curve, flows: Names) -> Curve:
    """`utility` with an array for each parameter."""
    utility = _bind(utility, flows, "utility", other_family=COSTS)
    if utility.formula in ("log", "alpha_fair"):
        is_idle = (utility.parameters["weight"] == 0) & (utility.parameters.get("alpha", 1) > 0)
        flows.refuse(is_idle, "weight of {} must be positive, got 0")
    if callable(utility.formula):
        is_undefined, bends_up = _probe_utility(utility, jnp.ones(len(flows)))
        flows.refuse(is_undefined, "the utility of {} has no finite value at small positive rates")
        flows.refuse(bends_up, "the utility of {} is not concave")
    return utility


def bind_cost(cost: Curve, links: Names) -> tuple[Curve, Array]:
    """`cost` with an array for each parameter, and the load at which it becomes infinite."""
    cost = _bind(cost, links, "cost", other_family=UTILITIES)
    if cost.formula == "mm1":
        is_free = cost.parameters["coefficient"] == 0
        links.refuse(is_free, "coefficient of {} must be positive, got 0")
        return cost, cost.parameters["capacity"]
    if not callable(cost.formula):
        return cost, np.full(len(links), np.inf)
    capacity, is_barrier = _probe_cost(cost, jnp.ones(len(links)))
    links.refuse(
        ~is_barrier, "the cost of {} must be convex from a load of 0 on, and may end only in a pole"
    )
    return cost, capacity if has_tracers(capacity) else np.asarray(capacity)


def _bind(curve: Curve, names: Names, what: str, other_family: dict) -> Curve:
    if isinstance(curve.formula, str) and curve.formula in other_family:
        raise ValueError(f"the {curve.formula} family cannot be a {what}")
    parameters = {
        name: names.spread(given, name, _RULE_OF[name] if curve.is_built_in else "a number")
        for name, given in curve.parameters.items()
    }
    if isinstance(curve.formula, str):
        return Curve(curve.formula, parameters)
    if not functions.can_use_64_bits():
        raise TypeError(f"a network with its own {what} must be built outside jit, to be checked")
    function = curve.formula.function if isinstance(curve.formula, _OwnFormula) else curve.formula
    curve = Curve(_trace(function, parameters, len(names), what), parameters)
    is_coupled = _depends_on_others(curve, np.random.default_rng(0).random((8, len(names))) < 0.5)
    names.refuse(is_coupled, f"the {what} of {{}} depends on other {names.noun}s")
    return curve


def _trace(function: Formula, parameters: dict[str, Array], count: int, what: str) -> _OwnFormula:
    """Keeps the function itself, since a traced program would be tied to one precision."""

    def trace(formula: _OwnFormula) -> _OwnFormula:
        traced, result = functions.trace(
            what, lambda at, given: formula(at, **given), np.ones(count), parameters
        )
        if getattr(result, "shape", None) != (count,):
            shape = jax.tree.map(jnp.shape, result)
            raise ValueError(f"{what} must return {count} values, unsummed; got shape {shape}")
        if has_tracers(traced):
            raise TypeError(
                f"{what} closes over a traced value: pass it as a parameter of custom()"
            )
        return replace(formula, fingerprint=fingerprints.of_traced(traced))

    try:
        return trace(_OwnFormula(function, is_scalar=False))
    except TypeError as error:
        with suppress(TypeError, ValueError):
            return trace(_OwnFormula(function, is_scalar=True))
        raise error


@jax.jit
def _depends_on_others(curve: Curve, subsets: jax.Array) -> jax.Array:
    def moved_by(subset: jax.Array) -> jax.Array:
        at = jnp.linspace(1e-3, 2e-3, len(subset))
        return ~subset & (abs(jax.jvp(curve, (at,), (subset.astype(at.dtype),))[1]) > 0)

    return jax.lax.map(moved_by, jnp.concatenate([subsets, ~subsets])).any(axis=0)


@jax.jit
def _probe_utility(utility: Curve, ones: jax.Array) -> tuple[jax.Array, jax.Array]:
    def probe(state: tuple, rate: jax.Array) -> tuple[tuple, None]:
        previous, largest, is_defined, bends_up = state
        is_finite = jnp.isfinite(utility(rate * ones))
        slope = jnp.where(is_finite, utility.slope(rate * ones), jnp.nan)
        largest = jnp.where(rate < 1, abs(slope), jnp.fmax(largest, abs(slope)))
        bends_up |= slope - previous > 1e-9 * largest
        return (slope, largest, is_defined | (is_finite & (rate <= 1e-3)), bends_up), None

    (_, _, is_defined, bends_up), _ = jax.lax.scan(
        probe, (jnp.inf * ones, ones, ones < 0, ones < 0), jnp.asarray(_PROBES)
    )
    return ~is_defined, bends_up


@jax.jit
def _probe_cost(cost: Curve, ones: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where each cost stops being finite and convex, and whether it may stop there.

    Beyond its pole a formula such as y/(c − y) is finite again, but no longer convex and rising.
    """
    first_slope = cost.slope(0 * ones)

    def is_valid(loads: jax.Array) -> jax.Array:
        slope, curvature = cost.slope(loads), cost.curvature(loads)
        noise = 1e-9 * (abs(slope) + abs(first_slope))
        is_convex = (curvature * loads >= -noise) & (slope >= first_slope - noise)
        return jnp.isfinite(cost(loads)) & jnp.isfinite(slope) & jnp.isfinite(curvature) & is_convex

    def descend(limit: jax.Array, load: jax.Array) -> tuple[jax.Array, None]:
        return jnp.where(is_valid(load * ones), limit, load), None

    def halve(_: int, bracket: tuple) -> tuple:
        middle = (bracket[0] + bracket[1]) / 2
        valid = is_valid(middle)
        return jnp.where(valid, middle, bracket[0]), jnp.where(valid, bracket[1], middle)

    limit, _ = jax.lax.scan(descend, jnp.inf * ones, jnp.asarray(_PROBES), reverse=True)
    inside, capacity = jax.lax.fori_loop(0, 60, halve, (limit / 2, limit))
    is_steep = cost.slope(inside) > 1e6 * abs(cost.slope(inside / 2))
    # A formula such as log(1 + exp(y)) ends only because a part of it overflows.
    overflows = (capacity > 300) & jnp.isposinf(cost(3 * capacity))
    return capacity, jnp.isinf(limit) | (is_valid(inside) & (is_steep | overflows))
