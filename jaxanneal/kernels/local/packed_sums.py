"""The weight of a site's neighbours that have each value, with several such sums in a word."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.kernels.common.subfields import Subfields
from jaxanneal.kernels.local.terms import Costs

Words = list[list[jax.Array]]  # uint32, by limb


class PackedSums(NamedTuple):
    size: int  # how many values there are
    bits: int  # of each sum, with its sign: 8, 16 or 32

    @property
    def num_words(self) -> int:
        return -(-self.size * self.bits // 32)

    def of(self, weights: Sequence[Sequence[jax.Array]], values: Sequence[jax.Array]) -> Words:
        """The sums, given each limb's weights of the neighbours, and their values."""
        each = map(self._shares, zip(*weights, strict=True), values)
        return jax.tree.map(lambda *words: sum(words), *each)

    def _shares(self, weights: Sequence[jax.Array], value: jax.Array) -> Words:
        """What one neighbour adds."""
        place = value.astype(np.uint8).astype(np.uint32) * self.bits
        shifted = [weight.astype(np.uint32) << (place & 31) for weight in weights]
        if self.num_words == 1:
            return [[word] for word in shifted]
        return [
            [jnp.where(place >> 5 == k, word, 0) for k in range(self.num_words)] for word in shifted
        ]

    def costs(self, sums: Words) -> Costs:
        """The sums apart, up to a constant."""
        if self.bits == 32:
            return [[limb[value].astype(np.int32) for limb in sums] for value in range(self.size)]
        halves = Subfields(self.bits).zeros
        return [
            [((limb[place // 32] + halves) >> place % 32) & (2**self.bits - 1) for limb in sums]
            for place in range(0, self.size * self.bits, self.bits)
        ]
