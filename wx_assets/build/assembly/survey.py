"""What each file holds, with real times, and under the names and on the grid of the dataset."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as memoized
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from wx_assets.build.assembly.supply import Supply
from wx_assets.build.fingerprints import SourceFile
from wx_assets.build.revisions import DECODING
from wx_assets.build.stage import Stage
from wx_assets.build.workers import Load
from wx_assets.catalog.cache import Ledger
from wx_assets.sources.choice import Names, in_period, shifted
from wx_assets.sources.formats.years import shared_step, year_times
from wx_assets.sources.protocol import Contents, Piece, Untimed
from wx_assets.sources.window import Window
from wx_training.artifacts.manifest import array_digest
from wx_training.artifacts.times import TimeAxis
from wx_training.errors import WxError, listing

_MANY_FILES = 300


class Refusal(NamedTuple):
    label: str
    names: list[str]  # The variable's, and those of its channels if they are known.
    cause: str


@dataclass(frozen=True)
class Survey:
    supplies: list[Supply]  # Ordered by content, so that no file's name matters.
    static: list[Supply]
    refused: list[Refusal]
    notes: list[str]
    formats: dict[str, str]  # Of each file.


def survey(stage: Stage, files: Sequence[SourceFile]) -> Survey:
    read = iter(_describe_all(stage, [file for file in files if not file.content.contents]))
    described = [(file, file.content.contents or next(read)) for file in files]
    pieces = [(file, piece) for file, contents in described for piece in contents.pieces]
    step = shared_step([(f.label, p.times) for f, p in pieces if isinstance(p.times, Untimed)])
    windows: dict[tuple[int, int], Window] = {}
    by_file, static, refused = [], list[Supply](), []
    notes: dict[str, dict[str, None]] = {}
    for file, contents in described:
        rename, supplies = stage.config.rename | (file.options.rename or {}), list[Supply]()
        refused += [Refusal(file.label, [rename.get(n, n)], c) for n, c in contents.refused.items()]
        for piece in contents.pieces:
            names, times = Names.of(piece, rename), _times(file, piece, step)
            try:
                if (window := windows.get(key := (id(piece.lat), id(piece.lon)))) is None:
                    window = windows[key] = Window.of(piece.lat, piece.lon, stage.config)
            except WxError as error:
                if piece.times is None:
                    note = f"left out the static field {piece.name!r}, because {error}"
                    notes.setdefault(note, {})[file.label] = None
                elif in_period(times, stage.config).any():
                    refused.append(
                        Refusal(file.label, [names.variable, *names.channels], str(error))
                    )
                continue
            steps = np.array(
                piece.steps or range(1 if piece.times is None else len(times)), np.intp
            )
            supply = Supply(file, piece, names, window, times, steps)
            (static if piece.times is None else supplies).append(supply)
        by_file += [supplies] * bool(supplies)
        for note in contents.notes:
            notes.setdefault(note, {})[file.label] = None
    by_file.sort(key=_order)
    return Survey(
        [supply for supplies in by_file for supply in supplies],
        static,
        refused,
        [f"{listing(labels, 3)}: {note}." for note, labels in notes.items()],
        {file.label: contents.format for file, contents in described},
    )


def _order(supplies: list[Supply]) -> tuple[Any, ...]:
    """Files of other variables by name, and those of the same ones by time."""
    channels = [supply.names.channels for supply in supplies]
    return min(map(min, channels)), supplies[0].times.seconds.min(initial=2**62), channels


def _describe_all(stage: Stage, files: Sequence[SourceFile]) -> list[Contents]:
    """Thousands of files share a grid, so each piece's coordinates are kept apart, by name."""
    # A yearly file's name gives its year.
    keys = {file.label: f"{file.hash} {file.reading} {PurePath(file.label).name}" for file in files}
    with Ledger(stage.cache, ["contents", DECODING]) as ledger:
        fresh = [file for file in files if ledger.get(keys[file.label]) is None]
        load = Load("Reading headers", serial=len(fresh) >= _MANY_FILES)
        for file, contents in stage.workers.run(_describe, fresh, load):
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


def _stored(pieces: list[Piece], ledger: Ledger) -> list[tuple[str, dict[str, Any]]]:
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
