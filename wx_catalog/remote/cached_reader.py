"""`CachedReader`: a `FrameReader` that fetches each remote shard once, to a local disk.

The shards lie there as in a local store, so a stream's kernel reads them by itself. It turns to
this reader only for a shard that is absent or damaged.
"""

import os
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.frames.reader import FrameCallback, FrameReadError, open_frame_reader
from wx_catalog.frames.shards import DamagedShardError
from wx_catalog.remote.disk_cache import DiskCache, fetch_lock
from wx_catalog.remote.read_ahead import StreamSteps
from wx_catalog.remote.reader import BATCH_BYTES_IN_CACHE, RemoteReader
from wx_catalog.remote.shard_files import Bytes
from wx_catalog.storage.atomic import explaining_write_faults
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.locks import locked
from wx_catalog.storage.threads import whole_file_threads

_FULL_SECONDS = 60  # After which a cache that had no room is asked again.
_MAX_FETCHES_AHEAD = 32  # Another stream's first shard waits behind them.


class CachedReader:
    """Reads the shards in `folder`, and fetches them first. What finds no room is read remotely."""

    def __init__(self, remote: RemoteReader, cache: DiskCache, folder: Path, shards: int) -> None:
        self._remote = remote
        self._cache = cache
        self._folder = folder
        self._layout = remote.layout
        self._local = open_frame_reader(LocalPath(folder), remote.layout)
        self._is_here = np.zeros(shards, bool)  # As far as is known.
        self._full_until: float | None = None
        self._start_afresh()

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedReader, (self._remote, self._cache, self._folder, len(self._is_here))

    @property
    def batch_bytes(self) -> int:
        """How many bytes of stored values are worth asking for in one call."""
        is_past_cache = self._full_until is not None and not self._remote.is_reading_ahead
        return self._remote.batch_bytes if is_past_cache else BATCH_BYTES_IN_CACHE

    def read_ahead(self, steps: StreamSteps) -> Callable[[int], None]:
        """Fetch the shards of a stream's coming batches, or their chunks if there is no room."""

        def uncached_needs(step: int) -> list[tuple[NDArray[np.int64], Sequence[int]]]:
            if self._is_here.all():
                return []
            uncached = []
            for frames, channels in steps.needs(step):
                absent = frames[~self._is_here[frames // self._layout.steps]]
                for shard in dict.fromkeys((absent // self._layout.steps).tolist()):
                    self._ask_for(shard)
                if self._full_until is not None:
                    still_absent = absent[~self._is_here[absent // self._layout.steps]]
                    uncached.append((still_absent, channels))
            return uncached

        def is_busy() -> bool:
            return len(self._fetches) >= _MAX_FETCHES_AHEAD

        return self._remote.read_ahead(steps._replace(needs=uncached_needs, is_busy=is_busy))

    def read(
        self,
        frames: Sequence[int],
        channels: Sequence[int],
        out: NDArray[Any],
        on_frame: FrameCallback | None = None,
    ) -> None:
        """Fill `out` (frame, channel, lat, lon), as `FrameReader.read` describes."""
        shards = [int(frame) // self._layout.steps for frame in frames]
        fetches = {shard: self._ask_for(shard) for shard in dict.fromkeys(shards)}
        start = 0
        for shard, run in groupby(shards):
            span = slice(start, start + len(list(run)))
            start = span.stop
            if on_frame:
                on_frame(frames[span.start])
            if not self._read_locally(shard, fetches[shard], frames[span], channels, out[span]):
                self._remote.read(frames[span], channels, out[span], on_frame)

    def _read_locally(
        self,
        shard: int,
        fetch: Future[None] | None,
        frames: Sequence[int],
        channels: Sequence[int],
        out: NDArray[Any],
    ) -> bool:
        """Wait for a shard and read it. One that is damaged is fetched once more."""
        for is_first_try in (True, False):
            if fetch is not None and fetch.exception():
                break  # Reading remotely explains it, if it stays.
            identity = self._identity(shard)
            if identity is not None:
                try:
                    self._local.read(frames, channels, out)
                    return True
                except (DamagedShardError, FrameReadError):
                    self._discard(shard, identity)
            if is_first_try:
                fetch = self._ask_for(shard)
        return False

    def _start_afresh(self) -> None:
        """Forget all fetches and locks, which a forked process would wait on for ever."""
        self._fetches: dict[int, Future[None]] = {}
        self._lock = threading.Lock()
        self._process_id = os.getpid()

    def _path(self, shard: int) -> Path:
        return self._folder / self._layout.shard_name(shard)

    def _identity(self, shard: int) -> tuple[int, int] | None:
        """What tells a shard's file from one that replaces it. None if there is none."""
        with suppress(OSError):
            status = self._path(shard).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def _discard(self, shard: int, identity: tuple[int, int]) -> None:
        """Remove a damaged shard, unless another reader has replaced it already."""
        self._is_here[shard] = False
        with suppress(OSError, WxError), locked(fetch_lock(self._path(shard))):
            if self._identity(shard) == identity:
                self._path(shard).unlink()

    def _ask_for(self, shard: int) -> Future[None] | None:
        """The fetch of a shard. None if it is here, or if there is no room."""
        if self._process_id != os.getpid():
            self._start_afresh()
        with self._lock:
            self._is_here[shard] = self._path(shard).exists()
            if self._is_here[shard]:
                return None
            if shard in self._fetches:
                return self._fetches[shard]
            if self._full_until is not None:
                if time.monotonic() < self._full_until:
                    return None
                self._full_until = time.monotonic() + _FULL_SECONDS
            threads = whole_file_threads(self._layout.file_size(self._layout.steps))
            self._fetches[shard] = threads.submit(self._fetch, shard)
            return self._fetches[shard]

    def _fetch(self, shard: int) -> None:
        path = self._path(shard)
        try:
            with locked(fetch_lock(path)):
                if not path.exists():  # Or another process has fetched it meanwhile.
                    self._fetch_to(shard, path)
        except DamagedShardError:
            raise
        except WxError as error:
            self._note_full(str(error))
        finally:
            with self._lock:
                self._is_here[shard] = path.exists()
                del self._fetches[shard]

    def _fetch_to(self, shard: int, path: Path) -> None:
        file = self._remote.shard_file(shard)
        part = self._cache.reserve(path, file.size)
        if part is None:
            self._note_full(
                f"{self._cache.root}: is full. Raise `cache_limit`, or free some space."
            )
            return
        try:
            _fill_and_rename(part, file.whole(), path)
        finally:
            part.unlink(missing_ok=True)
        if self._full_until is not None:
            self._full_until = 0.0  # There may be room for more.

    def _note_full(self, cause: str) -> None:
        is_news = self._full_until is None
        self._full_until = time.monotonic() + _FULL_SECONDS
        if is_news:
            message = f"{cause} Until then, what it lacks is fetched again in every pass."
            warnings.warn(message, stacklevel=1)


def _fill_and_rename(part: Path, content: Bytes, path: Path) -> None:
    with explaining_write_faults(path):
        with part.open("r+b") as file:
            file.write(content.data)
            file.truncate()
            os.fsync(file.fileno())
        part.rename(path)
