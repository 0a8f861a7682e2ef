"""The compiled functions of an ensemble. Each takes what all blocks share, and one block."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal.kernels.common.randomness import Clock, chain_keys
from jaxanneal.mcmc.loop import Chains, Process, Tally


class Members(NamedTuple):
    """Who is in a block, and where they begin. States are shaped (lanes, *state)."""

    groups: Any
    indices: Any
    states: Any
    tally: Tally | None


class Block(NamedTuple):
    groups: jax.Array
    chains: Chains


def start(shared: tuple[Process, jax.Array], members: Members) -> Block:
    process, seed = shared
    keys = chain_keys(seed, members.groups, members.indices)
    states = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), members.states)
    chains = process.select(members.groups).start(keys, states)
    return Block(members.groups, chains._replace(tally=members.tally or chains.tally))


def advance(shared: tuple[Process, Clock, Clock], block: Block) -> tuple[Block, Tally]:
    """The block at the last stop, and its tally at each."""
    process, now, stops = shared
    process = process.select(block.groups)
    chains, tallies = process.record(block.chains, now, stops, process.report)
    return block._replace(chains=chains), tallies


def read(process: Process, block: Block) -> Any:
    """The states, shaped (lanes, *state)."""
    states = process.kernel.read(block.chains.block)
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), states)
