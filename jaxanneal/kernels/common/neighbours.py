"""A graph as the kernels read it: one row of neighbours for each site, in sweep order."""

from dataclasses import field

import numpy as np

from jaxanneal._core.pytrees import STATIC, pytree

# Padded graphs have at least so many rows and slots, so that all small ones have one shape.
FEWEST_ROWS, FEWEST_SLOTS = 256, 4096
MATRIX_GROUP = 32


@pytree
class Neighbours:
    """Compressed rows, each padded to whole groups, so that memory is linear in the edges."""

    sites: np.ndarray  # (n,) the site that each row stands for
    rows: np.ndarray  # (n,) the row of each site
    starts: np.ndarray  # (n + 1,) each row's first group
    others: np.ndarray  # (groups, group size) the neighbours' rows
    num_rows: np.uint32  # that a sweep visits: n, unless the graph is padded
    padded: bool = field(metadata=STATIC)


def group_size(num_sites: int, num_edges: int) -> int:
    """Longer groups mean fewer trips through a loop, but more padding."""
    mean_degree = 2 * num_edges / max(num_sites, 1)
    return 2 if mean_degree <= 2 else 4 if mean_degree < 12 else 8 if mean_degree < 100 else 16


def lay_out(
    pairs: np.ndarray, colours: np.ndarray, group: int, padded: bool = False
) -> tuple[Neighbours, np.ndarray]:
    """The rows of a coloured graph, and the edge in each slot; padding has edge `len(pairs)`.

    A `padded` graph ends in isolated sites that bring it to one of a few sizes.
    """
    num_sites, num_edges = len(colours), len(pairs)
    size = padded_size(num_sites, FEWEST_ROWS) if padded else num_sites
    degrees = np.bincount(pairs.ravel(), minlength=size)
    lengths = (degrees + (group - 1)) // group
    # Order within a class changes no distribution, and rows of equal length make loops predictable.
    sites, rows = np.arange(size, dtype=np.uint32), np.empty(size, np.uint32)
    order = np.lexsort((lengths[:num_sites], colours))
    rows[num_sites:], rows[order] = sites[num_sites:], sites[:num_sites]
    sites[:num_sites] = order
    degrees, lengths = degrees[order], lengths.take(sites)
    starts = np.zeros(size + 1, np.uint32)
    starts[1:] = lengths.cumsum()

    # Sorting each end's row with its place in the low bits is much faster than a stable argsort.
    ends = rows.take(pairs.ravel())
    places = np.left_shift(ends, 32, dtype=np.int64)
    places |= np.arange(2 * num_edges, dtype=np.int32)
    places.sort()
    places = places.astype(np.int32)
    gaps = lengths[:num_sites] * group - degrees
    slots = (gaps.cumsum() - gaps).repeat(degrees)
    slots += np.arange(2 * num_edges, dtype=np.int32)
    used = int(starts[-1])
    num_groups = padded_size(used, FEWEST_SLOTS // group) if padded else round_up_size(used)
    others = np.zeros((num_groups, group), np.uint32)
    edges = np.full(others.shape, num_edges, np.int32)
    others.ravel()[slots] = ends[places ^ 1]
    edges.ravel()[slots] = places >> 1
    return Neighbours(sites, rows, starts, others, np.uint32(num_sites), padded), edges


def lay_out_matrix(num_sites: int, pairs: np.ndarray) -> tuple[Neighbours, np.ndarray]:
    """As `lay_out`, padded, but each row has a slot for every site, so `others` can be empty."""
    size, length = padded_size(num_sites, FEWEST_ROWS), -(-num_sites // MATRIX_GROUP)
    sites, low, high = np.arange(size + 1, dtype=np.uint32), pairs[:, 0], pairs[:, 1]
    num_groups = padded_size(num_sites * length, FEWEST_SLOTS // MATRIX_GROUP)
    edges = np.full((num_groups, MATRIX_GROUP), len(pairs), np.int32)
    matrix = edges[: num_sites * length].reshape(num_sites, length * MATRIX_GROUP)
    matrix[low, high] = matrix[high, low] = np.arange(len(pairs), dtype=np.int32)
    starts, others = np.minimum(sites, num_sites) * length, np.empty((0, MATRIX_GROUP), np.uint32)
    return Neighbours(sites[:-1], sites[:-1], starts, others, sites[num_sites], True), edges


def padded_size(size: int, smallest: int) -> int:
    """`smallest` times a power of four, up to sizes where memory matters more than compiling."""
    while smallest < size:
        smallest *= 4
    return smallest if smallest <= 2**18 else round_up_size(size)


def round_up_size(size: int) -> int:
    """The next of eight sizes to an octave, so that like graphs share one compiled program."""
    step = 1 << max(size.bit_length() - 4, 0)
    return max(-(-size // step) * step, 1)
