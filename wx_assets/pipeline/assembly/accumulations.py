"""Turning accumulated fields, such as precipitation, into totals over the dataset's time step.

Each source value covers an accumulation period that ends at its valid time. Shorter periods are
added up, as six hourly values for a step of 6 h. From a running total, the total at the start of
the step is subtracted. This module only works out those terms, and reads no values.

Means and extremes are combined from the same terms. A mean weighs each by the length of its period.

`setting` is what `accumulate` in wx.yaml says of a channel, such as a duration, "daily" or "auto".
It is "unset" for a value over a period that `accumulate` does not name.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in
from wx_assets.config.selection import EMPTIED_EVERY
from wx_assets.pipeline.assembly.periods import source_periods
from wx_assets.pipeline.assembly.series import Indices, SourceSeries
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.cf.time_units import month_starts
from wx_assets.sources.model.quantities import has_ecmwf_name_of_sum
from wx_assets.sources.model.selection import method_over_time
from wx_catalog.errors import SettingNeededError
from wx_catalog.times import DAY, TimeAxis

Seconds = NDArray[np.int64]

_BEFORE_ALL_TIMES = -(2**62)


@dataclass(frozen=True)
class Terms:
    """Which times of a series make each frame of the store. All but `is_complete` are by term."""

    frames: Indices  # The frame that the term belongs to.
    time_indices: Indices  # Its time in the series.
    signs: Indices  # 1 to add it, -1 to subtract it, or 0 if it is the frame's value as it is.
    is_complete: NDArray[np.bool_]  # For each frame, whether its terms cover its step exactly.
    method: str = "sum"  # How the terms of a frame combine. Or "mean", "maximum" or "minimum".
    weights: NDArray[np.float64] | None = None  # For a mean: each term's period, in steps.
    may_reset: bool = False  # Whether only wx.yaml says that two terms are of one running total.

    def only_frames(self, is_kept: NDArray[np.bool_]) -> "Terms":
        """The terms of the frames that are kept, with those frames numbered anew."""
        new_numbers = np.cumsum(is_kept) - 1
        is_kept_term = is_kept[self.frames]
        return replace(
            self,
            frames=new_numbers[self.frames[is_kept_term]],
            time_indices=self.time_indices[is_kept_term],
            signs=self.signs[is_kept_term],
            is_complete=self.is_complete[is_kept],
            weights=None if self.weights is None else self.weights[is_kept_term],
        )


def accumulation_terms(
    series: SourceSeries, setting: str, method: str, frame_times: Seconds, step: int
) -> Terms:
    """The terms that give the `method` over the `step` seconds before each frame's valid time.

    For all frames at once, it walks back from the valid time: from the end of one accumulation
    period to its start, where the one before must end, until it reaches the start of the step.
    """
    by_source = [_period_starts(source, setting, series) for source in series.sources]
    period_starts = series.per_time(by_source)
    can_subtract = method in ("sum", "mean")
    rounds = [np.zeros((3, 0), np.intp)]  # Each has the rows frame, time index and sign.
    is_complete = np.zeros(len(frame_times), bool)
    frames = np.arange(len(frame_times))  # Those whose step is not yet covered.
    reached = frame_times  # How far back each of them is covered.
    while len(frames):
        indices = series.find(reached)
        has_value = (indices >= 0) & (period_starts[indices] < reached)
        frames = frames[has_value]
        indices = indices[has_value]
        ones = np.ones_like(indices)
        rounds.append(np.stack([frames, indices, ones]))
        reached = period_starts[indices]

        # A period that starts before the step is a running total: subtract its value at that time.
        step_starts = frame_times[frames] - step
        earlier = series.find(step_starts)
        is_same_total = (earlier >= 0) & (period_starts[earlier] == reached)
        is_running_total = (reached < step_starts) & is_same_total & can_subtract
        rounds.append(np.stack([frames, earlier, -ones])[:, is_running_total])

        is_complete[frames[is_running_total | (reached == step_starts)]] = True
        goes_on = reached > step_starts
        frames = frames[goes_on]
        reached = reached[goes_on]
    term_frames, time_indices, signs = np.concatenate(rounds, axis=1)
    weights = None
    if method == "mean":
        weights = (series.times.seconds - period_starts)[time_indices] / step
    may_reset = setting in ("running", "daily", "monthly") or setting.startswith(EMPTIED_EVERY)
    return Terms(term_frames, time_indices, signs, is_complete, method, weights, may_reset)


def _period_starts(source: SourceSlice, setting: str, series: SourceSeries) -> Seconds:
    """When the accumulation period starts, for each time of one source."""
    ends = source.times.seconds
    stated = source.piece.sums_from
    name = series.channels[0]
    if stated == "misplaced" and not source.file.options.shift_hours:
        raise SettingNeededError(
            f"{source.file.label}: the sums of {name!r} do not end at their times, as their bounds "
            "show. Set `shift_hours` on its source, to move each time to the end of its sum."
        )
    if setting not in ("auto", "unset"):
        return _configured_starts(source.times, setting)
    channel = source.channel_index(name)
    periods = source_periods(source, name)
    is_meant = setting == "unset" or method_over_time(source.piece, channel) == "sum"
    if periods is not None and is_meant and np.array_equal(periods.ends, ends):
        return periods.starts
    # The spacing of a known accumulation says nothing: ERA5 accumulates over one hour even where
    # only every sixth is fetched, and ERA5-Land since midnight.
    file_names = (source.piece.name, source.piece.channels[channel])
    is_known = stated is not None or any(map(has_ecmwf_name_of_sum, file_names))
    if setting == "unset":
        is_known = method_over_time(source.piece, channel) is not None
    if stated in ("last step", "misplaced") or not is_known:
        source_spacing, _ = source.times.step
        series_spacing, _ = series.times.step
        return ends - (source_spacing or series_spacing)
    raise SettingNeededError(
        f"{source.file.label}: {name!r} is a sum over time, but the file does not say since when. "
        f"In wx.yaml, set `accumulate: {{{name}: 1h}}` if each value covers the hour before it, as "
        "in ERA5. Or give another duration, `daily` as in ERA5-Land, `running` as in WRF, or "
        "`sample`."
    )


def _configured_starts(ends: TimeAxis, setting: str) -> Seconds:
    """The starts that wx.yaml gives. A value at the time of a reset closes the period before."""
    if setting in ("running", "net"):
        return np.full(len(ends), _BEFORE_ALL_TIMES)
    just_before = ends.seconds - 1
    if setting == "daily":
        return just_before // DAY * DAY
    if setting == "monthly":
        return month_starts(TimeAxis(just_before, ends.calendar).months, ends.calendar)
    if setting.startswith(EMPTIED_EVERY):
        interval = seconds_in(setting.removeprefix(EMPTIED_EVERY))
        return just_before // interval * interval
    return ends.seconds - seconds_in(setting)
