"""Choosing channels by name or by index. A channel is one field at one level, such as `z_500`.

Wherever channels are named, a variable stands for its levels: `z` for `z_500` and `z_850`.
"""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TypeVar

from wx_catalog.errors import WxError, suggestion

ChannelChoice = Sequence[str | int] | str | None
Value = TypeVar("Value")

_NAME_AND_LEVEL = re.compile(r"(?P<variable>.+)_(?P<level>-?\d+(\.\d+)?(e[+-]\d+)?)")

# The field of a forecast that marks the points at which the model was given the true values.
TRUE_RIM = "true_rim"


def variable_and_level(channel: str) -> tuple[str, float | None]:
    """Split `z_500` into ("z", 500). A channel without a level is its own variable."""
    match = _NAME_AND_LEVEL.fullmatch(channel)
    if match is None:
        return channel, None
    return match["variable"], float(match["level"])


def channels_named(known: Sequence[str], name: str) -> list[str]:
    """The channel of this name or, if there is none, the variable's channels in `known`'s order."""
    if name in known:
        return [name]
    return [channel for channel in known if variable_and_level(channel)[0] == name]


def by_channel(known: Sequence[str], by_name: Mapping[str, Value]) -> dict[str, Value]:
    """Spread a setting that is given for variables or channels. A channel's own entry wins.

    A name that matches nothing is kept as it is, for the caller to refuse.
    """
    spread = {}
    for name, value in by_name.items():
        for channel in channels_named(known, name) or [name]:
            spread[channel] = by_name.get(channel, value)
    return spread


def channel_indices(known: Sequence[str], chosen: ChannelChoice) -> list[int]:
    """The indices in `known` of the chosen channels, in the order asked for. None means all."""
    if chosen is None:
        return list(range(len(known)))
    wanted = [chosen] if isinstance(chosen, str | Integral) else chosen
    indices = []
    for channel in wanted:
        levels = channels_named(known, channel) if isinstance(channel, str) else []
        indices += [known.index(level) for level in levels] or [_channel_index(known, channel)]
    if isinstance(chosen, set | frozenset):  # Its own order differs from one process to the next.
        indices.sort()
    if not indices:
        raise WxError("The list of channels is empty. Name at least one, or leave it out for all.")
    for index in indices:
        if indices.count(index) > 1:
            raise WxError(f"Channel {known[index]!r} is chosen twice. List each channel once.")
    return indices


def single_channel_index(known: Sequence[str], channel: str | int) -> int:
    """The index of one channel, where a variable with several levels would be ambiguous."""
    first, *others = channel_indices(known, [channel])
    if others:
        raise WxError(f"{channel!r} has several levels. Name one, such as {known[first]!r}.")
    return first


def _channel_index(known: Sequence[str], channel: object) -> int:
    if isinstance(channel, Integral) and not isinstance(channel, bool):
        if not 0 <= int(channel) < len(known):
            raise WxError(f"There is no channel {channel}: indices run from 0 to {len(known) - 1}.")
        return int(channel)
    if channel not in known:
        raise WxError(f"There is no channel {channel!r}. {suggestion(channel, known)}")
    return known.index(channel)
