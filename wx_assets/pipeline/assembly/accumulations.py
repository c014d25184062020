"""Turning accumulations into sums over the dataset's step."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in
from wx_assets.pipeline.assembly.series import Indices, SourceSeries
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.selection import is_known_sum, shifted
from wx_catalog.errors import SettingNeededError
from wx_catalog.times import DAY

Seconds = NDArray[np.int64]


@dataclass(frozen=True)
class Terms:
    """Each term adds or takes away one time of a series, for one frame."""

    frames: Indices
    times: Indices
    signs: Indices
    is_whole: NDArray[np.bool_]  # For each frame, whether its step is covered exactly.


def needs_summing(series: SourceSeries, step: int) -> bool:
    """For a sum that no setting names: whether its spans are known, or the step would thin it."""
    is_known = any(isinstance(giver.piece.sums_from, list) for giver in series.sources)
    return is_known or bool((np.diff(series.times.seconds) < step).any())


def terms_of(series: SourceSeries, how: str, frames: Seconds, step: int) -> Terms:
    """Walks back from each frame's time, from the end of one value's span to its start.

    A span that starts before the step does is a running total, whose value then is taken away.
    """
    each = [_starts(giver, how, series) for giver in series.sources]
    firsts = np.cumsum([0, *map(len, each)])
    starts = np.concatenate(each)[firsts[series.giver] + series.place]
    found, is_whole = [np.zeros((3, 0), np.intp)], np.zeros(len(frames), bool)
    going, now = np.arange(len(frames)), frames
    while len(going):
        at = series.find(now)
        goes_on = (at >= 0) & (starts[at] < now)
        going, at = going[goes_on], at[goes_on]
        now, edge = starts[at], frames[going] - step
        before = series.find(edge)
        is_total = (now < edge) & (before >= 0) & (starts[before] == now)
        found.append(np.stack([going, at, np.ones_like(at)]))
        found.append(np.stack([going, before, -np.ones_like(at)])[:, is_total])
        is_whole[going[is_total | (now == edge)]] = True
        going, now = going[now > edge], now[now > edge]
    frame, time, sign = np.concatenate(found, 1)
    return Terms(frame, time, sign, is_whole)


def _starts(giver: SourceSlice, how: str, series: SourceSeries) -> Seconds:
    ends, said, name = giver.times.seconds, giver.piece.sums_from, series.channels[0]
    if said == "misplaced" and not giver.file.options.shift_hours:
        raise SettingNeededError(
            f"{giver.file.label}: the sums of {name!r} do not end at their times, as their bounds "
            "show. Set `shift_hours` on its source, to move each time to the end of its sum."
        )
    if how == "running":
        return np.full(len(ends), -(2**62))
    if how == "daily":
        return (ends - 1) // DAY * DAY
    if how not in ("auto", "unset"):
        return ends - seconds_in(how)
    if isinstance(said, list):
        return shifted(said, giver.file.options)
    # ERA5 sums over one hour even where only every sixth is fetched, and ERA5-Land since midnight.
    if said in ("last step", "misplaced") or not is_known_sum(
        giver.piece, giver.names.channels.index(name)
    ):
        return ends - (giver.times.step[0] or series.times.step[0])
    raise SettingNeededError(
        f"{giver.file.label}: {name!r} is a sum over time, but the file does not say since when. "
        f"In wx.yaml, set `accumulate: {{{name}: 1h}}` if each value covers the hour before it, as "
        "in ERA5. Or give another duration, `daily` as in ERA5-Land, `running`, or `sample`."
    )
