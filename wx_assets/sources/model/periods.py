"""What a piece says of the periods that its values cover, however its format states them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from wx_assets.sources.model.protocol import Piece
from wx_catalog.times import DAY

ABOUT_A_MONTH = 27 * DAY  # At least. Bounds may run from a February's first day to its last.


class PieceWithSums(Piece):
    """A piece in which only some channels are sums, as in a wx dataset.

    That has no bearing on the values that are read, so it stays out of all hashes.
    """

    sum_channels: list[str] = Field(exclude=True)
    sum_seconds: int = Field(exclude=True)  # Each is a sum over so long before its time.


class Periods(NamedTuple):
    """The start and the end of the period that each value covers, in seconds since 1970."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The seconds in each period."""
        return self.ends - self.starts


def stated_method(piece: Piece, channel: int) -> str | None:
    """A channel's statistic over time, such as "sum" or "mean", or None if its file names none."""
    if isinstance(piece, PieceWithSums):
        return "sum" if piece.channels[channel] in piece.sum_channels else None
    if piece.sums_from is not None:
        return "sum"
    return piece.periods.method if piece.periods else None


def stated_periods(piece: Piece, channel: int) -> Periods | None:
    """The period of each of a channel's values, before `shift_hours`, if its file states them."""
    if isinstance(piece, PieceWithSums) and stated_method(piece, channel):
        return Periods(piece.times - piece.sum_seconds, piece.times)
    if isinstance(piece.sums_from, list):
        return Periods(np.array(piece.sums_from, np.int64), piece.times)
    if piece.periods is None:
        return None
    starts, ends = piece.periods.starts, piece.periods.ends
    if not any(starts) and not any(ends):  # Only the method is known.
        return None
    return Periods(np.array(starts, np.int64), np.array(ends, np.int64))
