"""The next lowest states, which chains pass too quickly to be seen in."""

import math

import jax
import numpy as np

from jaxanneal._core.pytrees import take
from jaxanneal.solver.budget import Budget
from jaxanneal.solver.elite import Elite, distinct, state_keys
from jaxanneal.solver.problem import SearchSpace

_MOST_AT_ONCE = 64


def explore(space: SearchSpace, elite: Elite, budget: Budget, rng: np.random.Generator) -> None:
    """Offer the elite the neighbours of its states, lowest first, until none gets in.

    Each of the lowest states is a local minimum, or one move from a lower one. So this finds them
    all, once the chains have found those minima.
    """
    if elite.energy == math.inf:
        return
    visited: set[bytes] = set()
    at_once = int(np.clip(2**20 // space.size**2, 1, _MOST_AT_ONCE))
    # The count is bounded, since from a poor state this would be a slow descent.
    while len(visited) < 4 * elite.size + _MOST_AT_ONCE:
        states = space.restrict(elite.states)
        pending: list[int] = []
        for index, key in enumerate(state_keys(states)):
            if key not in visited and len(pending) < at_once:
                visited.add(key)
                pending.append(index)
        if not pending:
            break
        slack = elite.cutoff - elite.energies[pending]
        neighbours = space.neighbours(take(states, pending), slack, elite.size, rng)
        if neighbours is None:
            break
        if len(jax.tree.leaves(neighbours)[0]):
            elite.offer(space.lift(neighbours, rng), budget)
        if budget.overdue():
            break
    cores = distinct(space.restrict(elite.states), elite.size)
    for batch in filter(len, space.hidden_states(cores, elite.size)):
        elite.offer(batch, budget)
