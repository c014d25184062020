"""Choosing channels by name or by index. A channel is one field at one level, such as `z_500`."""

from collections.abc import Sequence
from numbers import Integral

from wx_catalog.errors import WxError, suggestion

ChannelChoice = Sequence[str | int] | str | None


def channel_indices(known: Sequence[str], chosen: ChannelChoice) -> list[int]:
    """The indices in `known` of the chosen channels, in the order asked for. None means all."""
    if chosen is None:
        return list(range(len(known)))
    wanted = [chosen] if isinstance(chosen, str | Integral) else chosen
    indices = [_channel_index(known, channel) for channel in wanted]
    if isinstance(chosen, set | frozenset):  # Its own order differs from one process to the next.
        indices.sort()
    if not indices:
        raise WxError("The list of channels is empty. Name at least one, or leave it out for all.")
    for index in indices:
        if indices.count(index) > 1:
            raise WxError(f"Channel {known[index]!r} is chosen twice. List each channel once.")
    return indices


def _channel_index(known: Sequence[str], channel: object) -> int:
    if isinstance(channel, Integral) and not isinstance(channel, bool):
        if not 0 <= int(channel) < len(known):
            raise WxError(f"There is no channel {channel}: indices run from 0 to {len(known) - 1}.")
        return int(channel)
    if channel not in known:
        raise WxError(f"There is no channel {channel!r}. {suggestion(channel, known)}")
    return known.index(channel)
