"""Means, extremes and running totals, from their files to the frames of a dataset."""

import json

import numpy as np
import pytest
import xarray as xr
from archives import Site

from wx_training import WxError

START = np.datetime64("2001-01-01T00", "s")
HOUR = np.timedelta64(3600, "s")
HOURLY = np.random.default_rng(0).random((48, 3, 4)) + 0.5  # Entry n ends at hour n + 1.
STATISTICS = {"mean": np.mean, "maximum": np.max, "minimum": np.min, "sum": np.sum}


def dataset(hours, variables, bounds=None):
    """`variables` holds the values and the attributes for each name."""
    coords = {
        "time": ("time", np.asarray(hours, float), {"units": "hours since 2001-01-01"}),
        "lat": [2.0, 1.0, 0.0],
        "lon": [0.0, 1.0, 2.0, 3.0],
    }
    data = xr.Dataset({name: (tuple(coords), *each) for name, each in variables.items()}, coords)
    if bounds is not None:
        data["spans"] = ("time", "two"), np.asarray(bounds, float)
        data.time.attrs["bounds"] = "spans"
    return data


def over(spans, methods=("mean",), stamp=1.0):
    """A variable for each method, with its statistic of `HOURLY` between each pair of hours."""
    variables = {}
    for method in methods:
        values = [STATISTICS[method](HOURLY[start:end], axis=0) for start, end in spans]
        variables[method] = np.array(values), {"cell_methods": f"time: {method}"}
    return dataset([start + stamp * (end - start) for start, end in spans], variables, spans)


def every(hours, first=0, last=48):
    return [(start, start + hours) for start in range(first, last, hours)]


def assert_has(ds, truth):
    found = ds.to_xarray()
    np.testing.assert_array_equal(found.time, START + truth.time.values.astype(int) * HOUR)
    for name in ds.channels:
        np.testing.assert_allclose(found.sel(channel=name), truth[name], atol=1e-4)


BUCKETS = [((end - 1) // 6 * 6, end) for end in range(3, 49, 3)]


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_step_combines_each_statistic_by_its_method(site, suffix):
    data = over(every(1), STATISTICS)
    path = site.data / f"a.{suffix}"
    data.to_netcdf(path) if suffix == "nc" else data.to_zarr(path, consolidated=False)
    source = {"path": "data", "time_stamp": "end"}
    ds = site.built(source=source, step="6h", period=["2001-01-01T12", None])
    assert_has(ds, over(every(6, 6), STATISTICS))


@pytest.mark.parametrize(("stamp", "has_bounds"), [(0.0, True), (1.0, True), (1.0, False)])
def test_step_samples_means_and_extremes_with_one_warning(site, stamp, has_bounds):
    data = over(every(2), ["mean", "maximum"], stamp)
    (data if has_bounds else data.drop_vars("spans")).to_netcdf(site.data / "a.nc")
    warnings = [text for text in site.configure(step="6h").warnings() if "only some" in text]
    assert len(warnings) == 1
    assert "'mean' is a mean over" in warnings[0]
    assert "'maximum'" in warnings[0]
    assert_has(site.open(), data.sel(time=data.time % 6 == 0))


def test_one_forecasts_running_total_is_kept_until_a_setting_asks(site):
    data = over([(0, end) for end in range(3, 49, 3)], ["sum"])
    data.to_netcdf(site.data / "a.nc")
    assert any("accumulated since 2001-01-01T00:00" in warning for warning in site.warnings())
    assert_has(site.open(), data)
    assert_has(site.built(accumulate={"sum": "auto"}), over(every(3), ["sum"]))


def test_values_since_the_last_mark_give_those_of_each_step(site):
    over(BUCKETS, ["mean", "sum", "maximum"]).to_netcdf(site.data / "a.nc")
    assert_has(site.built(channels=["mean", "sum"]), over(every(3), ["mean", "sum"]))
    with pytest.raises(WxError, match=r"a\.nc: 'maximum' at .*T06:00 is a maximum over 6 h"):
        site.built(step="3h")
    assert_has(site.built(step="6h"), over(every(6), STATISTICS))


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ([over(every(3, 0, 24)), over(every(6, 24))], {}, "mean over 6 h, from which that"),
        ([over(every(2, 0, 24), stamp=0), over(every(6, 24), stamp=0)], {}, "different lengths"),
        (
            [over(every(2), stamp=0.5)],
            {"source": {"path": "data", "time_stamp": "middle"}, "step": "6h"},
            "keep only some.*`shift_hours`",
        ),
        (
            [over(every(2, 0, 24)), over(every(2, 24), ["maximum"]).rename(maximum="mean")],
            {},
            r"1\.nc: 'mean' is a maximum over time, but in data/0\.nc it is a mean",
        ),
        (
            [dataset(range(48), {"RAINNC": (HOURLY, {"units": "mm"})})],
            {"step": "6h"},
            "'RAINNC' is a sum over time",
        ),
        (
            [dataset(range(48), {"x": (HOURLY, {"long_name": "rainfall", "units": "mm"})})],
            {"step": "6h"},
            "'x' is a sum over time",
        ),
    ],
)
def test_what_is_not_one_series_is_refused(site, files, settings, message):
    for number, data in enumerate(files):
        data.to_netcdf(site.data / f"{number}.nc")
    with pytest.raises(WxError, match=message):
        site.built(**settings)


def test_the_settings_that_refusals_name_give_the_mean_over_each_step(site):
    over(every(2, 0, 24), stamp=0.5).to_netcdf(site.data / "a.nc")
    over(every(2, 24)).drop_vars("spans").to_netcdf(site.data / "b.nc")
    source = [{"path": "data/a.nc", "shift_hours": 1}, {"path": "data/b.nc", "time_stamp": "end"}]
    assert_has(site.built(source=source, step="6h"), over(every(6)))


def test_files_that_stamp_differently_make_one_series(site):
    over(every(2, 0, 24), stamp=0).to_netcdf(site.data / "a.nc")
    over(every(2, 24), stamp=0.5).to_netcdf(site.data / "b.nc")
    assert_has(site.built(), over(every(2)))


def test_a_running_mean_is_warned_of(site):
    over([(start, start + 6) for start in range(40)]).to_netcdf(site.data / "a.nc")
    assert any("its periods overlap" in warning for warning in site.warnings())


def test_julian_and_gregorian_files_join_under_their_own_dates(site):
    for name, hours in (("a.nc", [0, 24]), ("b.nc", [48, 72])):
        data = dataset(hours, {"x": (HOURLY[np.array(hours) // 24], {})})
        data.time.attrs["units"] = "hours since 1582-10-03"
        data.to_netcdf(site.data / name)
    assert [time.day for time in site.built().to_xarray().time.values] == [3, 4, 15, 16]


class TestRunningTotals:
    hours = np.arange(1, 49)
    emptied = np.concatenate([HOURLY[:24].cumsum(0), HOURLY[24:].cumsum(0)])

    @pytest.mark.parametrize(
        ("name", "totals"),
        [
            ("tp", emptied),
            ("x", emptied),
            ("sshf", -emptied),
            ("RAINNC", np.where(hours[:, None, None] > 24, [100, 100, 100, 0], 100) + HOURLY[0]),
        ],
    )
    def test_a_reset_is_refused_with_its_time(self, site, name, totals):
        totals = totals.copy()
        totals[:, 0, 0] = np.nan
        dataset(self.hours, {name: (totals, {})}).to_netcdf(site.data / "a.nc")
        with pytest.raises(WxError, match=r"a\.nc: .* after 2001-01-02T00:00, so it was reset"):
            site.built(accumulate={name: "running"})

    def test_totals_that_were_cached_unchecked_are_checked(self, site):
        dataset(self.hours, {"tp": (self.emptied, {})}).to_netcdf(site.data / "a.nc")
        site.built(accumulate={"tp": "net"})
        with pytest.raises(WxError, match="was reset"):
            site.built(accumulate={"tp": "running"})

    def test_stated_resets_noise_and_falls_in_earnest_pass(self, site):
        flux = np.sin(self.hours * np.pi / 12)[:, None, None] * HOURLY
        drizzle = np.where(self.hours[:, None, None] == 1, 50.0, 1e-3 * (HOURLY - 1))
        amounts = {"tp": HOURLY, "cp": HOURLY, "sf": HOURLY, "e": flux, "x": flux, "lsp": drizzle}
        totals = {name: values.cumsum(0) for name, values in amounts.items()}
        totals["tp"] = self.emptied
        totals["cp"] = HOURLY.reshape(8, 6, 3, 4).cumsum(1).reshape(HOURLY.shape)
        variables = {name: (values, {}) for name, values in totals.items()}
        dataset(self.hours, variables).to_netcdf(site.data / "a.nc")
        stated = {"tp": "daily", "cp": "every 6h", "sf": "monthly"}
        ds = site.built(accumulate=dict.fromkeys(amounts, "running") | stated)
        truth = {name: (values[1:], {}) for name, values in amounts.items()}
        assert_has(ds, dataset(self.hours[1:], truth))


@pytest.mark.parametrize("is_old_record", [False, True])
def test_a_dataset_as_a_source_knows_its_sums(site, tmp_path, is_old_record):
    variables = {"sum": (HOURLY, {}), "state": (HOURLY, {})}
    dataset(range(1, 49), variables).to_netcdf(site.data / "a.nc")
    site.built(step="2h", accumulate={"sum": "1h"})
    if is_old_record:
        (path,) = site.folder.records.iterdir()
        record = json.loads(path.read_text())
        del record["accumulated"]
        path.chmod(0o644)
        path.write_text(json.dumps(record))
    truth = over(every(6), ["sum"]).assign(state=(("time", "lat", "lon"), HOURLY[5::6]))
    assert_has(Site(tmp_path / "other").built(source=str(site.catalog), step="6h"), truth)
