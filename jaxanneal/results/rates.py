"""How fast the variance decays: log-log slopes, with errors from a jackknife over chains."""

from typing import NamedTuple

import numpy as np

from jaxanneal._core import checks

Window = tuple[float, float] | None  # the first and the last n


class Exponent(NamedTuple):
    """The rate a in Var(A_n) ∝ n^(−a), for each γ. NaN where under two points are resolved."""

    value: np.ndarray
    error: np.ndarray


def fit_exponent(
    n: np.ndarray, variance: np.ndarray, resolved: np.ndarray, left_out: np.ndarray, window: Window
) -> Exponent:
    """Fit over `window = (first n, last n)`, by default the last decade.

    Every n shares the same chains, so the scatter about the line says little. Instead the fit is
    repeated on `left_out`, the variances with each fold of chains left out in turn.
    """
    if window is None:
        first, last = n[-1] / 10, n[-1]
    else:
        bounds = checks.real_array("window", window)
        if bounds.shape != (2,) or len(np.unique(n[(n >= bounds[0]) & (n <= bounds[1])])) < 2:
            raise ValueError(
                f"window must be (first n, last n) around two or more of the recorded steps, "
                f"which run from {n[0]} to {n[-1]}; got {checks.describe(window)}"
            )
        first, last = bounds
    along_n = (slice(None), *[None] * (variance.ndim - 1))
    used = resolved[..., None] & ((n >= first) & (n <= last))[along_n]
    with np.errstate(all="ignore"):
        x = np.where(used, np.log(n)[along_n], 0)
        x = np.where(used, x - x.sum(1, keepdims=True) / used.sum(1, keepdims=True), 0)
        y = np.where(used, np.log(np.concatenate([variance[..., None], left_out], -1)), 0)
        rates = -(x * y).sum(1) / (x * x).sum(1)
        folds = rates.shape[-1] - 1
        error = np.sqrt((folds - 1) * rates[..., 1:].var(-1)) if folds else 0 * rates[..., 0]
    return Exponent(rates[..., 0], error)
