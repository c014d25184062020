"""Forecasting with a run, from one time or from all of a split, into CF NetCDF or Zarr."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.times import TimeAxis
from wx_training.evaluate.cf_forecast import from_many_starts, from_one_start
from wx_training.evaluate.forecast_file import check_destination, check_size, write_forecast
from wx_training.evaluate.run_forecasts import forecast_windows
from wx_training.evaluate.trained_model import TrainedModel
from wx_training.evaluate.windows import ForecastWindows
from wx_training.model.description import lead_steps
from wx_training.model.rollout import check_has_values, forecast_once


class InitialStates(NamedTuple):
    """What a forecast may start from: states on the model's grid, and in its units."""

    times: TimeAxis
    read: Callable[[Sequence[int], Sequence[str]], NDArray[np.float32]]  # By frame and channel.
    origin: dict[str, str]  # Attributes for the forecast's file.

    @classmethod
    def of(cls, ds: Dataset) -> "InitialStates":
        """Those of a dataset."""
        store = artifacts_of(ds).store

        def read(frames: Sequence[int], channels: Sequence[str]) -> NDArray[np.float32]:
            return store.read(frames, [ds.channels.index(channel) for channel in channels])

        return cls(store.times, read, {"input_dataset_version": ds.version})


def predict(
    model: TrainedModel,
    source: Dataset | InitialStates,
    time: str | None,
    lead_hours: float | None,
    path: Path,
    members: int | None = None,
) -> dict[str, Any]:
    """Forecast from `time` (by default the last), write it to `path`, and return a summary.

    `source` gives the initial state. It may be a newer version than the run's, whose statistics
    are used all the same. The forecast may run past its end, unless the model needs true values.
    """
    check_destination(path)
    description = model.description
    size = description.ensemble_size(members)
    if isinstance(source, Dataset):
        model.check_fits(source, "Leave --version out.")
        source = InitialStates.of(source)
    frame = _frame_at(source, time)
    start = int(source.times.seconds[frame])
    clock = description.times_from(start)
    valid = clock.after(0, lead_steps(lead_hours, clock.step_hours, model.warn))
    check_size(path, 4 * size * len(valid) * len(description.predicted) * description.interior.size)

    first = frame + 1 - description.history
    inputs = _read_frames(model, source, first, frame, description.seen, "as inputs")
    truths = None
    if description.given:
        purpose = "for its rim or input-only channels"
        last = frame + len(valid)
        truths = _read_frames(model, source, frame, last, description.given, purpose)[1:]
    values = forecast_once(description, model.step, inputs, truths, start, valid, size)
    forecast = from_one_start(description, values, start, valid)
    write_forecast([forecast.assign_attrs(source.origin)], path)
    return _summary(model, path, clock.iso(0), valid.iso(-1), len(valid), size)


def predict_split(
    model: TrainedModel, windows: ForecastWindows, path: Path, members: int | None = None
) -> dict[str, Any]:
    """Write the forecasts that `wx evaluate` would score, and return a summary."""
    check_destination(path)
    description = model.description
    size = description.ensemble_size(members)
    times = artifacts_of(windows.ds).store.times
    if description.step.unit == "months":
        raise WxError(
            "--split writes one axis of leads for all starts, but months differ in length. Write a "
            "file for each start, with --time."
        )
    fields = len(windows.starts) * size * windows.leads * len(description.predicted)
    check_size(path, 4 * fields * description.interior.size, is_in_parts=True)

    def parts() -> Iterator[xr.Dataset]:
        for starts, _, leads in forecast_windows(model, windows, size, "Forecasting"):
            values = np.stack([np.asarray(states)[: len(starts)] for states, _ in leads], axis=2)
            start_times = TimeAxis(times.seconds[starts], times.calendar)
            forecast = from_many_starts(description, values, start_times)
            yield forecast.assign_attrs(input_dataset_version=windows.ds.version)

    write_forecast(parts(), path)
    first, last = windows.starts[0], windows.starts[-1] + windows.leads
    summary = _summary(model, path, times.iso(first), times.iso(last), windows.leads, size)
    return summary | {"starts": len(windows.starts)}


def _summary(
    model: TrainedModel, path: Path, start: str, end: str, steps: int, members: int
) -> dict[str, Any]:
    return {
        "path": str(path),
        "start": start,
        "end": end,
        "steps": steps,
        "members": members,
        "params_hash": model.facts["params_hash"],
    }


def _frame_at(source: InitialStates, time: str | None) -> int:
    times = source.times
    if time is None:
        return len(times) - 1
    seconds = times.parse(time)
    nearest = int(np.abs(times.seconds - seconds).argmin())
    if times.seconds[nearest] != seconds:
        message = f"The data has no step at {time}. The nearest is {times.iso(nearest)}."
        if seconds > times.seconds[-1] and "input_dataset_version" in source.origin:
            message += " For data that is newer than the run, add `--version latest`."
        raise WxError(message)
    return nearest


def _read_frames(
    model: TrainedModel,
    source: InitialStates,
    first: int,
    last: int,
    channels: list[str],
    purpose: str,
) -> NDArray[np.float32]:
    """Frames `first` to `last` inclusive, which must follow without a gap and all hold values."""
    times = source.times
    need = f"The model needs {last + 1 - first} steps in a row {purpose}"
    if first < 0:
        raise WxError(
            f"{need}, but the data starts at {times.iso(0)}. Choose a later --time, or give "
            "earlier data."
        )
    if last >= len(times):
        raise WxError(
            f"{need}, but the data ends at {times.iso(-1)}. Choose an earlier --time, or lower "
            "--lead-hours."
        )
    wanted = TimeAxis(times.seconds[first : last + 1], times.calendar)
    is_joined = wanted.joined_by(model.description.step)
    if not is_joined.all():
        before_gap = wanted.iso(int(is_joined.argmin()))
        raise WxError(f"{need}, but the data has a gap after {before_gap}. Choose another --time.")
    values = source.read(range(first, last + 1), channels)
    check_has_values(values, channels, wanted, need, "Choose another --time.")
    return values
