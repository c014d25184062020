"""`ForecastModel`: a trained model as users get it from `load_model`."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_catalog.channels import TRUE_RIM
from wx_catalog.errors import WxError, listing
from wx_catalog.times import TimeAxis
from wx_training.model.description import ModelDescription, lead_steps
from wx_training.model.rollout import Step, check_has_values, forecast_once
from wx_training.model.states import LabelledStates

PUBLIC_STATISTICS = ("mean", "std", "min", "max")


class ForecastModel:
    """A trained model, which forecasts in physical units. Get one from `load_model`.

    On a point grid, every array has the one axis `point` in place of `lat, lon`.

    Attributes:
        channels: The channels of the dataset that it was trained on.
        units: Each channel's physical units.
        inputs: The channels that a state must have: all but the `output_only` ones.
        outputs: The channels that it forecasts: all but the `input_only` ones.
        history: How many time steps a state must have.
        step_hours: The time from one step to the next.
        members: The size of its ensemble in training, or 1.
        lat: Degrees north.
        lon: Degrees east.
        static: The fields without a time axis that it sees, by name.
        stats: The `mean`, `std`, `min` and `max` of each channel in the training split.
        lineage: Its settings, and the dataset version and source files that it came from.
    """

    def __init__(self, description: ModelDescription, step: Step, lineage: dict[str, Any]) -> None:
        self._description = description
        self._step = step
        grid = description.grid
        self.channels: tuple[str, ...] = tuple(description.channels)
        self.units: tuple[str, ...] = tuple(description.units)
        self.inputs: tuple[str, ...] = tuple(description.seen)
        self.outputs: tuple[str, ...] = tuple(description.predicted)
        self.history: int = description.history
        self.step_hours: float = description.times_from(0).step_hours
        self.members: int = description.members
        self.lat: NDArray[np.float64] = grid.lat.copy()
        self.lon: NDArray[np.float64] = grid.lon.copy()
        self.static: dict[str, NDArray[np.float32]] = {
            name: grid.as_fields(field).copy() for name, field in description.static.items()
        }
        statistics = {name: description.statistics[name].copy() for name in PUBLIC_STATISTICS}
        self.stats = xr.Dataset(
            {name: ("channel", values) for name, values in statistics.items()},
            {"channel": description.channels},
        )
        self.lineage: dict[str, Any] = lineage

    def __repr__(self) -> str:
        kind = "ensemble" if self.members > 1 else "model"
        return (
            f"<wx {kind} {self.lineage['run']} of {self.lineage['dataset']}: "
            f"{listing(self.outputs, 6)} on the grid {self._description.grid}, from "
            f"{self.history} steps of {self._description.times_from(0).duration()}>"
        )

    def forecast(
        self,
        state: "xr.DataArray | xr.Dataset",
        lead_hours: float | None = None,
        *,
        members: int | None = None,
        truth: "xr.DataArray | xr.Dataset | None" = None,
    ) -> xr.DataArray:
        """Forecast from the last time of `state`. The same state always gives the same forecast.

        Args:
            state: Physical values like those of `ds.to_xarray()`, ending in `history` steps.
            lead_hours: The longest lead. By default 72 h.
            members: The size of an ensemble. By default as in training.
            truth: Only for a model with a rim or input-only channels: their values at every lead,
                in the same form as `state`.

        Returns:
            (time, channel, lat, lon) by valid time. An ensemble has the axis `member` first.
        """
        model = self._description
        size = model.ensemble_size(members)
        states = self._labelled(state, "The state")
        times = self._last_times(states.times)
        inputs = states.read(times, model.seen)
        check_has_values(inputs, model.seen, times, "The model needs its inputs", "Fill it in.")

        start = int(times.seconds[-1])
        leads = lead_steps(lead_hours, self.step_hours, warn_in_python)
        valid = model.times_from(start).after(0, leads)
        truths = self._true_values(truth, valid)
        values = forecast_once(model, self._step, inputs, truths, start, valid, size)
        return self._as_xarray(values, times, valid)

    def _labelled(self, states: Any, what: str) -> LabelledStates:
        model = self._description
        units = dict(zip(model.channels, model.units, strict=True))
        return LabelledStates(states, what, model.grid, model.calendar, units)

    def _last_times(self, times: TimeAxis) -> TimeAxis:
        """The last `history` times, which must be one step of the model apart."""
        last = TimeAxis(times.seconds[-self.history :], times.calendar)
        if len(last) < self.history or not last.joined_by(self._description.step).all():
            ends_in = listing(last.iso(index) for index in range(len(last)))
            raise WxError(
                f"The state must end in {self.history} times that are "
                f"{self._description.times_from(0).duration()} apart, but ends in: {ends_in}."
            )
        return last

    def _true_values(self, truth: Any, valid: TimeAxis) -> NDArray[np.float32] | None:
        given = self._description.given
        if not given:
            if truth is not None:
                raise WxError("The model has no rim or input-only channel. Leave `truth` out.")
            return None
        need = f"The model needs {listing(given)} at every lead, for its rim or as input-only"
        if truth is None:
            raise WxError(f"{need}. Pass them as `truth`, for example `truth=ds.to_xarray()`.")
        values = self._labelled(truth, "`truth`").read(valid, given)
        check_has_values(values, given, valid, need, "Fill it in.")
        return values

    def _as_xarray(
        self, values: NDArray[np.float32], inputs: TimeAxis, valid: TimeAxis
    ) -> xr.DataArray:
        model = self._description
        grid = model.grid
        units = [model.units[model.channels.index(name)] for name in model.predicted]
        coords = {
            "member": np.arange(len(values)),
            "time": valid.dates(),
            "channel": model.predicted,
            **grid.coords,
            "units": ("channel", units),
            "lead_hours": ("time", (valid.seconds - inputs.seconds[-1]) / 3600),
        }
        if not model.interior.all():
            coords[TRUE_RIM] = (grid.dims, grid.as_fields(~model.interior))
        dims = ("member", "time", "channel", *grid.dims)
        forecast = xr.DataArray(grid.as_fields(values), coords, dims, name="forecast")
        return forecast if model.members > 1 else forecast.isel(member=0, drop=True)


def warn_in_python(message: str) -> None:
    """Show a warning to a user who calls wx from Python."""
    warnings.warn(message, stacklevel=4)
