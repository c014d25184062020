"""An option is told if it matches nothing in any file of its source, whatever their formats."""

import pytest
import xarray as xr
from archives import Site, weather, write_hdf5, write_netcdf
from writers import write_grib, write_zarr, write_zip

from wx_training import WxError

OPTIONS = {"member": 1, "lead_hours": 6, "select": {"band": 1}, "axes": {"level": "band"}}


def _told(site):
    """The entries that the build says match nothing."""
    return sorted(text.split("`")[1] for text in site.warnings() if "matches nothing" in text)


@pytest.mark.parametrize(
    ("write", "told"),
    [
        (write_zarr, ["axes.level", "lead_hours", "member", "select.band"]),
        (write_hdf5, ["axes", "lead_hours", "member", "select"]),
        (
            lambda path, data: write_zip(path, {"f.nc": data}),
            ["axes.level", "lead_hours", "member", "select.band"],
        ),
    ],
    ids=["Zarr", "yearly HDF5", "zip"],
)
def test_each_format_tells_what_it_lacks(site, write, told):
    write(site.data / "file", weather())
    assert _told(site.configure(source={"path": "data", **OPTIONS})) == told


def test_an_option_for_one_file_is_not_told_for_the_others(site):
    write_grib(site.data / "f.grib", weather(channels=["t2m"]) + 180)
    site.configure(source={"path": "data", "select": {"band": 1}}, member=1)
    assert _told(site) == ["member", "select"]
    write_zip(site.data / "f.zip", {"a.nc": weather(channels="a")})
    write_zarr(site.data / "b.zarr", weather(channels="b").expand_dims(band=2, number=2))
    assert site.warnings() == []


def test_a_wx_dataset_has_no_members(site, tmp_path):
    site.built(weather())
    assert _told(Site(tmp_path / "other").configure(source=str(site.catalog), member=1)) == [
        "member"
    ]


def test_yearly_files_with_timestamps_need_no_step(site):
    write_hdf5(site.data / "2001.h5", weather())
    site.configure(source={"path": "data", "step_hours": 6, "short_leap_year": "no_feb_29"})
    assert _told(site) == ["short_leap_year", "step_hours"]


def test_a_staggered_variable_without_coordinates_is_told(site):
    wind = xr.DataArray(weather(shape=(5, 9))[:, 0].values, dims=("time", "lat", "lon_stag"))
    profile = xr.DataArray(weather()[:, 0, 0].values, dims=("time", "station"))
    write_netcdf(site.data / "f.nc", weather().to_dataset("channel").assign(U=wind, p=profile))
    [warning] = site.warnings()
    assert "data/f.nc: left out U, for lack of latitudes" in warning
    assert site.configure(channels=["a"]).warnings() == []
    with pytest.raises(WxError, match="'U' has no latitudes and longitudes"):
        site.built(channels=["a", "U"])
