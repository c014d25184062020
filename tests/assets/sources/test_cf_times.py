"""Time units, bounds and cell methods, as CF and UDUNITS define them."""

import numpy as np
import pytest
from timed_arrays import describe_times

from wx_assets.sources.model.selection import method_over_time
from wx_catalog.times import TimeAxis
from wx_training import WxError

DAYS = "days since 2001-01-01"
MONTHS = np.array([[0, 31], [31, 59], [59, 90]], float)
THREE_DAYS = np.array([[0, 1], [1, 2], [2, 3]], float)
MEAN = {"cell_methods": "time: mean"}


def shown(piece):
    times = TimeAxis(piece.times, piece.calendar)
    return [times.iso(index).removesuffix("T00:00") for index in range(len(times))]


@pytest.mark.parametrize(
    ("units", "value", "time", "was_misread"),
    [
        ("hours since 20000315", 6, "2000-03-15T06:00", True),
        ("days since 200003", 1, "2000-03-02", True),
        ("hours since 2000-03-15 1230", 0, "2000-03-15T12:30", True),
        ("hours since 2000-03-15 1200", 0, "2000-03-15T12:00", False),
        ("hours since 2000-03-15T060000Z", 0, "2000-03-15T06:00", False),
        ("hours since 2000-03-15 06:00 +530", 0, "2000-03-15T00:30", False),
        ("hours since 2000-03-15 00:00 -0:30", 0, "2000-03-15T00:30", False),
        ("hours since 2000-03-15+01:00", 1, "2000-03-15", False),
        ("3 hours after 2000", 2, "2000-01-01T06:00", False),
        ("weeks @ 2000-1-1", 1, "2000-01-08", False),
        ("ms since 1970-01-01", 86_400_000, "1970-01-02", False),
        ("nanoseconds since 1970-01-01", 1_700_000_040 * 10**9, "2023-11-14T22:14", False),
        ("days since -4713-01-01 12:00", 2451545, "2000-01-01T12:00", False),
        ("hours since 1-1-1 00:00:0.0", 17172264, "1960-01-01", False),
        ("years since 2000-01-01", 0.0833, "2000-02-01", True),
        ("years since 2000-01-01", np.int8(20), "2020-01-01", False),
        ("months since 2000-01-01", 0.5, "2000-01-16T12:00", False),
        ("days since 0850-01-01", 31, "0850-02-01", True),
        ("days since 1582-10-04", 1, "1582-10-15", False),
    ],
)
def test_a_time_unit_is_understood_whole(units, value, time, was_misread):
    piece = describe_times([value], units=units)
    assert (shown(piece), bool(piece.corrections)) == ([time], was_misread)


@pytest.mark.parametrize(
    "attrs",
    [
        *(
            {"units": f"hours since {reference}"}
            for reference in (
                *("2000-13-01", "2000-00-01", "2001-02-29", "0000-01-01", "1582-10-10", "2000315"),
                *("2000.5", "2000-01-01 25:00", "2000-01-01 00:61", "2000-01-01 123"),
                *("2000-01-01 00:00 EST", "2000-01-01 12 30", "2000-01-01 00:00 +15", "launch"),
            )
        ),
        {"units": "ds since 2000-01-01"},
        {"units": "Ms since 2000-01-01"},
        {"units": DAYS, "calendar": "none"},
        {"units": DAYS, "month_lengths": [30] * 12},
        {"values": [20001301.0]},
        {"values": np.array([20000101, 20000103], "f4")},
        {"values": ["today"]},
        {"values": np.arange(17172264, 17172288, 3).astype("f4"), "units": "hours since 1-1-1"},
    ],
)
def test_a_time_that_is_not_certain_is_refused(attrs):
    with pytest.raises(WxError, match="gives no times.*`time_units`"):
        describe_times(**{"values": [0, 1], **attrs})


@pytest.mark.parametrize(
    "methods",
    [
        "time: mean",
        "area: time: mean",
        "time: lat: lon: mean",
        "Time:average",
        "area: mean where sea time: mean (interval: 1 hr comment: time: sum)",
        "time: sum within days time: mean over days",
    ],
)
@pytest.mark.parametrize("late", [0, 0.5])
def test_a_monthly_mean_lies_in_its_month(methods, late):
    piece = describe_times(MONTHS[:, 1] + late, MONTHS, {"cell_methods": methods}, units=DAYS)
    assert shown(piece) == ["2001-01-01", "2001-02-01", "2001-03-01"]
    assert piece.periods.method == "mean"
    assert piece.corrections


@pytest.mark.parametrize(
    ("bounds", "given", "first"),
    [
        (MONTHS, {}, "2001-01-01"),
        (MONTHS[::-1, ::-1], {"variable": MEAN}, "2001-03-01"),
        (MONTHS, {"variable": {"cell_methods": "time: sum"}}, "2001-01-01"),
        ([[-31, 59], [59, 151]], {"variable": MEAN}, "2000-12-01"),
        ([[0, 365], [365, 730]], {"variable": MEAN, "calendar": "noleap"}, "2001-01-01"),
        (THREE_DAYS, {"variable": {"cell_methods": "time: maximum"}}, "2001-01-01"),
        (THREE_DAYS, {"variable": {"cell_methods": "time: sum"}, "beside": MEAN}, "2001-01-01"),
        (THREE_DAYS, {"options": {"time_stamp": "end"}}, "2001-01-01"),
        # These keep their times.
        (MONTHS, {"variable": {"cell_methods": "time: point"}}, "2001-02-01"),
        (MONTHS, {"beside": MEAN}, "2001-02-01"),
        (MONTHS, {"variable": MEAN, "options": {"shift_hours": -24}}, "2001-02-01"),
        (THREE_DAYS, {"variable": {"cell_methods": "time: sum"}}, "2001-01-02"),
        (THREE_DAYS, {"options": {"time_stamp": "start"}}, "2001-01-02"),
        (THREE_DAYS / 4, {"variable": MEAN}, "2001-01-01T06:00"),
    ],
)
def test_a_stamp_at_the_end_of_its_bounds(bounds, given, first):
    assert shown(describe_times(np.max(bounds, 1), bounds, units=DAYS, **given))[0] == first


@pytest.mark.parametrize("stamps", [MONTHS[:, 0], MONTHS.mean(1)])
def test_a_stamp_within_its_bounds_needs_no_correction(stamps):
    piece = describe_times(stamps, MONTHS, MEAN, units=DAYS)
    assert (piece.times == 978_307_200 + 86400 * stamps).all()
    assert not piece.corrections


def test_an_initial_state_among_daily_means_is_no_mean():
    piece = describe_times([0, 1, 2], [[0, 0], [0, 1], [1, 2]], MEAN, units=DAYS)
    assert (shown(piece), piece.steps) == (["2001-01-01", "2001-01-02"], [1, 2])


def test_a_climatology_lies_in_its_month():
    bounds = MONTHS + np.array([0, 365 * 29])
    attrs = {"units": DAYS, "calendar": "noleap", "climatology": "spans"}
    piece = describe_times(MONTHS[:, 1] + 365 * 15, bounds, MEAN, **attrs)
    assert shown(piece) == ["2016-01-01", "2016-02-01", "2016-03-01"]


@pytest.mark.parametrize(
    "given",
    [
        {"values": THREE_DAYS[:, 1], "bounds": THREE_DAYS, "units": DAYS},
        {"values": THREE_DAYS[:, 1], "bounds": THREE_DAYS + 99, "units": DAYS, "variable": MEAN},
        {"values": np.arange(1, 13), "units": "months since 2001-01-01", "variable": MEAN},
    ],
)
def test_an_ambiguous_stamp_needs_its_setting(given):
    with pytest.raises(WxError, match="`time_stamp"):
        describe_times(**given)
    assert shown(describe_times(**given, options={"time_stamp": "end"}))[0] == "2001-01-01"


@pytest.mark.parametrize(
    ("attrs", "is_sum"),
    [
        ({"standard_name": "precipitation_amount", "units": "kg m-2"}, True),
        ({"standard_name": "integral_wrt_time_of_toa_outgoing_longwave_flux"}, True),
        ({"long_name": "Surface solar radiation downwards", "units": "J m**-2"}, True),
        ({"description": "ACCUMULATED TOTAL GRID SCALE PRECIPITATION", "units": "mm"}, True),
        ({"Grib_Statistical_Interval_Type": "Accumulation"}, True),
        ({"cell_methods": "time: area: sum"}, True),
        ({"cell_methods": "area: sum"}, False),
        ({"standard_name": "precipitation_flux", "units": "kg m-2 s-1"}, False),
        ({"standard_name": "surface_snow_amount", "units": "kg m-2"}, False),
        ({"long_name": "Precipitable water", "units": "mm"}, False),
        ({"long_name": "Total column rain water", "units": "kg m**-2"}, False),
        ({"long_name": "Terrain height", "units": "m"}, False),
    ],
)
def test_a_sum_is_known_by_its_attributes(attrs, is_sum):
    piece = describe_times([0, 1], variable=attrs, units=DAYS)
    assert (method_over_time(piece, 0) == "sum") == is_sum
