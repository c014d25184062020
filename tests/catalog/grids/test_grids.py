"""Grids whose points are not on even rows and columns of latitude and longitude."""

import numpy as np
import pytest
import xarray as xr
from archives import Site, weather, write_netcdf
from scipy.spatial.transform import Rotation

from wx_catalog.grids.grid import make_grid
from wx_training import Stream

POLE = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}  # EURO-CORDEX.
RLAT, RLON = np.linspace(40, -20, 25), np.linspace(-28, 18, 24)


def _true_coordinates():
    lat, lon = np.deg2rad(np.meshgrid(RLAT, RLON, indexing="ij"))
    points = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    turn = Rotation.from_euler("yz", [39.25 - 90, 18], degrees=True)  # 0, 0 is 50.75 N, 18 E.
    x, y, z = turn.apply(points.reshape(-1, 3)).T.reshape(3, *lat.shape)
    return np.rad2deg(np.arcsin(z)), np.rad2deg(np.arctan2(y, x))


@pytest.fixture
def rotated():
    data = (
        weather(shape=(25, 24)).rename(lat="rlat", lon="rlon").assign_coords(rlat=RLAT, rlon=RLON)
    )
    data.rlat.attrs["standard_name"], data.rlon.attrs["standard_name"] = (
        "grid_latitude",
        "grid_longitude",
    )
    data += 3 * data.rlat.astype("f4")
    return data


def _with_points(data):
    lat, lon = _true_coordinates()
    return data.assign_coords(lat=(("rlat", "rlon"), lat), lon=(("rlat", "rlon"), lon % 360))


def test_a_rotated_grid_has_true_coordinates_and_honest_statistics(site, rotated):
    dataset = rotated.to_dataset("channel")
    dataset = dataset.assign(
        {name: dataset[name].assign_attrs(grid_mapping="pole") for name in "abc"}
    )
    ds = site.built(dataset.assign(pole=((), 0, POLE)))
    np.testing.assert_allclose([ds.lat, ds.lon], _true_coordinates(), atol=1e-4)
    weights = np.cos(np.deg2rad(rotated.rlat))
    np.testing.assert_allclose(ds.area_weights[:, 7], weights / weights.mean(), rtol=2e-3)
    area = rotated.astype("f8").weighted(xr.DataArray(ds.area_weights, dims=("rlat", "rlon")))
    changes = rotated.astype("f8").diff("time").weighted(area.weights)
    for found, truth in (("mean", area.mean), ("std", area.std), ("diff_std", changes.std)):
        np.testing.assert_allclose(ds.stats[found].squeeze(), truth(("time", "rlat", "rlon")), 1e-6)
    plain = xr.open_zarr(ds.store_path, chunks=None).fields
    assert plain.dims == ds.to_xarray().dims == ("time", "channel", "y", "x")
    np.testing.assert_array_equal(plain, rotated)
    np.testing.assert_array_equal(plain.lat, ds.lat)


def test_a_curvilinear_grid_gives_one_store_in_any_orientation(site, tmp_path, rotated):
    data = _with_points(rotated)
    turned = data[:, :, ::-1, ::-1].transpose("time", "channel", "rlon", "rlat")
    assert site.built(data).version == Site(tmp_path / "other").built(turned).version


def test_a_curvilinear_grid_is_cut_coarsened_and_streamed(site, rotated):
    write_netcdf(site.data / "f.nc", _with_points(rotated))
    lat, lon = _true_coordinates()
    rows, columns = ((lat >= 45) & (lat <= 60) & (np.abs(lon) <= 10)).nonzero()
    box = np.s_[..., rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    region = {"lat": [45, 60], "lon": [-10, 10]}
    options = {"batch_size": 1, "shuffle": False, "normalize": False, "backend": "numpy"}
    with Stream(site.built(), region=region, forcings=["sin_day"], **options) as stream:
        batch = next(stream)
    np.testing.assert_array_equal(batch.inputs[0, 0], rotated.values[0][box])
    np.testing.assert_allclose(batch.forcings[0, 0, 0], np.sin(np.deg2rad(lon[box])), atol=1e-5)
    np.testing.assert_array_equal(site.built(region=region).to_xarray(), rotated.values[box])
    coarse = site.built(coarsen=2)
    means = rotated.coarsen(rlat=2, rlon=2, boundary="trim").mean()
    np.testing.assert_allclose(coarse.to_xarray(), means, atol=0.2)


def test_gaussian_rows_weigh_as_their_quadrature_does():
    sines, weights = np.polynomial.legendre.leggauss(64)
    grid = make_grid(np.rad2deg(np.arcsin(sines))[::-1], np.arange(128) * 360 / 128)
    np.testing.assert_allclose(grid.weights[:, 0], 32 * weights, atol=2e-3)


def test_uneven_columns_weigh_by_their_width():
    grid = make_grid(np.array([0.0]), np.array([0.0, 1, 2, 5, 8]))
    np.testing.assert_allclose(grid.areas[0], np.array([1, 1, 2, 3, 3]) / 2)
