"""Energies that are sums of local terms, in exact integers, as single-site kernels read them.

Sites are renumbered as rows, in sweep order, and take the values 0, 1, …. A family is a kind of
term. It says what the terms at one row are worth for each candidate value of that row.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal.kernels.common.categorical import Value
from jaxanneal.kernels.common.fusion import at
from jaxanneal.kernels.common.units import Units

_UNROLLED_SLOTS = 4

Lookup = Callable[[jax.Array], jax.Array]  # the values at a row, in one chain or in many
Values = Sequence[Value]  # the candidates, as `Candidates.values` lists them
Trips = tuple[int, ...] | None  # for each family, a static bound on the slots of a row
Costs = list[list[ArrayLike]]  # by candidate, then by limb


class Family(ABC):
    @abstractmethod
    def costs(
        self, row: jax.Array, value_at: Lookup, candidates: Values, trips: int | None
    ) -> Costs:
        """The energy of the terms at `row`. `trips` is `None`, or a static bound on its slots."""


@dataclass(frozen=True)
class Slotted(Family):
    """Terms in compressed rows: those of a row fill its slots."""

    starts: Array  # (n + 1,) each row's first slot
    others: Array  # (slots, width) the other rows in each

    @abstractmethod
    def slot_costs(self, slot: jax.Array, others: list[jax.Array], candidates: Values) -> Costs:
        """The energy in one slot, given the values of its other rows."""

    def costs(
        self, row: jax.Array, value_at: Lookup, candidates: Values, trips: int | None
    ) -> Costs:
        first, stop = at(self.starts, row), at(self.starts, row + 1)

        def of(slot: jax.Array) -> Costs:
            return self.slot_costs(slot, list(map(value_at, at(self.others, slot))), candidates)

        def add(slot: jax.Array, total: Costs) -> Costs:
            return jax.tree.map(jnp.add, total, of(slot))

        def add_if_in_row(trip: jax.Array, total: Costs) -> Costs:
            slot = first + jnp.asarray(trip, first.dtype)
            return jax.tree.map(lambda a, b: jnp.where(slot < stop, a, b), add(slot, total), total)

        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), jax.eval_shape(of, first))
        if trips is None:
            return lax.fori_loop(first, stop, add, zeros)
        return lax.fori_loop(0, trips, add_if_in_row, zeros, unroll=_UNROLLED_SLOTS)


class RowClass(NamedTuple):
    """Consecutive rows of one colour and of like length."""

    start: int
    stop: int
    trips: tuple[int, ...]  # for each family, the most slots in one of them


@pytree
class LocalTerms:
    families: tuple[Family, ...]
    units: Units
    all_zero: Array  # (limbs, 2) the digits of the energy when every row is 0
    sites: Array | None  # (n,) the site of each row; None if they are the same
    rows: Array | None  # (n,) the row of each site
    sizes: Array | None  # (n,) how many values each row takes; None if all take `most_values`
    most_values: int = field(metadata=STATIC)
    shape: tuple[int, ...] = field(metadata=STATIC)
    spins: bool = field(metadata=STATIC)  # whether users see 0 as −1
    classes: tuple[RowClass, ...] = field(default=(), metadata=STATIC)
    trips: Trips = field(default=None, metadata=STATIC)  # see `for_single_sites`

    def for_single_sites(self) -> "LocalTerms":
        """Without classes; and with trips that serve every row, if rows are short and alike."""
        longest = np.max([(0,) * len(self.families), *(part.trips for part in self.classes)], 0)
        held = sum(len(family.others) for family in self.families if isinstance(family, Slotted))
        slotted = [isinstance(family, Slotted) for family in self.families]
        alike = longest[slotted].sum() <= min(2.5 * held / max(math.prod(self.shape), 1), 16)
        return replace(self, classes=(), trips=tuple(longest.tolist()) if alike else None)

    def size_at(self, row: jax.Array) -> int | jax.Array:
        return self.most_values if self.sizes is None else at(self.sizes, row)

    def costs(
        self,
        row: jax.Array,
        value_at: Lookup,
        candidates: Values,
        trips: Trips = None,
    ) -> Costs:
        """The part of the energy that depends on `row`, in int32, for each candidate."""
        limits = [None] * len(self.families) if trips is None else trips
        each = [
            family.costs(row, value_at, candidates, limit)
            for family, limit in zip(self.families, limits, strict=True)
        ]
        return jax.tree.map(lambda *parts: sum(part.astype(jnp.int32) for part in parts), *each)

    def change(self, row: jax.Array, value_at: Lookup, old: Value, new: Value) -> list[jax.Array]:
        """Each limb's change when `row` goes from `old` to `new`."""
        return jax.tree.map(jnp.subtract, *self.costs(row, value_at, [new, old], self.trips))
