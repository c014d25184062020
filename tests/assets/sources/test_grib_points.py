"""GRIB fields without rows and columns, against what ecCodes and cfgrib make of them."""

import shutil
import subprocess

import eccodes
import meshes
import numpy as np
import pytest
import xarray as xr
from grib_truth import GAUSSIAN, read_grib
from raw_fields import described
from writers import raw_grib

from wx_training import WxError

OCTAHEDRAL = [20 + 4 * min(row, 31 - row) for row in range(32)]


def _corners(north, west, south, east):
    return {
        "latitudeOfFirstGridPointInDegrees": float(north),
        "longitudeOfFirstGridPointInDegrees": float(west),
        "latitudeOfLastGridPointInDegrees": float(south),
        "longitudeOfLastGridPointInDegrees": float(east),
    }


def _reduced(sample, lengths, count, gaps=False, **keys):
    message = eccodes.codes_grib_new_from_samples(sample)
    eccodes.codes_set(message, "Nj", len(lengths))
    eccodes.codes_set_array(message, "pl", lengths)
    for key, value in (keys | {"bitsPerValue": 16, "bitmapPresent": int(gaps)}).items():
        eccodes.codes_set(message, key, value)
    if sample.endswith("2"):
        eccodes.codes_set(message, "numberOfDataPoints", count)
    values = np.arange(count, dtype="f8")
    eccodes.codes_set_values(message, np.where(gaps & (values % 3 == 0), 9999, values))
    return eccodes.codes_get_message(message)


def _octahedral(edition, kind="reduced_gg", **keys):
    keys = {"N": 16, **_corners(GAUSSIAN[-1], 0, GAUSSIAN[0], 355.5), **keys}
    return _reduced(f"{kind}_pl_32_grib{edition}", OCTAHEDRAL, sum(OCTAHEDRAL), **keys)


def _regional(edition):
    lengths = OCTAHEDRAL[2:6]
    count = sum(length // 4 + 1 for length in lengths)
    keys = {"N": 16, **_corners(GAUSSIAN[-3], 0, GAUSSIAN[-6], 90)}
    return _reduced(f"reduced_gg_pl_32_grib{edition}", lengths, count, **keys)


def _reduced_lat_lon(edition):
    keys = _corners(90, 0, -90, 330) | {"jDirectionIncrementInDegrees": 30.0}
    return _reduced(f"reduced_ll_sfc_grib{edition}", [0, 6, 10, 12, 10, 6, 0], 44, True, **keys)


def _healpix(ordering):
    keys = {"gridType": "healpix", "Nside": 4, "ordering": ordering, "numberOfDataPoints": 192}
    return raw_grib(np.arange(192), **keys, longitudeOfFirstGridPointInDegrees=45.0)


def _by_eccodes(content):
    """Latitudes, longitudes and values."""
    message = eccodes.codes_new_from_message(content)
    eccodes.codes_set(message, "missingValue", 1e30)
    keys = ("latitudes", "longitudes", "values")
    lat, lon, values = (eccodes.codes_get_array(message, key) for key in keys)
    return lat, lon, np.where(values == 1e30, np.nan, values).astype("f4")


MESSAGES = {
    "octahedral": _octahedral,
    "with a bitmap": lambda edition: _octahedral(edition, gaps=True),
    "regional": _regional,
    "rotated": lambda edition: _octahedral(edition, "reduced_rotated_gg"),
    "reduced lat-lon": _reduced_lat_lon,
    "healpix in both orders": lambda edition: _healpix(edition - 1),
}


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("name", MESSAGES)
def test_points_and_values_are_those_of_eccodes(name, edition):
    content = MESSAGES[name](edition)
    contents, values = read_grib(content)
    assert not contents.refused
    [piece] = contents.pieces
    np.testing.assert_array_equal([piece.lat, piece.lon, values[0][0, 0]], _by_eccodes(content))
    assert piece.points is not None
    assert np.isnan(values[0]).any() == (name in ("with a bitmap", "reduced lat-lon"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: _octahedral(2, iScansNegatively=1), "scanning mode is 128"),
        (lambda: _octahedral(1, jScansPositively=1), "scanning mode is 64"),
        (lambda: _octahedral(2, N=4), "does not fit its number of points"),
        (lambda: raw_grib(np.arange(30), **meshes.icon_keys()), "number 26. Set `grid`"),
    ],
)
def test_points_that_cannot_be_placed_are_refused(make, cause):
    [refusal] = read_grib(make())[0].refused.values()
    assert cause in refusal


@pytest.mark.parametrize("edition", [1, 2])
def test_a_spectral_field_is_refused(edition):
    message = eccodes.codes_grib_new_from_samples(f"sh_ml_grib{edition}")
    [refusal] = read_grib(eccodes.codes_get_message(message))[0].refused.values()
    assert "it is a spectral field" in refusal


def test_winds_along_a_rotated_reduced_grid_have_no_direction():
    content = _octahedral(2, "reduced_rotated_gg", uvRelativeToGrid=1, paramId=131)
    assert read_grib(content)[0].pieces[0].along_grid.partner == ""
    assert not read_grib(_octahedral(2, uvRelativeToGrid=1, paramId=131))[0].pieces[0].along_grid


def test_icon_on_another_grid_of_the_same_size_is_refused(site):
    meshes.icon_grid().to_netcdf(site.root / "grid.nc")
    (site.data / "f").write_bytes(raw_grib(np.arange(30), **meshes.icon_keys(uuid="1" * 32)))
    with pytest.raises(WxError, match=r"data/f: .*UUID 1+, but grid\.nc has a27b"):
        site.built(source={"path": "data", "grid": "grid.nc"})


@pytest.mark.parametrize("name", ["n48_t_4steps.grib", "o1280_subarea_2t.grib", "healpix_h8.grib2"])
def test_real_files_build_with_cfgribs_values(site, real_data, name):
    path = real_data / "grids" / name
    truth = xr.load_dataset(path, engine="cfgrib", indexpath="", decode_timedelta=True)
    found = site.built(source=str(path)).to_xarray()
    for variable, values in truth.items():
        channels = [each for each in found.channel.values if each.partition("_")[0] == variable]
        if "isobaricInhPa" in values.dims:
            values = values.sortby("isobaricInhPa")
        np.testing.assert_array_equal(
            found.sel(channel=channels).values.ravel(), values.values.ravel()
        )
    np.testing.assert_array_equal(found.time, np.ravel(truth.valid_time))
    np.testing.assert_allclose([found.lat, found.lon], [truth.latitude, truth.longitude], atol=6e-5)

    truth.to_netcdf(site.root / "cfgrib.nc")
    piece = described(site.root / "cfgrib.nc").pieces[0]
    np.testing.assert_array_equal(piece.lon, truth.longitude)


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO")
def test_cdos_netcdf_of_a_reduced_grid_has_the_same_points(tmp_path):
    (tmp_path / "f.grib").write_bytes(content := _octahedral(1))
    subprocess.run(["cdo", "-s", "-f", "nc", "copy", "f.grib", "f.nc"], cwd=tmp_path, check=True)
    [piece] = described(tmp_path / "f.nc").pieces
    np.testing.assert_allclose([piece.lat, piece.lon], _by_eccodes(content)[:2], atol=1e-3)
