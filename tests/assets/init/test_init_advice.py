"""What `wx init` proposes for archives that mix grids, steps and units, or are large."""

import numpy as np
import pytest
from archives import weather, write_netcdf
from point_archives import point_weather, write_points
from writers import write_zarr

from wx_assets.init import compactness, survey
from wx_assets.init.inspection import init_project


@pytest.fixture
def init(site):
    def run():
        site.config.unlink()
        return init_project(str(site.data), site.config, "era5")

    return run


@pytest.mark.parametrize(("shape", "target"), [((5, 8), 45), ((5, 6), dict)])
def test_it_offers_a_regrid_that_joins_the_grids(site, init, shape, target):
    write_netcdf(site.data / "air.nc", weather(steps=4, channels="ab", shape=shape))
    write_netcdf(site.data / "sea.nc", weather(steps=4, channels="c", shape=(7, 12)))
    report = init()
    assert target in (report["offers"]["regrid"], type(report["offers"]["regrid"]))
    assert "`regrid`" in report["warnings"][0]
    text = site.config.read_text().replace("# regrid", "regrid").replace("[a, b]", "[a, b, c]")
    site.config.write_text(text)
    assert site.built().to_xarray().shape == (4, 3, *shape)


@pytest.mark.parametrize(("start", "first_step"), [("2001-01-01", 0), ("2001-01-01T12", 2)])
def test_a_daily_field_is_held(site, init, start, first_step):
    air, sea = weather(steps=16, channels="ab"), weather(start, 4, channels="c", freq="24h")
    write_netcdf(site.data / "air.nc", air)
    write_netcdf(site.data / "sea.nc", sea)
    settings = init()["settings"]
    assert settings["hold"] == {"c": "24h"}
    assert not {"step", "period"} & settings.keys()
    held = sea.reindex(time=air.time[first_step:], method="ffill")
    np.testing.assert_array_equal(site.built().to_xarray()[:, 2:], held)


def test_units_that_differ_are_converted_to_the_commonest(site, init):
    truth = weather(steps=10, channels="a")
    write_netcdf(site.data / "a.nc", truth[:3] - 273.15, units="degC")
    write_netcdf(site.data / "b.nc", truth[3:], units="K")
    assert init()["settings"]["convert"] == {"a": "K"}
    np.testing.assert_allclose(site.built().to_xarray(), truth, atol=1e-4)


def test_it_works_on_points(site, init):
    truth = point_weather(steps=4)
    write_points(site.data / "a.nc", truth)
    report = init()
    assert report["grid"].startswith("60 points")
    assert report["store_bytes"] == truth.nbytes
    np.testing.assert_array_equal(site.built().to_xarray(), truth)


@pytest.mark.parametrize(("write", "name"), [(write_netcdf, "a.nc"), (write_zarr, "a.zarr")])
@pytest.mark.parametrize("was_packed", [True, False])
def test_compact_is_suggested_where_it_pays(site, init, monkeypatch, write, name, was_packed):
    monkeypatch.setattr(compactness, "_SMALLEST_STORE", 0)
    data = weather(steps=2, shape=(40, 80)) - 100
    write(site.data / name, (data * 8).round() / 8 if was_packed else data)
    assert ("compact_saving" in init()) == was_packed
    assert ("# encoding: compact" in site.config.read_text()) == was_packed


def test_a_long_time_axis_is_reported_as_if_all_of_it_had_been_tried(site, init, monkeypatch):
    write_zarr(site.data / "a.zarr", weather(steps=400, shape=(2, 3)).drop_isel(time=[4, 300]))
    whole = init()
    monkeypatch.setattr(survey, "_STEPS_TRIED", 20)
    assert init() == whole
    assert whole["gap_count"] == 2
