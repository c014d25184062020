"""`regrid` in a build. The weights themselves are tested against CDO beside their code."""

import json

import numpy as np
import pytest
from archives import band_areas, weather, write_netcdf

from wx_assets.pipeline.status import status
from wx_assets.pipeline.store import computation, computed_channels
from wx_catalog.artifacts.provenance import record_of
from wx_training import WxError

TO_30 = {"to": 30, "poles": False}
FIELD = 4 * 18 * 36


def fine(start="2001-01-01", steps=20, rows=18, **options):
    """Fields on cell centres, whose cells nest in those of `TO_30`."""
    data = weather(start, steps, shape=(rows, 2 * rows), **options)
    step = 180 / rows
    lat = 90 - step * (np.arange(rows) + 0.5)
    return data.assign_coords(lat=lat, lon=(step * (np.arange(2 * rows) + 0.5) - 15) % 360)


def block_means(data, min_valid=0.5):
    """The area means of `fine` data over the cells of `TO_30`, leaving out missing points."""
    factor = len(data.lat) // 6
    areas = band_areas(data.lat.values)[:, None] * np.ones(data.shape)
    blocks = (*data.shape[:-2], 6, factor, 12, factor)

    def total(values):
        return values.reshape(blocks).sum((-3, -1))

    valid = total(areas * np.isfinite(data.values))
    means = total(areas * np.nan_to_num(data.values)) / np.maximum(valid, 1e-30)
    return np.where(valid / total(areas) >= min_valid, means, np.nan)


def test_sources_on_different_grids_join_and_the_message_offers_that(site):
    winds, sea = fine(channels="uv"), fine(channels=["sst"], rows=30)
    sea.values[np.random.default_rng(0).random(sea.shape) < 0.4] = np.nan  # It moves with time.
    write_netcdf(site.data / "winds.nc", winds)
    write_netcdf(site.data / "sea.nc", sea)
    with pytest.raises(WxError, match="set `regrid` in wx.yaml"):
        site.build()
    derive = {"wind": "hypot(u, v)", "mixed": "u - sst"}
    regrid = TO_30 | {"min_valid": 0.55}
    ds = site.built(regrid=regrid, channels=["u", "sst", "wind", "mixed"], derive=derive)
    u, sst = block_means(winds[:, 0]), block_means(sea[:, 0], 0.55)
    wind = block_means(np.hypot(winds[:, 0], winds[:, 1]))
    assert 0.1 < np.isnan(sst).mean() < 0.9
    np.testing.assert_allclose(ds.to_xarray(), np.stack([u, sst, wind, u - sst], 1), atol=1e-4)
    assert record_of(site.folder, ds.version)["recipes"]["u"] == "u, regridded (conservative)"


def test_a_channel_may_change_its_grid_but_not_be_given_on_two_at_once(site):
    early, late = fine(channels="a"), fine("2001-01-06", channels="a", rows=30)
    write_netcdf(site.data / "early.nc", early)
    write_netcdf(site.data / "late.nc", late)
    truth = np.concatenate([block_means(early), block_means(late)])
    np.testing.assert_allclose(site.built(regrid=TO_30).to_xarray(), truth, atol=1e-4)
    write_netcdf(site.data / "late.nc", fine("2001-01-05", channels="a", rows=30))
    with pytest.raises(WxError, match="given twice, and the copies are on different grids"):
        site.build()


def test_an_append_regrids_only_the_new_steps_and_gives_the_version_of_any_build(
    site, tmp_path, monkeypatch
):
    data = fine(steps=24)
    write_netcdf(site.data / "0.nc", data[:20])
    site.built(regrid="O8")
    write_netcdf(site.data / "1.nc", data[20:])
    appended = site.build()["zarr_store"]
    assert appended.source_bytes_read == 4 * 3 * FIELD
    assert len(list((site.home / "cache/weights").glob("*/*"))) == 1
    assert site.open().to_xarray().dims == ("time", "channel", "point")

    # Many small tasks, from one file whose chunks span them all.
    monkeypatch.setattr(computed_channels, "_TASK_BYTES", 15 * FIELD)
    monkeypatch.setattr(computation, "BLOCK_BYTES", 5 * FIELD)
    for path in site.data.iterdir():
        path.unlink()
    chunked = {name: {"chunksizes": (24, 9, 12), "zlib": True} for name in "abc"}
    write_netcdf(site.data / "all.nc", data, encoding=chunked)
    for workers in (1, 3):
        site.catalog.rename(tmp_path / f"before {workers}")
        anew = site.configure(regrid="O8", executor={"workers": workers}).build()["zarr_store"]
        assert anew.artifact.version == appended.artifact.version
        assert anew.source_bytes_read == 24 * 3 * FIELD


def test_sums_held_fields_and_converted_units_are_regridded(site):
    rain = fine(steps=25, freq="1h", channels=["tp"])
    sea = fine(steps=2, freq="24h", channels=["sst"], rows=30)
    write_netcdf(site.data / "rain.nc", rain, units="m")
    write_netcdf(site.data / "sea.nc", sea)
    settings = {"accumulate": {"tp": "1h"}, "hold": {"sst": "1d"}, "convert": {"tp": "km"}}
    values = site.built(regrid=TO_30, step="6h", channels=["tp", "sst"], **settings).to_xarray()
    sums = block_means(rain)[1:, 0].reshape(4, 6, 6, 12).sum(1)
    np.testing.assert_allclose(values[:, 0], sums / 1000, rtol=1e-6)
    np.testing.assert_allclose(values[:, 1], block_means(sea)[[0, 0, 0, 1], 0], rtol=1e-6)


def test_classes_and_directions_are_not_averaged(site):
    data = fine(channels=["kind", "from", "t"])
    random = np.random.default_rng(0)
    data[:, 0] = random.choice([1, 5, 9], data[:, 0].shape)
    data[:, 1] = random.choice([350, 10], data[:, 1].shape)
    source = data.to_dataset("channel")
    source["from"].attrs["units"] = "Degree true"
    source["soils"] = source.kind[0].drop_vars("time").assign_attrs(units="1")
    source["land"] = (source.soils > 1).astype("f4").assign_attrs(units="1")
    write_netcdf(site.data / "all.nc", source)
    averaged = site.built(regrid=TO_30).to_xarray().sel(channel="kind")
    assert len(np.unique(averaged)) > 3
    ds = site.built(regrid=TO_30, stats={"normalize": {"kind": "categorical"}})
    assert set(np.unique(ds.to_xarray().sel(channel="kind"))) == {1, 5, 9}
    assert set(np.unique(ds.to_xarray().sel(channel="from"))) == {10, 350}
    assert set(np.unique(ds.static["soils"])) == {1, 5, 9}
    np.testing.assert_allclose(ds.static["land"], block_means(source.land), atol=1e-6)
    ds = site.built(regrid=TO_30 | {"methods": {"land": "nearest", "t": "nearest"}})
    assert set(np.unique(ds.static["land"])) == {0, 1}
    assert np.isin(ds.to_xarray().sel(channel="t"), data[:, 2]).all()


def test_a_region_cuts_the_target_and_only_its_part_is_read(site):
    data = fine()
    height = data[0, 0].drop_vars(["time", "channel"])
    write_netcdf(site.data / "all.nc", data.to_dataset("channel").assign(height=height))
    settings = {"regrid": TO_30, "channels": ["x"], "derive": {"x": "a - height"}}
    region = {"lat": [10, 50], "lon": [-35, 35]}
    stage = site.configure(region=region, **settings).build()["zarr_store"]
    ds = site.open()
    assert (ds.lat.tolist(), ds.lon.tolist()) == ([45, 15], [-30, 0, 30])
    truth = block_means(data[:, 0] - height)[:, 1:3][..., [-1, 0, 1]]
    np.testing.assert_allclose(ds.to_xarray()[:, 0], truth, atol=1e-5)
    assert stage.source_bytes_read <= 20 * FIELD / 3

    one_row = site.built(region={"lat": [40, 50]}, **settings).to_xarray()[:, 0]
    np.testing.assert_allclose(one_row, block_means(data[:, 0] - height)[:, 1:2], atol=1e-5)

    write_netcdf(site.data / "all.nc", data[:, :, 3:9, [33, 34, 35, *range(6)]])
    regional = site.built(regrid=TO_30)
    assert (regional.lat.tolist(), regional.lon.tolist()) == ([45, 15], [-30, 0, 30])


def test_a_source_on_the_target_grid_is_merely_copied(site):
    plain = site.built(weather(shape=(7, 12)))
    assert site.built(regrid=30).version == plain.version


def test_the_grid_of_a_file_or_of_another_dataset(site):
    data = fine()
    write_netcdf(site.data / "all.nc", data)
    for rows in (7, 5):
        write_netcdf(site.root / "grid.nc", weather(shape=(rows, 8)))
        assert not status(site.configure(regrid={"file": "grid.nc"}).project, "era5")["up_to_date"]
        assert site.built().to_xarray().shape == (20, 3, rows, 8)
    by_file = site.open().version

    config = json.loads(site.configure(regrid={"to": {"dataset": "other"}}).config.read_text())
    config["datasets"]["other"] = config["datasets"]["era5"] | {"source": "grid.nc", "regrid": None}
    site.config.write_text(json.dumps(config))
    with pytest.raises(WxError, match="Run `wx build other` first"):
        site.build()
    assert site.command("build", "other").returncode == 0
    assert site.built().version == by_file


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"regrid": 30, "coarsen": 2}, "`regrid` and `coarsen`"),
        ({"regrid": {"to": "O8", "poles": False}}, "`poles` goes with"),
        ({"regrid": {"to": 30, "order": "nested"}}, "`order` goes with"),
        ({"regrid": "Q8"}, "`regrid.to` in wx.yaml gives no grid"),
        ({"regrid": {"file": "nothing.nc"}}, "nothing.nc"),
        ({"regrid": 30, "region": {"lat": [1, 2]}}, "The target of `regrid`"),
    ],
)
def test_a_target_that_cannot_be_had_is_refused(site, truth, settings, words):
    with pytest.raises(WxError, match=words):
        site.built(**settings)
