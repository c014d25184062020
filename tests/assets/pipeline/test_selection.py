"""Taking less than the files hold, and joining files that overlap."""

import numpy as np
import pytest
import xarray as xr
from archives import Site, assert_holds, band_areas, weather, write_netcdf
from writers import grib_message, write_zarr

from wx_training import WxError

pytestmark = pytest.mark.usefixtures("short_shards")

HOUR = np.timedelta64(1, "h")


def _on_levels(name, levels, **options):
    truth = weather(channels=[f"{name}_{level}" for level in levels], **options)
    return truth, truth.rename(channel="level").assign_coords(level=levels).to_dataset(name=name)


def test_variables_and_levels_are_chosen_and_renamed(site):
    (z, heights), (t, heat) = (
        _on_levels("z", [850, 500, 50]),
        _on_levels("t", [50, 500, 850], seed=1),
    )
    write_netcdf(site.data / "f.nc", heights)
    write_netcdf(site.data / "g.nc", heat.rename(t="temperature"))
    rename = {"temperature": "t"}
    ds = site.built(channels=["z", "t_50"], levels=[850, 500], rename=rename)
    assert_holds(ds, xr.concat([z[:, [1, 0]], t[:, :1]], "channel"))
    assert site.built(levels=500, rename=rename).channels == ("t_500", "z_500")


def test_files_of_one_level_join_whatever_its_unit(site):
    truth, dataset = _on_levels("z", [500, 850, 1000])
    write_netcdf(site.data / "a.nc", dataset.sel(level=1000))
    write_netcdf(site.data / "b.nc", dataset.sel(level=[850]))
    in_pascals = dataset.sel(level=500, drop=True).assign_coords(plev=((), 5e4, {"units": "Pa"}))
    write_netcdf(site.data / "c.nc", in_pascals)
    assert_holds(site.built(), truth)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rename": {"aa": "x"}}, "`rename` in wx.yaml names 'aa'.*Did you mean 'a'"),
        ({"rename": {"a": "b"}}, "'b' at .* is given twice"),
        ({"static": ["lsm"]}, "`static` in wx.yaml names 'lsm'"),
        ({"levels": [500]}, "`levels` in wx.yaml has 500"),
        ({"period": 1999}, "runs from 2001-01-01T00:00 to 2001-01-10T18:00. Check `period`"),
        ({"step": "9h"}, "steps are 6 h apart"),
        ({"region": {"lat": [10, 20]}}, "`region` does not fit"),
        ({"coarsen": 3}, "cannot be coarsened by 3"),
        ({"accumulate": {"a": "1h"}}, "6 h apart, never cover a whole step of 6 h"),
        ({"accumulate": {"a": "sum"}}, "does not say what each value sums over"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused(site, settings, message):
    with pytest.raises(WxError, match=message):
        site.built(weather(), **settings)


@pytest.mark.parametrize(("lon", "columns"), [([130, -130], [3, 4, 5]), ([310, 50], [7, 0, 1])])
def test_a_region_may_cross_the_date_line_or_greenwich(site, lon, columns):
    truth = weather()[..., columns]
    truth["lon"] = (truth.lon.values[0] + 180) % 360 - 180 + 45 * np.arange(3)
    assert_holds(site.built(weather(), region={"lon": lon}), truth)


def test_a_region_or_a_period_joins_files_on_other_grids(site):
    truth = weather()
    write_netcdf(site.data / "a.nc", truth[:20])
    write_netcdf(site.data / "b.nc", truth[20:, :, :4])
    assert_holds(site.built(region={"lat": [-45, 90]}), truth[:, :, :4])
    assert_holds(site.built(period=[None, "2001-01-05"]), truth[:20])


@pytest.mark.parametrize("chunks", [None, (40, 3, 5)])
def test_coarsening_weighs_by_area_and_skips_missing_points(site, chunks):
    data = weather(shape=(13, 16), channels="a")
    data[:, 0, :2, :3] = np.nan
    write_netcdf(site.data / "f.nc", data[:, :, ::-1], encoding={"a": {"chunksizes": chunks}})
    weights = xr.DataArray(band_areas(data.lat.values), {"lat": data.lat}).where(data.notnull())
    total, weight = (
        each.coarsen(lat=2, lon=2, boundary="trim").sum() for each in (data * weights, weights)
    )
    found = site.built(coarsen=2).to_xarray()
    xr.testing.assert_allclose(found.drop_vars("units"), total / weight, rtol=1e-7)
    assert "leaves out the last 1 rows" in site.warnings()[0]


def test_an_ensemble_needs_its_member(site):
    members = xr.concat([weather(seed=n) for n in range(3)], "number").assign_coords(
        number=[1, 2, 3]
    )
    with pytest.raises(WxError, match=r"all\.nc: .*'number' of length 3.*Set `member: 1`"):
        site.built(members)
    assert_holds(site.built(member=2), weather(seed=1))
    with pytest.raises(WxError, match="`member` is 9, which it lacks. Choose from 1, 2, 3"):
        site.built(member=9)
    (site.data / "all.nc").unlink()
    for member in members:
        write_netcdf(site.data / f"{member.number.item()}.nc", member)
    assert_holds(site.built(member=3), weather(seed=2))


def test_a_field_with_one_time_can_be_static(site):
    write_netcdf(site.data / "once.nc", mask := weather("1979-01-01", 1, channels=["lsm"]))
    with pytest.raises(WxError, match="goes under `static`"):
        site.built(truth := weather())
    ds = site.built(static=["lsm"], period=2001)
    assert_holds(ds, truth)
    np.testing.assert_array_equal(ds.static["lsm"], mask[0, 0])


def test_a_static_z_leaves_the_levels_of_z_alone_and_must_not_change(site):
    truth, aloft = _on_levels("z", [500, 850])
    write_netcdf(site.data / "aloft.nc", aloft)
    write_netcdf(site.data / "surface.nc", weather(steps=1, channels="z"))
    assert_holds(ds := site.built(static=["z"]), truth)
    assert list(ds.static) == ["z"]
    with pytest.raises(WxError, match="'z_500' changes with time"):
        site.built(static=["z", "z_500"])


def test_monthly_means_are_matched_by_month(site):
    truth = weather(steps=5, freq="MS")
    write_netcdf(site.data / "a.nc", truth[:, :2])
    write_netcdf(site.data / "c.nc", truth[:, 2:].assign_coords(time=truth.time + 6 * HOUR))
    assert_holds(site.built(), truth)


def test_a_few_stray_times_do_not_move_the_step(site):
    truth = weather("2001-01-01T03")
    write_netcdf(site.data / "stray.nc", weather("2002", 4))
    assert_holds(site.built(truth, step="12h"), truth[::2])


def test_a_file_outside_the_period_need_not_fit_the_region(site):
    write_netcdf(site.data / "old.nc", weather("1990")[:, :, 3:])
    assert_holds(site.built(weather(), period=2001, region={"lat": [0, 90]}), weather()[:, :, :3])


class TestSums:
    hourly = weather(steps=150, channels=["t2m", "tp"], freq="1h")
    rain = hourly[:, 1].astype("f8")

    def check(self, ds, first=6):
        truth = self.hourly.copy()
        truth[:, 1] = self.rain.rolling(time=6).sum()
        found = ds.to_xarray().drop_vars("units")
        xr.testing.assert_allclose(found, truth[first::6], rtol=3e-6)

    def test_hourly_rain_adds_up_the_same_however_files_divide_it(self, site, tmp_path):
        settings = {"step": "6h", "accumulate": {"tp": "1h"}}
        write_netcdf(site.data / "a.nc", self.hourly[:64])
        write_netcdf(site.data / "b.nc", self.hourly[64:][::-1])
        self.check(ds := site.built(**settings))
        assert "Left out 2001-01-01T00:00" in site.warnings()[0]
        other = Site(tmp_path / "other")
        write_zarr(other.data / "f.zarr", self.hourly)
        assert other.built(**settings).version == ds.version
        self.check(other.built(**settings, period=["2001-01-02", None]), first=24)

    def test_a_corrected_hour_changes_its_sum(self, site):
        site.built(self.hourly, step="6h", accumulate={"tp": "1h"})
        corrected = self.hourly.copy()
        corrected[8, 1] += 1000
        change = site.open().to_xarray().load() - site.built(corrected).to_xarray()
        assert np.flatnonzero(abs(change).max(("channel", "lat", "lon")) > 999).tolist() == [1]

    def test_a_missing_hour_is_a_gap_and_no_smaller_sum(self, site):
        ds = site.built(self.hourly.drop_isel(time=20), step="6h", accumulate={"tp": "1h"})
        assert np.datetime64("2001-01-02T00") not in ds.to_xarray().time.values
        assert ds.to_xarray().sizes["time"] == 23

    def test_rain_is_never_sampled_unasked(self, site):
        with pytest.raises(WxError, match=r"'tp' is a sum over time.*`accumulate: \{tp: 1h\}`"):
            site.built(self.hourly, step="6h")
        with pytest.raises(WxError, match="'rain' is a sum over time"):
            site.built(step="6h", rename={"tp": "rain"}, accumulate=["rain"])
        assert_holds(site.built(step="6h", accumulate={"tp": "sample"}), self.hourly[::6])

    @pytest.mark.parametrize("how", ["daily", "running"])
    def test_totals_are_taken_apart(self, site, how):
        days = (self.rain.time - HOUR).dt.floor("1D" if how == "daily" else "1000D")
        totals = self.hourly.astype("f8")
        totals[:, 1] = self.rain.groupby(days.rename("day")).cumsum()
        self.check(site.built(totals, step="6h", accumulate={"tp": how}))

    @pytest.mark.parametrize("stamp", [0, 1])
    def test_cf_bounds_say_what_it_sums_over(self, site, stamp):
        ends = self.rain.time.values
        bounds = np.stack([ends - HOUR, ends], 1)
        rain = self.rain.drop_vars("channel").assign_attrs(cell_methods="time: sum")
        dataset = xr.Dataset({"tp": rain, "spans": (("time", "two"), bounds)})
        dataset["time"] = "time", bounds[:, stamp], {"bounds": "spans"}
        dataset.time.encoding["units"] = "hours since 2001-01-01"
        dataset.to_netcdf(site.data / "tp.nc")
        write_netcdf(site.data / "t2m.nc", self.hourly[:, :1])
        source = ["data"]
        if stamp == 0:
            with pytest.raises(WxError, match="do not end at their times.*`shift_hours`"):
                site.built(step="6h")
            source.append({"path": "data/tp.nc", "shift_hours": 1})
        self.check(site.built(step="6h", source=source))

    def write_grib(self, site, spans, **keys):
        """Each span is the hour at which a forecast began, and those that its sum lies between."""
        with (site.data / "tp.grib").open("wb") as file:
            for began, start, end in spans:
                keys |= {"stepType": "accum", "stepRange": f"{start - began}-{end - began}"}
                total = self.rain[start + 1 : end + 1].sum("time")
                file.write(grib_message(total, "tp", time=self.rain.time.values[began], **keys))
        write_netcdf(site.data / "t2m.nc", self.hourly[::6, :1])

    @pytest.mark.parametrize(
        "spans",
        [
            [((end - 1) // 12 * 12,) * 2 + (end,) for end in range(1, 150)],
            [(0, 0, end) for end in range(6, 150, 6)],
            [(0, start, end) for end in range(6, 150, 6) for start in {0, end - 6}],
            [
                (0, end - (6 if end <= 138 else 1), end)
                for end in (*range(6, 139, 6), *range(139, 145))
            ],
        ],
        ids=["totals since 00 and 12", "one forecast", "GFS", "longer, then shorter"],
    )
    def test_grib_says_what_it_sums_over(self, site, spans):
        self.write_grib(site, spans)
        self.check(site.built(step="6h"))

    def test_grib_that_may_be_era5_land_is_not_believed(self, site):
        self.write_grib(
            site, [((end - 1) // 24 * 24, end - 1, end) for end in range(1, 150)], edition=1
        )
        with pytest.raises(WxError, match="does not say since when"):
            site.built(step="6h")


class TestOverlaps:
    truth = weather()

    def test_copies_that_differ_only_by_packing_agree_and_the_finer_is_kept(self, site):
        packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 200, "_FillValue": -32767}
        write_netcdf(site.data / "a.nc", self.truth[:25], encoding=dict.fromkeys("abc", packing))
        write_netcdf(site.data / "b.nc", self.truth[15:])
        np.testing.assert_array_equal(site.built().to_xarray()[15:], self.truth[15:])

    def test_copies_that_differ_are_refused_unless_one_is_preliminary(self, site):
        write_netcdf(site.data / "a.nc", self.truth[:25])
        later = self.truth[15:].copy()
        later[5, 1, 2, 2] += 0.25
        write_netcdf(site.data / "b.nc", later)
        told = r"a\.nc and data/b\.nc: 'b' at 2001-01-06T00:00 .* by up to 0.25.*preliminary"
        with pytest.raises(WxError, match=told):
            site.build()
        source = ["data", {"path": "data/b.nc", "preliminary": True}]
        assert_holds(site.built(source=source), self.truth)

    @pytest.mark.parametrize("style", ["axis", "coordinate"])
    def test_final_data_replaces_preliminary(self, site, style):
        early = self.truth.copy()
        early[30:] += 1
        is_early = xr.DataArray(np.arange(40) >= 30, {"time": early.time})
        recent = early.assign_coords(expver=("time", np.where(is_early, "0005", "0001")))
        if style == "axis":
            both = [early.where(is_early), early.where(~is_early)]
            recent = xr.concat(both, "expver").assign_coords(expver=[5, 1])
        assert_holds(site.built(recent), early)
        write_netcdf(site.data / "z.nc", self.truth[28:])
        assert_holds(site.built(), self.truth)

    def test_forecasts_that_overlap_need_a_lead_time(self, site):
        leads = xr.concat([self.truth, self.truth + 1], "step").assign_coords(step=[0, 6])
        leads.step.attrs["units"] = "hours"
        with pytest.raises(WxError, match="given twice.*set `lead_hours`"):
            site.built(leads)
        later = (self.truth + 1).assign_coords(time=self.truth.time + 6 * HOUR)
        assert_holds(site.built(source={"path": "data", "lead_hours": 6}), later)

    def test_a_lead_time_may_follow_from_the_start_of_a_forecast(self, site):
        for at in range(3):
            start = (), self.truth.time.values[at], {"standard_name": "forecast_reference_time"}
            forecast = (self.truth[at : at + 4] + at).assign_coords(start=start)
            write_netcdf(site.data / f"{at}.nc", forecast)
        truth = self.truth[1:4] + np.arange(3, dtype="f4")[:, None, None, None]
        assert_holds(site.built(source={"path": "data", "lead_hours": 6}), truth)

    @pytest.mark.parametrize("write", [write_netcdf, write_zarr])
    def test_the_padding_of_converted_forecasts_is_no_overlap(self, site, write):
        for name, span in (("a.nc", slice(0, 21)), ("b.nc", slice(21, 40))):
            padded = self.truth[span].reindex(time=self.truth.time[span.start // 4 * 4 :][:24])
            rows = padded.coarsen(time=4).construct(time=("start", "step"))
            write(site.data / name, rows.rename(time="valid_time"))
        assert_holds(site.built(), self.truth)
