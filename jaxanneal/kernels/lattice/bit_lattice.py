"""The checkerboard sweep of a uniform lattice, in multispin coding: 32 sites in a word.

The lattice is cut into up to 32 equal tiles, and bit b of every word belongs to tile b. A word
never mixes chains, so each chain keeps its own β and its own key. Each colour is one array of
words, halved along the first axis: entry (k, *rest) is that colour's site in row 2k or 2k + 1.
"""

import functools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._core import digits
from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.base import GPU_UNROLL, Layout, Parts, Readout
from jaxanneal.kernels.common.block_sizes import even_blocks, gpu_block_size
from jaxanneal.kernels.common.elementwise import elementwise
from jaxanneal.kernels.common.randomness import U32, Stream
from jaxanneal.kernels.lattice.bit_planes import bernoulli_bits, fixed_point_chances, spread, union
from jaxanneal.models.binary.lattice import UniformLattice, tiling

Colours = tuple[jax.Array, jax.Array]
SPLIT_SITES = 2**22  # below this, trading edge rows costs more than a device adds


@pytree
class BitLattice(Layout):
    name = "bit-sliced lattice"

    model: UniformLattice

    @functools.cached_property
    def tiles(self) -> tuple[int, ...]:
        return tiling(self.model.shape)

    @property
    def tile_shape(self) -> tuple[int, ...]:
        return tuple(map(operator.floordiv, self.model.shape, self.tiles))

    @property
    def word_shape(self) -> tuple[int, ...]:
        return (self.tile_shape[0] // 2, *self.tile_shape[1:])

    @property
    def unroll(self) -> int:  # type: ignore[override]
        return 1 if self.on_cpu else GPU_UNROLL

    @property
    def splits(self) -> bool:  # type: ignore[override]
        return self.model.num_sites >= SPLIT_SITES

    def block_size(self, num_chains: int) -> int:
        words = math.prod(self.tile_shape)
        if not self.on_cpu:
            return gpu_block_size(num_chains, 16 * words)
        # Vectors run along the chains, or else along the last axis of a single lattice.
        if num_chains < 8 or (words >= 2**14 and self.word_shape[-1] >= 128):
            return 1
        return even_blocks(num_chains, min(2**14 // words, num_chains // 2, 256), 32)

    def start(self, stream: Stream, states: jax.Array | None) -> Colours:
        if states is None:
            black, white = stream.words(self._places())[:2]
            return black & self._used_bits(), white & self._used_bits()
        num_axes, num_tiles = len(self.tiles), math.prod(self.tiles)
        interleaved = [
            size for pair in zip(self.tiles, self.tile_shape, strict=True) for size in pair
        ]
        up = (jnp.asarray(states) > 0).reshape(*interleaved, stream.lanes)
        up = up.transpose(*range(0, 2 * num_axes, 2), *range(1, 2 * num_axes, 2), 2 * num_axes)
        up = up.reshape(num_tiles, *self.tile_shape, stream.lanes)
        words = (up.astype(U32) << self._bit_numbers()).sum(0, dtype=U32)
        return self._swap_odd_columns(words[0::2], words[1::2])

    def read(self, block: Colours) -> jax.Array:
        num_axes, lanes = len(self.tiles), block[0].shape[-1]
        words = jnp.stack(self._swap_odd_columns(*block), 1).reshape(*self.tile_shape, lanes)
        up = ((words >> self._bit_numbers()) & 1).astype(jnp.int8)
        interleaved = [axis + shift for axis in range(num_axes) for shift in (0, num_axes)]
        up = up.reshape(*self.tiles, *self.tile_shape, lanes).transpose(*interleaved, 2 * num_axes)
        return 2 * up.reshape(*self.model.shape, lanes) - 1

    def step(self, block: Colours, beta: jax.Array, stream: Stream) -> Colours:
        degree = 2 * len(self.tiles)
        # With no field, a majority of k is as strong up as down, which halves the cases.
        ups = np.arange(degree + 1 if self.model.has_field else degree // 2 + 1)
        coupling, bias = jnp.float32(self.model.coupling), jnp.float32(self.model.field)
        pulls = (coupling * (2 * ups - degree).astype(np.float32) + bias)[:, None]
        costs = jnp.where(pulls == 0, 0, 2 * jnp.abs(pulls) * beta)
        chances = fixed_point_chances(1 / (1 + jnp.exp(costs)), stream.words(draw=6)[0])

        def new_word(around: list, words: tuple, chances: list, pulls: list) -> jax.Array:
            at_least = _count_in_unary(around)
            exactly = [at_least[k] & ~at_least[k + 1] for k in range(degree + 1)]
            if self.model.has_field:
                cases = exactly
                likely = union(exactly[k] & spread(pulls[k] > 0) for k in ups)
            else:
                cases = [exactly[k] | exactly[degree - k] for k in ups]
                likely = at_least[degree // 2 + 1] ^ spread(pulls[0] > 0)
                chances = [*chances[:-1], U32(2**31)]  # a tie's, as a constant that folds away
            # Masking the result instead gives the same bits, but runs far slower on a CPU.
            used = self._used_bits()
            return (likely & used) ^ bernoulli_bits([case & used for case in cases], chances, words)

        def redraw(colour: int, other: jax.Array) -> jax.Array:
            def drawn(around: list, stream: Stream, place: jax.Array, *odds: list) -> jax.Array:
                words = sum((stream.words(place, 3 * colour + k) for k in range(3)), ())
                return new_word(around, words, *odds)

            around = self._neighbours(colour, other)
            inputs = around, stream, self._places(), list(chances), list(pulls)
            new = drawn(*inputs) if self.on_cpu else elementwise(drawn, *inputs)
            # The barrier keeps each half sweep one fusion, which XLA might otherwise repeat.
            return lax.optimization_barrier(new)

        black = redraw(0, block[1])
        return black, redraw(1, black)

    def measure(self, block: Colours) -> Parts:
        num_sites = self.model.num_sites
        parts: list[jax.Array] = []
        if self.tracks == "energy":
            broken = [block[1] ^ other for other in self._neighbours(1, block[0])]
            parts += self._signed_count(broken, len(self.tiles) * num_sites)
        if self.tracks == "magnetization" or self.model.has_field:
            parts += [-part for part in self._signed_count(list(block), num_sites)]
        return tuple(parts)

    def readout(self) -> Readout:
        places = digits.place_values(self._num_digits()).tolist()
        factors = [-self.model.coupling, -self.model.field][: 1 + self.model.has_field]
        factors = factors if self.tracks == "energy" else [1 / self.model.num_sites]
        return Readout(0.0, tuple(factor * place for factor in factors for place in places))

    def _num_digits(self) -> int:
        return 1 if len(self.tiles) * self.model.num_sites < 2**29 else 2

    def _signed_count(self, arrays: list[jax.Array], total: int) -> digits.Digits:
        """`total` minus twice the number of bits that are set."""
        ones = sum(lax.population_count(array).astype(jnp.int32) for array in arrays)
        lanes = arrays[0].shape[-1]
        start = tuple(
            jnp.full(lanes, d, jnp.int32) for d in digits.split(total, self._num_digits())
        )
        # Plain sums are faster than sums of digits, so use them as far as they cannot overflow.
        run = math.gcd(math.prod(self.word_shape), 2**20)
        runs = jnp.reshape(ones, (-1, run, lanes)).sum(1, dtype=jnp.int32)
        return digits.add_sum(start, -2 * runs)

    def _neighbours(self, colour: int, other: jax.Array) -> list[jax.Array]:
        """The words that hold the neighbours of one colour, from the array of the other."""
        above, below = self._shift(other, 0, -1), self._shift(other, 0, 1)
        found = [other, jnp.where(self._odd_columns() ^ bool(colour), below, above)]
        return found + [
            self._shift(other, a, s) for a in range(1, len(self.tiles)) for s in (-1, 1)
        ]

    def _shift(self, words: jax.Array, axis: int, step: int) -> jax.Array:
        """The words one place along `axis`. Past the edge of a tile lies the next tile's bit."""
        stride, count = math.prod(self.tiles[axis + 1 :]), self.tiles[axis]
        last = U32(
            sum(1 << b for b in range(math.prod(self.tiles)) if b // stride % count == count - 1)
        )
        near, far = U32(stride % 32), U32(stride * (count - 1))
        head, tail = jnp.split(words, [1 if step > 0 else words.shape[axis] - 1], axis)
        if count > 1 and step > 0:
            head = ((head >> near) & ~last) | ((head << far) & last)
        elif count > 1:
            tail = ((tail & ~last) << near) | ((tail & last) >> far)
        return jnp.concatenate([tail, head], axis)

    def _odd_columns(self) -> jax.Array:
        """Where the coordinates after the first add up to an odd number."""
        shape = (*self.word_shape, 1)
        total = sum(lax.broadcasted_iota(U32, shape, axis) for axis in range(1, len(self.tiles)))
        return jnp.asarray(total & 1 == 1)

    def _swap_odd_columns(self, first: jax.Array, second: jax.Array) -> Colours:
        """Turns even and odd rows into the two colours, and back."""
        odd = self._odd_columns()
        return jnp.where(odd, second, first), jnp.where(odd, first, second)

    def _places(self) -> jax.Array:
        return jnp.arange(math.prod(self.word_shape), dtype=U32).reshape(*self.word_shape, 1)

    def _bit_numbers(self) -> jax.Array:
        return jnp.arange(math.prod(self.tiles), dtype=U32).reshape(
            -1, *[1] * (len(self.tiles) + 1)
        )

    def _used_bits(self) -> np.uint32:
        return U32(2 ** math.prod(self.tiles) - 1)


def _count_in_unary(words: list[jax.Array]) -> list:
    """For each k, the bits where at least k of `words` are set."""
    at_least: list = [~U32(0)] + [U32(0)] * (len(words) + 1)
    for seen, word in enumerate(words, 1):
        for k in range(seen, 0, -1):
            at_least[k] = at_least[k] | (at_least[k - 1] & word)
    return at_least
