"""status, log, diff, tag, verify and gc."""

import json
import shutil
import signal
import threading
import time

import pytest
from archives import Site, assert_holds, weather, write_netcdf

from wx_assets.pipeline.repair import verify
from wx_assets.pipeline.status import status
from wx_catalog.frames import shards
from wx_catalog.upkeep import damage
from wx_catalog.upkeep.diff import diff
from wx_catalog.upkeep.history import history
from wx_catalog.upkeep.tags import set_tag
from wx_training import WxError

pytestmark = pytest.mark.usefixtures("short_shards")


def size_on_disk(folder):
    """In bytes. A file with several hard links counts once."""
    statuses = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum({file.st_ino: file.st_size for file in statuses}.values())


def flip(path, at=100):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    with path.open("r+b") as file:
        file.write(content)


def test_status_predicts_a_build_and_writes_nothing(site, truth):
    assert status(site.project, "era5")["stale"]["dataset"] == ["never built"]
    assert not site.catalog.exists()
    site.build()
    (site.data / "0.nc").touch()
    assert status(site.project, "era5")["up_to_date"]
    write_netcdf(site.data / "1.nc", truth[20:40] + 1)
    write_netcdf(site.data / "3.nc", weather("2001-01-16", 15, seed=1))
    (site.data / "2.nc").rename(site.data / "two.nc")
    foreseen, stages = status(site.project, "era5"), site.build()
    assert foreseen["files"] == {
        "added": ["data/3.nc"],
        "removed": [],
        "changed": ["data/1.nc"],
        "renamed": [["data/2.nc", "data/two.nc"]],
    }
    assert foreseen["source_bytes_to_read"] == sum(o.source_bytes_read for o in stages.values())
    new_shards = (site.open().store_path / f"fields/c.{n}.0.0.0" for n in (2, 3, 6, 7))
    assert foreseen["bytes_to_write"] == sum(path.stat().st_size for path in new_shards)


def test_status_names_a_setting_a_side_file_and_a_coming_failure(site, truth):
    (site.root / "storms.csv").write_text("start\n2001-01-02\n")
    site.configure(events={"storm": {"csv": "storms.csv"}}).build()
    (site.root / "storms.csv").write_text("start\n2001-01-03\n")
    assert next(iter(status(site.project, "era5")["stale"])) == "event_index"
    site.configure().build()
    stale = status(site.configure(stats={"weighting": "none"}).project, "era5")["stale"]
    assert stale == {
        "normalization_stats": ["`stats` changed"],
        "dataset": ["follows normalization_stats"],
    }
    (site.data / "3.nc").write_text("not data")
    assert "3.nc: is not NetCDF" in status(site.project, "era5")["problem"]


def test_diff_names_files_times_channels_and_statistics(site, truth):
    old = site.configure(channels=["a", "b"]).built()
    truth[25:27, 1] += 1
    write_netcdf(site.data / "1.nc", truth[20:40])
    (site.data / "2.nc").unlink()
    new = site.configure(channels=["c", "b"]).built()
    found = diff(site.folder, old.version[:5], "latest")
    assert (found["files"]["changed"], found["files"]["removed"]) == (["data/1.nc"], ["data/2.nc"])
    assert found["channels"] == {"added": ["c"], "removed": ["a"], "changed": ["b"]}
    assert found["times"] == {
        "added": [],
        "removed": [{"first": "2001-01-11T00:00", "last": "2001-01-15T18:00", "steps": 20}],
        "changed": [{"first": "2001-01-07T06:00", "last": "2001-01-07T12:00", "steps": 2}],
    }
    means = [float(ds.stats["mean"].sel(channel="b")) for ds in (old, new)]
    assert found["statistics"][0] == {
        "channel": "b",
        "name": "mean",
        "old": means[0],
        "new": means[1],
    }


def test_gc_keeps_the_latest_the_pinned_the_tagged_and_the_recent(site, truth):
    versions = []
    for shift in range(4):
        write_netcdf(site.data / "0.nc", truth[:20] + shift)
        versions.append(site.built().version)
    site.open(run="mine", version=versions[0])
    set_tag(site.folder, "paper", versions[1][:6])
    assert site.gc(7, dry_run=False)["removed"] == []
    before = size_on_disk(site.home)
    planned = site.gc(0, dry_run=True)
    assert size_on_disk(site.home) == before
    assert site.gc(0, dry_run=False) == planned | {"dry_run": False}
    assert planned["removed"] == [versions[2]]
    assert planned["kept"] == {
        versions[0]: ["run mine"],
        versions[1]: ["tag paper"],
        versions[3]: ["latest"],
    }
    assert before - size_on_disk(site.home) == planned["bytes_freed"] > truth[:20].nbytes
    assert_holds(site.open(run="mine"), truth)
    assert site.open(version="paper").version == versions[1]
    write_netcdf(site.data / "3.nc", more := weather("2001-03-01", 10, seed=1))
    stages = site.build()  # The caches that the next build needs are still there.
    assert stages["zarr_store"].source_bytes_read == more.nbytes
    assert stages["normalization_stats"].store_bytes_read == 0


def test_gc_spares_an_old_version_that_was_the_latest_until_lately(site, truth):
    old = site.built().version
    (record,) = site.folder.records.iterdir()
    record.write_text(
        json.dumps(json.loads(record.read_text()) | {"built": "2001-01-01T00:00+00:00"})
    )
    (site.data / "2.nc").unlink()
    site.build()
    assert site.gc(7, dry_run=False)["kept"][old] == ["recent"]


def test_gc_removes_nothing_if_it_cannot_read_what_is_needed(site, truth):
    store = site.built().store_path.parent
    (store / "inventory.json").write_text("{}")
    before = size_on_disk(site.home)
    with pytest.raises(WxError, match=r"inventory\.json: was changed"):
        site.gc(0, dry_run=False)
    assert size_on_disk(site.home) == before


@pytest.mark.parametrize("encoding", ["float32", "lz4", "int16"])
def test_a_repair_mends_every_version_that_shares_a_shard(site, truth, encoding):
    old = site.configure(encoding=encoding).built()
    expected = old.to_xarray().load()
    write_netcdf(site.data / "3.nc", weather("2001-01-16", 15, seed=1))
    new = site.built()
    (shard,), (other,) = (old.store_path.glob(f"*/c.{number}.0.0.0") for number in (0, 1))
    flip(shard)
    other.write_bytes(next(old.store_path.glob("*/c.2.0.0.0")).read_bytes())  # Its checksums hold.
    found = verify(site.project, "era5", repair=False)
    assert (len(found["damaged"]), set(found["versions"])) == (6, {old.version, new.version})
    mended = verify(site.project, "era5", repair=True)
    assert (mended["damaged"], len(mended["repaired"])) == ([], 6)
    assert site.open().version == new.version
    assert expected.equals(old.to_xarray())
    assert shard.samefile(new.store_path / shard.relative_to(old.store_path))


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    """A site with two versions, and the older one's truth, version and files.

    Each test that damages it also repairs it.
    """
    site = Site(tmp_path_factory.mktemp("two_versions"))
    truth = weather(steps=60)
    for number in range(3):
        write_netcdf(site.data / f"{number}.nc", truth[20 * number :][:20])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "MAX_STEPS", 10)
        old = site.built().version
        old_files = set(site.home.rglob("*"))
        site.configure(channels=["b"], splits={"train": [None, "2001-01-09"]}).build()
    return site, truth, old, old_files


@pytest.mark.parametrize(
    "pattern",
    [
        "zarr_store/*/data.zarr/zarr.json",
        "zarr_store/*/table-0.npy",
        "zarr_store/*/manifest.json",
        "zarr_store/*/inventory.json",
        "normalization_stats/*/time_mean.npy",
        "event_index/*/frames.npz",
        "dataset/*/manifest.json",
        "file_fingerprints/*/manifest.json",
    ],
)
def test_any_file_of_an_old_version_is_verified_and_repaired(two_versions, pattern):
    site, truth, old, old_files = two_versions
    new = site.open().version
    assert new != old
    (path,) = old_files.intersection(site.home.glob(pattern))
    flip(path)
    assert str(path) in {
        each["path"] for each in verify(site.project, "era5", repair=False)["damaged"]
    }
    assert verify(site.project, "era5", repair=True)["damaged"] == []
    assert_holds(site.open(version=old), truth)
    assert site.open().version == new


def test_ctrl_c_ends_a_verify_without_reading_the_other_files(plain, monkeypatch):
    files_read = []

    def interrupted_hash(path):
        files_read.append(path)
        if len(files_read) == 1:
            time.sleep(0.1)  # The other files are queued meanwhile.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.3)

    monkeypatch.setattr(damage, "file_hash", interrupted_hash)
    site, _, _ = plain
    with pytest.raises(KeyboardInterrupt):
        damage.find_damage(site.folder, threads=1)
    assert len(files_read) <= 3


def test_what_the_sources_no_longer_give_stays_damaged(site, truth):
    old = site.built()
    write_netcdf(site.data / "0.nc", truth[:20] + 1)
    site.build()
    flip(old.store_path / "fields/c.0.0.0.0")
    found = verify(site.project, "era5", repair=True)
    assert found["versions"] == [old.version]
    assert found["repaired"] == []
    assert "no longer give these files" in found["advice"][-1]


def test_the_log_still_says_that_files_differed_after_gc(site, truth):
    site.build()
    write_netcdf(site.data / "0.nc", truth[:20] + 1)
    site.build()
    site.gc(0, dry_run=False)
    assert [entry["changes"] for entry in history(site.folder)] == [
        ["files differ"],
        ["first build"],
    ]


def test_the_commands_as_a_user_types_them(site, truth):
    first = site.built().version
    write_netcdf(site.data / "[red]new.nc", weather("2001-01-16", 15, seed=1))
    assert "files added: data/[red]new.nc" in site.command("status").stdout
    second = site.built().version
    assert first in site.command("tag", "paper", first[:4]).stdout
    assert "wx tag --force" in site.command("tag", "paper").stderr
    assert "could be taken for a version" in site.command("tag", "2024").stderr
    lines = site.command("log").stdout.splitlines()[2:]
    assert [(line.split()[0], line.split()[-1]) for line in lines] == [
        (second, "latest"),
        (first, "paper"),
    ]
    assert (
        "times added (15): 2001-01-16T00:00 to 2001-01-19T12:00"
        in site.command("diff", "paper", second).stdout
    )
    assert site.command("tag", "paper", "--delete").returncode == 0
    assert site.command_json("gc", "--keep-days", 0)["era5"]["removed"] == [first]
    shutil.rmtree(site.open().store_path / "fields")
    done = site.command("verify")
    assert (done.returncode, "c.0.0.0.0: is missing" in done.stdout) == (1, True)
    assert [site.command("verify", *flags).returncode for flags in (["--repair"], [])] == [0, 0]
