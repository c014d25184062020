"""`Skill`: the tables of scores that users get, and the sums from which they are worked out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.times import TimeAxis
from wx_training.evaluate.score_definitions import (
    mean_absolute_error,
    mean_crps,
    mean_squared_error,
    scores_for,
    statistics_of,
)
from wx_training.evaluate.sums import Indices, RunningMeans, json_number

FORECASTS = ("model", "persistence", "climatology")
_SPECTRUM_HOURS = (24, 72)  # Besides the shortest lead and the longest.

# Each holds `forecast`, `channel`, `units`, `lead_hours`, every score, and the number of `starts`.
ScoreRows = list[dict[str, Any]]


@dataclass(frozen=True)
class Skill:
    """All that is measured of some forecasts."""

    tables: dict[str, Any]  # See `SkillSums.tables`.
    maps: dict[str, Any]  # `ErrorMaps.arrays`, and the names of all `channels`.
    by_start: dict[str, Any]  # See `SkillSums.by_start`.


@dataclass(frozen=True)
class ScoreLayout:
    """What is scored."""

    channels: list[str]
    units: list[str]
    lead_steps: list[int]
    step_hours: float
    members: int
    regions: list[str]  # Besides the whole grid.
    events: list[str]  # Their kinds.
    wavenumbers: list[float]  # Of spectra. None, on a grid that has no spectra.

    @cached_property
    def lead_hours(self) -> list[Any]:
        """Each lead, as an integer if it is one."""
        return [json_number(steps * self.step_hours) for steps in self.lead_steps]

    @cached_property
    def spectrum_leads(self) -> list[int]:
        """The places of the leads at which spectra are taken."""
        chosen = (self.lead_hours[0], *_SPECTRUM_HOURS, self.lead_hours[-1])
        leads = [lead for lead, hours in enumerate(self.lead_hours) if hours in chosen]
        return leads if self.wavenumbers else []


class SkillSums:
    """The sums of all statistics, to which `spectra` and `ranks` are added from outside."""

    def __init__(self, layout: ScoreLayout) -> None:
        self._layout = layout
        self._scores = scores_for(layout.members)
        self._statistics = statistics_of(self._scores)
        fields = len(layout.lead_steps), len(layout.channels)
        each = len(FORECASTS), len(self._statistics)
        self._by_region = RunningMeans(*fields, 1 + len(layout.regions), *each)
        self._by_event = [RunningMeans(*fields, *each) for _ in layout.events]
        self._by_start: dict[int, NDArray[np.float32]] = {}
        self.spectra = RunningMeans(*fields, 2, len(layout.wavenumbers))
        self.ranks = RunningMeans(*fields, layout.members + 1)

    def add(
        self,
        starts: Indices,
        leads: Indices,
        channels: Indices,
        statistics: NDArray[np.float32],
        is_during: NDArray[np.bool_],
    ) -> None:
        """Add `statistics` (forecast, channel, region, each of `FORECASTS`, statistic).

        `is_during` (kind of event, forecast) says which forecasts count towards each kind.
        """
        self._by_region.add(leads, channels, statistics)
        for means, counts in zip(self._by_event, is_during, strict=True):
            means.add(leads[counts], channels, statistics[counts, :, 0])
        crps = mean_crps if self._layout.members > 1 else mean_absolute_error
        kept = [self._statistics.index(statistic) for statistic in (mean_squared_error, crps)]
        shape = (*self._by_region.counts.shape[:2], len(kept))
        of_model = statistics[:, :, 0, 0][..., kept]
        for start, lead, values in zip(starts.tolist(), leads, of_model, strict=True):
            if start not in self._by_start:
                self._by_start[start] = np.full(shape, np.nan, np.float32)
            self._by_start[start][lead, channels] = values

    def tables(self) -> dict[str, Any]:
        """Return all results, as JSON can hold them.

        scores                  the `ScoreRows` of the whole grid
        by_region, by_event     the same for each region, and for each kind of event
        spectra                 rows of `channel`, `lead_hours`, `wavenumbers`, `model` and `truth`
        rank_histograms         rows of `channel`, `lead_hours` and the `shares` of the ranks
        """
        layout = self._layout
        means, counts = self._by_region.means, self._by_region.counts
        whole, *regions = (
            self._rows(means[:, :, region], counts[:, :, region])
            for region in range(1 + len(layout.regions))
        )
        events = [self._rows(sums.means, sums.counts) for sums in self._by_event]
        return {
            "scores": whole,
            "by_event": dict(zip(layout.events, events, strict=True)),
            "by_region": dict(zip(layout.regions, regions, strict=True)),
            "spectra": list(self._spectrum_rows()),
            "rank_histograms": list(self._rank_rows()),
        }

    def by_start(self, times: TimeAxis) -> dict[str, Any]:
        """Return the model's `mse` and `crps` (start, lead, channel), and the labels of those axes.

        `wx compare` resamples them. The `starts` are in seconds since 1970.
        """
        frames = sorted(self._by_start)
        values = np.stack([self._by_start[frame] for frame in frames])
        return {
            "mse": values[..., 0],
            "crps": values[..., 1],
            "starts": times.seconds[frames],
            "lead_hours": np.array(self._layout.lead_hours, np.float64),
            "channels": np.array(self._layout.channels),
            "units": np.array(self._layout.units),
        }

    def _rows(self, means: NDArray[np.float64], counts: NDArray[np.int64]) -> ScoreRows:
        """Both are (lead, channel, each of `FORECASTS`, statistic)."""
        layout = self._layout
        by_statistic = dict(zip(self._statistics, np.moveaxis(means, -1, 0), strict=True))
        values = {}
        for score in self._scores:
            with np.errstate(invalid="ignore", divide="ignore"):
                values[score.name] = score.finish(*(by_statistic[s] for s in score.statistics))
        rows = []
        leads, channels, forecasts, _ = means.shape
        for channel, lead, forecast in np.ndindex(channels, leads, forecasts):
            place = lead, channel, forecast
            row = {
                "forecast": FORECASTS[forecast],
                "channel": layout.channels[channel],
                "units": layout.units[channel],
                "lead_hours": layout.lead_hours[lead],
                **{name: json_number(of_score[place]) for name, of_score in values.items()},
                "starts": int(counts[place][0]),
            }
            if row["starts"]:
                rows.append(row)
        return rows

    def _spectrum_rows(self) -> Iterator[dict[str, Any]]:
        wavenumbers = [json_number(wavenumber) for wavenumber in self._layout.wavenumbers]
        for labels, (model, truth) in self._measured(self.spectra, self._layout.spectrum_leads):
            yield labels | {"wavenumbers": wavenumbers, "model": model, "truth": truth}

    def _rank_rows(self) -> Iterator[dict[str, Any]]:
        for labels, shares in self._measured(self.ranks, list(range(len(self._layout.lead_steps)))):
            yield labels | {"shares": shares}

    def _measured(
        self, sums: RunningMeans, leads: list[int]
    ) -> Iterator[tuple[dict[str, Any], Any]]:
        """The labels and the means, as lists, of each channel and lead that has any."""
        layout, means = self._layout, sums.means
        for channel, name in enumerate(layout.channels):
            for lead in leads:
                if np.isfinite(means[lead, channel]).all():
                    labels = {"channel": name, "lead_hours": layout.lead_hours[lead]}
                    yield labels, means[lead, channel].tolist()
