"""Finding the field that `Dataset.plot` is asked for, by its name and time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.store import Store
from wx_catalog.channels import channels_named, single_channel_index
from wx_catalog.errors import WxError, suggestion
from wx_catalog.times import TimeAxis


class TitledField(NamedTuple):
    """A field in physical units, with the words for its map."""

    values: NDArray[np.float32]
    title: str
    units: str


def field_to_plot(store: Store, units: Sequence[str], name: str | int, time: Any) -> TitledField:
    """A channel at a time, which is the last for None, or a static field.

    Where `z` is both static and on levels, that name means the static field.
    """
    static = store.artifact.identity["static"]["names"]
    if isinstance(name, str) and name not in store.channels:
        if name in static and time is None:
            return TitledField(store.static()[name], name, "")
        if not channels_named(store.channels, name):
            if name in static:
                raise WxError(f"{name!r} is a static field, which has no time. Leave `time` out.")
            known = [*store.channels, *static]
            raise WxError(
                f"There is no channel or static field {name!r}. {suggestion(name, known)}"
            )
    channel = single_channel_index(store.channels, name)
    frame = len(store.times) - 1 if time is None else _frame_at(store.times, time)
    title = f"{store.channels[channel]} at {store.times.iso(frame)}"
    return TitledField(store.read([frame], [channel])[0, 0], title, units[channel])


def _frame_at(times: TimeAxis, time: Any) -> int:
    distances = abs(times.seconds - times.parse(time))
    nearest = int(distances.argmin())
    if distances[nearest]:
        raise WxError(f"The dataset has no step at {time}. The nearest is {times.iso(nearest)}.")
    return nearest
