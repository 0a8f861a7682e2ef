"""v(f), where lim n Var(A_n) at fixed β has order exp(βv), from the wells alone.

Up to constant factors that limit is the energy of an electric flow with sources π(x)(f(x) − π(f))
and resistances exp(β · height), and the lowest saddles carry the flow. So it has the order of the
largest exp(β · saddle) · (the net source behind that saddle)². A net source is a sum of
exponentials in β, and only its first term that does not cancel is needed: no large β, and no
extended precision.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxanneal.exact.wells import Wells
from jaxanneal.theory.space import merge_ties

_CANCELLED = 1e-11  # a sum this small beside its terms is rounding
_MOST_TERMS = 1024


class Series(NamedTuple):
    """Σ coefficients · exp(−β · orders), with increasing orders."""

    orders: np.ndarray
    coefficients: np.ndarray
    sizes: np.ndarray  # what each coefficient would be if nothing cancelled

    @staticmethod
    def of(orders: np.ndarray, coefficients: np.ndarray, sizes: np.ndarray) -> "Series":
        """Terms of one order added up, and dropped if they cancel."""
        distinct, index = np.unique(orders, return_inverse=True)
        sums, totals = (np.bincount(index, x, len(distinct)) for x in (coefficients, sizes))
        left = np.abs(sums) > _CANCELLED * totals
        return Series(distinct[left], sums[left], totals[left])

    def order(self, term: int = 0) -> float:
        return float(self.orders[term]) if term < len(self.orders) else math.inf


def variance_orders(wells: Wells, values: np.ndarray) -> np.ndarray:
    """v for each column of `values`, shaped (state, column); −∞ for a constant."""
    heights, floors, slopes = wells.heights, wells.floors, wells.slopes
    states, starts, stops = wells.catchments()
    bounds = wells.saddles - 2 * floors
    candidates = 1 + np.argsort(-bounds[1:], kind="stable")
    ones = np.ones(len(heights))
    partition = Series.of(heights, ones, ones)

    def order_of(f: np.ndarray) -> float:
        f = merge_ties(f)
        f = f - f[wells.bottoms[0]]
        sizes = np.abs(f) + np.abs(f[heights == 0]).mean()
        f = f - f[heights == 0].mean()
        drift = Series.of(heights, f, sizes)  # Z · (π_β(f) − π_∞(f))
        delay = np.where(np.abs(f) > _CANCELLED * sizes, 0, drift.order())
        best = (-heights - 2 * delay)[slopes].max(initial=-np.inf)
        for well in candidates:
            if bounds[well] <= best or math.isnan(best):
                break
            inside = states[starts[well] : stops[well]]
            total = Series.of(heights[inside], f[inside], sizes[inside])
            mass = Series.of(heights[inside], ones[inside], ones[inside])
            limit = (wells.saddles[well] - best) / 2
            source = _first_difference((total, partition), (mass, drift), limit)
            best = np.maximum(best, wells.saddles[well] - 2 * source)
        return float(best)

    return np.array([order_of(column) for column in values.T])


def _first_difference(
    plus: tuple[Series, Series], minus: tuple[Series, Series], limit: float
) -> float:
    """The order of one product less another: ∞ if it is above `limit`, NaN if too deep to find."""
    if (leading := [a.order() + b.order() for a, b in (plus, minus)]) == [math.inf] * 2:
        return math.inf
    if not math.isclose(*leading, rel_tol=1e-9):
        return min(leading)
    terms = 4
    while terms <= _MOST_TERMS:
        orders, coefficients, sizes = [], [], []
        for sign, (a, b) in ((1, plus), (-1, minus)):
            orders.append(np.add.outer(a.orders[:terms], b.orders[:terms]))
            coefficients.append(sign * np.outer(a.coefficients[:terms], b.coefficients[:terms]))
            sizes.append(np.outer(a.sizes[:terms], b.sizes[:terms]))
        flat = [np.concatenate(parts, axis=None) for parts in (orders, coefficients, sizes)]
        found = Series.of(merge_ties(flat[0], _CANCELLED * flat[0].max()), *flat[1:]).order()
        # The terms left out change nothing below this order.
        complete = min(
            min(a.order(terms) + b.order(), a.order() + b.order(terms)) for a, b in (plus, minus)
        )
        if found < complete * (1 - 1e-9):
            return found
        if complete >= limit:
            return math.inf
        terms *= 4
    return math.nan
