"""Making one forecast from a time in a dataset, and writing it as CF NetCDF or Zarr."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError, listing
from wx_catalog.times import UNITS, TimeAxis
from wx_training.evaluate.forecast_file import check_destination, write_forecast
from wx_training.evaluate.trained_model import TrainedModel, lead_steps
from wx_training.stream.derived.forcings import fill_forcings


def predict(
    model: TrainedModel, source: Dataset, time: str | None, lead_hours: float | None, path: Path
) -> dict[str, Any]:
    """Forecast from `time` (by default the last), write it to `path`, and return a summary.

    `source` gives the initial state. It may be a newer version than the run's, whose statistics
    are used all the same. The forecast may run past its end, unless the model needs true values.
    """
    check_destination(path)
    _check_compatible(source, model.ds)
    store = artifacts_of(source).store
    start = _frame_at(store.times, time)
    leads = lead_steps(lead_hours, store.times.step_hours, model.warn)
    valid = store.times.after(start, leads)
    states = _forecast(model, store, start, valid)
    start_seconds = int(store.times.seconds[start])
    write_forecast(_to_xarray(model, source, states, start_seconds, valid), path)
    return {
        "path": str(path),
        "start": store.times.iso(start),
        "end": valid.iso(-1),
        "steps": len(valid),
        "params_hash": model.facts["params_hash"],
    }


def _check_compatible(source: Dataset, trained_on: Dataset) -> None:
    def layout(ds: Dataset) -> dict[str, object]:
        store = artifacts_of(ds).store
        return {
            "channels": ds.channels,
            "units": ds.units,
            "grid": store.artifact.identity["grid"],
            "step": store.times.step,
        }

    expected = layout(trained_on)
    changed = [name for name, value in layout(source).items() if value != expected[name]]
    if changed:
        raise WxError(
            f"Version {source.version} differs from the run's {trained_on.version} in its "
            f"{listing(changed)}. Leave --version out."
        )


def _frame_at(times: TimeAxis, time: str | None) -> int:
    if time is None:
        return len(times) - 1
    seconds = times.parse(time)
    nearest = int(np.abs(times.seconds - seconds).argmin())
    if times.seconds[nearest] != seconds:
        message = f"The data has no step at {time}. The nearest is {times.iso(nearest)}."
        if seconds > times.seconds[-1]:
            message += " For data that is newer than the run, add `--version latest`."
        raise WxError(message)
    return nearest


def _forecast(
    model: TrainedModel, store: Store, start: int, valid: TimeAxis
) -> NDArray[np.float32]:
    """The states (time, channel, lat, lon) at the times `valid`, which follow frame `start`."""
    leads = len(valid)
    inputs = _read_frames(store, start + 1 - model.settings.history, start, "as inputs")
    if model.forecaster.needs_truth:
        frames = _read_frames(store, start, start + leads, "for its rim or input-only channels")
        truths = frames[1:]
    else:  # The model ignores them, so any values of the right shape do.
        truths = np.broadcast_to(inputs[-1], (leads, *inputs[-1].shape))
    names = model.settings.forcings
    forcings = np.empty((leads, len(names), *store.grid.shape), np.float32)
    fill_forcings(names, valid, store.grid, forcings)
    # Each new axis is that of the batch, which holds one window.
    states = model.forecast(inputs[None], forcings[:, None], truths[:, None])
    return np.concatenate(list(states))


def _read_frames(store: Store, first: int, last: int, purpose: str) -> NDArray[np.float32]:
    """Frames `first` to `last` inclusive, which must follow without a gap and all hold values."""
    times = store.times
    need = f"The model needs {last + 1 - first} steps in a row {purpose}"
    if first < 0:
        raise WxError(f"{need}, but the data starts at {times.iso(0)}. Choose a later --time.")
    if last >= len(times):
        raise WxError(
            f"{need}, but the data ends at {times.iso(-1)}. Choose an earlier --time, or lower "
            "--lead-hours."
        )
    is_joined = times.joined[first:last]
    if not is_joined.all():
        before_gap = times.iso(first + int(is_joined.argmin()))
        raise WxError(f"{need}, but the data has a gap after {before_gap}. Choose another --time.")
    values = store.read(range(first, last + 1), range(len(store.channels)))
    faults: dict[str, Any] = {  # Each (frame, channel).
        "blank": np.isnan(values).all((2, 3)),
        "infinite": np.isinf(values).any((2, 3)),
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            frame = int(is_faulty.any(1).argmax())
            names = [repr(store.channels[index]) for index in np.flatnonzero(is_faulty[frame])]
            subject = "channel {} is" if len(names) == 1 else "channels {} are"
            raise WxError(
                f"{need}, but {subject.format(listing(names))} {fault} at "
                f"{times.iso(first + frame)}. Choose another --time."
            )
    return values


def _to_xarray(
    model: TrainedModel,
    source: Dataset,
    states: NDArray[np.float32],
    start_seconds: int,
    valid: TimeAxis,
) -> xr.Dataset:
    """The forecast with a variable for each predicted channel."""
    ds = model.ds
    grid = artifacts_of(ds).store.grid
    time_attrs = {"units": UNITS, "calendar": valid.calendar}
    start_attrs = {"standard_name": "forecast_reference_time", **time_attrs}
    lead_attrs = {"standard_name": "forecast_period", "units": "hours"}
    coords = {
        "time": ("time", valid.seconds, {"standard_name": "time", **time_attrs}),
        **grid.coords,
        "forecast_reference_time": ((), start_seconds, start_attrs),
        "forecast_period": ("time", (valid.seconds - start_seconds) / 3600, lead_attrs),
    }
    variables: dict[str, Any] = {}
    for channel in model.forecaster.predicted:
        name = ds.channels[channel].replace("/", "_")  # NetCDF takes a slash for a group.
        if name in coords or name in variables:
            name = f"{name}_{channel}"
        attrs = {"long_name": ds.channels[channel]}
        if ds.units[channel]:
            attrs["units"] = ds.units[channel]
        variables[name] = ("time", *grid.dims), grid.as_fields(states[:, channel]), attrs
    global_attrs = {
        "Conventions": "CF-1.10",
        "source": f"wx forecast by weights {model.facts['params_hash']}",
        "training_dataset_version": ds.version,
        "input_dataset_version": source.version,
    }
    return xr.Dataset(variables, coords, global_attrs)
