"""Gantert's conditions along the first steps of any schedule, from the matrices themselves."""

from contextlib import suppress
from dataclasses import replace
from functools import reduce

import jax
import numpy as np

from jaxanneal import schedules
from jaxanneal._core import checks, scope
from jaxanneal.driver import placement
from jaxanneal.exact.matrix import matrix_of
from jaxanneal.exact.steps import step_of
from jaxanneal.exact.sweep import betas_by_gamma
from jaxanneal.models.base import Model
from jaxanneal.schedules import Schedule
from jaxanneal.theory import evidence, measures
from jaxanneal.theory.log_conditions import block_length
from jaxanneal.theory.space import Space

_MOST_STATES = 512  # a coefficient takes states³ operations
_MOST_OPERATIONS = 2**38


@scope.job
def partial_sums(
    model: Model, schedule: Schedule | None = None, *, num_steps: int, kernel: str | None = None
) -> evidence.PartialSums:
    """The series in Gantert's conditions for a schedule n ↦ β, on up to 512 states.

    Metropolis steps count in blocks of M, as a single one seldom contracts. A chain n ↦ P_n that
    takes no β needs no schedule.
    """
    placement.stay()
    space = Space.of(model, kernel, _MOST_STATES)
    block = block_length(model, kernel)
    most = min(_MOST_OPERATIONS // space.size**3, 10**6)
    count = checks.integer("num_steps", num_steps, block, most) // block
    if schedule is None and not model.uses_beta():
        schedule = schedules.constant(0)
    cooling = schedules.check_schedule(schedule)
    contractions: list[float] = []
    invariant: list[np.ndarray] = []
    with jax.enable_x64():
        steps = np.arange(1, count * block + 1)
        betas = betas_by_gamma(0, lambda _, n: cooling(n), num_steps)(np.ones(1), steps)
        betas, transition = measures.check_beta(betas[:, 0]), step_of(space)
        for part in steps.reshape(count, block):
            factors = (matrix_of(space, *transition, betas[n - 1], n) for n in part)
            matrix = reduce(np.matmul, factors)
            contractions.append(measures.dobrushin(matrix))
            if space.has_energy:
                invariant.append(measures.gibbs_measure(space.energies, betas[part[-1] - 1]))
            else:
                with suppress(ValueError):  # there are several, so (1.2) depends on a choice
                    invariant.append(measures.stationary_law(matrix))
    known = invariant if len(invariant) == count else None
    return replace(evidence.partial_sums(contractions, known), block=block)
