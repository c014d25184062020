"""Feeding a model its own output, one time step after another, for each member of an ensemble."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError, listing
from wx_catalog.times import TimeAxis
from wx_training.model.description import ModelDescription
from wx_training.stream.derived.forcings import fill_forcings

# One time step of a batch. It takes
#   history    (batch, time, channel, lat, lon), normalized
#   forcings   (batch, forcing, lat, lon), at the predicted time
#   truth      (batch, channel, lat, lon) then, in physical units: for a rim or input-only channels
#   draw       (batch, DRAW_NUMBERS) of uint32, from which an ensemble's noise follows
# and gives the next history, and the predicted channels (batch, channel, lat, lon) in their units.
Step = Callable[[Any, Any, Any, Any], tuple[Any, Any]]
DRAW_NUMBERS = 4


def roll_out(
    step: Step,
    history: Any,
    given: Iterable[tuple[Any, Any]],
    starts: NDArray[np.int64],
    members: int,
    seed: int,
) -> Iterator[list[Any]]:
    """Yield each member's state at each lead. `given` has the forcings and the truth of each.

    `starts` are the batch's times in seconds since 1970. A member's noise follows from them, its
    number and `seed` alone, so it is the same in any batch and in an ensemble of any size.
    """
    histories = [history] * members
    for lead, (forcings, truth) in enumerate(given):
        states = []
        for member in range(members):
            numbers = np.broadcast_arrays(seed, starts, member, lead)
            draw = np.stack(numbers, axis=1).astype(np.uint32)
            histories[member], state = step(histories[member], forcings, truth, draw)
            states.append(state)
        yield states


def forecast_once(
    model: ModelDescription,
    step: Step,
    inputs: NDArray[np.float32],
    truths: NDArray[np.float32] | None,
    start: int,
    valid: TimeAxis,
    members: int,
) -> NDArray[np.float32]:
    """Forecast from one time, and return (member, time, predicted channel, lat, lon).

    `inputs` (history, channel, lat, lon) has the model's `seen` channels and ends at `start`.
    `truths` has its `given` channels at the times `valid`, if there are any.
    """

    def given() -> Iterator[tuple[Any, Any]]:
        for lead in range(len(valid)):
            time = TimeAxis(valid.seconds[lead : lead + 1], valid.calendar)
            forcings = np.empty((1, len(model.forcings), *model.grid.shape), np.float32)
            fill_forcings(model.forcings, time, model.grid, forcings)
            if truths is None:  # The model ignores it, so any values of the right shape do.
                yield forcings, history[:, -1]
            else:
                yield forcings, _with_all_channels(model, truths[lead : lead + 1], model.given)

    history = model.normalizer.forward(_with_all_channels(model, inputs, model.seen))[None]
    shape = (members, len(valid), len(model.predicted), *model.grid.shape)
    forecast = np.empty(shape, np.float32)
    leads = roll_out(step, history, given(), np.array([start]), members, model.seed)
    for lead, states in enumerate(leads):
        forecast[:, lead] = np.concatenate(states)
    return forecast


def check_has_values(
    values: NDArray[np.float32], channels: list[str], times: TimeAxis, need: str, advice: str
) -> None:
    """Refuse states (time, channel, lat, lon) in which a field is blank or infinite."""
    faults: dict[str, Any] = {  # Each (time, channel).
        "blank": np.isnan(values).all((2, 3)),
        "infinite": np.isinf(values).any((2, 3)),
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            time = int(is_faulty.any(1).argmax())
            names = [repr(channels[index]) for index in np.flatnonzero(is_faulty[time])]
            subject = "channel {} is" if len(names) == 1 else "channels {} are"
            raise WxError(
                f"{need}, but {subject.format(listing(names))} {fault} at {times.iso(time)}. "
                f"{advice}"
            )


def _with_all_channels(
    model: ModelDescription, values: NDArray[np.float32], channels: list[str]
) -> NDArray[np.float32]:
    """The model never looks at the other channels, which are NaN."""
    whole = np.full((len(values), len(model.channels), *model.grid.shape), np.nan, np.float32)
    whole[:, [model.channels.index(channel) for channel in channels]] = values
    return whole
