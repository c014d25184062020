"""Statistics are gathered in the store's one pass, with the bits that reading the store gives."""

import shutil

import numpy as np
import pytest
import xarray as xr
from archives import weather, write_hdf5, write_netcdf
from point_archives import point_weather, write_points

from wx_assets.pipeline.store import pending_shards
from wx_catalog.errors import WxError
from wx_catalog.frames import shards

EVERY_METHOD = {"b": {"method": "log", "epsilon": 1.0}, "c": "categorical"}


def with_classes_and_holes(data):
    data[:, 2] = np.rint(data[:, 2])
    data.values[:, 0].reshape(len(data), -1)[:, 3] = np.nan
    return data


def read_again(site):
    """The statistics of the store that is there, measured from its shards."""
    for made in ("normalization_stats", "cache/summaries"):
        shutil.rmtree(site.home / made)
    assert site.build()["normalization_stats"].store_bytes_read
    return site.open().stats


@pytest.mark.parametrize(
    ("shard_steps", "shape", "settings"),
    [
        (1, (5, 8), {"executor": {"workers": 5}}),
        (7, (5, 8), {"encoding": "int16"}),
        (150, (5, 8), {"executor": {"workers": 1}}),
        (4096, (5, 8), {"encoding": "lz4"}),
        (3, (181, 200), {}),  # Each channel has its own chunks.
        (9, None, {}),
    ],
)
def test_a_first_build_reads_no_shard_again(site, monkeypatch, shard_steps, shape, settings):
    monkeypatch.setattr(shards, "MAX_STEPS", shard_steps)
    monkeypatch.setattr("wx_assets.pipeline.stats.tally.BATCH_BYTES", 700_000)
    monkeypatch.setattr("wx_assets.pipeline.stats.tally.VALUES_PER_SKETCH", 110_000)
    start, steps = ("2001-01-28", 30) if shape == (181, 200) else ("2000-12-30", 270)
    data = weather(start, steps, shape=shape) if shape else point_weather(start, steps)
    data = with_classes_and_holes(data).drop_isel(time=[9, 10, 21])
    (write_netcdf if shape else write_points)(site.data / "all.nc", data)
    site.configure(stats={"strides": [1, 4], "normalize": EVERY_METHOD}, **settings)
    assert site.build()["normalization_stats"].store_bytes_read == 0
    gathered = site.open().stats.load()
    xr.testing.assert_identical(read_again(site), gathered)


def test_a_split_reads_only_the_month_that_it_cuts(site, short_shards):
    data = weather(steps=500)
    write_netcdf(site.data / "all.nc", data)
    site.configure(splits={"train": [None, "2001-03-10"], "val": ["2001-03-11", None]})
    in_march = data.sel(time=slice("2001-03-01", "2001-03-10"))
    assert site.build()["normalization_stats"].store_bytes_read == in_march.nbytes


def test_a_month_that_grows_is_not_read_from_its_start(site, monkeypatch):
    monkeypatch.setattr(shards, "MAX_STEPS", 2)
    monkeypatch.setattr("wx_assets.pipeline.stats.tally.VALUES_PER_SKETCH", 3 * 40)
    data = with_classes_and_holes(weather(steps=40))
    site.configure(stats={"strides": [1, 2], "normalize": EVERY_METHOD})
    write_hdf5(site.data / "0.h5", data[:30])
    site.build()
    # Before the new steps come those of a sketch that was not full.
    for start, stop, read_again_too in ((30, 31, 0), (31, 35, 1), (35, 40, 2)):
        write_hdf5(site.data / f"{start}.h5", data[start:stop])
        bytes_read = site.build()["normalization_stats"].store_bytes_read
        assert bytes_read == (stop - start + read_again_too) * data[0].nbytes
    grown = site.open().stats.load()
    xr.testing.assert_identical(read_again(site), grown)


def test_a_shard_that_fails_holds_up_no_other(site, short_shards):
    data = weather(steps=60)
    for number in range(3):
        encoding = {"a": {"zlib": True, "chunksizes": (10, 5, 8)}}
        write_netcdf(site.data / f"{number}.nc", data[20 * number :][:20], encoding=encoding)
    intact = (site.data / "1.nc").read_bytes()
    stream = intact.index(b"\x78\x5e")
    (site.data / "1.nc").write_bytes(intact[: stream + 50] + bytes(50) + intact[stream + 100 :])
    with pytest.raises(WxError, match="1.nc: cannot be read"):
        site.build()
    (site.data / "1.nc").write_bytes(intact)
    assert site.build()["zarr_store"].source_bytes_read == data[:20].nbytes
    np.testing.assert_allclose(site.open().stats["time_mean"], data.astype(float).mean("time"))


@pytest.mark.parametrize("encoding", ["float32", "lz4"])
def test_shards_that_bypass_the_page_cache_have_the_same_bytes(site, monkeypatch, encoding):
    def pool_after_a_build():
        shutil.rmtree(site.catalog, ignore_errors=True)
        site.built(weather(shape=(30, 41)), encoding=encoding)
        return {path.name: path.read_bytes() for path in site.home.glob("pool/*/*")}

    buffered = pool_after_a_build()
    if not pending_shards.Pool(site.folder).takes_direct_writes():
        pytest.skip("this file system has no direct writes")
    monkeypatch.setattr(pending_shards, "_BYTES_WORTH_CACHING", 0)
    monkeypatch.setattr("wx_catalog.artifacts.pool._BYTES_PER_WRITE", 8192)
    assert pool_after_a_build() == buffered
