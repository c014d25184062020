"""A build fetches each needed byte of a remote source about once, as counted by the server."""

import shutil
import threading
import time

import h5py
import numpy as np
import pytest
import xarray as xr
from archives import Site, assert_holds, weather, write_hdf5, write_netcdf
from remotes import web_server
from writers import grib_message, write_zarr, write_zip

from wx_assets.pipeline import build
from wx_assets.pipeline.execution import context
from wx_assets.pipeline.store import pending_shards
from wx_catalog.storage import url
from wx_training import WxError

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("short_shards")]

LEVELS = [300, 500, 850]
STEPS, SHAPE = 24, (73, 144)
INTERLEAVED = [f"{name}_{level}" for level in LEVELS for name in "zt"]


def upper_air():
    data = weather(steps=STEPS, channels=range(6), shape=SHAPE).round()  # Any packing keeps these.
    parts = {"z": data[:, :3], "t": data[:, 3:]}
    return xr.Dataset(
        {
            name: part.rename(channel="level").assign_coords(level=LEVELS)
            for name, part in parts.items()
        }
    )


def as_channels(data, names):
    fields = [data[name[0]].sel(level=int(name[2:]), drop=True) for name in names]
    return xr.concat(fields, "channel").assign_coords(channel=names).transpose("time", ...)


def write_grib(path, data, **keys):
    sizes = {}
    with path.open("wb") as file:
        for step in range(STEPS):
            for name in INTERLEAVED:
                field = data[name[0]][step].sel(level=int(name[2:]))
                level = {"typeOfLevel": "isobaricInhPa", "level": int(name[2:])}
                size = file.write(grib_message(field, name[0], **level, **keys))
                sizes[name] = sizes.get(name, 0) + size
    return lambda names: sum(sizes[name] for name in names)


def plain_bytes(names):
    return 4 * STEPS * SHAPE[0] * SHAPE[1] * len(names)


def by_variable(size_of):
    return lambda names: sum(map(size_of, {name[0] for name in names}))


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """The same fields in each format. Chunks of 7 steps lie across shards of 10."""
    folder, data = tmp_path_factory.mktemp("archive"), upper_air()
    needed = {"a.grib": write_grib(folder / "a.grib", data, edition=1, bitsPerValue=24)}
    write_netcdf(folder / "3.nc", data, format="NETCDF3_64BIT", unlimited_dims=["time"])
    write_netcdf(folder / "plain.nc", data)
    write_hdf5(folder / "a.h5", as_channels(data, INTERLEAVED))
    needed |= dict.fromkeys(["3.nc", "plain.nc", "a.h5"], plain_bytes)

    chunks = (7, 3, *SHAPE)
    encoding = {name: {"chunksizes": chunks, "fletcher32": True} for name in data}
    write_netcdf(folder / "4.nc", data, encoding=encoding, unlimited_dims=["time"])
    with h5py.File(folder / "4.nc") as file:
        needed["4.nc"] = by_variable({v: file[v].id.get_storage_size() for v in data}.get)

    write_zarr(
        folder / "a.zarr", data, encoding={v: {"chunks": chunks} for v in data}, zarr_format=2
    )
    needed["a.zarr"] = by_variable(lambda name: folder_bytes(folder / "a.zarr" / name))
    sharded = {"chunks": (1, 1, *SHAPE), "shards": (8, 3, *SHAPE), "compressors": None}
    write_zarr(folder / "sharded.zarr", data, encoding=dict.fromkeys(data, sharded))
    needed["sharded.zarr"] = plain_bytes
    write_zip(folder / "a.zip", {"a.nc": (folder / "plain.nc").read_bytes()})
    needed["a.zip"] = lambda _: (folder / "a.zip").stat().st_size
    return folder, data, needed


@pytest.fixture
def web(archive, monkeypatch):
    monkeypatch.setattr(url, "_PAUSES", (0.001,) * 4)
    url._client.cache_clear()
    with web_server(archive[0]) as server:
        yield server


def build_counting(site, web, name, needed, **settings):
    """Build, and hold the server's count against what is needed and what the build reports."""
    site.configure(source=f"{web.address}/{name}", **settings)
    reported = sum(stage.source_bytes_read for stage in site.build().values())
    sent = sum(web.sent)
    assert needed * 0.99 <= reported <= sent <= 1.2 * needed
    assert not list(site.home.glob(".tmp-*"))
    return sent - reported


FORMATS = ["a.grib", "3.nc", "plain.nc", "4.nc", "a.h5", "a.zarr", "sharded.zarr"]


@pytest.mark.parametrize("name", FORMATS)
def test_channels_in_any_order(site, web, archive, name):
    _, data, needed = archive
    channels = ["t_850", "z_300", "t_300", "z_850"]
    uncounted = build_counting(site, web, name, needed[name](channels), channels=channels)
    assert uncounted < (20_000 if "zarr" in name else 100)  # Metadata, and one byte for a status.
    assert_holds(site.open(), as_channels(data, channels))


@pytest.mark.parametrize("name", ["a.grib", "3.nc", "4.nc", "a.zarr"])
def test_derived_and_regridded_channels(site, web, archive, name):
    needed = archive[2]
    settings = {"channels": ["z_300", "depth"], "derive": {"depth": "z_300 - z_850"}, "regrid": 30}
    build_counting(site, web, name, needed[name](["z_300", "z_850"]), **settings)
    local = Site(site.root / "local").built(source=str(archive[0] / name), **settings)
    np.testing.assert_array_equal(site.open().to_xarray(), local.to_xarray())


@pytest.mark.parametrize("name", ["3.nc", "plain.nc"])
def test_a_region_takes_only_its_rows(site, web, archive, name):
    region = {"lat": [0, 60], "lon": [300, 40]}
    needed = plain_bytes(INTERLEAVED) * 25 / SHAPE[0]
    build_counting(site, web, name, needed, channels=INTERLEAVED, region=region)
    expected = as_channels(archive[1], INTERLEAVED).sel(lat=slice(60, 0))
    np.testing.assert_array_equal(site.open().to_xarray(), expected[..., np.r_[120:144, :17]])


@pytest.mark.parametrize("name", ["4.nc", "a.zarr", "a.zip"])
def test_without_stamps_the_bytes_that_are_hashed_are_those_that_are_read(site, web, archive, name):
    web.stamps = lambda _: {}
    build_counting(site, web, name, archive[2][name](INTERLEAVED), channels=INTERLEAVED)
    assert_holds(site.open(), as_channels(archive[1], INTERLEAVED))


@pytest.mark.parametrize("name", ["a.grib", "4.nc", "a.zarr"])
def test_a_server_without_ranges_sends_each_file_once(site, web, archive, name):
    """The first question about a file shows that, and its reply is dropped."""
    web.plain = True
    assert not url.Url(f"{web.address}/a.zarr/.zgroup").sends_ranges()
    build_counting(site, web, name, archive[2][name](INTERLEAVED), channels=INTERLEAVED)
    assert_holds(site.open(), as_channels(archive[1], INTERLEAVED))


def test_processes_share_what_they_fetch(site, web, archive, monkeypatch):
    monkeypatch.setattr(pending_shards, "BYTES_WORTH_PROCESSES", 0)
    needed = archive[2]["4.nc"](INTERLEAVED)
    build_counting(site, web, "4.nc", needed, channels=INTERLEAVED, executor={"workers": 2})
    assert_holds(site.open(), as_channels(archive[1], INTERLEAVED))


@pytest.mark.parametrize("name", ["4.nc", "a.zarr"])
def test_with_no_room_to_keep_them_the_values_are_the_same(site, web, archive, monkeypatch, name):
    monkeypatch.setattr(context, "_LEAST_RECENT_BYTES", 1)
    monkeypatch.setattr(context.Workers, "budget", 1)
    ds = site.built(source=f"{web.address}/{name}", channels=INTERLEAVED)
    assert_holds(ds, as_channels(archive[1], INTERLEAVED))
    assert sum(web.sent) > 1.2 * archive[2][name](INTERLEAVED)


@pytest.mark.parametrize("name", ["a.grib", "3.nc", "plain.nc", "a.zarr", "sharded.zarr"])
def test_requests_overlap_with_a_single_worker(site, web, name):
    waiting, most_waiting = set(), [0]

    def answer_late(_):
        waiting.add(threading.get_ident())
        most_waiting[0] = max(most_waiting[0], len(waiting))
        time.sleep(0.01)
        waiting.discard(threading.get_ident())

    site.configure(
        source=f"{web.address}/{name}", channels=["z_500", "t_500"], executor={"workers": 1}
    )
    stages = build.build_in_stages(build.BuildRequest(site.project, "era5"))
    next(stages)
    web.answers = answer_late
    list(stages)
    assert most_waiting[0] >= 3


def test_a_file_that_is_replaced_between_two_fetches(site, tmp_path, archive, monkeypatch):
    monkeypatch.setattr(build, "_PAUSES", (0,))
    path = tmp_path / "served" / "a.nc"
    old, new = weather(steps=30, shape=(37, 72)), weather(steps=30, shape=(37, 72), seed=1)
    write_netcdf(path, old)
    write_netcdf(tmp_path / "new.nc", new)

    def replace_once(request):
        first, _, last = request.headers.get("Range", "=0-0").partition("=")[2].partition("-")
        if int(last) - int(first) > 50_000 and int(first) > path.stat().st_size * 0.8:
            web.answers = lambda _: None
            shutil.move(tmp_path / "new.nc", path)

    with web_server(path.parent) as web:
        web.answers = replace_once
        assert_holds(site.built(source=f"{web.address}/a.nc", executor={"workers": 1}), new)


def test_gc_removes_what_a_killed_build_has_fetched(site, web):
    site.configure(source=f"{web.address}/a.zip")
    web.stamps = lambda _: {}
    stages = build.build_in_stages(build.BuildRequest(site.project, "era5"))
    next(stages)
    assert folder_bytes(site.home) > 100_000
    site.gc(0, dry_run=False)
    assert folder_bytes(site.home) < 100_000
    assert [name for name, _ in stages][-1] == "dataset"


@pytest.mark.parametrize("version", [2, 3])
def test_a_server_that_denies_absent_keys(site, tmp_path, version):
    """As S3 and CloudFront do without the right to list. Each request must carry the signature."""
    truth = weather(steps=12)
    truth[4:6, 1] = np.nan  # Its chunk is not written.
    encoding = {name: {"chunks": (2, 5, 8)} for name in "abc"}
    folder = tmp_path / "served"
    write_zarr(
        folder / "s", truth, encoding=encoding, zarr_format=version, write_empty_chunks=False
    )

    def refuses(target):
        path, _, query = target.partition("?")
        return None if query == "Signature=abc" and (folder / path[1:]).is_file() else 403

    with web_server(folder) as web:
        web.refuses = refuses
        site.configure(source=f"{web.address}/s?Signature=abc")
        assert any("denies some chunks" in warning for warning in site.warnings())
        assert_holds(site.open(), truth)
        web.refuses = lambda target: 403 if target.startswith("/s/b/") else refuses(target)
        with pytest.raises(WxError, match="cannot be read .the server answers 403"):
            site.build()


@pytest.mark.parametrize("path", ["catalog", "catalog/datasets/era5"])
def test_a_signed_catalog_as_a_source(site, tmp_path, path):
    Site(tmp_path / "served").built(truth := weather(steps=4))
    with web_server(tmp_path / "served") as web:
        web.refuses = lambda target: None if target.endswith("?sig=abc") else 403
        assert_holds(site.built(source=f"{web.address}/{path}?sig=abc"), truth)
