"""Turning accumulated fields, such as precipitation, into totals over the dataset's time step.

Each source value covers an accumulation period that ends at its valid time. Shorter periods are
added up, as six hourly values for a step of 6 h. From a running total, the total at the start of
the step is subtracted. This module only works out those terms, and reads no values.

`setting` is what `accumulate` in wx.yaml says of a channel: a duration, "daily", "running" or
"auto". It is "unset" for a known accumulation that `accumulate` does not name.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in
from wx_assets.pipeline.assembly.series import Indices, SourceSeries
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.selection import is_accumulated, shifted
from wx_catalog.errors import SettingNeededError
from wx_catalog.times import DAY

Seconds = NDArray[np.int64]

_BEFORE_ALL_TIMES = -(2**62)


@dataclass(frozen=True)
class Terms:
    """Which times of a series make each frame of the store. All but `is_complete` are by term."""

    frames: Indices  # The frame that the term belongs to.
    time_indices: Indices  # Its time in the series.
    signs: Indices  # 1 to add it, -1 to subtract it, or 0 if it is the frame's value as it is.
    is_complete: NDArray[np.bool_]  # For each frame, whether its terms cover its step exactly.

    def only_frames(self, is_kept: NDArray[np.bool_]) -> "Terms":
        """The terms of the frames that are kept, with those frames numbered anew."""
        new_numbers = np.cumsum(is_kept) - 1
        is_kept_term = is_kept[self.frames]
        return Terms(
            frames=new_numbers[self.frames[is_kept_term]],
            time_indices=self.time_indices[is_kept_term],
            signs=self.signs[is_kept_term],
            is_complete=self.is_complete[is_kept],
        )


def holds_sums(series: SourceSeries, setting: str | None, step: int) -> bool:
    """Whether a series must be totalled over a step of so many seconds, and not just sampled.

    Without a setting, that is so if its files state their periods, or the step would skip values.
    """
    if setting != "unset":
        return bool(setting)
    states_periods = any(isinstance(source.piece.sums_from, list) for source in series.sources)
    return states_periods or bool((np.diff(series.times.seconds) < step).any())


def accumulation_terms(
    series: SourceSeries, setting: str, frame_times: Seconds, step: int
) -> Terms:
    """The terms that give the total over the `step` seconds before each frame's valid time.

    For all frames at once, it walks back from the valid time: from the end of one accumulation
    period to its start, where the one before must end, until it reaches the start of the step.
    """
    period_starts = _period_starts_of_series(series, setting)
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
        is_running_total = (reached < step_starts) & is_same_total
        rounds.append(np.stack([frames, earlier, -ones])[:, is_running_total])

        is_complete[frames[is_running_total | (reached == step_starts)]] = True
        goes_on = reached > step_starts
        frames = frames[goes_on]
        reached = reached[goes_on]
    term_frames, time_indices, signs = np.concatenate(rounds, axis=1)
    return Terms(term_frames, time_indices, signs, is_complete)


def _period_starts_of_series(series: SourceSeries, setting: str) -> Seconds:
    """When the accumulation period starts, for each time of the series."""
    by_source = [_period_starts(source, setting, series) for source in series.sources]
    first_of_source = np.cumsum([0, *map(len, by_source)])
    return np.concatenate(by_source)[first_of_source[series.source_index] + series.step_in_source]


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
    if setting == "running":
        return np.full(len(ends), _BEFORE_ALL_TIMES)
    if setting == "daily":
        return (ends - 1) // DAY * DAY  # The value at midnight closes the day before.
    if setting not in ("auto", "unset"):
        return ends - seconds_in(setting)
    if isinstance(stated, list):
        return shifted(stated, source.file.options)
    # The spacing of a known accumulation says nothing: ERA5 accumulates over one hour even where
    # only every sixth is fetched, and ERA5-Land since midnight.
    periods_adjoin = stated in ("last step", "misplaced")
    if periods_adjoin or not is_accumulated(source.piece, source.channel_index(name)):
        source_spacing, _ = source.times.step
        series_spacing, _ = series.times.step
        return ends - (source_spacing or series_spacing)
    raise SettingNeededError(
        f"{source.file.label}: {name!r} is a sum over time, but the file does not say since when. "
        f"In wx.yaml, set `accumulate: {{{name}: 1h}}` if each value covers the hour before it, as "
        "in ERA5. Or give another duration, `daily` as in ERA5-Land, `running`, or `sample`."
    )
