"""What each file holds, with real times, and under the names and on the grid of the dataset."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as memoized
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from wx_assets.config.selection import Selection
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.revisions import DECODING
from wx_assets.pipeline.execution.workers import Workload
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.formats.years import shared_step, year_times
from wx_assets.sources.model.protocol import Contents, Piece, Untimed
from wx_assets.sources.model.selection import ChannelNames, in_period, shifted
from wx_assets.sources.model.spatial_subset import SpatialSubset
from wx_catalog.errors import SettingNeededError, WxError, listing
from wx_catalog.hashing import array_digest
from wx_catalog.reuse.cache import CachedMapping
from wx_catalog.times import TimeAxis

_MANY_FILES = 300


class Refusal(NamedTuple):
    label: str
    names: list[str]  # The variable's, and those of its channels if they are known.
    cause: str
    needs_setting: bool  # Whether the cause names a setting that settles it.


@dataclass(frozen=True)
class SourceInventory:
    source_slices: list[SourceSlice]  # Ordered by content, so that no file's name matters.
    static: list[SourceSlice]
    refused: list[Refusal]
    notes: list[str]
    formats: dict[str, str]  # Of each file.


def take_inventory(
    context: BuildContext, files: Sequence[SourceFile], selection: Selection
) -> SourceInventory:
    read = iter(_describe_all(context, [file for file in files if not file.content.contents]))
    described = [(file, file.content.contents or next(read)) for file in files]
    pieces = [(file, piece) for file, contents in described for piece in contents.pieces]
    step = shared_step([(f.label, p.times) for f, p in pieces if isinstance(p.times, Untimed)])
    windows: dict[tuple[int, int], SpatialSubset] = {}
    by_file, static, refused = [], list[SourceSlice](), []
    notes: dict[str, dict[str, None]] = {}
    for file, contents in described:
        rename, source_slices = (
            selection.rename | (file.options.rename or {}),
            list[SourceSlice](),
        )
        refused += [
            Refusal(file.label, [rename.get(n, n)], c, n in contents.need_a_setting)
            for n, c in contents.refused.items()
        ]
        for piece in contents.pieces:
            names, times = ChannelNames.of(piece, rename), _times(file, piece, step)
            try:
                if (subset := windows.get(key := (id(piece.lat), id(piece.lon)))) is None:
                    subset = windows[key] = SpatialSubset.of(piece.lat, piece.lon, selection)
            except WxError as error:
                if piece.times is None:
                    note = f"left out the static field {piece.name!r}, because {error}"
                    notes.setdefault(note, {})[file.label] = None
                elif in_period(times, selection).any():
                    refused.append(
                        Refusal(
                            file.label,
                            [names.variable, *names.channels],
                            str(error),
                            isinstance(error, SettingNeededError),
                        )
                    )
                continue
            steps = np.array(
                piece.steps or range(1 if piece.times is None else len(times)), np.intp
            )
            source_slice = SourceSlice(file, piece, names, subset, times, steps)
            (static if piece.times is None else source_slices).append(source_slice)
        by_file += [source_slices] * bool(source_slices)
        for note in contents.notes:
            notes.setdefault(note, {})[file.label] = None
    by_file.sort(key=_order)
    return SourceInventory(
        [source_slice for source_slices in by_file for source_slice in source_slices],
        static,
        refused,
        [f"{listing(labels, 3)}: {note}." for note, labels in notes.items()],
        {file.label: contents.format for file, contents in described},
    )


def _order(source_slices: list[SourceSlice]) -> tuple[Any, ...]:
    """Files of other variables by name, and those of the same ones by time."""
    channels = [source_slice.names.channels for source_slice in source_slices]
    return min(map(min, channels)), source_slices[0].times.seconds.min(initial=2**62), channels


def _describe_all(context: BuildContext, files: Sequence[SourceFile]) -> list[Contents]:
    """Thousands of files share a grid, so each piece's coordinates are kept apart, by name."""
    # A yearly file's name gives its year.
    keys = {file.label: f"{file.hash} {file.reading} {PurePath(file.label).name}" for file in files}
    with CachedMapping(context.cache, ["contents", DECODING]) as ledger:
        fresh = [file for file in files if ledger.get(keys[file.label]) is None]
        load = Workload("Reading headers", serial=len(fresh) >= _MANY_FILES)
        for file, contents in context.workers.run(_describe, fresh, load):
            plain = contents.model_dump(mode="json", exclude={"pieces"})
            ledger.put(keys[file.label], plain | {"pieces": _stored(contents.pieces, ledger)})
        entries = [ledger.get(keys[file.label]) for file in files]
        grids = {name for entry in entries for name, _ in entry["pieces"]}
        ledger.keep_only([*keys.values(), *grids])

    @memoized
    def grid(name: str) -> dict[str, Any]:
        stored = ledger.get(name).items()
        return {
            k: np.frombuffer(base64.b64decode(text)).reshape(shape) for k, (shape, text) in stored
        }

    return [
        Contents(
            **entry | {"pieces": [Piece(**own, **grid(name)) for name, own in entry["pieces"]]}
        )
        for entry in entries
    ]


def _stored(pieces: list[Piece], ledger: CachedMapping) -> list[tuple[str, dict[str, Any]]]:
    names: dict[tuple[int, int], str] = {}
    for piece in pieces:
        if (key := (id(piece.lat), id(piece.lon))) not in names:
            names[key] = name = array_digest(piece.lat, piece.lon)
            if ledger.get(name) is None:
                axes = {"lat": piece.lat, "lon": piece.lon}.items()
                ledger.put(
                    name, {k: [a.shape, base64.b64encode(a.tobytes()).decode()] for k, a in axes}
                )
    return [(names[id(piece.lat), id(piece.lon)], piece.plain()) for piece in pieces]


def _describe(file: SourceFile) -> Contents:
    with file.opened() as source:
        return source.describe()


def _times(file: SourceFile, piece: Piece, step: int | None) -> TimeAxis:
    seconds = [] if piece.times is None else piece.times
    if isinstance(seconds, Untimed):
        seconds = year_times(file.label, seconds, step, file.options.short_leap_year)
    return TimeAxis(shifted(seconds, file.options), piece.calendar)
