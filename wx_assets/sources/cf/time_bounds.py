"""Finding the period that each value of a variable covers, and a time for it in that period.

A file may stamp a mean anywhere: CESM stamps January with 1 February. A period of whole days or
months whose stamp lies on another day or month takes its start as its time. A shorter period keeps
a stamp at its end, where it belongs beside the instantaneous fields of that time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.cell_methods import cell_method, methods_in_group, time_method
from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.time_units import Seconds, month_starts
from wx_assets.sources.model.periods import ABOUT_A_MONTH
from wx_assets.sources.model.quantities import has_name_of_sum
from wx_catalog.errors import SettingNeededError
from wx_catalog.times import DAY, TimeAxis

_SHARE_BEFORE_STAMP = {"start": 0.0, "middle": 0.5, "end": 1.0}
_FEBRUARY = 1  # As `TimeAxis.months` counts within a year.


class PlacedTimes(NamedTuple):
    """A variable's times, each in or at the end of the period that its value covers."""

    method: str | None  # As in `TimePeriods`. None for instants, and if nothing says.
    times: Seconds
    bounds: Seconds | None  # (time, 2), where the periods are known.


def place_times(
    variable: Variable, stamps: TimeAxis, bounds: Seconds | None, *, is_climatology: bool
) -> PlacedTimes:
    """Place the times of a variable by its bounds, or by its source's `time_stamp`."""
    method = time_method(variable)
    if method is None and has_name_of_sum(variable.name, variable.array.text("units")):
        method = "sum"
    is_instant = method == "point" or (method is None and bool(methods_in_group(variable)))
    if is_instant or not len(stamps):
        return PlacedTimes(None, stamps.seconds, None)

    if variable.group.options.time_stamp:
        method = method or "mean"
        bounds = _bounds_by_setting(variable, stamps)
    elif bounds is None or (bounds[:, 0] == bounds[:, 1]).all():
        _check_is_not_a_month_late(stamps, cell_method(variable))
        return PlacedTimes(method, stamps.seconds, None)
    elif is_climatology:
        return PlacedTimes(method, _climatological_times(stamps, bounds), None)
    elif _are_left_from_finer_steps(stamps, bounds):
        bounds = None
    if bounds is None:
        return PlacedTimes(method, stamps.seconds, None)
    return PlacedTimes(method, _times_in_periods(variable, method, stamps, bounds), bounds)


def _times_in_periods(
    variable: Variable, method: str | None, stamps: TimeAxis, bounds: Seconds
) -> Seconds:
    times = stamps.seconds
    starts, ends = bounds.T
    lengths = ends - starts
    shifted = times + round(3600 * (variable.group.options.shift_hours or 0))
    if ((starts <= shifted) & (shifted < ends))[lengths > 0].all():
        return times  # Perhaps because `shift_hours` already puts them there.

    is_long = lengths >= ABOUT_A_MONTH
    # The bounds of a day may end at 23:59, and its stamp be the midnight after.
    is_whole_days = (starts % DAY == 0) & (lengths >= DAY - 60) & ((-ends) % DAY <= 60)
    is_outside = (times < starts) | (times > ends)
    # A climatological day, as from 09 to 09 UTC, may be stamped on either of its dates.
    is_on_own_date = (starts // DAY <= times // DAY) & (times // DAY <= (ends - 1) // DAY)
    is_outside &= ~((lengths == DAY) & is_on_own_date)
    is_on_next_date = (times == ends) & (ends % DAY == 0) & is_whole_days
    is_on_next_date &= ~_includes_last_day(bounds, stamps.calendar)
    is_in_next_month = (times == ends) & is_long & _is_in_first_day_of_month(stamps)
    is_wrong = (lengths > 0) & (is_outside | is_on_next_date | is_in_next_month)
    if method == "sum" and not methods_in_group(variable) - {"sum", "point"}:
        is_wrong &= is_long  # A sum ends at its time, unless it must stay beside daily means.
    elif method == "sum":
        is_wrong &= is_long | is_whole_days

    is_far = is_wrong & ((times < starts - lengths) | (times > ends + lengths))
    if method is None and (is_far.any() or not (is_wrong & (is_long | is_whole_days)).any()):
        return times  # Nothing says that these bounds are about this variable.
    if is_far.any():
        raise _far_from_bounds(stamps, bounds, is_far)
    if method is None and not is_long.any():
        raise SettingNeededError(
            "its times lie at the end of their bounds, but no `cell_methods` says whether it holds "
            "means. On its source, set `time_stamp: end` if each value covers the time before its "
            "stamp, or `time_stamp: start` to keep the times"
        )
    # The start of a month in local time may lie in the month before.
    in_long_period = np.where(starts % DAY == 0, starts, starts + lengths // 2)
    placed = np.where(is_long | is_whole_days, in_long_period, ends)
    return np.where(is_wrong, placed, times)


def _are_left_from_finer_steps(stamps: TimeAxis, bounds: Seconds) -> bool:
    """Whether the bounds were averaged along with the values, as xarray's `resample` does.

    Each then spans one of the former, shorter steps, in the middle of the new one.
    """
    gaps = np.diff(np.unique(stamps.seconds))
    if not len(gaps):
        return False
    starts, ends = bounds.T
    lengths = ends - starts
    distances = np.maximum(starts - stamps.seconds, stamps.seconds - ends)
    are_short = (2 * lengths <= gaps.min()).all()
    return bool(are_short and (distances > lengths).any() and (distances < gaps.min()).all())


def _includes_last_day(bounds: Seconds, calendar: str) -> NDArray[np.bool_]:
    """Which periods end with the start of their last day, as in CDO's means of daily values."""
    starts, ends = bounds.T
    day_after = ends + DAY
    are_a_day_apart = np.isin(day_after, starts).any() and not np.isin(ends, starts).any()
    starts_month = _is_start_of_month(TimeAxis(starts, calendar))
    ends_month = _is_start_of_month(TimeAxis(day_after, calendar))
    return np.asarray((ends - starts > DAY) & (are_a_day_apart | (starts_month & ends_month)))


def _is_in_first_day_of_month(times: TimeAxis) -> NDArray[np.bool_]:
    return np.asarray(times.stamps // 10**6 % 100 == 1)


def _is_start_of_month(times: TimeAxis) -> NDArray[np.bool_]:
    return _is_in_first_day_of_month(times) & (times.seconds % DAY == 0)


def _far_from_bounds(
    stamps: TimeAxis, bounds: Seconds, is_far: NDArray[np.bool_]
) -> SettingNeededError:
    step = int(is_far.argmax())
    period = TimeAxis(bounds[step], stamps.calendar).span(0, 1)
    return SettingNeededError(
        f"its time {stamps.iso(step)} lies far from its bounds, {period}. If the times are right, "
        "set `time_stamp` on its source to start, middle or end. Otherwise set `shift_hours`"
    )


def _bounds_by_setting(variable: Variable, stamps: TimeAxis) -> Seconds | None:
    """Periods of one time step each, with the stamps where `time_stamp` says that they lie."""
    options = variable.group.options
    share = _SHARE_BEFORE_STAMP[str(options.time_stamp)]
    length, unit = TimeAxis(np.unique(stamps.seconds), stamps.calendar).step
    if unit == "months":
        first_months = stamps.months - int(share * length)
        if share == 1:  # A stamp late in a month closes that month.
            first_months += stamps.stamps // 10**6 % 100 > 15
        return month_starts(first_months[:, None] + [0, length], stamps.calendar)
    length = round(3600 * options.step_hours) if options.step_hours else length
    if not length and share == 1:
        raise SettingNeededError(
            "it has one time, so `time_stamp` does not tell when its period starts. Set "
            "`step_hours` too. For months, set `shift_hours: -24` in place of both"
        )
    starts = stamps.seconds - round(share * length)
    return starts[:, None] + np.array([0, length]) if length else None


def _check_is_not_a_month_late(stamps: TimeAxis, method: str | None) -> None:
    """Refuse whole years of monthly values from 1 February, as CESM's are without their bounds."""
    if method is None or len(stamps) % 12 or stamps.step != (1, "months"):
        return
    if stamps.months[0] % 12 == _FEBRUARY and _is_start_of_month(stamps).all():
        raise SettingNeededError(
            "its monthly values run from 1 February to 1 January and have no bounds. On its "
            "source, set `time_stamp: end` if the first is January's, or else `time_stamp: start`"
        )


def _climatological_times(stamps: TimeAxis, bounds: Seconds) -> Seconds:
    """Move a stamp that closes its month or season to the start of that, in the same year.

    The bounds run from the start of that season in the first year to its end in the last.
    """
    starts = TimeAxis(bounds[:, 0], stamps.calendar)
    ends = TimeAxis(bounds[:, 1], stamps.calendar)
    are_whole_months = _is_start_of_month(starts) & _is_start_of_month(ends)
    is_at_end = _is_start_of_month(stamps) & ((stamps.months - ends.months) % 12 == 0)
    season_months = (ends.months - starts.months) % 12
    months_back = np.where(are_whole_months & is_at_end, season_months, 0)
    if not months_back.any():
        return stamps.seconds
    earlier = month_starts(stamps.months - months_back, stamps.calendar)
    return np.where(months_back > 0, earlier, stamps.seconds)
