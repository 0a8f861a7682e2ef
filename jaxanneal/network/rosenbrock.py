"""dx/dt = k ∂V/∂x, kept at x ≥ 0, as a diffrax solver that is stable for any gains.

The method is Rodas5P, a linearly implicit method of order 5 (Steinebach, BIT 63, 2023). diffrax's
own implicit solvers need a dense Jacobian; here it stays in the form −k (−U″ + Aᵀ M″ A), and the
step knows which flows rest at zero.
"""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import diffrax
import jax
import jax.numpy as jnp

from jaxanneal.network.equation import Dynamics

_GAMMA = 0.21193756319429014
_SIXTH = (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
          0.030198172008377946)  # fmt: skip
_POINTS = (
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    _SIXTH,
    (*_SIXTH, 1.0),
    (*_SIXTH, 1.0, 1.0),
)
_MEMORY = (
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627),
)  # fmt: skip
_INTERPOLATION = (
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
     0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
     20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
     -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722),
)  # fmt: skip


class _Quartic(diffrax.AbstractLocalInterpolation):
    t0: Any  # type: ignore[misc]
    t1: Any  # type: ignore[misc]
    start: jax.Array
    end: jax.Array
    bends: tuple[jax.Array, ...]

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> jax.Array:
        if t1 is not None:
            return self.evaluate(t1) - self.evaluate(t0)
        part = (t0 - self.t0) / jnp.where(self.t1 > self.t0, self.t1 - self.t0, 1)
        first, second, third = self.bends
        curve = self.end + (1 - part) * (first + part * (second + part * third))
        return (1 - part) * self.start + part * curve


class Rodas(diffrax.AbstractAdaptiveSolver):
    """Takes a `Dynamics` as `args`, and gives each error as a multiple of what is allowed."""

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar = _Quartic

    def order(self, terms: diffrax.ODETerm) -> int:
        return 5

    def init(self, terms: diffrax.ODETerm, t0: Any, t1: Any, y0: jax.Array, args: Dynamics) -> None:
        return None

    def func(self, terms: diffrax.ODETerm, t0: Any, y0: jax.Array, args: Dynamics) -> jax.Array:
        return terms.vf(t0, y0, args)

    def step(
        self,
        terms: diffrax.ODETerm,
        t0: Any,
        t1: Any,
        y0: jax.Array,
        args: Dynamics,
        solver_state: None,
        made_jump: Any,
    ) -> tuple:
        end, error, bends = _step(args, y0, t1 - t0)
        # diffrax heeds a result only from a step that it accepts, so this one stands still.
        is_too_short = t1 - t0 < 1e-13 * t0
        end, error, bends = jax.tree.map(
            partial(jnp.where, is_too_short), (y0, 0.0, (0.0,) * len(bends)), (end, error, bends)
        )
        results = diffrax.RESULTS
        result = results.where(is_too_short, results.dt_min_reached, results.successful)
        dense = {"start": y0, "end": end, "bends": bends}
        return jnp.maximum(end, args.floor), error, dense, None, result


def _step(dynamics: Dynamics, start: jax.Array, duration: jax.Array) -> tuple:
    problem, gain, tolerance, resolution, floor, _ = dynamics
    routing = problem.routing
    gradient = dynamics.gradient(start)
    inertia = 1 / (duration * gain)
    # Where U′ is singular, a step must stay near enough to its start for the linearisation to hold.
    resolution = jnp.where(floor > 0, jnp.minimum(resolution, 1e-4 * start), resolution)
    concavity = -problem.utility.curvature(jnp.maximum(start, resolution))
    flow_terms = inertia / _GAMMA + jnp.maximum(concavity, 0)
    loads = routing.loads(start)
    link_terms = jnp.maximum(dynamics.prices(loads)[1], 0)
    # A flow that woke for a slope within the error of the rates would chatter on its floor.
    doubt = jnp.minimum(
        0.3 * routing.along(link_terms * routing.loads(resolution)),
        30 * tolerance * abs(problem.utility.slope(start)),
    )
    rests = (start <= floor) & (gradient <= doubt)
    solve = routing.solver(jnp.where(rests, jnp.inf, flow_terms), link_terms)
    accuracy = 0.01 * flow_terms * (resolution + tolerance * start)

    stages = [solve(gradient, accuracy)]
    for points, memory in zip(_POINTS, _MEMORY, strict=True):
        point = start + _combine(points, stages)
        gradient = dynamics.gradient(point)
        stages.append(solve(gradient + inertia * _combine(memory, stages), accuracy))
    end = point + stages[-1]
    bends = tuple(_combine(weights, stages) for weights in _INTERPOLATION)
    middle = _Quartic(0.0, 1.0, start, end, bends).evaluate(0.5)

    # The embedded estimate is blind to a flow that should have left the floor, or stopped on it.
    keenest = jnp.maximum(gradient, dynamics.gradient(middle))
    pull = jnp.where(rests, keenest, jnp.where(end <= floor, gradient, 0))
    overslept = (pull - doubt) / flow_terms
    tunnelled = jnp.where(end > floor, floor - middle, 0)
    error = jnp.maximum(abs(stages[-1]), jnp.maximum(overslept, tunnelled))
    error /= resolution + tolerance * jnp.maximum(start, end)
    # Near a capacity the price hangs on the room that is left.
    room = jnp.abs(problem.capacity - loads)
    link_error = abs(routing.loads(stages[-1])) / (10 * tolerance * room + 1e-13 * loads)
    error = jnp.maximum(error, link_error.max())

    return end, jnp.where(jnp.isnan(error), jnp.inf, error), bends


def _combine(weights: tuple[float, ...], stages: list[jax.Array]) -> Any:
    return sum(weight * stage for weight, stage in zip(weights, stages, strict=True))


def _error_norm(errors: jax.Array) -> jax.Array:
    """The usual root mean square, except that no flow can hide far in a crowd."""
    return jnp.maximum(jnp.sqrt(jnp.mean(errors**2)), errors.max() / 30)


class _Progress(NamedTuple):
    elapsed: jax.Array
    rates: jax.Array
    recorded: jax.Array
    steps: jax.Array
    finished: jax.Array


def integrate(
    dynamics: Dynamics, start: jax.Array, times: jax.Array, max_steps: int
) -> tuple[jax.Array, jax.Array]:
    """The rates at `times`, from `start` at time 0, and whether all were reached.

    A fast flow that hits its floor late needs steps too short for the clock, which then restarts.
    """

    def run(state: _Progress) -> _Progress:
        remaining = jnp.maximum(times - state.elapsed, 0)
        speed = dynamics.gain * abs(dynamics.gradient(state.rates))
        first_step = (0.01 * (state.rates + dynamics.resolution) / speed).min()
        records_and_end = [diffrax.SubSaveAt(ts=remaining), diffrax.SubSaveAt(t1=True)]
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda _, rates, dynamics: dynamics.gain * dynamics.gradient(rates)),
            Rodas(),
            t0=0.0,
            t1=remaining[-1],
            dt0=jnp.minimum(first_step, remaining[-1]),
            y0=state.rates,
            args=dynamics,
            saveat=diffrax.SaveAt(subs=records_and_end),
            stepsize_controller=diffrax.PIDController(rtol=0.0, atol=1.0, norm=_error_norm),
            adjoint=diffrax.ForwardMode(),
            max_steps=max_steps,
            throw=False,
        )
        (_, (stop,)), (recorded, (rates,)) = solution.ts, solution.ys
        return _Progress(
            state.elapsed + stop,
            rates,
            jnp.where(times[:, None] < state.elapsed, state.recorded, recorded),
            state.steps + solution.stats["num_steps"],
            jnp.asarray(solution.result == diffrax.RESULTS.successful),
        )

    zero, recorded = jnp.zeros(()), jnp.zeros((len(times), len(start)))
    state = _Progress(zero, jnp.maximum(start, dynamics.floor), recorded, zero, zero > 0)
    state = jax.lax.while_loop(lambda now: ~now.finished & (now.steps < max_steps), run, state)
    rates = jnp.where(times[:, None] == 0, start, jnp.maximum(state.recorded, dynamics.floor))
    return rates, state.finished
