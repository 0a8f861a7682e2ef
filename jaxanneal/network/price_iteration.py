"""The optimum in the space of the links, for utilities whose demand has a closed form.

Each link quotes the price M′(z) for a load z that it expects, and each flow answers with the rate
at which its marginal utility equals its route's price. At the optimum the loads y that result equal
z. In logarithms this is a well-conditioned descent on the dual: with log utilities and quadratic
costs its condition number is at most 2, on any topology.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxanneal.network.curves import nearly_zero
from jaxanneal.network.problem import Problem, Solution

_MAX_STEPS = 300
_MAX_MOMENTUM = 0.7
_nesterov = partial(optax.sgd, 1.0, nesterov=True)  # takes the momentum


class _State(NamedTuple):
    steps: jax.Array
    position: jax.Array  # log z, or log(z / (1 − z/capacity)) under a barrier
    momentum: optax.OptState
    rates: jax.Array
    gap: jax.Array  # the largest relative difference between M′(y) and M′(z)


@jax.jit
def iterate_prices(problem: Problem, tolerance: float) -> Solution:
    """Maximise V for a log or α-fair utility, by Nesterov's method."""
    problem = problem.fastest()
    routing, cost, capacity = problem.routing, problem.cost, problem.capacity
    weight, alpha = problem.utility.parameters["weight"], problem.utility.parameters.get("alpha")
    tiny = nearly_zero(capacity)
    is_used = routing.loads(jnp.ones(routing.num_flows)) > 0
    elasticity = 1 if alpha is None else 1 / alpha.min()

    def step(state: _State) -> _State:
        expected = 1 / (jnp.exp(-state.position) + 1 / capacity)
        quoted = cost.slope(expected)
        rates = weight / routing.along(quoted)
        rates = jnp.minimum(rates if alpha is None else rates ** (1 / alpha), 1 / tiny)
        loads = routing.loads(rates)

        matters = is_used & (quoted != 0)
        response = elasticity * expected * cost.curvature(expected) / quoted
        stiffness = (1 + response) * (1 - expected / capacity)
        slope = jnp.where(matters, jnp.log(expected / jnp.maximum(loads, tiny)) / stiffness, 0)
        gap = jnp.where(is_used, abs(problem.prices(loads) - quoted) / (quoted + tiny), 0).max()

        # 1 + response bounds the condition number, which sets the best momentum.
        root = jnp.sqrt(1 + jnp.where(matters, response, 0))
        optimizer = _nesterov(jnp.minimum((root - 1) / (root + 1), _MAX_MOMENTUM))
        update, momentum = optimizer.update(slope, state.momentum)
        position = jnp.asarray(optax.apply_updates(state.position, update))
        return _State(state.steps + 1, position, momentum, rates, gap)

    def unfinished(state: _State) -> jax.Array:
        return (state.steps < _MAX_STEPS) & (state.gap > tolerance / 2)

    position = jnp.log(jnp.where(jnp.isfinite(capacity), capacity, 1))
    rates, gap = jnp.zeros(routing.num_flows), jnp.array(jnp.inf, capacity.dtype)
    start = _State(jnp.int32(0), position, _nesterov(0).init(position), rates, gap)
    end = jax.lax.while_loop(unfinished, step, start)
    return problem.judge(end.rates, tolerance, end.steps)
