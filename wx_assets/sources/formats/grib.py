"""GRIB 1 and 2 as a `Source`, in which each variable on each level is a piece.

`grib_messages.py` finds the fields in a file, and `grib_decoding.py` decodes one. This module
gathers them into time series. No index is written beside the file.
"""

from collections import defaultdict
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.grib_decoding import (
    MISSING,
    GribField,
    GribGrid,
    GribVariable,
    names_its_level,
    open_message,
)
from wx_assets.sources.formats.grib_messages import find_fields, read_field
from wx_assets.sources.model.protocol import Box, Contents, Piece, level_names
from wx_catalog.errors import SettingNeededError, WxError, listing

_USED_OPTIONS = {"fill_value", "lead_hours", "member"}


class Grib:
    """An open GRIB file, as a `Source`."""

    def __init__(self, file: BinaryIO, options: ReadOptions) -> None:
        self._file = file
        self._options = options
        self._grids: dict[str, GribGrid | str] = {}  # By hash. A text says why one is refused.

    def describe(self) -> Contents:
        """Read the header of every message, and list each variable on each level as a piece."""
        fields_by_variable = self._scan()
        variables = list(fields_by_variable)
        pieces = []
        refused = {}
        need_a_setting = []
        notes = self._options.unused(_USED_OPTIONS, "GRIB")
        for variable, fields in fields_by_variable.items():
            name = _distinct_name(variable, variables)
            try:
                fields = self._selected_by("member", fields, notes)
                fields = self._selected_by("lead_hours", fields, notes)
                if fields:
                    pieces.append(self._piece(name, variable, fields))
            except WxError as error:
                refused[name] = str(error)
                if isinstance(error, SettingNeededError):
                    need_a_setting.append(name)
        return Contents(
            pieces=pieces,
            refused=refused,
            need_a_setting=need_a_setting,
            notes=notes,
            format="GRIB",
        )

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, 1, lat, lon), decoding one whole message for each time."""
        for byte_ranges, frame in zip(piece["fields"][box.steps], out, strict=True):
            with open_message(read_field(self._file, byte_ranges)) as message:
                values = message.values()
            if piece["swapped"]:
                values = values.T
            frame[0] = values[box.rows, box.columns]
        out[(out == MISSING) | (out == self._options.fill_value)] = np.nan

    def _scan(self) -> dict[GribVariable, list[GribField]]:
        fields_by_variable = defaultdict(list)
        for byte_ranges in find_fields(self._file):
            with open_message(read_field(self._file, byte_ranges)) as message:
                variable = message.variable()
                fields_by_variable[variable].append(message.field(byte_ranges))
                if variable.grid_hash not in self._grids:
                    self._grids[variable.grid_hash] = message.grid()
        return fields_by_variable

    def _selected_by(
        self, option: Literal["member", "lead_hours"], fields: list[GribField], notes: list[str]
    ) -> list[GribField]:
        """The fields of the ensemble member or lead time that is set. If none, adds to `notes`."""
        wanted = getattr(self._options, option)
        available = sorted({getattr(field, option) for field in fields} - {None})
        if option == "member" and wanted is None and len(available) > 1:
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

    def _piece(self, name: str, variable: GribVariable, fields: list[GribField]) -> Piece:
        grid = self._grids[variable.grid_hash]
        if isinstance(grid, str):
            raise WxError(grid)
        fields = _with_shortest_period(fields)
        fields.sort(key=lambda field: (field.valid_time, field.byte_ranges))
        levels = None if variable.level is None else [variable.level]
        preliminary = [field.preliminary for field in fields]
        byte_ranges = [field.byte_ranges for field in fields]
        return Piece(
            name=name,
            channels=level_names(name, levels),
            units=[variable.units],
            times=[field.valid_time for field in fields],
            lat=grid.lat,
            lon=grid.lon,
            address={"fields": byte_ranges, "swapped": grid.is_transposed},
            levels=levels,
            chunks=(1, 1, grid.lat.shape[0], grid.lon.shape[-1]),
            compressed=True,
            precision=max(field.precision for field in fields),
            preliminary=preliminary if any(preliminary) else None,
            sums_from=_period_starts(fields) if variable.step_type == "accum" else None,
            kind=_step_and_level_type(variable),
        )


def _distinct_name(variable: GribVariable, variables: list[GribVariable]) -> str:
    """The variable's name, with its level type or step type if the file has it with several."""
    level_types = set()
    step_types = set()
    for other in variables:
        if other.name == variable.name and other.level == variable.level:
            level_types.add(other.level_type)
            if other.level_type == variable.level_type:
                step_types.add(other.step_type)
    name = variable.name
    if len(level_types) > 1:
        name += f"_{variable.level_type}"
    if len(step_types) > 1 and variable.step_type != "instant":
        name += f"_{variable.step_type}"
    return name


def _step_and_level_type(variable: GribVariable) -> str:
    """What another file must share to continue this variable, or "" if the name says it all.

    t2m is t2m, whatever level type each edition gives it, but prate may be a mean or not.
    """
    if names_its_level(variable.name) or variable.name in ("msl", "tp"):
        return ""
    return f"{variable.step_type} at {variable.level_type}"


def _with_shortest_period(fields: list[GribField]) -> list[GribField]:
    """Of the fields of one valid time and lead time, those with the shortest accumulation period.

    GFS gives rain both since the forecast began and since its last six-hour mark.
    """
    latest_start: dict[tuple[int, float], float] = {}
    for field in fields:
        key = (field.valid_time, field.lead_hours)
        latest_start[key] = max(latest_start.get(key, -np.inf), field.period_start or 0)
    return [
        field
        for field in fields
        if (field.period_start or 0) == latest_start[field.valid_time, field.lead_hours]
    ]


def _period_starts(fields: list[GribField]) -> list[int] | Literal["unknown"]:
    """When the accumulation period of each field starts, if all messages say so."""
    starts = [field.period_start for field in fields if field.period_start is not None]
    all_are_empty = all(field.period_start == field.valid_time for field in fields)
    if len(starts) < len(fields) or all_are_empty:
        return "unknown"
    return starts
