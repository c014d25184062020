"""The examples for ARCO-ERA5 and WeatherBench 2, built from imitations behind Google's API."""

import shutil
from collections import Counter
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest
import xarray as xr
from archives import ROOT, band_areas
from hypothesis import given
from hypothesis import strategies as st
from public_stores import ARCO, write_arco, write_weatherbench2
from remotes import web_server

from wx_assets.config.project import LoadedProject
from wx_assets.init.inspection import init_project
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_assets.sources.stores.chunk_statuses import _numbers_starting_with
from wx_catalog.storage import url
from wx_training import open_dataset

pytestmark = pytest.mark.integration


@pytest.fixture
def google(tmp_path, monkeypatch):
    with web_server(tmp_path / "buckets") as server:
        server.folder = tmp_path / "buckets"
        server.page_size = 1000
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.address)
        url._client.cache_clear()
        yield server
    url._client.cache_clear()


def build_example(name, folder, changes=()):
    shutil.copy(ROOT / "examples" / f"{name}.yaml", folder)
    path = folder / f"{name}.yaml"
    for old, new in changes:
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
    result = build_dataset(BuildRequest(LoadedProject.load(path), name))
    return result.summary(), open_dataset(folder / "catalog", name)


def downloads(server):
    """How often each chunk of a variable was downloaded, by its last two names."""
    paths = [unquote(urlsplit(path).path) for path in server.asked if "alt=media" in path]
    return Counter(tuple(path.split("/")[-2:]) for path in paths if path.endswith(".0"))


def global_means(fields, lat):
    return np.average(np.asarray(fields, float).mean(-1), axis=-1, weights=band_areas(lat.values))


def test_the_arco_example(tmp_path, google):
    store = write_arco(google.folder, "2019-12-31T12", "2020-01-08T12")
    summary, ds = build_example("arco_era5", tmp_path)
    assert summary["warnings"] == []

    hourly = xr.open_zarr(store, chunks=None).sel(time=slice("2019-12-31T19", "2020-01-07T18"))
    sampled = hourly.isel(time=slice(5, None, 6))
    expected = {
        "t2m": sampled["2m_temperature"],
        "z_500": sampled["geopotential"].sel(level=500),
        "t_850": sampled["temperature"].sel(level=850),
        "tp": hourly["total_precipitation"].coarsen(time=6).sum(),
    }
    found = ds.to_xarray()
    assert found.shape == (28, 9, 121, 240)
    np.testing.assert_array_equal(found.time, sampled.time)
    for channel, fields in expected.items():
        means = global_means(found.sel(channel=channel), found.lat)
        np.testing.assert_allclose(means, global_means(fields, hourly.latitude), rtol=1e-5)
    assert np.isfinite(ds.static["land_sea_mask"]).all()

    chunks = downloads(google)
    assert set(chunks.values()) == {1}
    assert Counter(name for name, _ in chunks)["temperature"] == 28
    assert summary["source_bytes_read"] == sum((store / a / b).stat().st_size for a, b in chunks)
    assert len(google.asked) < len(chunks) + 150  # For metadata, coordinates and listings.
    # Each listing of an array is for at most 1,000 hours.
    prefixes = [parse_qs(urlsplit(path).query).get("prefix", [""])[0] for path in google.asked]
    prefixes.remove(f"{ARCO.partition('/')[2]}/datasets/")  # Only to see if it is a wx catalog.
    in_arrays = {prefix.split("/")[3] for prefix in prefixes if prefix.count("/") == 3}
    assert in_arrays == {"1051", "1052"}


def test_the_weatherbench2_example(tmp_path, google):
    store = write_weatherbench2(google.folder, "2018-11-01", "2020-02-01")
    shorter = [("[2010, 2020]", "[2018-12, 2020-01]")]
    summary, ds = build_example("weatherbench2", tmp_path, shorter)
    assert summary["warnings"] == []

    truth = xr.open_zarr(store, chunks=None).sel(time=slice("2018-12", "2020-01"))
    truth = truth.isel(latitude=slice(None, None, -1)).transpose(..., "latitude", "longitude")
    aloft = [truth[v].sel(level=p) for v in ("geopotential", "temperature") for p in (500, 850)]
    fields = [truth["2m_temperature"], truth["mean_sea_level_pressure"], *aloft]
    assert list(ds.channels) == ["t2m", "msl", "z_500", "z_850", "t_500", "t_850"]
    np.testing.assert_array_equal(ds.to_xarray(), np.stack(fields, axis=1))
    np.testing.assert_array_equal(ds.lat, truth.latitude)
    np.testing.assert_array_equal(ds.static["land_sea_mask"], truth["land_sea_mask"])

    chunks = downloads(google)
    assert set(chunks.values()) == {1}
    assert not [path for path in google.asked if "precipitation" in path or "soil_type" in path]


def test_init_on_all_of_arco_asks_for_little(tmp_path, google):
    write_arco(google.folder, "2020-01-01T00", "2020-01-01T00", variables=273)
    report = init_project(f"gs://{ARCO}", tmp_path / "wx.yaml", None)
    assert len(report["variables"]) == 273
    assert [time[:10] for time in report["period"]] == ["1940-01-01", "2026-05-26"]
    assert len(google.asked) < 100


@given(st.integers(0, 300), st.integers(1, 3000))
def test_how_many_chunks_a_listing_gives(start, count):
    expected = sum(str(number).startswith(str(start)) for number in range(count))
    assert _numbers_starting_with(str(start), count) == expected
