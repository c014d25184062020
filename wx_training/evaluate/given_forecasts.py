"""Scoring forecasts that lie in anyone's files. The reading is left to a `GivenForecasts`."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.runs import shared_report
from wx_catalog.errors import WxError, listing
from wx_catalog.runtime.progress import progress
from wx_catalog.times import TimeAxis
from wx_training.evaluate.page import table, write_page
from wx_training.evaluate.regions import parse_regions
from wx_training.evaluate.report import render_report
from wx_training.evaluate.scorer import ForecastBatch, Scorer
from wx_training.evaluate.sums import Indices
from wx_training.evaluate.windows import at_hours, preferred_splits
from wx_training.model.description import lead_steps

BLOCK_BYTES = 32 << 20  # Of forecasts in memory at once. Scoring them takes several times as much.
_MAX_BLOCK_FORECASTS = 1024


class GivenForecasts(Protocol):
    """Forecasts on a dataset's grid and in its units, each of one start and one valid time."""

    label: str  # What the user called them.
    channels: list[str]
    members: int
    starts: NDArray[np.int64]  # (forecast,) in seconds since 1970, ascending.
    valid: NDArray[np.int64]
    true_rim: NDArray[np.bool_] | None  # (lat, lon): where the model was given the truth.
    notes: list[str]  # What was assumed or changed in reading them.

    def read(self, forecasts: Indices, channels: Sequence[str]) -> NDArray[np.float32]:
        """Return (forecast, member, channel, lat, lon), with NaN for what is not there."""


def evaluate_given(
    ds: Dataset,
    given: GivenForecasts,
    warn: Callable[[str], None],
    *,
    split: str | None = None,
    lead_hours: float | None = None,
    start_hours: list[int] | None = None,
    regions: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Score the forecasts that lie in a split, and write the report. Returns what is printed."""
    notes = list(given.notes)
    matched = _Matched(ds, given, split, notes.append)
    matched.keep_leads(lead_hours, notes.append)
    if start_hours is not None:
        matched.keep_hours(start_hours, notes.append)
    for note in notes:
        warn(note)
    leads, lead_places = np.unique(matched.lead_steps, return_inverse=True)
    scorer = Scorer(
        ds,
        given.channels,
        leads.tolist(),
        given.members,
        regions=parse_regions(regions or ()),
        interior=None if given.true_rim is None else ~given.true_rim,
        advice=f"Correct {given.label}, or score shorter leads with --lead-hours.",
        may_lack=True,
    )

    count = len(matched.chosen)
    field_bytes = 4 * given.members * ds.area_weights.size
    with progress("Scoring", count * len(given.channels)) as advance:
        for rows, channels, length in _blocks(count, len(given.channels), field_bytes):
            names = [given.channels[channel] for channel in channels]
            values = given.read(matched.chosen[rows], names)
            padding = [(0, length - len(values))] + [(0, 0)] * 4
            places = matched.starts[rows], matched.valid[rows], lead_places[rows], channels
            scorer.add(ForecastBatch(*places, np.pad(values, padding)))
            advance(len(values) * len(channels))
    skill = scorer.skill()
    if scorer.lacking.any():
        notes.append(_note_on_gaps(given, scorer.lacking / (count * ds.area_weights.size)))
        warn(notes[-1])

    facts = {"forecasts": given.label, "dataset_version": ds.version, "split": matched.split}
    stem = re.sub(r"[^A-Za-z0-9]+", "-", Path(given.label).name)[:40].strip("-")
    path = shared_report(artifacts_of(ds).folder, f"forecasts-{stem}", facts)
    result = {**facts, "members": given.members, "report": str(path), **skill.tables}
    introduction = [f"The forecasts in {given.label}.", *notes]
    origin = ["<h2>Lineage</h2>", table([], [("dataset", ds.version), ("forecasts", given.label)])]
    title = f"{given.label} on {ds.name}"
    write_page(path, render_report(title, introduction, ds, result, skill.maps, origin))
    return result


class _Matched:
    """The forecasts whose start and valid time are both steps of one split.

    Attributes:
        chosen: Their numbers among those given.
        starts, valid: Their frames.
        lead_steps: Their leads.
    """

    def __init__(
        self, ds: Dataset, given: GivenForecasts, split: str | None, warn: Callable[[str], None]
    ) -> None:
        index, times = artifacts_of(ds).index, artifacts_of(ds).store.times
        self._times = times
        self._label = given.label
        starts, valid = _frames_at(times, given.starts), _frames_at(times, given.valid)
        length, unit = times.step
        clock = times.months if unit == "months" else times.seconds
        steps, rest = np.divmod(clock[valid] - clock[starts], max(length, 1))
        is_forecast = given.valid > given.starts  # Lead 0 is the analysis.

        for name in [split] if split else preferred_splits(ds):
            frames = index.frames(name)
            is_kept = is_forecast & (rest == 0) & np.isin(starts, frames) & np.isin(valid, frames)
            if is_kept.any():
                break
        else:
            raise _no_forecast_fits(ds, given, split)
        if is_kept.sum() < is_forecast.sum():
            warn(
                f"{given.label}: {(is_forecast & ~is_kept).sum():,} of its {is_forecast.sum():,} "
                "pairs of a start and a lead are left out, as their start or their valid time is "
                f"no step of the split {name!r}."
            )
        self.split = name
        self.chosen: Indices = np.arange(len(starts))
        self.starts, self.valid, self.lead_steps = starts, valid, steps
        self._keep(is_kept)

    def keep_leads(self, lead_hours: float | None, warn: Callable[[str], None]) -> None:
        if lead_hours is None:
            return
        longest = lead_steps(lead_hours, self._times.step_hours, warn)
        first, last = map(self._times.duration, (self.lead_steps.min(), self.lead_steps.max()))
        message = f"{self._label}: the leads that can be scored run from {first} to {last}."
        if longest < self.lead_steps.min():
            raise WxError(f"{message} Raise --lead-hours.")
        if longest > self.lead_steps.max():
            warn(message)
        self._keep(self.lead_steps <= longest)

    def keep_hours(self, hours: list[int], warn: Callable[[str], None]) -> None:
        _, is_chosen = at_hours(self._times, self.starts, hours, self.split, warn)
        self._keep(is_chosen)

    def _keep(self, is_kept: NDArray[np.bool_]) -> None:
        self.chosen, self.lead_steps = self.chosen[is_kept], self.lead_steps[is_kept]
        self.starts, self.valid = self.starts[is_kept], self.valid[is_kept]


def _frames_at(times: TimeAxis, seconds: NDArray[np.int64]) -> Indices:
    """The frame at each time, or -1."""
    frames = np.searchsorted(times.seconds, seconds).clip(max=len(times) - 1)
    return np.where(times.seconds[frames] == seconds, frames, -1)


def _no_forecast_fits(ds: Dataset, given: GivenForecasts, split: str | None) -> WxError:
    times = artifacts_of(ds).store.times
    periods = []
    for name in [split] if split else ds.splits:
        period = artifacts_of(ds).index.artifact.details["splits"][name]
        periods.append(f"{name} has {period['first']} to {period['last']}")
    starts = TimeAxis(given.starts, times.calendar)
    hours = np.unique(given.valid - given.starts) / 3600
    return WxError(
        f"{given.label}: no forecast starts and ends at steps of one split. They start from "
        f"{starts.span(0, len(starts) - 1)}, with leads of {listing(map('{:g}'.format, hours), 4)} "
        f"h, but {listing(periods)}, every {times.duration()}. Choose another --split or "
        "--version, or build the dataset for those times."
    )


def _blocks(count: int, channels: int, field_bytes: int) -> Iterator[tuple[slice, Indices, int]]:
    """The forecasts and the channels of each block, and the number of forecasts in a full one."""
    fields = max(BLOCK_BYTES // field_bytes, 1)
    length = min(max(fields // channels, 1), count, _MAX_BLOCK_FORECASTS)
    for first in range(0, count, length):
        for channel in range(0, channels, fields):
            group = np.arange(channel, min(channel + fields, channels))
            yield slice(first, first + length), group, length


def _note_on_gaps(given: GivenForecasts, shares: NDArray[np.float64]) -> str:
    gaps = [f"{100 * shares[at]:.2g}% of {given.channels[at]}" for at in np.flatnonzero(shares)]
    return (
        f"{given.label}: has no value{' for some member' if given.members > 1 else ''} at "
        f"{listing(gaps, 6)}. Those points are left out, of the baselines too, so the scores do "
        "not compare with those of whole forecasts."
    )
