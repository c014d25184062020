"""`derive`, `convert` and `hold` in a build, against NumPy and xarray."""

from concurrent.futures import Future
from functools import partialmethod

import numpy as np
import pytest
import xarray as xr
from archives import assert_holds, weather, write_netcdf

from wx_assets.pipeline.execution import workers
from wx_assets.pipeline.status import status
from wx_catalog.artifacts.provenance import record_of
from wx_training import WxError

FIELD = 4 * 5 * 8
HOUR = np.timedelta64(1, "h")


def channel(ds, name):
    return ds.to_xarray().sel(channel=name).values


def on_levels(data, levels):
    """`data`'s channels as the levels of one variable."""
    return data.rename(channel="level").assign_coords(level=("level", levels, {"units": "hPa"}))


def store_stage(site, **settings):
    return site.configure(**settings).build()["zarr_store"]


def test_formulas_use_each_other_static_fields_and_channels_that_are_not_stored(site):
    truth = weather()
    a, b, c = truth.values.swapaxes(0, 1)
    height = truth[0, 0].drop_vars(["time", "channel"])
    write_netcdf(site.data / "height.nc", height.to_dataset(name="height"))
    derive = {"high": "speed - height", "speed": "hypot(a, b)", "twice": "2 * height"}
    ds = site.built(truth, channels=["high", "c"], static=["twice"], derive=derive)
    np.testing.assert_allclose(channel(ds, "high"), np.hypot(a, b) - height.values, rtol=1e-6)
    np.testing.assert_array_equal(channel(ds, "c"), c)
    assert list(ds.static) == ["twice"]
    np.testing.assert_array_equal(ds.static["twice"], 2 * height)
    record = record_of(site.folder, ds.version)
    assert "hypot(a, b)" in record["recipes"]["high"]
    assert record["static_files"] == ["data/height.nc"]
    assert {name for origin in record["frames"] for name in origin["channels"]} == {"high", "c"}


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_a_formula_spreads_over_the_chosen_levels_and_may_name_others(site, suffix):
    u, v = (on_levels(weather(seed=seed), [300, 500, 850]) for seed in (1, 2))
    source = xr.Dataset({"u": u.assign_attrs(units="m s-1"), "v": v.assign_attrs(units="m s-1")})
    if suffix == "nc":
        source.to_netcdf(site.data / "winds.nc")
    else:
        source.to_zarr(site.data / "winds.zarr", consolidated=False)
    derive = {"wind": "hypot(u, v)", "shear": "u_300 - u_850"}
    settings = {"channels": ["wind", "shear"], "levels": [500], "derive": derive}
    assert not site.configure(**settings).build()["zarr_store"].warnings
    ds = site.open()
    assert ds.channels == ("wind_500", "shear")
    np.testing.assert_allclose(channel(ds, "wind_500"), np.hypot(u, v)[:, 1], rtol=1e-6)
    np.testing.assert_array_equal(channel(ds, "shear"), u[:, 0] - u[:, 2])


@pytest.mark.parametrize("encoding", ["float32", "int16"])
def test_a_changed_formula_remakes_its_channel_alone(site, short_shards, truth, tmp_path, encoding):
    common = {"channels": ["a", "x", "y"], "encoding": encoding}
    first = store_stage(site, derive={"x": "a + b", "y": "2 * c"}, **common)
    assert first.source_bytes_read == 3 * 60 * FIELD  # The stored `a` feeds the formula.
    site.configure(derive={"x": "a + b", "y": "3 * c"}, **common)
    assert status(site.project, "era5")["source_bytes_to_read"] == 60 * FIELD
    assert site.build()["zarr_store"].source_bytes_read == 60 * FIELD
    changed = store_stage(site, derive={"x": "a - b", "y": "3 * c"}, **common)
    assert changed.source_bytes_read == 60 * FIELD * (2 if encoding == "int16" else 1)

    site.catalog.rename(tmp_path / "old")
    assert site.build()["zarr_store"].artifact.version == changed.artifact.version


def test_a_damaged_previous_store_is_not_copied_from(site, short_shards, truth):
    old = site.built(channels=["x", "y"], derive={"x": "a + b", "y": "2 * c"})
    shard = old.store_path / "fields" / "c.1.0.0.0"
    shard.chmod(0o644)
    shard.write_bytes(bytes(shard.stat().st_size))
    ds = site.built(channels=["x", "y"], derive={"x": "a + b", "y": "3 * c"})
    np.testing.assert_array_equal(channel(ds, "x"), truth[:, 0] + truth[:, 1])


def test_shards_that_are_made_again_do_not_wait_for_each_other(
    site, short_shards, truth, monkeypatch
):
    old = site.built(channels=["x", "y"], derive={"x": "a + b", "y": "2 * c"})
    for shard in (old.store_path / "fields").glob("c.*"):
        shard.chmod(0o644)
        shard.write_bytes(bytes(shard.stat().st_size))
    as_completed = workers._as_completed
    monkeypatch.setattr(workers, "_as_completed", lambda *args: list(as_completed(*args))[::-1])
    monkeypatch.setattr(Future, "result", partialmethod(Future.result, timeout=20))
    changed = {"x": "a + b", "y": "3 * c"}
    ds = site.built(channels=["x", "y"], derive=changed, executor={"workers": 1})
    np.testing.assert_array_equal(channel(ds, "x"), truth[:, 0] + truth[:, 1])


def test_a_change_to_an_own_function_is_noticed(site, truth):
    settings = {"channels": ["x"], "derive": {"x": {"function": "own_sums:f", "inputs": ["a"]}}}
    for offset in (1, 2):
        (site.root / "own_sums.py").write_text(f"def f(a):\n    return a + {offset}\n")
        assert not status(site.configure(**settings).project, "era5")["up_to_date"]
        np.testing.assert_array_equal(channel(site.built(), "x"), truth[:, 0] + offset)
    assert status(site.project, "era5")["up_to_date"]


def test_a_formula_takes_accumulated_inputs_or_is_accumulated_itself(site):
    hourly = weather(steps=25, freq="1h", channels="ab")
    a, b = hourly.values.astype(float).swapaxes(0, 1)
    derive = {"of_sum": "sqrt(a)", "summed": "sqrt(b)"}
    accumulate = {"a": "1h", "summed": "1h"}
    ds = site.built(hourly, channels=list(derive), derive=derive, accumulate=accumulate, step="6h")
    np.testing.assert_array_equal(ds.to_xarray().time, hourly.time[6::6])
    in_steps = (4, 6, 5, 8)
    of_sum = np.sqrt(a[1:].reshape(in_steps).sum(1))
    np.testing.assert_allclose(channel(ds, "of_sum"), of_sum, rtol=1e-6)
    summed = np.sqrt(b[1:]).reshape(in_steps).sum(1)
    np.testing.assert_allclose(channel(ds, "summed"), summed, rtol=1e-6)


def test_a_derived_running_total_gives_amounts_and_its_reset_is_refused(site):
    amounts = weather(steps=12, channels="ab")
    totals = amounts.cumsum("time").assign_coords(time=amounts.time)
    settings = {"channels": ["tp"], "derive": {"tp": "a + b"}, "accumulate": {"tp": "running"}}
    ds = site.built(totals, **settings)
    np.testing.assert_allclose(channel(ds, "tp"), amounts[1:].sum("channel"), rtol=1e-5)
    totals[8:] -= totals[7].values
    with pytest.raises(WxError, match="all.nc: the running total .* was reset"):
        site.built(totals, **settings)


def test_an_archive_that_changes_its_units_joins(site, short_shards):
    truth = weather(steps=30, channels="ab")
    write_netcdf(site.data / "old.nc", truth[:20, :1], units="K")
    write_netcdf(site.data / "new.nc", truth[15:, :1] - np.float32(273.15), units="Deg C")
    write_netcdf(site.data / "other.nc", truth[:, 1:])
    with pytest.raises(WxError, match=r"new.nc: 'a' is in 'Deg C'.*convert: {a: \"K\"}"):
        site.build()
    ds = site.built(convert={"a": "degC"})
    assert ds.units == ("degC", "K")
    np.testing.assert_allclose(channel(ds, "a"), truth[:, 0] - 273.15, atol=1e-4)
    assert store_stage(site, convert={"a": "K"}).source_bytes_read <= (30 + 2 * 5) * FIELD
    np.testing.assert_allclose(site.open().to_xarray(), truth, atol=1e-4)
    with pytest.raises(WxError, match="old.nc: `convert` cannot turn 'a' from 'K' into 'mm'"):
        site.built(convert={"a": "mm"})


def test_static_and_derived_fields_are_converted_too(site):
    truth = weather(channels="ab")
    write_netcdf(site.data / "winds.nc", truth, units="m s**-1")
    height = truth[0, 0].drop_vars(["time", "channel"])
    write_netcdf(site.data / "height.nc", height.to_dataset(name="height"), units="m")
    convert = {"wind": "km/h", "height": "km"}
    ds = site.built(channels=["wind"], derive={"wind": "hypot(a, b)"}, convert=convert)
    speed = np.hypot(truth[:, 0], truth[:, 1])
    np.testing.assert_allclose(channel(ds, "wind"), 3.6 * speed, rtol=1e-6)
    np.testing.assert_allclose(ds.static["height"], height / 1000, rtol=1e-6)


@pytest.fixture
def daily(site):
    """Six-hourly `a` for ten days, and `sst` at noon of each."""
    write_netcdf(site.data / "a.nc", weather(channels="a"))
    return weather("2001-01-01T12", 10, channels=["sst"], freq="24h", seed=1)


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_a_held_field_keeps_its_last_value_also_from_before_the_period(site, daily, suffix):
    if suffix == "nc":
        write_netcdf(site.data / "sst.nc", daily)
    else:
        daily.to_dataset("channel").to_zarr(site.data / "sst.zarr", consolidated=False)
    six_hourly = weather(channels="a")
    truth = xr.concat([six_hourly, daily.reindex(time=six_hourly.time, method="ffill")], "channel")
    (warning,) = store_stage(site, hold={"sst": "24h"}).warnings
    assert "Left out 2001-01-01T00:00" in warning
    assert_holds(site.open(), truth[2:])
    assert not store_stage(
        site, hold={"sst": "24h"}, period=["2001-01-03", None], step="6h"
    ).warnings
    assert_holds(site.open(), truth[8:])


def test_a_daily_mean_is_held_from_the_end_of_its_day(site, daily):
    source = daily.to_dataset("channel")
    source["bounds"] = ("time", "ends"), daily.time.values[:, None] + [-12 * HOUR, 12 * HOUR]
    source.time.attrs["bounds"] = "bounds"
    source.time.encoding["units"] = "hours since 2001-01-01"
    source.sst.attrs["cell_methods"] = "time: mean"
    source.to_netcdf(site.data / "sst.nc")
    ds = site.built(hold={"sst": "24h"})
    assert ds.to_xarray().time[0] == np.datetime64("2001-01-02")
    np.testing.assert_array_equal(channel(ds, "sst"), daily.values[:9, 0].repeat(4, axis=0))


def test_a_value_is_held_no_longer_than_its_limit(site, daily):
    write_netcdf(site.data / "sst.nc", daily.drop_isel(time=4))
    with pytest.raises(WxError, match="no file has 'sst' then.*`hold`"):
        site.build()
    with pytest.raises(WxError, match="sst.nc: 'sst' has its last value before 2001-01-05T18"):
        site.built(hold={"sst": "24h"})
    ds = site.built(hold={"sst": "2d"}, channels=["d"], derive={"d": "sst - a"})
    a = weather(channels="a")[2:, 0]
    held = daily.drop_isel(time=4)[:, 0].reindex(time=a.time, method="ffill")
    np.testing.assert_array_equal(channel(ds, "d"), held - a)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hold": {"a": "1d", "b": "1d", "c": "1d"}}, "names every channel"),
        ({"derive": {"x": "a"}, "hold": {"x": "1d"}}, "'x', which is derived"),
        ({"derive": {"x": "a", "y": "x"}, "convert": {"x": "degC"}}, "uses in turn"),
        ({"derive": {"x": "a", "y": "x"}, "accumulate": ["x", "y"]}, "Keep one of them"),
        ({"hold": {"a": "1d"}, "accumulate": ["a"]}, "both `hold` and `accumulate`"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(site, truth, settings, words):
    with pytest.raises(WxError, match=words):
        site.built(**settings)


def test_entries_without_an_effect_are_named(site, truth):
    settings = {"derive": {"x": "b"}, "convert": {"b": "degC"}, "hold": {"c": "1d"}}
    warnings = store_stage(site, channels=["a"], **settings).warnings
    assert [warning.split("`")[1] for warning in warnings] == ["derive", "convert", "hold"]
