"""`draw_map`: one field on Matplotlib's axes, in degrees east and north, with coastlines."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from wx_catalog.grids.grid import CurvilinearGrid, Floats, Grid, PointGrid, RectilinearGrid
from wx_catalog.maps.coastline import coastline_between
from wx_catalog.maps.raster import NO_POINT, MapExtent, extent_around, nearest_points

_MOST_CELLS = 250_000  # Of a curvilinear grid, that are drawn one by one.
_FEWEST_CELLS = 30  # Fewer points than these are drawn as dots, like stations.

Drawn = tuple[ScalarMappable, MapExtent]


def draw_map(axes: Axes, grid: Grid, field: NDArray[Any], **colours: Any) -> ScalarMappable:
    """Draw a field, and return what `figure.colorbar` takes. Missing points are left blank.

    Args:
        axes: Plain axes. Afterwards their x is the longitude and their y the latitude.
        grid: Any kind of grid.
        field: One value for each point, in the grid's `shape` or `field_shape`.
        colours: Matplotlib's `cmap`, `vmin`, `vmax` or `norm`.
    """
    values = np.ma.masked_invalid(np.asarray(field, np.float64)).reshape(grid.shape)
    if isinstance(grid, RectilinearGrid):
        mappable, extent = _draw_boxes(axes, grid, values, colours)
    elif _has_no_cells(grid):
        mappable, extent = _draw_dots(axes, grid, values, colours)
    elif isinstance(grid, CurvilinearGrid) and _lies_flat(grid):
        mappable, extent = _draw_quadrilaterals(axes, grid, values, colours)
    else:
        mappable, extent = _draw_nearest(axes, grid, values, colours)
    _draw_frame(axes, extent)
    return mappable


def _has_no_cells(grid: Grid) -> bool:
    if isinstance(grid, PointGrid):
        return grid.are_stations or grid.lat.size < _FEWEST_CELLS
    return min(grid.shape) == 1


def _lies_flat(grid: Grid) -> bool:
    """Whether the cells stay small on a map, which those around a pole or along a fold do not."""
    lon = _unwrapped(grid.lon)
    largest_step = max(abs(np.diff(lon, axis=axis)).max() for axis in (0, 1))
    return bool(grid.lat.size <= _MOST_CELLS and largest_step < 30 and np.ptp(lon) < 330)


def _unwrapped(lon: Floats) -> Floats:
    """Longitudes (y, x) without a jump at the seam."""
    lon = np.unwrap(np.unwrap(lon, period=360, axis=0), period=360, axis=1)
    if lon.max() > 360:
        return lon - 360
    return lon + 360 if lon.min() < -180 else lon


def _draw_boxes(axes: Axes, grid: Grid, values: NDArray[Any], colours: dict[str, Any]) -> Drawn:
    lon = _edges(grid.lon)
    lat = _edges(grid.lat[::-1]).clip(-90, 90)
    image = axes.pcolorfast(lon, lat, values[::-1], **colours)
    return image, MapExtent(lon[0], lon[-1], lat[0], lat[-1])


def _draw_quadrilaterals(
    axes: Axes, grid: Grid, values: NDArray[Any], colours: dict[str, Any]
) -> Drawn:
    lon = _edges(_edges(_unwrapped(grid.lon)).T).T
    lat = _edges(_edges(grid.lat).T).T.clip(-90, 90)
    mesh = axes.pcolormesh(lon, lat, values, rasterized=True, **colours)
    return mesh, MapExtent(lon.min(), lon.max(), lat.min(), lat.max())


def _draw_nearest(axes: Axes, grid: Grid, values: NDArray[Any], colours: dict[str, Any]) -> Drawn:
    extent = extent_around(grid.lat, grid.lon)
    points = nearest_points(grid.lat, grid.lon, extent)
    pixels = np.ma.masked_where(points == NO_POINT, values.ravel()[points])
    image = axes.imshow(pixels, extent=extent, origin="lower", interpolation="nearest", **colours)
    return image, extent


def _draw_dots(axes: Axes, grid: Grid, values: NDArray[Any], colours: dict[str, Any]) -> Drawn:
    extent = extent_around(grid.lat, grid.lon)
    lon = extent.west + (grid.lon.ravel() - extent.west) % 360
    size = float(np.clip(20_000 / values.size, 1, 40))
    dots = axes.scatter(
        lon,
        grid.lat.ravel(),
        size,
        np.ma.filled(values, np.nan).ravel(),
        linewidths=0,
        zorder=3,
        **colours,
    )
    return dots, extent


def _edges(centres: Floats) -> Floats:
    """The edges of cells along the first axis, halfway between their centres."""
    if len(centres) == 1:
        return np.concatenate([centres - 0.5, centres + 0.5])
    extended = np.concatenate(
        [2 * centres[:1] - centres[1:2], centres, 2 * centres[-1:] - centres[-2:-1]]
    )
    return (extended[:-1] + extended[1:]) / 2


def _draw_frame(axes: Axes, extent: MapExtent) -> None:
    """Add coastlines and labels, and stretch a regional map so that its middle is true to shape."""
    axes.plot(*coastline_between(extent.west, extent.east), color="#222222", linewidth=0.5)
    axes.set(xlim=(extent.west, extent.east), ylim=(extent.south, extent.north))
    middle = math.radians(extent.south + extent.north) / 2
    axes.set_aspect(1 / max(math.cos(middle), 0.3))
    axes.spines[:].set_visible(True)
    for axis, label in ((axes.xaxis, _longitude_label), (axes.yaxis, _latitude_label)):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 3, 6, 10]))
        axis.set_major_formatter(label)


def _longitude_label(lon: float, _position: float) -> str:
    east = round((lon + 180) % 360 - 180, 6)
    side = "" if abs(east) in (0, 180) else "E" if east > 0 else "W"
    return f"{abs(east):g}°{side}"


def _latitude_label(lat: float, _position: float) -> str:
    north = round(lat, 6)
    side = "" if north == 0 else "N" if north > 0 else "S"
    return f"{abs(north):g}°{side}"
