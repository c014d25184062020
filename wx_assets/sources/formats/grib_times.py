"""When a GRIB field is valid, and the period that a sum, a mean or an extreme covers.

ecCodes counts a month as 30 days and drops seconds, so times are worked out here from the keys.
"""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from wx_assets.sources.formats.grib_decoding import GribMessage
from wx_catalog.errors import WxError
from wx_catalog.times import DAY

# By GRIB 2's commonest product templates with a period: where section 4 gives the day of its end.
PERIOD_END_OFFSETS = {8: 34, 11: 37}

_HOUR = 3600
# By the code of a unit of time: WMO's table 4 of GRIB 1, and table 4.4 of GRIB 2.
_COMMON_UNIT_SECONDS = {0: 60, 1: _HOUR, 2: DAY, 10: 3 * _HOUR, 11: 6 * _HOUR, 12: 12 * _HOUR}
_UNIT_SECONDS = {
    1: _COMMON_UNIT_SECONDS | {13: 900, 14: 1800, 254: 1},
    2: _COMMON_UNIT_SECONDS | {13: 1, 14: 900, 15: 1800},
}
_MONTH = 3
_YEAR = 4
_UNIT_MONTHS = {_MONTH: 1, _YEAR: 12, 5: 120, 6: 360, 7: 1200}
_END_KEYS = [
    f"{part}OfEndOfOverallTimeInterval"
    for part in ("year", "month", "day", "hour", "minute", "second")
]
_REFERENCE_IS_VERIFYING_TIME = 2
_OVER_SUCCESSIVE_FORECASTS = 1  # A `typeOfTimeIncrement`.
# GRIB 1's time range indicators, by what P1 and P2 mean.
_AT_P1 = (0, 1)
_AT_P1_AND_P2_AS_ONE_NUMBER = 10
_SIGNS_OF_P1_AND_P2 = {2: (1, 1), 3: (1, 1), 4: (1, 1), 5: (1, 1), 6: (-1, -1), 7: (-1, 1)}
_MEAN_OF_SERIES = (113, 123)  # Of fields that are P2 apart.
# ECMWF's streams of monthly means: of all hours, and of each hour of the day apart.
_MONTHLY_STREAMS = ("moda", "edmo", "wamd", "ewmo")
_SYNOPTIC_MONTHLY_STREAMS = ("mnth", "edmm", "wamo", "ewmm")


class GribTimes(NamedTuple):
    """The times of one field, in seconds since 1970."""

    valid: int
    lead_hours: float
    period: tuple[int, int] | None  # Its start and end. None if the message cannot be trusted.
    counts_months: bool  # Whether it is a sum whose length is given in months or years.
    is_corrected: bool  # Whether ecCodes gives other times.


class _MessageTimes(NamedTuple):
    valid: datetime
    period: tuple[datetime, datetime] | None = None


def read_times(message: GribMessage, step_type: str, *, is_sum: bool) -> GribTimes:
    """The times of a message. Raises WxError if it gives them in a way that wx does not know."""
    reference = _stated_time(message, "dataDate", "dataTime")
    if message.edition == 1:
        times = _grib1_times(message, reference, step_type, is_sum=is_sum)
    else:
        reference += timedelta(seconds=message.get("second", 0))
        times = _grib2_times(message, reference, is_sum=is_sum)
    period = None
    if times.period:
        period = (int(times.period[0].timestamp()), int(times.period[1].timestamp()))
    valid = int(times.valid.timestamp())
    lead_hours = (valid - reference.timestamp()) / _HOUR
    if is_sum and period and _may_be_mislabelled(message, period, int(reference.timestamp())):
        period = None
    unit_key = "unitOfTimeRange" if message.edition == 1 else "indicatorOfUnitForTimeRange"
    counts_months = is_sum and message.get(unit_key) in _UNIT_MONTHS
    is_corrected = _differs_from_eccodes(message, times, is_sum)
    return GribTimes(valid, lead_hours, period, counts_months, is_corrected)


def follows_date(message: GribMessage) -> bool:
    """Whether the same header on another day gives the same times, moved by those days.

    The end of a period that GRIB 2 states is taken to move with the date.
    """
    units = ("unitOfTimeRange", "indicatorOfUnitOfTimeRange", "indicatorOfUnitForTimeRange")
    if any(message.get(key) in _UNIT_MONTHS for key in units):
        return False
    if message.edition == 2:
        template = message.get("productDefinitionTemplateNumber")
        return template in PERIOD_END_OFFSETS or not message.has("lengthOfTimeRange")
    indicators = (*_AT_P1, _AT_P1_AND_P2_AS_ONE_NUMBER, *_SIGNS_OF_P1_AND_P2)
    is_monthly = message.get("verifyingMonth", 0) or message.text("marsStream") in _MONTHLY_STREAMS
    return message.get("timeRangeIndicator") in indicators and not is_monthly


def is_whole_months(start: int, end: int) -> bool:
    """Whether a period is a calendar month, or several, such as a season."""
    if start >= end or start % DAY or end % DAY:
        return False
    return all(datetime.fromtimestamp(time, UTC).day == 1 for time in (start, end))


def _grib2_times(message: GribMessage, reference: datetime, *, is_sum: bool) -> _MessageTimes:
    forecast_time = message.get("forecastTime", 0)
    start = _after(message, reference, forecast_time, "indicatorOfUnitOfTimeRange")
    if not message.has("lengthOfTimeRange"):
        if message.has("localTimeMethod"):
            raise WxError("it is valid at one local time everywhere, not at one time in UTC")
        if message.get("significanceOfReferenceTime") == _REFERENCE_IS_VERIFYING_TIME:
            return _MessageTimes(reference)
        return _MessageTimes(start)
    year, month, day, hour, minute, second = (message.get(key, 0) for key in _END_KEYS)
    end = datetime(year, month, day, tzinfo=UTC)
    end += timedelta(hours=hour, minutes=minute, seconds=second)
    is_nested = message.get("numberOfTimeRanges", 1) > 1
    if is_nested or message.get("typeOfTimeIncrement") == _OVER_SUCCESSIVE_FORECASTS:
        return _MessageTimes(end, None if is_sum or start > end else (start, end))
    length = message.get("lengthOfTimeRange")
    if message.get("indicatorOfUnitForTimeRange") in _UNIT_MONTHS and start < end:
        # Some end a month at its last analysis or its last second, so count from its start.
        full_end = _after(message, start, length, "indicatorOfUnitForTimeRange")
        return _MessageTimes(end, (start, end if is_sum else full_end))
    return _MessageTimes(end, (_after(message, end, -length, "indicatorOfUnitForTimeRange"), end))


def _grib1_times(
    message: GribMessage, reference: datetime, step_type: str, *, is_sum: bool
) -> _MessageTimes:
    times = _by_time_range_indicator(message, reference, step_type, is_sum=is_sum)
    verifying_month = message.get("verifyingMonth", 0)
    stream = message.text("marsStream")
    if verifying_month:
        month = datetime(verifying_month // 100, verifying_month % 100, 1, tzinfo=UTC)
    elif stream in _MONTHLY_STREAMS:
        month = reference.replace(day=1, hour=0, minute=0)
    else:
        return _MessageTimes(times.valid) if stream in _SYNOPTIC_MONTHLY_STREAMS else times
    return times if is_sum else _MessageTimes(times.valid, (month, _months_after(month, 1)))


def _by_time_range_indicator(
    message: GribMessage, reference: datetime, step_type: str, *, is_sum: bool
) -> _MessageTimes:
    indicator = message.get("timeRangeIndicator")
    p1, p2 = message.get("P1"), message.get("P2")

    def after(count: int) -> datetime:
        return _after(message, reference, count, "unitOfTimeRange")

    if indicator in _AT_P1:
        return _MessageTimes(
            after(p1), (reference, after(p1)) if is_sum and not indicator else None
        )
    if indicator == _AT_P1_AND_P2_AS_ONE_NUMBER:
        return _MessageTimes(after(256 * p1 + p2))
    if indicator in _SIGNS_OF_P1_AND_P2:
        start_sign, end_sign = _SIGNS_OF_P1_AND_P2[indicator]
        start, end = after(start_sign * p1), after(end_sign * p2)
        return _MessageTimes(end, (start, end) if start <= end else None)
    if indicator in _MEAN_OF_SERIES:
        count = message.get("numberIncludedInAverage", 0)
        return _MessageTimes(after(p1), _period_of_series(reference, after(count * p2), count))
    if step_type.isdigit():  # ecCodes has no name for it, in the centre's own table either.
        raise WxError(
            f"wx does not know the period of its time range indicator, {indicator}. "
            "Convert it to NetCDF, as with `cdo -f nc copy`"
        )
    end = _stated_time(message, "validityDate", "validityTime")
    length = message.get("endStep", 0) - message.get("startStep", 0)
    return _MessageTimes(end, (_after(message, end, -length, "stepUnits"), end))


def _period_of_series(
    start: datetime, end: datetime, count: int
) -> tuple[datetime, datetime] | None:
    """What a mean of evenly spaced fields covers. A mean for one hour of the day has no period."""
    if count < 2 or start == end:
        return None
    if start.hour and end - start >= timedelta(days=count):
        return None
    return start, end


def _may_be_mislabelled(message: GribMessage, period: tuple[int, int], reference: int) -> bool:
    """ERA5-Land accumulates since midnight, but may label each value with its last hour alone."""
    start, end = period
    if end - start != _HOUR or start <= reference:
        return False
    return message.text("marsClass") == "l5" or (message.edition == 1 and reference % DAY == 0)


def _differs_from_eccodes(message: GribMessage, times: _MessageTimes, is_sum: bool) -> bool:
    """ecCodes is not asked about steps that it is known to misread: it may never answer."""
    if message.edition == 1 and message.get("timeRangeIndicator") in (6, 7):
        return True
    unit = message.get("indicatorOfUnitOfTimeRange", 1)
    range_unit = message.get("indicatorOfUnitForTimeRange", 1)
    if unit not in (*_UNIT_SECONDS[message.edition], _MONTH, _YEAR):
        return True
    if is_sum and (unit in _UNIT_MONTHS or range_unit in _UNIT_MONTHS):
        return True
    if message.edition == 1 and (unit == 254 or (is_sum and unit in (13, 14))):
        return True
    stated = (message.get("validityDate"), message.get("validityTime"), 0)
    valid = times.valid
    date = 10_000 * valid.year + 100 * valid.month + valid.day
    return stated != (date, 100 * valid.hour + valid.minute, valid.second)


def _after(message: GribMessage, time: datetime, count: int, unit_key: str) -> datetime:
    """The time that is `count` of the units that a key names later."""
    if not count:
        return time
    unit = message.get(unit_key)
    if unit in _UNIT_MONTHS:
        return _months_after(time, count * _UNIT_MONTHS[unit])
    if unit not in _UNIT_SECONDS[message.edition]:
        raise WxError(
            f"wx does not know its unit of time, {unit}. Correct `{unit_key}`, as with `grib_set`"
        )
    return time + timedelta(seconds=count * _UNIT_SECONDS[message.edition][unit])


def _months_after(time: datetime, count: int) -> datetime:
    year, month = divmod(12 * time.year + time.month - 1 + count, 12)
    try:
        return time.replace(year=year, month=month + 1)
    except ValueError:
        raise WxError(
            f"it counts {count} months from {time:%Y-%m-%d}, which gives no date. "
            "Give its step in hours, as with `grib_set`"
        ) from None


def _stated_time(message: GribMessage, date_key: str, time_key: str) -> datetime:
    year, month_and_day = divmod(message.get(date_key, 0), 10_000)
    month, day = divmod(month_and_day, 100)
    hour, minute = divmod(message.get(time_key, 0), 100)
    return datetime(year, month, day, hour, minute, tzinfo=UTC)
