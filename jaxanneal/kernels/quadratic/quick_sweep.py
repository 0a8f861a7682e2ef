"""The CPU sweep for searching: the site loop, with its random numbers read from a table.

Each site takes a run of the table at a random place, one entry for each chain (Isakov et al. 2015).
That is much cheaper than drawing afresh. Chains then share numbers, and chances are multiples of
2^-13, which is why only the solver uses it.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._core.pytrees import Array, pytree
from jaxanneal.kernels.common.randomness import U32, Stream
from jaxanneal.kernels.quadratic.site_loop import SiteLoop

_BITS = 13  # the table must stay in the fastest cache
_TIE = 0.25  # a free flip is charged this much, so that a fixed order cannot trap the chain


@cache
def allowances(lanes: int) -> np.ndarray:
    """The quantiles of −log₂(uniform), shuffled, and wrapped round for the last run."""
    table = -np.log2((np.random.default_rng(0).permutation(2**_BITS) + 0.5) / 2**_BITS)
    return np.resize(table, 2**_BITS + lanes).astype(np.float32)


class TabulatedMetropolis(NamedTuple):
    table: Array
    start: jax.Array
    rate: jax.Array

    def goes_up(self, row: jax.Array, field: jax.Array, up: jax.Array) -> jax.Array:
        word = (row + self.start) * U32(0x21F0AAAD)
        place = ((word ^ (word >> 15)) * U32(0x735A2D97)) >> (32 - _BITS)
        allowed = lax.dynamic_slice(self.table, [place], field.shape, allow_negative_indices=False)
        cost = jnp.where(field == 0, np.float32(_TIE), self.rate * jnp.where(up, -field, field))
        return up ^ (cost < allowed)


@pytree
class QuickSweep(SiteLoop):
    table: Array  # from `allowances`

    def rule_at(self, beta: jax.Array, stream: Stream) -> TabulatedMetropolis:
        rate = self.tables.units.rate(beta)
        return TabulatedMetropolis(self.table, stream.words()[0][0], rate)
