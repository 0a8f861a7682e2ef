"""Exact reductions: sites whose best value follows from their neighbours are taken out.

A site's best energy is −|Σ_j J_j s_j|. That is again a sum of pair terms if it has at most three
neighbours, or if one coupling outweighs all the others. A field counts as a coupling to one extra
spin that stays up. This removes isolated sites, trees, chains and sites that a field pins.

No state is lost: a removed site that goes against its field f adds exactly 2|f| to the energy, so
the lowest states of the model follow from those of the core.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse

from jaxanneal.models.binary.quadratic import SPINS, Quadratic
from jaxanneal.models.colouring import adjacency
from jaxanneal.solver.shortlist import Shortlist

_WORTHWHILE = 0.01  # the share of the sites that a pass must be able to remove


def spin_couplings(model: Quadratic) -> scipy.sparse.csr_array:
    """The symmetric J with U = ½ sᵀJs + constant, where s ends in the extra spin."""
    size, linear, weights = model.num_sites, model.linear, model.weights
    if model.values != SPINS:
        weights = weights / 4
        linear = linear / 2 + np.bincount(model.pairs.ravel(), np.repeat(weights, 2), size)
    pulled = np.flatnonzero(linear)
    pairs = np.concatenate([model.pairs, np.stack([pulled, np.full_like(pulled, size)], axis=1)])
    return adjacency(size + 1, pairs.astype(np.int32), np.concatenate([weights, linear[pulled]]))


def has_fields(couplings: scipy.sparse.csr_array) -> bool:
    """Whether the extra spin has neighbours. If not, the opposite of a state is as good."""
    return couplings.indptr[-1] > couplings.indptr[-2]


def as_spins(states: np.ndarray) -> np.ndarray:
    """States of spins or bits, as spins followed by the extra one."""
    spins = np.ones((*states.shape[:-1], states.shape[-1] + 1), np.int8)
    spins[..., :-1] = 2 * (states > 0).astype(np.int8) - 1
    return spins


def from_spins(spins: np.ndarray, values: tuple[int, int]) -> np.ndarray:
    """The inverse of `as_spins`. Turning every spin over, the extra one too, changes nothing."""
    aligned = spins[..., :-1] * spins[..., -1:]
    return aligned if values == SPINS else (aligned > 0).astype(np.int8)


class Reduction:
    """`core` has the minima of `model`, on fewer sites, and its energy up to a constant."""

    def __init__(self, model: Quadratic, reduce: bool = True) -> None:
        self.model, self.kept = model, np.arange(model.num_sites + 1)
        # Sites of which no two are neighbours, and their rows at the time, over all original sites.
        self.eliminations: list[tuple[np.ndarray, scipy.sparse.csr_array]] = []
        self.couplings = spin_couplings(model)
        while reduce and (removed := self._removable()).size:
            self._eliminate(removed)
        self.core = self._core() if self.eliminations else model

    def restrict(self, states: np.ndarray) -> np.ndarray:
        """States of the model, as states of the core."""
        return states.reshape(len(states), -1)[:, self.kept[:-1]]

    def lift(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The best states of the model that agree with `states` of the core; ties at random."""
        if self.eliminations:
            spins = np.zeros((self.model.num_sites + 1, len(states)), np.float32)
            spins[self.kept] = as_spins(states).T
            for sites, couplings in reversed(self.eliminations):
                fields = couplings @ spins
                tie_breaks = rng.integers(2, size=fields.shape, dtype=bool)
                spins[sites] = 2 * np.where(fields == 0, tie_breaks, fields < 0) - 1
            states = from_spins(spins.T.astype(np.int8), self.model.values)
        return states.reshape(len(states), *self.model.shape)

    def lift_in_order(
        self, states: Iterable[np.ndarray | None], count: int, *, complete: bool
    ) -> Iterator[np.ndarray | None]:
        """The `count` lowest states of the model, from the lowest of the core. Both are in order.

        Unless `states` is `complete`, this ends at the energy of its last, above which some state
        might be missing. A `None` in it is passed on.
        """
        # A state is one of the core, with the places in the order of lifting that go against
        # their field. Its successors add one later place.
        queue: Shortlist[tuple[np.ndarray, tuple[int, ...]]] = Shortlist(count)

        def up_to(level: float) -> Iterator[np.ndarray]:
            while queue and queue.least <= level:
                energy, (core, against) = queue.pop()
                state, costs = self._lift_against(core, against)
                first = against[-1] + 1 if against else 0
                places = first + np.flatnonzero(energy + costs[first:] < queue.cutoff)
                for place in places[np.argsort(costs[places], kind="stable")[: queue.room]]:
                    queue.push(energy + costs[place], (core, (*against, int(place))))
                yield state

        for state in states:
            if state is None:
                yield None
                continue
            energy = float(self.core.energy(state.reshape(self.core.shape)))
            queue.push(energy, (state, ()))
            yield from up_to(energy)
            if not queue.room:
                return
        if complete:
            yield from up_to(math.inf)

    def _lift_against(
        self, core: np.ndarray, against: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The state, and for each removed site what it would cost to go against its field."""
        spins = np.zeros(self.model.num_sites + 1)
        spins[self.kept] = as_spins(core)
        costs, signs = np.empty(len(spins) - len(self.kept)), np.ones(len(spins) - len(self.kept))
        signs[list(against)], first = -1, 0
        for sites, couplings in reversed(self.eliminations):
            fields, places = couplings @ spins, slice(first, first + len(sites))
            spins[sites] = np.where(fields < 0, 1, -1) * signs[places]
            costs[places], first = 2 * np.abs(fields), places.stop
        return from_spins(spins.astype(np.int8), self.model.values).reshape(self.model.shape), costs

    def _removable(self) -> np.ndarray:
        couplings, size = self.couplings, len(self.kept)
        magnitudes = abs(couplings)
        dominated = 2 * magnitudes.max(1).toarray() >= magnitudes.sum(1)
        eligible = (np.diff(couplings.indptr) <= 3) | dominated
        eligible[-1] = False
        if (candidates := np.flatnonzero(eligible)).size <= _WORTHWHILE * size:
            return candidates[:0]
        # Those that outrank their eligible neighbours are independent. Low degrees go first.
        rows, rank = couplings[candidates], np.full(size, np.inf)
        degrees = np.diff(rows.indptr)
        rank[candidates] = degrees + np.random.default_rng(size).random(len(candidates))
        owners = np.repeat(candidates, degrees)
        eligible[owners[rank[rows.indices] <= rank[owners]]] = False
        return np.flatnonzero(eligible)

    def _eliminate(self, removed: np.ndarray) -> None:
        rows, size = self.couplings[removed], len(self.kept)
        original = rows.data, self.kept[rows.indices], rows.indptr
        shape = len(removed), self.model.num_sites + 1
        self.eliminations.append((self.kept[removed], scipy.sparse.csr_array(original, shape)))
        degrees = np.diff(rows.indptr)
        stars = _triangles(rows[(degrees == 2) | (degrees == 3)]), _contractions(rows[degrees > 3])
        first, second, weights = map(np.concatenate, zip(*stars, strict=True))
        added = adjacency(size, np.stack([first, second], axis=1), weights)
        stay = np.delete(np.arange(size), removed)
        self.couplings, self.kept = (self.couplings + added)[stay][:, stay], self.kept[stay]
        self.couplings.eliminate_zeros()

    def _core(self) -> Quadratic:
        size, values = len(self.kept) - 1, self.model.values
        inner = self.couplings[:-1, :-1]
        inner.sort_indices()
        edges, linear = scipy.sparse.triu(inner, 1), self.couplings[[size]].toarray()[0, :-1]
        weights = edges.data
        if values != SPINS:
            linear, weights = 2 * (linear - inner.sum(1)), 4 * weights
        pairs = np.stack(edges.coords, axis=1).astype(np.int32)
        return Quadratic(linear, pairs, weights, 0.0, values, range(size), (size,))


def _triangles(rows: scipy.sparse.csr_array) -> tuple[np.ndarray, ...]:
    """The edges that stand for −|a s₁ + b s₂ + c s₃|, for rows of up to three entries."""
    filled = np.arange(3) < np.diff(rows.indptr)[:, None]
    ends, weights = np.zeros(filled.shape, np.int32), np.zeros(filled.shape)
    ends[filled], weights[filled] = rows.indices, rows.data
    a, b, c = (np.roll(np.abs(weights), -k, axis=1) for k in range(3))
    # Written with minima, so that a weak edge beside a strong one is not lost to rounding.
    strength = np.clip((a + b - c) / 2, 0, np.minimum(a, b))
    strength = np.where(c <= np.abs(a - b), np.minimum(a, b), strength)
    joined = -np.sign(weights) * np.sign(np.roll(weights, -1, axis=1)) * strength
    used = joined != 0
    return ends[used], np.roll(ends, -1, axis=1)[used], joined[used]


def _contractions(rows: scipy.sparse.csr_array) -> tuple[np.ndarray, ...]:
    """The edges that each row hands over to the neighbour that dominates it."""
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    strongest = np.lexsort((-np.abs(rows.data), owners))[rows.indptr[:-1]][owners]
    others = strongest != np.arange(rows.nnz)
    weights = -np.sign(rows.data[strongest]) * rows.data
    return rows.indices[strongest][others], rows.indices[others], weights[others]
