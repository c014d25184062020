"""GRIB grids whose points are known without wx or ecCodes, and reading a file without a build.

Each projection is written forwards, from the textbook's formulas for a sphere.
"""

import io

import numpy as np

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.grib import Grib
from wx_assets.sources.model.found import naming_file
from wx_assets.sources.model.protocol import Box

ROWS, COLUMNS = 4, 5
RADIUS = 6_367_470.0
GAUSSIAN = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(32)[0]))


def read_grib(content, **options):
    """The file's contents, and the values (time, y, x) of each piece."""
    source = Grib(io.BytesIO(content), ReadOptions(**options))
    with naming_file("f.grib"):
        contents = source.describe()
        values = []
        for piece in contents.pieces:
            out = np.empty((len(piece.times), 1, *piece.chunks[2:]), "f4")
            source.read(piece.address, Box(slice(None), [0]), out)
            values.append(out[:, 0])
    return contents, values


def _lambert(one, other):
    def project(lat, lon):
        a, b = np.radians([one, other])
        t = lambda angle: np.tan(np.pi / 4 + angle / 2)  # noqa: E731
        n = np.sin(a) if a == b else np.log(np.cos(a) / np.cos(b)) / np.log(t(b) / t(a))
        rho = RADIUS * np.cos(a) * t(a) ** n / n / t(lat) ** n
        return rho * np.sin(n * lon), -rho * np.cos(n * lon)

    return project


def _polar(sign):
    def project(lat, lon):
        rho = RADIUS * (1 + np.sin(np.radians(60))) * np.tan(np.pi / 4 - sign * lat / 2)
        return rho * np.sin(lon), -sign * rho * np.cos(lon)

    return project


def _mercator(lat, lon):
    scale = RADIUS * np.cos(np.radians(20))
    return scale * lon, scale * np.log(np.tan(np.pi / 4 + lat / 2))


def _azimuthal(lat, lon):
    sine, cosine = np.sin(np.radians(52)), np.cos(np.radians(52))
    k = RADIUS * np.sqrt(2 / (1 + sine * np.sin(lat) + cosine * np.cos(lat) * np.cos(lon)))
    return k * np.cos(lat) * np.sin(lon), k * (
        cosine * np.sin(lat) - sine * np.cos(lat) * np.cos(lon)
    )


def _rotated(lat, lon):
    """About a southern pole at 40 degrees south, as COSMO's manual has it."""
    sine, cosine = np.sin(np.radians(40)), np.cos(np.radians(40))
    north = np.arcsin(sine * np.sin(lat) - cosine * np.cos(lat) * np.cos(lon))
    east = np.arctan2(
        np.cos(lat) * np.sin(lon), sine * np.cos(lat) * np.cos(lon) + cosine * np.sin(lat)
    )
    return np.degrees(east), np.degrees(north)


def _plain(lat, lon):
    return np.degrees(lon), np.degrees(lat)


def _cone(one, other):
    keys = {"Latin1InDegrees": one, "Latin2InDegrees": other, "LoVInDegrees": 10.0}
    return keys | {"projectionCentreFlag": 128 * (one < 0)}


_POLE = {"latitudeOfSouthernPoleInDegrees": -40.0, "longitudeOfSouthernPoleInDegrees": 10.0}
_POLAR = {"orientationOfTheGridInDegrees": 10.0}
_CENTRE = {"standardParallelInDegrees": 52.0, "centralLongitudeInDegrees": 10.0}
# The templates in editions 1 and 2, the projection about 10 degrees east, a latitude, further keys.
GRIDS = {
    "regular": ((0, 0), _plain, 50.0, {}),
    "gaussian": ((4, 40), _plain, None, {"N": 16}),
    "rotated": ((10, 1), _rotated, 5.0, _POLE),
    "rotated gaussian": ((14, 41), _rotated, None, _POLE | {"N": 16}),
    "lambert": ((3, 30), _lambert(45, 45), 50.0, _cone(45.0, 45.0)),
    "secant lambert": ((3, 30), _lambert(30, 60), 50.0, _cone(30.0, 60.0)),
    "southern lambert": ((3, 30), _lambert(-30, -60), -40.0, _cone(-30.0, -60.0)),
    "north polar": ((5, 20), _polar(1), 70.0, _POLAR | {"projectionCentreFlag": 0}),
    "south polar": ((5, 20), _polar(-1), -70.0, _POLAR | {"projectionCentreFlag": 128}),
    "mercator": ((1, 10), _mercator, 25.0, {"LaDInDegrees": 20.0}),
    "azimuthal": ((None, 140), _azimuthal, 50.0, _CENTRE),
}


class TrueGrid:
    """A small grid that is scanned in one of the 16 modes. Its first point is at 2 degrees east."""

    def __init__(self, name, edition, mode):
        templates, self._project, first_lat, keys = GRIDS[name]
        self.mode = mode
        i_sign, j_sign = -1 if mode & 128 else 1, 1 if mode & 64 else -1
        i, j = i_sign * np.arange(COLUMNS), j_sign * np.arange(ROWS)
        self.keys = {
            ("dataRepresentationType", "gridDefinitionTemplateNumber")[edition - 1]: templates[
                edition - 1
            ],
            **({"shapeOfTheEarth": 0} if edition == 2 else {}),
            **{"Ni": COLUMNS, "Nj": ROWS, "scanningMode": mode},
            **keys,
        }
        if self._project in (_plain, _rotated):
            self._set_angles(2.0 + i, GAUSSIAN[20 + j] if first_lat is None else first_lat + j)
            if first_lat is not None:
                self.keys["jDirectionIncrementInDegrees"] = 1.0
            return
        x, y = self._project(*np.radians([first_lat, 2 - 10]))
        self.x, self.y, self._tolerance = x + 90e3 * i, y + 70e3 * j, 300
        self.keys |= {"DxInMetres": 90_000, "DyInMetres": 70_000}
        self._set_corner("First", first_lat, 2.0)
        if name == "mercator":
            scale = RADIUS * np.cos(np.radians(20))
            last_lat = np.degrees(2 * np.arctan(np.exp(self.y[-1] / scale))) - 90
            self._set_corner("Last", last_lat, 10 + np.degrees(self.x[-1] / scale))
        elif edition == 2 and name != "azimuthal":
            self.keys["LaDInDegrees"] = keys.get("Latin1InDegrees", np.copysign(60.0, first_lat))

    def _set_angles(self, lon, lat):
        self.x, self.y, self._tolerance = lon - 10 * (self._project is _plain), lat, 3e-3
        self._set_corner("First", lat[0], lon[0])
        self._set_corner("Last", lat[-1], lon[-1])
        self.keys["iDirectionIncrementInDegrees"] = 1.0

    def _set_corner(self, which, lat, lon):
        self.keys[f"latitudeOf{which}GridPointInDegrees"] = float(lat)
        self.keys[f"longitudeOf{which}GridPointInDegrees"] = float(lon % 360)

    def scanned(self, field):
        """A field (j, i), counted from the first point, in the order of the message."""
        lines = np.array(field.T if self.mode & 32 else field)
        if self.mode & 16:
            lines[1::2] = lines[1::2, ::-1]
        return lines.ravel()

    def placed(self, piece, values):
        """A piece's values (time, j, i), each put where the piece's coordinates say that it is."""
        lat, lon = piece.lat, piece.lon
        if lat.ndim == 1:
            lat, lon = np.meshgrid(lat, lon, indexing="ij")
        x, y = self._project(np.radians(lat), np.radians((lon - 10 + 180) % 360 - 180))
        i = np.abs(x[..., None] - self.x).argmin(-1)
        j = np.abs(y[..., None] - self.y).argmin(-1)
        np.testing.assert_allclose([x, y], [self.x[i], self.y[j]], rtol=0, atol=self._tolerance)
        placed = np.full((len(values), ROWS, COLUMNS), -np.inf)
        placed[:, j, i] = values
        return placed
