"""Each method between each kind of grid, against fields and sums that are known."""

from itertools import permutations

import numpy as np
import pytest
from point_archives import scattered
from sample_grids import GLOBAL, GRIDS, REGIONAL, noise, regridded, smooth, vectors, weights_of

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import PointGrid, grid_from_arrays, make_grid
from wx_catalog.grids.named import named_grid
from wx_catalog.grids.region import Region
from wx_catalog.regridding import METHODS, covered_part, make_regridding

# For `smooth` on grids of about 6 degrees. A pole's row of a rotated globe is the worst case.
TOLERANCES = {"conservative": 0.08, "bilinear": 0.01, "nearest": 0.12, "commonest": 0.13}
STATIONS = PointGrid(*scattered(300), are_stations=True)


@pytest.mark.parametrize(("source", "target"), list(permutations(GLOBAL, 2)))
def test_a_smooth_field_and_the_global_mean_are_kept(source, target):
    source, target = GLOBAL[source], GLOBAL[target]
    for method in ("conservative", "bilinear", "nearest"):
        values = regridded(smooth(source), source, target, method, min_valid=1)
        np.testing.assert_allclose(values, smooth(target), atol=TOLERANCES[method])
    field = noise(source)
    before = field.ravel() @ source.cells.areas()
    after = regridded(field, source, target).ravel() @ target.cells.areas()
    assert after == pytest.approx(before, rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", REGIONAL)
def test_a_regional_grid_is_a_target_and_a_source(name, method):
    regional = REGIONAL[name]
    for globe in (GLOBAL["regular"], GLOBAL["octahedral"]):
        values = regridded(smooth(globe), globe, regional, method, min_valid=1)
        np.testing.assert_allclose(values, smooth(regional), atol=TOLERANCES[method])
        values = regridded(smooth(regional), regional, globe, method)
        has_value = ~np.isnan(values)
        assert np.abs(values - smooth(globe))[has_value].max() < 0.07
        covered_area = globe.cells.areas()[has_value.ravel()].sum()
        assert covered_area == pytest.approx(regional.cells.areas().sum(), rel=0.12)


@pytest.mark.parametrize("step", [1.5, 5.625])
def test_conservative_is_the_method_of_weatherbench_2(step):
    """Its cells end midway and at the poles, and it divides by the weight that is not missing."""
    source, target = named_grid(1), named_grid(step, poles=step == 1.5)

    def overlaps(edges, target_edges):
        high = np.minimum(target_edges[1:, None], edges[1:])
        return (high - np.maximum(target_edges[:-1, None], edges[:-1])).clip(min=0)

    def sines(lat):
        return -np.sin(np.deg2rad([90, *(lat[1:] + lat[:-1]) / 2, -90]))

    by_lat = overlaps(sines(source.lat), sines(target.lat))
    target_edges = np.append(target.lon, 360) - step / 2
    by_lon = sum(overlaps(np.arange(361) - 0.5 + turn, target_edges) for turn in (-360, 0))
    field = np.where(noise(source, 1) > 300, np.nan, noise(source))
    with np.errstate(invalid="ignore"):
        expected = by_lat @ np.nan_to_num(field) @ by_lon.T / (by_lat @ ~np.isnan(field) @ by_lon.T)
    np.testing.assert_allclose(regridded(field, source, target, min_valid=0), expected, rtol=2**-23)


def test_healpix_cells_are_the_means_of_their_four_children():
    fine, coarse = (named_grid(name, order="nested") for name in ("H8", "H4"))
    field = noise(fine)
    expected = field.reshape(1, -1, 4).mean(axis=-1)
    np.testing.assert_allclose(regridded(field, fine, coarse), expected, atol=0.05)


def test_a_cell_around_the_pole_has_the_share_of_the_polar_cap_that_its_area_gives():
    source, target = named_grid(2.5), REGIONAL["over the pole"]
    is_cap = np.broadcast_to(source.lat[:, None] == 90, source.shape)
    expected = 2 * np.pi * (1 - np.cos(np.deg2rad(1.25))) / 0.06**2
    assert regridded(is_cap, source, target)[10, 10] == pytest.approx(expected, rel=0.003)


@pytest.mark.parametrize("source", ["no poles", "gaussian", "octahedral", "healpix"])
def test_bilinear_gives_a_pole_one_value(source):
    values = regridded(noise(GLOBAL[source]), GLOBAL[source], GLOBAL["regular"], "bilinear")
    assert np.ptp(values[0]) == np.ptp(values[-1]) == 0


@pytest.mark.parametrize("source", ["regular", "unstructured"])
def test_nearest_takes_the_closest_point(source):
    source, target = GLOBAL[source], STATIONS
    closeness = np.reshape(vectors(*target.mesh), (3, -1)).T @ np.reshape(
        vectors(*source.mesh), (3, -1)
    )
    field = noise(source)
    expected = field.ravel()[closeness.round(13).argmax(axis=1)]
    np.testing.assert_array_equal(regridded(field, source, target, "nearest")[0], expected)


@pytest.mark.parametrize("target", ["regular", "healpix"])
def test_commonest_is_the_class_with_the_largest_area(target):
    source, target = named_grid(3), GLOBAL[target]
    classes = np.random.default_rng(0).choice([1, 4, 7, np.nan], source.shape)
    shares = np.array([regridded(classes == each, source, target) for each in (1, 4, 7)])
    expected = np.array([1, 4, 7])[(shares > shares.max(axis=0) - 1e-6).argmax(axis=0)]
    expected = np.where(shares.sum(axis=0) > 0.6, expected, np.nan)
    np.testing.assert_array_equal(regridded(classes, source, target, "commonest", 0.6), expected)


@pytest.mark.parametrize("pair", [(STATIONS, GLOBAL["regular"]), (GLOBAL["regular"], STATIONS)])
def test_stations_have_no_cells_to_average_over(pair):
    with pytest.raises(WxError, match="is of stations.*Set `method` to bilinear or nearest"):
        make_regridding(*pair, "conservative")
    field = smooth(pair[0])
    np.testing.assert_allclose(regridded(field, *pair, "bilinear"), smooth(pair[1]), atol=0.03)
    nearest = regridded(field, *pair, "nearest")
    np.testing.assert_array_equal(regridded(field, *pair, "commonest"), nearest)


def test_an_unknown_method_a_lone_point_and_grids_apart_are_refused():
    europe, pacific = REGIONAL["over Greenwich"], REGIONAL["over the date line"]
    with pytest.raises(WxError, match="Did you mean 'bilinear'"):
        make_regridding(europe, pacific, "bilinaer")
    point = make_grid(np.array([50.0]), np.array([10.0]))
    with pytest.raises(WxError, match="too few points to tell which area"):
        make_regridding(point, europe, "nearest")
    with pytest.raises(WxError, match="too few points.*bilinear or nearest"):
        make_regridding(europe, point, "conservative")
    for method in METHODS:
        for source in (europe, REGIONAL["over the pole"]):
            with pytest.raises(WxError, match="covers no point"):
                make_regridding(source, pacific, method)
    with pytest.raises(WxError, match="covers no point"):
        covered_part(europe, pacific)


@pytest.mark.parametrize("method", METHODS)
def test_a_mesh_whose_coordinates_are_blank_over_land_is_refused(method):
    lat, lon = REGIONAL["rotated"].lat.copy(), REGIONAL["rotated"].lon.copy()
    lat[5:9, 5:9] = lon[5:9, 5:9] = -1
    with pytest.raises(WxError, match="whole blocks of points in one place.*Set `grid`"):
        make_regridding(make_grid(lat, lon), GLOBAL["regular"], method)


@pytest.mark.parametrize("name", GLOBAL)
def test_a_global_source_covers_all_of_the_target(name):
    target = GLOBAL["regular"]
    assert covered_part(GLOBAL[name], target).grid.digest == target.digest


@pytest.mark.parametrize(
    ("name", "lat", "lon"),
    [
        ("over Greenwich", (66, 30), (-30, 36)),
        ("over the date line", (18, -30), (150, 216)),
        ("over the pole", (90, 48), (0, 354)),
    ],
)
def test_a_regional_source_covers_one_box_of_the_target(name, lat, lon):
    target = GLOBAL["regular"]
    part = covered_part(REGIONAL[name], target)
    np.testing.assert_array_equal(part.grid.lat, np.arange(lat[0], lat[1] - 1, -6))
    np.testing.assert_array_equal(part.grid.lon, np.arange(lon[0], lon[1] + 1, 6))
    np.testing.assert_array_equal(target.lat[part.rows], part.grid.lat)
    np.testing.assert_array_equal(target.lon[part.columns], part.grid.lon % 360)


def test_a_regional_source_covers_the_points_in_its_cells():
    target = GLOBAL["octahedral"]
    inside = (np.abs(target.lat - 50) <= 21) & ((target.lon + 31) % 360 <= 72)
    part = covered_part(REGIONAL["over Greenwich"], target)
    np.testing.assert_array_equal(part.columns, np.flatnonzero(inside))


@pytest.mark.parametrize(
    ("name", "region"),
    [
        ("regular", Region(lat=(30, 60), lon=(-20, 40))),
        ("regular", Region(lat=(-85, 85))),
        ("gaussian", Region(lat=(45, 50), lon=(0, 2))),
        ("octahedral", Region(lat=(30, 90), lon=(-9, 9))),
        ("healpix", Region(lat=(30, 90), lon=(-20, 40))),
        ("unstructured", Region(lat=(-20, 20), lon=(160, -160))),
        ("rotated globe", Region(lat=(10, 40), lon=(60, 100))),
    ],
)
def test_a_part_of_the_target_gets_the_values_that_it_has_in_the_whole(name, region):
    source, whole = GLOBAL["no poles"], GLOBAL[name]
    rows, columns, part = whole.within(region)
    expected = regridded(noise(source), source, whole)[rows][:, columns]
    stored = [grid_from_arrays(part.to_arrays())] if isinstance(part, PointGrid) else []
    tolerance = 0.05 if name in ("healpix", "unstructured") else 1e-4
    for target in (part, *stored):
        values = regridded(noise(source), source, target)
        np.testing.assert_allclose(values, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("method", ["conservative", "bilinear"])
@pytest.mark.parametrize("name", ["regular", "octahedral", "healpix", "unstructured"])
def test_a_part_of_the_source_gives_the_values_of_the_whole_inside_it(name, method):
    whole, target = GLOBAL[name], GRIDS["over Greenwich"]
    rows, columns, part = whole.within(Region(lat=(10, 85), lon=(-60, 70)))
    field = smooth(whole)
    values = regridded(field[rows][:, columns], part, target, method, min_valid=1)
    tolerance = 0.003 if name == "healpix" else 1e-4  # A part of HEALPix is triangulated.
    np.testing.assert_allclose(values, regridded(field, whole, target, method), atol=tolerance)


def test_only_the_part_of_the_source_under_the_target_is_read():
    source = GLOBAL["regular"]
    weights = weights_of(source, REGIONAL["over Greenwich"], "conservative")
    assert source.lat[weights.source_rows].tolist() == list(range(72, 29, -6))
    assert source.lon[weights.source_columns].tolist() == [*range(0, 43, 6), *range(330, 360, 6)]
    source = GLOBAL["octahedral"]
    weights = weights_of(source, REGIONAL["over Greenwich"], "conservative")
    assert len(weights.source_columns) < 0.1 * len(source.lat)
