"""Maps are checked by the colours of their pixels at known places."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from point_archives import scattered

from wx_catalog.grids.grid import CurvilinearGrid, PointGrid, RectilinearGrid
from wx_catalog.grids.sphere import lat_lon_of, unit_vectors
from wx_catalog.maps.coastline import coastline_between
from wx_catalog.maps.drawing import draw_map


def tangent(lat, lon, size):
    """A square grid on the plane that touches the Earth at this place."""
    centre = unit_vectors(np.array(lat), np.array(lon))
    east = unit_vectors(np.array(0.0), np.array(lon + 90))
    y, x = np.mgrid[size:-size:40j, -size:size:40j][..., None]
    return CurvilinearGrid(*lat_lon_of(centre + x * east + y * np.cross(centre, east)))


def ocean_without_the_middle():
    lat, lon = scattered(20_000)
    keep = (abs(lat) < 40) & (abs(lon - 180) < 50) & (np.hypot(lat, lon - 180) > 15)
    return PointGrid(lat[keep], (lon[keep] + 180) % 360 - 180)


def wave(lat, lon):
    return 0.5 + 0.4 * np.sin(np.deg2rad(2 * lat)) * np.cos(np.deg2rad(lon - 30))


STATIONS = PointGrid(np.array([-30.0, -5, 35]), np.array([-150.0, 170, 165]), are_stations=True)
# A grid, places (lat, lon) that it covers, and places on its map that it does not.
MAPS = {
    "global": (
        RectilinearGrid(np.arange(90.0, -91, -2), np.arange(0.0, 360, 2)),
        [(40, 320), (-40, 80), (30, 180)],
        [],
    ),
    "uneven": (
        RectilinearGrid(np.array([45.0, 44, 30, -30]), np.array([-160.0, -140, -135])),
        [(30, -140), (-30, -160)],
        [],
    ),
    "date line": (tangent(35, 180, 0.2), [(30, 172), (41, -172)], [(24.5, 164.5)]),
    "pole": (tangent(90, 0, 0.7), [(86, 170), (56, -25)], [(48, -90)]),
    "points": (PointGrid(*scattered(8000)), [(40, 320), (-40, 80), (88, 2)], []),
    "ocean": (ocean_without_the_middle(), [(30, -150), (30, 160)], [(5, -178)]),
    "stations": (STATIONS, [(-30, -150), (35, 165)], [(35, -150)]),
}


def colour_at(axes, lat, lon):
    pixels = np.asarray(axes.figure.canvas.buffer_rgba())[::-1]
    west, east = axes.get_xlim()
    lon = west + (lon - west) % 360
    assert lon < east
    x, y = axes.transData.transform((lon, lat))
    return pixels[int(y), int(x), :3] / 255


def drawn(grid, field):
    figure = Figure((8, 5))
    canvas = FigureCanvasAgg(figure)
    axes = figure.add_subplot(facecolor="red")
    draw_map(axes, grid, field, cmap="gray", vmin=0, vmax=1)
    axes.lines[0].remove()  # The coast.
    canvas.draw()
    return axes


@pytest.mark.parametrize("name", MAPS)
def test_each_value_is_drawn_at_its_place_and_nowhere_else(name):
    grid, covered, blank = MAPS[name]
    axes = drawn(grid, grid.as_fields(wave(*grid.mesh)))
    for place in covered:
        np.testing.assert_allclose(colour_at(axes, *place), wave(*place), atol=0.025)
    for place in blank:
        assert colour_at(axes, *place).tolist() == [1, 0, 0]


@pytest.mark.parametrize("name", ["global", "date line", "stations"])
def test_missing_points_are_blank(name):
    grid, covered, _ = MAPS[name]
    axes = drawn(grid, np.full(grid.shape, np.nan))
    assert colour_at(axes, *covered[0]).tolist() == [1, 0, 0]


@pytest.mark.parametrize("turn", [-360, 0, 360])
def test_the_coast_passes_cape_agulhas_and_follows_no_cut(turn):
    lon, lat = coastline_between(turn - 30, turn + 200)
    assert np.nanmin(np.hypot(lon - turn - 20.0, lat + 34.83)) < 0.1
    assert np.nanmax(np.hypot(np.diff(lon), np.diff(lat))) < 10
    assert not (np.diff(lon) * (lat[1:] < -89) > 0).any()
