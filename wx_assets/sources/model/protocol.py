"""The `Source` protocol, which the reader of every file format implements.

A reader describes its file as `Contents`, a list of gridded arrays that are called `Piece`s, and
reads any `Box` of a piece on request. It keeps to the file's own order of times, rows and columns:
choosing, turning and joining pieces is done later, in the same way for every format.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, model_validator

from wx_catalog.times import GREGORIAN


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Untimed(_FrozenModel):
    """The times of a yearly file that has no time coordinate: `count` steps from 1 January.

    `step_hours` is None if the file does not say. The files of other years may then show it.
    """

    year: int
    count: int
    step_hours: float | None


def _as_degrees(value: Any) -> NDArray[np.float64]:
    return np.asarray(value, np.float64)


def _as_optional_floats(value: Any) -> NDArray[np.float64] | None:
    return None if value is None else np.asarray(value, np.float64)


def _as_times(value: Any) -> NDArray[np.int64] | Untimed | None:
    if value is None or isinstance(value, Untimed):
        return value
    if isinstance(value, dict):
        return Untimed(**value)
    times = np.asarray(value)
    if times.ndim != 1 or (times.size and times.dtype.kind not in "iuM"):
        raise ValueError("must be a list of whole seconds since 1970, or of datetime64")
    if times.dtype.kind == "M":
        times = times.astype("datetime64[s]")
    return times.astype(np.int64, copy=False)


def _times_for_json(times: Any) -> Any:
    return times.tolist() if isinstance(times, np.ndarray) else times


Degrees = Annotated[Any, PlainValidator(_as_degrees)]
OptionalFloats = Annotated[Any, PlainValidator(_as_optional_floats)]
Times = Annotated[Any, PlainValidator(_as_times), PlainSerializer(_times_for_json)]


class TimePeriods(_FrozenModel):
    """The period that each value of a statistic over time covers, such as a mean.

    Where a file gives the method and no bounds, the starts and ends are all zero.
    """

    method: str  # As CF's `cell_methods` spells it: "mean", "minimum", "maximum" and so on.
    starts: list[int]  # For each of a piece's times, in seconds since 1970.
    ends: list[int]


class ForecastSteps(_FrozenModel):
    """Which forecast each of a piece's times belongs to. See `ReadOptions.as_forecasts`."""

    starts: Times
    members: Times  # Places in `labels`.
    labels: list[str]  # Of the members. One empty text without an ensemble.


class Correction(NamedTuple):
    """A way in which an earlier release of wx misread a file."""

    file: str  # Its label.
    cause: str  # What is read differently, as in "values outside `valid_range` are missing".


class Points(_FrozenModel):
    """Says that a piece lies on a list of points, and what is known of their cells.

    The piece's `lat` and `lon` are then (point,), and its fields are read as one row.
    """

    areas: OptionalFloats = None  # (point,), in any unit.
    corners: OptionalFloats = None  # (point, corner, 2): latitude and longitude, in degrees.
    are_stations: bool = False


def _check_same_points(lat: Any, lon: Any, points: Points) -> None:
    if lat.ndim != 1 or lat.shape != lon.shape:
        raise ValueError("with `points`, `lat` and `lon` need one value for each point")
    areas, corners = points.areas, points.corners
    if areas is not None and (areas.shape != lat.shape or not (areas >= 0).all()):
        raise ValueError("`areas` needs one area for each point")
    if corners is not None and (corners.ndim != 3 or corners.shape[::2] != (len(lat), 2)):
        raise ValueError("`corners` needs the shape (point, corner, 2)")


class AlongGrid(_FrozenModel):
    """Says that a piece is one component of a vector, along the grid and not east or north."""

    axis: Literal["x", "y"]
    partner: str  # The `name` of the piece that has the other component, or empty text if unknown.
    # Which way x points in the piece's `lat` and `lon`: their axis, and whether its index rises.
    x_axis: Literal[0, 1] = 1
    x_rises: bool = True
    is_stated: bool = True  # If not, the file does not say, and only the name suggests a wind.


class Piece(_FrozenModel):
    """The description of one array (time, channel, lat, lon) in a file, such as a variable.

    Each axis is in the file's own order. A channel is one field: a variable at one level.
    """

    name: str
    channels: list[str]
    units: list[str]  # Of each channel. Empty text where the file does not say.
    times: Times  # Valid times, as seconds since 1970 or datetime64. None for a static field.
    lat: Degrees  # `lat` and `lon` are each one axis, or are both (y, x) or (point,).
    lon: Degrees
    points: Points | None = None
    along_grid: AlongGrid | None = None
    # The same by channel, where each is a variable of its own. A `partner` is then a channel.
    channels_along_grid: dict[str, AlongGrid] = {}
    calendar: str = GREGORIAN
    address: Any = None  # What `Source.read` gets in place of `name`: anything that JSON can hold.
    steps: list[int] | None = None  # The step to read for each time, if not 0, 1, 2 and so on.
    levels: list[float] | None = None  # Of each channel, where the piece is one variable.
    chunks: tuple[int, int, int, int] | None = None  # The blocks that the file can only read whole.
    compressed: bool = False
    decodes_unlocked: bool = False  # Whether several threads can decompress it at once.
    precision: float = 0.0  # The distance between two packed values, or 0 without packing.
    preliminary: list[bool] | None = None  # For each time, whether it may be revised, as in ERA5T.
    # For an accumulated field, the start of each accumulation in seconds since 1970. Or else
    # "last step": each starts at the time before; "unknown": the file does not say;
    # "misplaced": they do not end at their valid times.
    sums_from: list[int] | Literal["last step", "unknown", "misplaced"] | None = None
    kind: str = ""  # What tells it from other pieces of its name, such as GRIB's type of level.
    periods: TimePeriods | None = None  # For a statistic over time that is no accumulation.
    # The `cause` of each `Correction` that may apply to it. With any, its values are read again.
    corrections: list[str] = []
    forecasts: ForecastSteps | None = None

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not self.channels or len(self.units) != len(self.channels):
            raise ValueError("it needs some `channels`, and one of `units` for each")
        if self.points is not None:
            _check_same_points(self.lat, self.lon, self.points)
        return self

    def component(self, channel: int) -> AlongGrid | None:
        """How a channel lies along the grid. None for a scalar, and for east or north."""
        return self.along_grid or self.channels_along_grid.get(self.channels[channel])

    def plain(self) -> dict[str, Any]:
        """The fields as JSON can hold them, without the grid and those at their defaults."""
        return self.model_dump(mode="json", exclude={"lat", "lon", "points"}, exclude_defaults=True)


# Options that find nothing in a file, as "member", or entries of them, as "select.height". Each
# has the cause and the next step, in whole sentences.
Unmatched = dict[str, str]

NO_MEMBERS = "No variable has ensemble members. Remove it."


def unmatched_in_all(of_each_file: Iterable[Unmatched]) -> Unmatched:
    """The entries that find nothing in any of some files, each with its cause in the first.

    A file that has no use for an option has none for any of its entries.
    """
    all_unmatched = list(of_each_file)
    causes: Unmatched = {}
    for unmatched in all_unmatched:
        for entry, cause in unmatched.items():
            causes.setdefault(entry, cause)
    in_all = {}
    for entry, cause in causes.items():
        option, _, _ = entry.partition(".")
        if all(entry in unmatched or option in unmatched for unmatched in all_unmatched):
            in_all[entry] = cause
    return in_all


class Contents(_FrozenModel):
    """The description of one file: the pieces that it holds, and what wx cannot take from it."""

    pieces: list[Piece]
    refused: dict[str, str] = {}  # Variables that wx cannot take, each with why and what to do.
    need_a_setting: list[str] = []  # Those of `refused` that a setting in wx.yaml would settle.
    notes: list[str] = []  # What was assumed or left out, for the user to see.
    format: str = "your reader's"  # The format's name in messages.
    # No fingerprint hashes the rest, unlike the `notes` of a store.
    unmatched: Unmatched = {}
    without_grid: list[str] = []  # Variables that look like maps, but have no coordinates.
    # Pieces and refused variables that a dataset takes only if it names them, each with the cause.
    only_if_named: dict[str, str] = {}
    lacks_extra: bool = False  # Whether installing an extra would change this description.

    def noting(self, notes: list[str]) -> "Contents":
        """A copy with further notes."""
        return self.model_copy(update={"notes": self.notes + notes})

    def with_unmatched(self, unmatched: Unmatched) -> "Contents":
        """A copy with further options that find nothing in the file."""
        return self.model_copy(update={"unmatched": self.unmatched | unmatched})


class Box(NamedTuple):
    """The part of a piece to read, as indices in the file's own order. `steps` may be strided."""

    steps: slice
    channels: Sequence[int]
    rows: slice = slice(None)
    columns: slice = slice(None)


class Source(Protocol):
    """A reader of one open file. Its errors leave out the file's name, which wx adds."""

    def describe(self) -> Contents:
        """Say what the file holds, reading as few of its values as possible."""

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, channel, lat, lon) with physical values, and NaN where missing.

        `piece` is the `address` of one of the described pieces, or its name if it has none.
        """


@runtime_checkable
class PrefetchingSource(Source, Protocol):
    """A reader that knows which bytes of a remote file a read will need."""

    def prefetch(self, reads: Sequence[tuple[Any, Box]], most_bytes: int) -> None:
        """Fetch the bytes for these pieces and boxes, or about `most_bytes` for the first ones."""


def level_names(variable: str, levels: Sequence[float] | None) -> list[str]:
    """The names of a variable's channels: `z_500` and `z_850`, or just `t2m` without levels."""
    if levels is None:
        return [variable]
    return [f"{variable}_{level:g}" for level in levels]


class ChunkRun(NamedTuple):
    """One read along an axis, to be used as `out[positions] = array[span][offsets]`."""

    span: slice
    positions: NDArray[np.intp]
    offsets: NDArray[np.intp]


def chunk_runs(indices: Any, chunk_length: int) -> Iterator[ChunkRun]:
    """The reads that fetch `indices`, in any order, from an axis without decoding a chunk twice.

    Indices that are neighbours, or lie in the same chunk, are fetched by the same read.
    """
    order = np.argsort(indices, kind="stable")
    ascending = np.asarray(indices)[order]
    is_gap = np.diff(ascending) > 1
    is_new_chunk = np.diff(ascending // chunk_length) > 0
    breaks = np.flatnonzero(is_gap & is_new_chunk) + 1
    for run, positions in zip(np.split(ascending, breaks), np.split(order, breaks), strict=True):
        span = slice(int(run[0]), int(run[-1]) + 1)
        yield ChunkRun(span, positions, offsets=run - run[0])
