"""What a kernel offers to `chain`: one transition of a block of chains, in its own layout."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._core import digits
from jaxanneal.kernels.common.randomness import Stream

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


@dataclass(frozen=True)
class Wrapping(Kernel):
    """A kernel around another, whose name, fault, block size and readout it takes over."""

    inner: Any

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def fault(self) -> str | None:  # type: ignore[override]
        return self.inner.fault

    def block_size(self, num_chains: int) -> int:
        return self.inner.block_size(num_chains)

    def readout(self) -> Readout:
        return self.inner.readout()


def widen(states: Any) -> Any:
    """States as users' functions get them: in int32, since `s @ s` would overflow a byte."""
    return jax.tree.map(lambda s: s.astype(jnp.int32) if s.dtype == jnp.int8 else s, states)


def parts_of(value: jax.Array) -> Parts:
    """What a user's function gave, in parts whose sums lose none of it."""
    if value.dtype == jnp.int32:
        return digits.split(value)
    return (value if value.dtype.itemsize == 8 and value.dtype.kind == "f" else value.astype("f4"),)


def readout_of(dtype: np.dtype | None) -> Readout:
    """What `parts_of` a value of this type stand for."""
    return Readout(0.0, tuple(digits.place_values(2 if dtype == jnp.int32 else 1).tolist()))


def where_chains(chosen: jax.Array, these: Any, others: Any) -> Any:
    """Two like pytrees merged: `these` in the chosen chains, and `others` in the rest."""
    return jax.tree.map(lambda a, b: jnp.where(chosen, a, b), these, others)


def counted_parts(counts: tuple, tracks: str | None, spins: bool, num_sites: int) -> Parts:
    """`measure`, from the digits of each limb of the energy, or from the number of sites up."""
    if tracks == "magnetization" and spins:
        return (2 * counts[0][0] - num_sites,)
    return tuple(digit for count in counts for digit in count)
