"""The routing matrix A, with loads y = A x, and the linear systems that it gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal._core.segments import sum_by_index

Solve = Callable[[jax.Array, jax.Array], jax.Array]

_MAX_DENSE_ENTRIES = 2**15
_MAX_GRADIENT_STEPS = 5000
_product = partial(jnp.matmul, precision="highest")


@pytree
@dataclass(frozen=True, eq=False)
class Routing:
    """One entry per hop: `flow` puts `share` of its rate on `link`. A share of 0 is no hop."""

    kind = "network_routing"

    flow: Any  # (hops,) int32
    link: Any  # (hops,) int32
    share: Any  # (hops,)
    num_flows: int = field(metadata=STATIC)
    num_links: int = field(metadata=STATIC)

    def loads(self, rates: jax.Array) -> jax.Array:
        """For each link, the sum over its flows: A x."""
        return self._sum(rates, self.flow, self.link, self.num_links)

    def along(self, prices: jax.Array) -> jax.Array:
        """For each flow, the sum over its route: Aᵀp."""
        return self._sum(prices, self.link, self.flow, self.num_flows)

    def users(self) -> jax.Array:
        """For each link, the number of its flows."""
        return sum_by_index(jnp.asarray(self.share > 0, float), self.link, self.num_links)

    def fastest(self) -> "Routing":
        """The same matrix, held dense if it is small. Call it once, outside any loop."""
        num_flows, num_links = self.num_flows, self.num_links
        if num_flows * num_links > _MAX_DENSE_ENTRIES:
            return self
        entries = sum_by_index(self.share, self.link * num_flows + self.flow, num_links * num_flows)
        matrix = entries.astype(float).reshape(num_links, num_flows)
        return DenseRouting(self.flow, self.link, self.share, num_flows, num_links, matrix)

    def solver(self, flow_terms: jax.Array, link_terms: jax.Array) -> Solve:
        """`solve(b, tolerance)` for (diag(flow_terms) + Aᵀ diag(link_terms) A) u = b.

        The residual of each flow ends within its `tolerance`, or else u is NaN. A flow whose term
        is infinite stays put. This is the method of conjugate gradients, scaled by the diagonal.
        """
        moves = jnp.isfinite(flow_terms)
        scaling = 1 / (flow_terms + self.along(link_terms))
        flow_terms = jnp.where(moves, flow_terms, 0)

        def improve(state: tuple) -> tuple:
            count, solution, residual, direction, previous_size = state
            size = residual @ (scaling * residual)
            direction = scaling * residual + size / previous_size * direction
            image = flow_terms * direction + self.along(link_terms * self.loads(direction))
            length = size / (direction @ image)
            residual = jnp.where(moves, residual - length * image, 0)
            return count + 1, solution + length * direction, residual, direction, size

        def solve(b: jax.Array, tolerance: jax.Array) -> jax.Array:
            def unfinished(state: tuple) -> jax.Array:
                return (state[0] < _MAX_GRADIENT_STEPS) & (abs(state[2]) > tolerance).any()

            zeros = jnp.zeros_like(b)
            start = (0, zeros, jnp.where(moves, b, 0), zeros, jnp.ones((), b.dtype))
            _, solution, residual, _, _ = jax.lax.while_loop(unfinished, improve, start)
            return jnp.where((abs(residual) <= tolerance).all(), solution, jnp.nan)

        return solve

    def _sum(self, values: jax.Array, source: Array, target: Array, size: int) -> jax.Array:
        terms = self.share * jnp.asarray(values).at[source].get(mode="promise_in_bounds")
        return sum_by_index(terms, target, size)


@pytree
@dataclass(frozen=True, eq=False)
class DenseRouting(Routing):
    """A small network: products of matrices, and a direct solver."""

    matrix: jax.Array  # (links, flows)

    def loads(self, rates: jax.Array) -> jax.Array:
        return _product(self.matrix, rates)

    def along(self, prices: jax.Array) -> jax.Array:
        return _product(prices, self.matrix)

    def solver(self, flow_terms: jax.Array, link_terms: jax.Array) -> Solve:
        """Factor in the space of the links or of the flows, whichever is smaller."""
        ease = 1 / flow_terms
        by_links = self.num_links < self.num_flows
        narrow, inner, outer = (
            (self.matrix, ease, link_terms) if by_links else (self.matrix.T, link_terms, ease)
        )
        roots, identity = jnp.sqrt(outer), jnp.eye(len(outer))
        gram = identity + roots[:, None] * _product(narrow * inner, narrow.T) * roots
        factor = jax.lax.linalg.cholesky(gram, symmetrize_input=False)
        # In a batch, products with the factor's inverse are far cheaper than triangular solves.
        half = jax.scipy.linalg.solve_triangular(factor, identity, lower=True) * roots

        def solve(b: jax.Array, tolerance: jax.Array) -> jax.Array:
            if not by_links:
                return _product(_product(half, b), half)
            # Woodbury's identity.
            return ease * (b - self.along(_product(_product(half, self.loads(ease * b)), half)))

        return solve
