"""Making one forecast from a time in a dataset, and writing it as CF NetCDF."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import sync, temporary_beside
from wx_catalog.times import UNITS, TimeAxis
from wx_training.evaluate.trained_model import TrainedModel, lead_steps
from wx_training.stream.derived.forcings import FORCINGS, fill_forcings


def predict(
    model: TrainedModel, source: Dataset, time: str | None, lead_hours: float | None, path: Path
) -> dict[str, Any]:
    """Forecast from `time` (by default the last), write it to `path`, and return a summary.

    `source` gives the initial state. It may be a newer version than the run's, whose statistics
    are used all the same. The forecast may run past its end, unless the model needs true values.
    """
    _check_compatible(source, model.ds)
    store = artifacts_of(source).store
    start = _frame_at(store.times, time)
    valid = store.times.after(start, lead_steps(lead_hours, store.times.step_hours))
    states = _forecast(model, store, start, valid)
    start_seconds = int(store.times.seconds[start])
    _write(_to_xarray(model, source, states, start_seconds, valid), path)
    return {
        "path": str(path),
        "start": store.times.iso(start),
        "end": valid.iso(-1),
        "steps": len(valid),
        "params_hash": model.facts["params_hash"],
    }


def _check_compatible(source: Dataset, trained_on: Dataset) -> None:
    def layout(ds: Dataset) -> tuple[object, ...]:
        store = artifacts_of(ds).store
        return ds.channels, ds.units, store.artifact.identity["grid"], store.times.step

    if layout(source) != layout(trained_on):
        raise WxError(
            f"Version {source.version} has other channels, units, grid or step than the run's "
            f"{trained_on.version}. Leave --version out."
        )


def _frame_at(times: TimeAxis, time: str | None) -> int:
    if time is None:
        return len(times) - 1
    seconds = times.parse(time)
    nearest = int(np.abs(times.seconds - seconds).argmin())
    if times.seconds[nearest] != seconds:
        raise WxError(
            f"The data has no step at {time}. The nearest is {times.iso(nearest)}. "
            "For data that is newer than the run, add `--version latest`."
        )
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
    forcings = np.empty((leads, len(FORCINGS), *store.grid.shape), np.float32)
    fill_forcings(FORCINGS, valid, store.grid, forcings)
    # Each new axis is that of the batch, which holds one window.
    states = model.forecast(inputs[None], forcings[:, None], truths[:, None])
    return np.concatenate(list(states))


def _read_frames(store: Store, first: int, last: int, purpose: str) -> NDArray[np.float32]:
    """Frames `first` to `last` inclusive, which must follow without a gap and all hold values."""
    times = store.times
    if first >= 0 and last < len(times) and times.joined[first:last].all():
        values = store.read(range(first, last + 1), range(len(store.channels)))
        no_field_is_blank = np.isfinite(values).any((2, 3)).all()
        if no_field_is_blank and not np.isinf(values).any():
            return values
    raise WxError(
        f"The model needs {last + 1 - first} steps in a row {purpose}, but the data around "
        f"{times.iso(max(first, 0))} ends, or has a gap or a blank step. Choose another --time."
    )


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
        variables[name] = ("time", *grid.dims), states[:, channel], attrs
    global_attrs = {
        "Conventions": "CF-1.10",
        "source": f"wx forecast by weights {model.facts['params_hash']}",
        "training_dataset_version": ds.version,
        "input_dataset_version": source.version,
    }
    return xr.Dataset(variables, coords, global_attrs)


def _write(forecast: xr.Dataset, path: Path) -> None:
    """Write the file whole, or not at all."""
    temporary = temporary_beside(path)
    encoding = {name: {"_FillValue": None} for name in forecast.coords}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        forecast.to_netcdf(temporary, engine="h5netcdf", encoding=encoding)
        sync(temporary)
        temporary.replace(path)
    except OSError as error:
        raise WxError(f"{path}: cannot be written ({error}). Choose another with --to.") from error
    finally:
        temporary.unlink(missing_ok=True)
