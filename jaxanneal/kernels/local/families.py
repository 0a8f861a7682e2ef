"""Quadratic models and uniform lattices as local terms, for steps at single sites."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import checks, digits, limits
from jaxanneal._core.pytrees import STATIC, pytree
from jaxanneal.kernels.common.units import Units
from jaxanneal.kernels.local.terms import Costs, Family, LocalTerms, Lookup, RowClass, Slotted, at
from jaxanneal.models.binary.lattice import UniformLattice
from jaxanneal.models.binary.quadratic import Quadratic


@pytree
@dataclass(frozen=True)
class Products(Slotted):
    """The fields of `Tables`: a slot is a group of neighbours."""

    weights: tuple[Any, ...]
    biases: tuple[Any, ...]
    factor: int = field(metadata=STATIC)

    def slot_costs(self, slot: Any, others: list[jax.Array], candidates: Sequence[Any]) -> Costs:
        def total(weights: jax.Array) -> Any:
            return sum(w * x for w, x in zip(weights.astype(jnp.int32), others, strict=True))

        return [[total(at(limb, slot)) for limb in self.weights]]

    def costs(self, row: Any, value_at: Lookup, candidates: Sequence[Any], trips: Any) -> Costs:
        (sums,) = super().costs(row, value_at, [1], trips)
        fields = [self.factor * s + at(b, row) for s, b in zip(sums, self.biases, strict=True)]
        return [[c * field for field in fields] for c in candidates]


@pytree
@dataclass(frozen=True)
class Bonds(Family):
    """The two limbs are Σ s_i s_j and Σ s_i."""

    shape: tuple[int, ...] = field(metadata=STATIC)

    def costs(self, row: Any, value_at: Lookup, candidates: Sequence[Any], trips: Any) -> Costs:
        ups: Any = 0
        for axis, side in enumerate(self.shape):
            stride = math.prod(self.shape[axis + 1 :])
            place, across = row // stride % side, (side - 1) * stride
            ups += value_at(jnp.where(place == 0, row + across, row - stride))
            ups += value_at(jnp.where(place == side - 1, row - across, row + stride))
        return [[4 * c * (ups - len(self.shape)), 2 * c] for c in candidates]


def local_terms(model: Quadratic | UniformLattice) -> LocalTerms:
    """The terms of a model that may be traced."""
    if isinstance(model, UniformLattice):
        size = checks.integer(
            "the number of sites, for Metropolis,", model.num_sites, 1, limits.SITES
        )
        xp: Any = jnp if checks.is_traced(model.coupling) else np
        units = Units.of(-xp.array([model.coupling, model.field]))
        counts = np.array([digits.split(len(model.shape) * size), digits.split(-size)], np.int32)
        return LocalTerms(
            (Bonds(model.shape),), units, counts, None, None, None, 2, model.shape, True
        )
    tables, graph = model.tables, model.tables.graph
    family = Products(graph.starts, graph.others, tables.weights, tables.biases, 1 + tables.spins)
    units = Units(tables.units, tables.root_unit, tables.ratios, tables.offset)
    xp = jnp if checks.is_traced(tables.all_down) else np
    padding = (0, len(tables.weights) - 1), (0, 2 - len(tables.all_down))
    counts = xp.pad(tables.all_down[None], padding)
    classes = tuple(RowClass(start, stop, (groups,)) for start, stop, groups in graph.buckets)
    layout = graph.sites, graph.rows, None, 2, model.shape
    return LocalTerms((family,), units, counts, *layout, tables.spins, classes)
