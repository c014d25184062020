"""The HEALPix grid (Górski et al. 2005): twelve faces, each of `side` x `side` equal cells.

All is worked out on the HEALPix map, where every cell is a diamond. A place on it has a `ring`,
from 0 at the North Pole to 4 x side at the South Pole, and an `x` in steps of 45 / side degrees.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from wx_catalog.grids.polygons import Polygons, along_edges
from wx_catalog.grids.rounding import SAME_DEGREES
from wx_catalog.grids.sphere import Floats, Indices, unit_vectors, wrap_180

_FACE_RINGS = np.repeat([2, 3, 4], 4)  # The southern corner of each face, in sides.
_FACE_X = np.array([1, 3, 5, 7, 0, 2, 4, 6, 1, 3, 5, 7])
_DIAMOND = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])  # North, west, south and east.


@dataclass(frozen=True, eq=False)
class HealpixCells:
    """Any cells of a HEALPix grid, by the places of their centres on the map."""

    side: int
    ring: Indices
    x: Indices

    @classmethod
    def whole(cls, side: int, nested: bool) -> "HealpixCells":
        """All cells, in ring order or in nested order. For that, `side` must be a power of two."""
        face, within = np.divmod(np.arange(12 * side**2), side**2)
        if nested:
            north_east, north_west = _every_other_bit(within), _every_other_bit(within >> 1)
        else:
            north_east, north_west = np.divmod(within, side)
        ring = _FACE_RINGS[face] * side - north_east - north_west - 1
        x = (_FACE_X[face] * side + north_east - north_west) % (8 * side)
        cells = cls(side, ring, x)
        return cells if nested else cells.select(np.argsort(ring * 8 * side + x))

    @classmethod
    def find(cls, lat: Floats, lon: Floats) -> "HealpixCells | None":
        """The cells that have these centres, in any order, or None if no HEALPix grid has."""
        if len(lat) < 4:
            return None
        sample = slice(None, None, len(lat) // 64 + 1)
        for side in (max(isqrt(len(lat) // 12), 1), *(2**power for power in range(14))):
            if cls._at(side, lat[sample], lon[sample]) is not None:
                return cls._at(side, lat, lon)
        return None

    @classmethod
    def _at(cls, side: int, lat: Floats, lon: Floats) -> "HealpixCells | None":
        sine = np.sin(np.deg2rad(lat))
        from_pole = np.where(
            np.abs(sine) > 2 / 3, np.sqrt(3 - 3 * np.abs(sine)), 2 - 1.5 * np.abs(sine)
        )
        from_pole = np.rint(side * from_pole).clip(min=1).astype(np.intp)
        ring = np.where(lat > 0, from_pole, 4 * side - from_pole)
        x = lon % 360 * side / 45
        meridian = _face_meridian(side, x)
        x = np.rint(meridian + (x - meridian) * np.minimum(from_pole / side, 1)).astype(np.intp)
        cells = cls(side, ring, x % (8 * side))
        exact_lat, exact_lon = cells.centres()
        error = max(np.abs(exact_lat - lat).max(), np.abs(wrap_180(exact_lon - lon)).max())
        are_centres = ((ring + x + side) % 2 == 1).all()
        return cells if are_centres and error < SAME_DEGREES else None

    def __len__(self) -> int:
        return len(self.ring)

    def select(self, kept: Indices) -> "HealpixCells":
        """The cells with these indices."""
        return HealpixCells(self.side, self.ring[kept], self.x[kept])

    def centres(self) -> tuple[Floats, Floats]:
        """The latitudes and longitudes of the cells."""
        x = self.x.astype(np.float64)
        return self._to_globe(self.ring.astype(np.float64), x, x)

    def areas(self) -> Floats:
        """The areas on the unit sphere."""
        return np.full(len(self), np.pi / (3 * self.side**2))

    def corners(self, points: Indices) -> Floats:
        """Latitude and longitude (point, 4, 2), anticlockwise from the north."""
        ring, x = np.moveaxis(self._diamonds(points), -1, 0)
        return np.stack(self._to_globe(ring, x, self.x[points, None].astype(np.float64)), axis=-1)

    def outlines(self, points: Indices, tolerance: float) -> Polygons:
        """Polygons that follow the curved edges to within about `tolerance` radians."""
        diamonds = self._diamonds(points)
        # An edge bends the more the nearer it is to a pole. Both cells along it cut it alike.
        ring = (diamonds[..., 0] + np.roll(diamonds[..., 0], -1, axis=1)) / 2
        from_pole = np.minimum(ring, 4 * self.side - ring).clip(max=self.side)
        bulge = 0.1 / (self.side * from_pole)
        segments = np.ceil(np.sqrt(bulge / tolerance)).clip(1, 32).astype(np.intp)
        counts, vertices = along_edges(diamonds, segments)
        centre_x = np.repeat(self.x[points] + 0.0, counts)
        lat, lon = self._to_globe(vertices[:, 0], vertices[:, 1], centre_x)
        return Polygons.of(counts, unit_vectors(lat, lon))

    def _diamonds(self, points: Indices) -> Floats:
        return np.stack([self.ring[points], self.x[points]], axis=-1)[:, None] + _DIAMOND

    def _to_globe(self, ring: Floats, x: Floats, centre_x: Floats) -> tuple[Floats, Floats]:
        """Latitude and longitude of places on the map, in cells whose centres are at `centre_x`."""
        from_pole = np.minimum(ring, 4 * self.side - ring) / self.side
        sine = np.where(from_pole < 1, 1 - from_pole**2 / 3, (2 - from_pole) * 2 / 3)
        lat = np.rad2deg(np.arcsin(sine)) * np.sign(2 * self.side - ring)
        meridian = _face_meridian(self.side, centre_x)
        stretched = meridian + (x - meridian) / from_pole.clip(1e-300, 1)
        return lat, stretched * 45 / self.side


def _face_meridian(side: int, x: Floats) -> Floats:
    """The `x` of the middle of the polar faces above and below these places."""
    return (2 * (x // (2 * side)) + 1) * side


def _every_other_bit(numbers: Indices) -> Indices:
    """The numbers that bits 0, 2, 4 and so on of these spell."""
    packed = np.zeros_like(numbers)
    for bit in range((int(numbers.max()).bit_length() + 1) // 2):
        packed |= ((numbers >> 2 * bit) & 1) << bit
    return packed
