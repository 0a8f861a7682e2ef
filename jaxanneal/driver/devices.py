"""Where blocks of chains run: on every visible device, or on every core of the one CPU device.

A wave is one block for each device, stacked along a leading axis that is sharded over them.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "devices"
_SPLIT_ENTRIES = 2**12


@dataclass(frozen=True)
class Devices:
    """With `split`, a wave is a single block, whose lattice is spread over the devices instead."""

    mesh: Mesh
    split: bool = False

    @staticmethod
    def visible(num_blocks: int, splits: bool = False) -> "Devices":
        """All devices, or on one host as many as there is work for.

        Blocks that `splits` are spread over the devices if there are too few to go round.
        """
        devices = jax.devices()
        split = splits and num_blocks < len(devices)
        if jax.process_count() == 1:
            # Sides are usually powers of two, and an axis splits only into equal parts.
            devices = devices[: 2 ** (len(devices).bit_length() - 1) if split else num_blocks]
        return Devices(Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,)), split)

    @property
    def blocks_per_wave(self) -> int:
        return 1 if self.split else self.mesh.size

    @property
    def on_cpu(self) -> bool:
        return self.mesh.devices[0].platform == "cpu"

    @property
    def waves_at_once(self) -> int:
        """XLA gives a loop one core, so threads fill the rest. Hosts must keep one order."""
        threaded = self.on_cpu and jax.process_count() == 1 and not self.split
        return max(usable_cores() // self.mesh.size, 1) if threaded else 1

    def replicate(self, tree: Any) -> Any:
        """What all blocks share, on every device."""
        return _put(tree, lambda leaf: NamedSharding(self.mesh, PartitionSpec()))

    def scatter(self, wave: Any) -> Any:
        """A wave from the host, each block on its device."""
        return _put(wave, self.sharding_of)

    def sharding_of(self, leaf: Any) -> NamedSharding:
        """Where an array of a wave lives. A split block's large arrays divide along one axis."""
        if not self.split:
            return NamedSharding(self.mesh, PartitionSpec(AXIS))
        even = [k for k, side in enumerate(leaf.shape) if side % self.mesh.size == 0]
        spec = [*[None] * even[0], AXIS] if even and leaf.size >= _SPLIT_ENTRIES else []
        return NamedSharding(self.mesh, PartitionSpec(*spec))

    def gather(self, wave: Any) -> Any:
        """A wave as NumPy arrays, whole on every host."""
        if jax.process_count() == 1:
            return jax.device_get(wave)
        from jax.experimental.multihost_utils import process_allgather

        return process_allgather(wave, tiled=True)

    def compiled(self, function: Callable[[Any, Any], Any], donate: bool = False) -> Any:
        """`function(shared, block)` as a jitted function of `(shared, wave)`."""
        return _compiled(self, function, donate)

    def map(self, work: Callable[[Any], Any], waves: Iterable[Any]) -> Iterator[Any]:
        """`work` on each wave, in order, with all cores busy."""
        if self.waves_at_once == 1:
            yield from map(work, waves)
            return
        # JAX's settings are per thread, and those of the caller's scope must hold for its work.
        x64 = jax.enable_x64.value

        def finish(wave: Any) -> Any:
            with jax.enable_x64(x64):
                return jax.block_until_ready(work(wave))

        pool = ThreadPoolExecutor(self.waves_at_once)
        try:
            yield from pool.map(finish, waves)
        finally:
            pool.shutdown(cancel_futures=True)


def _put(tree: Any, sharding_of: Callable[[Any], NamedSharding]) -> Any:
    def local_parts(leaf: Any) -> jax.Array:
        leaf = np.asarray(leaf)
        return jax.make_array_from_callback(
            leaf.shape, sharding_of(leaf), lambda index: leaf[index]
        )

    # A model's float64 scales may overflow on the way, but then only the host's copy is read.
    with np.errstate(over="ignore"):
        if jax.process_count() == 1:
            return jax.device_put(tree, jax.tree.map(sharding_of, tree))
        return jax.tree.map(local_parts, tree)


@cache
def _compiled(devices: Devices, function: Callable[[Any, Any], Any], donate: bool) -> Any:
    def on_one_block(shared: Any, wave: Any) -> Any:
        result = function(shared, jax.tree.map(lambda leaf: leaf[0], wave))
        result = jax.tree.map(lambda leaf: leaf[None], result)
        if devices.split:  # XLA then partitions all that leads to these arrays
            return lax.with_sharding_constraint(result, jax.tree.map(devices.sharding_of, result))
        return result

    run = on_one_block
    if devices.blocks_per_wave > 1:
        whole, by_block = PartitionSpec(), PartitionSpec(AXIS)
        run = jax.shard_map(
            run, mesh=devices.mesh, in_specs=(whole, by_block), out_specs=by_block, check_vma=False
        )
    # Only an outermost `jit` may set this. It is worth half as much again with AVX-512.
    options = {"xla_cpu_prefer_vector_width": 512} if devices.on_cpu else None
    return jax.jit(run, donate_argnums=(1,) if donate else (), compiler_options=options)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def greatest_over_hosts(*values: float) -> list[float]:
    """The largest of each value over all hosts, so that they can take one decision."""
    if jax.process_count() == 1:
        return list(values)
    from jax.experimental.multihost_utils import process_allgather

    # As raw words, since JAX would round a float64.
    words = process_allgather(np.array(values, np.float64).view(np.uint32))
    return np.ascontiguousarray(words).view(np.float64).max(0).tolist()
