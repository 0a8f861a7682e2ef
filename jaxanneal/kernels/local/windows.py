"""How a GPU covers the colour classes with windows of a few shapes, since each shape is compiled.

A window is consecutive rows of one colour, which are redrawn at once. A sweep is one or more
rounds, and a round has one window of each shape.
"""

import itertools
from collections.abc import Iterator
from dataclasses import field
from typing import NamedTuple

import numpy as np

from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal.kernels.local.terms import LocalTerms

_MOST_WINDOWS = 4  # in a round
_MOST_TIERS = 3  # of rows of like length, so that a hub pads only its like
# Rough costs, in machine instructions. An H100 runs 23 million in the microsecond of a launch.
_ROUND, _WINDOW, _CANDIDATE, _NEIGHBOUR = 23e7, 9e7, 40, 2


class Shape(NamedTuple):
    width: int
    trips: tuple[int, ...]  # for each family, the most slots in a row


@pytree
class Windows:
    # (rounds, shapes, 2) the first row of each window, and the row after its last. None if there
    # is one round, whose windows are full.
    bounds: Array | None
    shapes: tuple[Shape, ...] = field(metadata=STATIC)

    @property
    def sweeps_per_trip(self) -> int:
        """Short sweeps share the cost of a trip of the loop."""
        return 4 if self.bounds is None and len(self.shapes) <= 2 else 1


class _Plan(NamedTuple):
    shapes: list[Shape]
    tiers: np.ndarray | None = None  # (colours, shapes + 1) the rows at which tiers begin and end

    @property
    def rounds_by_colour(self) -> np.ndarray:
        if self.tiers is None:
            return np.ones(1, int)
        return (-(-np.diff(self.tiers) // [shape.width for shape in self.shapes])).max(1)

    @property
    def repeats(self) -> int:
        """A round that has room for its shapes several times over spreads the cost of a trip."""
        return 1 if self.tiers is None else _MOST_WINDOWS // len(self.shapes)

    def cost(self, terms: LocalTerms, lanes: int) -> float:
        widths = [family.slot_width for family in terms.families]
        work = sum(
            s.width * (_CANDIDATE + _NEIGHBOUR * np.dot(s.trips, widths)) for s in self.shapes
        )
        each = _WINDOW * len(self.shapes) + float(work) * terms.most_values * lanes
        rounds = -(-self.rounds_by_colour.sum() // self.repeats)
        return rounds * (self.repeats * each + _ROUND * (self.tiers is not None))

    def windows(self) -> Windows:
        if self.tiers is None:
            return Windows(None, tuple(self.shapes))
        rounds, widths = self.rounds_by_colour, np.array([shape.width for shape in self.shapes])
        tiers = self.tiers.repeat(rounds, 0)
        earlier = np.arange(len(tiers)) - (rounds.cumsum() - rounds).repeat(rounds)
        firsts = tiers[:, :-1] + earlier[:, None] * widths
        bounds = np.minimum(np.stack([firsts, firsts + widths], -1), tiers[:, 1:, None])
        bounds = np.pad(bounds, [(0, -len(bounds) % self.repeats), (0, 0), (0, 0)])
        shapes = tuple(self.shapes) * self.repeats
        return Windows(bounds.reshape(-1, len(shapes), 2).astype(np.uint32), shapes)


def cover(terms: LocalTerms, colours: np.ndarray, lanes: int) -> Windows:
    """The cheapest windows for so many chains, given the colour of each row."""
    if not len(colours):
        return Windows(None, ())
    lengths = np.array([family.row_lengths(len(colours)) for family in terms.families])
    return min(_plans(colours, lengths), key=lambda plan: plan.cost(terms, lanes)).windows()


def _plans(colours: np.ndarray, lengths: np.ndarray) -> Iterator[_Plan]:
    """Rows of a colour are in order of length, and tiers part where that passes a power of two."""
    octaves = np.unique(np.frexp(np.maximum(lengths.sum(0), 1) - 1)[1], return_inverse=True)[1]
    count, colours = octaves.max() + 1, colours.astype(np.int64)
    places = np.unique(colours)[:, None] * count + np.arange(count + 1)
    edges = np.searchsorted(colours * count + octaves, places)
    longest = np.array([lengths[:, octaves == octave].max(1) for octave in range(count)]).T

    def trips(of: np.ndarray, start: int, stop: int) -> tuple[int, ...]:
        return tuple(of[:, start:stop].max(1).tolist())

    for num_cuts in range(_MOST_TIERS):
        for cuts in itertools.combinations(range(1, count), num_cuts):
            tiers = edges[:, (ends := [0, *cuts, count])]
            if np.count_nonzero(sizes := np.diff(tiers)) <= _MOST_WINDOWS:
                spans = itertools.pairwise(np.unique(tiers).tolist())
                yield _Plan([Shape(b - a, trips(lengths, a, b)) for a, b in spans])
            slots = [trips(longest, a, b) for a, b in itertools.pairwise(ends)]
            for parts in np.unique(np.geomspace(1, sizes.max(), 24).astype(int)):
                widths = -(-sizes.max(0) // parts)
                yield _Plan(list(map(Shape, widths.tolist(), slots)), tiers)
