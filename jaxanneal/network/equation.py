"""The right-hand side of the dynamics, and the scales that its errors are measured in."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal.network.curves import Curve, nearly_zero
from jaxanneal.network.problem import Problem

_ROUNDING = 4e-15  # of ∂V/∂x, relative to its terms
_KNEE = 1 - 1e-9  # From this part of a capacity on, the price rises along its tangent.


class Dynamics(NamedTuple):
    """dx/dt = gain × gradient, for one trajectory."""

    problem: Problem
    gain: jax.Array
    tolerance: jax.Array
    resolution: jax.Array  # the absolute error allowed in each rate
    floor: jax.Array  # where a flow rests: 0, or just above it if U′(0) is infinite
    least_load: jax.Array  # below it a price is taken as linear, since y^0.2 is too steep to follow

    def prices(self, loads: jax.Array) -> tuple[jax.Array, jax.Array]:
        """M′ and M″. Continued past a capacity, they push an overload back all but at once."""
        cost = self.problem.cost
        inside = jnp.clip(loads, self.least_load, _KNEE * self.problem.capacity)
        prices, curvature = cost.slope(inside), cost.curvature(inside)
        prices += jnp.where(loads > inside, curvature * (loads - inside), 0)
        idle = cost.exact_slope(jnp.zeros_like(self.least_load))
        chord = (cost.slope(self.least_load) - idle) / self.least_load
        is_low = loads < self.least_load
        return jnp.where(is_low, idle + chord * loads, prices), jnp.where(is_low, chord, curvature)

    def gradient(self, rates: jax.Array) -> jax.Array:
        rates, routing = jnp.maximum(rates, self.floor), self.problem.routing
        marginal = self.problem.utility.slope(rates)
        gradient = marginal - routing.along(self.prices(routing.loads(rates))[0])
        # Where the best rates are not unique, long steps would add up rounding errors.
        return jnp.where(abs(gradient) < _ROUNDING * abs(marginal), 0, gradient)


def prepare(
    problem: Problem, gain: jax.Array, start: jax.Array, times: jax.Array, tolerance: jax.Array
) -> Dynamics:
    """Find the usual size of each rate, so that accuracy does not depend on units."""
    routing, utility = problem.routing, problem.utility
    first_slope = utility.exact_slope(jnp.zeros(routing.num_flows))
    is_singular = jnp.isinf(first_slope)
    fair = problem.fair_rates()
    demand = problem.demand(fair, routing.along(problem.prices(routing.loads(fair / 2))))
    usual = jnp.where(is_singular & (demand < fair), jnp.maximum(demand, 1e-9 * fair), fair)

    # A flow that is slow, or has no optimum, stays far below that. Where U′(0) is infinite, the
    # first record counts, since by then the flow must be far above its floor.
    soonest = jnp.where(times > 0, times, times[-1]).min()
    reach = _reach(utility, gain * jnp.where(is_singular, soonest, times[-1]))
    usual = jnp.where(first_slope > 0, jnp.minimum(usual, start + reach), usual)

    # Stopping at zero is a kink, which costs many steps to resolve finely.
    resolution = tolerance * jnp.where(is_singular, 1e-3, 0.1) * usual
    # A steep utility would overflow so low, and crosses that range in no time at all.
    steep = usual * 1e-40 ** (1 / (1 + jnp.nan_to_num(problem.elasticity(usual))))
    floor = jnp.where(is_singular, jnp.maximum(resolution, steep), 0)
    least_load = jnp.maximum(routing.loads(10 * resolution), nearly_zero(usual))
    return Dynamics(problem, gain, tolerance, resolution, floor, least_load)


def _reach(utility: Curve, effort: jax.Array) -> jax.Array:
    """About how far flows get from zero at no price, given gain × time: x = effort × U′(x)."""

    def bisect(rates: jax.Array, factor: jax.Array) -> tuple[jax.Array, None]:
        is_short = rates < effort * utility.slope(rates)
        return jnp.where(is_short, rates * factor, rates / factor), None

    return jax.lax.scan(bisect, jnp.ones_like(effort), jnp.exp(64 * 0.5 ** jnp.arange(10)))[0]
