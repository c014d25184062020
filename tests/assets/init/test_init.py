"""`wx init`, and the `wx.yaml` that it writes."""

import numpy as np
import pytest
import xarray as xr
from archives import assert_holds, weather, write_hdf5, write_netcdf

from wx_assets.init.inspection import start_project
from wx_training import WxError


@pytest.fixture
def init(site):
    site.config.unlink()
    return lambda source="data": start_project(str(site.root / source), site.config, "era5")


def test_it_tells_what_it_found_and_never_overwrites(site, init):
    truth = weather(steps=4 * 3652, channels=["no", "10u"], shape=(3, 4)).drop_isel(time=5)
    write_netcdf(site.root / "mes données #1" / "f.nc", truth, units="[b]K")
    done = site.wx("init", "mes données #1", "--name", "era5")
    for fact in (
        "NetCDF-4 (1)",
        "[b]K",
        "3x4",
        "14,607 steps of 6 h",
        "2001-01-02T00:00 to",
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
    done = site.wx("init", "data", "--name", "era5")
    assert done.returncode == 1
    assert "Set `member: 0`" in done.stderr
    site.config.write_text(site.config.read_text() + "    member: 1\n")
    assert_holds(site.built(), weather())
