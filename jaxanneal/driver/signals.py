"""Ctrl-C and SIGTERM as a request to stop after the current chunk."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


def exit_at_once(number: int, frame: FrameType | None) -> None:
    """A command's handler of Ctrl-C while it has nothing to lose.

    `KeyboardInterrupt` would not do: Python drops one that is raised in a callback of the garbage
    collector, and JAX has such a callback, in which a starting command spends much of its time.
    """
    os._exit(128 + number)


def let_sigterm_end_the_process() -> None:
    """Undo the handler that `jax.distributed` sets behind Python's back, which only takes note."""
    if _in_main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def deferred_stop(also_sigterm: bool) -> Iterator[list[int]]:
    """Yields the signals received so far. A second Ctrl-C does not wait.

    SIGTERM still ends the process, on the way out. A program's own handlers are left alone.
    """
    received: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    usual: dict[int, tuple] = {signal.SIGINT: (signal.default_int_handler, exit_at_once)}
    if also_sigterm:
        usual[signal.SIGTERM] = (signal.SIG_DFL,)
    taken = {
        number: signal.signal(number, note)
        for number, handlers in usual.items()
        if _in_main_thread() and signal.getsignal(number) in handlers
    }
    try:
        yield received
    finally:
        for number, handler in taken.items():
            signal.signal(number, handler)
    if signal.SIGTERM in received:
        signal.raise_signal(signal.SIGTERM)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
