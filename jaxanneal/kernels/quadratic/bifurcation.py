"""Simulated bifurcation for dense problems, in which a step is one matrix product.

Each spin is a particle between walls at ±1, in a well that slowly flattens. This is the generalised
ballistic form (Goto, Hidaka and Tatsumura, arXiv:2508.17655): the well flattens more slowly for
particles near a wall, which keeps the motion at the edge of chaos. It is not a Markov chain, but it
fits the `Kernel` protocol, with the rate of flattening in the place of β.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import lax

from jaxanneal._core.pytrees import STATIC, Array, pytree
from jaxanneal.kernels.base import Kernel, Layout, Parts, Readout, Request
from jaxanneal.kernels.common.neighbours import round_up_size
from jaxanneal.kernels.common.randomness import Stream, SweepNoise
from jaxanneal.kernels.quadratic.layouts import OfQuadratic
from jaxanneal.models.base import Model
from jaxanneal.models.binary.quadratic import SPINS, Quadratic

_LAG = 0.2
_LEVELS = 127  # products of bytes are fast, and exact in any order of summation


class Particles(NamedTuple):
    positions: jax.Array  # (n, lanes)
    momenta: jax.Array
    wells: jax.Array  # their stiffness, from 1 down to 0
    energy: jax.Array  # (lanes,) roughly; exact once all are at the walls


@pytree
class MatrixSteps(Layout):
    name = "simulated bifurcation"

    matrix: Array  # (n, n) int8
    linear: Array  # (n, 1) in the same units
    coupling: np.float32
    time_step: np.float32
    size: np.int32  # without the spare sites
    spins: bool = field(metadata=STATIC)

    @staticmethod
    def of(couplings: scipy.sparse.csr_array, spins: bool, on_cpu: bool) -> "MatrixSteps":
        """The kernel of `spin_couplings`, with a time step that its spectrum keeps stable."""
        from scipy.sparse.linalg import eigsh

        size, inner = couplings.shape[0] - 1, couplings[:-1, :-1]
        unit = np.abs(inner.data).max() / _LEVELS
        inner.data = np.rint(inner.data / unit).astype(np.float32)
        matrix, guess = inner.toarray(), np.cos(np.arange(size, dtype=np.float32) ** 2)
        ends = eigsh(matrix, 2, which="BE", v0=guess, tol=0.02, return_eigenvectors=False)
        # Rounding keeps a seeded run from depending on how the linear algebra was threaded.
        lowest, highest = (float(f"{end:.2g}") for end in np.sort(ends))
        padding = round_up_size(size) - size
        linear = np.clip(couplings[[size]].toarray().T[:-1] / unit, -1e15, 1e15)
        return MatrixSteps(
            "energy",
            on_cpu,
            np.pad(matrix.astype(np.int8), (0, padding)),
            np.pad(linear.astype(np.float32), ((0, padding), (0, 0))),
            np.float32(-1 / lowest),
            np.float32(1.25 * np.sqrt(2 / (1 - highest / lowest))),
            np.int32(size),
            spins,
        )

    def block_size(self, num_chains: int) -> int:
        return num_chains

    def start(self, stream: Stream, states: Particles | jax.Array | None) -> Particles:
        if isinstance(states, Particles):  # a state of spins says nothing of momenta
            return states
        rows = jnp.arange(len(self.matrix), dtype=jnp.uint32)[:, None]
        positions = SweepNoise.draw(stream).uniform(rows) * (0.2 / 2**31) - 0.1
        unknown = jnp.full(stream.lanes, 1e30, jnp.float32)
        return Particles(positions, jnp.zeros_like(positions), jnp.ones_like(positions), unknown)

    def step(self, block: Particles, beta: jax.Array, stream: Stream) -> Particles:
        positions, momenta, wells, _ = block
        levels = jnp.rint(positions * _LEVELS).astype(jnp.int8)
        pull = lax.dot(self.matrix, levels, preferred_element_type=jnp.int32).astype(jnp.float32)
        # Fields grow with the particles' swing, or they would decide everything at the start.
        bias = self.linear * (jnp.abs(levels).sum(0, dtype=jnp.int32) / len(levels)).astype("f4")
        energy = (jnp.sign(positions) * (pull / 2 + bias)).sum(0)
        wells *= jnp.maximum(1 - (1 - _LAG * positions**2) * beta, 0)
        momenta -= self.time_step * (wells * positions + self.coupling / _LEVELS * (pull + bias))
        positions += self.time_step * momenta
        momenta = jnp.where(jnp.abs(positions) > 1, 0, momenta)
        return Particles(jnp.clip(positions, -1, 1), momenta, wells, energy)

    def read(self, block: Particles) -> jax.Array:
        up = (block.positions > 0).astype(jnp.int8)
        return 2 * up - 1 if self.spins else up

    def saved(self, block: Particles) -> Particles:
        return block

    def unpadded(self, states: np.ndarray) -> np.ndarray:
        return states[..., : int(self.size)] if states.dtype == np.int8 else states

    def padded(self, states: np.ndarray) -> np.ndarray:
        spare = (len(self.matrix) - int(self.size)) * (states.dtype == np.int8)
        return np.pad(states, [(0, 0)] * (states.ndim - 1) + [(0, spare)])

    def measure(self, block: Particles) -> Parts:
        return (block.energy,)

    def readout(self) -> Readout:
        return Readout(0.0, (1.0,))


@dataclass(frozen=True)
class Bifurcation(OfQuadratic):
    name = "simulated bifurcation"

    couplings: scipy.sparse.csr_array

    def layout(self, model: Model, request: Request) -> Kernel:
        assert isinstance(model, Quadratic)
        return MatrixSteps.of(self.couplings, model.values == SPINS, request.target.on_cpu)


def step_seconds(size: int) -> float:
    """About how long a step takes, on the scale of `SearchSpace.sweep_seconds`."""
    return 2e-10 * size**2 + 5e-6


def flattening(stages: int) -> np.ndarray:
    """How much the logarithm of a free well falls in each stage, for a fall linear in time."""
    return -np.diff(np.log(np.linspace(1, 0.25 / stages, stages + 1)))
