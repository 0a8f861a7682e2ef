"""A quadratic model in integers, as the Gibbs kernels read it.

With x_j = 1 where row j is up, raising row i changes the energy by `units · field`, limb by limb:

    field = biases[i] + (2 if spins else 1) · Σ_j weights[i, j] x_j.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from jaxanneal._core import digits
from jaxanneal._core.pytrees import STATIC, pytree
from jaxanneal.kernels.common.fixed_point import FixedPoint, narrowest_integer, to_fixed_point
from jaxanneal.kernels.common.neighbours import (
    FEWEST_ROWS,
    FEWEST_SLOTS,
    Neighbours,
    group_size,
    lay_out,
    lay_out_matrix,
)

if TYPE_CHECKING:
    from jaxanneal.models.binary.quadratic import Quadratic


@pytree
@dataclass(frozen=True)
class Tables:
    graph: Neighbours
    weights: tuple[np.ndarray, ...]  # per limb, like `graph.others`; a group's sum fits their type
    biases: tuple[np.ndarray, ...]  # per limb, (n,) int32
    units: np.ndarray  # (limbs,) float64
    root_unit: np.float64  # √units[0], which float32 holds at any scale that β can matter at
    ratios: np.ndarray  # units / units[0]
    all_down: np.ndarray  # the digits of the first limb's energy count when every site is down
    offset: np.float64  # what the counts leave out of the energy
    spins: bool = field(metadata=STATIC)
    row_type: np.dtype = field(metadata=STATIC)  # holds the sum over any row


def build_tables(
    linear: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    offset: float,
    spins: bool,
    colours: np.ndarray | None,
    padded: bool = False,
) -> Tables:
    """The tables of U = offset + Σ linear_i v_i + Σ weights_ij v_i v_j, for spins or for bits.

    `padded` tables come in a few sizes and types; see `padded_tables`, and without `colours`,
    `matrix_tables`.
    """
    num_sites, low, high = len(linear), pairs[:, 0], pairs[:, 1]

    def row_sums(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(low, values, num_sites) + np.bincount(high, values, num_sites)

    def reach(magnitudes: np.ndarray) -> float:
        largest = (magnitudes[:num_sites] + row_sums(magnitudes[num_sites:])).max(initial=0)
        # Beyond 2^22 sites it is the total energy, in two digits, that runs out of room first.
        return max(largest, magnitudes.sum() / 2**22)

    fixed = to_fixed_point(np.concatenate([linear, weights]), reach)
    small = (
        num_sites <= FEWEST_ROWS
        if colours is None
        else 2 * len(pairs) + 3 * num_sites <= FEWEST_SLOTS
    )
    if padded and small:
        group, weight_type, row_type = 4, np.dtype(np.int32), np.dtype(np.int32)
    else:
        group, weight_type, row_type = _narrowest(fixed, row_sums(None))
    graph, edges = (
        lay_out_matrix(num_sites, pairs)
        if colours is None
        else lay_out(pairs, colours, group, padded)
    )

    limb_weights, biases = [], []
    for limb in fixed.limbs:
        by_edge = np.zeros(len(pairs) + 1, weight_type)
        by_edge[:-1] = limb[num_sites:]
        limb_weights.append(by_edge[edges])
        bias = limb[:num_sites] - row_sums(limb[num_sites:]) if spins else limb[:num_sites]
        biases.append(np.zeros(len(graph.sites), np.int32))
        biases[-1][:num_sites] = bias.take(graph.sites[:num_sites])

    # Counting from the true energy keeps a float32 reading accurate where large terms cancel.
    units = fixed.units * (2 if spins else 1)
    unit, span = float(units[0]), float(np.abs(fixed.limbs[0]).sum())
    down = offset + (float(weights.sum() - linear.sum()) if spins else 0.0)
    down_count = round(min(max(down, -span * unit), span * unit) / unit)
    num_digits = 1 if len(units) == 1 and 2 * span < digits.BASE and not padded else 2
    return Tables(
        graph=graph,
        weights=tuple(limb_weights),
        biases=tuple(biases),
        units=units,
        root_unit=np.float64(min(max(unit**0.5, 1e-37), 1e37)),
        ratios=units / unit,
        all_down=np.array(digits.split(down_count, num_digits), np.int32),
        offset=np.float64(down - down_count * unit),
        spins=spins,
        row_type=row_type,
    )


def padded_tables(model: "Quadratic", colours: np.ndarray | None = None) -> Tables:
    """Tables in one of a few sizes and types, so that many models share a compiled program.

    They serve the site loop and the flip loop, tracking the energy or nothing. The kernel's states
    have `len(tables.graph.sites)` sites: the model's own, and then spare ones that no sweep visits.
    `colours` replaces the model's own classes, and so its order of sweeping.
    """
    return _of_model(model, model.colours if colours is None else colours)


def matrix_tables(model: "Quadratic") -> Tables:
    """Padded tables whose rows are those of the whole matrix, in the order of the labels.

    They serve only the flip loop, which then tells a whole group of sites of a flip at once.
    """
    return _of_model(model, None)


def _of_model(model: "Quadratic", colours: np.ndarray | None) -> Tables:
    spins = model.values[0] == -1
    return build_tables(
        model.linear, model.pairs, model.weights, model.offset, spins, colours, True
    )


def _narrowest(fixed: FixedPoint, degrees: np.ndarray) -> tuple[int, np.dtype, np.dtype]:
    """The size of a group, and the narrowest types for the sums over a group and over a row."""
    num_sites = len(degrees)
    largest_weight = max(np.abs(limb[num_sites:]).max(initial=0) for limb in fixed.limbs)
    group = group_size(num_sites, len(fixed.limbs[0]) - num_sites)
    if 2**7 <= group * largest_weight < 2**8 and group > 4:
        group //= 2  # bytes are worth more than long groups
    weight_type = narrowest_integer(group * largest_weight if len(fixed.limbs) == 1 else np.inf)
    row_type = narrowest_integer(degrees.max(initial=0) * largest_weight)
    return group, weight_type, np.promote_types(weight_type, row_type)
