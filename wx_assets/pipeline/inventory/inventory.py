"""The inventory of a dataset's sources: what each file holds, in the dataset's own terms.

A file's header gives its pieces as the file has them. Here each becomes a `SourceSlice`, with
valid times, the names after `rename`, and the grid after `region` and `coarsen`. No values are
read. `assembly` then decides which of the slices go where in the store.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wx_assets.config.selection import Selection
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inventory.descriptions import describe_files
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.inventory.unmatched_options import DescribedFile, unmatched_option_warnings
from wx_assets.sources.formats.years import implied_step, year_times
from wx_assets.sources.model.found import needs_setting
from wx_assets.sources.model.protocol import Contents, Piece, Untimed
from wx_assets.sources.model.selection import ChannelNames, in_period, shifted
from wx_assets.sources.model.spatial_subset import SpatialSubset
from wx_assets.sources.model.unnamed import without_unnamed
from wx_catalog.errors import WxError, listing
from wx_catalog.times import TimeAxis

_AFTER_ALL_TIMES = 2**62


class Refusal(NamedTuple):
    """A variable of one file that wx cannot take. It stops a build only if it is selected."""

    label: str  # Of the file.
    names: list[str]  # The variable's, and those of its channels if they are known.
    cause: str
    needs_setting: bool  # Whether the cause names a setting that settles it.

    @property
    def variable(self) -> str:
        """The variable's name in the dataset."""
        return self.names[0]


@dataclass(frozen=True)
class SourceInventory:
    """All that the source files of a dataset hold."""

    source_slices: list[SourceSlice]  # Ordered by content, so that no file's name matters.
    static: list[SourceSlice]  # Those without a time axis.
    refused: list[Refusal]
    notes: list[str]  # What was assumed or left out, for the user to see.
    formats: dict[str, str]  # By the label of each file.
    static_needs_setting: bool = False  # Whether a setting would admit a left-out static field.
    unmatched: list[str] = field(default_factory=list)  # Warnings of options without an effect.
    without_grid: dict[str, str] = field(default_factory=dict)  # Such variables, each with a file.
    without_fields: set[str] = field(default_factory=set)  # Files that a note says are left out.


def take_inventory(
    context: BuildContext, files: Sequence[SourceFile], selection: Selection
) -> SourceInventory:
    """List what the files hold, from their headers."""
    described = list(map(DescribedFile, files, describe_files(context, files)))
    untimed = []
    for file, contents in described:
        for piece in contents.pieces:
            if isinstance(piece.times, Untimed):
                untimed.append((file.label, piece.times))
    builder = _InventoryBuilder(selection, implied_step(untimed))
    for file, contents in described:
        builder.add_file(file, contents)
    return builder.inventory(unmatched_option_warnings(described, selection))


class _InventoryBuilder:
    """Gathers an inventory file by file. `yearly_step` is for files without times, in seconds."""

    def __init__(self, selection: Selection, yearly_step: int | None) -> None:
        self._selection = selection
        self._yearly_step = yearly_step
        self._subsets: dict[tuple[int, int], SpatialSubset] = {}  # By the ids of lat and lon.
        self._slices_by_file: list[list[SourceSlice]] = []
        self._static: list[SourceSlice] = []
        self._static_needs_setting = False
        self._refused: list[Refusal] = []
        self._labels_by_note: dict[str, list[str]] = {}
        self._formats: dict[str, str] = {}
        self._without_grid: dict[str, str] = {}
        self._without_fields: set[str] = set()

    def add_file(self, file: SourceFile, contents: Contents) -> None:
        rename = self._selection.rename | (file.options.rename or {})
        contents = without_unnamed(contents, self._selection, rename)
        for variable, cause in contents.refused.items():
            names = [rename.get(variable, variable)]
            is_settable = variable in contents.need_a_setting
            self._refused.append(Refusal(file.label, names, cause, is_settable))
        timed_slices = []
        for piece in contents.pieces:
            source_slice = self._slice_of(file, piece, ChannelNames.of(piece, rename))
            if source_slice is None:
                continue
            if piece.times is None:
                self._static.append(source_slice)
            else:
                timed_slices.append(source_slice)
        if timed_slices:
            self._slices_by_file.append(timed_slices)
        for note in contents.notes:
            self._add_note(file, note)
        self._formats[file.label] = contents.format
        for variable in contents.without_grid:
            self._without_grid.setdefault(rename.get(variable, variable), file.label)
        if contents.notes and not contents.pieces:
            self._without_fields.add(file.label)

    def inventory(self, unmatched: list[str]) -> SourceInventory:
        source_slices = []
        for slices_of_file in sorted(self._slices_by_file, key=_content_order):
            source_slices += slices_of_file
        notes = []
        for note, labels in self._labels_by_note.items():
            notes.append(f"{listing(dict.fromkeys(labels), 3)}: {note}.")
        return SourceInventory(
            source_slices=source_slices,
            static=self._static,
            refused=self._refused,
            notes=notes,
            formats=self._formats,
            static_needs_setting=self._static_needs_setting,
            unmatched=unmatched,
            without_grid=self._without_grid,
            without_fields=self._without_fields,
        )

    def _slice_of(self, file: SourceFile, piece: Piece, names: ChannelNames) -> SourceSlice | None:
        """None if the piece's grid does not fit. That is noted or refused, where it matters."""
        times = self._valid_times(file, piece)
        try:
            subset = self._subset_of(piece)
        except WxError as error:
            if piece.times is None:
                self._add_note(file, f"left out the static field {piece.name!r}, because {error}")
                self._static_needs_setting |= needs_setting(error)
            elif in_period(times, self._selection).any():
                all_names = [names.variable, *names.channels]
                refusal = Refusal(file.label, all_names, str(error), needs_setting(error))
                self._refused.append(refusal)
            return None
        step_count = 1 if piece.times is None else len(times)
        steps = np.array(piece.steps or range(step_count), np.intp)
        return SourceSlice(file, piece, names, subset, times, steps)

    def _valid_times(self, file: SourceFile, piece: Piece) -> TimeAxis:
        seconds = [] if piece.times is None else piece.times
        if isinstance(seconds, Untimed):
            short_leap_year = file.options.short_leap_year
            seconds = year_times(file.label, seconds, self._yearly_step, short_leap_year)
        return TimeAxis(shifted(seconds, file.options), piece.calendar)

    def _subset_of(self, piece: Piece) -> SpatialSubset:
        grid_id = (id(piece.lat), id(piece.lon))
        if grid_id not in self._subsets:
            self._subsets[grid_id] = SpatialSubset.of(piece, self._selection)
        return self._subsets[grid_id]

    def _add_note(self, file: SourceFile, note: str) -> None:
        self._labels_by_note.setdefault(note, []).append(file.label)


def _content_order(slices_of_file: list[SourceSlice]) -> tuple[str, int, list[list[str]]]:
    """Sorts files of different variables by channel name, and those of the same ones by time."""
    channels = [source_slice.names.channels for source_slice in slices_of_file]
    first_channel = min(min(names) for names in channels)
    first_time = int(slices_of_file[0].times.seconds.min(initial=_AFTER_ALL_TIMES))
    return first_channel, first_time, channels
