"""The audit knows what the common variables can be, and leaves bounded weather alone."""

from contextlib import closing

import numpy as np
import pytest
import xarray as xr
from archives import weather, write_netcdf
from bounded_fields import SHAPE, bounded_fields

from wx_assets.pipeline.audit.findings import find_faults
from wx_assets.pipeline.audit.limits import limits_of
from wx_assets.pipeline.audit.outcome import apply_audit_settings
from wx_assets.pipeline.build import BuildRequest, build_in_stages
from wx_catalog.reuse.cache import Cache
from wx_training import WxError


def write(site, fields, step_hours=6, degrees=20):
    """`fields` has each channel's values (time, lat, lon) and units."""
    steps = len(next(iter(fields.values()))[0])
    axes = {
        "time": xr.date_range("2001-01-01", periods=steps, freq=f"{step_hours}h"),
        "lat": np.linspace(50, 50 - degrees, SHAPE[0]),
        "lon": np.linspace(0, degrees, SHAPE[1]),
    }
    variables = {
        name: (tuple(axes), values.astype("f4"), {"units": units})
        for name, (values, units) in fields.items()
    }
    write_netcdf(site.data / "all.nc", xr.Dataset(variables, axes))


def between(lowest, highest, steps=12):
    return np.random.default_rng(0).uniform(lowest, highest, (steps, *SHAPE))


def audited(site):
    with closing(build_in_stages(BuildRequest(site.project, "era5"))) as stages:
        return next(result.audited for asset, result in stages if asset == "zarr_store")


def alarms(site):
    lines = audited(site).audit.lines
    return [line for check in lines.keys() - {"gaps", "constant"} for line in lines[check]]


@pytest.mark.parametrize(
    ("channel", "units", "possible", "impossible"),
    [
        ("tp", "mm", [-0.04, 1825], [-44, 1e20]),
        ("tp", "m", [-1e-8, 0.4], [-0.044, 9999]),
        ("total_precipitation_6hr", "", [-0.5, 900], [-44, 1e20]),
        ("APCP", "kg/m^2", [0, 500], [-44]),
        ("pr", "kg m-2 s-1", [-1e-20, 0.02], [30, -0.01]),
        ("prate", "Kg/m^2/s", [0.02], [30]),
        ("precip", "mm/day", [1000], [-44]),
        ("RAINNC", "mm", [80_000], [-44]),
        ("r_250", "%", [-12, 205], [327, -99]),
        ("hurs", "percent", [104], [327]),
        ("r850", "", [0.5, 140], [327]),
        ("q_1000", "kg kg**-1", [-1e-4, 0.036], [12]),
        ("tcc", "(0 - 1)", [0, 1.00001], [57]),
        ("tcc", "", [57], [9999]),
        ("clt", "%", [57], [255]),
        ("siconc", "1", [1], [2.54]),
        ("t2m", "K", [183, 330], [15, 9999]),
        ("2m_temperature", "degrees Celsius", [-90, 57], [288]),
        ("T2", "deg_F", [-128, 134], [288]),
        ("t2m", "", [-60, 300], [9999, -999]),
        ("t_1", "K", [160, 330], [-40]),
        ("msl", "Pa", [87_000, 108_500], [1013, 0]),
        ("slp", "millibars", [870, 1085], [101_325]),
        ("sp", "Pa", [31_000], [500]),
        ("u10", "m s**-1", [-110, 110], [9999]),
        ("10m_wind_speed", "knots", [220], [-30]),
        ("z_500", "m**2 s**-2", [43_000, 60_000], [5500, 9999]),
        ("zg_500", "gpm", [4400, 6100], [55_000, 9999]),
        ("z", "m2/s2", [-4000, 60_000], [1e20]),
        ("sd", "m of water equivalent", [0, 10], [-1, 9999]),
        ("ssrd", "W m**-2 s", [-8, 4e7], [-1e7]),
        ("SWDOWN", "W m{-2}", [0, 1400], [3.6e6]),
    ],
)
def test_limits_pass_records_and_noise_but_not_the_impossible(channel, units, possible, impossible):
    limits = limits_of(channel, units)
    passing = [each for each in possible + impossible if limits.lowest <= each <= limits.highest]
    assert passing == possible


def test_a_name_or_unit_that_may_mean_something_else_has_no_limits():
    unknown = [("T_3", "K"), ("SST", "K"), ("tp", "s"), ("sf", "m2 s-1"), ("r", "1"), ("t", "")]
    unknown += [("t2m", "furlongs"), ("t2m_anomaly", "K"), ("tcc", "okta"), ("q", "W m-2")]
    assert [each for each in unknown if limits_of(*each)] == []
    for levels_not_in_hpa in (["zg_500", "zg_85000"], ["zg_330", "zg_500"]):
        assert limits_of("zg_500", "m", levels_not_in_hpa).highest > 36_000


def test_an_impossible_value_is_named_with_its_file_time_and_limit(site):
    fields = {
        "tp": (between(0, 5), "mm"),
        "r": (between(0, 100), "%"),
        "t2m": (between(10, 20), "K"),
        "mine": (between(0, 1), "furlongs"),
        "vis": (between(0, 20_000).clip(max=9999), "m"),
    }
    fields["tp"][0][2, 1, 1] = -44
    fields["r"][0][4:6, 1, 1] = 300, 327
    fields["mine"][0][7, 1, 1] = 1e20
    write(site, fields)
    assert [line.split(". It is")[0] for line in audited(site).audit.lines["range"]] == [
        "data/all.nc: 't2m' reaches 10.0019 K, though temperature near the ground is never below "
        "160 K, at 2001-01-01T00:00 to 2001-01-03T18:00",
        "data/all.nc: 'tp' reaches -44 mm, though precipitation is never below -1 mm, "
        "at 2001-01-01T12:00",
        "data/all.nc: 'r' reaches 327 %, though relative humidity is never above 260 %, "
        "at 2001-01-02T00:00 to 2001-01-02T06:00",
        "data/all.nc: 'mine' holds 1e+20, the usual mark of a missing value, at 2001-01-02T18:00",
    ]


def test_setting_the_units_cures_a_finding_in_the_same_store(site):
    write(site, {"t2m": (between(10, 20), "K")})
    with pytest.raises(WxError, match=r"never below 160 K.*set `units`"):
        site.configure(audit={"suspect": "fail"}).build()
    site.configure(audit={"suspect": "fail"}, source={"path": "data", "units": {"t2m": "degC"}})
    assert site.warnings() == []


def test_metres_of_rain_are_possible_only_in_a_running_total(site):
    fields = {"tp": (between(0, 0.006, 40), "m"), "cp": (between(0, 0.5, 40).cumsum(0), "m")}
    fields["tp"][0][9] *= 1000
    write(site, fields)
    (line,) = audited(site).audit.lines["range"]
    assert "'tp' reaches 5.9" in line and "above 3 m, at 2001-01-03T06:00" in line


def test_a_renamed_channel_is_known_by_its_name_in_the_file(site):
    write(site, {"tcc": (between(0, 57), "1")})
    built = audited(site.configure(rename={"tcc": "clouds"}))
    found = find_faults(built.store, Cache(site.folder), memory=1)
    config = site.project.dataset("era5")
    audit = apply_audit_settings(found, config.audit, built.store, built.origins, config.rename)
    assert "'clouds' reaches" in audit.lines["range"][0]


def test_dates_that_change_nothing_are_named(site):
    data = weather()
    data[8] = data[7]
    write_netcdf(site.data / "all.nc", data)
    exclude, accept = ["2001-01-09", "2010"], ["2001-01-03", "2001-01-05", [None, "1999"]]
    site.configure(audit={"exclude": exclude, "accept": accept})
    assert [warning.split(". Correct")[0] for warning in site.warnings()] == [
        "`audit.exclude` in wx.yaml has 2010, which matches no time step",
        "`audit.accept` in wx.yaml has 2001-01-05, which matches no suspect step",
        "`audit.accept` in wx.yaml has [null, 1999], which matches no time step",
    ]


@pytest.mark.parametrize(
    ("step_hours", "steps", "size"), [(1, 480, 12), (6, 1460, 4), (6, 730, 40), (24, 730, 12)]
)
def test_rain_cloud_snow_ice_and_sunshine_raise_no_alarm(site, step_hours, steps, size):
    write(site, bounded_fields(0, steps, step_hours, size), step_hours, degrees=60 / size)
    assert alarms(site) == []


def test_a_daily_field_raises_no_alarm_as_the_only_channel(site):
    write(site, {"ci": bounded_fields(0, 1460, 6, 4)["ci"]})
    assert alarms(site) == []


def test_faults_planted_in_bounded_fields_are_found(site):
    fields = bounded_fields(0, 1460, 6, 4)
    rain, cloud, snow, ice, sun = (fields[n][0] for n in ("tp", "tcc", "sd", "siconc", "rsds"))
    wettest, deepest = rain.mean((1, 2)).argmax(), snow.mean((1, 2)).argmax()
    rain[wettest + 1] = rain[wettest]
    cloud[300:310] *= 100
    snow[deepest] = snow[deepest, ::-1]
    ice[500, :6] = np.nan
    sun[1100:1140] = sun[700:740]
    write(site, {name: fields[name] for name in ("tp", "tcc", "sd", "siconc", "rsds")})
    store = audited(site).store
    found = find_faults(store, Cache(site.folder), memory=1)
    assert {(each.check, store.channels[each.channel]) for each in found} == {
        ("repeated", "tp"),
        ("jumps", "tcc"),
        ("jumps", "sd"),
        ("partly_blank", "siconc"),
        ("repeated", "rsds"),
    }


def test_global_and_small_real_fields_raise_no_alarm(site, real_data, europe):
    for path in sorted(real_data.glob("weather/era5_*.nc")):
        assert alarms(site.configure(source=str(path))) == []
    write_netcdf(site.data / "small.nc", europe[-2924::4, :, 10:16, 20:26], units="")
    assert alarms(site.configure()) == []
