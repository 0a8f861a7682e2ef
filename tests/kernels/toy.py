"""All that a new transition needs, beside one line in `select.TRANSITIONS`."""

from dataclasses import dataclass

import jax.numpy as jnp

from jaxanneal._core.pytrees import pytree
from jaxanneal.kernels.base import Layout, Move, Readout, Transition
from jaxanneal.kernels.common.randomness import U32, unit_interval
from jaxanneal.models.binary.quadratic import SPINS, Quadratic


class Independence(Transition):
    """Propose a uniform state, and accept it by the Metropolis rule."""

    name = "independence"

    def applies_to(self, model):
        return isinstance(model, Quadratic) and model.values == SPINS and len(model.shape) == 1

    def layout(self, model, request):
        return WholeStates(request.tracks, request.target.on_cpu, model)


@pytree
@dataclass(frozen=True)
class WholeStates(Layout):
    name = "whole states"

    model: Quadratic

    def block_size(self, num_chains):
        return min(num_chains, 64)

    def start(self, stream, states):
        words = stream.words(jnp.arange(self.model.num_sites, dtype=U32)[:, None])[0]
        return jnp.asarray(2 * (words >> 31).astype("i1") - 1 if states is None else states, "i1")

    def step(self, block, beta, stream):
        proposed = self.start(stream, None)
        cost = self.model.energy(proposed.T) - self.model.energy(block.T)
        return self.where(
            unit_interval(stream.words(draw=1)[0]) < jnp.exp(-beta * cost), proposed, block
        )

    def read(self, block):
        return block

    def measure(self, block):
        return (self.model.energy(block.T) if self.tracks == "energy" else block.mean(0),)

    def readout(self):
        return Readout(0.0, (1.0,))


@pytree
@dataclass(frozen=True)
class Copying(Move):
    """Both chains of a pair take the state of a random one, so each is right but they agree."""

    group_size = 2

    def apply(self, kernel, block, state, beta, stream):
        chosen = jnp.arange(0, stream.lanes, 2) + (stream.words()[0][::2] >> 31).astype(int)
        return kernel.take(block, chosen.repeat(2)), state


class InPairs(Independence):
    name = "in pairs"

    def move(self):
        return Copying()
