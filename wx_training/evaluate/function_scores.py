"""Scoring a user's own function, which makes one forecast from a state."""

import inspect
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.errors import WxError, listing
from wx_catalog.runtime.progress import progress
from wx_catalog.times import TimeAxis
from wx_training.evaluate.given_forecasts import BLOCK_BYTES
from wx_training.evaluate.regions import Regions
from wx_training.evaluate.scorer import ForecastBatch, Scorer
from wx_training.evaluate.skill import Skill
from wx_training.evaluate.sums import json_number
from wx_training.evaluate.windows import ForecastWindows
from wx_training.model.states import LabelledStates

_MAX_BATCH_FORECASTS = 256


class _Returned(NamedTuple):
    """What the function gave for one start."""

    start: int  # A frame.
    values: NDArray[np.float32]  # (lead, member, channel, lat, lon)
    channels: list[str]
    true_rim: NDArray[np.bool_] | None


def score_function(
    windows: ForecastWindows, function: Callable[..., Any], regions: Regions
) -> Skill:
    """Call the function for every window, and score what it returns."""
    returned = _forecasts(windows, function)
    first = next(returned)
    _, members, channels, *_ = first.values.shape
    scorer = Scorer(
        windows.ds,
        first.channels,
        range(1, windows.leads + 1),
        members,
        regions=regions,
        interior=None if first.true_rim is None else ~first.true_rim,
        advice="It may be NaN only where the state is. Correct that, or lower `lead_hours`.",
    )

    def each_lead() -> Iterator[tuple[int, int, NDArray[np.float32]]]:
        for forecast in chain([first], returned):
            if (forecast.channels, forecast.values.shape) != (first.channels, first.values.shape):
                raise WxError(
                    "The function's forecasts differ in their channels or their members from one "
                    "start to another. Return the same each time."
                )
            for lead, values in enumerate(forecast.values):
                yield forecast.start, lead, values

    total = len(windows.starts) * windows.leads
    length = min(max(BLOCK_BYTES // first.values[0].nbytes, 1), _MAX_BATCH_FORECASTS, total)
    rows = each_lead()
    while batch := list(islice(rows, length)):
        starts, leads, fields = (np.array(column) for column in zip(*batch, strict=True))
        fields = np.pad(fields, [(0, length - len(batch))] + [(0, 0)] * 4)
        scorer.add(ForecastBatch(starts, starts + leads + 1, leads, np.arange(channels), fields))
    return scorer.skill()


def _forecasts(windows: ForecastWindows, function: Callable[..., Any]) -> Iterator[_Returned]:
    ds = windows.ds
    store = artifacts_of(ds).store
    whole = ds.to_xarray()
    units = dict(zip(ds.channels, ds.units, strict=True))
    call = _with_lead(function, json_number(windows.leads * store.times.step_hours))
    with progress("Scoring", len(windows.starts)) as advance:
        for start in windows.starts.tolist():
            state = whole.isel(time=slice(start + 1 - windows.history, start + 1)).load()
            valid = TimeAxis(
                store.times.seconds[start + 1 :][: windows.leads], store.times.calendar
            )
            what = f"The forecast from {store.times.iso(start)}"
            forecast = _with_labels(call(state), what, state, valid)
            states = LabelledStates(
                forecast, what, store.grid, valid.calendar, units, has_members=True
            )
            unknown = [name for name in states.channels if name not in ds.channels]
            if unknown or not states.channels:
                raise WxError(
                    f"{what} has the channels {listing(unknown)}, which {ds.name} lacks. Name them "
                    f"as it does: {listing(ds.channels)}."
                )
            channels = [name for name in ds.channels if name in states.channels]
            values = states.read(valid, channels)
            values = values[:, None] if values.ndim == 4 else values.swapaxes(0, 1)
            yield _Returned(start, values, channels, states.true_rim())
            advance(1)


def _with_lead(function: Callable[..., Any], lead_hours: Any) -> Callable[[xr.DataArray], Any]:
    """The function of the state alone. It gets the lead by keyword, or else as its second."""
    try:
        signature = inspect.signature(function)
        parameter = signature.parameters.get("lead_hours")
        if parameter is not None and parameter.kind is not parameter.POSITIONAL_ONLY:
            signature.bind("state", lead_hours=lead_hours)
            return lambda state: function(state, lead_hours=lead_hours)
        if any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
            return lambda state: function(state, lead_hours=lead_hours)
        signature.bind("state", lead_hours)
    except TypeError as error:
        raise WxError(
            f"`score` needs a function of `state` and `lead_hours`, such as `model.forecast` "
            f"({error})."
        ) from None
    return lambda state: function(state, lead_hours)


def _with_labels(forecast: Any, what: str, state: xr.DataArray, valid: TimeAxis) -> Any:
    """A plain array has every lead and channel in order, after an axis of members if it has one."""
    if isinstance(forecast, xr.DataArray | xr.Dataset):
        return forecast
    values = np.asarray(forecast)
    shape = (len(valid), *state.shape[1:])
    if shape not in (values.shape, values.shape[1:]):
        raise WxError(
            f"{what} has the shape {values.shape}, not {shape}: every lead and channel. For fewer "
            "channels, return a DataArray with their names."
        )
    dims = ("member", *state.dims)[-values.ndim :]
    return xr.DataArray(values, {"time": valid.dates(), "channel": state["channel"].values}, dims)
