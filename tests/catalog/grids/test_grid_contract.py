"""What every kind of grid must do. A new kind adds an example to `GRIDS`."""

import pickle
import re

import numpy as np
import pytest
import xarray as xr
from point_archives import scattered

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid, PointGrid, grid_from_arrays, make_grid
from wx_catalog.grids.named import named_grid
from wx_catalog.grids.region import Region
from wx_catalog.grids.subset import GridSubset

ROWS, COLUMNS = np.mgrid[:12, :18].astype(float)
GRIDS = {
    "global": make_grid(82.5 - 15 * ROWS[:, 0], 20 * COLUMNS[0]),
    "regional": make_grid(70 - 4 * ROWS[:, 0], -30 + 4 * COLUMNS[0]),
    "curvilinear": make_grid(70 - 4 * ROWS + COLUMNS / 4, -30 + 4 * COLUMNS + ROWS / 2),
    "reduced": named_grid("O8"),
    "healpix": named_grid("H4"),
    "unstructured": PointGrid(*scattered(200)),
}
with_rows = pytest.mark.parametrize("grid", ["global", "regional", "curvilinear"], indirect=True)
# Versions hash these, so they must never change.
DIGESTS = {
    "global": "9bcfd87fe85a5eca3987e41544e39ad6",
    "regional": "6c959dd2961804676af05c69ea7ade3b",
    "curvilinear": "ce32680f27a42bbd2a2af676bef72b82",
}
OVER_GREENWICH = Region(lat=(60, 35), lon=(339, 21))


@pytest.fixture(params=GRIDS)
def grid(request):
    return GRIDS[request.param]


def points(grid):
    """Latitude and longitude, each in the shape of a field."""
    return np.stack(np.broadcast_arrays(*grid.mesh))


def test_every_kind_of_grid_has_an_example():
    assert {type(grid) for grid in GRIDS.values()} == set(Grid.__subclasses__())


def test_digests_are_those_of_stored_catalogs():
    assert {name: GRIDS[name].digest for name in DIGESTS} == DIGESTS


def test_only_a_grid_around_the_globe_is_periodic():
    assert [name for name, grid in GRIDS.items() if grid.is_periodic] == ["global"]


def test_xarray_finds_each_point_where_the_mesh_has_it(grid):
    field = xr.DataArray(np.zeros(grid.field_shape), dims=grid.dims, coords=grid.coords)
    np.testing.assert_array_equal(xr.broadcast(field.lat, field.lon), grid.as_fields(points(grid)))
    assert set(grid.auxiliary_coordinates) == set(field.coords) - set(field.dims)


def test_a_grid_is_made_again_from_its_coordinates_or_by_pickle(grid):
    for copy in (grid_from_arrays(grid.to_arrays()), pickle.loads(pickle.dumps(grid))):
        assert (type(copy), copy.digest, str(copy)) == (type(grid), grid.digest, str(grid))


def test_areas_are_those_of_the_cells_with_a_mean_of_one(grid):
    areas = grid.cells.areas()
    assert grid.areas.shape == grid.shape
    np.testing.assert_allclose(grid.areas.ravel(), areas / areas.mean(), rtol=0.02)


@pytest.mark.parametrize("k", [1, 5, 20])
def test_neighbours_are_the_nearest_other_points_and_ties_go_by_index(grid, k):
    lat, lon = np.deg2rad(points(grid)).reshape(2, -1, 1)
    haversine = np.sin((lat - lat.T) / 2) ** 2
    haversine += np.cos(lat) * np.cos(lat.T) * np.sin((lon - lon.T) / 2) ** 2
    np.fill_diagonal(haversine, 2)
    expected = np.argsort(haversine.round(12), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(grid.neighbours(k), expected)


@pytest.mark.parametrize("k", [0, -1, 2.5, True, 10**6])
def test_an_impossible_number_of_neighbours_is_refused(grid, k):
    with pytest.raises(WxError, match="Ask for a whole number from 1 to"):
        grid.neighbours(k)


@with_rows
def test_areas_have_a_mean_of_one_and_shrink_towards_the_poles(grid):
    cosines = np.cos(np.deg2rad(points(grid)[0]))
    assert grid.areas.shape == grid.shape
    assert grid.weights.mean() == pytest.approx(1)
    np.testing.assert_allclose(grid.areas, cosines / cosines.mean(), rtol=0.01)


@pytest.mark.parametrize("columns", [slice(3, 9), np.array([5, 4, 1])])
def test_a_part_has_the_points_of_its_rows_and_columns(grid, columns):
    rows = slice(2, 7) if grid.shape[0] > 1 else slice(None)
    part = grid.subset(rows, columns)
    assert type(part) is type(grid)
    assert part.digest != grid.digest
    np.testing.assert_array_equal(points(part), points(grid)[:, rows][..., columns])


def test_the_subset_within_a_region_is_the_smallest_that_holds_its_points(grid):
    lat, lon = points(grid)
    inside = (lat >= 35) & (lat <= 60) & ((lon + 21) % 360 <= 42)
    rows, columns, regional = grid.within(OVER_GREENWICH)
    assert set(rows) == set(np.flatnonzero(inside.any(axis=1)))
    assert set(columns) == set(np.flatnonzero(inside.any(axis=0)))
    np.testing.assert_array_equal(points(regional) % 360, points(grid.subset(rows, columns)) % 360)
    assert isinstance(grid, PointGrid) or (np.diff(points(regional)[1]) > 0).all()


def test_a_region_without_limits_is_the_whole_grid(grid):
    assert GridSubset.of(grid, None, None).grid.digest == grid.digest


def test_a_region_without_points_is_refused(grid):
    with pytest.raises(WxError, match=re.escape(f"holds no point of the grid {grid}")):
        GridSubset.of(grid, Region(lat=(-90, -89)), None)


@with_rows
def test_a_coarsened_grid_has_the_centres_of_the_blocks(grid):
    coarse = grid.coarsened(3)
    assert (type(coarse), coarse.shape) == (type(grid), (4, 6))
    centres = points(grid)[:, 1::3, 1::3]
    np.testing.assert_allclose(points(coarse), centres, atol=0.2)
