"""The wells of an energy and the saddles between them, by a sort and a union-find."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jaxanneal.theory.space import Space


@dataclass(frozen=True, eq=False)
class Wells:
    """Each state drains to a local minimum, and all of those but one spill into a deeper one.

    Ties are broken by the states' numbers, so a plateau may count as wells of depth zero. Arrays
    over wells run from the deepest bottom up.
    """

    heights: np.ndarray  # (state): U − min U
    well_of: np.ndarray  # (state)
    slopes: np.ndarray  # (state): whether it is not a bottom
    bottoms: np.ndarray  # (well): a state
    floors: np.ndarray  # (well): the height of that state
    saddles: np.ndarray  # (well): the height at which it spills; ∞ for the first
    spills_into: np.ndarray  # (well): the deepest well on the other side of that saddle

    @staticmethod
    def of(space: Space, energies: np.ndarray) -> "Wells":
        by_rank = np.argsort(energies, kind="stable").astype(np.int32)
        rank = np.empty_like(by_rank)
        rank[by_rank] = np.arange(space.size)
        # From here on, a state goes by its rank.
        down = np.arange(space.size, dtype=np.int32)
        for here, there in _moves(space, rank):
            np.minimum.at(down, here, there)
        while not np.array_equal(further := down[down], down):
            down = further
        is_bottom = down == np.arange(space.size)
        well_of, count = (is_bottom.cumsum() - 1)[down], int(is_bottom.sum())

        forest = np.empty((3, 0), np.int64)
        for here, there in _moves(space, rank):
            crossing = well_of[here] != well_of[there]
            high, low = here[crossing], there[crossing]
            forest = np.hstack([forest, [high, well_of[high], well_of[low]]])
            forest = _lowest_saddles(forest, count)

        heights = energies - energies[by_rank[0]]
        saddles, spills_into = np.full(count, np.inf), np.zeros(count, np.int64)
        root = list(range(count))

        def deepest(well: int) -> int:
            while root[well] != well:
                root[well] = root[root[well]]
                well = root[well]
            return well

        for high, *ends in forest[:, forest[0].argsort()].T.tolist():
            deeper, shallower = sorted(map(deepest, ends))
            root[shallower] = spills_into[shallower] = deeper
            saddles[shallower] = heights[by_rank[high]]
        bottoms, slopes = by_rank[is_bottom], ~is_bottom[rank]
        floors = heights[bottoms]
        return Wells(heights, well_of[rank], slopes, bottoms, floors, saddles, spills_into)

    def catchments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`(states, starts, stops)`: `states[starts[k]:stops[k]]` drain or spill into well k."""
        own = np.bincount(self.well_of).tolist()
        sizes, into = own.copy(), self.spills_into.tolist()
        for well in range(len(own) - 1, 0, -1):
            sizes[into[well]] += sizes[well]
        starts, free = [0] * len(own), own.copy()
        for well in range(1, len(own)):
            starts[well] = free[into[well]]
            free[into[well]] += sizes[well]
            free[well] += starts[well]
        first = np.array(starts)
        return np.argsort(first[self.well_of], kind="stable"), first, first + sizes


def _moves(space: Space, rank: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs (higher, lower) of ranks, a batch at a time, with the same saddles as all moves."""
    if not space.is_product:
        here, there = (rank[ends] for ends in space.model.proposal.nonzero())
        yield here[here > there], there[here > there]
        return
    before = 1
    for size in space.sizes:
        # Going through a site's best value joins any two of its values, and climbs above neither.
        lines = rank.reshape(before, size, -1)
        best = np.broadcast_to(lines.min(1, keepdims=True), lines.shape)
        higher = lines != best
        yield lines[higher], best[higher]
        before *= size


def _lowest_saddles(edges: np.ndarray, count: int) -> np.ndarray:
    """A minimum spanning forest of the edges, each a column (rank of the saddle, well, well)."""
    pairs, pair_of = np.unique(edges[1] * count + edges[2], return_inverse=True)
    lowest = np.full(len(pairs), np.iinfo(np.int64).max)
    np.minimum.at(lowest, pair_of, edges[0])
    ends = tuple(end.astype(np.int32) for end in np.divmod(pairs, count))
    graph = sparse.csr_array((lowest.astype(float), ends), (count, count))
    tree = sparse.csgraph.minimum_spanning_tree(graph).tocoo()
    return np.array([tree.data, tree.row, tree.col], np.int64)
