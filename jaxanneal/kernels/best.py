"""Any kernel, keeping beside each chain the first of the lowest states that it has been in.

`keep_best(kernel)` starts from and reads as pairs (current states, best states).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import checks
from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.base import Kernel, Parts, Wrapping, where_chains
from jaxanneal.kernels.common.randomness import U32, Stream
from jaxanneal.kernels.local.base import Rows
from jaxanneal.kernels.local.single_site import SingleSite

_MOST_COPIED = 64  # sites; beyond that, copying a state costs more than a step


def keep_best(kernel: Kernel) -> "KeepBest":
    """`kernel` must track the energy."""
    scales = kernel.readout().scales
    xp: Any = jnp if any(map(checks.is_traced, scales)) else np
    largest = xp.abs(xp.array(scales)).max()
    ratios = (xp.array(scales) / xp.where(largest == 0, 1, largest)).astype(np.float32)
    lazily = isinstance(kernel, SingleSite) and kernel.num_sites > _MOST_COPIED
    return (KeepBestLazily if lazily else KeepBest)(kernel, ratios)


class Kept(NamedTuple):
    current: Any  # the inner kernel's block
    best: Any
    lowest: Parts  # the energy of `best`


@pytree
@dataclass(frozen=True)
class KeepBest(Wrapping):
    ratios: Any  # what the parts of the energy are worth, in proportion

    @property
    def fusable(self) -> bool:  # type: ignore[override]
        return self.inner.fusable

    def start(self, stream: Stream, states: Any | None) -> Kept:
        current = self.inner.start(stream, None if states is None else states[0])
        best = current if states is None else self.inner.start(stream, states[1])
        return Kept(current, best, self.inner.measure(best))

    def step(self, block: Kept, beta: jax.Array, stream: Stream) -> Kept:
        current = self.inner.step(block.current, beta, stream)
        energy = self.inner.measure(current)
        lower = _is_lower(self.ratios, energy, block.lowest)
        return Kept(current, *where_chains(lower, (current, energy), block[1:]))

    def read(self, block: Kept) -> Any:
        return self.inner.read(block.current), self.inner.read(block.best)

    def measure(self, block: Kept) -> Parts:
        return self.inner.measure(block.current)

    def sound(self, block: Kept) -> Any:
        return self.inner.sound(block.current)


def _is_lower(ratios: Any, energy: Parts, lowest: Parts) -> jax.Array:
    # Subtracting part by part is exact, however large the energies are.
    parts = zip(ratios, energy, lowest, strict=True)
    return sum(ratio * (a - b).astype(jnp.float32) for ratio, a, b in parts) < 0  # type: ignore[return-value]


class Journal(NamedTuple):
    """The best state, as the values that sites had before they were next visited."""

    values: jax.Array  # (n, lanes)
    stamps: jax.Array  # (n, lanes) the record that each of those belongs to
    record: jax.Array  # (lanes,) the number of the latest


@pytree
@dataclass(frozen=True)
class KeepBestLazily(KeepBest):
    """For steps at single sites. A new record copies nothing: it only outdates the journal."""

    def start(self, stream: Stream, states: Any | None) -> Kept:
        block = super().start(stream, states)
        stamps = jnp.zeros(block.best.values.shape, U32)
        return block._replace(best=Journal(block.best.values, stamps, stamps[0]))

    def step(self, block: Kept, beta: jax.Array, stream: Stream) -> Kept:
        inputs = beta, stream, self.ratios, U32(stream.lanes)
        return self.inner.loop(_step_and_note, block, *inputs)

    def read(self, block: Kept) -> Any:
        values, stamps, record = block.best
        best = jnp.where(stamps == record, values, block.current.values)
        return self.inner.read(block.current), self.inner.in_users_terms(best)


def _step_and_note(
    kernel: SingleSite, block: Kept, beta: jax.Array, stream: Stream, ratios: Any, lanes: jax.Array
) -> Kept:
    values, stamps, record = block.best
    move = kernel.move(block.current, beta, stream, lanes)
    current = Rows(kernel.write(block.current.values, move.row, move.new, lanes), move.counts)
    stamp = kernel.fetch(stamps, move.row)
    kept = jnp.where(stamp == record, kernel.fetch(values, move.row), move.old)
    values = kernel.write(values, move.row, kept, lanes)
    # Using the old stamp orders its read before this write, which can then be made in place.
    stamps = kernel.write(stamps, move.row, jnp.maximum(stamp, record), lanes)
    energy = kernel.measure(current)
    lower = _is_lower(ratios, energy, block.lowest)
    journal = Journal(values, stamps, record + lower.astype(U32))
    return Kept(current, journal, where_chains(lower, energy, block.lowest))
