"""The `step`, `hold` and `period` under which variables with different times fit together."""

from typing import Any

import numpy as np

from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.selection import method_over_time
from wx_catalog.errors import listing
from wx_catalog.times import DAY, TimeAxis

SlicesByVariable = dict[str, list[SourceSlice]]


def advise_times(variables: SlicesByVariable) -> tuple[dict[str, Any], list[str]]:
    """The settings that these variables need, and notes on what they do to the times."""
    times = {name: all_times(slices) for name, slices in variables.items()}
    limits = _seconds_to_hold(variables, times)
    sampled = {name: axis for name, axis in times.items() if name not in limits}
    settings: dict[str, Any] = _common_step(list(sampled.values()))
    notes = _notes_on_step(settings, sampled)
    if limits:
        settings["hold"] = {name: f"{limit // 3600}h" for name, limit in limits.items()}
        notes.append(
            f"`hold` keeps the last value of {listing(limits, 6)}, whose steps are longer than "
            f"those of {listing(sampled, 6)}."
        )
    leading = max(sampled.values(), key=lambda axis: axis.step)
    for name, limit in limits.items():
        is_over_period = method_over_time(variables[name][0].piece, 0) is not None
        times[name] = _times_covered(leading, times[name], limit, is_over_period)
    settings |= common_period(list(times.values()))
    return settings, notes + notes_on_period(settings, times)


def all_times(source_slices: list[SourceSlice]) -> TimeAxis:
    """The times that any of these slices has."""
    seconds = np.concatenate([source_slice.times.seconds for source_slice in source_slices])
    return TimeAxis(np.unique(seconds), source_slices[0].times.calendar)


def _seconds_to_hold(variables: SlicesByVariable, times: dict[str, TimeAxis]) -> dict[str, int]:
    """How long to hold each daily or slower field, where at least as many others are faster.

    A slow sum, such as daily rain, is no state that lasts. With one, nothing is held.
    """
    slow = {name: axis.step for name, axis in times.items() if axis.step_hours >= 24}
    fast = [name for name, axis in times.items() if 0 < axis.step_hours < 24]
    has_sum = any(method_over_time(variables[name][0].piece, 0) == "sum" for name in slow)
    if len(slow) > len(fast) or has_sum:
        return {}
    return {
        name: 31 * DAY * length if unit == "months" else -(-length // 3600) * 3600
        for name, (length, unit) in slow.items()
    }


def _times_covered(leading: TimeAxis, held: TimeAxis, limit: int, is_over_period: bool) -> TimeAxis:
    """The leading times that a held field reaches. A mean is known only once its period is over."""
    seconds = leading.seconds
    first = held.seconds[0] + (limit if is_over_period else 0)
    starts_soon = first - seconds[0] <= limit  # A build then leaves out the first times itself.
    is_covered = (starts_soon | (seconds >= first)) & (seconds <= held.seconds[-1] + limit)
    return TimeAxis(seconds[is_covered], leading.calendar) if is_covered.any() else held


def _common_step(axes: list[TimeAxis]) -> dict[str, str]:
    """The setting `step`, as the longest of the variables' steps, if they differ."""
    steps = {axis.step for axis in axes}
    if len(steps) > 1 and all(unit == "seconds" and length for length, unit in steps):
        longest = max(length for length, _ in steps)
        return {"step": f"{longest / 3600:g}h"}
    return {}


def _notes_on_step(settings: dict[str, Any], times: dict[str, TimeAxis]) -> list[str]:
    if "step" not in settings:
        return []
    coarsest = max(times, key=lambda name: times[name].step.length)
    finer = [name for name, axis in times.items() if axis.step != times[coarsest].step]
    return [
        f"`step` is {settings['step']}, as for {coarsest!r}, so the times in between are left "
        f"out of {listing(finer, 6)}."
    ]


def common_period(axes: list[TimeAxis]) -> dict[str, list[str | None]]:
    """The setting `period`, as the time that all variables cover, if they differ in it."""
    is_monthly = all(unit == "months" for _, unit in {axis.step for axis in axes})
    instants = [axis.months if is_monthly else axis.seconds for axis in axes]
    starts = [values[0] for values in instants]
    ends = [values[-1] for values in instants]
    starts_differ = len(set(starts)) > 1
    ends_differ = len(set(ends)) > 1
    if max(starts) > min(ends) or not (starts_differ or ends_differ):
        return {}
    first = axes[int(np.argmax(starts))].iso(0)
    last = axes[int(np.argmin(ends))].iso(-1)
    if is_monthly:
        first = first[: len("2000-01")]
        last = last[: len("2000-01")]
    return {"period": [first if starts_differ else None, last if ends_differ else None]}


def notes_on_period(settings: dict[str, Any], times: dict[str, TimeAxis]) -> list[str]:
    """What the proposed `period` leaves out of these variables."""
    notes = []
    first, last = settings.get("period", (None, None))
    if first:
        latest = max(times, key=lambda name: times[name].seconds[0])
        earliest = min(times, key=lambda name: times[name].seconds[0])
        notes.append(
            f"`period` starts at {first}, where {latest!r} starts, although {earliest!r} goes back "
            f"to {times[earliest].iso(0)}. All before that is left out until you move the start."
        )
    if last:
        earliest = min(times, key=lambda name: times[name].seconds[-1])
        latest = max(times, key=lambda name: times[name].seconds[-1])
        notes.append(
            f"`period` ends at {last}, where {earliest!r} ends, although {latest!r} goes on to "
            f"{times[latest].iso(-1)}. No later data joins the dataset until you set that end to "
            "null."
        )
    return notes
