"""Independent copies of any kernel's chain, observed together."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from jaxanneal._core import digits
from jaxanneal._core.pytrees import STATIC, pytree
from jaxanneal.kernels.base import Parts, Readout, Wrapping
from jaxanneal.kernels.common.randomness import U32, Stream


@pytree
@dataclass(frozen=True)
class Replicated(Wrapping):
    """A block is a tuple of the inner kernel's blocks.

    The overlap is the share of sites at which two replicas agree, over all pairs, scaled to be 1
    for equal states and 0 for independent uniform ones. For spins that is the mean of s_i s'_i.
    """

    overlap: Readout | None  # from the number of agreements, if that is what is tracked
    count: int = field(metadata=STATIC)

    def _streams(self, stream: Stream) -> list[Stream]:
        # Philox gives unrelated numbers for any two keys.
        first, second = stream.keys
        masks = [U32(0x9E3779B9 * replica % 2**32) for replica in range(self.count)]
        return [stream._replace(keys=(first, second ^ mask)) for mask in masks]

    def start(self, stream: Stream, states: Any | None) -> tuple:
        return tuple(
            self.inner.start(own, jax.tree.map(lambda x, k=replica: x[k], states))
            for replica, own in enumerate(self._streams(stream))
        )

    def step(self, block: tuple, beta: jax.Array, stream: Stream) -> tuple:
        pairs = zip(block, self._streams(stream), strict=True)
        return tuple(self.inner.step(replica, beta, own) for replica, own in pairs)

    def read(self, block: tuple) -> Any:
        return jax.tree.map(lambda *x: jnp.stack(x), *map(self.inner.read, block))

    def measure(self, block: tuple) -> Parts:
        if self.overlap is None:
            return tuple(map(jnp.stack, zip(*map(self.inner.measure, block), strict=True)))
        pairs = itertools.combinations(map(self.inner.read, block), 2)
        agreements = sum((a == b).astype(jnp.int32) for a, b in pairs)
        by_site = jnp.reshape(agreements, (-1, jnp.shape(agreements)[-1]))
        zero = jnp.zeros(by_site.shape[1], jnp.int32)
        return digits.add_sum((zero,) * len(self.overlap.scales), by_site)

    def readout(self) -> Readout:
        return self.overlap or self.inner.readout()

    def sound(self, block: tuple) -> Any:
        return math.prod(self.inner.sound(replica) for replica in block) != 0


def overlap_readout(num_sites: int, by_chance: Any, replicas: int) -> Readout:
    """`by_chance` is at how many sites two uniform states agree, on average."""
    pairs, spare = math.comb(replicas, 2), num_sites - by_chance
    spare += spare == 0
    places = digits.place_values(1 if pairs * num_sites < digits.BASE else 2).tolist()
    return Readout(-by_chance / spare, tuple(place / (pairs * spare) for place in places))
