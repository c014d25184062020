"""The areas of point grids: by their definition, from corners, and else by Voronoi."""

import eccodes
import numpy as np
import pytest
import xarray as xr
from point_archives import scattered
from sample_grids import rotated, vectors
from scipy.spatial import SphericalVoronoi

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import PointGrid
from wx_catalog.grids.named import named_grid
from wx_catalog.grids.rounding import round_off_float32

SQUARE_DEGREE = np.deg2rad(1) ** 2


def areas(lat, lon, **known):
    """On the unit sphere, as a store keeps them."""
    return PointGrid(np.ravel(lat) + 0.0, np.ravel(lon) + 0.0, **known).to_arrays()["areas"]


def octahedral_areas(number, lat):
    rows = np.array(list(eccodes.codes_get_gaussian_latitudes(number)))
    bands = -np.diff(np.sin(np.deg2rad([90, *(rows[1:] + rows[:-1]) / 2, -90])))
    row = np.searchsorted(-rows, -lat - 1e-3)
    return 2 * np.pi * bands[row] / (20 + 4 * np.minimum(row, 2 * number - 1 - row))


@pytest.mark.parametrize("part", ["all", "region", "sea", "shuffled"])
def test_any_part_of_a_reduced_gaussian_grid_has_the_areas_of_its_boxes(part):
    grid = named_grid("O48")
    lon = (grid.lon + 180) % 360 - 180
    kept = {
        "all": slice(None),
        "region": (grid.lat > 40) & (np.abs(lon) < 12),
        "sea": np.sin(np.deg2rad(3 * lon)) * np.cos(np.deg2rad(4 * grid.lat)) < 0.4,
        "shuffled": np.random.default_rng(0).permutation(len(lon)),
    }[part]
    expected = octahedral_areas(48, grid.lat[kept])
    np.testing.assert_allclose(areas(grid.lat[kept], lon[kept]), expected, rtol=1e-9)


def test_a_real_part_of_o1280_has_the_areas_of_its_boxes(real_data):
    with (real_data / "grids/o1280_subarea_2t.grib").open("rb") as file:
        message = eccodes.codes_grib_new_from_file(file)
    lat, lon = (eccodes.codes_get_array(message, key) for key in ("latitudes", "longitudes"))
    eccodes.codes_release(message)
    found = areas(round_off_float32(lat), round_off_float32(lon))
    np.testing.assert_allclose(found, octahedral_areas(1280, lat), rtol=1e-6)


def test_a_reduced_lat_lon_grid_with_one_point_at_each_pole_has_the_areas_of_its_boxes():
    rows = np.arange(90, -91, -5)
    lengths = np.rint(72 * np.cos(np.deg2rad(rows))).astype(int).clip(min=1)
    lon = np.concatenate([np.arange(length) * 360 / length for length in lengths])
    bands = -np.diff(np.sin(np.deg2rad(np.arange(92.5, -93, -5).clip(-90, 90))))
    expected = np.repeat(2 * np.pi * bands / lengths, lengths)
    np.testing.assert_allclose(areas(np.repeat(rows, lengths), round_off_float32(lon)), expected)


@pytest.mark.parametrize("order", ["ring", "nested"])
@pytest.mark.parametrize("kept", [slice(None), slice(30, 100)])
def test_any_part_of_healpix_has_equal_areas(order, kept):
    grid = named_grid("H8", order=order)
    np.testing.assert_allclose(areas(grid.lat[kept], grid.lon[kept] - 360), 4 * np.pi / 768)


def test_corners_give_the_area_whichever_way_they_go_round_and_however_they_are_filled_up():
    octant = [(0, 0), (0, 90), (90, 0)]
    corners = [[*octant, octant[-1]], [*octant[::-1], (np.nan, np.nan)]]
    corners[1] = [(-lat, lon) for lat, lon in corners[1]]
    corners.append([(0, 180), (0, -90), (90, 10), (90, 50)])
    found = areas([35, -35, 35], [45, 45, 225], corners=np.array(corners, float))
    np.testing.assert_allclose(found, np.pi / 2)


def test_corners_that_are_not_around_their_points_are_refused():
    mesh = PointGrid(*scattered(50))
    corners = mesh.cells.corners(np.arange(50))
    for wrong in (np.deg2rad(corners), corners[::-1], 0 * corners, np.nan * corners):
        with pytest.raises(WxError, match="do not lie around their points"):
            areas(mesh.lat, mesh.lon, corners=wrong)


def test_a_real_mpas_mesh_has_the_areas_that_it_states(real_data):
    with xr.open_dataset(real_data / "grids/mpas_qu1920_mesh.nc") as mesh:
        found = areas(np.rad2deg(mesh.latCell.values), np.rad2deg(mesh.lonCell.values))
        np.testing.assert_allclose(found, mesh.areaCell, rtol=1e-6)


def test_points_all_over_the_globe_have_their_voronoi_areas():
    random = np.random.default_rng(0)
    lat, lon = np.rad2deg(np.arcsin(random.uniform(-1, 1, 1000))), random.uniform(0, 360, 1000)
    expected = SphericalVoronoi(np.transpose(vectors(lat, lon))).calculate_areas()
    np.testing.assert_allclose(areas(lat, lon), expected, rtol=1e-8)


@pytest.mark.parametrize("step", [1, 0.01])
def test_the_rim_of_a_regional_cloud_has_cells_of_the_usual_size(step):
    grid = rotated(np.arange(5, -6, -1) * step, np.arange(-7, 8) * step)
    found = areas(grid.lat, grid.lon).reshape(grid.shape) / (SQUARE_DEGREE * step**2)
    np.testing.assert_allclose(found[1:-1, 1:-1], 1, rtol=0.01)
    np.testing.assert_allclose(found, 1, rtol=0.2)


def test_stations_in_one_place_share_a_cell_and_a_remote_one_does_not_outweigh_the_rest():
    lat, lon = np.random.default_rng(0).uniform(45, 55, (2, 200))
    alone = areas(lat, lon, are_stations=True)
    found = areas([*lat, lat[7], -40], [*lon, lon[7] - 360, 170], are_stations=True)
    assert found[7] == found[200] == pytest.approx(alone[7] / 2, rel=0.05)
    assert found[201] < 20 * np.median(found)
    assert alone.sum() / SQUARE_DEGREE == pytest.approx(100 * np.cos(np.deg2rad(50)), rel=0.2)


@pytest.mark.parametrize(
    ("lat", "lon"),
    [
        ([50], [10]),
        ([90], [0]),
        ([50, 50], [10, 10]),
        ([50, 51], [10, 10]),
        ([90, -90], [0, 0]),
        ([0, 0, 0], [0, 120, 240]),
        ([50, 50.00001, 50], [10, 10, 10.00001]),
        (np.arange(10), np.zeros(10)),
        (np.zeros(36), np.arange(36) * 10),
        (np.full(20, 60), np.arange(20)),
    ],
)
def test_very_few_points_and_points_in_a_line_get_alike_areas(lat, lon):
    found = areas(lat, lon)
    assert 0 < found.max() < 3 * found.min()
    assert found.sum() < 4 * np.pi


def test_many_points_in_one_place_are_each_other_s_neighbours():
    neighbours = PointGrid(np.full(9, 50.0), np.full(9, 10.0)).neighbours(2)
    assert neighbours.tolist() == [[1, 2], [0, 2], *[[0, 1]] * 7]
