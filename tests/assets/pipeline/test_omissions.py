"""Warnings of settings that have no effect, and of data that a dataset leaves out."""

import json
import shutil

import pytest
import xarray as xr
from archives import ROOT, Site, weather, write_hdf5, write_netcdf
from writers import write_anemoi, write_npz, write_zarr

from wx_assets.config.schema import ProjectConfig
from wx_catalog.settings.yaml_file import parse_document
from wx_training import WxError


def _aloft(name, levels):
    data = weather(channels=levels).rename(channel="level")
    return data.to_dataset(name=name)


def _assert_told(warnings, *phrases):
    """There is one warning for each phrase, and no other."""
    assert len(warnings) == len(phrases), warnings
    for phrase in phrases:
        assert any(phrase in warning for warning in warnings), (phrase, warnings)


def test_names_count_if_any_file_of_their_own_source_has_them(site):
    write_netcdf(site.data / "a.nc", weather(channels=["a"]))
    write_zarr(site.data / "b.zarr", weather(channels=["b"]))
    write_netcdf(site.root / "c.nc", weather(channels=["c"]))
    options = {"rename": {"a": "x", "c": "y"}, "units": {"b": "K", "x": "K", "bb": "K"}}
    site.configure(source=[{"path": "data", **options}, "c.nc"])
    _assert_told(site.warnings(), "`rename.c` on its source", "`units.bb` on its source")
    assert site.open().channels == ("b", "c", "x")


def test_options_that_a_narrower_source_overrules(site):
    write_netcdf(site.data / "a.nc", weather())
    write_netcdf(site.data / "b.nc", weather("2001-01-11", seed=1))
    narrow = [{"path": f"data/{name}.nc", "rename": {"a": "x"}} for name in "ab"]
    site.configure(source=[{"path": "data", "shift_hours": 1}, *narrow], rename={"a": "y"})
    _assert_told(site.warnings(), "`shift_hours` on this one", "`rename.a` in wx.yaml")


def test_a_reader_of_ones_own_takes_no_options(site):
    shutil.copy(ROOT / "examples/npz_reader.py", site.root)
    write_npz(site.data / "f.npz", weather())
    source = {"path": "data", "reader": "npz_reader:Npz", "fill_value": 0, "shift_hours": 1}
    site.configure(source=source, member=1)
    _assert_told(site.warnings(), "`fill_value` on its source", "`member` in wx.yaml")


def test_the_folder_of_one_dataset_is_not_another(site, tmp_path):
    site.built(weather())
    other = Site(tmp_path / "other").configure(source={"path": str(site.home), "dataset": "gfs"})
    _assert_told(other.warnings(), "`dataset` on its source matches nothing")


def test_unknown_keys_of_data_json_are_told_without_a_new_fingerprint(site):
    write_hdf5(site.data / "2001.h5", weather())
    known = {"dataset_name": "era5", "attrs": {}, "dims": ["time", "channel", "lat", "lon"]}
    (site.data / "data.json").write_text(json.dumps(known | {"dhours": 6}))
    assert site.warnings() == []
    mistyped = {"dhours": 6, "h5path": "x", "coords": {"channels": []}, "dims": ["channel", "time"]}
    (site.data / "data.json").write_text(json.dumps(mistyped))
    stages = site.build()
    assert all(stage.reused for stage in stages.values())
    _assert_told(stages["zarr_store"].warnings, "mean 'h5_path'", "mean 'channel'", "`dims` is")


@pytest.mark.parametrize(
    "settings", ["<<: {coarsen: 2}, step: 6h, step: 12h", "rename: {850: a, '850': b}"]
)
def test_a_repeated_key_that_yaml_lets_pass_is_told(caplog, settings):
    parse_document(f"datasets: {{d: {{source: x, {settings}}}}}", "wx.yaml", ProjectConfig)
    _assert_told(caplog.messages, "is also set in line 1")
    with pytest.raises(WxError, match="duplicate key"):
        parse_document("datasets: {d: {source: x, source: y}}", "wx.yaml", ProjectConfig)


@pytest.mark.parametrize(
    ("settings", "phrases"),
    [
        ({"levels": [500, 850]}, ["850 of `levels` in wx.yaml is not there for q", "all of stl"]),
        ({"levels": [500], "channels": ["z", "q", "stl_1"]}, []),
        ({"levels": [500], "channels": ["z_850"]}, ["500 of `levels` in wx.yaml matches none"]),
        ({"levels": [], "region": {"lat": [0, 140]}}, ["is empty", "beyond the pole"]),
        ({"static": ["z"]}, ["`static` in wx.yaml names 'z'"]),
        ({"channels": ["z"], "accumulate": {"q": "6h"}}, ["`accumulate` in wx.yaml names 'q'"]),
    ],
)
def test_entries_that_a_file_has_but_that_choose_nothing(site, settings, phrases):
    soil = _aloft("stl", [1, 2]).rename(level="depth")
    humidity = _aloft("q", [300, 500]).rename(level="plev")
    write_netcdf(site.data / "f.nc", xr.merge([_aloft("z", [500, 850]), humidity, soil]))
    _assert_told(site.configure(**settings).warnings(), *phrases)


@pytest.mark.parametrize(("write", "joint"), [(write_hdf5, ""), (write_anemoi, "_")])
def test_levels_in_channel_names_need_channels(site, write, joint):
    names = ["u10", f"u{joint}500", f"u{joint}850", "t2m"]
    write(site.data / "named", weather(channels=names) - 120)
    with pytest.raises(WxError, match=rf"write `channels: \[u10, u{joint}500, t2m\]`"):
        site.built(levels=[500])
    write_netcdf(site.data / "z.nc", _aloft("z", [500, 850]))
    _assert_told(site.warnings(), f"write `channels: [u10, u{joint}500, t2m, z_500]`")
    assert site.open().channels == (*names, "z_500")


def test_files_that_are_left_out_are_told_once(site):
    for year in (2000, 2001, 2002):
        write_netcdf(site.data / f"{year}.nc", weather(str(year)))
    write_netcdf(site.data / "copy.nc", weather()[:5])
    write_netcdf(site.data / "other.nc", weather(channels="d"))
    write_zarr(site.data / "taken.zarr", weather(channels="ef"))
    write_zarr(site.data / "unused.zarr", weather(channels="g"))
    site.configure(period=2001, channels=["a", "e"])
    _assert_told(
        site.warnings(),
        "data/2000.nc: left out, as `period` in wx.yaml starts later",
        "data/2002.nc: left out, as `period` in wx.yaml ends earlier",
        "data/other.nc, data/unused.zarr: left out",
    )
    assert site.warnings() == []
    write_netcdf(site.data / "2003.nc", weather("2003"))
    write_netcdf(site.data / "2001.nc", xr.concat([weather(), weather("2004")], "time"))
    _assert_told(site.warnings(), "data/2003.nc: left out", "data/2001.nc: left out from where")
    assert site.warnings() == []


def test_step_thins_times_silently_but_not_a_stretch_with_other_hours(site):
    write_netcdf(site.data / "hourly.nc", weather(steps=100, freq="1h"))
    assert site.configure(step="6h").warnings() == []
    write_netcdf(site.data / "late.nc", weather("2002-01-01T03", 4))
    _assert_told(site.warnings(), "data/late.nc: left out 2002-01-01T03:00 to 2002-01-01T21:00")


def test_init_says_where_it_ends_the_period_and_the_build_that_a_file_comes_after(site):
    site.config.unlink()
    truth = weather(channels="ab")
    write_netcdf(site.data / "a.nc", truth[:, :1])
    write_netcdf(site.data / "b.nc", truth[:20, 1:])
    done = site.command("init", "data", "--name", "era5")
    assert "`period` ends at 2001-01-05T18:00, where 'b' ends" in done.stderr
    assert site.warnings() == []
    write_netcdf(site.data / "b_late.nc", truth[20:, 1:])
    _assert_told(site.warnings(), "data/b_late.nc: left out, as `period`")
