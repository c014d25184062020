"""The map projections of GRIB grids, on a sphere or an ellipsoid.

The formulas are those of Snyder's "Map Projections: A Working Manual". Angles are in radians, and
longitudes count from the projection's central meridian. A point on the map is x + iy, in metres.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from wx_assets.sources.model.orientation import Floats

_ITERATIONS = 4  # On the Earth's ellipsoid, each makes a latitude 150 times more exact.


class Earth(NamedTuple):
    """The figure of the Earth."""

    radius: float  # At the equator, in metres.
    eccentricity: float

    def parallel_radius(self, lat: float) -> float:
        """The radius of the circle of a latitude."""
        return float(
            self.radius * np.cos(lat) / np.sqrt(1 - (self.eccentricity * np.sin(lat)) ** 2)
        )

    def isometric(self, lat: Any) -> Any:
        """The isometric latitude, which is y on a Mercator map of radius 1."""
        return np.arcsinh(np.tan(lat)) - self._flattening_term(lat)

    def from_isometric(self, isometric: Floats) -> Floats:
        """The inverse of `isometric`."""
        lat: Floats = np.arctan(np.sinh(isometric))
        for _ in range(_ITERATIONS if self.eccentricity else 0):
            lat = np.arctan(np.sinh(isometric + self._flattening_term(lat)))
        return lat

    def zone_area(self, lat: Any) -> Any:
        """The area between the equator and a latitude, in units of pi times the radius squared."""
        e, sine = self.eccentricity, np.sin(lat)
        if not e:
            return 2 * sine
        return (1 - e**2) * (sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e)

    def authalic(self, lat: Any) -> Any:
        """The latitude on a sphere that has the same share of the area south of it."""
        return np.arcsin(np.clip(self.zone_area(lat) / self.zone_area(np.pi / 2), -1, 1))

    def from_authalic(self, authalic: Floats) -> Floats:
        """The inverse of `authalic`."""
        lat = authalic
        for _ in range(_ITERATIONS if self.eccentricity else 0):
            lat = lat + authalic - self.authalic(lat)
        return lat

    def _flattening_term(self, lat: Any) -> Any:
        return self.eccentricity * np.arctanh(self.eccentricity * np.sin(lat))


class MapProjection(Protocol):
    """A way to draw the Earth on a plane."""

    def to_map(self, lat: float, lon: float) -> complex:
        """The point on the map of a place on the Earth."""

    def to_earth(self, points: Any) -> tuple[Floats, Floats]:
        """The latitudes and longitudes of points on the map."""


@dataclass(frozen=True)
class Mercator:
    """Mercator's projection, true to scale at `true_lat`."""

    earth: Earth
    true_lat: float

    def to_map(self, lat: float, lon: float) -> complex:
        """The point on the map of a place on the Earth."""
        return self.earth.parallel_radius(self.true_lat) * complex(lon, self.earth.isometric(lat))

    def to_earth(self, points: Any) -> tuple[Floats, Floats]:
        """The latitudes and longitudes of points on the map."""
        scaled = points / self.earth.parallel_radius(self.true_lat)
        return self.earth.from_isometric(scaled.imag), scaled.real


@dataclass(frozen=True)
class ConformalCone:
    """Lambert's conformal conic projection, true to scale at `true_lat`.

    With a `cone` constant of 1 or -1 it is the polar stereographic one, of the north or the south.
    """

    earth: Earth
    true_lat: float
    cone: float

    @classmethod
    def through(cls, earth: Earth, one_lat: float, other_lat: float) -> "ConformalCone":
        """The projection with these standard parallels, which may be the same."""
        if abs(one_lat - other_lat) < 1e-9:
            return cls(earth, one_lat, np.sin(one_lat))
        shrinkage = np.log(earth.parallel_radius(one_lat) / earth.parallel_radius(other_lat))
        distance = earth.isometric(other_lat) - earth.isometric(one_lat)
        return cls(earth, one_lat, shrinkage / distance)

    def to_map(self, lat: float, lon: float) -> complex:
        """The point on the map of a place on the Earth. The pole is at 0."""
        northing = self.earth.isometric(lat) - self.earth.isometric(self.true_lat)
        return complex(self._true_point() * np.exp(self.cone * complex(-northing, lon)))

    def to_earth(self, points: Any) -> tuple[Floats, Floats]:
        """The latitudes and longitudes of points on the map."""
        relative = points / self._true_point()
        northing = -np.log(np.abs(relative)) / self.cone
        lat = self.earth.from_isometric(self.earth.isometric(self.true_lat) + northing)
        return lat, np.angle(relative) / self.cone

    def _true_point(self) -> complex:
        """Where the central meridian crosses `true_lat`."""
        return complex(0, -np.divide(self.earth.parallel_radius(self.true_lat), self.cone))


@dataclass(frozen=True)
class AzimuthalEqualArea:
    """Lambert's azimuthal equal-area projection, centred at `centre_lat`."""

    earth: Earth
    centre_lat: float

    def to_map(self, lat: float, lon: float) -> complex:
        """The point on the map of a place on the Earth."""
        centre = self.earth.authalic(self.centre_lat)
        lat = self.earth.authalic(lat)
        up = np.sin(centre) * np.sin(lat) + np.cos(centre) * np.cos(lat) * np.cos(lon)
        north = np.cos(centre) * np.sin(lat) - np.sin(centre) * np.cos(lat) * np.cos(lon)
        east = np.cos(lat) * np.sin(lon)
        x_scale, y_scale = self._scales()
        return complex(np.sqrt(2 / (1 + up)) * complex(x_scale * east, y_scale * north))

    def to_earth(self, points: Any) -> tuple[Floats, Floats]:
        """The latitudes and longitudes of points on the map."""
        centre = self.earth.authalic(self.centre_lat)
        x_scale, y_scale = self._scales()
        x, y = points.real / x_scale, points.imag / y_scale
        up = 1 - (x**2 + y**2) / 2
        shrinkage = np.sqrt((1 + up) / 2)
        east, north = x * shrinkage, y * shrinkage
        lat = np.arcsin(np.clip(up * np.sin(centre) + north * np.cos(centre), -1, 1))
        lon = np.arctan2(east, up * np.cos(centre) - north * np.sin(centre))
        return self.earth.from_authalic(lat), lon

    def _scales(self) -> tuple[float, float]:
        """The metres of x and y for each unit on the map of a sphere of radius 1."""
        radius = self.earth.radius * np.sqrt(self.earth.zone_area(np.pi / 2) / 2)
        if np.cos(self.centre_lat) < 1e-6:
            return radius, radius
        centre = self.earth.authalic(self.centre_lat)
        x_scale = self.earth.parallel_radius(self.centre_lat) / np.cos(centre)
        return x_scale, radius**2 / x_scale


def unrotated(lat: Floats, lon: Floats, south_pole_lat: float) -> tuple[Floats, Floats]:
    """The true places of points on a rotated grid. Longitudes count from its southern pole's."""
    tilt = np.pi / 2 + south_pole_lat
    x, y, z = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    true_x = x * np.cos(tilt) - z * np.sin(tilt)
    true_z = x * np.sin(tilt) + z * np.cos(tilt)
    return np.arctan2(true_z, np.hypot(true_x, y)), np.arctan2(y, true_x)
