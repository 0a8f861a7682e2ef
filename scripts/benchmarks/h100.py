"""The program that a call would run on an H100, compiled on a machine that has no GPU."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import jax
from jax.experimental import topologies
from jax.extend.core import Jaxpr, jaxprs_in_params

from jaxanneal._core import target
from jaxanneal.driver import devices, memory
from jaxanneal.kernels.base import Kernel
from jaxanneal.mcmc import blocks

jax.config.update("jax_platforms", "cpu")  # the plugin only compiles

STEP_SCOPE = "kernel_step_"  # in the name of every operation that `Kernel.step` makes

# From NVIDIA's data sheet for the SXM card, and the limits of compute capability 9.0.
_LIMITS = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 79 * 2**30,
    "memory_bandwidth": 3352 * 10**9,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 2**10,
    "threads_per_core_limit": 2**11,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}


class Program(NamedTuple):
    """What the runner would call on each wave of a job."""

    lowered: jax.stages.Lowered
    kernel: Kernel
    lanes: int
    steps_per_trip: int  # between two tests, on the host, of whether the chunk is done


class StaysOnCpu(Exception):
    """The library would not give this job to the GPU."""


class _Captured(Exception):
    pass


@cache
def device() -> jax.Device:
    limits = " ".join(f"{name}: {value}" for name, value in _LIMITS.items())
    config = (
        'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
        "runtime_version { major: 13 } dnn_version_info { major: 9 } "
        f"gpu_device_info {{ cuda_compute_capability {{ major: 9 }} {limits} }}"
    )
    description = topologies.get_topology_desc("", "cuda", target_config=config, topology="1x1x1")
    return description.devices[0]


def on_device(arguments: Any) -> Any:
    """Stand-ins for these arrays, with which a jitted function is lowered for the H100."""
    sharding = jax.NamedSharding(jax.sharding.Mesh([device()], ("h100",)), jax.P())

    def stand_in(leaf: Any) -> Any:
        if not hasattr(leaf, "shape"):  # it may be a static argument
            return leaf
        x = jax.eval_shape(lambda x: x, leaf)
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding, weak_type=x.weak_type)

    return jax.tree.map(stand_in, arguments)


def program_of(call: Callable[[], object], *, insist: bool = False) -> Program:
    """Run `call` up to its first step. With `insist`, `JAX_PLATFORMS` names the GPU."""
    real = devices.Devices.compiled

    def intercepted(self: devices.Devices, function: Callable, *options: Any) -> Callable:
        if self.mesh.devices.flat[0] != device():
            raise StaysOnCpu
        # A function of its own, or JAX would reuse a trace that was made without the names.
        jitted = real(self, lambda *arguments: function(*arguments), *options)

        def capture(shared: blocks.Shared, wave: Any) -> None:
            kernel = shared[0].kernel
            with _steps_named(type(kernel)):
                traced = jitted.trace(*on_device((shared, wave)))
            lanes = wave[0].shape[-1]
            raise _Captured(Program(traced.lower(), kernel, lanes, steps_per_trip(traced)))

        return capture if function in (blocks.advance, blocks.pass_through) else jitted.eval_shape

    with as_if_installed(insist), mock.patch.object(devices.Devices, "compiled", intercepted):
        try:
            call()
        except _Captured as captured:
            return captured.args[0]
    raise ValueError("this call runs no chains")


def steps_per_trip(traced: jax.stages.Traced) -> int:
    """The most that any loop takes, of those whose number of trips is not known in advance."""
    return max(_steps_by_loop(traced.jaxpr.jaxpr))


def cpu_seconds() -> float:
    """Of this process and its children, since XLA runs the assembler as one."""
    return sum(os.times()[:4])


@contextmanager
def as_if_installed(insist: bool = False) -> Iterator[None]:
    """`Target` sees an H100, whose arrays stay on the host and whose memory holds a wave."""

    class JaxWithGpu:
        config = SimpleNamespace(jax_platforms="cuda,cpu" if insist else None)

        def default_backend(self) -> str:
            return "gpu"

        def devices(self, backend: str | None = None) -> list[jax.Device]:
            return jax.devices("cpu") if backend == "cpu" else [device()]

        def __getattr__(self, name: str) -> Any:
            return getattr(jax, name)

    patches = [
        (target, "jax", JaxWithGpu()),
        (devices, "_put", lambda tree, *_: tree),
        (memory, "waves_that_fit", lambda *_: 1),
        (jax, "block_until_ready", lambda tree: tree),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        yield


def _steps_named(kind: type[Kernel]) -> Any:
    step, numbers = kind.step, count()

    def named(*arguments: Any) -> Any:
        with jax.named_scope(f"{STEP_SCOPE}{next(numbers)}"):
            return step(*arguments)

    return mock.patch.object(kind, "step", named)


def _steps_by_loop(jaxpr: Jaxpr) -> Iterator[int]:
    for equation in jaxpr.eqns:
        for inner in jaxprs_in_params(equation.params):
            if equation.primitive.name == "while":
                yield _steps_in(inner)
            yield from _steps_by_loop(inner)


def _steps_in(jaxpr: Jaxpr) -> int:
    """Not counting those in a nested loop of unknown length."""
    names, nested = set(), 0
    for equation in jaxpr.eqns:
        if STEP_SCOPE in (name := str(equation.source_info.name_stack)):
            names.add(name.partition(STEP_SCOPE)[2].partition("/")[0])
        elif equation.primitive.name != "while":
            steps = max(map(_steps_in, jaxprs_in_params(equation.params)), default=0)
            nested += steps * equation.params.get("length", 1)
    return len(names) + nested
