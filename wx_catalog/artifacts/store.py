"""The `zarr_store` artifact, opened for reading: a dataset's values, with their times and grid.

A frame is all channels at one time, and is known by its place along the time axis. Physical values
are float32 in the channel's units. Stored values are what the encoding keeps, and may be packed.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from math import prod
from time import sleep
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.inventory import POOL
from wx_catalog.artifacts.manifest import UNLINKED, Artifact
from wx_catalog.errors import WxError
from wx_catalog.frames.reader import FrameCallback, FrameReader, FrameReadError, open_frame_reader
from wx_catalog.frames.shards import DamagedShardError, ShardLayout
from wx_catalog.grids.grid import grid_from_arrays
from wx_catalog.remote.cached_reader import CachedReader
from wx_catalog.remote.read_ahead import BatchNeeds, StreamSteps
from wx_catalog.remote.reader import RemoteReader
from wx_catalog.runtime.memory import pageable
from wx_catalog.storage.atomic import explaining_write_faults
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.location import Location
from wx_catalog.storage.url import Url
from wx_catalog.times import TimeAxis

ZARR = "data.zarr"
# The Zarr less its shards, where these are not linked. Under the other name it would read as NaN.
ZARR_METADATA = f"{ZARR}-metadata"
REFERENCES = "references.json"  # In a pushed catalog: where in the pool each file of the Zarr lies.
# These hold the Zarr's small arrays again, so that training opens a store without importing Zarr.
AXES = "axes.npz"
PACKING = "packing.npz"
MAPS = "maps.npz"

_PAUSES = (0.0, 0.1, 0.4, 1.5)  # Seconds before each new try at a frame.
_per_thread = threading.local()


class StoredPiece(NamedTuple):
    """Some of the frames and channels that were asked for, as they are stored."""

    frames: slice  # Among those asked for.
    channels: slice
    values: NDArray[Any]  # (frame, channel, lat, lon)


class Store:
    """One version of a store, in a local or a remote catalog. Every read verifies checksums."""

    def __init__(self, artifact: Artifact) -> None:
        axes = artifact.arrays(AXES)
        self.artifact = artifact
        self.channels: tuple[str, ...] = tuple(artifact.identity["channels"])
        self.times = TimeAxis(axes["time"], artifact.identity["calendar"])
        self.grid = grid_from_arrays(axes)
        self.hashes: NDArray[np.uint64] = axes["hash"]  # Of all channels, for each time.
        self.layout = ShardLayout.from_record(artifact.details["layout"])
        self.shape = (len(self.times), *self.layout.frame_shape)
        # What other tools open. In a pushed catalog, no folder holds the Zarr whole.
        self.location = artifact.location / (REFERENCES if artifact.is_pooled else ZARR)
        self.is_cached = artifact.lease is not None  # If so, `shard_folder` may lack any shard.
        home = LocalPath(artifact.path) if self.is_cached else artifact.location
        self.shard_folder = home / ZARR / self.layout.array_name
        self.shard_name: Callable[[int], str] = self.layout.shard_name  # Within `shard_folder`.
        self.is_linked = artifact.is_pooled or UNLINKED not in artifact.details  # At `location`.
        if not self.is_linked and artifact.origin is None:
            self.shard_folder = home.parent.parent / POOL
            self.shard_name = self._name_in_pool
        self.frame_reader = self._open_frame_reader()

    def read_ahead(
        self, needs: BatchNeeds, first: int, stop: int | None, batches_ahead: int
    ) -> Callable[[int], None]:
        """Return a function to call with each step before its batch is read.

        A remote store then fetches what the steps after it need, for as long as that function is
        kept. The steps run from `first` up to `stop`, and `batches_ahead` of them are under way
        beside the one that is waited for.
        """
        if isinstance(self.frame_reader, RemoteReader | CachedReader):
            return self.frame_reader.read_ahead(StreamSteps(needs, first, stop, batches_ahead))
        return lambda _: None

    @cached_property
    def packing(self) -> tuple[NDArray[np.float32], ...]:
        """An array (time, channel) for each of the encoding's packing columns.

        For int16 they are the scale and the offset. A lossless encoding has none.
        """
        columns = self.layout.encoder.packing_columns
        if not columns:
            return ()
        arrays = self.artifact.arrays(PACKING)
        return tuple(arrays[column] for column in columns)

    def packing_of(
        self, frames: Sequence[int] | NDArray[np.int64], channels: Sequence[int]
    ) -> list[NDArray[np.float32]]:
        """Return `packing` for some frames and channels."""
        fields = np.ix_(np.asarray(frames, np.intp), np.asarray(channels, np.intp))
        return [array[fields] for array in self.packing]

    def static(self) -> dict[str, NDArray[np.float32]]:
        """Return the fields (lat, lon) that do not change with time, by name."""
        values = self.artifact.arrays(MAPS)["static"]
        return dict(zip(self.artifact.identity["static"]["names"], values, strict=True))

    def missing(self) -> NDArray[np.bool_]:
        """Return a mask (channel, lat, lon) of the points that are ever missing."""
        shape = self.layout.frame_shape
        bits = np.unpackbits(self.artifact.arrays(MAPS)["missing"], count=prod(shape))
        return bits.view(bool).reshape(shape)

    def shard_location(self, frame: int) -> Location:
        """Return the file that holds a frame."""
        return self.artifact.file(shard_path(self.layout, frame // self.layout.steps))

    def read(self, frames: Sequence[int], channels: Sequence[int]) -> NDArray[np.float32]:
        """Return physical values (frame, channel, lat, lon). A fault is not tried again."""
        encoding = self.layout.encoder
        stored = np.empty((len(frames), len(channels), *self.grid.shape), encoding.dtype)
        try:
            self.frame_reader.read(frames, channels, stored)
        except FrameReadError as error:
            raise self._unreadable(error.frame, error.cause) from error.cause
        except DamagedShardError as error:
            raise self.artifact.read_error(error.shard, error.cause) from None
        if not encoding.is_lossy:
            return stored
        physical = np.empty(stored.shape, np.float32)
        encoding.to_physical(stored, self.packing_of(frames, channels), physical)
        return physical

    def read_stored(
        self,
        frames: Sequence[int],
        channels: Sequence[int],
        out: NDArray[Any],
        on_frame: FrameCallback | None = None,
    ) -> None:
        """Fill `out` as `FrameReader.read` does, and try again after a fault that may pass."""

        def read_from(start: int) -> None:
            try:
                self.frame_reader.read(frames[start:], channels, out[start:], on_frame)
            except DamagedShardError:  # Read once more: the bytes may have been spoilt on the way.
                self.frame_reader.read(frames[start:], channels, out[start:], on_frame)

        self.retry_reads(frames, read_from)

    def chunks_in_memory(
        self, frames: Sequence[int], channels: Sequence[int], on_frame: FrameCallback | None = None
    ) -> list[NDArray[np.uint8]] | None:
        """Return the bytes of the stored values of each frame's chunks, without making a copy.

        They are verified, and must not be changed. None means that only `read_stored` gives them,
        as they are compressed or are on a disk.
        """
        reader = self.frame_reader
        if not isinstance(reader, RemoteReader) or not self.layout.encoder.has_fixed_size:
            return None
        chunks: list[NDArray[np.uint8]] = []
        per_frame = len(channels) if self.layout.chunk_channels == 1 else 1

        def read_from(start: int) -> None:
            del chunks[start * per_frame :]
            for chunk in reader.encoded_chunks(frames[start:], channels, on_frame):
                chunks.append(chunk)

        self.retry_reads(frames, read_from)
        return chunks

    def stored_pieces(
        self, frames: Sequence[int], channels: Sequence[int]
    ) -> Iterator[StoredPiece]:
        """Yield what `read_stored` gives, in pieces to convert while they are in the core's cache.

        A piece has whole chunks, and is valid only until this thread reads another.
        """
        layout = self.layout
        chunks_at_once = max(self.frame_reader.batch_bytes // layout.chunk_bytes, 1)
        if layout.chunk_channels == 1:
            channels_at_once = min(chunks_at_once, len(channels))
            frames_at_once = chunks_at_once // channels_at_once
        else:
            channels_at_once = len(channels)
            frames_at_once = chunks_at_once
        for frame_span in _spans(len(frames), frames_at_once):
            for channel_span in _spans(len(channels), channels_at_once):
                piece_frames, piece_channels = frames[frame_span], channels[channel_span]
                shape = (len(piece_frames), len(piece_channels), layout.height, layout.width)
                values = _thread_scratch(shape, layout.dtype)
                self.read_stored(piece_frames, piece_channels, values)
                yield StoredPiece(frame_span, channel_span, values)

    def retry_reads(
        self, frames: Sequence[int] | NDArray[np.int64], read_from: Callable[[int], None]
    ) -> None:
        """Call `read_from(start)`, which reads `frames[start:]`, until it has read them all.

        After a FrameReadError it goes on from the frame that failed, and gives each frame 5 tries.
        """
        start = retries = 0
        while True:
            try:
                return read_from(start)
            except DamagedShardError as error:
                raise self.artifact.read_error(error.shard, error.cause) from None
            except FrameReadError as error:
                frames_read = list(frames[start:]).index(error.frame)
                if frames_read:
                    start += frames_read
                    retries = 0
                if retries == len(_PAUSES):
                    cause = f"{error.cause.strerror}, in {retries + 1} tries"
                    raise self._unreadable(error.frame, cause) from error.cause
            sleep(_PAUSES[retries])
            retries += 1

    def _name_in_pool(self, shard: int) -> str:
        shards = self.artifact.inventory.unlinked
        assert shards is not None
        name = shards.name(shard)
        return f"{name[:2]}/{name}"

    def _open_frame_reader(self) -> FrameReader:
        artifact = self.artifact
        if artifact.origin is None:
            return open_frame_reader(self.shard_folder, self.layout, self.shard_name)
        remote = RemoteReader(partial(_locate_shard, artifact, self.layout), self.layout)
        if artifact.lease is None:
            return remote
        folder = artifact.path / ZARR / self.layout.array_name
        with explaining_write_faults(folder):
            folder.mkdir(parents=True, exist_ok=True)
        return CachedReader(remote, artifact.lease.cache, folder, artifact.details["shards"])

    def _unreadable(self, frame: int, cause: object) -> WxError:
        return WxError(
            f"{self.shard_location(frame)}: cannot read {self.times.iso(frame)} ({cause}). "
            "Check the disk, the mount or the connection, and the permissions, then try again."
        )


def shard_path(layout: ShardLayout, number: int) -> str:
    """Return a shard's path in the store's folder, by which its inventory lists it."""
    return f"{ZARR}/{layout.array_name}/{layout.shard_name(number)}"


def _locate_shard(artifact: Artifact, layout: ShardLayout, number: int) -> tuple[Url, int]:
    path = shard_path(layout, number)
    size, _ = artifact.inventory.entry(path)
    return cast(Url, artifact.file(path)), size


def _spans(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


def _thread_scratch(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return an array on memory that this thread keeps, as fresh pages cost as much as a read."""
    size = prod(shape) * dtype.itemsize
    if len(getattr(_per_thread, "scratch", b"")) < size:
        _per_thread.scratch = pageable(size)
    return np.ndarray(shape, dtype, _per_thread.scratch)
