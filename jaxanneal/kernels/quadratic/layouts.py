"""Which layout runs each kind of sweep of a quadratic model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from jaxanneal.kernels.base import Kernel, Request, Transition
from jaxanneal.kernels.common.neighbours import FEWEST_ROWS
from jaxanneal.kernels.quadratic.colour_classes import ColourClasses
from jaxanneal.kernels.quadratic.dense_panels import PANEL, DensePanels, dense_matrices
from jaxanneal.kernels.quadratic.flip_loop import FlipLoop
from jaxanneal.kernels.quadratic.quick_sweep import QuickSweep, allowances
from jaxanneal.kernels.quadratic.site_loop import SiteLoop
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep
from jaxanneal.kernels.quadratic.tables import Tables, build_tables, tables_of
from jaxanneal.models.base import Model
from jaxanneal.models.binary.quadratic import Quadratic


def gibbs_layout(model: Quadratic, request: Request) -> QuadraticSweep:
    tables, size, tracks = tables_of(model), model.num_sites, request.tracks
    if request.target.on_cpu:
        few = few_chains(request.num_chains, tables.graph.others.size / max(size, 1))
        layout = FlipLoop if few and request.group_size == 1 else SiteLoop
        return layout(tracks, True, _without_buckets(tables), model.shape)
    launches = len(tables.graph.buckets)
    if 0 < size <= PANEL or (launches > max(size / PANEL, 32) and size <= 2**15):
        matrices = dense_matrices(tables.graph.starts, tables.graph.others, tables.weights)
        return DensePanels(tracks, False, _without_buckets(tables), model.shape, matrices)
    if launches > 1024:  # as from a pinned order; unrolling so many would never finish compiling
        return SiteLoop(tracks, False, _without_buckets(tables), model.shape)
    return ColourClasses(tracks, False, tables, model.shape)


def few_chains(num_chains: int, degree: float) -> bool:
    """Whether the flip loop beats the site loop on a graph of this mean degree."""
    # The cost of a site: the site loop pays for 32 lanes and every neighbour, however few chains
    # there are, and the flip loop for each chain, but for neighbours only after a flip.
    return num_chains * (3.3 + 0.05 * degree) < 10 + 0.7 * degree


def _without_buckets(tables: Tables) -> Tables:
    """For a kernel that needs no buckets, so that like graphs share its compilation."""
    return replace(tables, graph=replace(tables.graph, buckets=()))


class OfQuadratic(Transition):
    def applies_to(self, model: Model) -> bool:
        return isinstance(model, Quadratic)


@dataclass(frozen=True)
class ReadSweep(OfQuadratic):
    """The sweep of D-Wave's annealer: on a CPU, in the order of the labels or at random."""

    name = "read sweep"

    metropolis: bool
    random_order: bool

    def layout(self, model: Model, request: Request) -> Kernel:
        assert isinstance(model, Quadratic)
        on_cpu, size, num_edges = request.target.on_cpu, model.num_sites, len(model.pairs)
        if not on_cpu and not self.random_order:
            return replace(gibbs_layout(model, request), metropolis=self.metropolis)
        # A flip reaches a matrix's sixteen entries in the time of one neighbour in a list.
        dense, degree = size <= FEWEST_ROWS or size**2 <= 16 * num_edges, 2 * num_edges / size
        # A flip is cheaper in a matrix than `few_chains` assumes, and a call dearer for few sites.
        weight = 0.5 if dense and degree > 64 else 2 if size <= 64 and degree < 16 else 1
        # Chains side by side would have to share a random order, and so be correlated.
        singly = self.random_order or few_chains(math.ceil(weight * request.num_chains), degree)
        tables = build_tables(model, None if singly and dense else np.arange(size), padded=True)
        shared = request.tracks, on_cpu, tables, tables.graph.sites.shape
        if singly:
            return FlipLoop(*shared, metropolis=self.metropolis, random_order=self.random_order)
        return SiteLoop(*shared, metropolis=self.metropolis)


@dataclass(frozen=True)
class SearchSweep(OfQuadratic):
    """A Metropolis sweep that is quick, and samples no distribution exactly."""

    name = "search sweep"

    in_words: bool  # one type of weight, so that models on one graph compile once

    def layout(self, model: Model, request: Request) -> Kernel:
        assert isinstance(model, Quadratic)
        if not request.target.on_cpu:
            return replace(gibbs_layout(model, request), metropolis=True)
        # Small problems share a few compiled programs; large ones would pay for the spare sites.
        if model.num_sites <= 4 * FEWEST_ROWS:
            tables = build_tables(model, model.colours, padded=True)
        else:
            tables = _without_buckets(tables_of(model))
        if self.in_words:
            weights = tuple(limb.astype(np.int32) for limb in tables.weights)
            tables = replace(tables, weights=weights, row_type=np.dtype(np.int32))
        shape = tables.graph.sites.shape
        return QuickSweep(request.tracks, True, tables, shape, allowances(request.num_chains))
