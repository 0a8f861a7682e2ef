"""The kinds of local term."""

import math
from dataclasses import field

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial

from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal.kernels.common.categorical import Candidates, Value
from jaxanneal.kernels.common.elementwise import elementwise
from jaxanneal.kernels.common.fusion import at
from jaxanneal.kernels.local.packed_sums import PackedSums
from jaxanneal.kernels.local.terms import (
    MOST_FUSED_READS,
    Costs,
    Family,
    Lookup,
    Reading,
    Slotted,
    Values,
)

_MOST_SUMS = 8  # over a long row, each of which is compiled


@pytree
class Products(Slotted):
    """The fields of `Tables`: a slot is a group of neighbours."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    factor: int = field(metadata=STATIC)

    def slot_costs(self, slot: jax.Array, others: list[jax.Array], candidates: Values) -> Costs:
        def total(weights: jax.Array) -> int | jax.Array:
            return sum(w * x for w, x in zip(weights.astype(jnp.int32), others, strict=True))

        return [[total(at(limb, slot)) for limb in self.weights]]

    def costs(
        self, row: jax.Array, value_at: Lookup, candidates: Values, trips: int | None
    ) -> Costs:
        (sums,) = super().costs(row, value_at, [1], trips)
        fields = [self.factor * s + at(b, row) for s, b in zip(sums, self.biases, strict=True)]
        return [[c * field for field in fields] for c in candidates]


@pytree
class Bonds(Family):
    """The two limbs are Σ s_i s_j and Σ s_i."""

    shape: tuple[int, ...] = field(metadata=STATIC)

    def costs(
        self, row: jax.Array, value_at: Lookup, candidates: Values, trips: int | None
    ) -> Costs:
        ups: int | jax.Array = 0
        for axis, side in enumerate(self.shape):
            stride = math.prod(self.shape[axis + 1 :])
            place, across = row // stride % side, (side - 1) * stride
            ups += value_at(jnp.where(place == 0, row + across, row - stride))
            ups += value_at(jnp.where(place == side - 1, row - across, row + stride))
        return [[4 * c * (ups - len(self.shape)), 2 * c] for c in candidates]


@pytree
class Agreements(Slotted):
    """Of a Potts model. A slot is a group of neighbours."""

    weights: tuple[Array, ...]  # per limb, like `others`, in a type that holds the sum of a row

    def slot_costs(self, slot: jax.Array, others: list[jax.Array], candidates: Values) -> Costs:
        def total(weights: jax.Array, candidate: Value) -> int | jax.Array:
            pairs = zip(weights, others, strict=True)
            return sum(jnp.where(other == candidate, weight, 0) for weight, other in pairs)

        return [[total(at(limb, slot), c) for limb in self.weights] for c in candidates]

    def read(self, row: jax.Array, value_at: Lookup, candidates: Candidates, trips: int) -> Reading:
        sums = PackedSums(candidates.size, 8 * self.weights[0].dtype.itemsize)
        pieces = -(-max(trips, 1) * self.slot_width // MOST_FUSED_READS)
        if candidates.stacked or (pieces > 1 and sums.num_words * len(self.weights) > _MOST_SUMS):
            return super().read(row, value_at, candidates, trips)
        slots = at(self.starts, row) + jnp.arange(-(-max(trips, 1) // pieces) * pieces, dtype="u4")
        in_row = (slots < at(self.starts, row + 1))[:, None]

        def by_piece(array: jax.Array) -> list[jax.Array]:
            return list(array.reshape(pieces, -1).T if pieces > 1 else array.ravel())

        weights = [by_piece(jnp.where(in_row, at(limb, slots), 0)) for limb in self.weights]
        values = list(map(value_at, by_piece(at(self.others, slots))))
        if pieces == 1:
            return Partial(lambda *inputs: sums.costs(sums.of(*inputs)), weights, values)
        # XLA would transpose all the neighbours' values to sum them in one reduction.
        words = elementwise(sums.of, jax.tree.map(lambda w: w[:, None], weights), values)
        words = lax.optimization_barrier(words)
        return Partial(sums.costs, jax.tree.map(lambda x: x.sum(0, dtype=x.dtype), words))


@pytree
class Fields(Family):
    entries: tuple[Array, ...]  # per limb, (n, q)

    def costs(
        self, row: jax.Array, value_at: Lookup, candidates: Values, trips: int | None
    ) -> Costs:
        return [[at(at(limb, row), c) for limb in self.entries] for c in candidates]


@pytree
class Parities(Slotted):
    """A weight that counts where an odd number of binary sites are 1."""

    weights: tuple[Array, ...]  # per limb, (slots,)

    def slot_costs(self, slot: jax.Array, others: list[jax.Array], candidates: Values) -> Costs:
        weights = [at(limb, slot) for limb in self.weights]
        return [
            [w * jnp.astype((sum(others) + c) & 1, w.dtype) for w in weights] for c in candidates
        ]


@pytree
class Lookups(Slotted):
    """A table for each term, with an entry for each choice of its sites' values."""

    bases: Array  # (slots,) where the term's table begins
    strides: Array  # (slots, 1 + width) of the row itself, then of the others
    entries: tuple[Array, ...]  # per limb

    def slot_costs(self, slot: jax.Array, others: list[jax.Array], candidates: Values) -> Costs:
        own, *strides = at(self.strides, slot)
        index = at(self.bases, slot) + sum(s * x for s, x in zip(strides, others, strict=True))
        return [[at(limb, index + own * c) for limb in self.entries] for c in candidates]
