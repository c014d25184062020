"""The named grids, against ecCodes and WeatherBench 2."""

import sys

import eccodes
import numpy as np
import pytest

from wx_assets.sources.model.orientation import Orientation
from wx_catalog.errors import WxError
from wx_catalog.grids.named import named_grid
from wx_catalog.grids.rounding import round_off_float32


def eccodes_points(sample, points=None, **keys):
    message = eccodes.codes_grib_new_from_samples(sample)
    for key, value in keys.items():
        (eccodes.codes_set_array if key == "pl" else eccodes.codes_set)(message, key, value)
    if points:
        eccodes.codes_set(message, "numberOfDataPoints", points)
        eccodes.codes_set_values(message, np.zeros(points))
    lat, lon = (eccodes.codes_get_array(message, key) for key in ("latitudes", "longitudes"))
    eccodes.codes_release(message)
    return round_off_float32(lat), round_off_float32(lon)


def assert_points(grid, expected):
    np.testing.assert_array_equal((grid.lat, grid.lon), expected)


def test_steps_give_the_grids_of_weatherbench_2():
    with_poles, without = named_grid(1.5), named_grid("5.625", poles=False)
    np.testing.assert_array_equal(with_poles.lat, np.linspace(90, -90, 121))
    np.testing.assert_array_equal(with_poles.lon, np.linspace(0, 360, 240, endpoint=False))
    np.testing.assert_array_equal(without.lat, np.linspace(87.1875, -87.1875, 32))
    np.testing.assert_array_equal(without.lon, np.linspace(0, 360, 64, endpoint=False))


@pytest.mark.parametrize("step", [0.1, 0.3333333, 0.703125])
def test_a_step_gives_the_very_grid_of_a_file_on_it(step):
    rows = round(180 / step)
    in_file = np.linspace(-90, 90, rows + 1), np.linspace(0, 360, 2 * rows, endpoint=False)
    assert named_grid(step).digest == Orientation.of(*in_file).grid.digest


def test_gaussian_grids_have_the_points_of_eccodes():
    lat, lon = eccodes_points("reduced_gg_pl_48_grib2")
    assert_points(named_grid("N48"), (lat, lon))
    np.testing.assert_array_equal(named_grid("F48").lat, np.unique(lat)[::-1])
    np.testing.assert_array_equal(named_grid("F48").lon, np.arange(192) * 1.875)
    lengths = [20 + 4 * min(row, 63 - row) for row in range(64)]
    last = {"longitudeOfLastGridPointInDegrees": 357.5}
    octahedral = eccodes_points("reduced_gg_pl_32_grib2", sum(lengths), pl=lengths, **last)
    assert_points(named_grid("O32"), octahedral)


@pytest.mark.parametrize(("side", "order"), [(1, "ring"), (6, "ring"), (8, "ring"), (8, "nested")])
def test_healpix_has_the_points_of_eccodes(side, order):
    keys = {"gridType": "healpix", "Nside": side, "orderingConvention": order}
    expected = eccodes_points("GRIB2", 12 * side**2, **keys, longitudeOfFirstGridPointInDegrees=45)
    assert_points(named_grid(f"H{side}", order=order), expected)


@pytest.mark.parametrize(
    ("name", "order", "text"),
    [
        ("O96", "ring", "O96 (40,320 points)"),
        ("n48", "ring", "N48 (13,280 points)"),
        ("H8", "nested", "H8 (768 points)"),
        ("H3", "ring", "H3 (108 points)"),
    ],
)
def test_a_grid_is_called_by_its_name_and_a_part_is_not(name, order, text):
    grid = named_grid(name, order=order)
    assert str(grid) == text
    assert str(grid.subset(slice(None), slice(1, None))).startswith("of ")


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        (0.7, {}, "does not divide .* The nearest that does is 0.7003891"),
        (0, {}, "cannot have a step of 0"),
        (float("nan"), {}, "cannot have a step of nan"),
        (120, {}, "cannot have a step of 120"),
        (True, {}, "cannot have a step of True"),
        (0.01, {}, "over the limit of 33,554,432"),
        ("O99999999", {}, "over the limit"),
        ("F8000", {}, "over the limit"),
        ("H2048", {}, "over the limit"),
        ("T63", {}, "No grid is named 'T63'"),
        ("O0", {}, "No grid is named 'O0'"),
        ("N100", {}, "Use O100, or choose from: N32, .* N2000"),
        ("H6", {"order": "nested"}, "no power of two. Use H8"),
        ("H8", {"order": "spiral"}, "Choose from: ring, nested"),
        ("O96", {"order": "nested"}, "`order` is for HEALPix"),
        ("F80", {"poles": False}, "`poles` is for a step"),
    ],
)
def test_a_grid_that_cannot_be_made_is_refused(to, options, message):
    with pytest.raises(WxError, match=message):
        named_grid(to, **options)


def test_a_classic_grid_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "eccodes", None)
    with pytest.raises(WxError, match="The grid N320 needs wx's extra 'grib'"):
        named_grid("N320")
