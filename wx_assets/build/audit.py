"""Finding gaps, and steps that are blank or hold infinities, from the store's table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.origins import Origins
from wx_assets.build.table import segments
from wx_training.artifacts.store import Store
from wx_training.errors import WxError

_MOST_LISTED = 5


@dataclass(frozen=True)
class Audit:
    usable: NDArray[np.bool_]  # For each frame, whether windows and statistics may take it.
    warnings: list[str]


def audit(store: Store, origins: Origins) -> Audit:
    blank, infinite = np.zeros((2, *store.shape[:2]), bool)
    for frames, rows in segments(store):
        infinite[frames] = rows["infinite"] > 0
        blank[frames] = rows["finite"] + rows["infinite"] == 0
    unusable = blank | infinite
    if empty := np.flatnonzero(unusable.all(0)).tolist():
        raise WxError("\n".join(_empty_channel(store, origins, channel) for channel in empty))
    warnings = [
        *_gaps(store, origins),
        *_faults(store, origins, blank, "is blank"),
        *_faults(store, origins, infinite, "holds infinities"),
    ]
    return Audit(np.logical_not(unusable.any(1)), warnings)


def _empty_channel(store: Store, origins: Origins, channel: int) -> str:
    name = store.channels[channel]
    return (
        f"{origins.files(0, len(store.times), name)}: {name!r} is blank or infinite at every "
        "time. Fetch it again, or leave it out of `channels`."
    )


def _gaps(store: Store, origins: Origins) -> list[str]:
    times = store.times
    breaks = np.flatnonzero(~times.joined).tolist()
    lines = [
        f"{origins.files(at, at + 1)}: gap from {times.iso(at)} to {times.iso(at + 1)}, "
        f"where the step is {times.duration()}. No window crosses it."
        for at in breaks[:_MOST_LISTED]
    ]
    return lines + _and_more(len(breaks), "There are {} more gaps.")


def _faults(store: Store, origins: Origins, found: NDArray[np.bool_], what: str) -> list[str]:
    lines = []
    for channel in np.flatnonzero(found.any(0)):
        name = store.channels[channel]
        spans = np.flatnonzero(np.diff(found[:, channel], prepend=False, append=False))
        lines += [
            f"{origins.files(start, stop - 1, name)}: {name!r} {what} at "
            f"{store.times.span(start, stop - 1)}, which no window or statistic will use."
            for start, stop in spans.reshape(-1, 2)[:_MOST_LISTED].tolist()
        ]
        lines += _and_more(len(spans) // 2, "That channel has {} more such periods.")
    return lines


def _and_more(count: int, sentence: str) -> list[str]:
    return [sentence.format(count - _MOST_LISTED)] if count > _MOST_LISTED else []
