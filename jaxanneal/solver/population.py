"""The compiled part of the search: a population of chains under any kernel.

An island is one block of chains. It cools in stages of constant β, and before a stage it may
resample: chains of low energy replace those of high energy, as in population annealing (Hukushima
and Iba 2003). Each lane also keeps the best state that it has held.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal.kernels.base import Parts
from jaxanneal.kernels.best import KeepBest, Kept
from jaxanneal.kernels.common.fusion import as_one_kernel, row_at
from jaxanneal.kernels.common.randomness import (
    U32,
    Clock,
    Stream,
    Words,
    chain_keys,
    philox,
    unit_interval,
)


class InitialChains(NamedTuple):
    indices: Any  # (lanes,) each chain's number among all islands
    states: Any  # (*state, lanes), or None for uniform draws


class Island(NamedTuple):
    keys: Words
    block: Kept
    rises: jax.Array  # how many steps have gone uphill
    # Since the last resampling: the sum of the energy above that of lane 0, and its terms.
    total: jax.Array
    terms: jax.Array


class Schedule(NamedTuple):
    """What to do next, in arrays of a fixed length. A stretch is the stages up to a resampling."""

    now: Clock  # in steps of the kernel
    steps: Any
    betas: Any
    num_stretches: Any
    bounds: Any  # the first stage of each stretch, and one more
    selection: Any  # a stretch begins by resampling with exp(−selection · U / the largest scale)


class View(NamedTuple):
    """States shaped (*state, lanes), with the parts of their energies."""

    states: Any
    energy: Parts


def start(shared: tuple[KeepBest, jax.Array, jax.Array], initial: InitialChains) -> Island:
    kernel, seed, run = shared
    keys = chain_keys(seed, run, initial.indices)
    block = kernel.inner.start(Stream(keys, Clock.at(0)), initial.states)
    kept = Kept(block, block, kernel.inner.measure(block))
    zeros = jnp.zeros(len(initial.indices), jnp.float32)
    return Island(keys, kept, zeros.astype(U32), zeros, zeros)


def advance(shared: tuple[KeepBest, Schedule], island: Island) -> Island:
    kernel, schedule = shared

    def stretch(index: jax.Array, carry: tuple[Island, Clock]) -> tuple[Island, Clock]:
        island, clock = carry
        island = lax.cond(
            schedule.selection[index] > 0,
            lambda: _resample(island, clock, schedule.selection[index]),
            lambda: island,
        )
        carry = island, clock
        inputs = schedule.betas, schedule.steps, schedule.bounds[index], schedule.bounds[index + 1]
        if kernel.fusable:
            return as_one_kernel(_walk, kernel, carry, *inputs)
        return _walk(kernel, carry, *inputs)

    return lax.fori_loop(0, schedule.num_stretches, stretch, (island, schedule.now))[0]


def view(kernel: KeepBest, island: Island) -> tuple[View, View, jax.Array, jax.Array]:
    """The chains as they are and at their best, their uphill steps, and whether they are sound."""
    block, (current, best) = island.block, kernel.read(island.block)
    sound = jnp.broadcast_to(kernel.sound(block), island.rises.shape)
    return View(current, kernel.measure(block)), View(best, block.lowest), island.rises, sound


def _walk(
    kernel: KeepBest, carry: tuple[Island, Clock], *schedule: jax.Array
) -> tuple[Island, Clock]:
    betas, steps, first, stop = schedule

    def stage(index: jax.Array, carry: tuple[Island, Clock]) -> tuple[Island, Clock]:
        beta = jnp.full(len(carry[0].rises), row_at(betas, index))

        def step(_: Any, carry: tuple[Island, Clock]) -> tuple[Island, Clock]:
            (keys, before, rises, total, terms), clock = carry[0], carry[1].tick()
            block = kernel.step(before, beta, Stream(keys, clock))
            energy = kernel.measure(block)
            rises += (_excess(energy, kernel.measure(before), kernel.ratios) > 0).astype(U32)
            total += _excess(energy, tuple(part[:1] for part in energy), kernel.ratios)
            return Island(keys, block, rises, total, terms + 1), clock

        return lax.fori_loop(U32(0), row_at(steps, index), step, carry)

    return lax.fori_loop(first, stop, stage, carry)


def _excess(energy: Parts, other: Parts, ratios: jax.Array) -> jax.Array:
    """energy − other. Subtracting digit by digit keeps a small cost beside a huge penalty."""
    pairs = enumerate(zip(energy, other, strict=True))
    terms = [(mine - theirs).astype(jnp.float32) * ratios[k] for k, (mine, theirs) in pairs]
    return sum(terms[1:], terms[0])


def _resample(island: Island, clock: Clock, selection: jax.Array) -> Island:
    """Systematic resampling, which gives each chain its share of the lanes to within one.

    It goes by the mean energy since the last one. The energy of the moment is mostly thermal noise.
    """
    excess = island.total / jnp.maximum(island.terms, 1)
    weights = jnp.exp(-selection * jnp.nan_to_num(excess - excess.min()))
    shares = jnp.cumsum(weights) / weights.sum() * len(weights)
    # No kernel makes so many draws in a step as to reach this counter.
    word = philox([key[0] for key in island.keys], (0, *clock, U32(2**32 - 1)))[0]
    marks = jnp.arange(len(weights)) + unit_interval(word)
    method = "compare_all" if len(weights) <= 256 else "scan"
    parents = jnp.minimum(jnp.searchsorted(shares, marks, method=method), len(weights) - 1)
    current = jax.tree.map(
        lambda leaf: leaf.at[..., parents].get(mode="promise_in_bounds"), island.block.current
    )
    zeros = jnp.zeros_like(island.total)
    return island._replace(block=island.block._replace(current=current), total=zeros, terms=zeros)
