"""`wx init`, and the `wx.yaml` that it writes."""

import numpy as np
import pytest
import xarray as xr
from archives import assert_holds, weather, write_hdf5, write_netcdf
from writers import grib_message, write_zip

from wx_assets.init.inspection import init_project
from wx_training import WxError


@pytest.fixture
def init(site):
    site.config.unlink()
    return lambda source="data": init_project(str(site.root / source), site.config, "era5")


def test_it_tells_what_it_found_and_never_overwrites(site, init):
    truth = weather(steps=1218, channels=["no", "10u"], shape=(9, 16), freq="72h").drop_isel(time=5)
    write_netcdf(site.root / "mes données #1" / "f.nc", truth, units="[b]K")
    done = site.command("init", "mes données #1", "--name", "era5")
    for fact in (
        "NetCDF-4 (1)",
        "[b]K",
        "9x16",
        "1,217 steps of 72 h",
        "2001-01-13T00:00 to",
        "1.4 MB",
    ):
        assert fact in done.stdout
    text = site.config.read_text()
    assert "train: [2001, 2008]\n      val: [2009, 2009]\n      test: [2010, null]" in text
    assert_holds(site.built(), truth)
    with pytest.raises(WxError, match="is already there"):
        init()
    assert site.config.read_text() == text


@pytest.mark.parametrize(
    ("steps", "splits"),
    [
        (1, {"train": ["2001-01-01T00:00", None]}),
        (
            1460,
            {"train": ["2001-01", "2001-10"], "val": ["2001-11"] * 2, "test": ["2001-12", None]},
        ),
        (120, {"val": ["2001-01-25", "2001-01-27"]}),
    ],
)
def test_splits_fall_on_the_roundest_dates(site, init, steps, splits):
    write_netcdf(site.data / "f.nc", weather(steps=steps))
    assert splits.items() <= init()["settings"]["splits"].items()
    assert site.built().events.steps.sum() == steps


def test_split_folders_become_dates(site, init):
    for folder, year in (("train", 2001), ("test", 2002), ("train", 2003), ("out_of_sample", 2004)):
        write_hdf5(site.data / folder / f"{year}.h5", weather(str(year), 4))
    assert init()["settings"]["splits"]["val"] == [["2002-01-01T00:00", "2002-01-01T18:00"]]
    assert site.built().events.split.tolist() == ["train", "val", "train", "test"]


def test_it_writes_what_makes_the_variables_fit(site, init):
    hourly = weather(steps=100, channels=["on", "z"], freq="1h")
    aloft = weather("2001-01-02", channels=["z_500"])
    write_netcdf(site.data / "surface.nc", hourly)
    write_netcdf(
        site.data / "aloft.nc",
        aloft.rename(channel="level").assign_coords(level=[500]).to_dataset(name="z"),
    )
    write_netcdf(site.data / "waves.nc", weather(channels=["swh"], shape=(3, 4)))
    write_netcdf(site.data / "once.nc", weather("1979", 1, channels=["lsm"]))
    assert list(init()["left_out"]) == ["swh"]
    ds = site.built()
    assert_holds(ds, xr.concat([hourly[24::6], aloft[:13]], "channel"))
    np.testing.assert_array_equal(ds.static["lsm"], weather("1979", 1, channels="a")[0, 0])


def test_a_refusal_that_a_setting_cures_leaves_a_file_to_set_it_in(site, init):
    (site.data / "f.nc").write_text("<html>")
    with pytest.raises(WxError, match="f.nc: is not NetCDF"):
        init()
    assert not site.config.exists()
    write_netcdf(site.data / "f.nc", weather().expand_dims(number=2))
    done = site.command("init", "data", "--name", "era5")
    assert done.returncode == 1
    assert "Set `member: 0`" in done.stderr
    site.config.write_text(site.config.read_text() + "    member: 1\n")
    assert_holds(site.built(), weather())


def _grib_ensemble():
    field = weather(steps=1)[0, 0]
    keys = {"productDefinitionTemplateNumber": 1}
    return b"".join(grib_message(field, "2t", **keys, number=member) for member in (1, 2))


def _ensemble_in_grib(folder):
    (folder / "f.grib").write_bytes(_grib_ensemble())


def _ensemble_in_a_zip(folder):
    write_zip(folder / "f.zip", {"f.grib": _grib_ensemble()})


def _no_year_in_a_zip(folder):
    write_hdf5(member := folder.parent / "f.h5", weather(), bare=True)
    write_zip(folder / "f.zip", {"f.h5": member.read_bytes()})


def _no_year_beside_a_damaged_file(folder):
    write_hdf5(folder / "f.h5", weather(), bare=True)
    (folder / "a.nc").write_text("<html>")


def _part_of_a_year(folder):
    write_hdf5(folder / "2001.h5", weather(), bare=True)


def _a_row_twice(folder):
    write_netcdf(folder / "f.nc", weather()[:, :, [0, 1, 1, 2]])


def _only_a_static_field_with_a_row_twice(folder):
    field = weather()[0, 0, [0, 1, 1, 2]].reset_coords(drop=True)
    write_netcdf(folder / "f.nc", field.to_dataset(name="lsm"))


def _two_units(folder):
    write_netcdf(folder / "a.nc", weather()[:20], units="K")
    write_netcdf(folder / "b.nc", weather()[20:], units="m")


@pytest.mark.parametrize(
    ("write", "advice"),
    [
        (_ensemble_in_grib, "Set `member: 1`"),
        (_ensemble_in_a_zip, "Set `member: 1`"),
        (_no_year_in_a_zip, "set `start`"),
        (_no_year_beside_a_damaged_file, "set `start`"),
        (_part_of_a_year, "Set `step_hours`"),
        (_a_row_twice, "Set `lat`"),
        (_only_a_static_field_with_a_row_twice, "Set `lat`"),
        (_two_units, "set `units`"),
    ],
)
def test_the_file_is_written_wherever_the_need_for_a_setting_arises(site, init, write, advice):
    write(site.data)
    assert advice in init()["problem"]
    assert site.config.exists()


def test_no_file_is_written_for_a_damaged_member_of_a_zip(site, init):
    write_zip(site.data / "f.zip", {"f.nc": b"<html>"})
    with pytest.raises(WxError, match="its member 'f.nc': is not NetCDF"):
        init()
    assert not site.config.exists()
