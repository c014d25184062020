"""Small grids of each kind, and regridding between them by brute force, with nothing from wx.

Fields are float64 (..., point) over a whole, flattened grid. A part of a grid is an array of its
points' numbers, in the shape that a field of that part has.
"""

from functools import cache, cached_property

import numpy as np
from scipy.spatial import ConvexHull, SphericalVoronoi

# Places by which the overlaps of curved cells are counted. They crowd at the poles, as cells do.
SAMPLE_LATS = np.linspace(90, -90, 300_002)[1:-1]
GOLDEN_ANGLE = 180 * (3 - 5**0.5)
COUNTING_ERROR = 0.03  # Of weights that are counted, or worked out in a grid's own coordinates.
ROUNDING_ERROR = 1e-5  # Of all others.


def vectors(lat, lon):
    lat, lon = np.deg2rad(lat), np.deg2rad(lon)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def degrees(points):
    x, y, z = np.moveaxis(points, -1, 0)
    return np.rad2deg(np.arctan2(z, np.hypot(x, y))), np.rad2deg(np.arctan2(y, x))


def spiral(count):
    """The latitudes and longitudes of places that cover the globe evenly."""
    index = np.arange(count)
    return np.rad2deg(np.arcsin(1 - (2 * index + 1) / count)), index * GOLDEN_ANGLE % 360


def hats(places, nodes, period=None):
    """The weights (place, node) of linear interpolation. Beyond the ends, their values hold."""
    order = np.argsort(nodes)
    unit_fields = np.eye(len(nodes))[:, order]
    return np.stack(
        [np.interp(places, nodes[order], unit, period=period) for unit in unit_fields], 1
    )


class ModelGrid:
    """`lat`, `lon` and `areas` are (point,), and `whole` is the part that has all points."""

    error = ROUNDING_ERROR  # Of its areas and its weights of interpolation.

    def __init__(self, lat, lon):
        self.whole = np.arange(lat.size).reshape(lat.shape)
        self.lat, self.lon = lat.ravel(), lon.ravel()
        self.points = vectors(self.lat, self.lon)

    def covers(self, lat, lon):
        return self.cell_at(lat, lon) >= 0

    @cached_property
    def cell_of_samples(self):
        return self.cell_at(SAMPLE_LATS, np.arange(len(SAMPLE_LATS)) * GOLDEN_ANGLE % 360)

    def cut_to_region(self, part, region):
        (south, north), (west, east) = region["lat"], region["lon"]
        is_inside = (south <= self.lat) & (self.lat <= north)
        return self.cut(part, is_inside & ((self.lon - west) % 360 <= east - west))

    def cut(self, part, is_kept):
        """The points that are kept, or on rows and columns the smallest box around them."""
        if part.ndim == 1:
            return part[is_kept[part]]
        rows, columns = is_kept[part].nonzero()
        return part[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]

    def between_rings(self, lat, lon):
        """Weights along each closed ring and then between the rings. A pole is its ring's mean."""
        ring_lats = np.unique(self.lat)
        by_lat = hats(lat, np.unique([-90, *ring_lats, 90]))
        weights = np.zeros((len(lat), len(self.lat)))
        for ring_lat, shares in zip(np.unique([-90, *ring_lats, 90]), by_lat.T, strict=True):
            closest = ring_lats[np.abs(ring_lats - ring_lat).argmin()]
            ring = np.flatnonzero(self.lat == closest)
            along = hats(lon, self.lon[ring], 360) if closest == ring_lat else 1 / len(ring)
            weights[:, ring] += shares[:, None] * along
        return weights


class Boxes(ModelGrid):
    """Points in rows from north to south, whose cells end midway between them."""

    def __init__(self, row_lats, row_lons, *, is_global=True):
        lengths = [len(lons) for lons in row_lons]
        lat, lon = np.repeat(row_lats, lengths), np.concatenate(row_lons)
        shape = (len(lengths), -1) if len(set(lengths)) == 1 else -1
        super().__init__(lat.reshape(shape), lon.reshape(shape))
        self.is_global = is_global
        half = (row_lats[0] - row_lats[1]) / 2
        top, bottom = (90, -90) if is_global else (row_lats[0] + half, row_lats[-1] - half)
        self.edges = np.array([top, *(row_lats[:-1] + row_lats[1:]) / 2, bottom])
        sines = np.sin(np.deg2rad(self.edges))
        self.north, self.south = np.repeat(sines[:-1], lengths), np.repeat(sines[1:], lengths)
        self.width = np.repeat([lons[1] - lons[0] for lons in row_lons], lengths)
        self.west = self.lon - self.width / 2
        self.areas = (self.north - self.south) * self.width
        self.rows = np.split(np.arange(lat.size), np.cumsum(lengths)[:-1])

    def cell_at(self, lat, lon):
        cells = np.full(len(lat), -1)
        for row, north, south in zip(self.rows, self.edges[:-1], self.edges[1:], strict=True):
            here = np.flatnonzero((south <= lat) & (lat <= north))
            column = ((lon[here] - self.west[row[0]]) % 360 // self.width[row[0]]).astype(int)
            if self.is_global:
                column %= len(row)
            cells[here] = np.where(column < len(row), row[0] + column, -1)
        return cells

    def cut(self, part, is_kept):
        """No part here reaches the date line, so its columns go east from there."""
        if part.ndim == 2 and not is_kept[part].all():
            part = part[:, np.argsort((self.lon[part[0]] + 180) % 360)]
        return super().cut(part, is_kept)

    def interpolation(self, lat, lon):
        if self.is_global:
            return self.between_rings(lat, lon)
        by_lat = hats(lat, self.lat[self.whole[:, 0]])
        by_lon = hats((lon + 180) % 360 - 180, self.lon[self.whole[0]])
        return (by_lat[:, :, None] * by_lon[:, None]).reshape(len(lat), -1)


def even_grid(step):
    lat = np.arange(90, -91, -step)
    return Boxes(lat, [np.arange(0, 360, step)] * len(lat))


def octahedral_grid(number):
    lat = np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(2 * number)[0]))[::-1]
    lengths = [20 + 4 * min(row, 2 * number - 1 - row) for row in range(2 * number)]
    return Boxes(lat, [np.arange(length) * 360 / length for length in lengths])


class Healpix(ModelGrid):
    """In ring order, by the formulae of Górski et al. 2005."""

    def __init__(self, side):
        self.side = side
        sines, lons = [], []
        for ring in range(1, 4 * side):
            from_pole = min(ring, 4 * side - ring)
            count = 4 * min(from_pole, side)
            polar = np.sign(2 * side - ring) * (1 - from_pole**2 / (3 * side**2))
            sines += [polar if from_pole < side else (2 * side - ring) * 2 / (3 * side)] * count
            shift = 0.5 if from_pole < side or (ring - side) % 2 == 0 else 0
            lons += list((np.arange(count) + shift) * 360 / count)
        super().__init__(np.rad2deg(np.arcsin(sines)), np.array(lons))
        self.areas = np.ones(len(lons))

    def cell_at(self, lat, lon):
        side, sine, quarters = self.side, np.sin(np.deg2rad(lat)), lon % 360 / 90
        rising = np.floor(side * (0.5 + quarters - 0.75 * sine))
        falling = np.floor(side * (0.5 + quarters + 0.75 * sine))
        ring = side + 1 + rising - falling
        along = (rising + falling - side + 2 - ring % 2) // 2 % (4 * side)
        in_belt = 2 * side * (side - 1) + (ring - 1) * 4 * side + along

        reach = side * np.sqrt(3 * (1 - np.abs(sine)))
        ring = np.floor(quarters % 1 * reach) + np.floor((1 - quarters % 1) * reach) + 1
        first = np.where(sine > 0, 2 * ring * (ring - 1), 12 * side**2 - 2 * ring * (ring + 1))
        in_cap = first + np.floor(quarters * ring) % (4 * ring)
        return np.where(np.abs(sine) <= 2 / 3, in_belt, in_cap).astype(int)

    interpolation = ModelGrid.between_rings


class Rotated(ModelGrid):
    """Even axes `y` (falling) and `x`, with their origin at latitude `tilt`, longitude `turn`."""

    error = COUNTING_ERROR

    def __init__(self, y, x, tilt, turn):
        self.y, self.x, self.tilt, self.turn = y, x, tilt, turn
        self.axes = np.array([vectors(tilt, turn), vectors(0, turn + 90), vectors(tilt + 90, turn)])
        super().__init__(*degrees(vectors(*np.meshgrid(y, x, indexing="ij")) @ self.axes))
        self.areas = np.repeat(np.cos(np.deg2rad(y)), len(x))

    def cell_at(self, lat, lon):
        """A cell's corners lie amid four points, and its edges are great circles."""
        mesh = _with_outer_rows(_with_outer_rows(self.points[self.whole.T]).swapaxes(0, 1))
        corners = mesh[:-1, :-1] + mesh[1:, :-1] + mesh[1:, 1:] + mesh[:-1, 1:]
        places = vectors(lat, lon)
        near = np.flatnonzero(places @ self.axes[0] > 0.4)
        cells = np.full(len(places), -1)
        for (row, column), cell in np.ndenumerate(self.whole):
            around = corners[row + np.array([0, 1, 1, 0]), column + np.array([0, 0, 1, 1])]
            normals = np.cross(around, np.roll(around, -1, axis=0))
            cells[near[(places[near] @ normals.T >= 0).all(axis=1)]] = cell
        return cells

    def interpolation(self, lat, lon):
        """Outside its points the nearest holds. On that border, the weights are in doubt: NaN."""
        y, x = degrees(vectors(lat, lon) @ self.axes.T)
        weights = (hats(y, self.y)[:, :, None] * hats(x, self.x)[:, None]).reshape(len(y), -1)
        beyond = np.max([y - self.y[0], self.y[-1] - y, self.x[0] - x, x - self.x[-1]], axis=0)
        weights[beyond > 0] = nearest_weights(self, lat, lon)[beyond > 0]
        weights[np.abs(beyond) < 0.3] = np.nan
        return weights


def _with_outer_rows(mesh):
    """Points (row, column, 3), with one more step along a great circle beyond both end rows."""
    ends, inner = mesh[[0, -1]], mesh[[1, -2]]
    outer = 2 * (ends * inner).sum(axis=-1, keepdims=True) * ends - inner
    return np.concatenate([outer[:1], mesh, outer[1:]])


class Stations(ModelGrid):
    """Places all over the globe, in no order."""

    def __init__(self, count, seed):
        chance = np.random.default_rng(seed)
        lat, lon = chance.permutation(spiral(count), axis=1) + chance.uniform(-2, 2, (2, count))
        super().__init__(lat.round(3), ((lon + 180) % 360 - 180).round(3))
        self.areas = SphericalVoronoi(self.points).calculate_areas()

    def covers(self, lat, lon):
        return np.ones(len(lat), bool)

    def interpolation(self, lat, lon):
        """Linear in a Delaunay triangle, on the plane that touches the globe at the place."""
        triangles = ConvexHull(self.points).simplices
        inverses = np.linalg.inv(self.points[triangles])
        weights = np.zeros((len(lat), len(self.lat)))
        for row, place in zip(weights, vectors(lat, lon), strict=True):
            shares = place @ inverses
            holder = shares.min(axis=1).argmax()
            row[triangles[holder]] = shares[holder] * (self.points[triangles[holder]] @ place)
        return weights


def nearest_weights(source, lat, lon):
    """(place, source point). A place with two nearest points has NaN."""
    closeness = vectors(lat, lon) @ source.points.T
    is_nearest = closeness > closeness.max(axis=1, keepdims=True) - 1e-6
    return np.where(is_nearest.sum(axis=1, keepdims=True) == 1, is_nearest, np.nan)


def area_weights(source, target):
    """The share of each target cell that each source cell covers, and how far that may be off."""
    if isinstance(source, Boxes) and isinstance(target, Boxes):
        north = np.minimum(target.north[:, None], source.north)
        south = np.maximum(target.south[:, None], source.south)
        widths = 0
        for turn in (-360, 0, 360):
            east = np.minimum(
                (target.west + target.width)[:, None], source.west + source.width + turn
            )
            west = np.maximum(target.west[:, None], source.west + turn)
            widths += (east - west).clip(min=0)
        return (north - south).clip(min=0) * widths / target.areas[:, None], ROUNDING_ERROR
    counts = np.zeros((len(target.lat) + 1, len(source.lat) + 1))  # The last are for "outside".
    np.add.at(
        counts, (target.cell_of_samples, source.cell_of_samples), np.cos(np.deg2rad(SAMPLE_LATS))
    )
    return counts[:-1, :-1] / counts[:-1].sum(axis=1, keepdims=True), COUNTING_ERROR


@cache
def weights_between(source, target, method):
    """The weights (target point, source point), and how far each may be off."""
    if method == "conservative":
        return area_weights(source, target)
    is_covered = source.covers(target.lat, target.lon)[:, None]
    if method == "nearest":
        return np.where(is_covered, nearest_weights(source, target.lat, target.lon), 0), 0
    return np.where(is_covered, source.interpolation(target.lat, target.lon), 0), source.error


def regrid(fields, source, target, method, *, are_classes):
    """The fields on the target, and where they are in doubt for a tie or a close call."""
    weights, error = weights_between(source, target, method)
    is_valid = ~np.isnan(fields)
    valid_share = is_valid @ weights.T
    in_doubt = np.isnan(valid_share) | (np.abs(valid_share - 0.5) < error)
    if are_classes:
        classes = np.unique(fields[is_valid])
        shares = np.array([(fields == value) @ weights.T for value in classes])
        values = classes[shares.argmax(axis=0)]
        *_, second, first = np.sort(shares, axis=0)
        in_doubt |= first - second < error * valid_share
    else:
        values = np.nan_to_num(fields) @ weights.T / valid_share.clip(min=1e-9)
    return np.where(valid_share >= 0.5, values, np.nan), in_doubt


SOURCE_GRIDS = {
    "global": even_grid(22.5),
    "regional": Boxes(np.arange(71, 10, -10.0), [np.arange(-42, 49, 10.0)] * 7, is_global=False),
    "curvilinear": Rotated(np.arange(27, -28, -9.0), np.arange(-36, 37, 9.0), 40, 10),
    "reduced": octahedral_grid(4),
    "healpix": Healpix(4),
    "stations": Stations(150, seed=0),
}
TARGET_GRIDS = {
    "even": even_grid(15.0),
    "reduced": octahedral_grid(5),
    "healpix": Healpix(3),
    "curvilinear": Rotated(np.arange(33, -34, -11.0), np.arange(-44, 45, 11.0), 31, -4),
    "stations": Stations(130, seed=1),
}
