"""The temperatures of independent reads, in the conventions of D-Wave's annealer."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxanneal._core import checks, limits
from jaxanneal.models.binary.quadratic import SPINS, Quadratic

Range = Sequence[float] | None  # the first and the last β
SPACINGS = ("linear", "geometric", "custom")


class Ladder(NamedTuple):
    """`num_rungs` values of β, each held for `sweeps_per_rung` sweeps, and computed when needed."""

    spacing: str  # "linear" or "geometric" between two `betas`, or "custom" for all of them
    betas: np.ndarray
    num_rungs: int
    sweeps_per_rung: int

    @property
    def num_sweeps(self) -> int:
        return self.num_rungs * self.sweeps_per_rung

    def at(self, sweeps: np.ndarray) -> np.ndarray:
        """β at each of these sweeps, which count from 0."""
        rungs = sweeps if self.sweeps_per_rung == 1 else sweeps // self.sweeps_per_rung
        if self.spacing == "custom":
            return self.betas[rungs]
        first, last = self.betas.tolist()
        if self.num_rungs == 1:
            return np.full(len(sweeps), last)
        if self.spacing == "linear":
            done = rungs / (self.num_rungs - 1)
            return first * (1 - done) + last * done
        first, last = math.log(first), math.log(last)
        return np.exp(first + (last - first) / (self.num_rungs - 1) * rungs)


def default_range(model: Quadratic) -> list[float] | None:
    """The first and last β, or `None` if all states have the same energy.

    At the first, the dearest flip of any spin is accepted half the time. At the last, a sweep has
    a chance of 1% to excite one of the spins that have the smallest bias of the Ising form.
    """
    ends, size = model.pairs.ravel(), model.num_sites
    couplings, fields = model.weights.repeat(2), model.linear
    if model.values != SPINS:
        couplings = couplings / 4
        fields = fields / 2 + np.bincount(ends, couplings, size)
    couplings, fields = np.abs(couplings), np.abs(fields)
    totals = fields + np.bincount(ends, couplings, size)
    if not (largest := float(totals.max(initial=0))):
        return None
    # What rounding leaves of terms that cancel is no bias, and would make most sweeps too cold.
    weakest = np.where(fields > (0 if model.values == SPINS else totals * 2.0**-48), fields, np.inf)
    np.minimum.at(weakest, ends, couplings)
    smallest = float(weakest.min())
    hot = math.log(2) / (2 * largest)
    cold = math.log(np.count_nonzero(weakest == smallest) / 0.01) / (2 * smallest)
    return [min(beta, sys.float_info.max / 2) for beta in (hot, cold)]


def read_ladder(
    spacing: str,
    beta_range: Range,
    schedule: ArrayLike | None,
    num_sweeps: int | None,
    sweeps_per_beta: int,
) -> Ladder:
    """The ladder that a sampler's keywords describe. Errors use the keywords' names."""
    checks.choice("beta_schedule_type", spacing, SPACINGS)
    held = checks.integer("num_sweeps_per_beta", sweeps_per_beta, 1, limits.STEPS)
    if num_sweeps is not None:
        num_sweeps = checks.integer("num_sweeps", num_sweeps, 0, limits.STEPS)
    if spacing == "custom":
        return _custom_ladder(schedule, beta_range, num_sweeps, held)
    if schedule is not None:
        raise ValueError(f"beta_schedule needs beta_schedule_type='custom', not {spacing!r}")
    num_sweeps = 1000 if num_sweeps is None else num_sweeps
    if num_sweeps % held:
        raise ValueError(f"num_sweeps_per_beta = {held:,} must divide num_sweeps = {num_sweeps:,}")
    ends = checks.real_array("beta_range", beta_range)
    if ends.shape != (2,) or not (ends[0] >= 0 and ends[1] >= 0):
        raise ValueError(f"beta_range must be two numbers ≥ 0, got {checks.describe(beta_range)}")
    if num_sweeps != held:  # a single rung is at the last β, whatever the first
        if np.inf in ends.tolist():
            raise ValueError("beta_range must be finite; a custom beta_schedule may hold inf")
        if spacing == "geometric" and 0 in ends.tolist():
            raise ValueError("beta_range must be above 0 for beta_schedule_type='geometric'")
    return Ladder(spacing, ends, num_sweeps // held, held)


def _custom_ladder(
    schedule: ArrayLike | None, beta_range: Range, num_sweeps: int | None, held: int
) -> Ladder:
    if schedule is None:
        raise ValueError("beta_schedule_type='custom' needs a beta_schedule")
    try:
        betas = np.array(schedule, float)
    except (TypeError, ValueError):
        betas = np.empty(0)
    if betas.ndim != 1 or not betas.size or not (betas >= 0).all():
        raise ValueError(
            f"beta_schedule must list one or more numbers ≥ 0, got {checks.describe(schedule)}"
        )
    ladder = Ladder("custom", betas, len(betas), held)
    checks.integer("the number of sweeps", ladder.num_sweeps, 0, limits.STEPS)
    if num_sweeps not in (None, ladder.num_sweeps):
        raise ValueError(
            f"num_sweeps is {num_sweeps:,}, but beta_schedule and num_sweeps_per_beta make "
            f"{ladder.num_sweeps:,}"
        )
    if beta_range is not None and (beta_range[0] != betas[0] or beta_range[-1] != betas[-1]):
        raise ValueError(
            f"beta_range is {checks.describe(beta_range)}, but beta_schedule runs from "
            f"{betas[0]:g} to {betas[-1]:g}"
        )
    return ladder
