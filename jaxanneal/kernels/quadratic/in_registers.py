"""The GPU sweep of a tiny system: a chain is one word, which one thread takes through sweeps."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxanneal._core import digits
from jaxanneal._core.pytrees import Array, PyTree, pytree
from jaxanneal.kernels.common.block_sizes import gpu_block_size
from jaxanneal.kernels.common.elementwise import elementwise
from jaxanneal.kernels.common.randomness import U32
from jaxanneal.kernels.quadratic.rules import Forced, Rule
from jaxanneal.kernels.quadratic.sweep import QuadraticSweep, Spins, as_float

T = TypeVar("T")
MOST_SITES = 16
_UNROLLED_WEIGHTS = 1200  # in one trip of the loop; the time to compile grows with them


class Weights(NamedTuple):
    """For each limb and each row, apart, so that all are elementwise in the chains."""

    biases: list[list[jax.Array]]
    # What raising each earlier row adds to the row's field, and it to theirs.
    couplings: list[list[list[jax.Array]]]

    def fields(self, row: int, up: list[jax.Array]) -> list[jax.Array]:
        others = [k for k in range(len(up)) if k != row]
        return [
            sum((couplings[max(row, k)][min(row, k)] * up[k] for k in others), biases[row])
            for biases, couplings in zip(*self, strict=True)
        ]


@pytree
class InRegisters(QuadraticSweep):
    """Its `masks` are a word for each chain, with a bit for each row."""

    name = "in registers"

    matrices: jax.Array  # (limbs, n, n)

    @property
    def in_registers(self) -> bool:  # type: ignore[override]
        return self.num_sites <= MOST_SITES // 2

    @property
    def unroll(self) -> int:  # type: ignore[override]
        steps = _UNROLLED_WEIGHTS // self.matrices.size
        return min(steps // 8 * 8, 48) if self.in_registers else max(steps // 2, 1)

    def block_size(self, num_chains: int) -> int:
        return gpu_block_size(num_chains, 16 * self.num_sites)

    def all_down(self, lanes: int) -> Spins:
        return super().all_down(lanes)._replace(masks=jnp.zeros(lanes, U32))

    def read(self, block: Spins) -> jax.Array:
        rows = jnp.asarray(self.tables.graph.rows)[:, None]
        return self.in_values(((block.masks >> rows) & 1).astype(jnp.int8))

    def sweep(self, block: Spins, rule: Rule) -> Spins:
        def swept(rule: Rule, word: Array, weights: Weights, ratio: Array) -> jax.Array:
            up = self._bits(word)
            for row in range(self.num_sites):
                field = as_float(weights.fields(row, up), ratio)
                up[row] = rule.goes_up(jnp.uint32(row), field, up[row] != 0).astype(jnp.int32)
            return jnp.asarray(sum(bit << row for row, bit in enumerate(up)), U32)

        def row_by_row(counts: tuple, old: jax.Array, new: jax.Array, weights: Weights) -> tuple:
            up = self._bits(old)
            for row, bit in enumerate(self._bits(new)):
                counts, up[row] = self.recount(counts, up[row], bit, weights.fields(row, up)), bit
            return counts

        old, squares = (
            block.masks,
            self.fields(list(self.matrices), [jnp.int32(0)] * len(self.matrices)),
        )
        couplings = [[list(square[row, :row]) for row in range(len(square))] for square in squares]
        weights = Weights([list(jnp.asarray(bias)) for bias in self.tables.biases], couplings)
        if isinstance(rule, Forced):
            new = (rule.up << jnp.arange(self.num_sites, dtype=U32)[:, None]).sum(0, dtype=U32)
        else:
            new = self._fused(swept, rule, old, weights, jnp.float32(self.tables.units.ratios[-1]))
        if self.tracks == "energy":
            return Spins(new, self._fused(row_by_row, block.counts, old, new, weights))
        raised = (lax.population_count(new) - lax.population_count(old)).astype(jnp.int32)
        return Spins(new, tuple(digits.add(count, raised) for count in block.counts))

    def _fused(self, function: Callable[..., T], *inputs: PyTree) -> T:
        # With hundreds of weights as operands, `elementwise` is slow to compile.
        return elementwise(function, *inputs) if self.in_registers else function(*inputs)

    def _bits(self, word: Array) -> list[jax.Array]:
        return [(jnp.asarray(word, jnp.int32) >> row) & 1 for row in range(self.num_sites)]
