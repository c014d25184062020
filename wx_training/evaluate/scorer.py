"""Scoring forecasts against a dataset, a batch at a time, wherever they come from.

Persistence and the climatology are scored beside them, on the same points. What is summed, and how
the sums become scores, is in score_definitions.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.times import TimeAxis
from wx_training.evaluate.regions import Regions, region_masks
from wx_training.evaluate.score_definitions import (
    Comparison,
    rank_shares,
    scores_for,
    statistics_of,
)
from wx_training.evaluate.skill import FORECASTS, ScoreLayout, Skill, SkillSums
from wx_training.evaluate.spectra import ZonalRows
from wx_training.evaluate.sums import ErrorMaps, Indices

_MAP_HOURS = 24


@dataclass(frozen=True)
class ForecastBatch:
    """Some forecasts, each of one start and lead, in physical units.

    The arrays may end in further rows of padding, so that all batches have the same shape.
    """

    starts: Indices  # The store's frame at which each starts.
    valid: Indices  # The frame that it is a forecast of.
    leads: Indices  # The place of its lead among the scorer's.
    channels: Indices  # The ascending places of the arrays' channels among the scorer's.
    members: Any  # (forecast, member, channel, lat, lon)
    truth: Any = None  # (forecast, channel, lat, lon). By default it is read from the store.
    persistence: Any = None


class Scorer:
    """Takes one batch of forecasts after another, and gives their `Skill` at the end.

    Args:
        ds: The truth.
        channels: Those that are forecast.
        lead_steps: The leads, in ascending numbers of time steps.
        members: The size of the ensemble, or 1.
        regions: The user's own.
        interior: (lat, lon), false on a rim that is not scored.
        advice: What to do about a forecast that is not finite.
        may_lack: Whether NaN in a forecast leaves the point out, and is no error.

    Attributes:
        lacking: For each channel, how many values were left out because the forecast lacks them.
    """

    def __init__(
        self,
        ds: Dataset,
        channels: Sequence[str],
        lead_steps: Sequence[int],
        members: int,
        *,
        regions: Regions,
        interior: NDArray[np.bool_] | None,
        advice: str,
        may_lack: bool = False,
    ) -> None:
        self._artifacts = artifacts_of(ds)
        grid, times = self._artifacts.store.grid, self._artifacts.store.times
        self._times = times
        self._in_store = np.array([ds.channels.index(channel) for channel in channels])
        self._advice = advice
        self._may_lack = may_lack
        self.lacking = np.zeros(len(channels), np.int64)

        interior = np.ones(grid.shape, bool) if interior is None else interior
        masks = region_masks(grid, interior, regions)
        areas = np.stack([grid.areas * mask for mask in (interior, *masks.values())], axis=-1)
        self._areas = jnp.asarray(areas.reshape(interior.size, -1), jnp.float32)
        rows = ZonalRows.of(grid, interior)
        if rows is not None:
            self._compiled_spectra = jax.jit(partial(_spectra_inside, rows, interior))

        self._layout = ScoreLayout(
            channels=list(channels),
            units=[ds.units[index] for index in self._in_store],
            lead_steps=list(lead_steps),
            step_hours=times.step_hours,
            members=members,
            regions=list(masks),
            events=self._artifacts.index.kinds,
            wavenumbers=[] if rows is None else rows.wavenumbers,
        )
        self._sums = SkillSums(self._layout)
        self._is_during = _times_of_events(ds)
        map_lead = min(lead_steps, key=lambda lead: abs(lead * times.step_hours - _MAP_HOURS))
        self._maps = ErrorMaps(len(channels), interior, map_lead)

    def add(self, batch: ForecastBatch) -> None:
        """Score a batch."""
        count = len(batch.starts)
        batch = self._with_truth(batch)
        climatology = self._climatology(batch)
        statistics, ranks, faults = _batch_statistics(
            batch.members, batch.persistence, climatology, batch.truth, self._areas
        )
        self._check_finite(batch, np.asarray(faults)[:count])
        # A forecast counts towards an event if it is valid during it.
        is_during = self._is_during[:, batch.valid]
        places = batch.leads, batch.channels
        self._sums.add(batch.starts, *places, np.asarray(statistics)[:count], is_during)
        if ranks is not None:
            self._sums.ranks.add(*places, np.asarray(ranks)[:count])
        if np.isin(batch.leads, self._layout.spectrum_leads).any():
            spectra = self._compiled_spectra(batch.members, batch.truth)
            self._sums.spectra.add(*places, np.asarray(spectra)[:count])
        mapped = np.flatnonzero(batch.leads == self._layout.lead_steps.index(self._maps.lead_steps))
        valid = self._times_of(batch.valid[mapped])
        self._maps.add(batch.channels, batch.members, batch.truth, mapped, valid)

    def skill(self) -> Skill:
        """Work out the scores of all that was added."""
        tables = self._sums.tables()
        if not tables["scores"]:
            raise WxError("No point has both a forecast and a true value, so nothing is scored.")
        by_start = self._sums.by_start(self._times)
        return Skill(tables, self._maps.arrays() | {"channels": self._layout.channels}, by_start)

    def _with_truth(self, batch: ForecastBatch) -> ForecastBatch:
        if batch.truth is not None:
            return batch
        wanted = [_padded(frames, len(batch.members)) for frames in (batch.valid, batch.starts)]
        frames, places = np.unique(np.concatenate(wanted), return_inverse=True)
        channels = self._in_store[batch.channels].tolist()
        truth, persistence = np.split(
            self._artifacts.store.read(frames.tolist(), channels)[places], 2
        )
        return replace(batch, truth=truth, persistence=persistence)

    def _climatology(self, batch: ForecastBatch) -> NDArray[np.float32]:
        """A channel at a time, as a batch may hold few of them."""
        whole = self._artifacts.climatology
        valid = self._times_of(_padded(batch.valid, len(batch.members)))
        fields = []
        for channel in self._in_store[batch.channels]:
            of_channel = replace(whole, coefficients=whole.coefficients[channel : channel + 1])
            fields.append(of_channel.at(valid))
        return np.concatenate(fields, axis=1)

    def _times_of(self, frames: Indices) -> TimeAxis:
        return TimeAxis(self._times.seconds[frames], self._times.calendar)

    def _check_finite(self, batch: ForecastBatch, faults: NDArray[Any]) -> None:
        lacking, infinite = np.moveaxis(faults, -1, 0)
        self.lacking[batch.channels] += lacking.sum(0, dtype=np.int64)
        is_refused = infinite > 0 if self._may_lack else infinite + lacking > 0
        if is_refused.any():
            row, position = np.argwhere(is_refused)[0]
            channel = self._layout.channels[batch.channels[position]]
            lead = self._times.duration(self._layout.lead_steps[batch.leads[row]])
            raise WxError(
                f"The forecast is not finite after {lead}, in {channel!r} from "
                f"{self._times.iso(batch.starts[row])}. {self._advice}"
            )


@jax.jit
def _batch_statistics(
    members: jax.Array,
    persistence: jax.Array,
    climatology: jax.Array,
    truth: jax.Array,
    areas: jax.Array,
) -> tuple[jax.Array, jax.Array | None, jax.Array]:
    """The statistics (forecast, channel, region, each of `FORECASTS`, statistic).

    Then come an ensemble's `rank_shares`, and (forecast, channel, 2) the numbers of points at which
    the model has NaN and at which its error is infinite.
    """
    members, persistence, climatology, truth = (
        fields.reshape(*fields.shape[:-2], -1)
        for fields in (members, persistence, climatology, truth)
    )
    is_present = ~jnp.isnan(truth + persistence + climatology) & (areas[None, None, :, 0] > 0)
    is_lacking = is_present & jnp.isnan(members).any(1)
    is_scored = is_present & ~is_lacking
    model = Comparison(members, truth, climatology, is_scored, areas)
    comparisons = {
        "model": model,
        "persistence": replace(model, members=persistence[:, None]),
        "climatology": replace(model, members=climatology[:, None]),
    }
    statistics = statistics_of(scores_for(members.shape[1]))
    by_forecast = []
    for name in FORECASTS:
        by_forecast.append(jnp.stack([each(comparisons[name]) for each in statistics], axis=-1))
    is_infinite = is_scored & ~(jnp.abs(model.errors) < 1e15).all(1)  # Squares must fit float32.
    faults = jnp.stack([is_lacking.sum(-1), is_infinite.sum(-1)], axis=-1)
    ranks = rank_shares(model) if members.shape[1] > 1 else None
    return jnp.stack(by_forecast, axis=-2), ranks, faults


def _spectra_inside(
    rows: ZonalRows, interior: NDArray[np.bool_], members: jax.Array, truth: jax.Array
) -> jax.Array:
    lat, lon = interior.nonzero()
    inside = (..., slice(lat.min(), lat.max() + 1), slice(lon.min(), lon.max() + 1))
    return rows.spectra(members[inside], truth[inside])


def _padded(frames: Indices, length: int) -> Indices:
    return np.pad(frames, (0, length - len(frames)), "edge")


def _times_of_events(ds: Dataset) -> NDArray[np.bool_]:
    """(kind of event, frame), true during an event of that kind."""
    artifacts = artifacts_of(ds)
    kinds = artifacts.index.kinds
    is_during = np.zeros((len(kinds), len(artifacts.store.times)), bool)
    for event in artifacts.index.events:
        if event.kind in kinds:
            is_during[kinds.index(event.kind), event.first : event.last + 1] = True
    return is_during
