"""Turning accumulations into sums over the dataset's step."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.assembly.series import Indices, Series
from wx_assets.build.assembly.supply import Supply
from wx_assets.config.dates import seconds_in
from wx_assets.sources.choice import is_known_sum
from wx_training.artifacts.times import DAY
from wx_training.errors import WxError

Seconds = NDArray[np.int64]


@dataclass(frozen=True)
class Terms:
    """Each term adds or takes away one time of a series, for one frame."""

    frames: Indices
    times: Indices
    signs: Indices
    is_whole: NDArray[np.bool_]  # For each frame, whether its step is covered exactly.


def terms_of(series: Series, how: str, frames: Seconds, step: int) -> Terms:
    """Walks back from each frame's time, from the end of one value's span to its start.

    A span that starts before the step does is a running total, whose value then is taken away.
    """
    each = [_starts(giver, how, series) for giver in series.givers]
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


def _starts(giver: Supply, how: str, series: Series) -> Seconds:
    ends, said = giver.times.seconds, giver.piece.sums_from
    if how == "running":
        return np.full(len(ends), -(2**62))
    if how == "daily":
        return (ends - 1) // DAY * DAY
    if how not in ("auto", "unset"):
        return ends - seconds_in(how)
    if isinstance(said, list):
        return np.array(said, np.int64)
    spacing, name = series.times.step[0], series.channels[0]
    # ERA5 sums over one hour even where only every sixth is downloaded.
    is_plain = how == "auto" and (spacing == 3600 or not is_known_sum(giver.piece, name))
    if said == "last step" or is_plain:
        return ends - spacing
    raise WxError(
        f"{giver.file.label}: {name!r} is a sum over time, but the file does not say since when. "
        f"In wx.yaml, set `accumulate: {{{name}: 1h}}` if each value covers the hour before it, as "
        "in ERA5. Or give another duration, `daily` as in ERA5-Land, `running`, or `sample`."
    )
