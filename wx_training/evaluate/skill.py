"""Measuring a model's skill: forecasting from every start time of a split, and summing its errors.

Persistence and the climatology are scored beside the model, on the same points. What is summed,
and how the sums become scores, is in score_definitions.py.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.runtime.progress import progress
from wx_catalog.times import TimeAxis
from wx_training.evaluate.score_definitions import (
    SCORES,
    Comparison,
    Score,
    mean_squared_error,
    statistics_of,
)
from wx_training.evaluate.trained_model import TrainedModel
from wx_training.stream.loading.batch import Batch
from wx_training.stream.stream import Stream

FORECASTS = ("model", "persistence", "climatology")
MAPPED_CHANNELS = 12
_MAP_HOURS = 24
_MAX_BATCH_BYTES = 256 << 20
_MAX_BATCH_WINDOWS = 64

# Each holds `forecast`, `channel`, `units`, `lead_hours`, every score, and the number of `starts`.
ScoreRows = list[dict[str, Any]]


@dataclass(frozen=True)
class Skill:
    """A model's scores on one split, and the maps for its report."""

    scores: ScoreRows
    by_event: dict[str, ScoreRows]  # Of the forecasts that are valid during each kind of event.
    maps: dict[str, Any]  # See `ErrorMaps.arrays`.


def measure_skill(
    model: TrainedModel,
    split: str,
    leads: int,
    start_hours: list[int] | None,
    should_stop: Callable[[], bool],
) -> Skill:
    """Score `leads` steps of forecast from every window of the split that reaches so far."""
    scorer = _Scorer(model, leads)
    stream = _open_stream(model, split, leads, start_hours)
    with stream, progress("Scoring", len(stream)) as advance:
        for batch in stream:
            scorer.add(batch)
            if should_stop():
                raise WxError("Scoring was stopped.")
            advance(1)
    return scorer.skill()


def longest_lead(model: TrainedModel, split: str, wanted: int) -> int:
    """Return the most steps, up to `wanted`, that some window of the split reaches. At least 1."""
    index = artifacts_of(model.ds).index
    for leads in range(wanted, 0, -1):
        if len(index.window_starts(split, model.settings.history - 1 + leads)):
            return leads
    return 1


class ScoreSums:
    """Running sums of the statistics of `scores`, from which those are worked out at the end.

    There is a sum for each group of times, lead, forecast, statistic and channel.
    """

    def __init__(self, scores: Sequence[Score], groups: int, leads: int, channels: int) -> None:
        self._scores = scores
        self._statistics = statistics_of(scores)
        shape = (groups, leads, len(FORECASTS), len(self._statistics), channels)
        self._sums = np.zeros(shape)
        self._counts = np.zeros(shape, np.int64)

    def add(self, lead: int, values: NDArray[np.float64], in_group: NDArray[np.bool_]) -> None:
        """Add a batch's `values` (start, forecast, statistic, channel), leaving out each NaN.

        `in_group` (group, start) says which groups each start counts in. `lead` counts from 0.
        """
        members = in_group.astype(np.float64)
        self._sums[:, lead] += np.tensordot(members, np.nan_to_num(values), 1)
        self._counts[:, lead] += np.tensordot(members, ~np.isnan(values), 1).astype(np.int64)

    def finish(self, group: int, lead: int, forecast: int, channel: int) -> dict[str, Any]:
        """Return each score by its name, and the number of `starts` behind the first of them."""
        sums = self._sums[group, lead, forecast, :, channel]
        counts = self._counts[group, lead, forecast, :, channel]
        with np.errstate(invalid="ignore"):
            means = dict(zip(self._statistics, sums / counts, strict=True))
        result = {}
        for score in self._scores:
            arguments = [means[statistic] for statistic in score.statistics]
            result[score.name] = _json_number(score.finish(*arguments))
        return result | {"starts": int(counts[0])}


class ErrorMaps:
    """The maps of a report at one lead: the first forecast, and the RMSE of all at each point."""

    def __init__(self, model: TrainedModel, lead_steps: int) -> None:
        self.lead_steps = lead_steps
        self._channels = model.forecaster.predicted[:MAPPED_CHANNELS]
        self._interior = model.forecaster.interior
        self._example: dict[str, Any] = {}
        shape = (len(self._channels), *self._interior.shape)
        self._squared_errors = np.zeros(shape)
        self._counts = np.zeros(shape, np.int64)

    def add(
        self, forecast: jax.Array, truth: jax.Array, is_real: NDArray[np.bool_], valid: TimeAxis
    ) -> None:
        """Add a batch of forecasts (start, channel, lat, lon). `is_real` is false for padding."""
        forecasts = np.asarray(forecast[:, self._channels])[is_real]
        truths = np.asarray(truth[:, self._channels])[is_real]
        errors = np.where(self._interior, forecasts - truths, np.nan).astype(np.float64)
        self._squared_errors += np.nansum(errors**2, 0)
        self._counts += (~np.isnan(errors)).sum(0)
        if not self._example:
            self._example = {
                "forecast": forecasts[0],
                "truth": truths[0],
                "error": errors[0],
                "time": valid.iso(0),
            }

    def arrays(self) -> dict[str, Any]:
        """Return the maps `forecast`, `truth`, `error` and `rmse`, each (channel, lat, lon).

        With them come the example's valid `time`, the `lead` in steps, and the mapped `channels`.
        """
        rmse = np.sqrt(self._squared_errors / np.where(self._counts, self._counts, np.nan))
        return {**self._example, "rmse": rmse, "lead": self.lead_steps, "channels": self._channels}


class _Scorer:
    """Forecasts from one batch of windows after another, and keeps the sums and the maps."""

    def __init__(self, model: TrainedModel, leads: int) -> None:
        self._model = model
        self._leads = leads
        self._artifacts = artifacts_of(model.ds)
        self._times = self._artifacts.store.times
        self._area_weights = (
            model.forecaster.as_rows(model.ds.area_weights) * model.forecaster.interior
        )
        self._groups = _time_groups(model.ds)
        self._sums = ScoreSums(SCORES, len(self._groups), leads, len(model.ds.channels))
        map_lead = round(_MAP_HOURS / self._times.step_hours)
        self._maps = ErrorMaps(model, min(max(map_lead, 1), leads))

    def add(self, batch: Batch) -> None:
        batch = self._in_rows(batch)
        history = self._model.settings.history
        is_real = np.asarray(batch.mask)
        valid_frames = np.searchsorted(self._times.dates(), batch.times[:, history:])
        for lead, forecast in enumerate(self._forecast(batch)):
            frames = valid_frames[:, lead]
            valid = TimeAxis(self._times.seconds[frames], self._times.calendar)
            truth = batch.targets[:, lead]
            persistence = batch.inputs[:, -1]
            climatology = self._artifacts.climatology.at(valid)
            values, has_diverged = _batch_statistics(
                forecast, persistence, climatology, truth, self._area_weights
            )
            if np.asarray(has_diverged)[is_real][:, self._model.forecaster.predicted].any():
                raise WxError(
                    f"The forecast is not finite after {self._times.duration(lead + 1)}. Score "
                    "shorter leads with --lead-hours, or train on a longer `rollout`."
                )
            # A forecast counts towards an event if it is valid during it.
            self._sums.add(lead, np.asarray(values, np.float64), self._groups[:, frames] & is_real)
            if lead + 1 == self._maps.lead_steps:
                self._maps.add(forecast, truth, is_real, valid)

    def skill(self) -> Skill:
        kinds = self._artifacts.index.kinds
        by_event = {kind: self._rows(group) for group, kind in enumerate(kinds, start=1)}
        return Skill(self._rows(group=0), by_event, self._maps.arrays())

    def _in_rows(self, batch: Batch) -> Batch:
        as_rows = self._model.forecaster.as_rows
        inputs, targets, forcings = map(as_rows, (batch.inputs, batch.targets, batch.forcings))
        return replace(batch, inputs=inputs, targets=targets, forcings=forcings)

    def _forecast(self, batch: Batch) -> Iterator[jax.Array]:
        history = self._model.settings.history
        forcings: Iterable[Any] = [None] * self._leads
        if batch.forcings is not None:
            forcings = (batch.forcings[:, history + lead] for lead in range(self._leads))
        truths = (batch.targets[:, lead] for lead in range(self._leads))
        return self._model.forecast(batch.inputs, forcings, truths)

    def _rows(self, group: int) -> ScoreRows:
        ds = self._model.ds
        rows = []
        for channel in self._model.forecaster.predicted.tolist():
            for lead, forecast in np.ndindex(self._leads, len(FORECASTS)):
                row = {
                    "forecast": FORECASTS[forecast],
                    "channel": ds.channels[channel],
                    "units": ds.units[channel],
                    "lead_hours": _json_number((lead + 1) * self._times.step_hours),
                    **self._sums.finish(group, lead, forecast, channel),
                }
                if row["starts"]:
                    rows.append(row)
        return rows


@jax.jit
def _batch_statistics(
    forecast: jax.Array,
    persistence: jax.Array,
    climatology: jax.Array,
    truth: jax.Array,
    area_weights: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """The statistics (start, forecast, statistic, channel), with all forecasts on the same points.

    The second result (start, channel) is true where the model's error is not finite.
    """
    is_present = ~jnp.isnan(truth + persistence + climatology)
    weights = is_present * area_weights[None, None]
    fields = {"model": forecast, "persistence": persistence, "climatology": climatology}
    comparisons = {
        name: Comparison(fields[name], truth, climatology, weights) for name in FORECASTS
    }
    by_forecast = []
    for comparison in comparisons.values():
        values = [statistic(comparison) for statistic in statistics_of(SCORES)]
        by_forecast.append(jnp.stack(values, axis=1))
    has_points = weights.sum((-2, -1)) > 0
    has_diverged = has_points & ~jnp.isfinite(mean_squared_error(comparisons["model"]))
    return jnp.stack(by_forecast, axis=1), has_diverged


def _open_stream(
    model: TrainedModel, split: str, leads: int, start_hours: list[int] | None
) -> Stream:
    history = model.settings.history
    return Stream(
        model.ds,
        split,
        _batch_size(model, history + leads),
        history=history,
        num_steps=leads,
        start_hours=start_hours,
        forcings=model.settings.forcings,
        normalize=False,
        fill_nan=math.nan,
        shuffle=False,
        passes=1,
        drop_last=False,
        prefetch_batches=1,
    )


def _batch_size(model: TrainedModel, window_steps: int) -> int:
    """As many windows as the limits allow, with the same number, at least one, on each device."""
    devices = jax.local_device_count()
    fields = len(model.ds.channels) + len(model.settings.forcings)
    window_bytes = 4 * window_steps * fields * model.ds.area_weights.size
    by_memory = max(_MAX_BATCH_BYTES // (window_bytes * devices), 1)
    by_count = math.ceil(_MAX_BATCH_WINDOWS / devices)
    return devices * min(by_memory, by_count)


def _time_groups(ds: Dataset) -> NDArray[np.bool_]:
    """(group, frame): group 0 holds all frames, and each further one those of a kind of event."""
    artifacts = artifacts_of(ds)
    kinds = artifacts.index.kinds
    groups = np.zeros((1 + len(kinds), len(artifacts.store.times)), bool)
    groups[0] = True
    for event in artifacts.index.events:
        if event.kind in kinds:
            groups[1 + kinds.index(event.kind), event.first : event.last + 1] = True
    return groups


def _json_number(number: float) -> float | None:
    """None for NaN, which JSON lacks, and an integer for a whole number."""
    if math.isnan(number):
        return None
    return int(number) if float(number).is_integer() else float(number)
