"""Other ways to run a γ sweep. Each function gives its rate in updates per nanosecond."""

import dimod
import jax
import jax.numpy as jnp
import numpy as np
import openjij
import thrml
from dwave.samplers import SimulatedAnnealingSampler
from harness import seconds, warm_seconds
from thrml import models as thrml_models


def _bqm(model: object) -> dimod.BQM:
    return dimod.BQM.from_numpy_vectors(model.linear, (*model.pairs.T, model.weights), 0, "SPIN")


def _betas(gamma: float, steps: int) -> np.ndarray:
    return gamma * np.log(np.arange(1, steps + 1))


def dwave(model: object, gammas: np.ndarray, steps: int, reads: int = 1) -> float:
    """The faster of its two acceptance rules, on the same schedules, with no estimator."""
    sampler, bqm = SimulatedAnnealingSampler(), _bqm(model)

    def sweep(rule: str) -> None:
        for gamma in gammas:
            schedule = {"beta_schedule_type": "custom", "beta_schedule": _betas(gamma, steps)}
            sampler.sample(bqm, num_reads=reads, proposal_acceptance_criteria=rule, **schedule)

    fastest = min(seconds(lambda rule=rule: sweep(rule)) for rule in ("Metropolis", "Gibbs"))
    return model.num_sites * len(gammas) * steps * reads / fastest / 1e9


def open_jij(model: object, gammas: np.ndarray, steps: int) -> float:
    sampler, bqm = openjij.SASampler(), _bqm(model)
    schedules = [[[beta, 1] for beta in _betas(gamma, steps).tolist()] for gamma in gammas]
    taken = seconds(lambda: [sampler.sample(bqm, schedule=each, sparse=True) for each in schedules])
    return model.num_sites * len(gammas) * steps / taken / 1e9


def thrml_blocks(model: object, chains: int, steps: int) -> float:
    """Block Gibbs over our colour classes, at a fixed β, with no estimator."""
    nodes = np.array([thrml.SpinNode() for _ in model.labels])
    edges = list(map(tuple, nodes[model.pairs]))
    weights = jnp.asarray(-model.linear), jnp.asarray(-model.weights), jnp.array(0.5)
    blocks = [thrml.Block(list(nodes[model.colours == c])) for c in np.unique(model.colours)]
    program = thrml_models.IsingSamplingProgram(
        thrml_models.IsingEBM(list(nodes), edges, *weights), blocks, []
    )
    start = [jnp.ones(len(block.nodes), bool) for block in blocks]
    schedule = thrml.SamplingSchedule(steps, 1, 1)
    run = jax.jit(
        jax.vmap(lambda key: thrml.sample_states(key, program, schedule, start, [], blocks))
    )
    keys = jax.random.split(jax.random.key(0), chains)
    return (
        model.num_sites
        * chains
        * steps
        / warm_seconds(lambda: jax.block_until_ready(run(keys)), 1)
        / 1e9
    )


def _plain_sweep(
    step: object, start: jax.Array, gammas: np.ndarray, chains: int, steps: int
) -> float:
    """`vmap` of a `scan` that sums the magnetization. As in a sweep, no two chains share a key."""

    def chain(key: jax.Array, gamma: jax.Array) -> jax.Array:
        def advance(carry: tuple, n: jax.Array) -> tuple:
            spins = step(jax.random.fold_in(key, n), carry[0], gamma * jnp.log(n))
            return (spins, carry[1] + spins.mean()), None

        return jax.lax.scan(advance, (start, 0.0), jnp.arange(1, steps + 1))[0][1] / steps

    run = jax.jit(jax.vmap(jax.vmap(chain, (0, None))))
    keys = jax.random.split(jax.random.key(0), (len(gammas), chains))
    taken = warm_seconds(lambda: run(keys, gammas).block_until_ready(), 1)
    return start.size * len(gammas) * chains * steps / taken / 1e9


def plain_checkerboard(side: int, gammas: np.ndarray, chains: int, steps: int) -> float:
    black = np.indices((side, side)).sum(0) % 2 == 0

    def step(key: jax.Array, spins: jax.Array, beta: jax.Array) -> jax.Array:
        uniform = jax.random.uniform(key, spins.shape)
        for colour in (black, ~black):
            around = sum(jnp.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
            up = uniform < jax.nn.sigmoid(2 * beta * around)
            spins = jnp.where(colour, jnp.where(up, 1, -1).astype(jnp.int8), spins)
        return spins

    return _plain_sweep(step, jnp.ones((side, side), jnp.int8), gammas, chains, steps)


def plain_sites(model: object, gammas: np.ndarray, chains: int, steps: int) -> float:
    upper = model.upper_triangle.toarray()
    couplings, fields = jnp.asarray(upper + upper.T), jnp.asarray(model.linear)

    def step(key: jax.Array, spins: jax.Array, beta: jax.Array) -> jax.Array:
        def visit(spins: jax.Array, inputs: tuple) -> tuple:
            site, uniform = inputs
            up = uniform < jax.nn.sigmoid(-2 * beta * (fields[site] + couplings[site] @ spins))
            return spins.at[site].set(jnp.where(up, 1.0, -1.0)), None

        inputs = jnp.arange(len(spins)), jax.random.uniform(key, spins.shape)
        return jax.lax.scan(visit, spins, inputs)[0]

    return _plain_sweep(step, jnp.ones(model.num_sites), gammas, chains, steps)
