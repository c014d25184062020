"""Reading the headers of the source files, and caching them so that each is read once.

One cached mapping holds two kinds of entry: the `Contents` of each file without coordinates, and
each distinct grid under its digest. Thousands of files share a grid, which is so kept once.
"""

import base64
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.revisions import DECODING, DESCRIBING
from wx_assets.pipeline.execution.workers import Workload
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.sources.model.protocol import Contents, Piece, Points
from wx_catalog.hashing import array_digest
from wx_catalog.reuse.cache import CachedMapping

_FILES_WORTH_PROCESSES = 300

Coordinates = dict[str, Any]  # The fields of a `Piece` that describe its grid.


def describe_files(context: BuildContext, files: Sequence[SourceFile]) -> list[Contents]:
    """What each file holds. The blocks of a Zarr store were described when they were found."""
    undescribed = [file for file in files if not file.content.contents]
    from_headers = iter(_from_headers(context, undescribed))
    return [file.content.contents or next(from_headers) for file in files]


def _from_headers(context: BuildContext, files: Sequence[SourceFile]) -> list[Contents]:
    """Pieces on one grid share the very same arrays, so that `id` can stand for a grid."""
    keys = {file.label: _cache_key(file) for file in files}
    with CachedMapping(context.cache, ["contents", DESCRIBING, DECODING]) as saved:
        unread = [file for file in files if not _still_holds(saved.get(keys[file.label]))]
        count = sum(not (file.prefers_threads or file.is_remote) for file in unread)
        workload = Workload(
            "Reading headers",
            needs_processes=count >= _FILES_WORTH_PROCESSES,
            waits=any(file.is_remote for file in unread),
        )
        for file, contents in context.workers.run(_read_header, unread, workload):
            saved.put(keys[file.label], _to_entry(contents, saved))
        entries = [saved.get(keys[file.label]) for file in files]
        grid_keys: set[str] = set()
        for entry in entries:
            grid_keys.update(grid_key for grid_key, _ in entry["pieces"])
        saved.keep_only([*keys.values(), *grid_keys])
    grids = {grid_key: _decode_grid(saved.get(grid_key)) for grid_key in grid_keys}
    return [_from_entry(entry, grids) for entry in entries]


def _cache_key(file: SourceFile) -> str:
    """It has the file's name, because that of a yearly file gives its year."""
    return f"{file.hash} {file.reading} {PurePath(file.label).name}"


def _still_holds(entry: dict[str, Any] | None) -> bool:
    """An extra that was missing may have been installed since."""
    return entry is not None and not entry.get("lacks_extra")


def _read_header(file: SourceFile) -> Contents:
    with file.opened() as source:
        return source.describe()


def _to_entry(contents: Contents, saved: CachedMapping) -> dict[str, Any]:
    """`contents` as JSON, with `[grid key, fields]` for each piece. Puts new grids in `saved`."""
    grid_keys: dict[tuple[int, int], str] = {}
    pieces = []
    for piece in contents.pieces:
        grid_id = (id(piece.lat), id(piece.lon))
        if grid_id not in grid_keys:
            grid_keys[grid_id] = _save_grid(piece, saved)
        pieces.append((grid_keys[grid_id], piece.plain()))
    entry = contents.model_dump(mode="json", exclude={"pieces"}, exclude_defaults=True)
    return entry | {"pieces": pieces}


def _from_entry(entry: dict[str, Any], grids: dict[str, Coordinates]) -> Contents:
    pieces = [Piece(**fields, **grids[grid_key]) for grid_key, fields in entry["pieces"]]
    return Contents.model_validate(entry | {"pieces": pieces})


def _save_grid(piece: Piece, saved: CachedMapping) -> str:
    """Put the piece's coordinates in `saved` unless they are there, and return their key."""
    arrays = {"lat": piece.lat, "lon": piece.lon}
    if piece.points:
        given = dict(piece.points).items()
        arrays |= {name: np.asarray(value, float) for name, value in given if value is not None}
    grid_key = array_digest(*arrays.values())
    if saved.get(grid_key) is None:
        encoded = {}
        for name, values in arrays.items():
            encoded[name] = [values.shape, base64.b64encode(values.tobytes()).decode()]
        saved.put(grid_key, encoded)
    return grid_key


def _decode_grid(encoded: dict[str, Any]) -> Coordinates:
    arrays = {}
    for name, (shape, text) in encoded.items():
        arrays[name] = np.frombuffer(base64.b64decode(text)).reshape(shape)
    coordinates: Coordinates = {"lat": arrays.pop("lat"), "lon": arrays.pop("lon")}
    if arrays:
        are_stations = bool(arrays.pop("are_stations"))
        coordinates["points"] = Points(are_stations=are_stations, **arrays)
    return coordinates
