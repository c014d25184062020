"""Real kills, real limits on writing, and catalogs that are shared or read-only."""

import errno
import fcntl
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from types import SimpleNamespace

import pytest
import xarray as xr
from archives import WX, Site, assert_holds, run_python, weather, write_hdf5, write_netcdf
from runs import LINEAR

from wx_assets.pipeline.build import BuildRequest, build_in_stages
from wx_assets.pipeline.repair import verify
from wx_training import WxError

# Forks a build or a gc for each step in turn, which kills itself just before that step. A step is
# a call that flushes, names or removes something. Then prints what an unharmed process finds.
KILLS = """
import gc, itertools, json, os, pathlib, re, shutil, signal, subprocess, sys
from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_assets.pipeline.repair import verify
from wx_catalog.frames import shards
from wx_catalog.upkeep.gc import collect_garbage
from wx_training import open_dataset

root, action, *calls = sys.argv[1:]
os.chdir(root)
shards.MAX_STEPS = 10
os.fsync = lambda descriptor: None  # It guards against a power cut. A kill leaves the same files.
project = LoadedProject.load(pathlib.Path("wx.yaml"))
catalog = pathlib.Path("catalog")

def build():
    return build_dataset(BuildRequest(project, "era5"))

def collect():
    collect_garbage(project.folder("era5"), 0, dry_run=False)

def damaged():
    return verify(project, "era5", repair=False)["damaged"]

def run_until_killed(last_step):
    child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    steps = itertools.count()
    def deadly(call):
        def wrapped(*arguments, **options):
            if next(steps) == last_step:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments, **options)
        return wrapped
    for name in calls:
        setattr(os, name, deadly(getattr(os, name)))
    {"build": build, "gc": collect}[action]()
    os._exit(0)

def catalog_content():
    content = []
    for parent, _, names in os.walk(catalog):
        content.append((parent, b""))
        for name in names:
            path = pathlib.Path(parent, name)
            content.append((str(path), path.read_bytes()))
    return sorted((re.sub(r"(tmp|claim)-\\w+", "random", name), data) for name, data in content)

def recover():
    facts = [open_dataset(catalog, "era5").version, damaged()]
    result = build()
    facts += [result.version, result.stages["zarr_store"].source_bytes_read]
    collect()
    return [*facts, damaged() + [str(path) for path in catalog.rglob(".tmp-*")]]

subprocess.run(["cp", "-a", "catalog", "before"], check=True)
build()  # Loads what the forks would each load again.
gc.freeze()  # Or a collection in a fork would copy every page.
last_content = None
for step in itertools.count():
    shutil.rmtree(catalog)
    subprocess.run(["cp", "-a", "before", "catalog"], check=True)
    code = run_until_killed(step)
    content = catalog_content()
    if content != last_content:  # Kills between two flushes often leave the very same bytes.
        facts = recover()
    last_content = content
    print(json.dumps([code, *facts]))
    if code != -signal.SIGKILL:
        break
"""

# Builds each project under its own limit on the size of a file, and prints the error.
LIMITED_BUILDS = """
import pathlib, resource, sys
from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_catalog.errors import WxError

sys.dont_write_bytecode = True  # Python would keep a file that the limit has cut short.
_, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
for limit, config in zip(sys.argv[1::2], sys.argv[2::2]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), hard_limit))
    try:
        build_dataset(BuildRequest(LoadedProject.load(pathlib.Path(config)), "era5"))
    except WxError as error:
        print(error)
"""


def kill_at_each_step(site, action, *calls):
    """For each kill: the latest version, the next build's version, and the bytes that it read."""
    rows = [*map(json.loads, run_python(KILLS, site.root, action, *calls).splitlines())]
    codes, versions, damaged, rebuilt, read, damaged_later = zip(*rows, strict=True)
    assert codes == (-signal.SIGKILL,) * (len(rows) - 1) + (0,)
    assert not any(damaged + damaged_later)
    return versions, rebuilt, read


@pytest.mark.integration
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


@pytest.mark.integration
def test_a_kill_at_each_step_of_gc_loses_nothing(site, truth, short_shards):
    site.build()
    (site.data / "2.nc").unlink()
    latest = site.built().version
    versions, rebuilt, read = kill_at_each_step(site, "gc", "rename", "rmdir")
    assert len(versions) > 10
    assert ({*versions, *rebuilt}, set(read)) == ({latest}, {0})


@pytest.mark.integration
def test_a_write_that_fails_leaves_the_last_version(site, truth, tmp_path_factory):
    old = site.built()
    more = weather("2001-01-16", 15, seed=1)
    write_netcdf(site.data / "3.nc", more)
    copies, arguments = [], []
    for limit in (0, 300, 3000, 20_000):
        root = tmp_path_factory.mktemp("limited")
        subprocess.run(["cp", "-a", f"{site.root}/.", root], check=True)
        copies.append(Site(root))
        arguments += [limit, root / "wx.yaml"]
    errors = run_python(LIMITED_BUILDS, *arguments).splitlines()
    for copy, error in zip(copies, errors, strict=True):
        assert "cannot be written (File too large). Free some space" in error
        assert copy.open().version == old.version
        assert verify(copy.project, "era5", repair=False)["damaged"] == []
        assert_holds(copy.built(), xr.concat([truth, more], "time"))


@pytest.mark.integration
def test_the_command_explains_a_failed_write_too(site, truth):
    site.command_json("build")
    write_netcdf(site.data / "3.nc", weather("2001-01-16", 15, seed=1))
    for limit in (1000, 33_000):
        limiting = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({limit}, {limit})); "
        command = [sys.executable, "-B", "-c", limiting + WX[2], "build"]
        done = subprocess.run(command, cwd=site.root, capture_output=True, text=True)
        assert done.returncode == 1
        assert "cannot be written" in done.stderr
        assert "Traceback" not in done.stderr
    assert site.command_json("build")["era5"]["version"] == site.open().version


def test_space_is_checked_before_writing(site, truth, monkeypatch):
    site.build()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    write_netcdf(site.data / "0.nc", truth[:20], format="NETCDF3_CLASSIC")
    assert site.build()["zarr_store"].reused  # The same values need no room.
    write_netcdf(site.data / "3.nc", weather("2001-01-16", 15, seed=1))
    with pytest.raises(WxError, match=r"needs at least .* kB, but 1.0 kB is free. Run `wx gc`"):
        site.build()


@pytest.mark.integration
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


@pytest.mark.integration
def test_a_group_can_share_all_that_wx_writes(site, truth):
    site.root.chmod(0o2775)
    site.configure(training=LINEAR)
    old_umask = os.umask(0o002)
    try:
        site.command_json("train", "era5", "--run", "a", "--steps", 1)
    finally:
        os.umask(old_umask)
    modes = {path: path.stat().st_mode for path in site.catalog.rglob("*")}
    # Each run of Dagster has a database of its own, which only that run writes.
    private = [p for p, mode in modes.items() if not mode & stat.S_IWGRP and len(p.stem) != 36]
    assert private == []
    assert all(mode & stat.S_IRGRP for mode in modes.values())
    assert sys.platform != "linux" or all(m & stat.S_ISGID for p, m in modes.items() if p.is_dir())


@pytest.mark.integration
def test_a_read_only_catalog_trains_into_another_folder(site, truth, tmp_path):
    def state():
        return {p: (p.stat().st_mtime_ns, p.stat().st_size) for p in site.catalog.rglob("*")}

    site.configure(training=LINEAR).build()
    site.config.write_text(site.config.read_text().replace("{", '{"output": "mine",', 1))
    subprocess.run(["chmod", "-R", "a-w", site.catalog, site.data], check=True)
    before = state()  # The modes do not stop root, so this is compared too.
    try:
        assert site.command_json("train", "era5", "--run", "a", "--steps", 1)["step"] == 1
        ds = site.open(run="own", output=tmp_path / "mine")
        assert ds.climatology("2001-01-02").shape == (1, *truth.shape[1:])
        assert site.command_json("status")["era5"]["up_to_date"]
        assert site.command_json("log")["era5"][0]["runs"] == ["a", "own"]
        assert site.command_json("verify")["era5"]["damaged"] == []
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
    monkeypatch.setattr("wx_catalog.storage.mounts._MOUNTS", mounts)
    write_netcdf(site.data / "a.nc", weather())
    assert [named in warning for warning in site.warnings()] == ([True] if named else [])
