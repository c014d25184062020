"""Converting between latitude and longitude and points in space, which have no seam or pole."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def unit_vectors(lat: NDArray[Any], lon: NDArray[Any]) -> Floats:
    """The points (..., 3) on the unit sphere, for degrees that broadcast against each other."""
    lat_radians, lon_radians = np.broadcast_arrays(np.deg2rad(lat), np.deg2rad(lon))
    x = np.cos(lat_radians) * np.cos(lon_radians)
    y = np.cos(lat_radians) * np.sin(lon_radians)
    z = np.sin(lat_radians)
    return np.stack([x, y, z], -1)


def lat_lon_of(vectors: NDArray[Any]) -> tuple[Floats, Floats]:
    """The latitude and longitude, in degrees, to which vectors (..., 3) of any length point."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    lat = np.rad2deg(np.arctan2(z, np.hypot(x, y)))
    lon = np.rad2deg(np.arctan2(y, x))
    return lat, lon


def normalized(vectors: Floats) -> Floats:
    """The vectors (..., 3), scaled to a length of 1."""
    return vectors / np.sqrt(dot(vectors, vectors))[..., None]


def dot(one: Floats, other: Floats) -> Floats:
    """The scalar products of vectors (..., 3)."""
    return np.einsum("...i,...i", one, other)


def tangents(points: Floats) -> tuple[Floats, Floats]:
    """The unit vectors towards east and north at points (..., 3). At a pole they are any two."""
    _, lon = lat_lon_of(points)
    east = unit_vectors(np.zeros(1), lon + 90)
    return east, np.cross(points, east)


def wrap_180(degrees: Floats) -> Floats:
    """The same angles in [-180, 180)."""
    return (degrees + 180) % 360 - 180
