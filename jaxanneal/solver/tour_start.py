"""Where the search of a long tour begins.

A random tour takes about n² work to untangle, since each early move reverses a good part of it. So
long tours start from a fair one, and are never made hot enough to lose its overall shape.
"""

import numpy as np
import scipy.sparse

from jaxanneal.models.base import Model
from jaxanneal.models.tour import Tour

_LONG = 2000  # cities


def is_long_tour(model: Model) -> bool:
    return isinstance(model, Tour) and model.num_cities > _LONG


def least_beta(model: Model) -> float:
    """The warmest that chains should be, in units of 1 / the typical change."""
    return min(model.state_like().size / 4000, 2.5) if is_long_tour(model) else 0.0


def walk_round_tree(model: Tour) -> np.ndarray:
    """The cities in the order that a walk round a short spanning tree first meets them."""
    from scipy.sparse import csgraph
    from scipy.spatial import KDTree

    size, nearest = model.num_cities, model.road_map.nearest
    # A path through all cities joins the clusters that the lists of nearest cities leave apart.
    path = np.arange(size) if model.coordinates is None else KDTree(model.coordinates).indices
    starts = np.concatenate([np.tile(np.arange(size), len(nearest)), path[:-1]])
    ends = np.concatenate([nearest.ravel(), path[1:]])
    graph = scipy.sparse.csr_array((np.ones(len(ends)), (starts, ends)), (size, size)).tocoo()
    # Only the order of the lengths matters, and SciPy takes a zero for no edge.
    graph.data = np.unique(model.distance(*graph.coords), return_inverse=True)[1] + 1.0
    tree = csgraph.minimum_spanning_tree(graph)
    return csgraph.depth_first_order(tree, 0, directed=False, return_predecessors=False)
