"""`anneal`: one chain as a pure function, whose `vmap` reaches the kernels for many chains."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from jaxanneal import schedules
from jaxanneal._core import checks, limits
from jaxanneal._core.functions import PerChain, can_use_64_bits, needs_64_bits
from jaxanneal.driver import scope
from jaxanneal.kernels.base import widen
from jaxanneal.kernels.common.randomness import Clock
from jaxanneal.kernels.select import check_kernel, choose_kernel
from jaxanneal.mcmc import loop as chain
from jaxanneal.mcmc.observables import Observable, ObservableLike, check_observable
from jaxanneal.models.base import Model
from jaxanneal.models.wrappers import replicated


class Chain(NamedTuple):
    """The end of a chain, and its values along the way."""

    state: Any  # X_n
    average: jax.Array  # A_n = (f(X_1) + … + f(X_n)) / n, in float32
    states: Any  # X at each step of `record_at`, along the first axis
    averages: jax.Array  # A at each step of `record_at`


@scope.local_job
def anneal(
    key: jax.Array,
    model: Model,
    schedule: schedules.Schedule,
    num_steps: int,
    *,
    observable: ObservableLike = None,
    record_at: Any = None,
    initial_state: Any = None,
    kernel: str | None = None,
    replicas: int = 1,
) -> Chain:
    """Run one chain. This is pure: `jit` it, and `vmap` it over keys, schedules and starts.

    Args:
        key: A JAX random key.
        model: The energy to sample from.
        schedule: Maps the step n = 1, 2, … to β. If a β is negative or NaN, the average is NaN.
        num_steps: How many steps to take. With none, the average is NaN.
        observable: `"magnetization"`, `"energy"`, `"state"`, or a JAX function of one state. The
            default is the magnetization of a binary model, and the energy of any other.
        record_at: The steps at which to keep the state and the average; by default the last.
        initial_state: X_0; by default a uniform draw.
        kernel: The transition, if not the model's usual one.
        replicas: How many independent copies make up a chain. The observable then receives their
            states stacked along a first axis, and may be `"overlap"`, which becomes the default.
    """
    model = replicated(model, replicas)
    kernel = check_kernel(model, kernel)
    num_steps = checks.integer("num_steps", num_steps, 0, limits.STEPS)
    records = [num_steps] if record_at is None else checks.record_points(record_at, num_steps)
    observed = check_observable(model, observable)
    kept = len(records) * sum(leaf.size for leaf in jax.tree.leaves(model.state_like()))
    if len(records) > 1:
        checks.integer("the number of values in the recorded states", kept, 0, limits.SITES * 10)
    built_in = isinstance(schedule, schedules.BuiltIn)
    if not built_in:
        schedule = schedules.for_steps(schedule, num_steps)
    elif any(np.ndim(leaf) for leaf in jax.tree.leaves(schedule)):
        raise ValueError("schedule holds arrays, but anneal runs one chain: use jax.vmap for many")
    if initial_state is not None:
        initial_state = model.check_states("initial_state", initial_state)
        if batch := model.batch_shape(initial_state):
            raise ValueError(f"initial_state must be one state, got a batch of shape {batch}")
        if num_steps and isinstance(schedule, schedules.Logarithmic):
            schedules.warn_of_a_lost_start(kernel, lambda: schedule.n0, stacklevel=3)
    stops = Clock.at(records if record_at is None else np.append(records, num_steps))
    functions = PerChain.of(schedule), observed
    form, key = (kernel, built_in, len(records)), _checked(key)
    with jax.enable_x64(can_use_64_bits() and needs_64_bits((model.functions(), functions))):
        return _one(form, key, initial_state, model, stops, functions)


def _checked(key: Any) -> jax.Array:
    if not hasattr(key, "dtype") or not (
        key.ndim or jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    ):
        raise TypeError(f"key must come from jax.random.key(seed), got {checks.describe(key)}")
    key = key if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else jax.random.wrap_key_data(key)
    if key.ndim:
        raise ValueError(f"key must be one key, got shape {key.shape}: use jax.vmap for many")
    return key


class _Batch(NamedTuple):
    """What can differ between chains. `keys` and `starts` always have an axis of chains."""

    keys: jax.Array
    starts: Any
    schedule: PerChain
    observable: Observable


@partial(jax.jit, static_argnums=0)
def _one(
    form: tuple, key: jax.Array, start: Any, model: Model, stops: Clock, functions: tuple
) -> Chain:
    kernel, built_in, num_records = form
    own = jax.tree.map(lambda x: x[None], (jax.random.bits(key, (2,), jnp.uint32), start))
    states, averages = _many(kernel, built_in)(model, stops, _Batch(*own, *functions))
    last, recorded = (
        jax.tree.map(lambda x, at=at: x[0, at], (widen(states), averages))
        for at in (-1, slice(num_records))
    )
    return Chain(*last, *recorded)


def _many(kernel: str, built_in: bool) -> Any:
    """A function of a batch of chains that folds each enclosing `vmap` into that batch."""
    run = custom_vmap(partial(_run_blocks, kernel, built_in))

    @run.def_vmap
    @scope.local_job
    def fold(size: int, batched: Any, model: Model, stops: Clock, batch: _Batch) -> Any:
        if any(jax.tree.leaves(batched[:2])):  # a model for each chain: nothing to share

            def one(index: jax.Array) -> Any:
                pick = lambda b, x: x[index] if b else x  # noqa: E731
                return run(*jax.tree.map(pick, tuple(batched), (model, stops, batch)))

            result = lax.map(one, jnp.arange(size))
            return result, jax.tree.map(lambda _: True, result)
        inner = batch.keys.shape[-2]

        def merged(x: jax.Array, outer: bool, mapped: bool = True) -> jax.Array:
            x = x if outer else x[None]
            x = x if mapped else x[:, None]
            return jnp.broadcast_to(x, (size, inner, *x.shape[2:])).reshape(
                size * inner, *x.shape[2:]
            )

        def merge(node: Any, outer: Any) -> Any:
            if not isinstance(node, PerChain):
                return merged(node, outer)
            flags = list(zip(outer.leaves, node.mapped, strict=True))
            leaves = [
                merged(x, *f) if any(f) else x for x, f in zip(node.leaves, flags, strict=True)
            ]
            return replace(node, leaves=leaves, mapped=tuple(map(any, flags)))

        batch = jax.tree.map(merge, batch, batched[2], is_leaf=lambda x: isinstance(x, PerChain))
        result = jax.tree.map(
            lambda x: x.reshape(size, inner, *x.shape[1:]), run(model, stops, batch)
        )
        return result, jax.tree.map(lambda _: True, result)

    return run


def _run_blocks(name: str, built_in: bool, model: Model, stops: Clock, batch: _Batch) -> Any:
    """States and averages, shaped (chains, stops, ...)."""
    count = len(batch.keys)
    kernel = choose_kernel(model, name, count, batch.observable.tracked)
    everyone = chain.Process(kernel, batch.observable, batch.schedule, built_in)
    readout = batch.observable.readout(kernel)

    def run_block(members: jax.Array) -> Any:
        process = everyone.select(members)
        starts = jax.tree.map(lambda x: jnp.moveaxis(x[members], 0, -1), batch.starts)

        def keep(chains: chain.Chains) -> Any:
            total = chain.total(readout, chains.tally.sums, np.float32)
            return kernel.read(chains.block), jnp.where(chains.tally.valid, total, jnp.nan)

        chains = process.start(tuple(batch.keys[members].T), starts)
        states, totals = process.record(chains, Clock.at(0), stops, keep)[1]
        steps = stops.as_float().reshape(-1, *[1] * (totals.ndim - 1))
        averages = (readout.offset + totals / steps).astype(jnp.float32)
        return jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), (states, averages))

    lanes = kernel.block_size(count)
    members = np.minimum(np.arange(-(-count // lanes) * lanes), count - 1).reshape(-1, lanes)
    results = lax.map(run_block, members)
    return jax.tree.map(lambda x: x.reshape(members.size, *x.shape[2:])[:count], results)
