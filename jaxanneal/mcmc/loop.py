"""A block of chains under any kernel, schedule and observable, with its running sums."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core import sums
from jaxanneal._core.functions import PerChain
from jaxanneal._core.pytrees import STATIC, pytree
from jaxanneal.kernels.base import Kernel, Parts, Readout
from jaxanneal.kernels.common.fusion import as_one_kernel
from jaxanneal.kernels.common.randomness import Clock, Stream, Words
from jaxanneal.mcmc.observables import Observable


class Tally(NamedTuple):
    """What a block has seen so far. Every array ends in the axis of the chains."""

    sums: tuple[sums.Sum, ...]  # Σ f(X_i), part by part
    valid: jax.Array  # whether every β was a number ≥ 0, and the block is sound
    centre: Parts = ()  # f at the end of the burn-in
    squares: sums.Sum = ()  # Σ (f − centre)² since then, in units of the first part
    states: Any = ()  # only in a report, and only if the process asks for them


class Spread(NamedTuple):
    """Asks for the variance along each chain."""

    burn_in: Clock
    ratios: tuple[float, ...]  # the parts' scales over the first's, so that squares stay in range


class Chains(NamedTuple):
    keys: Words
    block: Any  # the states, in the kernel's own layout
    tally: Tally


@pytree
@dataclass(frozen=True)
class Process:
    """All that defines the chains of a block, apart from their keys and starts."""

    kernel: Kernel
    observable: Observable
    schedule: PerChain
    built_in_schedule: bool = field(metadata=STATIC)
    spread: Spread | None = None
    reports_states: bool = field(default=False, metadata=STATIC)

    @property
    def is_fused(self) -> bool:
        """A user's function may hold anything, so with one only the kernel's own sweep is fused."""
        return bool(self.kernel.fusable and self.observable.tracked and self.built_in_schedule)

    def select(self, chains: Any) -> "Process":
        """The process of the chains at the given indices."""
        function = self.observable.function
        observable = replace(self.observable, function=function and function.select(chains))
        return replace(self, schedule=self.schedule.select(chains), observable=observable)

    def start(self, keys: Words, states: Any | None) -> Chains:
        """Chains at step 0: at `states`, shaped (*state, lanes), or at uniform draws if `None`."""
        stream = Stream(keys, Clock.at(0))
        block = self.kernel.start(stream, states)
        parts = jax.eval_shape(lambda: self.observable.measure(self.kernel, block, stream.lanes))
        tally = Tally(tuple(map(sums.zero, parts)), jnp.ones(stream.lanes, bool))
        if self.spread is not None:
            centre = tuple(jnp.zeros(part.shape, part.dtype) for part in parts)
            tally = tally._replace(
                centre=centre, squares=sums.zero(centre[0].astype(_float_type(centre[0])))
            )
        return Chains(keys, block, tally)

    def advance(self, chains: Chains, now: Clock, stop: Clock) -> Chains:
        """Take the steps after `now`, up to and including `stop`."""
        if self.is_fused:
            return as_one_kernel(Process._loop, self, chains, now, stop)
        return self._loop(chains, now, stop)

    def record(self, chains: Chains, now: Clock, stops: Clock, keep: Any) -> tuple[Chains, Any]:
        """Advance to each of `stops` in turn, and stack what `keep` takes from the chains there."""

        def leg(carry: tuple[Chains, Clock], stop: Clock) -> tuple[tuple[Chains, Clock], Any]:
            chains = self.advance(*carry, stop)
            return (chains, stop), keep(chains)

        (chains, _), kept = lax.scan(leg, (chains, now), stops)
        return chains, kept

    def report(self, chains: Chains) -> Tally:
        """What a job hears at a recorded step."""
        states = self.kernel.read(chains.block) if self.reports_states else ()
        return chains.tally._replace(states=states)

    def _loop(self, chains: Chains, now: Clock, stop: Clock) -> Chains:
        schedule = self.schedule
        if self.built_in_schedule:  # in float32, also where a user's function needs 64 bits
            schedule = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), schedule)

        def step(carry: tuple[Any, Tally, Clock]) -> tuple[Any, Tally, Clock]:
            block, tally, clock = carry
            stream = Stream(chains.keys, clock.tick())
            n = stream.clock.as_float() if self.built_in_schedule else stream.clock.low.astype("i4")
            beta = schedule(n, None, stream.lanes).astype(jnp.float32)
            block = self.kernel.step(block, beta, stream)
            return block, self._observe(block, tally, beta, stream), stream.clock

        def apart(_: Any, carry: Any) -> Any:
            return lax.optimization_barrier(step(carry))  # or XLA would fuse, and repeat, steps

        carry = chains.block, chains.tally, now
        if (unroll := self.kernel.unroll) > 1:
            carry = lax.while_loop(
                lambda carry: carry[2].tick(unroll - 1).before(stop),
                lambda carry: lax.fori_loop(0, unroll, apart, carry, unroll=True),
                carry,
            )
        block, tally, _ = lax.while_loop(lambda carry: carry[2].before(stop), step, carry)
        return Chains(chains.keys, block, tally)

    def _observe(self, block: Any, tally: Tally, beta: jax.Array, stream: Stream) -> Tally:
        parts = self.observable.measure(self.kernel, block, stream.lanes)
        valid = tally.valid & (beta >= 0) & self.kernel.sound(block)
        tally = tally._replace(sums=tuple(map(sums.add, tally.sums, parts)), valid=valid)
        if self.spread is None:
            return tally
        counting = self.spread.burn_in.tick().before(stream.clock)
        centre = tuple(jnp.where(counting, c, p) for c, p in zip(tally.centre, parts, strict=True))
        deviation = sum(
            (part - middle).astype(_float_type(part)) * jnp.float32(ratio)
            for part, middle, ratio in zip(parts, centre, self.spread.ratios, strict=True)
        )
        return tally._replace(centre=centre, squares=sums.add(tally.squares, jnp.square(deviation)))


def _float_type(part: jax.Array) -> Any:
    return jnp.promote_types(part.dtype, jnp.float32)


def total(readout: Readout, parts: tuple[sums.Sum, ...], dtype: Any) -> Any:
    """Σ (f(X_i) − offset), from the sums of the parts."""
    pairs = zip(readout.scales, parts, strict=True)
    return sum(scale * sums.value(part, dtype) for scale, part in pairs)
