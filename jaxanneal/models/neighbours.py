"""A graph as the kernels read it: one row of neighbours for each site, in sweep order."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from jaxanneal.models.colouring import adjacency


class Bucket(NamedTuple):
    """Consecutive rows of one colour and of like length."""

    start: int
    stop: int
    groups: int  # in its longest row


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Neighbours:
    """Compressed rows, each padded to whole groups, so that memory is linear in the edges."""

    sites: np.ndarray  # (n,) the site that each row stands for
    rows: np.ndarray  # (n,) the row of each site
    starts: np.ndarray  # (n + 1,) each row's first group
    others: np.ndarray  # (groups, group size) the neighbours' rows
    buckets: tuple[Bucket, ...] = field(metadata={"static": True})


def group_size(num_sites: int, num_edges: int) -> int:
    """Longer groups mean fewer trips through a loop, but more padding."""
    mean_degree = 2 * num_edges / max(num_sites, 1)
    return 2 if mean_degree <= 2 else 4 if mean_degree < 12 else 8 if mean_degree < 100 else 16


def lay_out(pairs: np.ndarray, colours: np.ndarray, group: int) -> tuple[Neighbours, np.ndarray]:
    """The rows of a coloured graph, and the edge in each slot; padding has edge `len(pairs)`."""
    num_sites, num_edges = len(colours), len(pairs)
    degrees = np.bincount(pairs.ravel(), minlength=num_sites)
    lengths = -(-degrees // group)
    # Order within a class leaves the law alone, and equal lengths in a row make loops predictable.
    sites = np.lexsort((lengths, colours)).astype(np.uint32)
    rows = np.empty_like(sites)
    rows[sites] = np.arange(num_sites)
    degrees, lengths = degrees[sites], lengths[sites]
    starts = np.concatenate([[0], np.cumsum(lengths)])

    matrix = adjacency(num_sites, rows[pairs].view(np.int32), np.arange(num_edges, dtype=np.int32))
    slots = np.repeat(starts[:-1] * group - matrix.indptr[:-1], degrees) + np.arange(2 * num_edges)
    shape = (round_up_size(int(starts[-1])), group)
    others, edges = np.zeros(shape, np.uint32), np.full(shape, num_edges, np.int32)
    others.ravel()[slots], edges.ravel()[slots] = matrix.indices, matrix.data
    buckets = _buckets(colours[sites], lengths)
    return Neighbours(sites, rows, starts.astype(np.uint32), others, buckets), edges


def round_up_size(size: int) -> int:
    """The next of eight sizes to an octave, so that like graphs share one compiled program."""
    step = 1 << max(size.bit_length() - 4, 0)
    return max(-(-size // step) * step, 1)


def _buckets(colours: np.ndarray, lengths: np.ndarray) -> tuple[Bucket, ...]:
    """Rows within a factor of two in length share a bucket, so a hub pads only its like."""
    octaves = np.frexp(np.maximum(lengths, 1) - 1)[1]
    stops = np.flatnonzero(np.diff(colours, append=-1) | np.diff(octaves, append=-1)) + 1
    starts = np.concatenate([[0], stops])[:-1]
    return tuple(map(Bucket, starts.tolist(), stops.tolist(), lengths[stops - 1].tolist()))
