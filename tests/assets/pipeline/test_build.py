"""Versions follow meaning, only changes are redone, and damage is never silent."""

import errno
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from archives import Site, assert_holds, weather, write_netcdf

from wx_assets.pipeline import build as pipeline
from wx_assets.pipeline.build import BuildRequest, build_in_stages
from wx_assets.pipeline.inventory import fingerprints
from wx_assets.pipeline.status import status
from wx_assets.sources.formats.netcdf import NetCDF
from wx_training import WxError, open_dataset

pytestmark = pytest.mark.usefixtures("short_shards")


def rebuilt(stages):
    return [asset for asset, stage in stages.items() if not stage.reused]


def first_shard(ds):
    return ds.store_path / "fields" / "c.0.0.0.0"


def test_new_bytes_with_the_same_values_stop_at_the_fingerprints(site, truth):
    site.build()
    (site.data / "0.nc").touch()
    assert rebuilt(site.build()) == []
    (site.data / "0.nc").rename(site.data / "renamed.nc")
    write_netcdf(site.data / "1.nc", truth[20:40], format="NETCDF3_CLASSIC")
    stages = site.build()
    assert rebuilt(stages) == ["file_fingerprints"]
    assert stages["zarr_store"].bytes_written == 0


def test_a_correction_redoes_its_shards_and_the_old_version_stays(site, truth):
    old, before = site.built(), (site.data / "1.nc").stat()
    corrected = truth.copy()
    corrected[25, 0, 0, 0] += 1
    write_netcdf(site.data / "1.nc", corrected[20:40])
    os.utime(site.data / "1.nc", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert site.build()["zarr_store"].source_bytes_read == truth[20:40].nbytes
    new = site.open()
    assert_holds(new, corrected)
    assert_holds(site.open(version=old.version[:6]), truth)
    names = [f"fields/c.{number}.0.0.0" for number in range(6)]
    shared = [(new.store_path / name).samefile(old.store_path / name) for name in names]
    assert shared == [True, True, False, True, True, True]
    write_netcdf(site.data / "1.nc", truth[20:40])
    assert site.built().version == old.version
    assert len(list((site.home / "provenance").iterdir())) == 3


def test_an_append_equals_a_build_from_nothing(site, truth, tmp_path):
    site.build()
    write_netcdf(site.data / "3.nc", more := weather("2001-01-16", 15, seed=1))
    assert site.build()["zarr_store"].source_bytes_read == more.nbytes
    fresh = Site(tmp_path / "fresh").built(xr.concat([truth, more], "time"))
    assert site.open().version == fresh.version
    xr.testing.assert_identical(site.open().stats, fresh.stats)


def test_new_splits_read_no_source(site, truth):
    site.build()
    stages = site.configure(splits={"train": [None, "2001-01-09"]}).build()
    assert rebuilt(stages) == ["event_index", "normalization_stats", "dataset"]
    assert sum(stage.source_bytes_read for stage in stages.values()) == 0


def test_a_vanished_source_is_an_error(site, truth):
    site.build()
    shutil.rmtree(site.data)
    with pytest.raises(WxError, match="no data files.*mounted"):
        site.build()
    assert_holds(site.open(), truth)


def test_a_file_that_changes_during_a_build_is_read_again(site, truth, monkeypatch):
    monkeypatch.setattr(pipeline, "_PAUSES", (0, 0))
    corrected, read, edits = truth.copy(), NetCDF.read, [1]

    def edit_and_read(*arguments):
        if edits:
            corrected[:20] += edits.pop()
            write_netcdf(site.root / "new.nc", corrected[:20])
            (site.root / "new.nc").replace(site.data / "0.nc")
        read(*arguments)

    monkeypatch.setattr(NetCDF, "read", edit_and_read)
    assert_holds(site.configure(executor={"workers": 1}).built(), corrected)
    assert status(site.project, "era5")["up_to_date"]
    edits += [1] * 99
    write_netcdf(site.data / "0.nc", truth[:20])
    with pytest.raises(WxError, match=r"0\.nc: keeps changing while it is read"):
        site.build()


def test_only_files_with_changed_frames_are_read(site, truth):
    def read_by_store():
        return site.build()["zarr_store"].source_bytes_read

    site.configure(channels=["c", "a"]).build()
    write_netcdf(site.data / "early.nc", early := weather("2000-12-31", 3, seed=1))
    assert read_by_store() == early[:, :2].nbytes  # Every later frame moves to another shard.
    write_netcdf(site.data / "early.nc", early := early + 1)
    assert read_by_store() == early[:, :2].nbytes  # It shares its shard with another file.
    (site.data / "1.nc").unlink()
    (site.data / "2.nc").rename(site.data / "renamed.nc")
    assert read_by_store() == 0
    expected = xr.concat([early, truth[:20], truth[40:]], "time")
    site.configure()
    assert read_by_store() == expected[:, 1].nbytes
    assert_holds(site.open(), expected)
    site.configure(encoding="lz4")
    assert read_by_store() == 0
    assert_holds(site.open(), expected)


def test_a_damaged_old_store_gives_way_to_the_sources(site, truth):
    with first_shard(site.built()).open("r+b") as file:
        file.write(b"flip")
    write_netcdf(site.data / "early.nc", early := weather("2000-12-31", 3, seed=1))
    assert_holds(site.built(), xr.concat([early, truth], "time"))


def test_stat_mode_reads_each_file_once_and_rehash_reads_all(site, truth):
    sizes = sum(path.stat().st_size for path in site.data.iterdir())
    first = site.configure(fingerprint="stat").build()
    assert sum(stage.source_bytes_read for stage in first.values()) == truth.nbytes
    assert rebuilt(site.build()) == []
    write_netcdf(site.data / "0.nc", truth[:20] + 1)
    assert site.built().version != first["dataset"].artifact.version
    assert site.configure().build()["file_fingerprints"].source_bytes_read == sizes
    assert site.build()["file_fingerprints"].source_bytes_read == 0
    assert site.command_json("build", "--rehash")["era5"]["source_bytes_read"] == sizes


def test_a_file_from_a_clock_ahead_of_ours_is_hashed_each_time(site, truth, monkeypatch):
    monkeypatch.setattr(fingerprints, "time", SimpleNamespace(time=lambda: time.time() - 60))
    site.build()
    assert site.build()["file_fingerprints"].source_bytes_read > 0


def test_two_builds_at_once_share_the_work(site, truth):
    with ThreadPoolExecutor() as threads:
        both = list(threads.map(lambda _: site.build(), range(2)))
    assert sum(each["zarr_store"].source_bytes_read for each in both) == truth.nbytes


def test_a_slow_build_does_not_undo_a_newer_one(site, truth):
    slow = build_in_stages(BuildRequest(site.project, "era5"))
    assert [next(slow)[0] for _ in range(2)][-1] == "zarr_store"
    (site.data / "2.nc").unlink()
    newer = site.built()
    assert "stays the latest" in dict(slow)["dataset"].stages["dataset"].warnings[0]
    assert site.open().version == newer.version


def test_a_damaged_cache_is_only_a_miss(site, truth):
    site.build()
    for entry in (site.home / "cache").glob("*/*/*"):
        entry.write_bytes(entry.read_bytes()[:-3] + b"bad")
    assert rebuilt(site.build()) == []


def test_a_damaged_shard_is_an_error(site, truth):
    ds = site.built()
    with first_shard(ds).open("r+b") as file:
        file.write(b"flip")
    with pytest.raises(WxError, match=r"c\.0\.0\.0\.0: chunk 0 .* checksum\. Run `wx verify"):
        ds.to_xarray().load()
    first_shard(ds).unlink()
    with pytest.raises(WxError, match=r"c\.0\.0\.0\.0: this shard is missing"):
        ds.to_xarray().load()


def test_an_edited_manifest_is_refused_and_a_newer_one_is_kept(site, truth):
    path = site.built().store_path.parent / "manifest.json"
    path.write_text(path.read_text().replace('"a"', '"x"'))
    with pytest.raises(WxError, match="was changed after it was written"):
        site.open()
    assert site.built().channels == ("a", "b", "c")
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))
    for action in (site.open, site.build):
        with pytest.raises(WxError, match="format 99.*Upgrade wx"):
            action()


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_catalog_can_move(site, truth, tmp_path, monkeypatch, hard_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "no hard links here")

    if not hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    assert first_shard(site.built()).is_symlink() != hard_links
    site.catalog.rename(tmp_path / "moved")
    assert_holds(open_dataset(tmp_path / "moved", "era5"), truth)


def test_a_run_keeps_its_version(site, truth):
    site.build()
    pinned = site.open(run="mine")
    (site.data / "2.nc").unlink()
    newer = site.built()
    assert site.open(run="mine").version == pinned.version != newer.version
    with pytest.raises(WxError, match=f"pinned to version {pinned.version}"):
        site.open(run="mine", version=newer.version)
    pin = json.loads((site.home / "runs/mine/pin.json").read_text())
    record = json.loads((site.home / f"provenance/{pin['record']}.json").read_text())
    spans = [(each["file"], each["first"], each["last"]) for each in record["frames"]]
    assert spans == [("data/0.nc", 0, 19), ("data/1.nc", 20, 39), ("data/2.nc", 40, 59)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "era6"}, "no built dataset 'era6'.*Did you mean 'era5'"),
        ({"name": "../era5"}, "cannot name a dataset"),
        ({"name": "era5", "version": "zz"}, "no versions start with 'zz'"),
        ({"name": "era5", "run": "../../up"}, "cannot name a run"),
    ],
)
def test_opening_what_is_not_there(plain, arguments, message):
    with pytest.raises(WxError, match=message):
        open_dataset(plain[0].catalog, **arguments)


def test_lazy_indexing_matches_xarray(plain):
    _, ds, truth = plain
    for choice in (
        {"time": 3, "lat": [5, 1]},
        {"time": slice(None, None, -7), "channel": 1, "lon": -1},
        {"time": [], "channel": [2, 0]},
    ):
        np.testing.assert_array_equal(ds.to_xarray().isel(choice), truth.isel(choice))
