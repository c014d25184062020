"""GRIB 1 and 2 as a `Source`, in which each variable on each level is a piece.

`grib_messages.py` finds the fields in a file, and `grib_decoding.py` opens one. The other `grib_`
modules read its variable, its times and its grid. No index is written beside the file.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.grib_decoding import (
    IS_SAFE_FOR_THREADS,
    MISSING,
    GribMessage,
    open_message,
)
from wx_assets.sources.formats.grib_grids import GribGrid, read_grid
from wx_assets.sources.formats.grib_headers import prefetch_headers, read_outline
from wx_assets.sources.formats.grib_messages import (
    ByteRanges,
    definition_of,
    find_fields,
    read_field,
    without_product,
)
from wx_assets.sources.formats.grib_repeats import DatedHeader, dated_header, recall, remember
from wx_assets.sources.formats.grib_series import (
    GribField,
    Variant,
    grib_forecast_steps,
    read_series_field,
    read_variant,
    split_forecasts,
    split_series,
    stamps,
    sum_starts,
    time_periods,
)
from wx_assets.sources.formats.grib_times import follows_date
from wx_assets.sources.formats.grib_variables import (
    GribName,
    GribVariable,
    distinct_names,
    read_variable,
)
from wx_assets.sources.model.coordinates import GridKind, left_out_for_their_grid
from wx_assets.sources.model.protocol import NO_MEMBERS, AlongGrid, Box, Contents, Piece
from wx_assets.sources.model.vectors import partner_name
from wx_assets.sources.remote.remote_file import READ_AHEAD_BYTES, as_remote
from wx_assets.sources.remote.spans import leading
from wx_catalog.errors import SettingNeededError, WxError, listing
from wx_catalog.times import DAY

_USED_OPTIONS = {"fill_value", "grid", "lead_hours", "member"}


class Grib:
    """An open GRIB file, as a `Source`."""

    def __init__(self, file: BinaryIO, options: ReadOptions) -> None:
        self._file = file
        self._remote = as_remote(file)
        self._options = options
        self._grids: dict[str, GribGrid] = {}  # By hash.
        self._named: dict[bytes, tuple[GribVariable, Variant]] = {}  # Naming a parameter is slow.
        self._grid_refusals: dict[str, WxError] = {}
        self._refusals: dict[GribVariable, WxError] = {}

    def describe(self) -> Contents:
        """Read the header of every message, and list each variable on each level as a piece."""
        fields_by_variable = self._scan()
        notes: list[str] = []
        unmatched = self._options.unmatched(_USED_OPTIONS, "GRIB")
        if self._options.member is not None and not _has_members(fields_by_variable):
            unmatched["member"] = NO_MEMBERS
        series = self._series(fields_by_variable, notes)
        names = distinct_names([*fields_by_variable, *series])
        pieces = [self._piece(variable, fields, names) for variable, fields in series.items()]
        if self._options.shift_hours is None:
            notes += _notes_on_daily_statistics(pieces)
        kinds = self._kinds_in_grid_file(series, names)
        if self._options.grid is not None and not kinds:
            unmatched["grid"] = "No field is on an unstructured grid that fits it. Remove it."
        errors = {names[variable].variable: error for variable, error in self._refusals.items()}
        return Contents(
            pieces=pieces,
            refused={name: str(error) for name, error in errors.items()},
            need_a_setting=[
                name for name in errors if isinstance(errors[name], SettingNeededError)
            ],
            notes=list(dict.fromkeys(notes)),
            format="GRIB",
            unmatched=unmatched,
            only_if_named=left_out_for_their_grid(
                kinds, min(kinds.values(), default=GridKind.CELLS)
            ),
        )

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, 1, lat, lon), decoding one whole message for each time."""
        self.prefetch([(piece, box)], READ_AHEAD_BYTES)
        rows = None  # All messages of a piece are on one grid.
        for byte_ranges, frame in zip(piece["fields"][box.steps], out, strict=True):
            with open_message(without_product(read_field(self._file, byte_ranges))) as message:
                rows = rows or message.rows()
                values = message.values(rows)
            if piece["swapped"]:
                values = values.T
            frame[0] = values[box.rows, box.columns]
            if not frame.max() < MISSING:
                frame[frame == MISSING] = np.nan
        if self._options.fill_value is not None:
            out[out == self._options.fill_value] = np.nan

    def prefetch(self, reads: Sequence[tuple[Any, Box]], most_bytes: int) -> None:
        """Fetch the messages of these reads, if the file is remote."""
        if self._remote is None:
            return
        spans = []
        for piece, box in reads:
            for byte_ranges in piece["fields"][box.steps]:
                spans += [(offset, offset + length) for offset, length in byte_ranges]
        self._remote.prefetch(leading(spans, most_bytes))

    def _scan(self) -> dict[GribVariable, list[GribField]]:
        fields_by_variable: dict[GribVariable, list[GribField]] = defaultdict(list)
        if self._remote is not None:
            prefetch_headers(self._remote)
        read_message = read_field if self._remote is None else read_outline
        for byte_ranges in find_fields(self._file):
            content = read_message(self._file, byte_ranges)
            header = dated_header(content)
            repeated = recall(header, byte_ranges) if header else None
            variable, field = repeated or self._read_header(content, header, byte_ranges)
            fields = fields_by_variable[variable]
            if field is not None:
                fields.append(field)
            self._add_grid(variable.grid_hash, byte_ranges)
        return fields_by_variable

    def _read_header(
        self, content: bytes, header: DatedHeader | None, byte_ranges: ByteRanges
    ) -> tuple[GribVariable, GribField | None]:
        """Ask ecCodes what a message holds. Without a field, its variable has been refused."""
        definition = definition_of(content)
        with open_message(content) as message:
            if definition not in self._named:
                self._named[definition] = read_variable(message), read_variant(message)
            variable, variant = self._named[definition]
            try:
                _check_bitmap(message)
                field = read_series_field(message, variable, variant, byte_ranges)
            except WxError as error:
                self._refusals[variable] = error
                return variable, None
            if header and follows_date(message):
                remember(header, variable, field)
        return variable, field

    def _add_grid(self, grid_hash: str, byte_ranges: ByteRanges) -> None:
        """It takes a whole message, as ecCodes decodes the values to give their coordinates."""
        if grid_hash in self._grids or grid_hash in self._grid_refusals:
            return
        with open_message(read_field(self._file, byte_ranges)) as message:
            grid = read_grid(message, self._options.grid_file)
        if isinstance(grid, WxError):
            self._grid_refusals[grid_hash] = grid
        else:
            self._grids[grid_hash] = grid

    def _kinds_in_grid_file(
        self, variables: Iterable[GribVariable], names: dict[GribVariable, GribName]
    ) -> dict[str, GridKind]:
        """Whether each variable of an unstructured grid lies on its cells, vertices or edges."""
        kinds = {}
        for variable in variables:
            kind = self._grids[variable.grid_hash].kind_in_grid_file
            if kind is not None:
                kinds[names[variable].variable] = kind
        return kinds

    def _series(
        self, fields_by_variable: dict[GribVariable, list[GribField]], notes: list[str]
    ) -> dict[GribVariable, list[GribField]]:
        """The time series that the options select. A variable that cannot be taken is refused."""
        series: dict[GribVariable, list[GribField]] = {}
        for variable, fields in fields_by_variable.items():
            if variable in self._refusals:
                continue
            try:
                fields = self._selected_by("member", fields, notes)
                fields = self._selected_by("lead_hours", fields, notes)
                if fields and variable.grid_hash in self._grid_refusals:
                    raise self._grid_refusals[variable.grid_hash]
            except WxError as error:
                self._refusals[variable] = error
            else:
                split = split_forecasts if self._options.as_forecasts else split_series
                series.update(split(variable, fields))
        return series

    def _selected_by(
        self, option: Literal["member", "lead_hours"], fields: list[GribField], notes: list[str]
    ) -> list[GribField]:
        """The fields of the ensemble member or lead time that is set. If none, adds to `notes`."""
        wanted = getattr(self._options, option)
        available = sorted({getattr(field, option) for field in fields} - {None})
        takes_one = option == "member" and not self._options.as_forecasts
        if takes_one and wanted is None and len(available) > 1:
            raise SettingNeededError(
                f"it has {len(available)} members. Set `member: {available[0]}`, or another"
            )
        if wanted is None or not available:
            return fields
        if wanted not in available and len(available) > 1:
            raise WxError(
                f"`{option}` is {wanted}, which it lacks. Choose from {listing(available)}"
            )
        selected = [field for field in fields if getattr(field, option) == wanted]
        if not selected:
            notes.append(f"left out, as `{option}` is {wanted} and not {available[0]}")
        return selected

    def _piece(
        self, variable: GribVariable, fields: list[GribField], names: dict[GribVariable, GribName]
    ) -> Piece:
        name = names[variable]
        grid = self._grids[variable.grid_hash]
        periods = time_periods(variable, fields)
        times = stamps(fields, periods)
        preliminary = [field.preliminary for field in fields]
        byte_ranges = [field.byte_ranges for field in fields]
        return Piece(
            name=name.variable,
            channels=[name.channel],
            units=[variable.units],
            times=times,
            lat=grid.lat,
            lon=grid.lon,
            points=grid.points,
            along_grid=_along_grid(variable, grid, names),
            address={"fields": byte_ranges, "swapped": grid.is_transposed},
            levels=None if variable.level is None else [variable.level],
            chunks=(1, 1, *grid.shape),
            compressed=True,
            decodes_unlocked=IS_SAFE_FOR_THREADS,
            precision=max(field.precision for field in fields),
            preliminary=preliminary if any(preliminary) else None,
            sums_from=sum_starts(fields) if variable.method == "sum" else None,
            kind=variable.kind,
            periods=periods,
            corrections=grid.corrections + _corrections(name, variable, fields, times),
            forecasts=grib_forecast_steps(fields) if self._options.as_forecasts else None,
        )


def _along_grid(
    variable: GribVariable, grid: GribGrid, names: dict[GribVariable, GribName]
) -> AlongGrid | None:
    """How a variable lies along its grid, if it is the component of a vector that does."""
    component = variable.component
    if component is None:
        return None
    if grid.points is not None:  # Without rows, nothing shows where x points.
        return AlongGrid(axis=component, partner="")
    if grid.lat.ndim == 1:
        return None
    opposite = [
        names[other].variable for other in names if other.component not in (None, component)
    ]
    partner = partner_name(names[variable].variable, component, opposite)
    return AlongGrid(axis=component, partner=partner, x_axis=grid.x_axis, x_rises=grid.x_rises)


def _notes_on_daily_statistics(pieces: list[Piece]) -> list[str]:
    """A note for each daily mean or extreme that is dated a day after the day that it covers.

    It is not moved, as it cannot be told from a forecast's mean over the 24 hours before its lead.
    """
    notes = []
    for piece in pieces:
        if piece.periods is None or not len(piece.times):
            continue
        covers_day_before = np.array_equal(piece.periods.starts, piece.times - DAY)
        if covers_day_before and not (piece.times % DAY).any():
            notes.append(
                f"each {piece.name!r} is the {piece.periods.method} of the day before its date. "
                "Set `shift_hours` on its source: -24 dates it on its own day, and 0 leaves it"
            )
    return notes


def _has_members(fields_by_variable: dict[GribVariable, list[GribField]]) -> bool:
    return any(f.member is not None for fields in fields_by_variable.values() for f in fields)


def _check_bitmap(message: GribMessage) -> None:
    """Refuse a field that gives only the number of a bitmap, which its centre keeps elsewhere."""
    if message.edition == 1:
        is_elsewhere = message.get("tableReference", 0) != 0
    else:
        is_elsewhere = message.get("bitMapIndicator", 0) not in (0, 255)
    if is_elsewhere:
        raise WxError(
            "the bitmap of its missing points is not in the file. Ask its producer to include it"
        )


def _corrections(
    name: GribName, variable: GribVariable, fields: list[GribField], times: list[int]
) -> list[str]:
    causes = []
    if name.is_qualified:
        causes.append("messages that differ in their product definition are separate channels")
    if variable.is_level_corrected:
        causes.append("pressure levels keep their fractions of a hPa")
    if any(field.times.is_corrected for field in fields):
        causes.append("its valid times follow the calendar and its own units of time")
    if times != [field.times.valid for field in fields]:
        causes.append("a value over a month is dated in its own month")
    return causes
