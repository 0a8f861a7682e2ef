"""How much of a job fits in memory at once."""

import math

from jaxanneal import checks
from jaxanneal.driver import container, hosts
from jaxanneal.driver.devices import Devices

_WORKING_COPIES = 4  # of a block while it runs: its input, its output and XLA's temporaries
_SMALL = 2**25  # so little that it is not worth asking


def waves_that_fit(
    devices: Devices,
    num_waves: int,
    block_bytes: int,
    model_bytes: int,
    result_bytes: int,
    limit: float | None,
) -> int:
    """How many waves to hold at once, or a `ValueError` if even one is too much.

    `limit` caps the bytes on this host, and on each accelerator.
    """
    with hosts.together():
        here = _fitting_here(devices, num_waves, block_bytes, model_bytes, result_bytes, limit)
    return -int(*hosts.greatest_over_hosts(-here))


def _fitting_here(
    devices: Devices,
    num_waves: int,
    block_bytes: int,
    model_bytes: int,
    result_bytes: int,
    limit: float | None,
) -> int:
    limit = None if limit is None else checks.number("memory_limit", limit, 1)
    # CPU devices all draw on the host's memory.
    sharing = len(devices.mesh.local_devices) if devices.on_cpu else 1
    wave_bytes = max(block_bytes * sharing // (devices.mesh.size if devices.split else 1), 1)
    fixed = model_bytes * sharing + (result_bytes if devices.on_cpu else 0)
    if limit is None and fixed + result_bytes + _WORKING_COPIES * num_waves * wave_bytes < _SMALL:
        return num_waves
    room = on_host = min(limit or math.inf, host_bytes())
    # A device that does not say what it has, as with unified memory, is taken to share the host's.
    stats = {} if devices.on_cpu else devices.mesh.local_devices[0].memory_stats() or {}
    if "bytes_limit" in stats:
        room = min(limit or math.inf, stats["bytes_limit"] - stats.get("bytes_in_use", 0))
    needed = fixed + _WORKING_COPIES * wave_bytes
    if result_bytes > on_host or needed > room:
        needed, room = (needed, room) if needed > room else (result_bytes, on_host)
        raise ValueError(
            f"this job needs {_size(needed)} of memory, of which {_size(result_bytes)} is its "
            f"result, but there is {_size(room)}"
        )
    held = int((room - fixed) // wave_bytes)
    # Each wave that is running takes its working copies. A batch of fewer runs fewer at once.
    return max(held - (_WORKING_COPIES - 1) * devices.waves_at_once, held // _WORKING_COPIES)


def host_bytes() -> float:
    """The memory that this process could still take, within a container's or Slurm's limit."""
    import psutil

    return 0.8 * min(psutil.virtual_memory().available, container.free_bytes())


def _size(num_bytes: float) -> str:
    return f"{num_bytes / 1e9:,.1f} GB" if num_bytes >= 1e9 else f"{num_bytes / 1e6:.3g} MB"
