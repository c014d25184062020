"""Small grids of every kind, a smooth field on them, and regridding in one call."""

from functools import cache

import numpy as np
from point_archives import scattered

from wx_catalog.grids.grid import PointGrid, make_grid
from wx_catalog.grids.named import named_grid
from wx_catalog.regridding import make_regridding


def vectors(lat, lon):
    lat, lon = np.broadcast_arrays(np.deg2rad(lat), np.deg2rad(lon))
    return np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)


def rotated(lat, lon, tilt=40, turn=0):
    """The curvilinear grid of two axes whose equator is tilted north, and then turned east."""
    x, y, z = vectors(np.asarray(lat)[:, None], np.asarray(lon)[None])
    cos, sin = np.cos(np.deg2rad(tilt)), np.sin(np.deg2rad(tilt))
    x, z = cos * x - sin * z, sin * x + cos * z
    east = (np.rad2deg(np.arctan2(y, x)) + turn + 180) % 360 - 180
    return make_grid(np.rad2deg(np.arctan2(z, np.hypot(x, y))), east)


def polar_stereographic(size=21, step=0.03):
    """A projected grid with the North Pole in its middle."""
    y, x = (np.mgrid[:size, :size] - (size - 1) / 2) * step
    return make_grid(90 - 2 * np.rad2deg(np.arctan(np.hypot(x, y))), np.rad2deg(np.arctan2(x, y)))


GLOBAL = {
    "regular": named_grid(6),
    "no poles": named_grid(5.625, poles=False),
    "gaussian": named_grid("F16"),
    "octahedral": named_grid("O16"),
    "healpix": named_grid("H16", order="nested"),
    "rotated globe": rotated(np.linspace(90, -90, 31), np.arange(60) * 6.0),
    "unstructured": PointGrid(*scattered(2000)),
}
REGIONAL = {
    "over Greenwich": make_grid(np.arange(70, 29, -2.0), np.arange(-30, 41, 2.0)),
    "over the date line": make_grid(np.arange(20, -31, -2.0), np.arange(150, 221, 2.0)),
    "rotated": rotated(np.arange(20, -21, -2.0), np.arange(-30, 31, 2.0), turn=175),
    "over the pole": polar_stereographic(),
}
GRIDS = GLOBAL | REGIONAL


def smooth(grid):
    """A field between 0.5 and 3.5, whose slope is at most 1.5 for each radian."""
    x, y, z = vectors(*grid.mesh)
    return 2 + x * y + 0.6 * z + 0.6 * x


def noise(grid, seed=0):
    return (280 + 20 * np.random.default_rng(seed).standard_normal(grid.shape)).astype(np.float32)


weights_of = cache(make_regridding)


def regridded(field, source, target, method="conservative", min_valid=0.5):
    weights = weights_of(source, target, method)
    needed = np.asarray(field, np.float32)[weights.source_rows][:, weights.source_columns]
    out = np.empty((1, 1, *target.shape), np.float32)
    weights.apply(needed[None, None], out, min_valid)
    return out[0, 0]
