"""Grids that give only x, y and a CF `grid_mapping`, against PROJ's own definitions."""

import sys

import numpy as np
import pyproj
import pytest
import xarray as xr
from archives import weather
from raw_fields import described

from wx_assets.sources.cf import projections
from wx_training import WxError

SPHERE = {"earth_radius": 6371229.0}
LAMBERT = SPHERE | {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": [30.0, 60.0],
    "longitude_of_central_meridian": 15.0,
    "latitude_of_projection_origin": 50.0,
}
LAMBERT_PROJ = "+proj=lcc +lat_1=30 +lat_2=60 +lon_0=15 +lat_0=50 +R=6371229"
# The attributes, the same for PROJ, and the units of x and y.
MAPPINGS = {
    "lambert": (LAMBERT, LAMBERT_PROJ, "m"),
    "km": (LAMBERT | {"false_easting": 400.0}, f"{LAMBERT_PROJ} +x_0=400000", "km"),
    "polar": (
        SPHERE
        | {
            "grid_mapping_name": "polar_stereographic",
            "straight_vertical_longitude_from_pole": -45.0,
            "latitude_of_projection_origin": 90.0,
            "standard_parallel": 70.0,
        },
        "+proj=stere +lat_0=90 +lat_ts=70 +lon_0=-45 +R=6371229",
        "km",
    ),
    "azimuthal": (
        SPHERE
        | {
            "grid_mapping_name": "lambert_azimuthal_equal_area",
            "longitude_of_projection_origin": 10.0,
            "latitude_of_projection_origin": 52.0,
        },
        "+proj=laea +lat_0=52 +lon_0=10 +R=6371229",
        "metres",
    ),
    "mercator": (
        SPHERE
        | {
            "grid_mapping_name": "mercator",
            "longitude_of_projection_origin": 100.0,
            "standard_parallel": 20.0,
        },
        "+proj=merc +lat_ts=20 +lon_0=100 +R=6371229",
        "m",
    ),
    "wkt": ({"crs_wkt": pyproj.CRS(27700).to_wkt()}, "EPSG:27700", "km"),
    "wkt with y first": ({"spatial_ref": pyproj.CRS(3035).to_wkt()}, "EPSG:3035", "m"),
    "proj4": ({"proj4": LAMBERT_PROJ}, LAMBERT_PROJ, "m"),
}
X, Y = np.arange(8) * 60e3 + 50e3, np.arange(5) * 70e3 + 100e3
TRUTH = weather(steps=3, channels="a")


def _dataset(attrs, units):
    scale = 1000 if units == "km" else 1
    dataset = TRUTH.rename(lat="north", lon="east").to_dataset("channel")
    for dim, axis, metres in (("east", "x", X), ("north", "y", Y)):
        about = {"standard_name": f"projection_{axis}_coordinate", "units": units}
        dataset.coords[dim] = (dim, metres / scale, about)
    return dataset.assign(a=dataset.a.assign_attrs(grid_mapping="crs"), crs=((), 0, attrs))


def _described(folder, dataset):
    dataset.to_netcdf(folder / "f.nc", format="NETCDF3_64BIT")
    return described(folder / "f.nc")


def _degrees(piece):
    return np.meshgrid(piece.lon, piece.lat) if piece.lat.ndim == 1 else [piece.lon, piece.lat]


@pytest.mark.parametrize("name", MAPPINGS)
def test_points_lie_where_proj_puts_them(tmp_path, name):
    attrs, definition, units = MAPPINGS[name]
    [piece] = _described(tmp_path, _dataset(attrs, units)).pieces
    truth = pyproj.Proj(definition)(*np.meshgrid(X, Y), inverse=True)
    np.testing.assert_allclose(_degrees(piece), truth, atol=1e-7)


@pytest.mark.parametrize("as_wkt", [False, True])
def test_a_rotated_pole_needs_no_standard_names(tmp_path, as_wkt):
    attrs = SPHERE | {"grid_mapping_name": "rotated_latitude_longitude"}
    attrs |= {"grid_north_pole_latitude": 40.0, "grid_north_pole_longitude": -170.0}
    crs = pyproj.CRS.from_cf(attrs)
    dataset = _dataset({"crs_wkt": crs.to_wkt()} if as_wkt else attrs, "m")
    dataset = dataset.rename(north="rlat", east="rlon").assign_coords(rlat=Y / 1e5, rlon=X / 1e5)
    [piece] = _described(tmp_path, dataset).pieces
    to_true = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True)
    truth = to_true.transform(*np.meshgrid(X / 1e5, Y / 1e5))
    np.testing.assert_allclose(_degrees(piece), truth, atol=1e-7)


def test_stations_may_be_projected(tmp_path):
    along = xr.DataArray(range(5), dims="station")
    [piece] = _described(tmp_path, _dataset(LAMBERT, "km").isel(north=along, east=along)).pieces
    truth = pyproj.Proj(LAMBERT_PROJ)(X[:5], Y, inverse=True)
    np.testing.assert_allclose([piece.lon, piece.lat], truth, atol=1e-7)


@pytest.mark.parametrize(
    ("attrs", "units", "cause"),
    [
        (LAMBERT, "", "have the units '', where its `grid_mapping` needs 'm' or 'km'"),
        ({"grid_mapping_name": "gnomish"}, "m", "defines no projection"),
        (SPHERE | {"grid_mapping_name": "lambert_conformal_conic"}, "m", "'standard_parallel'"),
        ({"proj4": "+proj=ortho +R=1000"}, "m", "off the Earth"),
    ],
)
def test_a_mapping_that_places_nothing_is_refused(tmp_path, attrs, units, cause):
    assert cause in _described(tmp_path, _dataset(attrs, units)).refused["a"]


def test_it_builds_once_the_extra_is_installed(site, monkeypatch):
    projections._reference_system.cache_clear()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pyproj", None)
        with pytest.raises(WxError, match="projected, which needs wx's extra 'projections'"):
            site.built(_dataset(LAMBERT, "km").transpose("time", "east", "north"))
    ds = site.built()
    np.testing.assert_array_equal(ds.to_xarray(), TRUTH[:, :, ::-1])
    lon, lat = pyproj.Proj(LAMBERT_PROJ)(*np.meshgrid(X, Y[::-1]), inverse=True)
    np.testing.assert_allclose([ds.lat, ds.lon], [lat, lon], atol=5e-5)
