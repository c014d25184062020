"""The setting `source`: where a dataset's files are, and what they do not say themselves."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from wx_assets.config.dates import Period
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.base import Settings
from wx_catalog.storage.address import public_settings

# These are applied after a file is read, or may come from the dataset and not from its source.
_OPTIONS_OF_EVERY_FORMAT = {"rename", "units", "preliminary", "shift_hours", "member"}


def _as_text(value: Any) -> Any:
    """YAML takes a name such as 850 for a number."""
    return str(value) if type(value) is int else value


def _as_date(value: Any) -> str:
    date = str(value)
    Period.parse(date)  # Only to refuse what is no date.
    return date


def _expecting(forms: str) -> WrapValidator:
    """One message for a value with several forms, where pydantic gives one for each type."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"expected {forms}, not {public_settings(value)!r:.60}") from None

    return WrapValidator(validate)


Name = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]


class Axes(Settings):
    """The option `axes`: the file's name for each axis that wx cannot recognize by itself."""

    time: str | None = None
    level: str | None = None
    channel: str | None = None
    member: str | None = None
    lead: str | None = None
    lat: str | None = None
    lon: str | None = None


class EvenAxis(Settings):
    """Evenly spaced latitudes or longitudes, in degrees."""

    first: float
    step: float


Degrees = Annotated[
    list[float] | EvenAxis, _expecting("a list of degrees, or as in {first: 90, step: -0.25}")
]
Member = Annotated[int | str, _expecting("one member's number or name")]
AxisValue = Annotated[int | float | str, _expecting("one number or name")]


class ReadOptions(Settings):
    """How to read the files of one source. Each option overrules the file and its `data.json`.

    Attributes:
        channel_names: A name for each entry of a channel axis.
        h5_path: The array that holds the values in yearly HDF5 files. By default "fields".
        group: The one NetCDF or Zarr group to read. By default all.
        axes: The file's name for any of the axes `time`, `level`, `channel`, `member`, `lead`,
            `lat` and `lon`. Zarr's unnamed axes are `dim_0`, `dim_1` and so on.
        lat: The latitudes: a list of degrees, or a mapping with `first` and `step`.
        lon: The longitudes, likewise.
        grid: A NetCDF file with the coordinates that the data files lack, as for ICON or MPAS.
        time_units: The units of the time axis, such as `hours since 1996-01-05`.
        start: The first time of a file that has no times. It needs `step_hours`.
        step_hours: The time step of a file that has no times. By default it follows from the length
            of whole years.
        shift_hours: Hours to add to every time, as for means that are stamped at their middle.
        short_leap_year: Which day a leap year of 365 days lacks: `no_feb_29` or `no_dec_31`.
            Without it, such a year is refused.
        time_stamp: Where each time lies in the period that it stands for: `start`, `middle` or
            `end`. By default the time bounds say. With `step`, means and extremes are then
            combined.
        fill_value: One more value that means missing.
        valid_range: Whether a file's valid range is in `stored` or `physical` units, or `ignore`.
            By default the type of its numbers decides.
        zarr_fill: Whether Zarr's fill value is a real `value`, or means `missing`. Without it, a
            case of doubt is refused.
        member: The ensemble member to take, by default the dataset's. Files of other members are
            left out.
        lead_hours: The one lead time to take from forecasts. By default all.
        select: The entry to take of any other axis, by its coordinate, or by its index if the axis
            has no coordinates.
        rename: New names, as under the dataset's `rename`, for this source alone.
        units: The true units, by variable or channel. This corrects the label and converts nothing.
        preliminary: Whether this source gives way where another has the same times. By default
            ERA5's `expver` decides.
        reader: A reader of your own, as `module:name`. By default a file's content decides.
    """

    channel_names: list[Name] | None = None
    h5_path: str | None = None
    group: str | None = None
    axes: Axes | None = None
    lat: Degrees | None = None
    lon: Degrees | None = None
    grid: str | None = Field(default=None, min_length=1)
    time_units: str | None = Field(default=None, pattern=" since ")
    start: Annotated[str, BeforeValidator(_as_date)] | None = None
    step_hours: float | None = Field(default=None, ge=1 / 3600)
    shift_hours: float | None = Field(default=None, ge=-1e6, le=1e6)
    short_leap_year: Literal["no_feb_29", "no_dec_31"] | None = None
    time_stamp: Literal["start", "middle", "end"] | None = None
    fill_value: float | None = None
    valid_range: Literal["stored", "physical", "ignore"] | None = None
    zarr_fill: Literal["missing", "value"] | None = None
    member: Member | None = None
    lead_hours: float | None = None
    select: dict[str, AxisValue] | None = None
    rename: dict[Name, Name] | None = None
    units: dict[Name, Name] | None = None
    preliminary: bool | None = None
    reader: str | None = None
    _grid_file: Any = PrivateAttr(default=None)
    # Whether to describe all members, and say of each time when its forecast starts. No build does.
    as_forecasts: ClassVar[bool] = False

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if self.start is not None and self.step_hours is None:
            raise ValueError("`start` needs `step_hours` beside it")
        return self

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.grid is not None and (self.lat, self.lon) != (None, None):
            raise ValueError("`grid` gives the coordinates, so remove `lat` and `lon`")
        return self

    @property
    def grid_file(self) -> Any:
        """The `GridFile` that `grid` names, once the search for the source's files has found it."""
        return self._grid_file

    def with_grid_file(self, grid_file: Any) -> Self:
        """A copy that knows its grid file."""
        options = self.model_copy()
        options._grid_file = grid_file
        return options

    def identity(self) -> dict[str, Any]:
        """What a file's fingerprint hashes of these options: only those that are set.

        A grid file counts by its content, and not by its name.
        """
        if self._grid_file is None:
            return self.non_defaults()
        return self.non_defaults() | {"grid": self._grid_file.hash}

    def degrees(self, axis: str, length: int) -> NDArray[np.float64] | None:
        """The `length` coordinates that the option "lat" or "lon" gives, if it is set."""
        option = getattr(self, axis)
        if option is None:
            return None
        if isinstance(option, EvenAxis):
            return option.first + option.step * np.arange(length)
        if len(option) != length:
            raise WxError(
                f"it has {length} points along {axis}, but {len(option)} are given. "
                f"Correct `{axis}` on its source, or in data.json"
            )
        return np.array(option, np.float64)

    def counted_times(self, count: int) -> NDArray[np.int64]:
        """The first `count` times from `start` on, `step_hours` apart, in seconds since 1970."""
        year, month, day, hour, minute, second = Period.parse(str(self.start)).start
        try:
            midnight = np.datetime64(f"{year:04}-{month:02}-{day:02}", "s").astype(np.int64)
        except ValueError:
            raise WxError(
                f"`start: {self.start}` is no day of the standard calendar. Correct it"
            ) from None
        start = midnight + 3600 * hour + 60 * minute + second
        step_seconds = round(3600 * (self.step_hours or 0))
        return start + step_seconds * np.arange(count, dtype=np.int64)

    def unmatched(self, used: Collection[str], kind: str) -> dict[str, str]:
        """The options that are set besides those `used` by the format `kind`, with that cause."""
        ignored = self.non_defaults().keys() - _OPTIONS_OF_EVERY_FORMAT - set(used)
        return dict.fromkeys(sorted(ignored), f"{kind} has no use for it. Remove it.")

    def unused(self, used: Collection[str], kind: str) -> list[str]:
        """The same as a note, for a store, whose fingerprints hash its notes."""
        ignored = self.unmatched(used, kind)
        if not ignored:
            return []
        return [f"{kind} has no use for {listing(sorted(ignored))}, which its source sets"]


class SourceConfig(ReadOptions):
    """One entry of `source`: a folder, file, glob or URL, with the options to read it.

    Attributes:
        path: A folder, file, pattern or URL.
        anonymous: Whether to read S3 or Google Cloud Storage without looking for credentials.
        dataset: If `path` is a wx catalog, the dataset to take. By default its only one.
        version: That dataset's version or tag. By default the latest.
    """

    path: str = Field(min_length=1)
    anonymous: bool = False
    dataset: Name | None = None
    version: Name | None = None

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        for name, value in super().__repr_args__():
            yield name, public_settings(value)

    def options(self, member: Any = None) -> ReadOptions:
        """The read options alone. `member` is the dataset's, for a source that sets none."""
        options = self.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)
        options.setdefault("member", member)
        return ReadOptions(**options)


def _as_sources(value: Any) -> list[Any]:
    """One entry is short for a list of one, and a path for a mapping with `path`."""
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str | int | dict) for entry in entries):
        raise ValueError(
            "expected a folder, a file, a glob, a URL, a mapping with `path`, or a list"
        )
    return [entry if isinstance(entry, dict) else {"path": str(entry)} for entry in entries]


Sources = Annotated[list[SourceConfig], BeforeValidator(_as_sources), Field(min_length=1)]
