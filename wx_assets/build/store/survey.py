"""What each file holds, with real times and the store's orientation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as memoized
from typing import Any

import numpy as np

from wx_assets.build.fingerprints import SourceFile
from wx_assets.build.revisions import DECODING
from wx_assets.build.workers import Load, Workers
from wx_assets.catalog.cache import Cache, Ledger
from wx_assets.sources.orientation import Orientation
from wx_assets.sources.protocol import Contents, Piece, Untimed
from wx_assets.sources.years import shared_step, year_times
from wx_training.artifacts.manifest import digest
from wx_training.artifacts.times import TimeAxis
from wx_training.errors import WxError, listing

_MANY_FILES = 300


@dataclass(frozen=True, eq=False)
class Supply:
    """One piece of one file."""

    file: SourceFile
    piece: str
    channels: list[str]
    units: list[str]
    times: TimeAxis
    orientation: Orientation
    chunks: tuple[int, int, int, int] | None
    compressed: bool

    @property
    def key(self) -> str:
        """All that decides its values, though not its times: those may come from a file's name."""
        return f"{self.file.hash} {self.file.reading} {self.piece}"


@dataclass(frozen=True)
class Survey:
    supplies: list[Supply]  # By time and then by content, so that no file's name matters.
    static: list[Supply]
    refused: list[tuple[str, str, str]]  # File, variable and cause.
    notes: list[str]


def survey(cache: Cache, files: Sequence[SourceFile], workers: Workers) -> Survey:
    described, grids = _describe_all(cache, files, workers)
    pieces = [(file, piece) for file, contents, _ in described for piece in contents.pieces]
    step = shared_step([(f.label, p.times) for f, p in pieces if isinstance(p.times, Untimed)])
    orient = memoized(lambda name: Orientation.of(*grids[name]))
    by_file, static, refused = [], [], []
    notes: dict[str, list[str]] = {}
    for file, contents, grid_names in described:
        refused += [(file.label, name, cause) for name, cause in contents.refused.items()]
        for note in contents.notes:
            notes.setdefault(note, []).append(file.label)
        supplies = []
        for piece, grid_name in zip(contents.pieces, grid_names, strict=True):
            times = _times(file, piece, step)
            try:
                turned = orient(grid_name)
            except WxError as error:
                refused.append((file.label, piece.name, str(error)))
                continue
            facts = piece.channels, piece.units, times, turned, piece.chunks, piece.compressed
            supply = Supply(file, piece.name, *facts)
            if piece.times is None:
                static.append(supply)
            elif len(times):
                supplies.append(supply)
        if supplies:
            by_file.append(supplies)
    by_file.sort(key=lambda each: (each[0].times.seconds.min(), [s.channels for s in each]))
    return Survey(
        [supply for supplies in by_file for supply in supplies],
        static,
        refused,
        [f"{listing(labels, 3)}: {note}." for note, labels in notes.items()],
    )


def _describe_all(
    cache: Cache, files: Sequence[SourceFile], workers: Workers
) -> tuple[list[tuple[SourceFile, Contents, list[str]]], dict[str, Any]]:
    """Thousands of files share a grid, so each piece's coordinates are kept apart, by name."""
    # A yearly file's name gives its year.
    keys = {file.label: f"{file.hash} {file.reading} {file.path.name}" for file in files}
    with Ledger(cache, ["contents", DECODING]) as ledger:
        fresh = [file for file in files if ledger.get(keys[file.label]) is None]
        load = Load("Reading headers", serial=len(fresh) >= _MANY_FILES)
        for file, contents in workers.run(_describe, fresh, load):
            plain, names = contents.model_dump(mode="json"), []
            for piece in plain["pieces"]:
                names.append(digest(grid := [piece["lat"], piece["lon"]]))
                ledger.put(names[-1], grid)
                piece.update(lat=[], lon=[])
            ledger.put(keys[file.label], [plain, names])
        entries = [ledger.get(keys[file.label]) for file in files]
        grids = {name: ledger.get(name) for _, names in entries for name in names}
        ledger.keep_only([*keys.values(), *grids])
    pairs = zip(files, entries, strict=True)
    return [(file, Contents.model_validate(plain), names) for file, (plain, names) in pairs], grids


def _describe(file: SourceFile) -> Contents:
    with file.opened() as source:
        return source.describe()


def _times(file: SourceFile, piece: Piece, step: int | None) -> TimeAxis:
    if isinstance(piece.times, Untimed):
        return TimeAxis(year_times(file.label, piece.times, step, file.options.short_leap_year))
    return TimeAxis(np.array(piece.times or [], np.int64), piece.calendar)
