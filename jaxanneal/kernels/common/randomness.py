"""Random words as a pure function of (chain, step, place), so no generator state is carried."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxanneal._core.pytrees import Array
from jaxanneal.kernels.common.instructions import wide_product

U32 = np.uint32
Words = tuple[jax.Array, ...]
_FACTORS = U32(0xD2511F53), U32(0xCD9E8D57)


@partial(jax.jit, static_argnames="rounds", inline=True)  # traced once, however often it is used
def _rounds(key: Words, counter: Words, rounds: int) -> Words:
    k0, k1 = key
    x0, x1, x2, x3 = jnp.broadcast_arrays(*counter)
    for _ in range(rounds):
        (high0, low0), (high2, low2) = map(wide_product, (x0, x2), _FACTORS)
        x0, x1, x2, x3 = high2 ^ x1 ^ k0, low2, high0 ^ x3 ^ k1, low0
        k0, k1 = k0 + U32(0x9E3779B9), k1 + U32(0xBB67AE85)
    return x0, x1, x2, x3


def philox(key: Iterable[ArrayLike], counter: Iterable[ArrayLike], rounds: int = 7) -> Words:
    """Philox4x32 (Salmon et al. 2011): four words from a two-word key and a four-word counter.

    Seven rounds are the fewest that its authors found to pass BigCrush.
    """
    keys, counters = (tuple(jnp.asarray(word, U32) for word in part) for part in (key, counter))
    return _rounds(keys, counters, rounds)


def chain_keys(seed: Array, temperature: Array, index: Array) -> Words:
    """The key of chain `index` at the temperature with this number; no other chain affects it."""
    return philox(seed, (index, temperature, 0, 0), rounds=10)[:2]


class Clock(NamedTuple):
    """The number of a step, in two words."""

    low: Array
    high: Array

    @staticmethod
    def at(steps: int | Sequence[int] | np.ndarray) -> "Clock":
        """The clock at a step, or at each of an array of steps."""
        steps = np.asarray(steps, np.int64)
        return Clock((steps % 2**32).astype(U32), (steps >> 32).astype(U32))

    def tick(self, steps: int = 1) -> "Clock":
        low = jnp.asarray(self.low) + U32(steps)
        return Clock(low, self.high + (low < U32(steps)).astype(U32))

    def before(self, other: "Clock") -> Array:
        return (self.high < other.high) | ((self.high == other.high) & (self.low < other.low))

    def or_earlier(self, other: "Clock") -> "Clock":
        return jax.tree.map(partial(jnp.where, self.before(other)), self, other)

    def as_float(self) -> jax.Array:
        return self.high.astype(jnp.float32) * 2.0**32 + self.low.astype(jnp.float32)


class Stream(NamedTuple):
    """The random numbers of one step of a block of chains. Step 0 draws the start."""

    keys: Words  # two words, each (lanes,)
    clock: Clock

    @property
    def lanes(self) -> int:
        return len(self.keys[0])

    def words(self, place: ArrayLike = 0, draw: int = 0) -> Words:
        """Four independent words for each chain and `place`, which broadcasts against (lanes,)."""
        return philox(self.keys, (place, *self.clock, jnp.full_like(self.keys[0], draw)))


class SweepNoise(NamedTuple):
    """One uniform for each site of a sweep, at a tenth of the cost of Philox.

    As in SplitMix (Steele, Lea and Flood 2014), a site's word is a point of a progression with a
    random start and stride, put through a mixer. Philox draws both afresh for each chain and
    sweep, so every word is exactly uniform, and only the sites of one sweep share anything.
    """

    start: jax.Array
    stride: jax.Array
    mask: jax.Array
    dither: jax.Array

    @staticmethod
    def draw(stream: Stream) -> "SweepNoise":
        # XLA runs Philox once for each word used, which is most of a tiny system's sweep.
        start, stride = stream.words()[:2]
        # The mask and the dither need only be evenly spread, as a golden-ratio progression is.
        mask = stream.keys[0] + jnp.asarray(stream.clock.low) * U32(0x9E3779B9)
        return SweepNoise(start, stride | U32(1), mask, unit_interval(mask))

    def word(self, site: jax.Array) -> jax.Array:
        # Scrambling the site first leaves no three sites in step. It is shared by all lanes.
        scrambled = _mix(site, U32(0))
        return _mix(self.start + self.stride * (scrambled ^ (scrambled >> 15)), self.mask)

    def uniform(self, site: jax.Array) -> jax.Array:
        """Uniform on (0, 2^31]. The dither keeps chances below 2^-31 from rounding to zero."""
        return (self.word(site) >> 1).astype(jnp.int32).astype(jnp.float32) + self.dither


def _mix(word: jax.Array, mask: ArrayLike) -> jax.Array:
    """A bijection whose high bits depend on every bit; the constants are from Hash Prospector."""
    word = (word ^ (word >> 16)) * U32(0x21F0AAAD)
    return (word ^ (word >> 15) ^ mask) * U32(0x735A2D97)


def unit_interval(word: jax.Array) -> jax.Array:
    """A float32 uniform on (0, 1], finest near 0."""
    return ((word >> 1).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31


def below(size: ArrayLike, word: jax.Array, finer: ArrayLike = 0) -> jax.Array:
    """A uniform number below `size`. With a second word, its bias is under size / 2^64."""
    high, low = wide_product(word, size)
    carried = low + wide_product(jnp.full_like(word, finer), size)[0] < low
    return high + carried.astype(U32)


def fine_uniform(word: jax.Array, finer: jax.Array) -> jax.Array:
    """Uniform on (0, 2^31]. The second word keeps chances below 2^-31 from rounding to zero."""
    return (word >> 1).astype(jnp.int32).astype(jnp.float32) + unit_interval(finer)
