"""Ctrl-C and SIGTERM as a request to stop after the current chunk."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_stop(also_sigterm: bool) -> Iterator[list[int]]:
    """Yields the signals received so far. A second Ctrl-C does not wait.

    SIGTERM still ends the process, on the way out. A program's own handlers are left alone.
    """
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    defaults: dict[int, Any] = {signal.SIGINT: signal.default_int_handler}
    if also_sigterm:
        defaults[signal.SIGTERM] = signal.SIG_DFL
    in_main = threading.current_thread() is threading.main_thread()
    taken = [n for n, default in defaults.items() if in_main and signal.getsignal(n) == default]
    for number in taken:
        signal.signal(number, note)
    try:
        yield received
    finally:
        for number in taken:
            signal.signal(number, defaults[number])
    if signal.SIGTERM in received:
        signal.raise_signal(signal.SIGTERM)
