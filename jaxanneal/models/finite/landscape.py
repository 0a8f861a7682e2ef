"""Any finite state space, with an energy for each state and a symmetric proposal matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from jaxanneal._core import checks, text
from jaxanneal.models.base import Reach
from jaxanneal.models.finite.numbered import (
    ROW_TOLERANCE,
    Numbered,
    check_energies,
    check_stochastic,
)
from jaxanneal.models.inputs import frames, terms

_MOST_SEARCHED = 2**25  # states × entries, to search from every state for M


def landscape(energies: object, proposal: object = None) -> "Landscape":
    """The Metropolis chain on the states 0, …, K − 1.

    Args:
        energies: The K energies.
        proposal: A K×K matrix, dense or SciPy sparse: the chance of proposing each column from
            each row. It must be symmetric, stochastic and irreducible. By default the states
            lie on a line: a step goes left or right, and one past either end stays put.
    """
    energies = check_energies(frames.by_position("energies", energies))
    size = len(energies)
    if proposal is None:
        rows = np.repeat(np.arange(size), 2)
        columns = np.clip(rows + np.tile([-1, 1], size), 0, size - 1)
        proposal = scipy.sparse.csr_array((np.full(2 * size, 0.5), (rows, columns)))
    if not scipy.sparse.issparse(proposal):
        proposal = checks.real_array("proposal", frames.by_position("proposal", proposal))
    if (shape := getattr(proposal, "shape", None)) != (size, size):
        raise ValueError(f"proposal must be {size}×{size} like energies, got shape {shape}")
    _, pairs, chances = terms.read_couplings("proposal", proposal)
    matrix = scipy.sparse.csr_array((chances, pairs.T), (size, size))
    check_stochastic("proposal", matrix.sum(1), matrix.min(1).toarray())
    mismatch = (abs(matrix - matrix.T) > ROW_TOLERANCE * (matrix + matrix.T)).tocoo()
    if mismatch.nnz:
        i, j = mismatch.row[0], mismatch.col[0]
        raise ValueError(
            f"proposal is not symmetric: entry ({i}, {j}) is {matrix[i, j]:g}, "
            f"but entry ({j}, {i}) is {matrix[j, i]:g}"
        )
    matrix = (matrix + matrix.T) / 2
    matrix.eliminate_zeros()
    matrix.sort_indices()
    count, parts = scipy.sparse.csgraph.connected_components(matrix, directed=False)
    if count > 1:
        raise ValueError(
            f"proposal is not irreducible: no path leads from state 0 to state {parts.argmax()}"
        )
    chances = matrix.data / np.repeat(matrix.sum(1), np.diff(matrix.indptr))
    starts, targets = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
    return Landscape(energies, starts, targets, chances)


@dataclass(frozen=True, eq=False, repr=False)
class Landscape(Numbered):
    """Build one with `landscape`. The proposal is held in compressed rows."""

    kind = "landscape"
    _WEIGHTS = ("energies",)

    energies: np.ndarray
    starts: np.ndarray  # (K + 1,) each row's first entry
    targets: np.ndarray  # (entries,) int32
    chances: np.ndarray  # (entries,) float64

    @cached_property
    def proposal(self) -> scipy.sparse.csr_array:
        """Q."""
        shape = (self.num_states,) * 2
        return scipy.sparse.csr_array((self.chances, self.targets, self.starts), shape)

    def largest_change(self) -> float:
        return float(self._changes().max())

    def typical_change(self) -> float:
        return float(self._changes() @ self.chances) / self.num_states

    def _changes(self) -> np.ndarray:
        return np.abs(np.repeat(self.energies, np.diff(self.starts)) - self.energies[self.targets])

    def reach(self) -> Reach:
        return self._reach

    @cached_property
    def _reach(self) -> Reach:
        size = self.num_states
        complete = len(self.targets) == size * size
        moves = len(self.targets) - np.count_nonzero(self.proposal.diagonal())
        if complete or moves == size * (size - 1) > 2:
            return Reach(1 if complete else 2, min(size - 1, 1))
        exact = size * len(self.targets) <= _MOST_SEARCHED
        # In the double cover, a path's end says whether its length is even or odd.
        cover = scipy.sparse.block_array([[None, self.proposal], [self.proposal, None]]).tocsr()
        sources = np.array_split(np.arange(size), size // 256 + 1) if exact else [[size // 2]]
        nearer = farther = 0.0
        for part in sources:
            paths = scipy.sparse.csgraph.dijkstra(cover, indices=part, unweighted=True)
            lengths = paths.reshape(-1, 2, size)
            nearer, farther = max(nearer, lengths.min(1).max()), max(farther, lengths.max())
        # From one source only, every path is taken to pass through it.
        detour = 0 if exact else int(nearer)
        mixing = int(farther) - 1 + detour if np.isfinite(farther) else None
        return Reach(mixing, min(int(nearer) + detour, size - 1), exact)

    def __repr__(self) -> str:
        return f"Landscape with {text.count(self.num_states, 'state')}"
