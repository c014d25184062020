"""The world's coastlines, from a file that ships with wx. coastline.md says where it is from."""

import math
from functools import cache
from importlib.resources import files

import numpy as np

from wx_catalog.grids.grid import Floats

_SMALLEST_ISLAND = 1 / 300  # As a share of the map's width. Smaller ones would be specks.


def coastline_between(west: float, east: float) -> tuple[Floats, Floats]:
    """The longitudes and latitudes of one line for a map, with NaN where the pen is lifted.

    `west` and `east` may lie beyond 180°, as on a map of the Pacific.
    """
    smallest = (east - west) * _SMALLEST_ISLAND
    lon, lat = np.hstack([outline for size, outline in _outlines() if size >= smallest])
    turns = range(math.floor((west + 180) / 360), math.ceil((east + 180) / 360))
    return np.concatenate([lon + 360 * turn for turn in turns]), np.tile(lat, len(turns))


@cache
def _outlines() -> list[tuple[float, Floats]]:
    """Each piece of land's size in degrees, and its longitudes and latitudes, which end in NaN."""
    with (files(__package__) / "coastline.npz").open("rb") as file, np.load(file) as arrays:
        points = arrays["steps"].cumsum(axis=1) / 100
        rings = np.split(points, arrays["starts"][1:], axis=1)
    outlines = []
    for ring in rings:
        size = np.ptp(ring, axis=1).max()
        # Land is cut open along the date line and around the South Pole, where there is no coast.
        on_cut = (abs(ring[0]) == 180) | (ring[1] < -89)
        after_breaks = np.flatnonzero(on_cut[:-1] & on_cut[1:]) + 1
        outlines.append((size, np.insert(ring, [*after_breaks, ring.shape[1]], np.nan, axis=1)))
    return outlines
