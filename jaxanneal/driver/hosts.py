"""How several hosts take each decision together, and fail together.

Hosts that disagree wait for ever, or worse, pair up messages that do not belong together. So
whatever a host can see alone (its clock, disk, memory or signals) passes through here.
"""

import builtins
import io
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

import jax
import numpy as np

from jaxanneal._core import checks, scope, storage
from jaxanneal.driver.signals import let_sigterm_end_the_process

P = ParamSpec("P")
T = TypeVar("T")
_MOST_VALUES = 3  # all exchanges have one shape, so that a failure can answer any of them
_BYTES_AT_ONCE = 2**24


def several() -> bool:
    return jax.process_count() > 1


def is_first() -> bool:
    return jax.process_index() == 0


def greatest_over_hosts(*values: float) -> list[float]:
    """The largest of each value over all hosts. If one has failed, this raises its error."""
    if not several():
        return list(values)
    failed, greatest = _exchange(False, values)
    if failed is not None:
        name, message = json.loads(_bytes_of(failed, b""))
        error = getattr(builtins, name)(f"{message} (on host {failed})")
        error.known_to_all_hosts = True
        raise error
    return greatest[: len(values)]


@contextmanager
def together() -> Iterator[None]:
    """A block that all hosts leave at once, and with an error if any of them met one."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if several() and not hasattr(error, "known_to_all_hosts"):
            kinds = KeyboardInterrupt, OSError, TypeError, ValueError
            kind = next((kind for kind in kinds if isinstance(error, kind)), RuntimeError)
            failed, _ = _exchange(True, ())
            _bytes_of(failed or 0, json.dumps([kind.__name__, str(error)]).encode())
            error.known_to_all_hosts = True  # type: ignore[union-attr]
        raise
    greatest_over_hosts()


def least_of_all(count: Callable[P, int]) -> Callable[P, int]:
    """Makes `count` give all hosts the least of their answers, or an error that one of them met."""

    @wraps(count)
    def agreed(*args: P.args, **kwargs: P.kwargs) -> int:
        with together():
            own = count(*args, **kwargs)
        return -int(*greatest_over_hosts(-own))

    return agreed


def job(function: Callable[P, T]) -> Callable[P, T]:
    """`scope.job`, for a call that all hosts make."""

    def around() -> AbstractContextManager[None]:
        let_sigterm_end_the_process()
        return together()

    return scope.job(function, around)


def from_first(find: Callable[[], T]) -> T:
    """What `find` gives on host 0, which alone calls it. `storage` must be able to write that."""
    if not several():
        return find()
    file = io.BytesIO()
    with together():
        if is_first():
            storage.dump(file, find())
    return storage.parse(io.BytesIO(_bytes_of(0, file.getvalue())), "host 0's message", _as_dict)


def check_same(settings: Callable[[], Mapping[str, object]]) -> None:
    """Refuse a job whose settings differ between hosts, as when each has its own copy of a file."""
    if several():
        with together():
            own = {name: storage.digest(value) for name, value in settings().items()}
            first = from_first(lambda: own)
            if other := [name for name in own if own[name] != first.get(name)]:
                raise ValueError(
                    f"the hosts differ in {', '.join(other)}: give each the same call and files"
                )


def shared_seed(seed: int | None) -> int:
    """`seed`, or if it is `None` a fresh one that all hosts have."""
    return checks.seed(seed) if seed is not None else int(*greatest_over_hosts(checks.seed(None)))


def _as_dict(kind: str) -> type:
    return dict


def _exchange(failing: bool, values: tuple[float, ...]) -> tuple[int | None, list[float]]:
    """The first host that is failing, if any, and the largest of each value."""
    row = np.zeros(1 + _MOST_VALUES)
    row[: 1 + len(values)] = failing, *values
    rows = _all_gather(row)
    return int(rows[:, 0].argmax()) if rows[:, 0].any() else None, rows[:, 1:].max(0).tolist()


def _all_gather(row: np.ndarray) -> np.ndarray:
    from jax.experimental.multihost_utils import process_allgather

    # As raw words, since JAX would round a float64.
    return np.ascontiguousarray(process_allgather(row.view(np.uint32))).view(np.float64)


def _bytes_of(host: int, own: bytes) -> bytes:
    """The bytes of one host, on all. They travel in pieces, since each device gets a copy."""
    from jax.experimental.multihost_utils import broadcast_one_to_all

    size = int(_exchange(False, (len(own) * (host == jax.process_index()),))[1][0])
    width = min(max(1 << size.bit_length(), 2**12), _BYTES_AT_ONCE)  # few sizes to compile
    pieces = []
    for first in range(0, size, width):
        piece = np.frombuffer(own[first : first + width].ljust(width), np.int32)
        received = broadcast_one_to_all(piece, is_source=host == jax.process_index())
        pieces.append(np.asarray(received, np.int32).tobytes()[: size - first])
    return b"".join(pieces)
