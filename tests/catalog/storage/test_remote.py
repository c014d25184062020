"""Sources and catalogs on S3, on a web server, and on a stand-in for Google Cloud Storage."""

import json
import shutil
import sys

import numpy as np
import pytest
import xarray as xr
from archives import Site, assert_holds, frames_at, weather, write_hdf5, write_netcdf
from remotes import KEY, SECRET, dropping_proxy, s3_server
from writers import write_grib, write_zarr, write_zip

from wx_assets.init.inspection import init_project
from wx_catalog.storage import url
from wx_catalog.upkeep.tags import set_tag
from wx_training import Stream, WxError, open_dataset

pytestmark = pytest.mark.integration

NAMES = ["msl", "t2m"]
# Builds start at this step, to save requests. The chunks that a listing of `msl` gives after its
# first 1,000 (those of steps 990 to 999, in the order of their names) are still among those read.
FIRST_STEP = 880


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Every format in one folder. The Zarr has over 1,000 chunks in each variable's folder."""
    folder, truth = tmp_path_factory.mktemp("many") / "era5 é", weather(steps=1050, channels=NAMES)
    encoding = {"msl": {"chunks": (1, 5, 8)}, "t2m": {"chunks": (100, 5, 8)}}
    write_zarr(folder / "z.zarr", truth[:1010], "", encoding=encoding, zarr_format=2)
    write_netcdf(folder / "more" / "a b.nc", truth[1010:1020], "")
    write_netcdf(folder / "more" / "b.nc", truth[1020:1030], "", format="NETCDF3_64BIT")
    write_grib(folder / "c.grib", truth[1030:1035])
    write_zip(folder / "d.zip", {"d.nc": truth[1035:1040]})
    write_hdf5(folder / "e.h5", truth[1040:].assign_coords(channel=["x", "y"]))
    (folder / "data.json").write_text(json.dumps({"coords": {"channel": NAMES}}))
    (folder / "README.md").write_text("Not data.")
    return folder, truth


def _late_period(truth):
    return [np.datetime_as_string(truth.time.values[FIRST_STEP], "m"), None]


def _bytes_read_by_a_build(site):
    return sum(outcome.source_bytes_read for outcome in site.build().values())


def _assert_streams(ds, truth):
    with Stream(ds, batch_size=8, normalize=False, channels=["c", "a"], backend="numpy") as stream:
        for batch in (next(stream) for _ in range(6)):
            np.testing.assert_array_equal(
                batch.inputs, frames_at(truth[:, [2, 0]], batch.times)[:, :1]
            )


@pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS, for a real S3 server")
def test_s3(site, many, plain, tmp_path_factory, monkeypatch, subtests):
    """In one test, as the server takes seconds to start."""
    folder, truth = many
    with s3_server(tmp_path_factory.mktemp("s3")) as (port, s3), dropping_proxy(port, 25) as proxy:
        s3.put(str(folder), "private/era5", recursive=True)
        s3.put(str(plain[0].catalog), "public/catalog", recursive=True)
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.address)
        with subtests.test("without credentials"):
            _assert_streams(open_dataset("s3://public/catalog", "era5"), plain[2])
            with pytest.raises(WxError, match="s3://private/era5: .*access is denied"):
                site.built(source="s3://private/era5")
        url._client.cache_clear()
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        with subtests.test("over 1,000 objects, through dropped connections"):
            ds = site.built(source="s3://private/era5", period=_late_period(truth))
            assert_holds(ds, truth[FIRST_STEP:])
            assert proxy.dropped > 10
            assert _bytes_read_by_a_build(site) == 0
        with subtests.test("a changed chunk has its block read again"):
            s3.copy("private/era5/z.zarr/msl/1009.0.0", "private/era5/z.zarr/msl/1008.0.0")
            chunks = [f"private/era5/z.zarr/msl/{step}.0.0" for step in range(896, 1010)]
            assert _bytes_read_by_a_build(site) == sum(s3.sizes(chunks))
            changed = site.open().to_xarray()[1008 - FIRST_STEP, 0]
            np.testing.assert_array_equal(changed, truth[1009, 0])
        with subtests.test("a store that may be read, and not listed"):
            s3.put(str(folder / "z.zarr"), "unlisted/z.zarr", recursive=True)
            source = {"path": "s3://unlisted/z.zarr", "anonymous": True}
            assert_holds(site.built(source=source, period="2001-01-02"), truth[4:8])
        with subtests.test("patterns and mistakes"):
            assert_holds(site.built(source="s3://private/**/*b.nc"), truth[1010:1030])
            with pytest.raises(WxError, match="s3://private/nothing: no data files"):
                site.built(source="s3://private/nothing")


def test_a_web_server_that_drops_connections(site, web, many):
    folder, truth = many
    (web.folder / folder.name).symlink_to(folder)
    with dropping_proxy(web.server_port, 25) as proxy:
        ds = site.built(source=f"{proxy.address}/era5%20%C3%A9/", period=_late_period(truth))
    assert_holds(ds, truth[FIRST_STEP:])
    assert proxy.dropped > 10


def test_a_selection_asks_for_no_other_chunk(site, web, many):
    folder, truth = many
    (web.folder / "z").symlink_to(folder / "z.zarr")
    web.refuses = lambda path: 403 if path.endswith("/") else None  # No folder can be listed.
    ds = site.built(source=f"{web.address}/z", channels=["msl"], period="2001-01-02", step="12h")
    assert_holds(ds, truth[[4, 6], :1])
    assert {path for path in web.asked if ".0.0" in path} == {"/z/msl/4.0.0", "/z/msl/6.0.0"}


@pytest.mark.parametrize("code", [403, 500])
def test_a_chunk_that_cannot_be_had_is_no_missing_value(site, web, code):
    write_zarr(web.folder / "z", weather())
    web.refuses = lambda path: code if "/b/c/" in path else None
    with pytest.raises(WxError, match=f"/z: cannot be read .the server answers {code}"):
        site.built(source=f"{web.address}/z")


def test_a_server_without_ranges_or_tags(site, web):
    web.plain, truth = True, weather(steps=30, shape=(91, 180))
    write_netcdf(web.folder / "f.nc", truth)
    source = web.address.replace("//", "//me:secret@") + "/f.nc?token=secret"
    assert_holds(site.built(source=source), truth)
    write_netcdf(web.folder / "f.nc", truth + 1)
    assert_holds(site.built(), truth + 1)
    assert list(site.build()["file_fingerprints"].artifact.identity["files"]) == [
        f"{web.address}/f.nc"
    ]


@pytest.mark.parametrize("encoding", ["float32", "lz4"])
def test_a_catalog_streams_from_a_web_server(site, web, tmp_path, short_shards, encoding):
    local = site.built(truth := weather(), encoding=encoding)
    set_tag(site.folder, "good", local.version)
    shutil.copytree(site.catalog, web.folder / "c")
    with dropping_proxy(web.server_port, 40) as proxy:
        address = f"{proxy.address}/c"
        ds = open_dataset(address, "era5", "good", run="mine", output=tmp_path / "out")
        assert (
            ds.version == open_dataset(address, "era5", local.version[:5]).version == local.version
        )
        _assert_streams(ds, truth)
        xr.testing.assert_identical(ds.stats, local.stats)
        np.testing.assert_array_equal(ds.to_xarray(), truth)
        assert_holds(Site(tmp_path / "cut").built(source=address, period="2001-01-02"), truth[4:8])
        with pytest.raises(WxError, match="Pass `output=`"):
            open_dataset(address, "era5", run="mine")
        with pytest.raises(WxError, match="holds no built dataset"):
            open_dataset(address, "era6")
        for shard in web.folder.glob("c/**/fields/c.*"):
            shard.write_bytes(shard.read_bytes()[::-1])
        with pytest.raises(WxError, match=f"{address}/.*c\\.\\d.0.0.0: .* fails its checksum"):
            _assert_streams(ds, truth)


def test_init_reads_no_chunk_of_a_remote_store(tmp_path, web, many):
    (web.folder / "z.zarr").symlink_to(many[0] / "z.zarr")
    found = init_project(f"{web.address}/z.zarr", tmp_path / "wx.yaml", None)
    assert (found["dataset"], found["steps"], found["channels"]) == ("z", 1010, NAMES)
    assert not [path for path in web.asked if ".0.0" in path]


def test_the_missing_extra_is_named(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(WxError, match="s3:// needs wx's extra 'cloud'"):
        site.built(source="s3://bucket/era5")
