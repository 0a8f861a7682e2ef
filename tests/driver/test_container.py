import os
from types import SimpleNamespace

import psutil
import pytest

from jaxanneal._core.target import Target
from jaxanneal.driver import container, memory
from jaxanneal.driver.devices import Devices

V2, V1 = "0::/job/step\n", "4:memory:/job/step\n1:cpu,cpuacct:/job/step\n0::/\n"


@pytest.fixture
def inside(tmp_path, monkeypatch):
    """Puts the process in a made-up control group, on a machine of 64 cores and 100 GB."""

    def enter(membership, files):
        for name, content in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}")

    monkeypatch.setattr(container, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(container, "ROOT", tmp_path)
    monkeypatch.setattr(container, "cpu_quota", container.cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**11))
    return enter


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        (V2, {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        (V2, {"job/step/cpu.max": "10000 100000"}, 1),
        (V2, {"job/step/cpu.max": "9000000 100000"}, 64),
        (V1, {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_threads_keep_to_a_cpu_quota(inside, membership, files, threads):
    inside(membership, files)
    assert container.usable_cores() == threads
    if (devices := Devices.of(Target.current(), 1)).on_cpu:
        assert devices.waves_at_once == threads


@pytest.mark.parametrize(
    ("membership", "files", "free"),
    [
        (V2, {"job/memory.max": 8000, "job/memory.current": 7900}, 100),
        (V2, {"job/memory.max": "max", "job/memory.current": 7900}, 10**11),
        (V2, {"memory.max": "max", "memory.high": 8000, "memory.current": 8100}, 0),
        (
            V2,
            {
                "job/memory.max": 8000,
                "job/memory.current": 7900,
                "job/memory.stat": "anon 7200\ninactive_file 500\nactive_file 200\n",
                "job/step/memory.max": 4000,
                "job/step/memory.current": 1000,
            },
            800,
        ),
        (
            V1,
            {
                "memory/job/memory.limit_in_bytes": 8000,
                "memory/job/memory.usage_in_bytes": 7900,
                "memory/job/memory.stat": "inactive_file 1\ntotal_inactive_file 500\n",
            },
            600,
        ),
    ],
)
def test_the_budget_is_what_the_group_has_free(inside, membership, files, free):
    inside(membership, files)
    assert memory.host_bytes() == 0.8 * free


@pytest.mark.parametrize("stats", [None, {}, {"bytes_limit": 8 * 10**10, "bytes_in_use": 0}])
def test_a_device_that_reports_no_memory_gets_the_budget_of_the_host(inside, stats):
    mesh = SimpleNamespace(local_devices=[SimpleNamespace(memory_stats=lambda: stats)])
    device = SimpleNamespace(mesh=mesh, on_cpu=False, split=False, waves_at_once=1)
    assert memory.waves_that_fit(device, 1000, 10**9, 0, 0, None) == 77
