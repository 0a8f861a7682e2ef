"""The forward recursion for the distribution of X_n and the mean and variance of A_n."""

import itertools
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxanneal._core import limits
from jaxanneal._core.pytrees import Array
from jaxanneal.driver import placement
from jaxanneal.driver.chunks import Job
from jaxanneal.exact.steps import Step, operations, step_of, terms_per_lane
from jaxanneal.theory.measures import check_beta
from jaxanneal.theory.space import Space

Betas = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (γ, steps) ↦ β, shaped (step, γ)

_TILE_VALUES = 2**22  # in the vectors of one tile
_CACHED_VALUES = 2**17  # the same, beyond which more lanes no longer help
_KEPT_PROBABILITIES = limits.RECORDED_VALUES // 10


class Moments(NamedTuple):
    """With d_i = f(X_i) − E f(X_i). The last axis of each array is the lanes."""

    vectors: jax.Array  # (1 + component, state): the distribution, then E[Σ d_i; X_n = x]
    expectation: jax.Array  # (component): E f(X_n)
    total: jax.Array  # Σ E f(X_i)
    variance: jax.Array  # Var Σ f(X_i)

    @staticmethod
    def start(distribution: Array, num_components: int, xp: ModuleType = np) -> "Moments":
        zeros = xp.zeros((num_components, distribution.shape[1]))
        vectors = xp.pad(distribution[None], ((0, num_components), (0, 0), (0, 0)))
        return Moments(vectors, zeros, zeros, zeros)

    def advance(self, step: Step, values: Array, beta: jax.Array, n: jax.Array | int) -> "Moments":
        """One step. `values` is f, shaped (component, state)."""
        vectors = step(self.vectors, beta, n)
        distribution, past = vectors[:1], vectors[1:]
        expectation = (distribution * values[..., None]).sum(1)
        deviation = values[..., None] - expectation[:, None]
        variance = self.variance + ((2 * past + distribution * deviation) * deviation).sum(1)
        vectors = jnp.concatenate([distribution, past + distribution * deviation])
        return Moments(vectors, expectation, self.total + expectation, variance)


@jax.jit
def _run(
    step: Step, values: Array, now: Moments, betas: Array, done: Array, stops: Array, count: int
) -> tuple[Moments, Moments]:
    """Go on from step `done` through the first `count` of `stops`, and keep the moments at each."""

    def advance(index: jax.Array, now: Moments) -> Moments:
        return now.advance(step, values, jnp.asarray(betas)[index], index + done + 1)

    def interval(k: jax.Array, carry: tuple[Moments, Moments]) -> tuple[Moments, Moments]:
        now = lax.fori_loop(stops[k], stops[k + 1], advance, carry[0])
        return now, jax.tree.map(lambda all_, x: all_.at[k].set(x), carry[1], _seen(now))

    kept = jax.tree.map(lambda x: jnp.zeros((len(stops) - 1, *x.shape)), _seen(now))
    return lax.fori_loop(0, count, interval, (now, kept))


def _seen(now: Moments) -> Moments:
    return now._replace(vectors=now.vectors[0])


def place_recursion(space: Space, num_gammas: int, num_steps: int) -> None:
    """As if f were one number, since it is yet to be evaluated."""
    terms = 2 * terms_per_lane(space)
    width = max(min(terms * num_gammas, _CACHED_VALUES), terms, 1)
    placement.place_passes(2 * num_steps * num_gammas * operations(space) / width, width)


class Recursion(Job):
    """Runs a tile of γ values and components of f at a time, to bound memory.

    `start(lanes)` gives the distributions of X_0 at those of the γ, shaped (state, lane).
    """

    title = "exact moments"

    def __init__(
        self,
        space: Space,
        values: np.ndarray,
        gammas: np.ndarray,
        steps: np.ndarray,
        betas: Betas,
        start: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.gammas, self.steps, self.betas, self.start = gammas, steps, betas, start
        step, self.order = step_of(space)
        self.step = jax.device_put(step)
        self.values = values.reshape(space.size, -1)
        self.minima = space.energies == space.energies.min() if space.has_energy else None
        # Sums of f less its value at a minimum lose nothing to an offset, and shrink with cooling.
        self.centre = self.values[0 if self.minima is None else self.minima.argmax()]

        terms, num_components = terms_per_lane(space), self.values.shape[1]
        components = _even_parts(num_components, _TILE_VALUES // terms - 1)
        lanes = _even_parts(len(gammas), _CACHED_VALUES // (terms * (1 + components.shape[1])))
        self.tiles = list(itertools.product(lanes, components))
        self.most_records = int(np.clip(2**16 // (space.size * lanes.shape[1]), 1, 256))
        self.chunk = int(np.clip(2**16 // lanes.shape[1], 16, 4096))
        self.tile, self.done = 0, 0

        shape = len(gammas), len(steps)
        self.arrays = {
            name: np.full((*shape, num_components), np.nan)
            for name in ("mean", "variance", "expectation")
        } | {name: np.full(shape, np.nan) for name in ("distance", "at_minimum")}
        if np.prod(shape) * space.size <= _KEPT_PROBABILITIES:
            self.arrays["law"] = np.full((*shape, space.size), np.nan)
        self.final_law = np.full((len(gammas), space.size), np.nan)

    def finished(self) -> bool:
        return self.tile == len(self.tiles)

    def advance(self, steps: int) -> int:
        lanes, components = self.tiles[self.tile]
        if not self.done:
            self.now = Moments.start(self.start(lanes)[self.order], len(components))
            centred = self.values[:, components] - self.centre[components]
            self.tile_values = jnp.asarray(centred[self.order].T)
        first = int(np.searchsorted(self.steps, self.done, "right"))
        ahead = self.steps[first : first + self.most_records] - self.done
        taken = int(min(steps, self.chunk, ahead[-1]))
        n = np.minimum(self.done + 1 + np.arange(self.chunk), self.steps[-1])
        stops = np.append(0, np.minimum(np.resize(ahead, self.most_records), taken))
        self.now, kept = _run(
            *(self.step, self.tile_values, self.now, check_beta(self.betas(self.gammas[lanes], n))),
            *(np.int64(self.done), stops, np.int64((ahead < taken).sum() + 1)),
        )
        if not np.isfinite(np.asarray(self.now.total)).all():
            raise ValueError(
                f"the chain's matrix is not stochastic at some step up to {self.done + taken:,}"
            )
        if count := int((ahead <= taken).sum()):
            seen = jax.tree.map(lambda x: np.moveaxis(np.asarray(x)[:count], -1, 0), kept)
            self._record(seen, lanes, first + np.arange(count), components)
        self.done += taken
        if self.done == self.steps[-1]:
            self.tile, self.done = self.tile + 1, 0
        return taken

    def _record(
        self, seen: Moments, lanes: np.ndarray, records: np.ndarray, components: np.ndarray
    ) -> None:
        arrays, n, centre = self.arrays, self.steps[records, None], self.centre[components]
        entries, rows = np.ix_(lanes, records, components), np.ix_(lanes, records)
        arrays["mean"][entries] = centre + seen.total / n
        arrays["variance"][entries] = np.maximum(seen.variance, 0) / n / n
        arrays["expectation"][entries] = centre + seen.expectation
        distribution = np.empty_like(seen.vectors)
        distribution[..., self.order] = seen.vectors
        if "law" in arrays:
            arrays["law"][rows] = distribution
        if records[-1] == len(self.steps) - 1:
            self.final_law[lanes] = distribution[:, -1]
        if self.minima is not None:
            arrays["at_minimum"][rows] = distribution[..., self.minima].sum(-1)
            # Adding up the excess, and not the shortfall, keeps a tiny distance accurate.
            excess = np.maximum(distribution - self.minima / self.minima.sum(), 0)
            arrays["distance"][rows] = excess.sum(-1)

    def progress(self) -> tuple[float, str]:
        return (self.tile + self.done / self.steps[-1]) / len(self.tiles), f"step {self.done:,}"


def _even_parts(count: int, widest: int) -> np.ndarray:
    """0..count−1 in rows of one width; the last row repeats its last entry to fill up."""
    rows = max(-(-count // max(widest, 1)), 1)
    width = -(-count // rows)
    return np.minimum(np.arange(rows * width), count - 1).reshape(rows, width)
