"""RMSE, ACC and bias by lead and channel, as WeatherBench 2 defines them.

Each start time gives area-weighted means over the points that are present. RMSE takes its root
after the mean over start times; ACC is worked out for each start time, and then averaged.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import DatasetArtifacts, artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.runtime.progress import progress
from wx_catalog.times import TimeAxis
from wx_training.evaluate.trained import TrainedModel
from wx_training.stream.derived.forcings import FORCINGS
from wx_training.stream.stream import Stream

FORECASTS = ("model", "persistence", "climatology")
MAPPED_CHANNELS = 12
_MAP_HOURS = 24
_BATCH_BYTES = 256 << 20


@dataclass(frozen=True)
class Skill:
    """`sums` and `counts` are (group, lead, forecast, metric, channel). Group 0 is all times."""

    kinds: list[str]
    sums: NDArray[np.float64]
    counts: NDArray[np.int64]
    maps: dict[str, Any]

    def rows(self, group: int, trained: TrainedModel) -> list[dict[str, Any]]:
        with np.errstate(invalid="ignore"):
            means = self.sums[group] / self.counts[group]
        ds, hours = trained.ds, artifacts_of(trained.ds).store.times.step_hours
        return [
            {
                "forecast": forecast,
                "channel": ds.channels[channel],
                "units": ds.units[channel],
                "lead_hours": _plain((lead + 1) * hours),
                "rmse": _plain(math.sqrt(means[lead, at, 0, channel])),
                "acc": _plain(means[lead, at, 1, channel]),
                "bias": _plain(means[lead, at, 2, channel]),
                "starts": int(self.counts[group, lead, at, 0, channel]),
            }
            for channel in trained.forecaster.predicted
            for lead in range(len(means))
            for at, forecast in enumerate(FORECASTS)
            if self.counts[group, lead, at, 0, channel]
        ]


def measure(
    trained: TrainedModel,
    split: str,
    leads: int,
    start_hours: list[int] | None,
    stop: Callable[[], bool],
) -> Skill:
    """Over every window of the split that reaches `leads`. An event counts at the valid time."""
    ds, parts = trained.ds, artifacts_of(trained.ds)
    times, history = parts.store.times, trained.settings.history
    groups, area = _groups(parts), ds.area_weights * trained.forecaster.interior
    shape = (len(groups), leads, len(FORECASTS), 3, len(ds.channels))
    sums, counts = np.zeros(shape), np.zeros(shape, np.int64)
    maps = _Maps(trained, min(max(round(_MAP_HOURS / times.step_hours), 1), leads))
    stream = _open(trained, split, leads, start_hours)
    with stream, progress("Scoring", len(stream)) as advance:
        for batch in stream:
            real = np.asarray(batch.mask)
            frames = np.searchsorted(times.dates(), batch.times[:, history:])
            given = ((batch.forcings[:, history + n], batch.targets[:, n]) for n in range(leads))
            for lead, state in enumerate(trained.forecast(batch.inputs, given)):
                valid = TimeAxis(times.seconds[frames[:, lead]], times.calendar)
                truth, usual = batch.targets[:, lead], parts.climatology.at(valid)
                values, broken = _scores(state, batch.inputs[:, -1], usual, truth, area)
                if np.asarray(broken)[real][:, trained.forecaster.predicted].any():
                    raise WxError(
                        f"The forecast is not finite after {times.duration(lead + 1)}. Score "
                        "shorter leads with --lead-hours, or train on a longer `rollout`."
                    )
                values = np.asarray(values, np.float64)
                members = (groups[:, frames[:, lead]] & real).astype(np.float64)
                sums[:, lead] += np.tensordot(members, np.nan_to_num(values), 1)
                counts[:, lead] += np.tensordot(members, ~np.isnan(values), 1).astype(np.int64)
                if lead + 1 == maps.lead:
                    maps.add(state, truth, real, valid)
            if stop():
                raise WxError("Scoring was stopped.")
            advance(1)
    return Skill(parts.index.kinds, sums, counts, maps.arrays())


def longest_lead(trained: TrainedModel, split: str, wanted: int) -> int:
    """The most steps, up to `wanted`, that some window of the split reaches."""
    index, history = artifacts_of(trained.ds).index, trained.settings.history
    reached = (n for n in range(wanted, 0, -1) if len(index.window_starts(split, history - 1 + n)))
    return next(reached, 1)


def _open(trained: TrainedModel, split: str, leads: int, start_hours: list[int] | None) -> Stream:
    ds, devices, history = trained.ds, jax.local_device_count(), trained.settings.history
    window = 4 * (history + leads) * (len(ds.channels) + len(FORCINGS)) * ds.area_weights.size
    return Stream(
        ds,
        split,
        devices * min(max(_BATCH_BYTES // (window * devices), 1), -(-64 // devices)),
        history=history,
        num_steps=leads,
        start_hours=start_hours,
        forcings=FORCINGS,
        normalize=False,
        fill_nan=math.nan,
        shuffle=False,
        passes=1,
        drop_last=False,
        prefetch_batches=1,
    )


def _groups(parts: DatasetArtifacts) -> NDArray[np.bool_]:
    """(group, frame): all frames, and then those of each kind of event."""
    kinds = parts.index.kinds
    groups = np.zeros((1 + len(kinds), len(parts.store.times)), bool)
    groups[0] = True
    for event in parts.index.events:
        if event.kind in kinds:
            groups[1 + kinds.index(event.kind), event.first : event.last + 1] = True
    return groups


@jax.jit
def _scores(state: Any, last: Any, usual: Any, truth: Any, area: Any) -> tuple[Any, Any]:
    """(window, forecast, metric, channel), with all three forecasts on the same points."""
    present = ~jnp.isnan(truth + last + usual)
    weights = present * area[None, None]

    def mean(values: Any) -> Any:
        return jnp.where(weights > 0, weights * values, 0).sum((-2, -1)) / weights.sum((-2, -1))

    def of(forecast: Any) -> Any:
        error, ours, theirs = forecast - truth, forecast - usual, truth - usual
        acc = mean(ours * theirs) / jnp.sqrt(mean(ours**2)) / jnp.sqrt(mean(theirs**2))
        return jnp.stack(
            [mean(error**2), jnp.where(jnp.isfinite(acc), acc, jnp.nan), mean(error)], 1
        )

    scores = jnp.stack([of(state), of(last), of(usual)], 1)
    return scores, ~jnp.isfinite(scores[:, 0, 0]) & (weights.sum((-2, -1)) > 0)


class _Maps:
    """The first forecast at one lead, and the RMSE of all at each point."""

    def __init__(self, trained: TrainedModel, lead: int) -> None:
        self.lead = lead
        self._channels = trained.forecaster.predicted[:MAPPED_CHANNELS]
        self._interior = trained.forecaster.interior
        self._first: dict[str, Any] = {}
        self._squares: Any = 0.0
        self._count: Any = 0

    def add(self, state: Any, truth: Any, real: NDArray[np.bool_], valid: TimeAxis) -> None:
        state, truth = (np.asarray(each[:, self._channels])[real] for each in (state, truth))
        error = np.where(self._interior, state - truth, np.nan).astype(np.float64)
        self._squares += np.nansum(error**2, 0)
        self._count += (~np.isnan(error)).sum(0)
        if not self._first:
            self._first = {
                "forecast": state[0],
                "truth": truth[0],
                "error": error[0],
                "time": valid.iso(0),
            }

    def arrays(self) -> dict[str, Any]:
        rmse = np.sqrt(self._squares / np.where(self._count, self._count, np.nan))
        return {**self._first, "rmse": rmse, "lead": self.lead, "channels": self._channels}


def _plain(number: float) -> float | None:
    """JSON has no NaN. The ACC of the climatology itself is not defined."""
    return (
        None if math.isnan(number) else int(number) if float(number).is_integer() else float(number)
    )
