"""Which fields are components of a vector along their grid, and which way its x runs."""

import numpy as np
import pytest
import xarray as xr
import zarr
from archives import weather
from grib_truth import COLUMNS, ROWS, TrueGrid, read_grib
from raw_fields import described
from writers import raw_grib

from wx_assets.sources.model.vectors import partner_name

FIELD = np.arange(ROWS * COLUMNS, dtype="f4").reshape(ROWS, COLUMNS)


def _pieces(path):
    return {piece.name: piece for piece in described(path).pieces}


def _x_leads_east(piece):
    along = piece.along_grid
    steps = (np.diff(piece.lon, axis=along.x_axis) + 180) % 360 - 180
    northward = np.diff(piece.lat, axis=along.x_axis)
    return (steps if along.x_rises else -steps).mean() > np.abs(northward.mean())


@pytest.mark.parametrize(
    "pair",
    [
        *("u v", "u10 v10", "10u 10v", "U_10M V_10M", "uas vas", "uvel vvel", "siu siv"),
        *("tauu tauv", "taux tauy", "x_wind_10m y_wind_10m", "u_hybrid v_hybrid"),
        *("vozocrtx vomecrty", "velocity_x velocity_y", "UGRD_surface VGRD_surface"),
    ],
)
def test_a_partner_in_another_file_is_named_by_convention(pair):
    x, y = pair.split()
    assert (partner_name(x, "x", []), partner_name(y, "y", [])) == (y, x)


def test_the_files_own_names_come_first():
    assert partner_name("AUMFL_S", "x", ["V_10M", "AVMFL_S"]) == "AVMFL_S"
    assert partner_name("u10", "x", ["v100"]) == "v10"
    assert partner_name("first", "x", ["v10"]) == ""


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("name", ["rotated", "lambert"])
def test_grib_winds_follow_x_in_every_scanning_mode(name, edition):
    for mode in range(0, 256, 32):
        keys = TrueGrid(name, edition, mode).keys | {"uvRelativeToGrid": 1}
        messages = [raw_grib(FIELD, edition, **keys, paramId=number) for number in (165, 166, 167)]
        u, v, t = read_grib(b"".join(messages))[0].pieces
        assert (u.along_grid.axis, u.along_grid.partner) == ("x", "v10")
        assert (v.along_grid.axis, v.along_grid.partner) == ("y", "u10")
        assert t.along_grid is None
        assert _x_leads_east(u), mode


@pytest.mark.parametrize(("name", "flag"), [("lambert", 0), ("regular", 1), ("mercator", 1)])
def test_grib_winds_that_are_east_and_north_are_left_alone(name, flag):
    keys = TrueGrid(name, 2, 64).keys | {"uvRelativeToGrid": flag, "paramId": 165}
    assert read_grib(raw_grib(FIELD, **keys))[0].pieces[0].along_grid is None


@pytest.mark.parametrize("dims", [("rlat", "rlon"), ("rlon", "rlat")])
@pytest.mark.parametrize("direction", [1, -1])
def test_cf_components_are_known_by_their_standard_names(tmp_path, dims, direction):
    names = {
        "U": "grid_eastward_wind",
        "along": "sea_water_x_velocity",
        "across": "sea_water_y_velocity",
        "east": "eastward_wind",
        "square": "square_of_x_wind",
    }
    pole = {"grid_north_pole_latitude": 40.0, "grid_north_pole_longitude": -170.0}
    dataset = xr.Dataset(
        {
            name: (("rlat", "rlon"), FIELD, {"standard_name": standard, "grid_mapping": "pole"})
            for name, standard in names.items()
        },
        coords={
            "rlat": ("rlat", np.arange(ROWS), {"standard_name": "grid_latitude"}),
            "rlon": ("rlon", np.arange(COLUMNS)[::direction], {"standard_name": "grid_longitude"}),
            "pole": ((), 0, pole),
        },
    )
    dataset.transpose(*dims).to_netcdf(tmp_path / "f.nc", format="NETCDF3_CLASSIC")
    pieces = _pieces(tmp_path / "f.nc")
    found = {
        name: (piece.along_grid.axis, piece.along_grid.partner)
        for name, piece in pieces.items()
        if piece.along_grid
    }
    assert found == {"U": ("x", "V"), "along": ("x", "across"), "across": ("y", "along")}
    assert _x_leads_east(pieces["U"])


def test_wrfs_winds_are_along_its_grid(real_data):
    pieces = _pieces(real_data / "zoo" / "wrfout_cropped.nc")
    found = {name: piece.along_grid.partner for name, piece in pieces.items() if piece.along_grid}
    assert found.items() >= {"U10": "V10", "V10": "U10"}.items()
    assert found.keys() <= {"U", "V", "U10", "V10"}
    assert _x_leads_east(pieces["U10"])


def _sheared_winds():
    winds = weather(steps=3, channels=["u10", "v10"]).drop_vars(["lat", "lon"])
    y, x = np.mgrid[:5, :8]
    coords = {"lat": (("y", "x"), 50.0 - 2 * y + x), "lon": (("y", "x"), 2.0 * x + y)}
    return winds.rename(lat="y", lon="x").assign_coords(coords)


def test_marking_a_zarr_stores_winds_has_them_turned(site):
    _sheared_winds().to_dataset("channel").to_zarr(site.data / "s", zarr_format=2)
    as_they_are = site.built(regrid={"to": 2, "method": "nearest", "unmarked_winds": "east_north"})
    for name, standard_name in (("u10", "x_wind"), ("v10", "y_wind")):
        zarr.open_array(site.data / "s" / name).attrs["standard_name"] = standard_name
    assert site.built().version != as_they_are.version
