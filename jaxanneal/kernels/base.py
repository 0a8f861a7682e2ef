"""What a kernel offers to `chain`: one transition of a block of chains, in its own layout."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jaxanneal.kernels.randomness import Stream

Parts = tuple[jax.Array, ...]
GPU_UNROLL = 8  # for kernels whose step is a few short launches


class Readout(NamedTuple):
    """An observable from its parts: offset + Σ scales[k] · parts[k]."""

    offset: Any
    scales: tuple[Any, ...]


class Kernel(ABC):
    """A frozen dataclass and a pytree. The chains of a block are the last axis of every array.

    A chain's path depends on its key alone, never on its place in a block or the block's width.
    """

    name: ClassVar[str]
    # Whether `step` and `measure` may run inside `as_one_kernel`.
    fusable: ClassVar[bool] = False
    fault: ClassVar[str | None] = None  # what went wrong, if a block is not `sound`

    @property
    def unroll(self) -> int:
        """Steps in one trip of the loop. A GPU waits for the host once a trip."""
        return 1

    @property
    def splits(self) -> bool:
        """Whether one block is large and regular enough to be spread over several devices."""
        return False

    @abstractmethod
    def block_size(self, num_chains: int) -> int:
        """How many chains to run side by side, out of `num_chains` in all."""

    @abstractmethod
    def start(self, stream: Stream, states: Any | None) -> Any:
        """The block at `states`, in the model's own values, or at uniform draws if `None`."""

    @abstractmethod
    def step(self, block: Any, beta: jax.Array, stream: Stream) -> Any:
        """One transition, with a float32 β in [0, ∞] for each chain."""

    @abstractmethod
    def read(self, block: Any) -> Any:
        """The states in the model's own values, shaped (*state, lanes)."""

    @abstractmethod
    def measure(self, block: Any) -> Parts:
        """The built-in observable that the kernel was made to track: int32 digits, or a float32."""

    @abstractmethod
    def readout(self) -> Readout:
        """What the parts from `measure` stand for; float64 unless the kernel is traced."""

    def sound(self, block: Any) -> Any:
        """Whether the user's functions have given each chain nothing but lawful values."""
        return True


def widen(states: Any) -> Any:
    """States as users' functions get them: in int32, since `s @ s` would overflow a byte."""
    return jax.tree.map(lambda s: s.astype(jnp.int32) if s.dtype == jnp.int8 else s, states)


def where_chains(chosen: jax.Array, these: Any, others: Any) -> Any:
    """Two like pytrees merged: `these` in the chosen chains, and `others` in the rest."""
    return jax.tree.map(lambda a, b: jnp.where(chosen, a, b), these, others)


def even_blocks(num_chains: int, widest: int, multiple: int = 1) -> int:
    """The width, a multiple of `multiple`, that splits chains into few blocks with little waste."""
    num_blocks = -(-num_chains // max(widest, multiple))
    return -(-num_chains // (num_blocks * multiple)) * multiple


def gpu_block_size(num_chains: int, bytes_per_chain: int) -> int:
    """Blocks of up to 2 GiB: wide enough to fill a GPU, and the same on every model of GPU."""
    return even_blocks(num_chains, 2**31 // max(bytes_per_chain, 2**10))
