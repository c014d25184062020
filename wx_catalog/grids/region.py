"""The setting `region`: a box of latitudes and longitudes, and which coordinates lie in it."""

import numpy as np
from numpy.typing import NDArray

from wx_catalog.settings.base import Settings

_TOLERANCE = 1e-4  # Degrees, for coordinates that were once float32.


class Region(Settings):
    """A box in degrees that includes its edges. An axis that is left out has no limits.

    Attributes:
        lat: The southern and the northern edge, in either order.
        lon: The western and then the eastern edge. The box may cross any meridian.
    """

    lat: tuple[float, float] | None = None
    lon: tuple[float, float] | None = None

    def contains_lat(self, lat: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which latitudes lie between the southern and the northern edge."""
        south, north = sorted(self.lat or (-90, 90))
        return (south - _TOLERANCE <= lat) & (lat <= north + _TOLERANCE)

    def contains_lon(self, lon: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which longitudes are passed on the way east from the western to the eastern edge."""
        if self.lon is None:
            return np.ones(lon.shape, bool)
        west, east = self.lon
        if east < west:
            east += 360
        return unwrap_from(west, lon) <= east + _TOLERANCE


def unwrap_from(west: float, lon: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same longitudes, moved by whole turns to lie from `west` up to `west + 360`."""
    turns = np.floor((lon - west + _TOLERANCE) / 360)
    return lon - 360 * turns
