"""A Zarr store as blocks of one variable's time steps, each fingerprinted by the chunks it needs.

Only the chunks that the selection touches are looked at, so a small dataset can be cut from a
very large store. Appending to the store leaves the fingerprints of its earlier blocks as they are.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import ceil, prod
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.buffer import default_buffer_prototype

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import MISSING_VALUE_ATTRIBUTES, PACKING, Array, decode
from wx_assets.sources.cf.describe import OPTIONS, describe
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.model.found import ChangedError, FoundFile
from wx_assets.sources.model.limits import check_frame
from wx_assets.sources.model.protocol import Box, Contents, Piece
from wx_assets.sources.model.selection import (
    ChannelNames,
    accumulation_setting,
    may_be_read,
    shifted,
)
from wx_assets.sources.model.spatial_subset import SpatialSubset
from wx_assets.sources.stores.anemoi import FlattenedGrid, anemoi_arrays
from wx_assets.sources.stores.blocks import (
    BLOCK_STEPS,
    StoreDescription,
    contents_digest,
    select_steps,
)
from wx_assets.sources.stores.zarr_access import (
    ChunkStatuses,
    FingerprintedStore,
    as_cf_array,
    list_arrays,
    without_warnings,
)
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.location import Location, content_hash
from wx_catalog.storage.status import FileStatus, joint_status
from wx_catalog.times import TimeAxis

_WX_INT16_ARRAYS = {"packed", "scale", "offset", "channel"}
_LISTED_PER_REQUEST = 100  # Listing this many objects costs about as much as asking for one.
_MAX_ASKED_WITHOUT_LISTING = 8


@dataclass(frozen=True, eq=False)
class ZarrBlock:
    """The `FileContent`, and its `Source`, for some time steps of one Zarr array."""

    location: Location  # Of the array.
    documents: dict[str, bytes]  # The array's metadata files, by key.
    chunks: ChunkStatuses
    contents: Contents
    salt: str  # A digest of all but the chunks that decides its values.
    flattened: FlattenedGrid | None  # For an anemoi store.
    fill_value: float | None  # The user's own mark of a missing value.

    @cached_property
    def status(self) -> FileStatus:
        """One status for all of its chunks and its metadata."""
        return joint_status([self.salt, list(self.chunks)], self.chunks.values())

    @property
    def is_tagged(self) -> bool:
        """Whether a remote store's stamps stand in for hashes of the chunks."""
        return self.location.trusts_stamps and bool(self.status.stamp)

    def hash(self, advance: Callable[[int], None]) -> str:
        """The fingerprint of its chunks and its metadata."""
        if self.is_tagged:
            return "tag-" + digest([str(self.location), self.status.stamp], 28)
        hashes = {key: self._chunk_hash(key, advance) for key in self.chunks}
        return digest([self.salt, hashes], 32)

    def opened(self, options: ReadOptions) -> nullcontext["ZarrBlock"]:
        """Itself, as each read opens the array anew."""
        return nullcontext(self)

    def describe(self) -> Contents:
        """The description that was made when it was found."""
        return self.contents

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, channel, lat, lon) from the chunks that were fingerprinted."""
        store = FingerprintedStore(self.location, self.documents, self.chunks)
        version: Any = 3 if "zarr.json" in self.documents else 2
        array = as_cf_array(zarr.open_array(store, mode="r", zarr_format=version))
        if self.flattened:
            array = self.flattened.unflatten(array)
        Slicing(**piece).read(array, box, out, self.fill_value)

    def _chunk_hash(self, key: str, advance: Callable[[int], None]) -> str | None:
        status = self.chunks[key]
        if status is None:
            return None
        chunk = self.location / key
        try:
            return content_hash(chunk, status, advance)
        finally:
            if chunk.status() != status:
                raise ChangedError(key)


def zarr_blocks(
    location: Location, label: str, options: ReadOptions, selection: Selection | None
) -> Iterator[FoundFile]:
    """The blocks of a store that the selection needs, and then a description of the rest.

    Without a `selection` there are no blocks, and the description is of the whole store.
    """
    with without_warnings():
        listing = list_arrays(location)
        groups = _by_group(listing.arrays)
        if _WX_INT16_ARRAYS.issubset(listing.arrays):
            raise WxError("is an int16 store of wx. Point `source` at its catalog.")
        groups[""], flattened = anemoi_arrays(listing.attrs, groups[""])
        format_name = "anemoi Zarr" if flattened else "Zarr"
        contents = describe(groups, options, format_name, probe=location.reads_are_cheap)

    only_described = []
    for piece in contents.pieces:
        if selection is None:
            only_described.append(piece)
            continue
        path = piece.address["path"]
        group, _, name = path.rpartition("/")
        variable = _ZarrVariable(
            location, piece, listing.arrays[path], groups[group][name], flattened, format_name
        )
        blocks = variable.blocks(options, selection)
        for first_step, block in blocks.items():
            yield FoundFile(f"{label}/{path}#{first_step}", options, block)
        if not blocks and piece.times is not None:  # Keep its name, to suggest after a typo.
            only_described.append(select_steps(piece, np.arange(0)))

    refused = contents.refused | listing.refused
    rest = contents.model_copy(update={"pieces": only_described, "refused": refused})
    rest = rest.noting(options.unused(OPTIONS, format_name))
    yield FoundFile(label, options, StoreDescription(rest))


def _by_group(arrays: dict[str, Any]) -> dict[str, dict[str, Array]]:
    """The arrays as CF arrays, by their group's path and then by name. The root's path is ""."""
    groups: dict[str, dict[str, Array]] = {"": {}}
    for path, stored in arrays.items():
        group, _, name = path.rpartition("/")
        groups.setdefault(group, {})[name] = as_cf_array(stored)
    return groups


@dataclass(frozen=True)
class _ZarrVariable:
    """One variable of a store, which is to be cut into blocks."""

    root: Location
    piece: Piece
    stored: Any  # zarr-python's array.
    array: Array  # The same, as a CF array.
    flattened: FlattenedGrid | None
    format_name: str

    def blocks(self, options: ReadOptions, selection: Selection) -> dict[int, ZarrBlock]:
        """The blocks that the selection needs, by the step at which each starts in the store."""
        channels, steps = self._wanted(options, selection)
        if not channels:
            return {}
        rows, columns = self._rows_and_columns(selection)
        coarsen = selection.coarsen
        check_frame(len(channels), (len(rows) // coarsen, len(columns) // coarsen))

        pieces = self._split(steps)
        keys = {
            start: self._chunk_keys(piece.steps or [0], channels, rows, columns)
            for start, piece in pieces.items()
        }
        statuses = self._chunk_statuses(sorted(set().union(*keys.values())))
        blocks = {}
        for start, piece in pieces.items():
            chunks = {key: statuses.get(key) for key in keys[start]}
            blocks[start] = self._block(piece, chunks, options.fill_value)
        return blocks

    def _block(self, piece: Piece, chunks: ChunkStatuses, fill_value: float | None) -> ZarrBlock:
        notes = self._notes_on_absent_chunks(fill_value) if None in chunks.values() else []
        contents = Contents(pieces=[piece], notes=notes, format=self.format_name)
        salt = digest([self._decoding, self.flattened, contents_digest(contents)])
        return ZarrBlock(
            self._location, self._documents, chunks, contents, salt, self.flattened, fill_value
        )

    @cached_property
    def _location(self) -> Location:
        return self.root / self.stored.path

    @cached_property
    def _documents(self) -> dict[str, bytes]:
        buffers = self.stored.metadata.to_buffer_dict(default_buffer_prototype())
        return {key: buffer.to_bytes() for key, buffer in buffers.items()}

    @cached_property
    def _decoding(self) -> str:
        """The metadata that decide values. Appending, or a new `history`, leaves them as is."""
        layout = self.stored.metadata.to_dict() | {"shape": None, "attributes": None}
        attrs = {key: self.array.attrs.get(key) for key in (*PACKING, *MISSING_VALUE_ATTRIBUTES)}
        inner_time_sizes = [self.array.sizes[axis] for axis in self.piece.address["time"][1:]]
        decoding = [layout, attrs, self.array.dims, inner_time_sizes]
        return json.dumps(decoding, sort_keys=True, default=str)

    @property
    def _object_shape(self) -> tuple[int, ...]:
        """The part of the array that one file holds: a shard, or else a chunk."""
        return self.stored.shards or self.stored.chunks

    def _wanted(
        self, options: ReadOptions, selection: Selection
    ) -> tuple[list[int], NDArray[np.intp]]:
        """The channels and the time steps of the variable that a build may read."""
        piece = self.piece
        names = ChannelNames.of(piece, selection.rename | (options.rename or {}))
        static = names.static(piece, selection)
        if piece.times is None:
            return static, np.arange(1)
        selected = names.among(selection.named_channels, selection.levels)
        varying = sorted(set(selected) - set(static))
        times = TimeAxis(shifted(piece.times, options), piece.calendar)
        is_sum = any(accumulation_setting(piece, names, channel, selection) for channel in varying)
        is_wanted = may_be_read(times, selection, is_sum=is_sum) & bool(varying)
        if static:  # Such a channel is taken from the first step.
            is_wanted[:1] = True
        return sorted({*varying, *static}), np.flatnonzero(is_wanted)

    def _rows_and_columns(self, selection: Selection) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        try:
            subset = SpatialSubset.of(self.piece.lat, self.piece.lon, selection)
        except WxError:  # The build says why, later.
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        return subset.rows, subset.columns

    def _split(self, steps: NDArray[np.intp]) -> dict[int, Piece]:
        """Share the steps among blocks of whole chunks, by the step at which each block starts."""
        if self.piece.times is None:
            return {0: self.piece}
        if not len(steps):
            return {}
        chunk_steps = self.piece.chunks[0] if self.piece.chunks else 1
        block_steps = chunk_steps * ceil(BLOCK_STEPS / chunk_steps)
        block_numbers, firsts = np.unique(steps // block_steps, return_index=True)
        parts = np.split(steps, firsts[1:])
        return {
            number * block_steps: select_steps(self.piece, part)
            for number, part in zip(block_numbers.tolist(), parts, strict=True)
        }

    def _chunk_keys(
        self,
        steps: Sequence[int],
        channels: Sequence[int],
        rows: NDArray[np.intp],
        columns: NDArray[np.intp],
    ) -> list[str]:
        """The keys of the files that reading this part of the array may touch."""
        indices = Slicing(**self.piece.address).touched(self.array, steps, channels, rows, columns)
        if self.flattened:
            indices = self.flattened.flatten_indices(indices)
        numbers = [
            np.unique(axis_indices // size).tolist()
            for axis_indices, size in zip(indices, self._object_shape, strict=True)
        ]
        return [self.stored.metadata.encode_chunk_key(position) for position in product(*numbers)]

    def _chunk_statuses(self, keys: list[str]) -> ChunkStatuses:
        """Ask for each chunk's status, or list all of the array's chunks if that is quicker."""
        location = self._location
        axes = zip(self.stored.shape, self._object_shape, strict=True)
        chunk_count = prod(ceil(length / size) for length, size in axes)
        if len(keys) > max(chunk_count / _LISTED_PER_REQUEST, _MAX_ASKED_WITHOUT_LISTING):
            listed = location.file_statuses()
            if listed is not None:
                return listed
        statuses = location.run_reads(lambda key: (location / key).status(), keys)
        return dict(zip(keys, statuses, strict=True))

    def _notes_on_absent_chunks(self, fill_value: float | None) -> list[str]:
        """Zarr does not write a chunk of zeros, so only the user can tell if one was lost."""
        stored_fill = np.array([self.stored.fill_value or 0], self.array.dtype)
        value = decode(stored_fill, self.array.attrs, fill_value)[0]
        if np.isnan(value):
            return []
        return [f"some chunks are not there, and read as {value:g}. Check that the copy is whole"]
