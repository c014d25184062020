"""A Zarr store as blocks of one variable's steps, each fingerprinted by the chunks it needs."""

import json
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.buffer import default_buffer_prototype

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import MARKERS, PACKING, Array, decode
from wx_assets.sources.cf.describe import OPTIONS, describe
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.model.found import ChangedError, FoundFile
from wx_assets.sources.model.limits import check_frame
from wx_assets.sources.model.places import Place, hash_of, joint_status, status_of, statuses_of
from wx_assets.sources.model.protocol import Box, Contents, Piece
from wx_assets.sources.model.selection import ChannelNames, may_be_read, shifted, sum_setting
from wx_assets.sources.model.spatial_subset import SpatialSubset
from wx_assets.sources.stores.anemoi import Folding, anemoi_arrays
from wx_assets.sources.stores.blocks import BLOCK_STEPS, Description, contents_digest, cut
from wx_assets.sources.stores.zarr_access import (
    Chunks,
    ReadOnlyStore,
    as_array,
    find_arrays,
    quietly,
)
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.client import FileStatus
from wx_catalog.storage.url import Url
from wx_catalog.times import TimeAxis

_LISTING_GAIN = 100  # A page of a listing costs about as much as asking for this many objects.


@dataclass(frozen=True, eq=False)
class ZarrBlock:
    place: Place  # Of the array.
    documents: dict[str, bytes]
    chunks: Chunks
    contents: Contents
    salt: str  # A digest of all but the chunks that decides its values.
    folding: Folding | None
    fill: float | None

    @cached_property
    def status(self) -> FileStatus:
        return joint_status([self.salt, list(self.chunks)], self.chunks.values())

    @property
    def is_tagged(self) -> bool:
        return isinstance(self.place, Url) and bool(self.status.stamp)

    def hash(self, advance: Callable[[int], None]) -> str:
        if self.is_tagged:
            return "tag-" + digest([str(self.place), self.status.stamp], 28)
        hashes = {}
        for key, status in self.chunks.items():
            try:
                hashes[key] = status and hash_of(self.place / key, status, advance)
            finally:
                if status and status_of(self.place / key) != status:
                    raise ChangedError(key)
        return digest([self.salt, hashes], 32)

    def opened(self, options: ReadOptions) -> nullcontext["ZarrBlock"]:
        return nullcontext(self)

    def describe(self) -> Contents:
        return self.contents

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        store = ReadOnlyStore(self.place, self.documents, self.chunks)
        version: Any = 3 if "zarr.json" in self.documents else 2
        array = as_array(zarr.open_array(store, mode="r", zarr_format=version))
        array = self.folding.unfold(array) if self.folding else array
        Slicing(**piece).read(array, box, out, self.fill)


def zarr_blocks(
    place: Place, label: str, options: ReadOptions, selection: Selection | None
) -> Iterator[FoundFile]:
    with quietly():
        attrs, stored, refused = find_arrays(place)
        groups: dict[str, dict[str, Array]] = {"": {}}
        for path, each in stored.items():
            folder, _, name = path.rpartition("/")
            groups.setdefault(folder, {})[name] = as_array(each)
        if {"packed", "scale", "offset", "channel"} <= stored.keys():
            raise WxError("is an int16 store of wx. Point `source` at its catalog.")
        groups[""], folding = anemoi_arrays(attrs, groups[""])
        kind = "anemoi Zarr" if folding else "Zarr"
        whole = describe(groups, options, kind, probe=isinstance(place, Path))
    left = []
    for piece in whole.pieces:
        folder, _, name = piece.address["path"].rpartition("/")
        cutter = _Cutter(piece, stored[piece.address["path"]], groups[folder][name], folding)
        blocks = list(cutter.blocks(place, kind, options, selection)) if selection else []
        for first, block in blocks:
            yield FoundFile(f"{label}/{piece.address['path']}#{first}", options, block)
        if selection is None:
            left.append(piece)
        elif not blocks and piece.times is not None:  # It is named, for one who mistypes it.
            left.append(cut(piece, np.arange(0)))
    rest = whole.model_copy(update={"pieces": left, "refused": whole.refused | refused})
    yield FoundFile(label, options, Description(rest.noting(options.unused(OPTIONS, kind))))


@dataclass(frozen=True)
class _Cutter:
    piece: Piece
    stored: Any
    array: Array
    folding: Folding | None

    def blocks(
        self, root: Place, kind: str, options: ReadOptions, selection: Selection
    ) -> Iterator[tuple[int, ZarrBlock]]:
        piece, place = self.piece, root / self.stored.path
        names = ChannelNames.of(piece, selection.rename | (options.rename or {}))
        channels, steps = self._wanted(names, options, selection)
        if not channels:
            return
        rows, columns = np.zeros((2, 0), np.intp)
        with suppress(WxError):  # The build says why.
            subset = SpatialSubset.of(piece.lat, piece.lon, selection)
            rows, columns = subset.rows, subset.columns
        check_frame(
            len(channels), (len(rows) // selection.coarsen, len(columns) // selection.coarsen)
        )
        length = (piece.chunks or (1,))[0]
        length *= -(-BLOCK_STEPS // length)
        parts = np.split(steps, np.flatnonzero(np.diff(steps // length)) + 1) if len(steps) else []
        pieces = [piece if piece.times is None else cut(piece, part) for part in parts]
        keys = [self._keys(each.steps or [0], channels, rows, columns) for each in pieces]
        statuses = self._statuses(place, sorted({key for own in keys for key in own}))
        buffers = self.stored.metadata.to_buffer_dict(default_buffer_prototype())
        documents = {key: each.to_bytes() for key, each in buffers.items()}
        decoding, fill = self._decoding(), options.fill_value
        for part, each, own in zip(parts, pieces, keys, strict=True):
            chunks = {key: statuses.get(key) for key in own}
            notes = self._unwritten(fill) if None in chunks.values() else []
            contents = Contents(pieces=[each], notes=notes, format=kind)
            salt = digest([decoding, self.folding, contents_digest(contents)])
            block = ZarrBlock(place, documents, chunks, contents, salt, self.folding, fill)
            yield int(part[0]) // length * length, block

    def _unwritten(self, fill: float | None) -> list[str]:
        """Zarr does not write a chunk of zeros, so only the user can tell if one was lost."""
        stored = np.array([self.stored.fill_value or 0], self.array.dtype)
        value = decode(stored, self.array.attrs, fill)[0]
        note = f"some chunks are not there, and read as {value:g}. Check that the copy is whole"
        return [] if np.isnan(value) else [note]

    def _decoding(self) -> str:
        """The metadata that decides values. Appending, or a new `history`, leaves it as it is."""
        layout = self.stored.metadata.to_dict() | {"shape": None, "attributes": None}
        attrs = {key: self.array.attrs.get(key) for key in (*PACKING, *MARKERS)}
        inner = [self.array.sizes[axis] for axis in self.piece.address["time"][1:]]
        return json.dumps([layout, attrs, self.array.dims, inner], sort_keys=True, default=str)

    def _wanted(
        self, names: ChannelNames, options: ReadOptions, selection: Selection
    ) -> tuple[list[int], NDArray[np.intp]]:
        piece, static = self.piece, names.static(self.piece, selection)
        if piece.times is None:
            return static, np.arange(1)
        channels = sorted({*names.among(selection.named_channels, selection.levels)} - {*static})
        times = TimeAxis(shifted(piece.times, options), piece.calendar)
        is_sum = any(sum_setting(piece, names, at, selection) for at in channels)
        wanted = may_be_read(times, selection, is_sum=is_sum) & bool(channels)
        wanted[:1] |= bool(static)
        return sorted({*channels, *static}), np.flatnonzero(wanted)

    def _keys(self, steps: Any, channels: Any, rows: Any, columns: Any) -> list[str]:
        index = Slicing(**self.piece.address).touched(self.array, steps, channels, rows, columns)
        index = self.folding.fold(index) if self.folding else index
        sizes = self.stored.shards or self.stored.chunks
        numbers = (np.unique(at // size).tolist() for at, size in zip(index, sizes, strict=True))
        return [*map(self.stored.metadata.encode_chunk_key, product(*numbers))]

    def _statuses(self, place: Place, keys: list[str]) -> Chunks:
        sizes = zip(self.stored.shape, self.stored.shards or self.stored.chunks, strict=True)
        is_much = len(keys) > max(prod(-(-n // size) for n, size in sizes) / _LISTING_GAIN, 8)
        if is_much and isinstance(place, Url) and (listed := place.objects()) is not None:
            return listed
        return dict(zip(keys, statuses_of([place / key for key in keys]), strict=True))
