"""One draw among q candidates, and the Metropolis test, in elementwise operations and loops.

Values by candidate come as a list: of q arrays where q is small, so that the work unrolls and
fuses, and otherwise of one array whose first axis is the candidates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxanneal.kernels.common.fusion import in_memory, row_at
from jaxanneal.kernels.common.instructions import exp2
from jaxanneal.kernels.common.randomness import U32, Stream, below, fine_uniform

T = TypeVar("T")
Value: TypeAlias = jax.Array | np.signedinteger | int  # of a site: a constant, if work unrolls

_MOST_UNROLLED, _MOST_UNROLLED_ON_GPU = 8, 16


class Candidates(NamedTuple):
    """The values 0, …, size − 1."""

    size: int
    on_gpu: bool = False  # where each trip of a loop is a launch

    @property
    def dtype(self) -> type[np.signedinteger]:
        return np.int8 if self.size < 128 else np.int32

    @property
    def stacked(self) -> bool:
        return self.size > (_MOST_UNROLLED_ON_GPU if self.on_gpu else _MOST_UNROLLED)

    def column(self) -> jax.Array:
        return jnp.arange(self.size, dtype=self.dtype)[:, None]

    def values(self) -> list[Value]:
        if self.stacked:
            return [self.column()]
        return list(np.arange(self.size, dtype=self.dtype))

    def listed(self, array: jax.Array) -> list[jax.Array]:
        """The list for an array whose first axis is the candidates."""
        return [array] if self.stacked else list(array)

    def fold(
        self, step: Callable[[T, Value, jax.Array], T], start: T, items: Sequence[jax.Array]
    ) -> T:
        """The last result of `step(result so far, value, item)` over the candidates."""
        if self.stacked:
            if self.on_gpu:  # or each unrolled step would have its own copy of the items' code
                items = lax.optimization_barrier(items)

            def one(value: jax.Array, carry: T) -> T:
                return step(carry, value.astype(self.dtype), row_at(items[0], value))

            unroll = _MOST_UNROLLED_ON_GPU if self.on_gpu else 1
            return lax.fori_loop(U32(0), U32(self.size), one, start, unroll=unroll)
        for value, item in zip(self.values(), items, strict=True):
            start = step(start, value, item)
        return start

    def least(self, items: Sequence[jax.Array]) -> jax.Array:
        if self.stacked and self.on_gpu:
            return items[0].min(0)
        return self.fold(lambda least, _, x: jnp.minimum(least, x), self._first(items), items)

    def take(self, items: Sequence[jax.Array], chosen: jax.Array) -> jax.Array:
        """Each chain's item at the value `chosen`."""
        if self.stacked and self.on_gpu:
            return jnp.take_along_axis(items[0], chosen[None], 0, mode="clip")[0]
        return self.fold(
            lambda so_far, v, x: jnp.where(chosen == v, x, so_far), self._first(items), items
        )

    def heat_bath(
        self, costs: Sequence[jax.Array], rate: jax.Array, uniform: jax.Array
    ) -> jax.Array:
        """A value with chances ∝ 2^(−rate · cost). The least cost is 0, and ∞ is never drawn."""
        powers = [-rate * cost for cost in costs]
        weights = [exp2(jnp.where(power > -96, power, -96.0)) for power in powers]
        return self.draw(weights, uniform)

    def draw(self, weights: Sequence[jax.Array], uniform: jax.Array) -> jax.Array:
        """A value with chances ∝ `weights`, from a uniform on (0, 2^31].

        The likeliest comes last, since small uniforms are exact in float32 and large ones are not.
        """

        def weigh(so_far: tuple, value: Value, weight: jax.Array) -> tuple:
            total, most, likeliest = so_far
            return (
                total + weight,
                jnp.maximum(most, weight),
                jnp.where(weight > most, value, likeliest),
            )

        def walk(so_far: tuple, value: Value, weight: jax.Array) -> tuple:
            below, passed = so_far
            below += jnp.where(value == likeliest, 0, weight)
            return below, passed + (below < target).astype(self.dtype)

        nothing, first = jnp.zeros_like(uniform), jnp.zeros(uniform.shape, self.dtype)
        total, _, likeliest = self.fold(weigh, (nothing, nothing, first), weights)
        target = uniform * (total * 2.0**-31)
        passed = self.fold(walk, (nothing, first), weights)[1]
        return jnp.where(passed < self.size, passed, likeliest)

    def _first(self, items: Sequence[jax.Array]) -> jax.Array:
        return items[0][0] if self.stacked else items[0]


def accepts(cost: jax.Array, rate: jax.Array, uniform: jax.Array) -> jax.Array:
    """True with probability min(1, 2^(−rate · cost)), and never for a cost of ∞ or NaN."""
    return (cost <= 0) | (uniform * exp2(rate * jnp.abs(cost)) <= 2.0**31)


class SiteProposal(NamedTuple):
    """A uniform site, what picks a different value there, and the uniform of the test."""

    site: jax.Array
    word: jax.Array | None
    uniform: jax.Array

    @staticmethod
    def draw(stream: Stream, num_sites: int, most_values: int, on_cpu: bool) -> "SiteProposal":
        site, spare, value, test = stream.words()
        drawn = SiteProposal(below(num_sites, site, spare), value, fine_uniform(test, spare << 16))
        if most_values <= 2:
            return in_memory(drawn._replace(word=None), stream.clock.low, on_cpu)._replace(
                word=jnp.zeros_like(site)
            )
        return in_memory(drawn, stream.clock.low, on_cpu)

    def other_value(self, old: jax.Array, size: ArrayLike) -> jax.Array:
        """A uniform value below `size` that is not `old`, unless there is no other."""
        assert self.word is not None
        size = jnp.asarray(size, U32)
        moved = old.astype(U32) + 1 + below(size - 1, self.word)
        return jnp.where(moved < size, moved, moved - size).astype(old.dtype)
