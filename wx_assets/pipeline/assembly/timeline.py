"""Choosing the dataset's valid times, and for each channel the source times that make each.

The channels that are sampled decide the times, and each must have them all. A time is then dropped
if an accumulated channel lacks some of the values that add up to it.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in
from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.accumulations import Terms, accumulation_terms
from wx_assets.pipeline.assembly.periods import (
    check_covers_steps,
    is_stated_sum,
    is_sum_over_step,
    method_to_combine,
    notes_on_periods,
    notes_on_skipped,
)
from wx_assets.pipeline.assembly.series import SourceSeries
from wx_assets.sources.model.protocol import Correction
from wx_assets.sources.model.selection import in_period, on_step
from wx_catalog.errors import SettingNeededError, WxError, listing
from wx_catalog.times import TimeAxis

# Each series, with what `accumulate` says of its channels (see `accumulations.py`), or None.
SeriesSettings = dict[SourceSeries, str | None]


@dataclass(frozen=True)
class Timeline:
    """The valid time of each frame of the store, and how each series makes those frames."""

    times: TimeAxis
    terms: dict[SourceSeries, Terms]
    notes: list[str]
    sums: list[SourceSeries]  # Those that are sums over the step that ends at each time.
    corrections: list[Correction]

    def only_frames(self, is_kept: NDArray[np.bool_], note: str) -> "Timeline":
        """The timeline without some of its frames, and with a note that says why."""
        return replace(
            self,
            times=TimeAxis(self.times.seconds[is_kept], self.times.calendar),
            terms={series: terms.only_frames(is_kept) for series, terms in self.terms.items()},
            notes=[*self.notes, note],
        )


def plan_timeline(settings: SeriesSettings, selection: Selection) -> Timeline:
    """Choose the times that `period` and `step` ask for. Raises if a channel lacks one of them."""
    requested_step = seconds_in(selection.step) if selection.step else 0
    settings = _with_months_aligned(settings)
    accumulated = {}  # The method by which each is combined.
    for series, setting in settings.items():
        method = method_to_combine(series, setting, selection)
        if method:
            accumulated[series] = method
    sampled = [series for series in settings if series not in accumulated]
    leading = sampled or list(settings)
    times = _selected_times(leading, selection)

    terms = {}
    corrections = []
    is_kept = np.ones(len(times), bool)
    for series, setting in settings.items():
        indices = series.find(times.seconds)
        has_time = indices >= 0
        if series not in accumulated:
            _check_has_all_times(series, has_time, times, leading)
            terms[series] = Terms(np.arange(len(times)), indices, np.zeros_like(indices), has_time)
            continue
        step = requested_step or _own_step(times, series)
        method = accumulated[series]
        terms[series] = accumulation_terms(series, str(setting), method, times.seconds, step)
        has_time[:1] = True  # A total for the very first time needs values from before the archive.
        _check_has_all_times(series, has_time, times, leading)
        if setting == "unset" and not is_stated_sum(series, selection):
            check_covers_steps(series, indices[~terms[series].is_complete], step, selection)
            cause = f"{series.channels[0]!r} holds the {method} over each time step"
            corrections.append(Correction(series.sources[0].file.label, cause))
        is_kept &= terms[series].is_complete
        if not is_kept.any():
            raise WxError(
                f"{series.sources[0].file.label}: the values of {series.channels[0]!r}, "
                f"{series.times.duration()} apart, never cover a whole step of {step / 3600:g} h. "
                "Fetch those in between, or change `accumulate` in wx.yaml, perhaps to `sample`."
            )

    kept_times = TimeAxis(times.seconds[is_kept], times.calendar)
    as_they_are = [series for series in sampled if settings[series]]
    sums = []
    for series in settings:
        is_sum_already = series in as_they_are and is_sum_over_step(series, kept_times)
        if is_sum_already or accumulated.get(series) == "sum":
            sums.append(series)
    notes = _notes_on_dropped_times(times, is_kept, list(accumulated))
    notes += notes_on_skipped(as_they_are, selection)
    return Timeline(
        times=kept_times,
        terms={series: all_terms.only_frames(is_kept) for series, all_terms in terms.items()},
        notes=notes + notes_on_periods(as_they_are, kept_times),
        sums=sums,
        corrections=corrections,
    )


def _with_months_aligned(settings: SeriesSettings) -> SeriesSettings:
    """If all series are monthly, give each month the earliest time that any has in it.

    Copernicus stamps some monthly means hours after others.
    """
    for series in settings:
        _, unit = series.times.step
        if unit != "months":
            return settings
    all_times = _union_of_times(list(settings))
    aligned = {}
    for series, setting in settings.items():
        first_in_month = all_times.months.searchsorted(series.times.months)
        times = replace(all_times, seconds=all_times.seconds[first_in_month])
        aligned[replace(series, times=times)] = setting
    return aligned


def _union_of_times(all_series: list[SourceSeries]) -> TimeAxis:
    seconds = np.unique(np.concatenate([series.times.seconds for series in all_series]))
    return TimeAxis(seconds, all_series[0].times.calendar)


def _selected_times(leading: list[SourceSeries], selection: Selection) -> TimeAxis:
    """The times of the leading series that lie in the period and on the step."""
    available = _union_of_times(leading)
    seconds = available.seconds[in_period(available, selection)]
    if not len(seconds):
        raise WxError(
            f"The source runs from {available.span(0, len(available) - 1)}, outside `period` in "
            "wx.yaml. Correct that setting."
        )
    if selection.step and len(available) > 1:
        spacing, unit = available.step
        if unit != "seconds" or seconds_in(selection.step) % spacing:
            raise WxError(
                f"`step` in wx.yaml is {selection.step}, but the source's steps are "
                f"{available.duration()} apart. Set a whole multiple of that, or leave it out."
            )
    return TimeAxis(seconds[on_step(seconds, selection)], available.calendar)


def _own_step(times: TimeAxis, series: SourceSeries) -> int:
    """The seconds over which to total a series where wx.yaml has no `step`."""
    spacing, unit = times.step
    if not spacing or unit != "seconds":
        raise SettingNeededError(
            f"{listing(series.channels)} cannot be summed: set `step` in wx.yaml."
        )
    return spacing


def _check_has_all_times(
    series: SourceSeries, has_time: NDArray[np.bool_], times: TimeAxis, leading: list[SourceSeries]
) -> None:
    """Refuse the first time that the series lacks, and name a file that has it."""
    if has_time.all():
        return
    frame = int(has_time.argmin())
    for other in leading:
        (index,) = other.find(times.seconds[[frame]])
        if index >= 0:
            break
    raise SettingNeededError(
        f"{other.source_at(index).file.label}: has {other.channels[0]!r} at "
        f"{times.iso(frame)}, but no file has {series.channels[0]!r} then "
        f"({series.sources[0].file.label} has it at other times). Add the missing file, or set "
        "`period`, `step` or `channels` in wx.yaml to what all have. A field that never changes "
        "goes under `static`, a slower one under `hold`, and times that are offset need "
        "`shift_hours` on their source."
    )


def _notes_on_dropped_times(
    times: TimeAxis, is_kept: NDArray[np.bool_], accumulated: list[SourceSeries]
) -> list[str]:
    dropped = [times.iso(frame) for frame in np.flatnonzero(~is_kept).tolist()]
    if not dropped:
        return []
    channels = []
    for series in accumulated:
        channels += series.channels
    return [
        f"Left out {listing(dropped, 3)}: the files lack some of the values that "
        f"{listing(channels)} sums up there."
    ]
