"""A forecast from one time, as CF NetCDF."""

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
from wx_training.evaluate.trained import TrainedModel, lead_steps
from wx_training.stream.derived.forcings import FORCINGS, fill_forcings


def predict(
    trained: TrainedModel, source: Dataset, time: str | None, lead_hours: float | None, path: Path
) -> dict[str, Any]:
    """Starts from `source`, which may be newer than the run, but with the run's statistics."""
    store, own = artifacts_of(source).store, artifacts_of(trained.ds).store
    alike = [(s.channels, s.artifact.identity["grid"], s.times.step) for s in (store, own)]
    if alike[0] != alike[1] or source.units != trained.ds.units:
        raise WxError(
            f"Version {source.version} has other channels, units, grid or step than the run's "
            f"{trained.ds.version}. Leave --version out."
        )
    start = _frame_at(store.times, time)
    valid = store.times.after(start, lead_steps(lead_hours, store.times.step_hours))
    inputs = _read(store, start + 1 - trained.settings.history, start, "as inputs")[None]
    truths = [inputs[:, -1]] * len(valid)
    if trained.forecaster.needs_truth:
        truths = [
            *_read(store, start, start + len(valid), "for its rim or input-only channels")[1:, None]
        ]
    forcings = np.empty((len(valid), len(FORCINGS), *store.grid.shape), np.float32)
    fill_forcings(FORCINGS, valid, store.grid, forcings)
    states = np.concatenate(
        [*trained.forecast(inputs, zip(forcings[:, None], truths, strict=True))]
    )
    _write(_as_dataset(trained, source, states, int(store.times.seconds[start]), valid), path)
    return {
        "path": str(path),
        "start": store.times.iso(start),
        "end": valid.iso(-1),
        "steps": len(valid),
        "params_hash": trained.facts["params_hash"],
    }


def _frame_at(times: TimeAxis, time: str | None) -> int:
    if time is None:
        return len(times) - 1
    nearest = int(np.abs(times.seconds - times.parse(time)).argmin())
    if times.seconds[nearest] != times.parse(time):
        raise WxError(
            f"The data has no step at {time}. The nearest is {times.iso(nearest)}. "
            "For data that is newer than the run, add `--version latest`."
        )
    return nearest


def _read(store: Store, first: int, last: int, purpose: str) -> NDArray[np.float32]:
    times = store.times
    if first >= 0 and last < len(times) and times.joined[first:last].all():
        values = store.read(range(first, last + 1), range(len(store.channels)))
        if np.isfinite(values).any((2, 3)).all() and not np.isinf(values).any():
            return values
    raise WxError(
        f"The model needs {last + 1 - first} steps in a row {purpose}, but the data around "
        f"{times.iso(max(first, 0))} ends, or has a gap or a blank step. Choose another --time."
    )


def _as_dataset(
    trained: TrainedModel, source: Dataset, states: NDArray[np.float32], start: int, valid: TimeAxis
) -> xr.Dataset:
    clock, ds = {"units": UNITS, "calendar": valid.calendar}, trained.ds
    grid = artifacts_of(ds).store.grid
    lead = {"standard_name": "forecast_period", "units": "hours"}
    coords = {
        "time": ("time", valid.seconds, {"standard_name": "time", **clock}),
        **grid.coords,
        "forecast_reference_time": (
            (),
            start,
            {"standard_name": "forecast_reference_time", **clock},
        ),
        "forecast_period": ("time", (valid.seconds - start) / 3600, lead),
    }
    variables: dict[str, Any] = {}
    for at in trained.forecaster.predicted:
        name = ds.channels[at].replace("/", "_")
        name += f"_{at}" * (name in coords or name in variables)
        attrs = {"long_name": ds.channels[at]} | ({"units": ds.units[at]} if ds.units[at] else {})
        variables[name] = ("time", *grid.dims), states[:, at], attrs
    attrs = {
        "Conventions": "CF-1.10",
        "source": f"wx forecast by weights {trained.facts['params_hash']}",
        "training_dataset_version": ds.version,
        "input_dataset_version": source.version,
    }
    return xr.Dataset(variables, coords, attrs)


def _write(forecast: xr.Dataset, path: Path) -> None:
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
