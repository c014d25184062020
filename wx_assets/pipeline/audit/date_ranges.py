"""Finding the frames that date ranges in wx.yaml name, for `audit:` and for `splits:`."""

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import DateRange, Period, show_range, stamp_limits
from wx_catalog.errors import WxError
from wx_catalog.times import TimeAxis

_MAX_PERIODS_LISTED = 5


def frames_within(setting: str, ranges: list[DateRange], times: TimeAxis) -> NDArray[np.bool_]:
    """Mark the frames that lie in any of the ranges, whose ends are included.

    `setting` names the ranges in the error for a date that the data's calendar lacks.
    """
    inside = np.zeros(len(times), bool)
    for date_range in ranges:
        for end in date_range:
            if end and not Period.parse(end).exists_in(times.calendar):
                raise WxError(
                    f"{setting} has the range {show_range(date_range)}, but the {times.calendar} "
                    f"calendar has no {end}. Correct the date in wx.yaml. "
                    f"{describe_coverage(times)}"
                )
        first, last = stamp_limits(*date_range)
        inside |= (first <= times.stamps) & (times.stamps <= last)
    return inside


def describe_coverage(times: TimeAxis) -> str:
    """Say in a sentence which periods have data, for an error message."""
    last_frame = len(times) - 1
    before_gaps = np.flatnonzero(~times.joined).tolist()
    starts = [0, *(frame + 1 for frame in before_gaps)]
    ends = [*before_gaps, last_frame]
    if len(ends) > _MAX_PERIODS_LISTED:
        return f"The source runs from {times.span(0, last_frame)}, with {len(before_gaps)} gaps."
    periods = " and from ".join(map(times.span, starts, ends))
    return f"The source runs from {periods}."
