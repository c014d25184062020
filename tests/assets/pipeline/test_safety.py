"""Real kills, real limits on writing, and catalogs that are shared or read-only."""

import errno
import fcntl
import json
import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
from types import SimpleNamespace

import pytest
import xarray as xr
from archives import WX, Site, assert_holds, run_python, weather, write_hdf5, write_netcdf
from runs import TINY

from wx_assets.pipeline.build import BuildRequest, build_in_stages
from wx_assets.pipeline.repair import verify
from wx_catalog.storage import locks
from wx_training import WxError

# Forks a build or a gc for each step in turn, which kills itself just before that step. A step is
# a call that flushes, names or removes something. Then prints what an unharmed process finds.
KILLS = """
import itertools, json, os, pathlib, shutil, signal, subprocess, sys, warnings
import numpy as np
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_assets.config.project import Project
from wx_catalog.upkeep.gc import collect_garbage
from wx_assets.pipeline.repair import verify
from wx_training import open_dataset
from wx_catalog.frames import shards

shards.MOST_STEPS = 10
os.chdir(sys.argv[1])
project = Project.load(pathlib.Path("wx.yaml"))
actions = {
    "build": lambda: build_dataset(BuildRequest(project, "era5")),
    "gc": lambda: collect_garbage(project.folder("era5"), 0, dry_run=False),
}
subprocess.run(["cp", "-a", "catalog", "before"], check=True)
build_dataset(BuildRequest(project, "era5"))  # Loads what the forks would each load again.
for moment in itertools.count():
    shutil.rmtree("catalog")
    subprocess.run(["cp", "-a", "before", "catalog"], check=True)
    if (child := os.fork()) == 0:
        steps = itertools.count()
        def deadly(call):
            def wrapped(*arguments, **options):
                if next(steps) == moment:
                    os.kill(os.getpid(), signal.SIGKILL)
                return call(*arguments, **options)
            return wrapped
        for name in sys.argv[3:]:
            setattr(os, name, deadly(getattr(os, name)))
        actions[sys.argv[2]]()
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    version = open_dataset("catalog", "era5").version
    damaged = verify(project, "era5", mend=False)["damaged"]
    build = build_dataset(BuildRequest(project, "era5"))
    facts = [code, version, damaged, build.version]
    facts.append(build.stages["zarr_store"].source_bytes_read)
    collect_garbage(project.folder("era5"), 0, dry_run=False)
    left = [str(path) for path in pathlib.Path("catalog").rglob(".tmp-*")]
    print(json.dumps([*facts, verify(project, "era5", mend=False)["damaged"] + left]))
    if code != -signal.SIGKILL:
        break
"""


def kill_at_each_step(site, action, *calls):
    rows = [*map(json.loads, run_python(KILLS, site.root, action, *calls).splitlines())]
    codes, versions, damaged, rebuilt, read, damaged_later = zip(*rows, strict=True)
    assert codes == (-signal.SIGKILL,) * (len(rows) - 1) + (0,)
    assert not any(damaged + damaged_later)
    return versions, rebuilt, read


def test_a_kill_at_each_step_of_publishing_loses_nothing(site, short_shards):
    data = weather(steps=30)
    write_hdf5(site.data / "0.h5", data[:10])
    old = site.configure(executor={"workers": 1}).built().version
    write_hdf5(site.data / "1.h5", data[10:])
    versions, rebuilt, read = kill_at_each_step(site, "build", "fsync", "rename", "link")
    assert_holds(new := site.open(), data)
    assert len(versions) > 50
    assert set(rebuilt) == {new.version}
    assert versions == (old,) * versions.count(old) + (new.version,) * versions.count(new.version)
    assert versions.count(new.version) <= 2
    assert sorted(set(read)) == [0, data[:10].nbytes, data[10:].nbytes]  # Shard by shard.


def test_a_kill_at_each_step_of_gc_loses_nothing(site, truth, short_shards):
    site.build()
    (site.data / "2.nc").unlink()
    latest = site.built().version
    versions, rebuilt, read = kill_at_each_step(site, "gc", "rename", "rmdir")
    assert len(versions) > 10
    assert ({*versions, *rebuilt}, set(read)) == ({latest}, {0})


@pytest.mark.parametrize("limit", [0, 300, 3000, 20_000])
def test_a_write_that_fails_leaves_the_last_version(site, truth, limit):
    old = site.built()
    write_netcdf(site.data / "3.nc", more := weather("2001-01-16", 15, seed=1))
    code = f"""
import pathlib, resource, sys
from wx_assets.pipeline.build import BuildRequest, Project, WxError, build_dataset
resource.setrlimit({resource.RLIMIT_FSIZE}, ({limit}, {limit}))
try:
    build_dataset(BuildRequest(Project.load(pathlib.Path(sys.argv[1])), "era5"))
except WxError as error:
    print(error)
"""
    assert "cannot be written (File too large). Free some space" in run_python(code, site.config)
    assert site.open().version == old.version
    assert verify(site.project, "era5", mend=False)["damaged"] == []
    assert_holds(site.built(), xr.concat([truth, more], "time"))


def test_the_command_explains_a_failed_write_too(site, truth):
    site.wx_json("build")
    write_netcdf(site.data / "3.nc", weather("2001-01-16", 15, seed=1))
    for limit in (1000, 33_000):
        limiting = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({limit}, {limit})); "
        command = [*WX[:2], limiting + WX[2], "build"]
        done = subprocess.run(command, cwd=site.root, capture_output=True, text=True)
        assert done.returncode == 1
        assert "cannot be written" in done.stderr
        assert "Traceback" not in done.stderr
    assert site.wx_json("build")["era5"]["version"] == site.open().version


def test_space_is_checked_before_writing(site, truth, monkeypatch):
    site.build()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    write_netcdf(site.data / "0.nc", truth[:20], format="NETCDF3_CLASSIC")
    assert site.build()["zarr_store"].reused  # The same values need no room.
    write_netcdf(site.data / "3.nc", weather("2001-01-16", 15, seed=1))
    with pytest.raises(WxError, match=r"needs at least .* kB, but 1.0 kB is free. Run `wx gc`"):
        site.build()


def test_two_commands_at_once_both_succeed_and_share_the_work(site, truth):
    both = [
        subprocess.Popen([*WX, "build", "--json"], cwd=site.root, stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    results = [json.loads(process.communicate(timeout=240)[0])["era5"] for process in both]
    sizes = sum(path.stat().st_size for path in site.data.iterdir())
    assert results[0]["version"] == results[1]["version"] == site.open().version
    assert sum(each["source_bytes_read"] for each in results) == sizes + truth.nbytes


def test_gc_spares_what_a_build_has_finished_so_far(site, truth):
    stages = build_in_stages(BuildRequest(site.project, "era5"))
    assert [next(stages)[0] for _ in range(3)][-1] == "event_index"
    assert site.gc(0, dry_run=False)["bytes_freed"] < 1000
    list(stages)
    assert_holds(site.open(), truth)


def test_a_group_can_share_all_that_wx_writes(site, truth):
    site.root.chmod(0o2775)
    site.configure(training=TINY)
    assert site.wx("train", "era5", "--run", "a", "--steps", 1, umask=0o002).returncode == 0
    modes = {path: path.stat().st_mode for path in site.catalog.rglob("*")}
    # Each run of Dagster has a database of its own, which only that run writes.
    private = [p for p, mode in modes.items() if not mode & stat.S_IWGRP and len(p.stem) != 36]
    assert private == []
    assert all(mode & stat.S_IRGRP for mode in modes.values())
    assert sys.platform != "linux" or all(m & stat.S_ISGID for p, m in modes.items() if p.is_dir())


def test_a_read_only_catalog_trains_into_another_folder(site, truth, tmp_path):
    def state():
        return {p: (p.stat().st_mtime_ns, p.stat().st_size) for p in site.catalog.rglob("*")}

    site.configure(training=TINY).build()
    site.config.write_text(site.config.read_text().replace("{", '{"output": "mine",', 1))
    subprocess.run(["chmod", "-R", "a-w", site.catalog, site.data], check=True)
    before = state()  # The modes do not stop root, so this is compared too.
    try:
        assert site.wx_json("train", "era5", "--run", "a", "--steps", 1)["step"] == 1
        ds = site.open(run="own", output=tmp_path / "mine")
        assert ds.climatology("2001-01-02").shape == (1, *truth.shape[1:])
        assert site.wx_json("status")["era5"]["up_to_date"]
        assert site.wx_json("log")["era5"][0]["runs"] == ["a", "own"]
        assert site.wx_json("verify")["era5"]["damaged"] == []
        assert state() == before
    finally:
        subprocess.run(["chmod", "-R", "u+w", site.root], check=True)


def test_a_copied_catalog_builds_on_and_nothing_is_written_beside_sources(site, truth, tmp_path):
    site.build()
    copy = Site(tmp_path / "elsewhere").configure(source=str(site.data))
    shutil.copytree(site.catalog, copy.catalog)
    shutil.rmtree(site.catalog)
    assert copy.build()["zarr_store"].source_bytes_read == 0
    assert_holds(copy.open(), truth)
    assert sorted(os.listdir(site.data)) == ["0.nc", "1.nc", "2.nc"]  # noqa: PTH208


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, None])
def test_absent_locks_are_named(site, truth, monkeypatch, number):
    def flock(*_):
        if number:
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(WxError, match=r"build\.lock: cannot be locked.*supports flock"):
        site.build()


@pytest.mark.parametrize(
    ("mount", "named"),
    [
        ("lustre host@o2ib:/work rw,localflock", "lustre mount with localflock"),
        ("nfs4 host:/work rw,vers=4.2,local_lock=flock", "nfs4 mount with local_lock=flock"),
        ("lustre host@o2ib:/work rw,flock", None),
        ("nfs host:/work rw,local_lock=none", None),
    ],
)
def test_node_local_locks_are_named(tmp_path, monkeypatch, mount, named):
    site = Site(tmp_path / "two words")
    point = str(site.root.resolve()).replace(" ", "\\040")
    lines = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:50 / {point} rw shared:1 - {mount}\n"
    (mounts := tmp_path / "mountinfo").write_text(lines)
    monkeypatch.setattr(locks, "_MOUNTS", mounts)
    write_netcdf(site.data / "a.nc", weather())
    assert [named in warning for warning in site.warnings()] == [True] * bool(named)
