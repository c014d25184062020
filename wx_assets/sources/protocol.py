"""What every file format must offer."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict


class _Description(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Untimed(_Description):
    """Steps from 1 January with no timestamps. Their spacing may only show in other years."""

    year: int
    count: int
    step_hours: float | None


class Piece(_Description):
    """An array (time, channel, lat, lon) in one file, with its axes as the file orders them."""

    name: str
    channels: list[str]
    units: list[str]  # Empty text where the file does not say.
    times: list[int] | Untimed | None  # Seconds since 1970 in `calendar`; None if static.
    calendar: str
    lat: list[float]
    lon: list[float]
    chunks: tuple[int, int, int, int] | None = None  # What the file can only read whole.
    compressed: bool = False


class Contents(_Description):
    pieces: list[Piece]
    refused: dict[str, str] = {}  # Variables that wx cannot take, each with the cause.
    notes: list[str] = []  # What was assumed or left out, for the user to see.


class Box(NamedTuple):
    """A part of a piece, in the file's own order."""

    steps: slice
    channels: Sequence[int]
    rows: slice = slice(None)
    columns: slice = slice(None)


class Source(Protocol):
    """One open file. Errors leave out its name, which `open_source` adds."""

    def describe(self) -> Contents: ...

    def read(self, piece: str, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, channel, lat, lon) with physical values, and NaN where missing."""

    def close(self) -> None: ...
