"""What holds while a job runs: JAX's settings and the files it owns."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")

# The kernels are written for JAX's defaults. These settings are aids to debugging a user's own
# code, and change no result.
_DEFAULTS = {
    "numpy_rank_promotion": "allow",
    "numpy_dtype_promotion": "standard",
    "disable_jit": False,
}
MOST_COMPILATIONS = 256
_compilations = 0  # by jobs, since JAX's caches were last cleared
_running: ContextVar[ExitStack | None] = ContextVar("running_job", default=None)


def job(
    function: Callable[P, T], around: Callable[[], AbstractContextManager[object]] | None = None
) -> Callable[P, T]:
    """Marks a public call. It adds a frame, so the call's warnings need `stacklevel=3`."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        _forget_old_programs()
        with ExitStack() as held:
            _apply(_DEFAULTS, held)
            if around is not None and jax.distributed.is_initialized():
                held.enter_context(around())
            outer = _running.set(held)
            try:
                return function(*args, **kwargs)
            finally:
                _running.reset(outer)

    return run


def hold(resource: AbstractContextManager[T]) -> T:
    """Enter `resource`, and leave it when the running job ends."""
    held = _running.get()
    assert held is not None, "only a function marked as a job can hold a resource"
    return held.enter_context(resource)


def for_other_threads(work: Callable[P, T]) -> Callable[P, T]:
    """`work` under this thread's settings, which JAX does not hand on to other threads."""
    names = *_DEFAULTS, "enable_x64", "default_matmul_precision", "default_device"
    settings, context = {name: getattr(jax.config, f"jax_{name}") for name in names}, copy_context()

    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with ExitStack() as held:
            _apply(settings, held)
            return context.copy().run(work, *args, **kwargs)

    return run


def _apply(settings: Mapping[str, object], held: ExitStack) -> None:
    for name, value in settings.items():
        if getattr(jax.config, f"jax_{name}") != value:
            held.enter_context(getattr(jax, name)(value))


def _forget_old_programs() -> None:
    """`Devices` evicts its programs one by one. The rest, JAX can only forget all at once."""
    global _compilations
    if _compilations > MOST_COMPILATIONS and _running.get() is None:
        _compilations = 0
        jax.clear_caches()


def _count(event: str, duration_secs: float, **details: str | int) -> None:
    global _compilations
    if event == "/jax/core/compile/backend_compile_duration" and _running.get() is not None:
        _compilations += 1


jax.monitoring.register_event_duration_secs_listener(_count)
