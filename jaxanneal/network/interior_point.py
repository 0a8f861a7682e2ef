"""The optimum for any concave utilities and convex costs, by a primal-dual interior-point method.

It maximises V + μ Σ ω_r log x_r + μ Σ ν_l log(capacity_l − y_l) by Newton steps while μ falls to
zero (Nocedal and Wright, Numerical Optimization, chapter 19). The weights ω and ν follow a rough
optimum, so that no step depends on the units of rates or utilities.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal.network.curves import nearly_zero
from jaxanneal.network.problem import Problem, Solution

_MAX_STEPS = 300
_MAX_HALVINGS = 40
_TO_BOUNDARY = 0.99


class _State(NamedTuple):
    rates: jax.Array
    flow_duals: jax.Array  # of x ≥ 0
    link_duals: jax.Array  # of y ≤ capacity
    barrier: jax.Array  # μ
    best: Solution


@jax.jit
def follow_central_path(
    problem: Problem, tolerance: float, earlier: Solution | None = None
) -> Solution:
    """Maximise V from a feasible start of its own, unless an `earlier` attempt has converged."""
    problem = problem.fastest()
    routing, utility, capacity = problem.routing, problem.utility, problem.capacity
    eps = jnp.finfo(capacity.dtype).eps
    has_barrier = jnp.isfinite(capacity)

    start = problem.fair_rates() / 2
    loads = routing.loads(start)
    flow_weights = start * problem.scale(start, routing.along(problem.prices(loads)))
    link_weights = jnp.where(has_barrier, routing.loads(flow_weights), 0)

    def slack(loads: jax.Array) -> jax.Array:
        return jnp.where(has_barrier, capacity - loads, 1)

    def gradient(rates: jax.Array, barrier: jax.Array) -> jax.Array:
        loads = routing.loads(rates)
        prices = problem.prices(loads) + barrier * link_weights / slack(loads)
        return utility.slope(rates) + barrier * flow_weights / rates - routing.along(prices)

    def step(state: _State) -> _State:
        rates, flow_duals, link_duals, barrier, best = state
        loads = routing.loads(rates)
        room = slack(loads)
        scale = problem.scale(rates, routing.along(problem.prices(loads) + link_duals))
        ascent = gradient(rates, barrier)
        # The floor keeps the system regular where the best rates are not unique.
        floor = eps**0.5 * scale / rates
        flow_terms = jnp.maximum(flow_duals / rates - utility.curvature(rates), floor)
        link_terms = jnp.maximum(problem.cost.curvature(loads), 0) + link_duals / room
        accuracy = 0.01 * jnp.minimum((abs(ascent) / scale).max(), 1) * scale
        move = routing.solver(flow_terms, link_terms)(ascent, accuracy)
        room_move = jnp.where(has_barrier, -routing.loads(move), 0)

        # Slopes along the move stay accurate long after differences of V are lost to rounding.
        rounding = 100 * eps * abs(move) @ (scale + routing.along(link_terms * loads))
        allowed = -0.5 * ascent @ move - rounding

        def overshoots(trial: tuple) -> jax.Array:
            halvings, length = trial
            slope = gradient(rates + length * move, barrier) @ move
            return (halvings < _MAX_HALVINGS) & ~(slope >= allowed)

        longest = jnp.minimum(_longest(rates, move), _longest(room, room_move))
        _, length = jax.lax.while_loop(overshoots, lambda t: (t[0] + 1, t[1] / 2), (0, longest))

        flow_move = (barrier * flow_weights - flow_duals * move) / rates - flow_duals
        link_move = (barrier * link_weights - link_duals * room_move) / room - link_duals
        dual_length = jnp.minimum(_longest(flow_duals, flow_move), _longest(link_duals, link_move))
        rates = rates + length * move
        flow_duals = flow_duals + dual_length * flow_move
        link_duals = link_duals + dual_length * link_move

        shortfall = 1 - jnp.minimum(length, dual_length)
        barrier = barrier * jnp.clip(shortfall + 0.05, 0.05, 1)
        latest = problem.judge(_settle(problem, rates, tolerance), tolerance, best.iterations + 1)
        return _State(rates, flow_duals, link_duals, barrier, latest)

    def unfinished(state: _State) -> jax.Array:
        stuck = jnp.isnan(state.rates).any() | (state.best.iterations >= last_step)
        return ~state.best.converged & ~stuck

    best = problem.judge(start, tolerance, jnp.int32(0)) if earlier is None else earlier
    last_step = best.iterations + _MAX_STEPS
    duals = flow_weights / start, link_weights / slack(loads)
    first = _State(start, *duals, jnp.ones((), capacity.dtype), best)
    return jax.lax.while_loop(unfinished, step, first).best


def _longest(values: jax.Array, move: jax.Array) -> jax.Array:
    """The length, at most 1, of a step that keeps `values` positive."""
    return jnp.minimum(jnp.where(move < 0, -_TO_BOUNDARY * values / move, 1).min(), 1)


def _settle(problem: Problem, rates: jax.Array, tolerance: float) -> jax.Array:
    """Take flows that pay more than they gain to their demand, which is 0 if U is linear."""
    route_prices = problem.routing.along(problem.prices(problem.routing.loads(rates)))
    marginal, demand = problem.utility.slope(rates), problem.demand(rates, route_prices)
    overpays = route_prices - marginal > tolerance / 2 * problem.scale(rates, route_prices)
    return jnp.where(overpays, jnp.where(demand > nearly_zero(rates), demand, 0), rates)
