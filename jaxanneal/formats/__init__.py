"""Files to models."""

from pathlib import Path

import numpy as np

from jaxanneal import storage
from jaxanneal.models import terms
from jaxanneal.models.base import Model
from jaxanneal.models.ising import cut_of


def read(path: storage.FilePath) -> Model:
    """The Max-Cut problem in a Gset file: `n m`, then m lines `i j w`, numbered from 1."""
    header, *lines = Path(path).read_text("utf-8-sig").strip().splitlines()
    num_sites, num_edges = map(int, header.split())
    terms.check_size(num_sites, num_edges)
    edges = np.loadtxt(lines, ndmin=2)
    if len(edges) != num_edges:
        raise ValueError(f"{path}: the header promises {num_edges} edges, but {len(edges)} follow")
    return cut_of(terms.Couplings(range(num_sites), edges[:, :2].astype(np.int32) - 1, edges[:, 2]))
