"""A quadratic model in integers, as the Gibbs kernels read it.

With x_j = 1 where row j is up, raising row i changes the energy by `units · field`, limb by limb:

    field = biases[i] + (2 if spins else 1) · Σ_j weights[i, j] x_j.
"""

from dataclasses import dataclass, field

import jax
import numpy as np

from jaxanneal import digits
from jaxanneal.models.fixed_point import narrowest_integer, to_fixed_point
from jaxanneal.models.neighbours import Neighbours, group_size, lay_out


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tables:
    graph: Neighbours
    weights: tuple[np.ndarray, ...]  # per limb, like `graph.others`; a group's sum fits their type
    biases: tuple[np.ndarray, ...]  # per limb, (n,) int32
    units: np.ndarray  # (limbs,) float64
    root_unit: np.ndarray  # √units[0], which float32 holds at any scale that β can matter at
    ratios: np.ndarray  # units / units[0]
    all_down: np.ndarray  # the digits of the first limb's energy count when every site is down
    offset: np.float64  # what the counts leave out of the energy
    spins: bool = field(metadata={"static": True})
    row_type: np.dtype = field(metadata={"static": True})  # holds the sum over any row


def build_tables(
    linear: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    offset: float,
    spins: bool,
    colours: np.ndarray,
) -> Tables:
    """The tables of U = offset + Σ linear_i v_i + Σ weights_ij v_i v_j, for spins or for bits."""
    num_sites = len(linear)

    def row_sums(edge_values: np.ndarray) -> np.ndarray:
        return np.add(*(np.bincount(ends, edge_values, num_sites) for ends in pairs.T))

    def reach(magnitudes: np.ndarray) -> float:
        largest = (magnitudes[:num_sites] + row_sums(magnitudes[num_sites:])).max(initial=0)
        # Beyond 2^22 sites it is the total energy, in two digits, that runs out of room first.
        return max(largest, magnitudes.sum() / 2**22)

    fixed = to_fixed_point(np.concatenate([linear, weights]), reach)
    largest_weight = max(np.abs(limb[num_sites:]).max(initial=0) for limb in fixed.limbs)
    largest_degree = np.bincount(pairs.ravel()).max(initial=0)
    group = group_size(num_sites, len(pairs))
    if 2**7 <= group * largest_weight < 2**8 and group > 4:
        group //= 2  # bytes are worth more than long groups
    graph, edges = lay_out(pairs, colours, group)

    weight_type = narrowest_integer(group * largest_weight if len(fixed.limbs) == 1 else np.inf)
    row_type = np.promote_types(weight_type, narrowest_integer(largest_degree * largest_weight))
    limb_weights, biases = [], []
    for limb in fixed.limbs:
        limb_weights.append(np.append(limb[num_sites:], 0).astype(weight_type)[edges])
        bias = limb[:num_sites] - row_sums(limb[num_sites:]) if spins else limb[:num_sites]
        biases.append(bias.astype(np.int32)[graph.sites])

    # Counting from the true energy keeps a float32 reading accurate where large terms cancel.
    units = fixed.units * (2 if spins else 1)
    span = np.abs(fixed.limbs[0]).sum()
    down = offset + (weights.sum() - linear.sum() if spins else 0.0)
    down_count = int(np.rint(np.clip(down, -span * units[0], span * units[0]) / units[0]))
    num_digits = 1 if len(units) == 1 and 2 * span < digits.BASE else 2
    return Tables(
        graph=graph,
        weights=tuple(limb_weights),
        biases=tuple(biases),
        units=units,
        root_unit=np.clip(np.sqrt(units[0]), 1e-37, 1e37),
        ratios=units / units[0],
        all_down=np.array(digits.split(down_count, num_digits), np.int32),
        offset=np.float64(down - down_count * units[0]),
        spins=spins,
        row_type=row_type,
    )
