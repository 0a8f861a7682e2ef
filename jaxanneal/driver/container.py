"""The cores and memory left to this process by the control groups of Docker, Slurm and the like."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

MEMBERSHIP, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # Threads beyond a quota use it up early in each period, and then all of them wait.
    return math.ceil(min(cores or 1, cpu_quota()))


@cache
def cpu_quota() -> float:
    """How many cores' worth of time this process may use."""
    least = math.inf
    for group in _groups("cpu"):
        words = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # and not "max" or -1
            least = min(least, int(words[0]) / int(words[1]))
    return least


def free_bytes() -> float:
    """What is left under the tightest limit, counting all the processes that share it."""
    least = math.inf
    for group in _groups("memory"):
        limits = _words(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        used = sum(map(int, _words(group, "memory.current", "memory.usage_in_bytes")))
        words = _words(group, "memory.stat")
        stats = dict(zip(words[::2], words[1::2], strict=True))
        for name in ("active_file", "inactive_file"):  # cached files give way on demand
            used -= int(stats.get(f"total_{name}", stats.get(name, 0)))
        least = min([least, *(int(limit) - max(used, 0) for limit in limits if limit.isdigit())])
    return max(least, 0)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of those above them, in cgroup v1 and v2."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, group = ROOT / controller if controllers else ROOT, Path(name.lstrip("/"))
            yield from (top / folder for folder in (group, *group.parents))


def _words(group: Path, *names: str) -> list[str]:
    files = [group / name for name in names if os.access(group / name, os.R_OK)]
    return [word for file in files for word in file.read_text().split()]
