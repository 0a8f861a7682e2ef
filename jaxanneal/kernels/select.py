"""The one place that picks a kernel for a model and a device."""

from dataclasses import replace
from typing import Any

import jax

from jaxanneal._core import checks
from jaxanneal.kernels.base import Kernel
from jaxanneal.kernels.best import keep_best
from jaxanneal.kernels.general.numbered import LandscapeWalk, MatrixWalk
from jaxanneal.kernels.general.whole_energy import FunctionGibbs, FunctionSingleSite, OwnProposal
from jaxanneal.kernels.lattice.bit_lattice import BitLattice
from jaxanneal.kernels.local.families import local_terms
from jaxanneal.kernels.local.gibbs import LocalGibbs
from jaxanneal.kernels.local.single_site import SingleSite
from jaxanneal.kernels.local.terms import LocalTerms
from jaxanneal.kernels.quadratic.colour_classes import ColourClasses
from jaxanneal.kernels.quadratic.dense_panels import PANEL, DensePanels, dense_matrices
from jaxanneal.kernels.quadratic.flip_loop import FlipLoop
from jaxanneal.kernels.quadratic.site_loop import SiteLoop
from jaxanneal.kernels.quadratic.sweep import without_buckets
from jaxanneal.kernels.replicas import Replicated, overlap_readout
from jaxanneal.kernels.tours.two_opt import TwoOpt
from jaxanneal.models.base import Model
from jaxanneal.models.binary.lattice import UniformLattice
from jaxanneal.models.binary.quadratic import Quadratic
from jaxanneal.models.categorical.discrete import Discrete
from jaxanneal.models.custom import Custom
from jaxanneal.models.finite.landscape import Landscape
from jaxanneal.models.finite.markov import MarkovChain
from jaxanneal.models.term_model import TermModel
from jaxanneal.models.tours.tour import Tour
from jaxanneal.models.wrappers import Replicas, WithBest


def check_kernel(model: Model, kernel: str | None) -> str:
    """The name of the transition to use; `None` is the model's usual one."""
    return model.kernels[0] if kernel is None else checks.choice("kernel", kernel, model.kernels)


def choose_kernel(model: Model, kernel: str, num_chains: int, tracks: str | None) -> Kernel:
    """The fastest layout of the transition `kernel` for `num_chains` chains on the default device.

    `tracks` is the built-in observable that `measure` must give, if any. The model may be traced.
    """
    on_cpu = jax.default_backend() == "cpu"
    if isinstance(model, Tour):
        return TwoOpt(model.road_map, tracks, on_cpu)
    if isinstance(model, WithBest):
        return keep_best(choose_kernel(model.model, kernel, num_chains, "energy"))
    if isinstance(model, Replicas):
        return _replicated(model, kernel, num_chains, tracks)
    if isinstance(model, Landscape):
        return LandscapeWalk(model)
    if isinstance(model, MarkovChain):
        return MatrixWalk(model)
    if isinstance(model, Custom):
        return OwnProposal(model, model.function.runnable)
    if isinstance(model, Discrete):
        layout = FunctionGibbs if kernel == "gibbs" else FunctionSingleSite
        return layout(model, model.function.runnable)
    if isinstance(model, TermModel):
        return _local(model.local, kernel, tracks, on_cpu)
    if isinstance(model, Quadratic | UniformLattice) and kernel == "metropolis":
        return _local(local_terms(model), kernel, tracks, on_cpu)
    if isinstance(model, UniformLattice):
        return BitLattice(model, tracks, on_cpu)
    assert isinstance(model, Quadratic)
    return _on_cpu(model, num_chains, tracks) if on_cpu else _on_accelerator(model, tracks)


def _replicated(replicas: Replicas, kernel: str, num_chains: int, tracks: str | None) -> Kernel:
    model: Any = replicas.model
    if tracks != "overlap":
        return Replicated(choose_kernel(model, kernel, num_chains, tracks), None, replicas.count)
    overlap = overlap_readout(model.num_sites, model.chance_agreements(), replicas.count)
    return Replicated(choose_kernel(model, kernel, num_chains, None), overlap, replicas.count)


def _local(terms: LocalTerms, kernel: str, tracks: str | None, on_cpu: bool) -> Kernel:
    if kernel == "metropolis":
        return SingleSite(terms.for_single_sites(), tracks, on_cpu)
    by_class = not on_cpu and len(terms.classes) <= 256  # each is compiled on its own
    return LocalGibbs(terms if by_class else replace(terms, classes=()), tracks, on_cpu)


def _on_cpu(model: Quadratic, num_chains: int, tracks: str | None) -> Kernel:
    few = few_chains(num_chains, model.tables.graph.others.size / max(model.num_sites, 1))
    return (FlipLoop if few else SiteLoop)(without_buckets(model.tables), tracks, model.shape)


def few_chains(num_chains: int, degree: float) -> bool:
    """Whether the flip loop beats the site loop on a graph of this mean degree."""
    # The cost of a site: the site loop pays for 32 lanes and every neighbour, however few chains
    # there are, and the flip loop for each chain, but for neighbours only after a flip.
    return num_chains * (3.3 + 0.05 * degree) < 10 + 0.7 * degree


def _on_accelerator(model: Quadratic, tracks: str | None) -> Kernel:
    tables, size = model.tables, model.num_sites
    launches = len(tables.graph.buckets)
    if 0 < size <= PANEL or (launches > max(size / PANEL, 32) and size <= 2**15):
        matrices = dense_matrices(tables.graph.starts, tables.graph.others, tables.weights)
        return DensePanels(without_buckets(tables), tracks, model.shape, matrices)
    if launches > 1024:  # as from a pinned order; unrolling so many would never finish compiling
        return SiteLoop(without_buckets(tables), tracks, model.shape)
    return ColourClasses(tables, tracks, model.shape)
