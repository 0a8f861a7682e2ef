"""`exact.gamma_sweep`: what a γ sweep estimates, without sampling error."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxanneal import schedules
from jaxanneal._core import checks, functions, limits
from jaxanneal.driver import hosts
from jaxanneal.driver.chunks import drive
from jaxanneal.exact.recursion import Recursion
from jaxanneal.exact.sweep_result import ExactSweep
from jaxanneal.mcmc.observables import ObservableLike, observable_name
from jaxanneal.models.base import Model
from jaxanneal.models.enumeration import numbers_of
from jaxanneal.theory.constants import check_gammas, constants
from jaxanneal.theory.space import Space, is_affordable


@hosts.job
def gamma_sweep(
    model: Model,
    gammas: Any = None,
    *,
    num_steps: int,
    observable: ObservableLike = None,
    record_at: Any = None,
    n0: float = 0,
    schedule: Callable[[jax.Array, jax.Array], Any] | None = None,
    initial_state: Any = None,
    initial_law: Any = None,
    kernel: str | None = None,
    progress: bool | None = None,
) -> ExactSweep:
    """The law of X_n and the mean and variance of A_n, for up to 2^22 states, in float64.

    The arguments are those of `jaxanneal.gamma_sweep`. A batch as `initial_state` starts from a
    uniform draw among its states, and `initial_law` from any law, given over the states in
    lexicographic order. Ctrl-C returns what has been computed, with `interrupted` set.
    """
    space = Space.of(model, kernel)
    num_steps = checks.integer("num_steps", num_steps, 1, limits.STEPS)
    n = checks.recorded_steps(record_at, num_steps)
    laws = constants(model, kernel)
    gammas = check_gammas(gammas, model, laws)
    n0 = schedules.check_offset(n0, schedule)
    if initial_state is not None:
        initial_state = model.check_states("initial_state", initial_state)
    start = initial_laws(space, len(gammas), initial_state, initial_law)
    values = space.observe(observable)
    with jax.enable_x64():
        betas = betas_by_gamma(gammas, n0, schedule, num_steps)
        for name, size in (
            ("gammas × record_at × the observable's size", len(n) * values[0].size),
            ("gammas × states", space.size),
        ):
            checks.integer(name, len(gammas) * size, 0, limits.RECORDED_VALUES)
        steps = np.unique(n)
        job = Recursion(space, values, len(gammas), steps, betas, start)
        interrupted = drive(job, None, progress)
    if initial_state is not None or initial_law is not None:
        first_beta = partial(schedules.first_of_sweep, gammas, n0, schedule)
        schedules.warn_of_a_lost_start(space.transition, first_beta, stacklevel=3)
    if interrupted:
        reached = steps[np.isfinite(job.arrays["mean"]).any((0, 2))]
        n = n[n <= reached.max(initial=n[0])]
        warnings.warn("interrupted: values that were not reached are NaN", stacklevel=3)
    arrays = {name: array[:, np.searchsorted(steps, n)] for name, array in job.arrays.items()}
    for name in ("mean", "variance", "expectation"):
        arrays[name] = arrays[name].reshape(len(gammas), len(n), *values.shape[1:])
    return ExactSweep(
        gammas=gammas,
        n=n,
        law=arrays.pop("law", None),
        **arrays,
        mean_error=0 * arrays["variance"],
        variance_error=0 * arrays["variance"],
        resolved=np.isfinite(arrays["mean"]),
        final_law=job.final_law,
        model=model,
        constants=laws,
        observable=observable_name(model, observable),
        observable_is_function=callable(observable),
        observable_values=values if callable(observable) and is_affordable(values.shape) else None,
        schedule=schedules.name_of(schedule),
        n0=n0,
        initial_state=initial_state,
        initial_law=None if initial_law is None else start(np.zeros(1, int))[:, 0],
        kernel=space.kernel,
        num_steps=num_steps,
        interrupted=interrupted,
    )


def initial_laws(
    space: Space, num_gammas: int, states: Any, law: Any
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from the numbers of some γ values to their laws of X_0, shaped (state, γ)."""
    if states is None:
        law = np.full(space.size, 1 / space.size) if law is None else law
        law = checks.finite_array("initial_law", law, 0)
        if law.shape != (space.size,) or not math.isclose(law.sum(), 1, rel_tol=1e-6):
            raise ValueError(
                f"initial_law must give the {space.size:,} states probabilities that sum to 1, "
                f"got shape {law.shape} and sum {law.sum():g}"
            )
        return lambda lanes: np.repeat(law[:, None] / law.sum(), len(lanes), 1)
    if law is not None:
        raise ValueError("give initial_state or initial_law, not both")
    numbers = numbers_of(space.model, states)
    if not numbers.size or numbers.shape[:-1] not in ((), (num_gammas,)):
        raise ValueError(
            f"initial_state must be one state, a batch, or a batch for each of the {num_gammas} "
            f"values of γ, got a batch of shape {numbers.shape}"
        )
    rows = np.broadcast_to(numbers, (num_gammas, *(numbers.shape[-1:] or (1,))))
    return lambda lanes: np.stack(
        [np.bincount(row, minlength=space.size) / len(row) for row in rows[lanes]], 1
    )


def betas_by_gamma(gammas: np.ndarray, n0: float, schedule: Any, num_steps: int) -> Any:
    """A function from the numbers of some γ values, and steps, to β shaped (step, γ).

    Call both under `jax.enable_x64`.
    """
    if schedule is None:
        return lambda lanes, n: np.log(n + n0)[:, None] * gammas[lanes]
    traced = schedules.for_steps(schedule, num_steps, jax.ShapeDtypeStruct((), np.float64))
    return partial(_custom_betas, traced, gammas)


def _custom_betas(schedule: Any, gammas: np.ndarray, lanes: np.ndarray, n: np.ndarray) -> Any:
    betas = np.asarray(_on_grid(schedule, gammas[lanes], n), np.float64)
    if (wrong := ~(betas >= 0)).any():
        step, lane = np.argwhere(wrong)[0]
        raise ValueError(
            f"schedule must give β ≥ 0, got {betas[step, lane]:g} "
            f"at γ = {gammas[lanes[lane]]:g}, n = {n[step]:,}"
        )
    return betas


@jax.jit
def _on_grid(schedule: functions.Traced, gammas: jax.Array, n: jax.Array) -> jax.Array:
    return jax.vmap(jax.vmap(schedule.converting, (0, None)), (None, 0))(gammas, n)
