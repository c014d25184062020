"""The limits of a container or a scheduler's job, in made-up control groups."""

import os

import proclimits
import pytest

from wx_catalog.runtime.machine import usable_cores, usable_memory

MEMORY = 1 << 28
MOUNTS = {1: "cgroup cgroup rw,cpu,cpuacct,memory", 2: "cgroup2 cgroup2 rw"}
MEMBERSHIPS = {1: "1:cpu,cpuacct,memory:/job/step", 2: "0::/job/step"}


def _control_files(version, cores=None, memory=None):
    quota = None if cores is None else int(cores * 100_000)
    if version == 1:
        return {
            "cpu.cfs_quota_us": quota or -1,
            "cpu.cfs_period_us": 100_000,
            "memory.limit_in_bytes": memory or 1 << 62,
            "memory.usage_in_bytes": 0,
            "memory.stat": "total_inactive_file 0",
        }
    return {
        "cgroup.controllers": "cpu memory",
        "cpu.max": f"{quota or 'max'} 100000",
        "memory.max": memory or "max",
        "memory.current": 0,
        "memory.stat": "inactive_file 0",
    }


@pytest.fixture(params=[1, 2], ids=["cgroup v1", "cgroup v2"])
def limit_job(request, tmp_path, monkeypatch):
    """Sets limits on the group above the process's own, whose affinity is 8 of 64 cores."""
    if not hasattr(os, "sched_getaffinity"):
        pytest.skip("only Linux has control groups")
    version = request.param
    system_files = {
        "_PROC_SELF_CGROUP": MEMBERSHIPS[version],
        "_PROC_SELF_MOUNTINFO": f"1 0 0:1 / {tmp_path} rw - {MOUNTS[version]}",
        "_SYS_CPU_ONLINE": "0-63",
    }
    for name, text in system_files.items():
        (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(f"proclimits._cgroup.{name}", tmp_path / name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    (tmp_path / "job/step").mkdir(parents=True)

    def limit(**limits):
        for group, own_limits in {"job": limits, "job/step": {}}.items():
            for name, value in _control_files(version, **own_limits).items():
                (tmp_path / group / name).write_text(f"{value}\n")
        proclimits.clear_cache()

    yield limit
    proclimits.clear_cache()


@pytest.mark.parametrize(("quota", "cores"), [(None, 8), (0.2, 1), (2.5, 3), (20, 8)])
def test_cores_follow_the_quota_and_the_affinity(limit_job, quota, cores):
    limit_job(cores=quota)
    assert usable_cores() == cores


def test_memory_follows_the_limit(limit_job):
    limit_job()
    assert usable_memory() > MEMORY
    limit_job(memory=MEMORY)
    assert usable_memory() == MEMORY
