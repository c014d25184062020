"""What each file holds, with real times and the store's orientation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from wx_assets.build.fingerprints import SourceFile
from wx_assets.build.workers import run_all
from wx_assets.catalog.cache import Cache
from wx_assets.sources.formats import open_source
from wx_assets.sources.orientation import Orientation
from wx_assets.sources.protocol import Contents, Piece, Untimed
from wx_assets.sources.years import shared_step, year_times
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.times import TimeAxis
from wx_training.errors import WxError, listing

DECODING = 1  # Raise this when the same bytes would be described or decoded differently.


@dataclass(frozen=True, eq=False)
class Supply:
    """One piece of one file."""

    file: SourceFile
    piece: str
    channels: list[str]
    units: list[str]
    times: TimeAxis
    orientation: Orientation


@dataclass(frozen=True)
class Survey:
    supplies: list[Supply]  # By time and then by content, so that no file's name matters.
    static: list[Supply]
    refused: list[tuple[str, str, str]]  # File, variable and cause.
    notes: list[str]


def survey(folder: DatasetFolder, files: Sequence[SourceFile]) -> Survey:
    descriptions = Cache(folder, "contents")
    described = run_all(lambda file: (file, _describe(descriptions, file)), files)
    pieces = [(file, piece) for file, contents in described for piece in contents.pieces]
    step = shared_step([(f.label, p.times) for f, p in pieces if isinstance(p.times, Untimed)])
    orient = cache(Orientation.of)
    by_file, static, refused = [], [], []
    notes: dict[str, list[str]] = {}
    for file, contents in described:
        refused += [(file.label, name, cause) for name, cause in contents.refused.items()]
        for note in contents.notes:
            notes.setdefault(note, []).append(file.label)
        supplies = []
        for piece in contents.pieces:
            times = _times(file, piece, step)
            try:
                turned = orient(tuple(piece.lat), tuple(piece.lon))
            except WxError as error:
                refused.append((file.label, piece.name, str(error)))
                continue
            supply = Supply(file, piece.name, piece.channels, piece.units, times, turned)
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


def _describe(descriptions: Cache, file: SourceFile) -> Contents:
    key = [DECODING, file.key]
    if stored := descriptions.get(key):
        return Contents.model_validate_json(stored)
    with open_source(file.path, file.label, file.options) as source:
        contents = source.describe()
    file.check_unchanged()
    descriptions.put(key, contents.model_dump_json().encode())
    return contents


def _times(file: SourceFile, piece: Piece, step: int | None) -> TimeAxis:
    if isinstance(piece.times, Untimed):
        return TimeAxis(year_times(file.label, piece.times, step, file.options.short_leap_year))
    return TimeAxis(np.array(piece.times or [], np.int64), piece.calendar)
