"""Deciding whether values over periods make one series as they are, or must be combined.

They do if their periods are equally long, unless `step` passes over part of a sum, or over values
whose source has `time_stamp`. Otherwise each frame gets the sum, mean or extreme over the step that
ends at its time. What cannot be worked out so is refused.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in
from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.series import Indices, SourceSeries
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.periods import ABOUT_A_MONTH, Periods, stated_method, stated_periods
from wx_assets.sources.model.selection import in_period, method_over_time, on_step, shifted
from wx_catalog.errors import SettingNeededError, listing
from wx_catalog.times import DAY, TimeAxis

_COMBINABLE = ("sum", "mean", "maximum", "minimum")
_MEAN_MONTH = 30.4375 * DAY
_LENGTH_TOLERANCE = 0.02  # Bounds may be rounded, or end a minute before the next begin.


def source_periods(source: SourceSlice, channel: str) -> Periods | None:
    """The period of each time of a whole source slice, or None if its file does not state them.

    They move with `shift_hours`, unless that is there to bring the times to their ends.
    """
    periods = stated_periods(source.piece, source.channel_index(channel))
    options = source.file.options
    if periods is None or np.array_equal(shifted(source.piece.times, options), periods.ends):
        return periods
    return Periods(shifted(periods.starts, options), shifted(periods.ends, options))


def stamped_alike(series: SourceSeries) -> SourceSeries:
    """The series itself, unless its files put their times at different places in their periods.

    Then periods of a day or more all take their start, and shorter ones their end.
    """
    places = set()
    restamped = []
    for source in series.sources:
        periods = source_periods(source, series.channels[0])
        if periods is None:
            return series
        seconds = source.times.seconds
        place = np.select(
            [seconds == periods.ends, seconds == periods.starts], ["end", "start"], ""
        )
        places.update(place.tolist())
        alike = np.where(periods.lengths >= DAY, periods.starts, periods.ends)
        restamped.append(replace(source, times=TimeAxis(alike, source.times.calendar)))
    if len(places) < 2 or series.times.step.unit == "months":
        return series
    return SourceSeries.of(series.channels, restamped)


def method_to_combine(
    series: SourceSeries, setting: str | None, selection: Selection
) -> str | None:
    """How a series' values combine into each frame, such as "sum", or None if they are sampled."""
    if setting != "unset":
        return "sum" if setting else None
    method = _common_method(series)
    step = seconds_in(selection.step) if selection.step else 0
    periods = series_periods(series)
    is_finer_than_step = bool((np.diff(series.times.seconds) < step).any())
    if is_stated_sum(series, selection):
        has_starts = any(isinstance(source.piece.sums_from, list) for source in series.sources)
        return "sum" if has_starts or is_finer_than_step else None
    if periods is None:
        return "sum" if is_finer_than_step and method == "sum" else None
    if not step and _is_one_running_total(series, periods):
        return None

    is_in_period = in_period(series.times, selection)
    candidates = np.flatnonzero(is_in_period)
    chosen = candidates[on_step(series.times.seconds[candidates], selection)]
    if not len(chosen):
        return None
    is_odd = _differs_in_length(periods.lengths[chosen])
    is_skipping = is_finer_than_step and (periods.lengths[chosen] < step).any()
    # An hour's mean is still true when others are skipped, but a skipped part of a sum is lost.
    needs_all = method == "sum" or any(source.file.options.time_stamp for source in series.sources)
    if not is_odd.any() and not (is_skipping and needs_all):
        return None
    has_fixed_step = series.times.step.unit == "seconds"
    end_at_times = np.array_equal(periods.ends[candidates], series.times.seconds[candidates])
    if method in _COMBINABLE and end_at_times and has_fixed_step:
        return method
    if is_odd.any():
        raise _different_lengths(series, periods, int(chosen[is_odd.argmax()]), int(chosen[0]))
    cure = "Leave out `step`"
    if method in _COMBINABLE:
        cure += ", or set `shift_hours` on its source to move each time to the end of its period"
    length = _as_text(periods.lengths[chosen[0]])
    cause = f"is a {method} over {length}, of which `step` would keep only some. {cure}"
    raise _refusal(series, int(chosen[0]), cause)


def is_stated_sum(series: SourceSeries, selection: Selection) -> bool:
    """Whether wx.yaml has a `step`, and a file marks the series as an accumulation."""
    is_marked = any(source.piece.sums_from is not None for source in series.sources)
    return is_marked and selection.step is not None


def check_covers_steps(
    series: SourceSeries, incomplete: Indices, step: int, selection: Selection
) -> None:
    """Refuse a value that was to be combined with others, but whose period fits no step.

    `incomplete` are the times whose steps are not covered. At the series' first time, that is to be
    expected. With a `step` in wx.yaml, a period within the step only lacks its neighbours.
    """
    periods = series_periods(series)
    if periods is None:
        return
    first = int(in_period(series.times, selection).argmax())
    later = incomplete[incomplete > first]
    longest_harmless = step if selection.step else 0
    unfit = later[periods.lengths[later] > longest_harmless]
    if len(unfit):
        index = int(unfit[0])
        raise _refusal(
            series,
            index,
            f"at {series.times.iso(index)} is a {_common_method(series)} over "
            f"{_as_text(periods.lengths[index])}, from which that over a step of {_as_text(step)} "
            "cannot be worked out. Add any missing file, or set `step` or `period` in wx.yaml to "
            "periods of one length",
        )


def is_sum_over_step(series: SourceSeries, times: TimeAxis) -> bool:
    """Whether a sampled series holds, by its files, the sum over the step before each time."""
    spacing, unit = times.step
    if _common_method(series) != "sum" or unit != "seconds":
        return False
    periods = series_periods(series)
    if periods is None:
        periods_adjoin = all(source.piece.sums_from == "last step" for source in series.sources)
        return periods_adjoin and series.times.step == times.step
    indices = series.find(times.seconds)
    end_at_times = np.array_equal(periods.ends[indices], times.seconds)
    return end_at_times and bool((periods.lengths[indices] == spacing).all())


def notes_on_skipped(sampled: list[SourceSeries], selection: Selection) -> list[str]:
    """A warning of the means and extremes that cover only a part of each `step`, if any do."""
    step = seconds_in(selection.step) if selection.step else 0
    thinned = [series for series in sampled if _is_thinned(series, step)]
    if not thinned:
        return []
    first = thinned[0]
    name = first.channels[0]
    periods = series_periods(first)
    length = "time" if periods is None else _as_text(periods.lengths.max())
    others = [repr(channel) for series in thinned for channel in series.channels][1:]
    likewise = f" So it is with {listing(others, 6)}." if others else ""
    return [
        f"{first.sources[0].file.label}: {name!r} is a {_common_method(first)} over {length}, of "
        f"which `step` keeps only some.{likewise} If that is meant, set "
        f"`accumulate: {{{name}: sample}}`. To combine values of NetCDF or Zarr that end at their "
        "times, set `time_stamp: end` on their source."
    ]


def notes_on_periods(sampled: list[SourceSeries], times: TimeAxis) -> list[str]:
    """Warnings of periods that overlap, and of channels that hold different days at one time."""
    notes = []
    first_daily: tuple[str, int] | None = None  # A channel, and the start of its first period.
    for series in sampled:
        periods = series_periods(series)
        if periods is None:
            continue
        name = series.channels[0]
        subject = f"{series.sources[0].file.label}: {name!r}"
        advice = f"If that is meant, set `accumulate: {{{name}: sample}}`."
        if _is_one_running_total(series, periods):
            start = TimeAxis(periods.starts[:1], times.calendar).iso(0)
            notes.append(
                f"{subject} is accumulated since {start}, so its periods differ in length. For "
                f"the sum over each step, set `accumulate: {{{name}: auto}}`. To keep the running "
                f"total, set `accumulate: {{{name}: sample}}`."
            )
            continue
        indices = series.find(times.seconds)
        starts, ends = periods.starts[indices], periods.ends[indices]
        length = int(ends[0] - starts[0])
        if (ends[:-1] - starts[1:] > _LENGTH_TOLERANCE * length).any():
            notes.append(
                f"{subject} is a {_common_method(series)} over {_as_text(length)} at steps of "
                f"{times.duration()}, so its periods overlap. {advice}"
            )
        if length == DAY:
            first_daily = first_daily or (name, int(starts[0]))
            other, other_start = first_daily
            if abs(starts[0] - other_start) >= DAY:
                notes.append(
                    f"{subject} covers another day than {other!r} at the same time. To align "
                    f"them, set `shift_hours: {(starts[0] - other_start) / 3600:g}` on its "
                    f"source. {advice}"
                )
    return notes


def _is_one_running_total(series: SourceSeries, periods: Periods) -> bool:
    """Whether all values are sums since the same time, as those of one forecast are."""
    share_start = len(periods.starts) > 1 and (periods.starts == periods.starts[0]).all()
    return bool(share_start) and _common_method(series) == "sum"


def _is_thinned(series: SourceSeries, step: int) -> bool:
    """Whether a step of so many seconds passes over a part of what a series' values cover."""
    if not (np.diff(series.times.seconds) < step).any():
        return False
    periods = series_periods(series)
    if periods is None:
        return _common_method(series) is not None
    return bool(periods.lengths.max() < (1 - _LENGTH_TOLERANCE) * step)


def series_periods(series: SourceSeries) -> Periods | None:
    """The period of each time of a series, or None unless all of its files state them."""
    starts = []
    ends = []
    for source in series.sources:
        periods = source_periods(source, series.channels[0])
        if periods is None:
            return None
        starts.append(periods.starts)
        ends.append(periods.ends)
    return Periods(series.per_time(starts), series.per_time(ends))


def _common_method(series: SourceSeries) -> str | None:
    """The statistic over time that a series holds. Raises if two files state different ones."""
    name = series.channels[0]
    label_by_method = {}
    for source in series.sources:
        method = stated_method(source.piece, source.channel_index(name))
        if method:
            label_by_method[method] = source.file.label
    if len(label_by_method) > 1:
        (method, label), (other_method, other_label), *_ = label_by_method.items()
        raise SettingNeededError(
            f"{other_label}: {name!r} is a {other_method} over time, but in {label} it is a "
            f"{method}. Set `rename` on the source of one of them. If they hold the same, set "
            f"`accumulate: {{{name}: sample}}`."
        )
    by_name = (method_over_time(each.piece, each.channel_index(name)) for each in series.sources)
    return next(iter(label_by_method), None) or next(filter(None, by_name), None)


def _differs_in_length(lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which periods are not as long as the first. All months count as equally long."""
    in_months = np.rint(lengths / _MEAN_MONTH) * _MEAN_MONTH
    nominal = np.where(lengths >= ABOUT_A_MONTH, in_months, lengths)
    return np.asarray(np.abs(nominal - nominal[0]) > _LENGTH_TOLERANCE * nominal[0])


def _different_lengths(
    series: SourceSeries, periods: Periods, odd: int, first: int
) -> SettingNeededError:
    return _refusal(
        series,
        odd,
        f"at {series.times.iso(odd)} is a {_common_method(series)} over "
        f"{_as_text(periods.lengths[odd])}, but {series.source_at(first).file.label} has one over "
        f"{_as_text(periods.lengths[first])} at {series.times.iso(first)}. Periods of different "
        "lengths are not one series: set `period` or `source` in wx.yaml to those of one length",
    )


def _refusal(series: SourceSeries, time_index: int, cause_and_cure: str) -> SettingNeededError:
    name = series.channels[0]
    return SettingNeededError(
        f"{series.source_at(time_index).file.label}: {name!r} {cause_and_cure}. To take the "
        f"values as they are, set `accumulate: {{{name}: sample}}`."
    )


def _as_text(seconds: int) -> str:
    return f"{seconds / DAY:g} days" if seconds > 2 * DAY else f"{seconds / 3600:g} h"
