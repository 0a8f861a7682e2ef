"""The Gibbs update of one binary site, and what the sweeps of quadratic models share.

A site goes up with probability 1 / (1 + exp(β ΔU)), where ΔU is the cost of raising it. The
subclasses of `QuadraticGibbs` are memory layouts for the sweep that applies this to each row of
`Tables` in turn. They use the same random number at the same site, so they follow the same path.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal import digits
from jaxanneal.kernels.base import STATIC, Kernel, Parts, Readout
from jaxanneal.kernels.randomness import Stream, SweepNoise
from jaxanneal.models.tables import Tables

# The minimax polynomial for 2^x on [-1/2, 1/2], highest power first, to float32's precision.
_EXP2 = (1.3276472e-3, 9.6755413e-3, 5.5507133e-2, 0.24022120, 0.69314697, 1.00000007)
_ROUNDER = 1.5 * 2**23  # adding this leaves a float32's nearest integer in its low bits

# Whether the sites of some rows go up, given the rows and their fields.
Rule = Callable[..., jax.Array]


def exp2(x: jax.Array) -> jax.Array:
    """2^x for x ≥ 0, capped at 2^96. It skips the cases that `jnp.exp` spends its time on."""
    x = jnp.where(x < 96, x, np.float32(96))
    whole = lax.bitcast_convert_type(x + _ROUNDER, jnp.int32)
    fraction = x - (whole - np.float32(_ROUNDER).view(np.int32)).astype(jnp.float32)
    power: Any = _EXP2[0]
    for coefficient in _EXP2[1:]:
        power = power * fraction + coefficient
    scaled = lax.bitcast_convert_type(power, jnp.int32) + (whole << 23)
    return lax.bitcast_convert_type(scaled, jnp.float32)


class HeatBath(NamedTuple):
    """The Gibbs rule for one sweep."""

    noise: SweepNoise
    rate: jax.Array  # β per unit of field, in base 2

    def __call__(self, row: jax.Array, field: jax.Array) -> jax.Array:
        # Draw the less likely value: small uniforms are exact in float32, those near 1 are not.
        odds = exp2(self.rate * jnp.abs(field))
        uniform = self.noise.uniform(row)
        return (uniform * odds + uniform < 2.0**31) ^ (field < 0)

    def solved_for_field(self, num_rows: int) -> "Thresholds":
        """The same rule with all but a comparison worked out ahead, for every row at once."""
        uniform = self.noise.uniform(jnp.arange(num_rows, dtype=jnp.uint32)[:, None])
        return Thresholds(jnp.log2((2.0**31 - uniform) / uniform) / self.rate)


class Thresholds(NamedTuple):
    limits: jax.Array  # (n, lanes): a field smaller than this is defied

    def __call__(self, row: jax.Array, field: jax.Array) -> jax.Array:
        return (jnp.abs(field) < self.limits[row]) ^ (field < 0)


class Forced(NamedTuple):
    """Sets given values. Sweeping with it from all down counts the energy of any start exactly."""

    up: jax.Array  # (n, lanes) bool

    def __call__(self, row: jax.Array, field: jax.Array) -> jax.Array:
        return self.up[row.reshape(row.shape[:1])]


class Spins(NamedTuple):
    masks: jax.Array  # (n, lanes) int8: −1 where up and 0 where down, so `&` multiplies
    counts: tuple[digits.Digits, ...]  # the tracked observable; one count per limb for the energy
    sums: tuple[jax.Array, ...] = ()  # Σ_j weights[i, j] x_j, in kernels that keep it


@dataclass(frozen=True)
class QuadraticGibbs(Kernel):
    tables: Tables
    tracks: str | None = field(metadata=STATIC)
    shape: tuple[int, ...] = field(metadata=STATIC)

    @abstractmethod
    def sweep(self, block: Spins, rule: Rule) -> Spins:
        """Apply `rule` to each row in turn, and keep the counts up to date."""

    @property
    def num_sites(self) -> int:
        return len(self.tables.graph.sites)

    def start(self, stream: Stream, states: jax.Array | None) -> Spins:
        if states is None:
            rows = jnp.arange(self.num_sites, dtype=jnp.uint32)[:, None]
            up = SweepNoise.draw(stream).word(rows) >> 31 == 1
        else:
            up = jnp.asarray(states).reshape(-1, stream.lanes)[self.tables.graph.sites] > 0
        block = self.all_down(stream.lanes)
        return self.sweep(block, Forced(up)) if self.num_sites else block

    def all_down(self, lanes: int) -> Spins:
        zero = jnp.zeros(lanes, jnp.int32)
        counts: list[digits.Digits] = [(zero,)] if self.tracks == "magnetization" else []
        if self.tracks == "energy":
            counts = [tuple(zero + digit for digit in self.tables.all_down)]
            counts += [(zero, zero) for _ in self.tables.weights[1:]]
        return Spins(jnp.zeros((self.num_sites, lanes), jnp.int8), tuple(counts))

    def step(self, block: Spins, beta: jax.Array, stream: Stream) -> Spins:
        return self.sweep(block, self.heat_bath(beta, stream)) if self.num_sites else block

    def heat_bath(self, beta: jax.Array, stream: Stream) -> Any:
        root = jnp.asarray(self.tables.root_unit, jnp.float32)
        # The barrier stops XLA from multiplying the roots first. The cap makes ∞ · 0 a tie.
        rate = lax.optimization_barrier(beta * root) * (root * np.float32(np.log2(np.e)))
        return HeatBath(SweepNoise.draw(stream), jnp.minimum(rate, 1e30))

    def fields(self, sums: Sequence[Any], biases: Sequence[Any]) -> list[jax.Array]:
        """Each limb's field, from its sums over the neighbours that are up."""
        factor = 2 if self.tables.spins else 1
        return [factor * s.astype(jnp.int32) + b for s, b in zip(sums, biases, strict=True)]

    def decide(self, rule: Rule, row: jax.Array, fields: Sequence[jax.Array]) -> jax.Array:
        """The new masks of the sites at `row`."""
        field = fields[0].astype(jnp.float32)
        if len(fields) > 1:
            field += fields[1].astype(jnp.float32) * jnp.float32(self.tables.ratios[1])
        return -rule(row, field).astype(jnp.int8)

    def recount(
        self, counts: tuple, old: jax.Array, new: jax.Array, fields: Sequence[jax.Array]
    ) -> tuple:
        """`counts` after one row, or a stack of rows, went from the masks `old` to `new`."""
        raised = (old - new).astype(jnp.int32)
        changes = [raised * field for field in fields] if self.tracks == "energy" else [raised]
        return tuple(map(digits.add if raised.ndim == 1 else digits.add_sum, counts, changes))

    def read(self, block: Spins) -> jax.Array:
        up = -block.masks[self.tables.graph.rows]
        return (2 * up - 1 if self.tables.spins else up).reshape(*self.shape, up.shape[-1])

    def measure(self, block: Spins) -> Parts:
        if self.tracks == "magnetization" and self.tables.spins:
            return (2 * block.counts[0][0] - self.num_sites,)
        return tuple(digit for count in block.counts for digit in count)

    def readout(self) -> Readout:
        if self.tracks == "magnetization":
            return Readout(0.0, (1 / max(self.num_sites, 1),))
        places = digits.place_values(len(self.tables.all_down)).tolist()
        return Readout(self.tables.offset, tuple(u * p for u in self.tables.units for p in places))


def without_buckets(tables: Tables) -> Tables:
    """`tables` for a kernel that needs no buckets, so that like graphs share its compilation."""
    return replace(tables, graph=replace(tables.graph, buckets=()))


def masked_sum(weights: Sequence[jax.Array], masks: Sequence[jax.Array]) -> jax.Array:
    """Σ weights[k] · x_k in the weights' own type, added as a tree to shorten the dependencies."""
    terms = [w & mask.astype(w.dtype) for w, mask in zip(weights, masks, strict=True)]
    while len(terms) > 1:
        terms = [a + b for a, b in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]
