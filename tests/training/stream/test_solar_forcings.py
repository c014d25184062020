"""The Sun's forcings against PyEphem, which follows the planetary theory VSOP87."""

import ephem
import numpy as np

from wx_catalog.grids.grid import RectilinearGrid
from wx_catalog.times import GREGORIAN, TimeAxis
from wx_training.stream.derived.forcings import fill_forcings

GRID = RectilinearGrid(np.array([90, 66.5, 66, 45, 0, -23, -67, -90.0]), np.arange(0, 360, 7.0))
TIMES = np.array(["1979-01-03T06", "2000-03-20T00", "2020-06-21T13", "2031-12-21T18"], "M8[s]")
FULL_HOUR = 1361 * 3600  # J m-2.


def sunlight(time):
    """W m-2 at the top of the atmosphere, on the grid."""
    greenwich = ephem.Observer()
    greenwich.date = time.item()
    sun = ephem.Sun(greenwich.date)
    lat, lon = map(np.deg2rad, GRID.mesh)
    hour_angle = greenwich.sidereal_time() + lon - sun.g_ra
    height = np.sin(lat) * np.sin(sun.g_dec) + np.cos(lat) * np.cos(sun.g_dec) * np.cos(hour_angle)
    return 1361 / sun.earth_distance**2 * np.maximum(height, 0)


def test_tisr_is_the_integral_of_sunlight_over_the_hour_before():
    tisr = np.empty((len(TIMES), 1, *GRID.shape), np.float32)
    fill_forcings(["tisr"], TimeAxis(TIMES.astype(np.int64), GREGORIAN), GRID, tisr)
    for time, (field,) in zip(TIMES, tisr, strict=True):
        integral = 20 * sum(sunlight(time - second) for second in np.arange(10, 3600, 20))
        np.testing.assert_allclose(field, integral, atol=3e-4 * FULL_HOUR)
    assert tisr.min() == 0
