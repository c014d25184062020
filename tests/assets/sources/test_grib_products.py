"""Which GRIB messages make one channel, what it is called, and its times and periods."""

import numpy as np
import pytest
from grib_truth import COLUMNS, ROWS, TrueGrid, read_grib
from writers import raw_grib

from wx_training import WxError

FIELD = np.arange(ROWS * COLUMNS, dtype="f4")


def message(offset=0, edition=2, **keys):
    start = {"centre": 7, "dataDate": 20210101, "dataTime": 0}
    if edition == 1:
        start |= {"table2Version": 2, "indicatorOfParameter": 11}
    return raw_grib(FIELD + offset, edition, **TrueGrid("regular", edition, 0).keys | start | keys)


def surface(code, value, factor=0, which="First"):
    return {f"typeOf{which}FixedSurface": code} | scaled(f"{which}FixedSurface", value, factor)


def scaled(name, value, factor=0):
    return {f"scaleFactorOf{name}": factor, f"scaledValueOf{name}": value}


def layer(code, top, bottom):
    return surface(code, top, 2) | surface(code, bottom, 2, "Second")


def template(number, **keys):
    return {"productDefinitionTemplateNumber": number} | keys


def over(first, last, how=0):
    return template(
        8, parameterNumber=2, typeOfStatisticalProcessing=how, stepRange=f"{first}-{last}"
    )


def ecmwf(definition=1, **keys):
    local = {"centre": 98, "setLocalDefinition": 1, "localDefinitionNumber": definition}
    return {"edition": 1, "table2Version": 128, "indicatorOfParameter": 167} | local | keys


def ending(month, day=1):
    parts = {"year": 2021, "month": month, "day": day, "hour": 0}
    return {f"{part}OfEndOfOverallTimeInterval": value for part, value in parts.items()}


def iso(seconds):
    return np.array(seconds, "M8[s]").astype(str).tolist()


OZONE = {"parameterCategory": 14, "parameterNumber": 1}
UNKNOWN = {"parameterCategory": 190, "parameterNumber": 250}
GRIB1_LAYER = {"edition": 1, "indicatorOfTypeOfLevel": 112, "topLevel": 10}
GRIB1_UNKNOWN = {"edition": 1, "indicatorOfParameter": 251}
TWO_METRES = surface(103, 2)
PAIRS = {
    "bottom of a layer": (layer(104, 44, 100), layer(104, 44, 72)),
    "layers from the ground": (layer(106, 0, 10), layer(106, 0, 200)),
    "type of the second surface": (surface(1, 0) | surface(103, 9, 0, "Second"), surface(1, 0)),
    "GRIB 1 layers": (GRIB1_LAYER | {"bottomLevel": 40}, GRIB1_LAYER | {"bottomLevel": 200}),
    "fractions of a hPa": (surface(100, 150), surface(100, 100)),
    "fractions of a Pa": (surface(100, 5, 1), surface(100, 7, 1)),
    "fractional heights": (surface(102, 15, 1), surface(102, 17, 1)),
    "sigma": (surface(104, 9950, 4), surface(104, 9975, 4)),
    "unknown types of level": (surface(190, 0), surface(191, 0)),
    "a name with a digit": (OZONE | surface(103, 10), OZONE | surface(103, 50)),
    "unknown parameters aloft": (UNKNOWN | surface(103, 10), UNKNOWN | surface(103, 50)),
    "centres' own parameters": (UNKNOWN, UNKNOWN | {"centre": 54}),
    "GRIB 1 tables": (
        GRIB1_UNKNOWN | {"table2Version": 177},
        GRIB1_UNKNOWN | {"table2Version": 179},
    ),
    "statistics": (over(0, 6, how=0), over(0, 6, how=2)),
    "local statistics": (over(0, 6, how=193), over(0, 6, how=194)),
    "percentiles": (template(6, percentileValue=10), template(6, percentileValue=90)),
    "a percentile of t2m": (TWO_METRES, template(6, percentileValue=90) | TWO_METRES),
    "thresholds": tuple(
        template(5, probabilityType=1) | scaled("UpperLimit", n, 1) for n in (5, 7)
    ),
    "sides of a threshold": tuple(
        template(5, probabilityType=n) | scaled("LowerLimit", 5) for n in (0, 3)
    ),
    "mean and spread": (template(2, derivedForecast=0), template(2, derivedForecast=4)),
    "GRIB 1 mean and spread": (ecmwf(marsType="em"), ecmwf(marsType="es")),
    "constituents": (template(40, constituentType=0), template(40, constituentType=5)),
    "aerosols": (template(48, aerosolType=62001), template(48, aerosolType=62008)),
    "sizes": tuple(template(48) | scaled("FirstSize", n, 7) for n in (25, 100)),
    "wavelengths": tuple(template(48) | scaled("FirstWavelength", n, 9) for n in (550, 865)),
    "wave directions": tuple(template(99, waveDirectionNumber=n) for n in (1, 2)),
    "wave frequencies": tuple(ecmwf(13, frequencyNumber=n) for n in (1, 2)),
    "tiles": (template(55, tileIndex=1), template(55, tileIndex=2)),
    "bands": tuple(template(31, NB=1) | scaled("CentralWaveNumber", n) for n in (9e4, 16e4)),
    "statistics over an area": tuple(template(15, statisticalProcess=n) for n in (0, 2)),
    "errors": ({}, {"typeOfGeneratingProcess": 7}),
}


@pytest.mark.parametrize("name", PAIRS)
def test_products_that_differ_are_never_one_series(name):
    one, other = (message(100 * n, **keys) for n, keys in enumerate(PAIRS[name]))
    contents, values = read_grib(one + other)
    assert len({piece.channels[0] for piece in contents.pieces}) == 2
    np.testing.assert_array_equal(values, [[FIELD.reshape(ROWS, -1) + n] for n in (0, 100)])
    apart = [read_grib(each)[0].pieces[0] for each in (one, other)]
    assert all(piece.kind for piece in apart)
    assert apart[0].channels != apart[1].channels or apart[0].kind != apart[1].kind


@pytest.mark.parametrize(
    ("products", "channels"),
    [
        ([layer(104, 44, 100)], ["t_sigmaLayer_0.44"]),
        (PAIRS["bottom of a layer"], ["t_sigmaLayer_0.44-1", "t_sigmaLayer_0.44-0.72"]),
        (PAIRS["fractions of a hPa"], ["t_1.5", "t_1"]),
        (PAIRS["a percentile of t2m"][1:], ["t2m"]),
        (PAIRS["a percentile of t2m"], ["t2m", "t2m_p90"]),
        (PAIRS["thresholds"], ["t_prob_above0.5", "t_prob_above0.7"]),
        (PAIRS["mean and spread"], ["t_mean", "t_spread"]),
        ([over(5, 6, how=2), over(0, 6, how=2)], ["max_pt", "max_pt_6h"]),
        ([over(6, 9), over(0, 9), over(6, 12), over(0, 12)], ["avg_pt", "avg_pt_since_start"]),
        (
            [template(60, YearOfModelVersion=year) for year in (2020, 2021)],
            ["t_version2020-0-0", "t_version2021-0-0"],
        ),
        ([template(60, YearOfModelVersion=2020 + n, forecastTime=n) for n in (0, 1)], ["t"]),
    ],
)
def test_a_name_says_no_more_than_its_file_needs(products, channels):
    contents, _ = read_grib(b"".join(message(**keys) for keys in products))
    assert [piece.channels[0] for piece in contents.pieces] == channels
    for piece in contents.pieces:
        is_as_released = piece.channels[0] in (
            "t_sigmaLayer_0.44",
            "t_1",
            "t2m",
            "max_pt",
            "avg_pt",
            "t",
        )
        assert bool(piece.corrections) != is_as_released


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ecmwf(indicatorOfTypeOfLevel=1, level=0), TWO_METRES),
        ({"edition": 1, "indicatorOfTypeOfLevel": 100, "level": 500}, surface(100, 5, -4)),
        ({"typeOfGeneratingProcess": 0}, template(1, typeOfGeneratingProcess=4)),
        (over(0, 3), over(0, 6)),
    ],
)
def test_one_product_continues_from_file_to_file(one, other):
    first, second = (read_grib(message(**keys))[0].pieces[0] for keys in (one, other))
    assert (first.channels, first.kind) == (second.channels, second.kind)


def test_a_build_refuses_to_continue_a_field_with_its_percentile(site):
    plain, percentile = PAIRS["a percentile of t2m"]
    (site.data / "a").write_bytes(message(**plain))
    (site.data / "b").write_bytes(message(**percentile, forecastTime=6))
    with pytest.raises(WxError, match=r"data/b: 't2m' is instant \(p90\), but in data/a"):
        site.build()


def grib1(indicator, p1, p2, unit=1, **keys):
    steps = {"timeRangeIndicator": indicator, "unitOfTimeRange": unit, "P1": p1, "P2": p2}
    return {"edition": 1} | steps | keys


JANUARY = ("2021-01-01T00:00:00", "2021-02-01T00:00:00")
FEBRUARY = ("2021-02-01T00:00:00", "2021-03-01T00:00:00")
SEASONAL = ecmwf(16, marsStream="msmm", verifyingMonth=202101, step=744)
MEAN = template(8, typeOfStatisticalProcessing=0)
IN_MONTHS = {"indicatorOfUnitOfTimeRange": 3, "forecastTime": 1}
# The keys, the valid time, the method and period, and whether ecCodes gives another time.
TIMES = {
    "minutes": (
        {"indicatorOfUnitOfTimeRange": 0, "forecastTime": 75},
        "2021-01-01T01:15",
        None,
        False,
    ),
    "seconds": (
        {"indicatorOfUnitOfTimeRange": 13, "forecastTime": 90},
        "2021-01-01T00:01:30",
        None,
        True,
    ),
    "months": (IN_MONTHS, "2021-02-01", None, True),
    "years": ({"indicatorOfUnitOfTimeRange": 4, "forecastTime": 4}, "2025-01-01", None, True),
    "dated when valid": (
        {"significanceOfReferenceTime": 2, "forecastTime": 6},
        "2021-01-01",
        None,
        True,
    ),
    "maximum": (
        over(3, 6, how=2),
        "2021-01-01T06",
        ("maximum", "2021-01-01T03", "2021-01-01T06"),
        False,
    ),
    "a month in hours": (over(0, 744), JANUARY[0], ("mean", *JANUARY), True),
    "a month in months": (
        MEAN | IN_MONTHS | {"indicatorOfUnitForTimeRange": 3, "lengthOfTimeRange": 1} | ending(3),
        FEBRUARY[0],
        ("mean", *FEBRUARY),
        True,
    ),
    "a month of analyses": (
        MEAN | {"typeOfTimeIncrement": 1, "lengthOfTimeRange": 744} | ending(2),
        JANUARY[0],
        ("mean", *JANUARY),
        True,
    ),
    "seasonal mean": (SEASONAL | {"marsType": "fcmean"}, JANUARY[0], ("mean", *JANUARY), True),
    "seasonal maximum": (SEASONAL | {"marsType": "fcmax"}, JANUARY[0], ("maximum", *JANUARY), True),
    "ERA5 monthly": (
        ecmwf(marsStream="moda") | grib1(123, 0, 1),
        JANUARY[0],
        ("mean", *JANUARY),
        False,
    ),
    "ERA5 by hour": (
        ecmwf(marsStream="mnth", dataTime=600) | grib1(123, 0, 24),
        "2021-01-01T06",
        None,
        False,
    ),
    "JRA-55 monthly": (
        grib1(123, 0, 6, numberIncludedInAverage=124),
        JANUARY[0],
        ("mean", *JANUARY),
        False,
    ),
    "a monthly total": (grib1(4, 1, 2, unit=3), FEBRUARY[0], ("sum", *FEBRUARY), True),
    "a running total": (over(0, 744, how=1), FEBRUARY[0], None, False),
    "GRIB 1 months": (grib1(3, 1, 2, unit=3), FEBRUARY[0], ("mean", *FEBRUARY), True),
    "GRIB 1 quarter hours": (grib1(0, 3, 0, unit=13), "2021-01-01T00:45", None, False),
    "GRIB 1 long step": (grib1(10, 1, 8), "2021-01-12", None, False),
    "GRIB 1 mean around": (
        grib1(7, 3, 3),
        "2021-01-01T03",
        ("mean", "2020-12-31T21", "2021-01-01T03"),
        True,
    ),
}


@pytest.mark.parametrize("name", TIMES)
def test_a_field_has_its_time_and_period(name):
    keys, time, period, is_corrected = TIMES[name]
    [piece] = read_grib(message(**keys))[0].pieces
    assert iso(piece.times) == iso([time])
    assert bool(piece.corrections) == is_corrected
    if period is None:
        assert piece.periods is None
    else:
        assert piece.periods.method == period[0]
        assert iso(piece.periods.starts + piece.periods.ends) == iso(period[1:])


def test_means_since_the_last_mark_are_one_channel_with_their_periods():
    spans = [(0, 3), (0, 6), (6, 9), (6, 12)]
    [piece] = read_grib(b"".join(message(**over(*span)) for span in spans))[0].pieces
    hours = (
        np.transpose([piece.periods.starts, piece.periods.ends]) - piece.periods.starts[0]
    ) / 3600
    np.testing.assert_array_equal(hours, spans)
    assert piece.sums_from is None


def test_a_daily_mean_that_is_dated_on_the_next_day_is_noted():
    [note] = read_grib(message(**over(0, 24)))[0].notes
    assert "of the day before its date. Set `shift_hours`" in note
    assert not read_grib(message(**over(0, 24)), shift_hours=-24)[0].notes
    assert not read_grib(message(**over(18, 24)))[0].notes


def test_an_unknown_period_refuses_its_variable_alone():
    contents, _ = read_grib(
        message(**grib1(51, 0, 1)) + message(edition=1, indicatorOfParameter=33)
    )
    assert "time range indicator, 51" in contents.refused["t"]
    assert [piece.name for piece in contents.pieces] == ["u"]


@pytest.mark.parametrize("option", [{"member": 3}, {"lead_hours": 3}, {"select": {"level": 3}}])
def test_an_option_that_matches_nothing_is_noted(option):
    contents, _ = read_grib(message(), **option)
    [note] = [*contents.notes, *contents.unmatched]
    assert next(iter(option)) in note
