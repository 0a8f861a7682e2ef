"""Which energies are equal, given that 0.1 + 0.2 and 0.3 differ in float64."""

import math

import numpy as np

_EPS = np.finfo(np.float64).eps


def merge_ties(values: np.ndarray, tolerance: float | None = None) -> np.ndarray:
    """`values`, with each run of nearly equal ones replaced by its least.

    The sharp constants jump when a tie breaks, so rounding must not break one. By default two
    values tie if they differ by no more than the rounding of a sum as large as their range.
    """
    levels, level_of = np.unique(values, return_inverse=True)
    size = np.abs(levels[1:])
    allowed = tolerance
    if allowed is None:
        # The cap keeps a penalty of 1e30 on some states from flattening all the others.
        cancellation = np.minimum(32 * _EPS * np.ptp(levels), 1e-9 * np.maximum(size, 1))
        allowed = cancellation + 2 * _EPS * size
    starts = np.append(True, np.diff(levels) > allowed)
    return levels[starts][np.cumsum(starts) - 1][level_of].reshape(np.shape(values))


def compare(value: float, threshold: float) -> int:
    """−1, 0 or 1 as `value` is below, at or above `threshold`, rounding apart."""
    return 0 if math.isclose(value, threshold, rel_tol=1e-12) else 1 if value > threshold else -1
