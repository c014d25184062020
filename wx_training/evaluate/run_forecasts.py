"""Forecasting with a run from every window of a split, in batches, and scoring that."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.runtime.progress import progress
from wx_training.evaluate.regions import Regions
from wx_training.evaluate.scorer import ForecastBatch, Scorer
from wx_training.evaluate.skill import Skill
from wx_training.evaluate.trained_model import TrainedModel
from wx_training.evaluate.windows import ForecastWindows
from wx_training.model.rollout import roll_out
from wx_training.stream.loading.batch import Batch
from wx_training.stream.stream import Stream
from wx_training.train.monitor import TrainingMonitor

_MAX_BATCH_BYTES = 256 << 20
_MAX_BATCH_WINDOWS = 64


class ForecastsOfBatch(NamedTuple):
    """The forecasts from one batch of windows. The arrays may end in rows of padding."""

    starts: NDArray[np.intp]  # Frames.
    persistence: jax.Array  # (start, predicted channel, lat, lon)
    # For each lead: the members (start, member, predicted channel, lat, lon), and the truth.
    leads: Iterator[tuple[jax.Array, jax.Array]]


def measure_skill(
    model: TrainedModel,
    windows: ForecastWindows,
    members: int,
    regions: Regions,
    monitor: TrainingMonitor,
) -> Skill:
    """Score the model's forecasts from all the windows."""
    predicted = model.description.predicted
    scorer = Scorer(
        windows.ds,
        predicted,
        range(1, windows.leads + 1),
        members,
        regions=regions,
        interior=model.description.interior,
        advice="Score shorter leads with --lead-hours, or train on a longer `rollout`.",
    )
    channels = np.arange(len(predicted))
    done = 0
    for starts, persistence, leads in forecast_windows(model, windows, members, "Scoring"):
        for lead, (states, truth) in enumerate(leads):
            places = starts, starts + lead + 1, np.full_like(starts, lead), channels
            scorer.add(ForecastBatch(*places, states, truth, persistence))
        if monitor.should_stop():
            raise WxError("Scoring was stopped.")
        done += len(starts)
        monitor.report_scoring(model.run, done, len(windows.starts))
    return scorer.skill()


def forecast_windows(
    model: TrainedModel, windows: ForecastWindows, members: int, title: str
) -> Iterator[ForecastsOfBatch]:
    """Yield the forecasts of one batch after another, under a progress bar with this title."""
    description = model.description
    store = artifacts_of(windows.ds).store
    dates = store.times.dates()
    predicted = np.array([description.channels.index(name) for name in description.predicted])
    history = description.history

    def in_rows(fields: jax.Array) -> jax.Array:
        return fields.reshape(*fields.shape[: -len(store.grid.dims)], *store.grid.shape)

    @jax.jit
    def at_start(inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        inputs = in_rows(inputs)
        return description.normalizer.forward(inputs), inputs[:, -1][:, predicted]

    @jax.jit
    def at_lead(targets: jax.Array, forcings: Any, lead: int) -> tuple[Any, jax.Array]:
        truth = in_rows(targets[:, lead])
        forcings = truth[:, :0] if forcings is None else in_rows(forcings[:, history + lead])
        return forcings, truth

    @jax.jit
    def as_scored(states: list[jax.Array], targets: jax.Array, lead: int) -> tuple[Any, Any]:
        return jnp.stack(states, axis=1), in_rows(targets[:, lead])[:, predicted]

    def each_lead(batch: Batch, normalized: jax.Array, frames: Any) -> Iterator[Any]:
        given = (at_lead(batch.targets, batch.forcings, lead) for lead in range(windows.leads))
        seconds = store.times.seconds[frames]
        leads = roll_out(model.step, normalized, given, seconds, members, description.seed)
        for lead, states in enumerate(leads):
            yield as_scored(states, batch.targets, lead)

    stream = _open_stream(model, windows, members)
    with stream, progress(title, len(stream)) as advance:
        for batch in stream:
            frames = np.searchsorted(dates, batch.times[:, history - 1])
            normalized, persistence = at_start(batch.inputs)
            starts = frames[np.asarray(batch.mask)]
            yield ForecastsOfBatch(starts, persistence, each_lead(batch, normalized, frames))
            advance(1)


def _open_stream(model: TrainedModel, windows: ForecastWindows, members: int) -> Stream:
    return Stream(
        windows.ds,
        windows.split,
        _batch_size(model, windows.leads, members),
        history=windows.history,
        num_steps=windows.leads,
        channels=model.description.channels,
        start_hours=windows.start_hours,
        forcings=model.description.forcings,
        normalize=False,
        fill_nan=math.nan,
        shuffle=False,
        passes=1,
        drop_last=False,
        prefetch_batches=1,
    )


def _batch_size(model: TrainedModel, leads: int, members: int) -> int:
    """As many windows as the limits allow, with the same number, at least one, on each device."""
    description = model.description
    devices = jax.local_device_count()
    fields = len(description.channels) + len(description.forcings)
    states = description.history + leads + (members - 1) * (description.history + 2)
    window_bytes = 4 * states * fields * description.interior.size
    by_memory = max(_MAX_BATCH_BYTES // (window_bytes * devices), 1)
    by_count = math.ceil(_MAX_BATCH_WINDOWS / devices)
    return devices * min(by_memory, by_count)
