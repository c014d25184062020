"""The quirks of NetCDF and yearly HDF5, and files that do not fit."""

import gzip
import json

import h5py
import numpy as np
import pytest
import xarray as xr
from archives import assert_holds, weather, write_hdf5, write_netcdf

from wx_training import WxError

pytestmark = pytest.mark.usefixtures("short_shards")


@pytest.mark.parametrize("write", [write_netcdf, write_hdf5])
def test_channels_are_chosen_by_name_or_index(site, write):
    write(site.data / "f.h5", truth := weather())
    assert_holds(site.built(channels=["c", 0]), truth.sel(channel=["c", "a"]))


def test_a_large_grid_has_a_chunk_for_each_channel(site):
    ds = site.built(truth := weather(steps=12, shape=(181, 200)))
    assert_holds(ds, truth)
    assert xr.open_zarr(ds.store_path, chunks=None).fields.encoding["chunks"] == (1, 1, 181, 200)


def test_each_file_has_its_own_packing(site):
    for name, start, scale in (("a.nc", "2001-01-01", 0.01), ("b.nc", "2001-01-11", 0.07)):
        packing = {"dtype": "int16", "scale_factor": scale, "add_offset": 90, "_FillValue": -99}
        data = weather(start, channels="a")
        data[1, 0, 0, 0] = np.nan
        write_netcdf(site.data / name, data, encoding={"a": packing}, format="NETCDF3_64BIT")
    decoded = xr.concat([xr.load_dataset(site.data / name) for name in ("a.nc", "b.nc")], "time")
    assert_holds(site.built(), decoded.to_dataarray("channel").transpose("time", ...).astype("f4"))


def test_levels_become_channels(site):
    truth = weather(channels=["z_500", "z_850", "z_1000"])
    levels = truth.rename(channel="level").assign_coords(level=[500.0, 850.0, 1000.0])
    write_netcdf(site.data / "z.nc", levels.to_dataset(name="z"))
    assert_holds(site.built(channels=["z_1000", "z_500"]), truth[:, [2, 0]])


def test_a_region_over_greenwich_stays_in_one_piece(site):
    truth = weather().assign_coords(lon=np.arange(-3, 5) * 0.1)
    eastern = truth.assign_coords(lon=(truth.lon % 360).astype(np.float32)).sortby("lon")
    assert_holds(site.built(eastern), truth)


def test_a_model_calendar_is_kept(site):
    truth = weather("2001-02-25", calendar="360_day", use_cftime=True)
    assert_holds(site.built(truth), truth)


def test_a_forecast_is_placed_at_its_valid_time(site):
    truth = weather()
    forecast = truth.assign_coords(step=np.timedelta64(6, "h"), valid_time=truth.time.variable)
    forecast["time"] = truth.time.values - np.timedelta64(6, "h")
    assert_holds(site.built(forecast), truth)
    assert_holds(site.built(forecast.drop_vars("valid_time")), truth)


@pytest.mark.parametrize(
    ("units", "values", "first", "step"),
    [
        ("hours since 2020-1-1 12", [0, 6], "2020-01-01T12", "6h"),
        ("hours since 2020-01-01T12Z", [0, 6], "2020-01-01T12", "6h"),
        ("Hours since 2020-01-01  12:30:00.0 -6:00", [0, 6], "2020-01-01T18:30", "6h"),
        ("seconds since 1970-01-01 00:00:00 0:00", [0, 60], "1970", "1min"),
        (
            "days since 1990-01-01",
            np.arange(240_001, 240_005, dtype="f4") / 24,
            "2017-05-19T01",
            "1h",
        ),
        ("day as %Y%m%d.%f", [20200228.75, 20200229.0], "2020-02-28T18", "6h"),
        ("months since 1960-01-01", [11, 12, 13], "1960-12", "MS"),
        ("", [20231201, 20240101], "2023-12", "MS"),
    ],
)
def test_each_way_to_write_times(site, units, values, first, step):
    truth = weather(first, len(values), freq=step)
    assert_holds(site.built(truth.assign_coords(time=("time", values, {"units": units}))), truth)


def test_one_lead_time_of_a_weatherbench_forecast_is_still_added(site):
    truth, lead = weather(), np.timedelta64(48, "h")
    starts = "time", truth.time.values - lead, {"standard_name": "time"}
    assert_holds(site.built(truth.assign_coords(time=starts, prediction_timedelta=lead)), truth)


def test_a_source_is_given_what_it_lacks(site):
    truth = weather(channels=["a_0", "a_1"])
    bare = truth.copy().drop_vars(["time", "channel", "lat", "lon"])
    bare[3, 0, 0, 0], truth[3, 0, 0, 0] = -999, np.nan
    bare = bare.rename(time="n", channel="k", lat="j", lon="i").expand_dims(run=2)
    write_netcdf(site.data / "f.nc", bare.to_dataset(name="a"))
    source = {"path": "data", "lat": truth.lat.values.tolist(), "lon": {"first": 0, "step": 45}}
    cures = {
        "select": {"run": 1},
        "axes": {"time": "n", "level": "k"},
        "start": "2001-01-01",
    }
    for key, value in cures.items():
        with pytest.raises(WxError, match=f"f.nc: .*`{key}"):
            site.built(source=source)
        source |= {key: value, "step_hours": 6, "fill_value": -999}
    assert_holds(site.built(source=source), truth)


def test_units_may_be_spelled_differently(site):
    for number, units in enumerate(["m s**-1", "m/s", "knots?"]):
        write_netcdf(site.data / f"{number}.nc", weather(f"200{number}"), units=units)
    odd = {"path": "data/2.nc", "units": dict.fromkeys("abc", "m s-1")}
    assert site.built(source=["data/[01].nc", odd]).units == ("m s**-1",) * 3


def test_stray_files_are_skipped_and_nothing_is_written_beside_the_sources(site):
    for name in (".DS_Store", "._all.nc", "README", "notes.txt", "b.nc.part", "all.nc.idx"):
        (site.data / name).write_text("not data")
    write_netcdf(site.data / "all.nc", truth := weather())
    before = sorted(site.data.iterdir())
    assert_holds(site.built(source="."), truth)
    assert_holds(site.built(source="d*/*"), truth)
    assert sorted(site.data.iterdir()) == before


class TestYearly:
    def years(self, site, *counts, first=2003, freq="6h"):
        names = ["channel_0", "channel_1"]
        parts = [
            weather(f"{year}-01-01", count, channels=names, seed=year, freq=freq)
            for year, count in enumerate(counts, first)
        ]
        for year, part in enumerate(parts, first):
            write_hdf5(site.data / f"{year}.h5", part, bare=True)
        return xr.concat(parts, "time")

    @pytest.fixture(autouse=True)
    def _long_shards(self, short_shards, monkeypatch):
        monkeypatch.undo()

    def test_a_year_still_being_filled_takes_the_step_of_the_others(self, site):
        truth = self.years(site, 1460, 1464, 730)
        assert_holds(site.built(), truth)
        assert "taken to be global" in site.warnings()[0]

    def test_a_short_file_needs_its_step(self, site):
        truth = self.years(site, 50, freq="3h")
        with pytest.raises(WxError, match=r"2003\.h5.*50 steps.*step_hours"):
            site.build()
        assert_holds(site.built(source={"path": "data", "step_hours": 3}), truth)

    def test_years_must_agree_on_the_step(self, site):
        self.years(site, 1460, 732, 1460)
        with pytest.raises(WxError, match=r"2003\.h5 implies 6 h; data/2004\.h5 implies 12 h"):
            site.build()

    @pytest.mark.parametrize(("choice", "last"), [("no_feb_29", "12-31"), ("no_dec_31", "12-30")])
    def test_a_short_leap_year_is_ambiguous(self, site, choice, last):
        self.years(site, 1460, first=2004)
        with pytest.raises(WxError, match=r"2004\.h5.*short_leap_year"):
            site.build()
        times = site.built(source={"path": "data", "short_leap_year": choice}).to_xarray().time
        assert times[-1] == np.datetime64(f"2004-{last}T18")
        assert (np.datetime64("2004-02-29") in times.values) == (choice == "no_dec_31")

    def test_720_rows_lack_the_south_pole(self, site):
        write_hdf5(site.data / "2001.h5", weather(steps=2, shape=(720, 1440)), bare=True)
        ds = site.built(source={"path": "data", "step_hours": 6})
        assert (ds.lat[0], ds.lat[-1], ds.lon[-1]) == (90, -89.75, 359.75)

    def test_data_json_is_part_of_the_fingerprint(self, site):
        self.years(site, 20)
        for names in (["u", "v"], ["v", "u"]):
            document = json.dumps({"dhours": 6, "coord": {"channel": names}})
            (site.data / "data.json").write_text(document, "utf-8-sig")
            assert site.built().channels == tuple(names)
        (site.data / "data.json").write_bytes(b'{"dhours": 6,\r\n "dhours": 3}')
        with pytest.raises(WxError, match="data.json: .*'dhours' appears twice"):
            site.build()
        (site.data / "data.json").write_text('{"dhours": "six"}')
        with pytest.raises(WxError, match="data.json: 'six' cannot give `step_hours`"):
            site.build()

    def test_onescience_attributes_name_the_channels_and_the_step(self, site):
        truth = self.years(site, 30, freq="3h").assign_coords(channel=["10u", "no"])
        with h5py.File(site.data / "2003.h5", "a") as file:
            file["fields"].attrs.update(variables=["10u", "no"], time_step=3)
            file["global_means"] = np.zeros((1, 2, 1, 1))
        assert_holds(site.built(), truth)

    def test_steps_that_have_no_timestamp_yet_are_left_out(self, site):
        write_hdf5(site.data / "f.h5", truth := weather())
        with h5py.File(site.data / "f.h5", "a") as file:
            file["timestamp"][25:] = 0
        assert_holds(site.built(), truth[:25])

    def test_steps_marked_invalid_are_blank(self, site):
        write_hdf5(site.data / "f.h5", truth := weather())
        with h5py.File(site.data / "f.h5", "a") as file:
            file["valid_data"] = np.arange(120).reshape(40, 3) != 7
        truth[2, 1] = np.nan
        assert_holds(site.built(), truth)


def _cut(path, **options):
    write_netcdf(path, weather("2001-01-11"), **options)
    path.write_bytes(path.read_bytes()[:-900])


def _virtual(path):
    layout = h5py.VirtualLayout((40, 3, 5, 8), "f4")
    layout[:] = h5py.VirtualSource("elsewhere.h5", "fields", (40, 3, 5, 8))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("fields", layout)


LATER = "2001-01-11"
FAULTS = {
    r"grid of 'a' is 5x6.*good\.nc has 'a' on 5x8": lambda p: write_netcdf(
        p, weather(LATER, shape=(5, 6))
    ),
    r"'a' is in 'degC', but data/good\.nc has it in 'K'": lambda p: write_netcdf(
        p, weather(LATER), units="degC"
    ),
    r"'a' at 2001-01-10T00:00 is given twice": lambda p: write_netcdf(p, weather("2001-01-10")),
    r"no file has 'c' then": lambda p: write_netcdf(p, weather(LATER, channels="ab")),
    r"calendar is noleap": lambda p: write_netcdf(p, weather(LATER, calendar="noleap")),
    r"axis 'number' of length 2": lambda p: write_netcdf(p, weather(LATER).expand_dims(number=2)),
    r"cannot be read.*truncated": _cut,
    r"cannot be read.*cut short": lambda p: _cut(p, format="NETCDF3_CLASSIC"),
    r"other bytes after its gzip": lambda p: p.write_bytes(gzip.compress(b"CDF") + b"?"),
    r"is empty": lambda p: p.touch(),
    r"is not GRIB 1 or 2": lambda p: p.write_bytes(b"GRIB" + bytes(100)),
    r"not NetCDF, HDF5, GRIB or a zip": lambda p: p.write_text("<html>Log in</html>"),
    r"elsewhere\.h5, which is missing": _virtual,
    r"No such file": lambda p: p.symlink_to("unmounted"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_file_that_does_not_fit_is_named_and_nothing_is_lost(site, message):
    write_netcdf(site.data / "good.nc", weather())
    good = site.built()
    FAULTS[message](site.data / "bad.nc")
    with pytest.raises(WxError, match=message) as caught:
        site.build()
    assert "data/bad.nc" in str(caught.value)
    assert site.open().version == good.version


def test_all_unreadable_files_are_named_at_once(site):
    for name in ("a.nc", "b.nc"):
        (site.data / name).touch()
    with pytest.raises(WxError, match=r"a\.nc: is empty.*\ndata/b\.nc: is empty"):
        site.build()


def test_a_variable_that_is_not_chosen_is_never_refused(site):
    dataset = (truth := weather()).to_dataset("channel")
    write_netcdf(site.data / "f.nc", dataset.assign(c=dataset.c.expand_dims(number=2)))
    assert_holds(site.built(channels=["a", "b"]), truth[:, :2])


def test_fields_without_time_are_static_and_must_agree(site):
    data, height = weather(), weather(seed=5)[0, 0].reset_coords(drop=True)
    write_netcdf(site.data / "a.nc", data[:20].to_dataset("channel").assign(height=height))
    write_netcdf(site.data / "b.nc", data[20:].to_dataset("channel").assign(height=height[::-1]))
    ds = site.built()
    assert_holds(ds, data)
    assert list(ds.static) == ["height"]
    np.testing.assert_array_equal(ds.static["height"], height)
    np.testing.assert_array_equal(xr.open_zarr(ds.store_path, chunks=None).static[0], height)
    write_netcdf(site.data / "c.nc", (height + 1).to_dataset(name="height"))
    with pytest.raises(WxError, match=r"c\.nc: the static field 'height' differs.*`static`"):
        site.build()
    assert site.built(static=[]).static == site.built(channels=["a"]).static == {}


def test_the_mask_holds_points_that_are_ever_missing(site):
    data, expected = weather(), np.zeros((3, 5, 8), bool)
    data[:, 0, :2] = data[33, 1, 4, 4] = data[12, 2] = np.nan  # Land, a hole, and a blank step.
    expected[0, :2] = expected[1, 4, 4] = True
    write_netcdf(site.data / "a.nc", data[:30])
    site.build()
    write_netcdf(site.data / "b.nc", data[30:])
    np.testing.assert_array_equal(site.built().missing, expected)
