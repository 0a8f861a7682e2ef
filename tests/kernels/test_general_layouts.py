"""Layouts of one transition follow one path, and the energies that they count never drift."""

import itertools
import re

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from jax import lax

import jaxanneal as ja
from jaxanneal._core import functions
from jaxanneal.kernels.common.randomness import Clock, Stream, chain_keys
from jaxanneal.kernels.general.chains_last import map_chains
from jaxanneal.kernels.wrappers.best import KeepBest, KeepBestLazily, keep_best
from tests import zoo
from tests.support import kernel_for

LANES = 32
RNG = np.random.default_rng(1)
EDGES = [(0, k) for k in range(1, 100)] + list(
    map(tuple, RNG.integers(100, size=(150, 2)).tolist())
)
STAR = dict(zip(EDGES, RNG.normal(size=len(EDGES)), strict=True))
PAIRS = np.argwhere(np.triu(RNG.random((40, 40)) < 0.6, 1)).tolist()
TRIPLES = [tuple(RNG.permutation(12)[:3].tolist()) for _ in range(60)]


def whole(terms, largest):
    weights = np.random.default_rng(3).integers(-largest, largest + 1, len(terms))
    return dict(zip(map(tuple, terms), weights.tolist(), strict=True))


LOCAL = {
    "ring": lambda: ja.potts(whole([(k, (k + 1) % 20) for k in range(20)], 3), 3),
    "dense": lambda: ja.potts(whole(PAIRS, 2), 6),
    "star of shorts": lambda: ja.potts(whole(EDGES, 9), 3),
    "potts of 20": lambda: ja.potts(whole(zoo.HUB, 5), 20, np.arange(20) / 4),
    "triples": lambda: ja.ising(None, whole(TRIPLES, 2)),
    "star": lambda: ja.potts(STAR, 4, zoo.WEIGHTS[0, :4]),
    "small terms": lambda: ja.discrete(
        [(lambda x, t: jnp.sin(x[0] - 2 * x[1] + t), [[0, 1], [2, 1]])], [2, 3, 4]
    ),
}


@jax.jit
def walk(kernel, num_steps=300):
    keys = chain_keys(np.uint32([1, 0]), 0, jnp.arange(LANES))
    betas = jnp.linspace(0, 2, LANES).at[-1].set(jnp.inf)

    def step(n, block):
        return kernel.step(block, betas, Stream(keys, Clock(n.astype(jnp.uint32), np.uint32(0))))

    block = lax.fori_loop(1, num_steps + 1, step, kernel.start(Stream(keys, Clock.at(0)), None))
    return kernel.read(block), kernel.measure(block)


def counted_energy(kernel, parts):
    offset, scales = kernel.readout()
    return offset + sum(s * np.asarray(p, float) for s, p in zip(scales, parts, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "transition"),
    [
        *((name, "gibbs") for name in ["potts", "potts of 10", "small terms"]),
        *((name, "gibbs") for name in ["ring", "dense", "star", "potts of 20", "triples"]),
        *((name, "metropolis") for name in ["star", "polynomial"]),
    ],
)
def test_the_gpu_layout_follows_the_same_path_and_neither_drifts(name, transition):
    model = LOCAL[name]() if name in LOCAL else zoo.model(name)
    on_cpu = kernel_for(model, transition, LANES, "energy")
    on_gpu = kernel_for(model, transition, LANES, "energy", "gpu")
    if transition == "gibbs":
        assert (on_cpu.name, on_gpu.name) == ("site loop", "colour classes")
    states, parts = walk(on_cpu)
    jax.tree.map(np.testing.assert_array_equal, walk(on_gpu), (states, parts))
    # Two limbs round each of the star's 250 weights by up to 1e-13.
    np.testing.assert_allclose(counted_energy(on_cpu, parts), model.energy(states.T), 1e-13, 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tracks"), [("star of shorts", "energy"), ("triples", "magnetization")]
)
def test_windows_for_many_chains_follow_the_same_path(name, tracks):
    model = LOCAL[name]()
    on_gpu = kernel_for(model, "gibbs", 2**16, tracks, "gpu")
    assert len(on_gpu.windows.bounds) > 1
    expected = walk(kernel_for(model, "gibbs", LANES, tracks))
    jax.tree.map(np.testing.assert_array_equal, walk(on_gpu), expected)


@pytest.mark.parametrize("num_chains", [1, 4096])
@pytest.mark.parametrize("pinned", [False, True])
def test_few_shapes_cover_each_row_once_and_hubs_pad_little(num_chains, pinned):
    graph = nx.barabasi_albert_graph(3000, 3, seed=1)
    model = ja.potts(dict.fromkeys(graph.edges, 1), 3, order=range(3000) if pinned else None)
    kernel = kernel_for(model, "gibbs", num_chains, None, "gpu")
    bounds, shapes = kernel.windows.bounds, kernel.windows.shapes
    lengths, colours = np.diff(kernel.terms.families[0].starts), model.colours[kernel.terms.sites]
    visits = []
    for (first, stop), shape in zip(bounds.reshape(-1, 2).tolist(), itertools.cycle(shapes)):
        assert stop - first <= shape.width
        assert lengths[first:stop].max(initial=0) <= shape.trips[0]
        assert len(set(colours[first:stop])) <= 1
        visits += range(first, stop)
    assert len(shapes) <= 4
    assert sorted(visits) == list(range(3000))
    assert (np.diff(colours[visits]) >= 0).all()
    if num_chains > 1 and not pinned:
        assert len(bounds) * sum(s.width * s.trips[0] for s in shapes) < 6 * lengths.sum()


def test_kernels_with_like_fields_do_not_share_a_program():
    gibbs = kernel_for(zoo.model("function"), "gibbs", LANES, "energy")
    metropolis = kernel_for(zoo.model("function"), "metropolis", LANES, "energy")
    assert jax.tree.structure(gibbs) != jax.tree.structure(metropolis)


@pytest.mark.slow
def test_the_journal_holds_the_same_best_state_as_a_copy():
    lazy = keep_best(kernel_for(ja.potts(STAR, 3), "metropolis", LANES, "energy"))
    assert type(lazy) is KeepBestLazily
    (last, best), _ = walk(lazy, 2000)
    np.testing.assert_array_equal(walk(KeepBest(lazy.inner, lazy.ratios), 2000)[0], (last, best))
    assert (last != best).any()


@pytest.mark.slow
@pytest.mark.parametrize("model", [ja.lattice((24, 24)), ja.ising(np.ones(576), STAR)], ids=str)
def test_a_single_site_step_touches_no_whole_state(model):
    kernel = keep_best(kernel_for(model, "metropolis", LANES, "energy"))
    program = walk.lower(kernel, 5).compile().as_text()
    loops = set(re.findall(r"body=(%[\w.\-]+)", program))
    whole = re.compile(rf"= \w+\[576,{LANES}\]\S* (?:copy|fusion)\(")
    for computation in program.split("\n\n"):
        if computation.strip().partition(" ")[0] in loops:
            writes = [line for line in computation.splitlines() if whole.search(line)]
            assert all("dynamic-update-slice" in line for line in writes), writes
    assert "dynamic-update-slice" in program


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.where(x == jnp.arange(3)[:, None], zoo.WEIGHTS[0, :6], 0).sum(1).max(),
        lambda x: (x[np.array([[0, 5], [2, 3]])] * jnp.roll(x, 1)[:4].reshape(2, 2)).min(),
        lambda x: (
            jnp.asarray(zoo.WEIGHTS)[x, x[::-1]].sum() + jnp.append(x, 2) @ zoo.WEIGHTS[1, :7]
        ),
        lambda x: lax.scan(lambda a, v: (a / 2 + v, None), 0.0, jnp.sort(x))[0],
        lambda x: lax.cond(x[0] > 0, jax.nn.logsumexp, jnp.std, jax.nn.relu(x - 0.5)),
        lambda x: jnp.clip(jnp.bincount(x, length=3), 1, 2).prod() + jnp.take(x, 9, fill_value=7),
        lambda x: lax.select(x[1] > 0, x, -x).sum() + (x[:, None] > jnp.arange(50)).sum(),
        lambda x: 1.5,
    ],
)
def test_mapping_over_the_last_axis_agrees_with_vmap(function):
    states = np.random.default_rng(2).integers(3, size=(6, 6), dtype=np.int32)
    traced = functions.trace("f", function, states[:, 0])[0]
    expected = jax.jit(jax.vmap(function, -1))(states)
    np.testing.assert_allclose(jax.jit(map_chains)(traced, states), expected, 1e-5, strict=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        *((name, "gibbs") for name in ["potts of 10", "function"]),
        *((name, "metropolis") for name in ["lattice", "landscape", "custom"]),
        ("chain", "matrix"),
    ],
)
def test_anneal_under_jit_and_vmap_closed_over_or_as_an_argument(name, kernel):
    model, keys = zoo.model(name), jax.random.split(jax.random.key(0), 8)

    def run(model, gammas):
        def one(key, gamma):
            cooling, options = ja.schedules.logarithmic(gamma), {"observable": "energy"}
            chain = ja.anneal(
                key, model, cooling, 9, record_at=range(1, 10), kernel=kernel, **options
            )
            return chain, model.energy(chain.states)

        return jax.vmap(one)(keys, gammas)

    gammas = jnp.linspace(0, 1, 8)
    chains, energies = jax.jit(run)(model, gammas)
    closed_over = jax.jit(lambda gammas: run(model, gammas))(gammas)[0]
    jax.tree.map(np.testing.assert_array_equal, closed_over.states, chains.states)
    np.testing.assert_allclose(energies, model.energy(chains.states), 1e-5, 1e-5)
    np.testing.assert_allclose(chains.average, energies.mean(1), 1e-5, 1e-5)


@pytest.mark.slow
def test_new_weights_compile_nothing(compilations):
    def run(scale):
        potts = ja.potts({edge: scale * w for edge, w in STAR.items()}, 3)
        weights = scale * zoo.WEIGHTS[0]
        for model in (potts, ja.discrete(lambda x: jnp.sin(x @ weights), [4] * 12)):
            ja.algorithm1(model, scale, 0, max_steps=int(9 * scale), num_chains=4)

    run(1.0)
    compilations.clear()
    run(1.7)
    assert not compilations
