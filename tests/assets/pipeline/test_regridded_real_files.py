"""Real files on point grids, regridded, beside what NumPy or CDO makes of xarray's values."""

import shutil
import subprocess

import meshes
import numpy as np
import pytest
import xarray as xr
import zarr
from point_archives import point_weather
from sample_grids import vectors
from scipy.spatial import KDTree
from scipy.special import roots_legendre

TO_10 = {"to": 10, "poles": False}


def grib_field(path, name):
    """The values (time, point), latitudes and longitudes."""
    truth = xr.load_dataset(path, engine="cfgrib", indexpath="", decode_timedelta=True)
    return np.atleast_2d(truth[name]), truth.latitude.values, truth.longitude.values


def nearest(lat, lon, target_lat, target_lon, k=1):
    """The indices of the `k` points nearest to each of the targets."""
    tree = KDTree(np.stack(vectors(lat, lon), -1))
    return tree.query(np.stack(vectors(target_lat, target_lon), -1), k)[1]


def overlaps(starts, ends, centres):
    """The two ends (target, source) of what intervals share with the 10° around `centres`."""
    return np.clip([starts[None], ends[None]], centres[:, None] - 5, centres[:, None] + 5)


def box_means(values, lat, lon, number, row_length, ds):
    """The means over the 10° cells of `ds`, from the definition of a reduced Gaussian grid."""
    rows = np.rad2deg(np.arcsin(roots_legendre(2 * number)[0]))
    edges = np.array([-90, *(rows[1:] + rows[:-1]) / 2, 90])
    row = edges.searchsorted(lat) - 1
    south, north = overlaps(edges[row], edges[row + 1], ds.lat)
    heights = np.sin(np.deg2rad(north)) - np.sin(np.deg2rad(south))
    half = 180 / row_length(row)
    widths = 0
    for turn in (-360, 0, 360):
        west, east = overlaps(lon + turn - half, lon + turn + half, ds.lon)
        widths = widths + east - west
    areas = heights @ widths.T
    means = np.array([heights * field @ widths.T for field in values]) / areas.clip(min=1e-30)
    whole = 10 * (np.sin(np.deg2rad(ds.lat + 5)) - np.sin(np.deg2rad(ds.lat - 5)))
    return np.where(areas >= whole[:, None] / 2, means, np.nan)


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("grids/n48_t_4steps.grib", "t"),
        ("grids/anemoi_n48.zarr", "t"),
        ("zoo/reduced_gaussian.grib", "u10"),
        ("grids/o1280_subarea_2t.grib", "t2m"),
    ],
)
def test_reduced_gaussian_files(site, real_data, name, variable):
    path = real_data / name
    settings = {"source": str(path)}
    if path.suffix == ".zarr":
        store = zarr.open_group(path, mode="r")
        values, lat, lon = store["data"][:, 9, 0], store["latitudes"][:], store["longitudes"][:]
        settings["channels"] = ["t_1000"]
    else:
        values, lat, lon = grib_field(path, variable)
    if "zoo" in name:
        np.testing.assert_array_equal(site.built(**settings).to_xarray()[:, 0], values)

    ds = site.built(regrid=TO_10, **settings)
    if "o1280" in name:
        expected = box_means(values, lat, lon, 1280, lambda row: 20 + 4 * (2559 - row), ds)
        assert np.isfinite(expected).sum() > 3
    else:
        expected = box_means(values, lat, lon, 48, lambda row: np.bincount(row)[row], ds)
    np.testing.assert_allclose(ds.to_xarray()[:, 0], expected, atol=5e-5)


def test_healpix(site, real_data):
    path = real_data / "grids/healpix_h8.grib2"
    values, lat, lon = grib_field(path, "t")
    ds = site.built(source=str(path), regrid="H4")
    [channel] = [name for name in ds.channels if name.startswith("t")]
    children = nearest(lat, lon, ds.lat, ds.lon, k=4)
    # Nearer the poles, a cell's four children are not always its nearest points.
    tropics = np.abs(ds.lat) < 35
    found = ds.to_xarray().sel(channel=channel).values
    np.testing.assert_allclose(found[:, tropics], values[:, children[tropics]].mean(-1), atol=0.02)
    np.testing.assert_allclose(found.mean(1), values.mean(1), atol=0.002)


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO: apt-get install cdo")
def test_icon(site, real_data):
    path = real_data / "grids/icon_triangles.nc"
    ds = site.built(source=str(path), channels=["u_850"], regrid=TO_10)
    axes = "xsize=36\nysize=18\nxfirst=0\nxinc=10\nyfirst=85\nyinc=-10\n"
    (site.root / "target").write_text(f"gridtype=lonlat\n{axes}")
    command = ["cdo", "-s", "outputf,%.9g,1", "-remapcon,target", "-sellevel,85000", "-selname,u"]
    theirs = subprocess.check_output([*command, path], cwd=site.root, text=True).split()
    np.testing.assert_allclose(ds.to_xarray().values.ravel(), np.array(theirs, float), atol=0.02)


def test_mpas(site, real_data):
    """Its cells are Voronoi cells, so a target's mean is that of the nearest values within it."""
    path = real_data / "grids/mpas_qu1920_mesh.nc"
    theta = point_weather(steps=4, channels="a", points=162)[:, 0].values
    output = xr.Dataset(
        {"theta": (("time", "nCells"), theta)}, {"time": point_weather(steps=4).time}
    )
    meshes.mpas_output(output).to_netcdf(site.data / "history.nc")
    ds = site.built(source={"path": "data", "grid": str(path)}, regrid={"to": 30, "poles": False})

    mesh = xr.load_dataset(path)
    offsets = np.arange(-14.75, 15, 0.5)
    lat = (ds.lat[:, None] + offsets)[:, :, None, None]
    lon = ds.lon[:, None] + offsets
    cells = nearest(np.degrees(mesh.latCell.values), np.degrees(mesh.lonCell.values), lat, lon)
    weights = np.broadcast_to(np.cos(np.deg2rad(lat)), cells.shape)
    expected = np.average(theta[0][cells], axis=(1, 3), weights=weights)
    np.testing.assert_allclose(ds.to_xarray()[0, 0], expected, atol=0.02)
