"""Regridding beside CDO's, which finds its own cells on regular and Gaussian grids."""

import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr
from sample_grids import GLOBAL, REGIONAL, noise, regridded, smooth

from wx_catalog.grids.gaussian import classic_row_lengths
from wx_catalog.grids.named import named_grid

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO: apt-get install cdo"),
]


def lonlat(rows, columns, north, west, step):
    axes = f"xfirst={west}\nxinc={step}\nyfirst={north}\nyinc={-step}\n"
    return f"gridtype=lonlat\nxsize={columns}\nysize={rows}\n{axes}"


def listed(values):
    return " ".join(map(repr, np.ravel(values).tolist()))


def gaussian_lat(number):
    return np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(2 * number)[0]))[::-1]


def unstructured(lat, lon, corner_lat, corner_lon):
    return (
        f"gridtype=unstructured\ngridsize={lat.size}\nnvertex={corner_lat.shape[1]}\n"
        f"xvals={listed(lon)}\nyvals={listed(lat)}\n"
        f"xbounds={listed(corner_lon)}\nybounds={listed(corner_lat)}\n"
    )


def reduced(lengths):
    """CDO 2.1 finds no corners for a reduced grid, so it gets those of the grid's definition."""
    rows = gaussian_lat(len(lengths) // 2)
    edges = np.array([90, *(rows[1:] + rows[:-1]) / 2, -90])
    lat, north, south = (np.repeat(each, lengths) for each in (rows, edges[:-1], edges[1:]))
    lon = np.concatenate([np.arange(length) * 360 / length for length in lengths])
    corner_lon = lon[:, None] + np.outer(180 / np.repeat(lengths, lengths), [-1, 1, 1, -1])
    return unstructured(lat, lon, np.transpose([south, south, north, north]), corner_lon)


def by_corners(grid):
    corners = grid.cells.corners(np.arange(grid.lat.size))
    return unstructured(grid.lat, grid.lon, corners[..., 0], corners[..., 1])


def curvilinear(grid):
    rows, columns = grid.shape
    return (
        f"gridtype=curvilinear\ngridsize={rows * columns}\nxsize={columns}\nysize={rows}\n"
        f"xvals={listed(grid.lon)}\nyvals={listed(grid.lat)}\n"
    )


OCTAHEDRAL = [20 + 4 * min(row, 31 - row) for row in range(32)]
CASES = {
    "2.5": (named_grid(2.5), lonlat(73, 144, 90, 0, 2.5)),
    "6": (GLOBAL["regular"], lonlat(31, 60, 90, 0, 6)),
    "5.625": (GLOBAL["no poles"], lonlat(32, 64, 87.1875, 0, 5.625)),
    "F16": (
        GLOBAL["gaussian"],
        "gridtype=gaussian\nxsize=64\nysize=32\nxfirst=0\nxinc=5.625\n"
        f"yvals={listed(gaussian_lat(16))}\n",
    ),
    "O16": (GLOBAL["octahedral"], reduced(OCTAHEDRAL)),
    "N32": (named_grid("N32"), reduced(classic_row_lengths(32).tolist())),
    "Europe": (REGIONAL["over Greenwich"], lonlat(21, 36, 70, -30, 2)),
    "mesh": (GLOBAL["unstructured"], by_corners(GLOBAL["unstructured"])),
    "arctic cells": (REGIONAL["over the pole"], by_corners(REGIONAL["over the pole"])),
    "rotated": (REGIONAL["rotated"], curvilinear(REGIONAL["rotated"])),
}


def both(folder, operator, method, source, target, make_field=noise, min_valid=0.0):
    """What wx gives and what CDO gives, flattened."""
    (folder / "source").write_text(CASES[source][1])
    (folder / "target").write_text(CASES[target][1])
    field = make_field(CASES[source][0]).astype(np.float32)
    values = xr.DataArray(field.astype(float).ravel(), dims="cell", name="field")
    values.to_netcdf(folder / "field.nc")
    steps = [f"-{operator},target", "-setgrid,source", "field.nc"]
    command = ["cdo", "-s", "outputf,%.12g,1", *steps]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    theirs = np.array(done.stdout.split(), float)
    theirs[np.abs(theirs) > 1e30] = np.nan
    return regridded(field, CASES[source][0], CASES[target][0], method, min_valid).ravel(), theirs


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("2.5", "6"),
        ("2.5", "5.625"),
        ("6", "2.5"),
        ("2.5", "F16"),
        ("2.5", "O16"),
        ("F16", "N32"),
        ("N32", "6"),
        ("N32", "O16"),
        ("O16", "F16"),
        ("Europe", "6"),
        ("Europe", "O16"),
    ],
)
def test_conservative_between_boxes_is_remapcon_to_float32_rounding(tmp_path, source, target):
    ours, theirs = both(tmp_path, "remapcon", "conservative", source, target)
    np.testing.assert_allclose(ours, theirs, rtol=2**-23)


def test_missing_points_are_left_out_as_remapcon_leaves_them_out(tmp_path):
    def with_land(grid):
        return np.where(smooth(grid) > 2.3, np.nan, noise(grid))

    ours, theirs = both(tmp_path, "remapcon", "conservative", "2.5", "O16", with_land)
    assert 0.1 < np.isnan(theirs).mean() < 0.5
    np.testing.assert_allclose(ours, theirs, rtol=2**-23)


@pytest.mark.parametrize(
    ("source", "target", "kelvins"),
    [("mesh", "arctic cells", 1e-4), ("mesh", "6", 0.1), ("2.5", "mesh", 0.1)],
)
def test_conservative_with_polygons_is_remapcon_on_noise_of_20_k(tmp_path, source, target, kelvins):
    ours, theirs = both(tmp_path, "remapcon", "conservative", source, target)
    # CDO errs by a kelvin where a polygon meets a polar row of boxes, as sampling shows.
    lat = np.broadcast_to(CASES[target][0].mesh[0], CASES[target][0].shape).ravel()
    kept = np.abs(lat) < (85 if source == "2.5" else 91)
    np.testing.assert_allclose(ours[kept], theirs[kept], atol=kelvins, rtol=0)


@pytest.mark.parametrize(
    ("source", "target", "make_field", "tolerance"),
    [
        ("6", "2.5", noise, 1e-4),
        ("2.5", "O16", noise, 2e-3),  # The coordinates of O16 are rounded to float32.
        ("Europe", "2.5", noise, 1e-4),
        ("rotated", "2.5", smooth, 3e-4),  # CDO works in degrees, and wx on a tangent plane.
    ],
)
def test_bilinear_is_remapbil_within_the_source(tmp_path, source, target, make_field, tolerance):
    ours, theirs = both(tmp_path, "remapbil", "bilinear", source, target, make_field)
    differences = np.abs(ours - theirs)[~np.isnan(theirs)]
    assert len(differences) > 300
    # At one corner of the rotated grid CDO is 0.02 off the analytic field, which wx is not.
    assert (~(differences < tolerance)).sum() <= (source == "rotated")


@pytest.mark.parametrize(("source", "target"), [("N32", "mesh"), ("mesh", "O16"), ("F16", "mesh")])
def test_nearest_is_remapnn(tmp_path, source, target):
    ours, theirs = both(tmp_path, "remapnn", "nearest", source, target)
    assert (ours != theirs.astype(np.float32)).sum() <= 3  # Ties may go either way.
