"""A store with too many shards to link in each version, through all that reads or moves one."""

import json
import os
import shutil

import numpy as np
import pytest
import xarray as xr
from archives import assert_holds, frames_at, weather, write_netcdf

from wx_assets.pipeline.store import pending_shards
from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.artifacts.inventory import Inventory, UnlinkedShards
from wx_catalog.artifacts.pool import Pool
from wx_catalog.upkeep.tags import set_tag
from wx_training import Stream, WxError, open_dataset

TRUTH = weather(steps=125)


@pytest.fixture
def many(site, monkeypatch):
    """61 shards in segments of 8, of which the last has one step. `old` is that version."""
    monkeypatch.setattr("wx_catalog.frames.shards.MAX_STEPS", 2)
    monkeypatch.setattr("wx_catalog.artifacts.table._MAX_SEGMENT_SHARDS", 8)
    monkeypatch.setattr("wx_assets.pipeline.store.zarr_store.MOST_LINKED_SHARDS", 20)
    for start in range(0, 121, 20):
        write_netcdf(site.data / f"{start:03}.nc", TRUTH[start : min(start + 20, 121)])
    site.build()
    set_tag(site.folder, "old", None)
    return site


def append(site):
    write_netcdf(site.data / "121.nc", TRUTH[121:])
    return site.built()


def names_in(folder):
    return sum(len(folders) + len(files) for _, folders, files in os.walk(folder))


def assert_streams(ds, truth, **options):
    with Stream(ds, backend="numpy", passes=1, batch_size=8, **options) as stream:
        for batch in stream:
            expected = ds.normalize(frames_at(truth, batch.times[:, :1]))
            np.testing.assert_array_equal(batch.inputs, expected)


def test_an_append_looks_only_at_the_last_segment_and_each_version_is_plain_zarr(many, monkeypatch):
    looked_for, size = set(), Pool.size
    monkeypatch.setattr(Pool, "size", lambda pool, name: looked_for.add(name) or size(pool, name))
    old_shards = artifacts_of(many.open()).store.artifact.inventory.unlinked
    new = append(many)
    assert looked_for.isdisjoint(map(old_shards.name, range(56)))
    assert names_in(artifacts_of(new).store.artifact.path) < 30
    assert not list(many.catalog.rglob("data.zarr"))  # Zarr would read its absent shards as NaN.
    assert_streams(new, TRUTH)
    assert_holds(new, TRUTH)
    assert_holds(many.open(version="old"), TRUTH[:121])


@pytest.mark.parametrize("encoding", ["int16", "lz4", "compact"])
def test_each_encoding_reads_as_it_does_with_links(many, monkeypatch, encoding):
    unlinked = many.built(encoding=encoding)
    values, as_zarr = (
        unlinked.to_xarray().load(),
        xr.load_dataset(unlinked.store_path, engine="zarr"),
    )
    assert_streams(unlinked, values)
    shutil.rmtree(many.catalog)
    monkeypatch.setattr("wx_assets.pipeline.store.zarr_store.MOST_LINKED_SHARDS", 100)
    linked = many.built()
    assert linked.version == unlinked.version
    xr.testing.assert_identical(linked.to_xarray(), values)
    xr.testing.assert_identical(xr.load_dataset(linked.store_path, engine="zarr"), as_zarr)


def test_gc_keeps_what_a_correction_needs_and_frees_the_rest(many):
    old_view = many.open().store_path
    append(many)
    many.command_json("tag", "old", "--delete")
    many.gc(0, dry_run=False)
    assert not old_view.exists()
    assert len(list(many.home.glob("pool/*/*"))) == 63 + 8
    corrected = TRUTH.copy()
    corrected[45] += 0.5
    write_netcdf(many.data / "040.nc", corrected[40:60])
    config = many.project.dataset("era5")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pending_shards.PreviousStore, "divide", lambda _, part: [(part, None)])
        assert many.build(config=config)["zarr_store"].source_bytes_read == TRUTH[:20].nbytes
    assert_holds(many.built(), corrected)


@pytest.mark.parametrize("fault", ["flipped", "missing"])
def test_damage_is_named_in_every_version_and_repaired(many, fault):
    new = append(many)
    assert new.store_path.exists()
    shard = artifacts_of(new).store.shard_location(6).local_path
    if fault == "missing":
        shard.unlink()
        with pytest.raises(WxError, match=f"{shard.name}: is missing.*--repair"):
            _ = many.open(version="old").store_path
    else:
        shard.write_bytes(b"?" + shard.read_bytes()[1:])
    with pytest.raises(WxError, match=f"{shard.name}.*--repair"):
        assert_streams(new, TRUTH)
    found = json.loads(many.command("verify", "--json").stdout)["era5"]
    assert [each["path"] for each in found["damaged"]] == [str(shard)]
    assert len(found["versions"]) == 2
    assert many.command_json("verify", "--repair")["era5"]["repaired"] == [str(shard)]
    assert_holds(new, TRUTH)
    assert_holds(many.open(version="old"), TRUTH[:121])


def test_a_pull_that_repairs_a_shard_also_mends_the_plain_zarr(many):
    backup = str(many.root / "backup")
    many.command_json("push", backup)
    ds = many.open()
    view = ds.store_path
    many.command_json("pull", backup, "--repair")
    assert view.exists()  # Another tool may be reading it.
    shard = artifacts_of(ds).store.shard_location(6).local_path
    shard.write_bytes(b"?" + shard.read_bytes()[1:])
    many.command_json("pull", backup, "--repair")
    assert (ds.store_path / "fields" / "c.3.0.0.0").read_bytes() == shard.read_bytes()


@pytest.mark.integration
def test_it_is_pushed_streamed_and_pulled(many, cloud, tmp_path):
    at_first = many.command_json("push", "gs://b/c")["era5"]["bytes_sent"]
    append(many)
    assert many.command_json("push", "gs://b/c")["era5"]["bytes_sent"] < at_first / 2
    assert many.command_json("push", "gs://b/c")["era5"]["bytes_sent"] == 0
    assert_streams(open_dataset("gs://b/c", "era5"), TRUTH)
    remote = open_dataset(f"{cloud.web}/c", "era5", cache=tmp_path / "cache")
    assert_streams(remote, TRUTH)
    home = f"{cloud.web}/c/datasets/era5"
    options = {"fo": remote.store_path, "template_overrides": {"home": home}}
    options |= {"remote_protocol": "http", "remote_options": {"asynchronous": True}}
    plain = xr.open_zarr("reference://", storage_options=options, chunks=None)
    np.testing.assert_array_equal(plain["fields"], TRUTH)

    shutil.move(many.catalog, cloud.bucket / "copied")
    copied = open_dataset(f"{cloud.web}/copied", "era5")
    assert_streams(copied, TRUTH)
    with pytest.raises(WxError, match="no folder of plain Zarr.*wx push"):
        _ = copied.store_path

    many.command_json("pull", "gs://b/c")
    assert many.command_json("verify")["era5"]["damaged"] == []
    assert_holds(many.open(), TRUTH)


@pytest.mark.parametrize(
    "fault",
    [{"prefix": "../c."}, {"names": "../" * 10 + "ab"}, {"sizes": [1, 2]}, {"sizes": ["1"]}],
)
def test_another_catalogs_list_of_shards_is_checked(fault):
    sound = UnlinkedShards("data.zarr/fields/c.", ".0.0.0", "a" * 32, [10])
    Inventory({}, {}, sound).check_foreign("there")
    with pytest.raises(WxError, match="^there: "):
        Inventory({}, {}, sound._replace(**fault)).check_foreign("there")
