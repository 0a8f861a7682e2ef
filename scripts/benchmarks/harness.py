"""What every benchmark shares: a timer, and the rows of the printed table."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("JAXANNEAL_DATA") or Path(__file__).parents[3] / "shared" / "data")


@dataclass(frozen=True)
class Row:
    """One line of the table, with figures already formatted."""

    work: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None  # None where there is no target, or nothing was measured


def warm_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median time of `work`, after one call that may compile. It must wait for its result."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def seconds(work: Callable[[], object]) -> float:
    """The time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
