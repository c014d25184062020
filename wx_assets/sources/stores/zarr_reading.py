"""Fingerprinting and reading one block of a Zarr array: some time steps, with their chunks."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.model.protocol import Box, Contents
from wx_assets.sources.remote.downloads import Downloads
from wx_assets.sources.stores.anemoi import (
    FlattenedGrid,
)
from wx_assets.sources.stores.chunk_statuses import ChunkStatuses
from wx_assets.sources.stores.remote_chunks import RemoteChunks
from wx_assets.sources.stores.zarr_access import (
    FingerprintedStore,
    as_cf_array,
    checked_for_change,
)
from wx_catalog.hashing import digest
from wx_catalog.storage.location import Location, content_hash
from wx_catalog.storage.status import FileStatus, joint_status


@dataclass(frozen=True, eq=False)
class ZarrBlock:
    """The `FileContent`, and its `Source`, for some time steps of one Zarr array."""

    location: Location  # Of the array.
    documents: dict[str, bytes]  # The array's metadata files, by key.
    chunks: ChunkStatuses
    contents: Contents
    salt: str  # A digest of all but the chunks that decides its values.
    flattened: FlattenedGrid | None  # For an anemoi store.
    options: ReadOptions
    channel_numbers: list[int] | None  # In the array, if its piece has only some of the channels.
    missing_steps: list[int]  # Those that are blank whatever their chunks hold.
    remote: RemoteChunks | None  # None on a disk.

    @cached_property
    def status(self) -> FileStatus:
        """One status for all of its chunks and its metadata."""
        return joint_status([self.salt, list(self.chunks)], self.chunks.values())

    @property
    def is_tagged(self) -> bool:
        """Whether a remote store's stamps stand in for hashes of the chunks."""
        return self.location.trusts_stamps and bool(self.status.stamp)

    @property
    def is_remote(self) -> bool:
        """Whether its chunks come from a server."""
        return self.remote is not None

    def with_downloads(self, downloads: Downloads) -> "ZarrBlock":
        """A copy that keeps there the chunks that it fetches."""
        assert self.remote is not None
        return replace(self, remote=replace(self.remote, downloads=downloads))

    def with_block_hashes(self, advance: Callable[[int], None]) -> "ZarrBlock":
        """A copy that gives only the bytes that the chunks have now. This reads all of them."""
        assert self.remote is not None
        return replace(self, remote=self.remote.with_hashes(advance))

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
        _, array = self._open()
        Slicing(**piece).read(array, self._in_array(box), out, self.options.fill_value)
        if self.missing_steps:
            out[np.isin(np.arange(array.shape[0])[box.steps], self.missing_steps)] = np.nan

    def prefetch(self, reads: Sequence[tuple[Any, Box]], most_bytes: int) -> None:
        """Fetch the chunks of these reads, if the store is remote."""
        if self.remote is None:
            return
        stored, array = self._open()
        touched = []
        for piece, box in reads:
            for index in Slicing(**piece).indices(array, self._in_array(box)):
                parts = zip(index, array.shape, strict=True)
                positions = [np.arange(*part.indices(length)) for part, length in parts]
                flattened = self.flattened
                touched.append(flattened.flatten_indices(positions) if flattened else positions)
        self.remote.prefetch(stored, touched, most_bytes)

    def _open(self) -> tuple[Any, Array]:
        """zarr-python's array, and its view as a CF array."""
        store = FingerprintedStore(self.location, self.documents, self.chunks, self.remote)
        version: Any = 3 if "zarr.json" in self.documents else 2
        stored = zarr.open_array(store, mode="r", zarr_format=version)
        array = as_cf_array(stored, self.options)
        return stored, self.flattened.unflatten(array) if self.flattened else array

    def _in_array(self, box: Box) -> Box:
        """The box with the array's own numbers for its channels."""
        if not self.channel_numbers:
            return box
        return box._replace(channels=[self.channel_numbers[index] for index in box.channels])

    def _chunk_hash(self, key: str, advance: Callable[[int], None]) -> str | None:
        status = self.chunks[key]
        if status is None:
            return None
        if self.remote and key in self.remote.hashes:
            return self.remote.hashes[key].whole
        chunk = self.location / key
        with checked_for_change(chunk, status, key):
            return content_hash(chunk, status, advance)
