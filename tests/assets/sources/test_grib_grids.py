"""Where the values of a GRIB field lie, and which of them are missing."""

import numpy as np
import pytest
from grib_truth import COLUMNS, GRIDS, ROWS, TrueGrid, read_grib
from writers import grib2_of, grib2_sections, raw_grib

FIELD = np.arange(ROWS * COLUMNS, dtype="f4").reshape(ROWS, COLUMNS)
GAPPY = np.where(FIELD % 3 == 1, np.nan, FIELD)
REGULAR = TrueGrid("regular", 2, 0).keys


@pytest.mark.parametrize(
    ("name", "edition"),
    [(name, n) for name in GRIDS for n in (1, 2) if GRIDS[name][0][n - 1] is not None],
)
def test_a_field_lies_where_its_scanning_mode_puts_it(name, edition):
    for mode in range(0, 256, 16 if edition == 2 else 32):
        grid = TrueGrid(name, edition, mode)
        contents, values = read_grib(raw_grib(grid.scanned(FIELD), edition, **grid.keys))
        assert not contents.refused, mode
        np.testing.assert_array_equal(
            grid.placed(contents.pieces[0], values[0])[0], FIELD, str(mode)
        )


@pytest.mark.parametrize("name", ["regular", "rotated", "secant lambert", "mercator", "azimuthal"])
@pytest.mark.parametrize("shape", [0, 5])
def test_a_grid_that_eccodes_places_rightly_is_no_correction(name, shape):
    """This also compares the formulas for an ellipsoid with those of ecCodes."""
    keys = TrueGrid(name, 2, 64).keys | {"shapeOfTheEarth": shape}
    assert read_grib(raw_grib(FIELD, **keys))[0].pieces[0].corrections == []


def test_a_grid_that_eccodes_misplaces_is_a_correction():
    [piece] = read_grib(raw_grib(FIELD, **TrueGrid("lambert", 2, 0).keys))[0].pieces
    assert "scanning mode" in piece.corrections[0]


def test_rows_do_not_drift_with_a_rounded_increment():
    keys = TrueGrid("regular", 1, 0).keys | {"Nj": 321, "jDirectionIncrementInDegrees": 0.281}
    keys["latitudeOfLastGridPointInDegrees"] = -40.0
    [piece] = read_grib(raw_grib(np.arange(321 * COLUMNS), 1, **keys))[0].pieces
    np.testing.assert_allclose(piece.lat, 50 - 0.28125 * np.arange(321), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        *(("regular", {"scanningMode": flag}, "staggers") for flag in (8, 4, 2, 1)),
        *(("regular", {"scanningMode": flag}, "do not lead") for flag in (128, 64)),
        ("gaussian", {"scanningMode": 64}, "do not lead"),
        ("mercator", {"scanningMode": 64}, "do not lead"),
        ("rotated", {"angleOfRotationInDegrees": 20.0}, "turned about"),
        ("lambert", {"projectionCentreFlag": 64}, "bipolar"),
        ("lambert", {"shapeOfTheEarth": 1}, "size of the Earth"),
        ("north polar", {"LaDInDegrees": -60.0}, "true to scale in the south"),
        ("lambert", {"gridDefinitionTemplateNumber": 31}, "type of grid (albers)"),
    ],
)
def test_a_grid_that_cannot_be_placed_is_refused(name, keys, cause):
    contents, _ = read_grib(raw_grib(FIELD, **TrueGrid(name, 2, 0).keys | keys))
    assert cause in contents.refused["t"]


SPACE_VIEW = {"gridDefinitionTemplateNumber": 90, "shapeOfTheEarth": 5, "Nr": 6_610_700}
SPACE_VIEW |= {"Nx": COLUMNS, "Ny": ROWS, "Xp": 0, "Yp": 0, "dx": 40, "dy": 40}


@pytest.mark.parametrize("mode", range(0, 256, 16))
def test_a_view_from_space_runs_as_its_mode_says(mode):
    """Its first point is below the satellite, and the next are about 2.5 degrees away."""
    scanned = TrueGrid("regular", 2, mode).scanned(FIELD)
    contents, [values] = read_grib(raw_grib(scanned, **SPACE_VIEW, scanningMode=mode))
    [piece] = contents.pieces
    i = np.rint(((piece.lon + 180) % 360 - 180) / (-2.5 if mode & 128 else 2.5)).astype(int)
    j = np.rint(piece.lat / (2.5 if mode & 64 else -2.5)).astype(int)
    np.testing.assert_array_equal(values[0], COLUMNS * j + i)


def test_a_view_past_the_edge_of_the_earth_is_refused():
    contents, _ = read_grib(raw_grib(FIELD, **SPACE_VIEW | {"dx": 4, "dy": 4}))
    assert "view from space" in contents.refused["t"]


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize(
    "field",
    [GAPPY + 9999, FIELD + 9999, 0 * FIELD + 9999, 0 * GAPPY + 7, np.nan * FIELD],
    ids=["gaps", "9999 is a value", "constant", "constant with gaps", "all missing"],
)
def test_only_the_bitmap_makes_a_point_missing(edition, field):
    _, values = read_grib(raw_grib(field, edition, **TrueGrid("regular", edition, 0).keys))
    np.testing.assert_array_equal(values[0][0], field)


@pytest.mark.parametrize("management", [1, 2])
def test_complex_packing_marks_missing_points_without_a_bitmap(management):
    """One group of 8-bit numbers, in which 255 is missing, and 254 too if there are two markers."""
    sections = grib2_sections(raw_grib(FIELD, **REGULAR))
    numbers = bytes([255, 254, *range(18)])
    template = np.array(9999, ">f4").tobytes() + bytes([0, 0, 0, 0, 8, 0, 1, management]) + bytes(8)
    template += (
        (1).to_bytes(4) + bytes([8, 8]) + (20).to_bytes(4) + b"\1" + (20).to_bytes(4) + b"\x08"
    )
    sections[5] = (47).to_bytes(4) + b"\5" + (20).to_bytes(4) + b"\0\2" + template
    sections[7] = (28).to_bytes(4) + b"\7" + bytes(3) + numbers
    _, values = read_grib(grib2_of(sections.values()))
    right = 9999.0 + np.array(list(numbers))
    right[:management] = np.nan
    np.testing.assert_array_equal(values[0].ravel(), right)


def test_a_bitmap_is_used_again_after_a_field_without_one():
    fields = [GAPPY, FIELD, GAPPY + 1]
    first, second, third = (
        grib2_sections(raw_grib(field, **REGULAR, forecastTime=n)) for n, field in enumerate(fields)
    )
    third[6] = b"\0\0\0\6\6\xfe"
    further = [each[number] for each in (second, third) for number in (4, 5, 6, 7)]
    _, values = read_grib(grib2_of([*first.values(), *further]))
    np.testing.assert_array_equal(values[0], fields)


@pytest.mark.parametrize("indicator", [1, 254])
def test_a_bitmap_that_is_not_in_the_file_is_refused(indicator):
    sections = grib2_sections(raw_grib(GAPPY, **REGULAR)) | {6: b"\0\0\0\6\6" + bytes([indicator])}
    contents, _ = read_grib(grib2_of(sections.values()))
    assert "bitmap" in contents.refused["t"]
