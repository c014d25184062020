"""The dataset's times, and for each channel the source times that make each of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in
from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.accumulations import Terms, needs_summing, terms_of
from wx_assets.pipeline.assembly.series import SourceSeries
from wx_assets.sources.model.selection import in_period, on_step
from wx_catalog.errors import SettingNeededError, WxError, listing
from wx_catalog.times import TimeAxis


@dataclass(frozen=True)
class Timeline:
    times: TimeAxis
    terms: list[tuple[SourceSeries, Terms]]  # With the sign 0, a time is taken as it is.
    notes: list[str]


def timeline(everything: list[tuple[SourceSeries, str | None]], selection: Selection) -> Timeline:
    asked = seconds_in(selection.step) if selection.step else 0
    everything = _month_by_month(everything)
    sums = {s: how for s, how in everything if how and (how != "unset" or needs_summing(s, asked))}
    all_series = [series for series, _ in everything]
    leading = [series for series in all_series if series not in sums] or all_series
    times = _chosen_times(leading, selection)
    step, is_kept, found = asked or times.step[0], np.ones(len(times), bool), {}
    for series in all_series:
        at = series.find(times.seconds)
        if series not in sums:
            _check_covered(series, at >= 0, times, leading)
            found[series] = Terms(np.arange(len(times)), at, np.zeros_like(at), at >= 0)
            continue
        if not step or (not asked and times.step[1] != "seconds"):
            raise SettingNeededError(
                f"{listing(series.channels)} cannot be summed: set `step` in wx.yaml."
            )
        found[series] = terms = terms_of(series, sums[series], times.seconds, step)
        # A sum for the very first time would need values from before the archive began.
        _check_covered(series, (at >= 0) | (np.arange(len(at)) == 0), times, leading)
        if not (is_kept := is_kept & terms.is_whole).any():
            raise WxError(
                f"{series.sources[0].file.label}: the values of {series.channels[0]!r}, "
                f"{series.times.duration()} apart, never cover a whole step of {step / 3600:g} h. "
                "Fetch those in between, or change `accumulate` in wx.yaml, perhaps to `sample`."
            )
    kept = TimeAxis(times.seconds[is_kept], times.calendar)
    lost = listing(map(times.iso, np.flatnonzero(~is_kept).tolist()), 3)
    names = listing(name for series in sums for name in series.channels)
    note = f"Left out {lost}: the files lack some of the values that {names} sums up there."
    terms_kept = [(series, _only(terms, is_kept)) for series, terms in found.items()]
    return Timeline(kept, terms_kept, [note] * (len(kept) < len(times)))


def _month_by_month(everything: list[tuple[SourceSeries, Any]]) -> list[tuple[SourceSeries, Any]]:
    """Copernicus stamps some monthly means hours after others. Each month gets its first stamp."""
    if any(series.times.step[1] != "months" for series, _ in everything):
        return everything
    seconds = np.unique(np.concatenate([series.times.seconds for series, _ in everything]))
    whole = replace(everything[0][0].times, seconds=seconds)
    return [
        (
            replace(
                s, times=replace(whole, seconds=seconds[whole.months.searchsorted(s.times.months)])
            ),
            how,
        )
        for s, how in everything
    ]


def _chosen_times(leading: list[SourceSeries], selection: Selection) -> TimeAxis:
    seconds = np.unique(np.concatenate([series.times.seconds for series in leading]))
    whole = TimeAxis(seconds, leading[0].times.calendar)
    if not len(seconds := seconds[in_period(whole, selection)]):
        raise WxError(
            f"The source runs from {whole.span(0, len(whole) - 1)}, outside `period` in wx.yaml. "
            "Correct that setting."
        )
    times = TimeAxis(seconds[on_step(seconds, selection)], whole.calendar)
    if selection.step and len(whole) > 1:
        count, unit = whole.step
        if unit != "seconds" or seconds_in(selection.step) % count:
            raise WxError(
                f"`step` in wx.yaml is {selection.step}, but the source's steps are "
                f"{whole.duration()} apart. Set a whole multiple of that, or leave it out."
            )
    return times


def _check_covered(
    series: SourceSeries, has: NDArray[np.bool_], times: TimeAxis, leading: list[SourceSeries]
) -> None:
    if has.all():
        return
    time = times.seconds[[frame := int(has.argmin())]]
    other, at = next((each, at) for each in leading if (at := each.find(time)[0]) >= 0)
    raise SettingNeededError(
        f"{other.sources[other.giver[at]].file.label}: has {other.channels[0]!r} at "
        f"{times.iso(frame)}, but no file has {series.channels[0]!r} then "
        f"({series.sources[0].file.label} has it at other times). Add the missing file, or set "
        "`period`, `step` or `channels` in wx.yaml to what all have. A field that never changes "
        "goes under `static`, and times that are offset need `shift_hours` on their source."
    )


def _only(terms: Terms, is_kept: NDArray[np.bool_]) -> Terms:
    own, renumbered = is_kept[terms.frames], np.cumsum(is_kept) - 1
    return Terms(
        renumbered[terms.frames[own]], terms.times[own], terms.signs[own], is_kept[is_kept]
    )
