"""Winds along a rotated grid point east and north after `regrid`, or are refused."""

import json

import numpy as np
import pytest
import xarray as xr
import zarr
from archives import Site, weather, write_netcdf
from writers import write_anemoi

from wx_training import WxError

WIND = {"u": 3, "v": 4}


@pytest.fixture
def rotated():
    """A uniform wind from the south-west, along the axes of a grid with a rotated pole."""
    pyproj = pytest.importorskip("pyproj")
    pole = {"grid_north_pole_latitude": 35.0, "grid_north_pole_longitude": -170.0}
    crs = pyproj.CRS.from_cf({"grid_mapping_name": "rotated_latitude_longitude", **pole})
    to_earth = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True).transform
    x, y = np.meshgrid(np.linspace(-20, 20, 41), np.linspace(-15, 15, 31))
    lon, lat = to_earth(x, y)
    azimuth, _, _ = pyproj.Geod(a=6371e3, f=0).inv(lon, lat, *to_earth(x + 1e-4, y))
    angle = np.deg2rad(90 - azimuth)
    east, north = WIND.values()
    along = {"u": east * np.cos(angle) + north * np.sin(angle)}
    along["v"] = north * np.cos(angle) - east * np.sin(angle)
    variables = {}
    for name, axis in (("u", "x"), ("v", "y")):
        attrs = {"standard_name": f"{axis}_wind", "units": "m s-1"}
        variables[name] = (("time", "y", "x"), np.stack([along[name]] * 4).astype("f4"), attrs)
    coords = {"lat": (("y", "x"), lat), "lon": (("y", "x"), lon), "time": weather(steps=4).time}
    return xr.Dataset(variables, coords)


def assert_is_the_uniform_wind(ds):
    for name in ds.channels:
        found = ds.to_xarray().sel(channel=name).values
        assert np.isfinite(found).sum() > 100
        np.testing.assert_allclose(found[np.isfinite(found)], WIND[name[0]], atol=2e-3)


def test_marked_winds_are_turned_and_need_their_other_component(site, rotated):
    assert np.ptp(rotated.u.values) > 3
    write_netcdf(site.data / "all.nc", rotated)
    for channels in (["u", "v"], ["v"]):
        assert_is_the_uniform_wind(site.built(regrid=5, channels=channels))
    write_netcdf(site.data / "all.nc", rotated[["v"]])
    with pytest.raises(WxError, match="all.nc: 'v' is a wind along the axes of its grid"):
        site.build()


@pytest.mark.parametrize("step", [1, -1])
def test_another_wx_dataset_keeps_the_mark_under_its_own_names(site, tmp_path, rotated, step):
    first = Site(tmp_path / "first")
    write_netcdf(first.data / "all.nc", rotated.assign_coords(x=range(41)).isel(x=np.s_[::step]))
    first.built(rename={"u": "u_low", "v": "v_low"})
    second = Site(tmp_path / "second")
    second.built(source=str(first.catalog), coarsen=2)
    for source in (first, second):
        ds = site.built(source=str(source.catalog), regrid=5, channels=["v_low"])
        assert_is_the_uniform_wind(ds)


def test_a_wx_dataset_whose_winds_were_turned_is_not_turned_again(site, tmp_path, rotated):
    first = Site(tmp_path / "first")
    write_netcdf(first.data / "all.nc", rotated)
    write_netcdf(first.root / "grid.nc", rotated.isel(x=np.s_[2:-2], y=np.s_[2:-2]))
    first.built(regrid={"to": {"file": "grid.nc"}, "method": "nearest"})
    assert_is_the_uniform_wind(site.built(source=str(first.catalog), regrid=5))

    [record] = first.folder.records.glob("*.json")
    older = {
        key: fact for key, fact in json.loads(record.read_text()).items() if key != "along_grid"
    }
    record.unlink()
    record.write_text(json.dumps(older))
    with pytest.raises(WxError, match="'u' is named like a wind"):
        site.build()


@pytest.mark.parametrize("layout", ["netcdf", "anemoi"])
def test_unmarked_winds_are_refused_until_a_setting_says_how_they_point(site, rotated, layout):
    if layout == "netcdf":
        write_netcdf(site.data / "all.nc", rotated.drop_attrs(), units="m s-1")
    else:
        winds = weather(steps=4, channels="uv", shape=(31, 41))
        winds[:] = np.stack([rotated.u, rotated.v], 1)
        write_anemoi(site.data / "s", winds, field_shape=[31, 41])
        for name, degrees in (("latitudes", rotated.lat), ("longitudes", rotated.lon)):
            zarr.open_array(site.data / "s" / name)[:] = degrees.values.ravel()
    with pytest.raises(WxError, match="'v' is named like a wind.*`unmarked_winds: along_grid`"):
        site.built(regrid=5, channels=["v"])
    regrid = {"to": 5, "unmarked_winds": "along_grid"}
    assert_is_the_uniform_wind(site.built(regrid=regrid, channels=["v"]))
    site.configure(regrid=regrid | {"unmarked_winds": "east_north"}, channels=["u"])
    assert not any("unmarked_winds" in line for line in site.warnings())
    assert np.nanmax(np.abs(site.open().to_xarray() - WIND["u"])) > 1


def test_the_setting_never_overrules_a_mark_and_a_static_wind_is_left_out(site, rotated):
    write_netcdf(site.data / "all.nc", rotated.assign(u_mean=rotated.u[0].drop_vars("time")))
    warnings = site.configure(regrid={"to": 5, "unmarked_winds": "east_north"}).warnings()
    assert any("`regrid.unmarked_winds` in wx.yaml matches none" in line for line in warnings)
    assert any("'u_mean' may point along the axes" in line for line in warnings)
    assert_is_the_uniform_wind(site.open())


def test_a_wind_whose_files_are_partly_on_the_target_is_turned_in_all(site, rotated):
    write_netcdf(site.data / "late.nc", rotated)
    early = weather("2000-12-31", steps=4, channels="uv", shape=(19, 36))
    early[:, 0], early[:, 1] = WIND.values()
    write_netcdf(site.data / "early.nc", early, units="m s-1")
    assert_is_the_uniform_wind(site.built(regrid={"file": "data/late.nc"}))
