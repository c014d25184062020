"""Converting between latitude and longitude and points in space, which have no seam or pole."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def unit_vectors(lat: NDArray[Any], lon: NDArray[Any]) -> NDArray[np.float64]:
    """The points (..., 3) on the unit sphere, for degrees that broadcast against each other."""
    lat_radians, lon_radians = np.broadcast_arrays(np.deg2rad(lat), np.deg2rad(lon))
    x = np.cos(lat_radians) * np.cos(lon_radians)
    y = np.cos(lat_radians) * np.sin(lon_radians)
    z = np.sin(lat_radians)
    return np.stack([x, y, z], -1)


def lat_lon_of(vectors: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The latitude and longitude, in degrees, to which vectors (..., 3) of any length point."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    lat = np.rad2deg(np.arctan2(z, np.hypot(x, y)))
    lon = np.rad2deg(np.arctan2(y, x))
    return lat, lon
