"""`best_schedule`: gradient descent on β_1, …, β_n through the exact recursion."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._core import checks
from jaxanneal._core.pytrees import Array, PyTree
from jaxanneal.driver import hosts, placement
from jaxanneal.driver.chunks import Job, drive
from jaxanneal.exact.learned import OBJECTIVES, LearnedSchedule
from jaxanneal.exact.recursion import Moments
from jaxanneal.exact.steps import Step, operations, step_of, terms_per_lane
from jaxanneal.exact.sweep import initial_distributions
from jaxanneal.mcmc.observables import ObservableLike, observable_name
from jaxanneal.models.base import Model
from jaxanneal.schedules import Logarithmic, Ramp
from jaxanneal.theory.space import Space

if TYPE_CHECKING:
    import optax

_MOST_STATES = 2**16
_MOST_KEPT = 2**24  # values that a gradient holds for each starting point
_LOG_RANGE = 20.0  # of β, either side of its unit
# Starting points, with β in units of 1 / (the usual cost of a move).
_GEOMETRIC = np.log([[0.3, 3.0], [1.0, 10.0], [3.0, 100.0]])  # first β, last β
_LOGARITHMIC = np.log([[0.2, 1.0], [1.0, 1.0], [3.0, 0.1]])  # γ, n0


class Objective(NamedTuple):
    step: Step
    start: Array  # (state, 1): the distribution of X_0
    cost: Array  # (state): of ending there
    errors: Array  # (component, state): f − π_∞(f), whose time average is to be small
    unit: Array | float  # of β


class Parameters(NamedTuple):
    """Logarithms, with a last axis of starting points. `free` is added to the log β of a family."""

    geometric: Array
    logarithmic: Array
    free: Array


Carry = tuple[Parameters, PyTree, Array, Parameters]  # now, Adam's state, least losses, best


@hosts.job
def best_schedule(
    model: Model,
    num_steps: int,
    *,
    objective: str = "energy",
    observable: ObservableLike = None,
    initial_state: PyTree = None,
    kernel: str | None = None,
    iterations: int = 400,
    progress: bool | None = None,
) -> LearnedSchedule:
    """The best β_1, …, β_n found for a budget of `num_steps`, beside the best of two families.

    It fits logarithmic and geometric schedules from three starting points each, then frees every β.
    So it is never worse than those, but it is a local optimum. Ctrl-C returns the best so far.

    Args:
        model: A product model or a landscape of up to 65,536 states.
        num_steps: The budget.
        objective: What to minimise: `"energy"`, the mean of U(X_n); `"miss"`, the chance that X_n
            is no global minimum; or `"error"`, the mean of ‖A_n − π_∞(f)‖².
        observable: f, for `"error"`.
        initial_state: X_0, or a batch to draw it from; by default uniform.
        kernel: The transition, if not the model's usual one.
        iterations: The steps of Adam in each of the two stages.
        progress: Whether to show a bar on a long run; by default, in a terminal or notebook.
    """
    space = Space.of(model, kernel, _MOST_STATES)
    num_steps = checks.integer("num_steps", num_steps, 1)
    iterations = checks.integer("iterations", iterations, 1, 10**7)
    averages = checks.choice("objective", objective, OBJECTIVES) == "error"
    if observable is not None and not averages:
        raise ValueError(f"observable applies to objective='error', not to {objective!r}")
    if initial_state is not None:
        initial_state = model.check_states("initial_state", initial_state)
    start = initial_distributions(space, 1, initial_state, None)(np.zeros(1, int))
    # Two stages, in which a gradient costs about three runs.
    passes = 6 * iterations * num_steps * operations(space) / terms_per_lane(space)
    placement.place_passes(passes, terms_per_lane(space) * (len(_GEOMETRIC) + len(_LOGARITHMIC)))
    floor = space.energies.min()
    heights = space.energies - floor
    values = space.observe(observable) if averages else np.empty((space.size, 0))
    values = values.reshape(space.size, -1)
    kept = (1 + values.shape[1]) * (space.size * num_steps + 2 * operations(space))
    checks.integer("the size of the gradient, about states × num_steps,", kept, 0, _MOST_KEPT)
    cost = {"energy": heights, "miss": (heights > 0) * 1.0, "error": 0 * heights}[objective]
    errors = values - values[heights == 0].mean(0)
    with jax.enable_x64():
        step, order = step_of(space)
        # The median is not swayed by a few huge penalties.
        excited = heights[heights > 0]
        unit = 1 / min(model.typical_change(), np.median(excited)) if excited.size else 1
        problem = Objective(step, start[order], cost[order], errors[order].T, np.float64(unit))
        descent = Descent(jax.device_put(problem), num_steps, iterations)
        interrupted = drive(descent, None, progress)
        losses, best = descent.best
        lane = int(losses.argmin())
        betas = np.asarray(_betas(best, unit))[:, lane]
    if interrupted:
        warnings.warn("interrupted: the schedule is the best so far", stacklevel=3)
    offset = floor if objective == "energy" else 0.0
    rivals, fitted = descent.families
    geometric, logarithmic = np.split(rivals, [len(_GEOMETRIC)])
    return LearnedSchedule(
        betas=betas,
        value=float(offset + losses[lane]),
        objective=objective,
        logarithmic_parameters=np.exp(fitted.logarithmic[:, logarithmic.argmin()]) * [unit, 1],
        logarithmic_value=float(offset + logarithmic.min()),
        geometric_parameters=np.exp(fitted.geometric[:, geometric.argmin()]) * unit,
        geometric_value=float(offset + geometric.min()),
        model=model,
        observable=observable_name(model, observable) if averages else None,
        initial_state=initial_state,
        kernel=space.kernel,
        iterations=iterations,
        interrupted=interrupted,
    )


class Descent(Job):
    """First the families' two parameters, then every β."""

    title = "best schedule"

    def __init__(self, problem: Objective, num_steps: int, iterations: int) -> None:
        self.problem, self.iterations, self.done = problem, iterations, 0
        lanes = len(_GEOMETRIC) + len(_LOGARITHMIC)
        first = Parameters(_GEOMETRIC.T, _LOGARITHMIC.T, np.zeros((num_steps, lanes)))
        self.best = self.families = np.full(lanes, np.inf), first

    def finished(self) -> bool:
        return self.done == 2 * self.iterations

    def advance(self, steps: int) -> int:
        stage, first = divmod(self.done, self.iterations)
        if not first:
            self.now = self.best[1], _optimizer().init(self.best[1])
        taken = min(steps, self.iterations - first)
        carry = (*self.now, *self.best)
        carry = _descend(self.problem, carry, stage, first, first + taken, self.iterations)
        self.now, self.best = carry[:2], jax.device_get(carry[2:])
        self.families = self.families if stage else self.best
        self.done += taken
        return taken

    def progress(self) -> tuple[float, str]:
        return self.done / (2 * self.iterations), f"iteration {self.done:,}"


def _optimizer() -> "optax.GradientTransformation":
    import optax

    # A short memory lets a β keep growing while its gradient dies away exponentially.
    return optax.scale_by_adam(b1=0.8, b2=0.9, eps=1e-14)


@jax.jit
def _descend(
    problem: Objective, carry: Carry, stage: int, first: int, stop: int, total: int
) -> Carry:
    """Adam on every starting point at once, keeping the best parameters that each has had."""
    moving = Parameters(*(jnp.equal(stage, k) for k in (0, 0, 1)))

    def log_loss(parameters: Parameters) -> tuple[jax.Array, jax.Array]:
        losses = _losses(problem, _betas(parameters, problem.unit))
        return jnp.log(jnp.maximum(losses, 1e-150)).sum(), losses

    def iterate(index: jax.Array, carry: Carry) -> Carry:
        parameters, state, least, best = carry
        gradient, losses = jax.grad(log_loss, has_aux=True)(parameters)
        better = losses < least
        masks = Parameters(better[: len(_GEOMETRIC)], better[len(_GEOMETRIC) :], better)
        best = jax.tree.map(jnp.where, masks, parameters, best)
        direction, state = _optimizer().update(gradient, state)
        rate = 0.1 * (1 + jnp.cos(jnp.pi * index / total))

        def move(x: jax.Array, slope: jax.Array, moves: jax.Array) -> jax.Array:
            return jnp.clip(x - moves * rate * slope, -_LOG_RANGE, _LOG_RANGE)

        parameters = jax.tree.map(move, parameters, direction, moving)
        return parameters, state, jnp.where(better, losses, least), best

    return lax.fori_loop(first, stop, iterate, carry)


def _betas(parameters: Parameters, unit: Array | float) -> jax.Array:
    n = jnp.arange(1.0, len(parameters.free) + 1)[:, None]
    first, last = jnp.exp(parameters.geometric)
    geometric = Ramp(first, last, len(n), True)
    logarithmic = Logarithmic(*jnp.exp(parameters.logarithmic))
    return unit * jnp.hstack([geometric(n), logarithmic(n)]) * jnp.exp(parameters.free)


def _losses(problem: Objective, betas: jax.Array) -> jax.Array:
    """The objective above its floor, for each column of `betas`."""

    @partial(jax.checkpoint, prevent_cse=False)  # keep one distribution a step, and not one a site
    def advance(now: Moments, beta: jax.Array) -> tuple[Moments, None]:
        return now.advance(problem.step, problem.errors, beta, 0), None

    start = jnp.broadcast_to(problem.start, (len(problem.start), betas.shape[1]))
    end = lax.scan(advance, Moments.start(start, len(problem.errors), jnp), betas)[0]
    squared_error = (end.total**2 + end.variance).sum(0) / len(betas) ** 2
    return problem.cost @ end.vectors[0] + squared_error
