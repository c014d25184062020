"""What every format must offer."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, model_validator

from wx_catalog.times import GREGORIAN

Degrees = Annotated[Any, PlainValidator(lambda given: np.asarray(given, "f8"))]


class _Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Untimed(_Description):
    """Steps from 1 January with no timestamps. Their spacing may only show in other years."""

    year: int
    count: int
    step_hours: float | None


def _as_times(given: Any) -> Any:
    if given is None or isinstance(given, Untimed | dict):
        return Untimed(**given) if isinstance(given, dict) else given
    times = np.asarray(given)
    if times.ndim != 1 or (times.size and times.dtype.kind not in "iuM"):
        raise ValueError("must be a list of whole seconds since 1970, or of datetime64")
    return (times.astype("M8[s]") if times.dtype.kind == "M" else times).astype(
        np.int64, copy=False
    )


def _plainly(times: Any) -> Any:
    return times.tolist() if isinstance(times, np.ndarray) else times


Times = Annotated[Any, PlainValidator(_as_times), PlainSerializer(_plainly)]


class Piece(_Description):
    """An array (time, channel, lat, lon) in one file, with its axes as the file orders them."""

    name: str
    channels: list[str]
    units: list[str]  # Empty text where the file does not say.
    times: Times  # Seconds since 1970, or datetime64. None if static.
    lat: Degrees  # Each one axis, or both (y, x).
    lon: Degrees
    calendar: str = GREGORIAN
    address: Any = None  # What `read` gets in place of the name: anything that JSON can hold.
    steps: list[int] | None = None  # What `read` calls each time, if not 0, 1, 2 and so on.
    levels: list[float] | None = None  # Of each channel, where the piece is one variable.
    chunks: tuple[int, int, int, int] | None = None  # What the file can only read whole.
    compressed: bool = False
    precision: float = 0.0  # The distance between two packed values.
    preliminary: list[bool] | None = None  # For each time.
    # For sums over time: when each began; or that they follow each other, that the file does not
    # say, or that they do not end at their times.
    sums_from: list[int] | Literal["last step", "unknown", "misplaced"] | None = None
    kind: str = ""  # What tells it from others of its name, such as GRIB's type of level.

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not self.channels or len(self.units) != len(self.channels):
            raise ValueError("it needs some `channels`, and one of `units` for each")
        return self

    def plain(self) -> dict[str, Any]:
        """All but the coordinates, as JSON can hold it."""
        return self.model_dump(mode="json", exclude={"lat", "lon"}, exclude_defaults=True)


class Contents(_Description):
    pieces: list[Piece]
    refused: dict[str, str] = {}  # Variables that wx cannot take, each with the cause and the cure.
    need_a_setting: list[str] = []  # Those of `refused` whose cure is a setting in wx.yaml.
    notes: list[str] = []  # What was assumed or left out, for the user to see.
    format: str = "your reader's"

    def noting(self, notes: list[str]) -> "Contents":
        return self.model_copy(update={"notes": self.notes + notes})


class Box(NamedTuple):
    """A part of a piece, in the file's own order. `steps` may have a stride."""

    steps: slice
    channels: Sequence[int]
    rows: slice = slice(None)
    columns: slice = slice(None)


class Source(Protocol):
    """One open file. Errors leave out its name, which wx adds."""

    def describe(self) -> Contents: ...

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, channel, lat, lon) with physical values, and NaN where missing."""


def level_names(variable: str, levels: Sequence[float] | None) -> list[str]:
    return [variable] if levels is None else [f"{variable}_{level:g}" for level in levels]


def chunk_runs(indices: Any, together: int) -> Iterator[tuple[slice, Any, Any]]:
    """Slices that cover the indices and decode each chunk once: each with the places among
    `indices` that it fills, and its own entry for each."""
    places = np.argsort(indices, kind="stable")
    wanted = np.asarray(indices)[places]
    breaks = np.flatnonzero((np.diff(wanted) > 1) & (np.diff(wanted // together) > 0)) + 1
    for own, at in zip(np.split(wanted, breaks), np.split(places, breaks), strict=True):
        yield slice(int(own[0]), int(own[-1]) + 1), at, own - own[0]
