"""Several small signed sums side by side in one uint32, so that one multiply-add serves all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal.kernels.common.randomness import U32


class Subfields(NamedTuple):
    bits: int  # of each: 8, 16 or 32

    @property
    def per_word(self) -> int:
        return 32 // self.bits

    @property
    def ones(self) -> np.uint32:
        return U32((2**32 - 1) // (2**self.bits - 1))

    @property
    def zeros(self) -> np.uint32:
        """The word that sums start from. Each is held above half its range, so none borrows."""
        return self.ones << U32(self.bits - 1) if self.per_word > 1 else U32(0)

    def joined(self, values: jax.Array) -> jax.Array:
        """The words of `values`, `per_word` to a word along the last axis."""
        values = values.astype(U32).reshape(*values.shape[:-1], -1, self.per_word)
        return (values << self.bits * jnp.arange(self.per_word, dtype=U32)).sum(-1, dtype=U32)

    def get(self, words: jax.Array, index: jax.Array | int) -> jax.Array:
        """The int32 sums at `index`."""
        if self.per_word == 1:
            return words.astype(jnp.int32)
        half = 2 ** (self.bits - 1)
        sums = (words >> U32(self.bits) * index) & U32(2 * half - 1)
        return sums.astype(jnp.int32) - half
