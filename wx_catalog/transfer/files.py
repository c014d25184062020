"""The files that a push or a pull moves: reading each one verified, and many at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray

from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.store import shard_path
from wx_catalog.artifacts.table import field_hashes, read_segment, segment_name, stored_hashes
from wx_catalog.errors import REPAIR, WxError
from wx_catalog.frames.shards import DamagedShardError, ShardLayout
from wx_catalog.remote.shard_files import chunks_in
from wx_catalog.runtime.machine import usable_memory
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.direct import RangeFetcher
from wx_catalog.storage.location import Location
from wx_catalog.storage.threads import whole_file_threads
from wx_catalog.storage.url import Url

Content = bytes | memoryview
Result = TypeVar("Result")

_READS = 3  # Of a file that comes damaged, which may have happened on the way.


@dataclass(frozen=True)
class ListedFile:
    """A file to copy, and what it must hold."""

    location: Location
    size: int
    hash: str  # Of its bytes, or of a shard's values. Empty if its catalog lists none.
    # For a shard: says what is wrong with some bytes, if they do not hold its values.
    check_shard: Callable[[Content], str | None] | None = field(default=None, compare=False)
    # For a segment of the table, which is fetched to check the shards: gives that copy.
    local_copy: Callable[[], Path] | None = field(default=None, compare=False)

    def fault_in(self, content: Content) -> str | None:
        """What is wrong with these bytes, as this file's."""
        if self.check_shard is not None:
            return self.check_shard(content)
        is_intact = self.hash in ("", xxhash.xxh3_128_hexdigest(content))
        return None if is_intact else "fails its checksum"

    def read(self) -> Content:
        """Its verified bytes. Those of a compressed shard need not have the listed size."""
        if self.size > usable_memory() // 2:
            raise WxError(f"{self.location}: has {self.size:,} bytes, too many for this memory.")
        try:
            content = self._read_as_listed()
            fault = self.fault_in(content)
            for _ in range(_READS - 1):
                if fault is not None:
                    content = self.location.read_bytes()
                    fault = self.fault_in(content)
        except FileNotFoundError:
            fault = "is missing"
        except OSError as error:
            raise WxError(
                f"{self.location}: cannot be read ({error.strerror}). Check the connection and "
                "the permissions, then try again: what has been copied is kept."
            ) from error
        if fault is None:
            return content
        is_local = self.location.local_path is not None
        cure = REPAIR if is_local else "Have it sent again, with `wx push --repair`."
        raise WxError(f"{self.location}: {fault}. {cure}")

    def hashed(self) -> "ListedFile":
        """The same file with its size and hash, for which it is read if they are not listed."""
        if self.hash:
            return self
        content = self.read()
        return replace(self, size=len(content), hash=xxhash.xxh3_128_hexdigest(content))

    def is_intact_at(self, place: Location) -> bool:
        """Whether a file at another place is known to hold what this one must."""
        with suppress(FileNotFoundError):
            return bool(self.hash) and self.fault_in(place.read_bytes()) is None
        return False

    def _read_as_listed(self) -> Content:
        if self.local_copy is not None:
            return self.local_copy().read_bytes()
        if not isinstance(self.location, Url) or not self.size:
            return self.location.read_bytes()
        buffer = np.empty(self.size, np.uint8).data
        return buffer[: RangeFetcher(self.location).read_into(buffer, 0)]


def files_of(artifact: Artifact) -> dict[str, ListedFile]:
    """All files of an artifact, by their paths in it."""
    files = {}
    for name, (size, content_hash) in artifact.inventory.files.items():
        files[name] = ListedFile(artifact.file(name), size, content_hash)
    if artifact.path.parent.name != "zarr_store":
        return files
    table = _ShardValues(artifact)
    for number in range(artifact.details["shards"]):
        name = shard_path(table.layout, number)
        files[name] = replace(files[name], check_shard=partial(table.fault_in, number))
    for number in range(-(-artifact.details["steps"] // artifact.details["segment_steps"])):
        name = segment_name(number)
        files[name] = replace(files[name], local_copy=partial(table.segment_file, number))
    return files


class _ShardValues:
    """Compares shards with their store's table, as a shard's own checksums pass for any other."""

    def __init__(self, store: Artifact) -> None:
        self.layout = ShardLayout.from_record(store.details["layout"])
        self._store = store
        self._hashes: dict[int, NDArray[np.uint64]] = {}
        self._locks: dict[int, threading.Lock] = {}

    def segment_file(self, segment: int) -> Path:
        with self._locks.setdefault(segment, threading.Lock()):
            return self._store.local_copy(segment_name(segment))

    def fault_in(self, number: int, content: Content) -> str | None:
        encoding = self.layout.encoder
        values = np.empty(self.layout.chunk_shape, self.layout.dtype)
        hashes = []
        try:
            for chunk in chunks_in(number, self.layout, np.frombuffer(content, np.uint8)):
                if encoding.has_fixed_size:
                    values = chunk.reshape(self.layout.chunk_channels, -1)
                else:
                    encoding.decode_chunk(chunk, values)
                hashes.append(field_hashes(values))
        except DamagedShardError as error:
            return error.cause
        if np.array_equal(np.ravel(hashes), self._recorded(number).ravel()):
            return None
        return "holds other values than its store records"

    def _recorded(self, number: int) -> NDArray[np.uint64]:
        steps = self.layout.steps
        segment, start = divmod(number * steps, self._store.details["segment_steps"])
        with self._locks.setdefault(segment, threading.Lock()):
            if segment not in self._hashes:
                self._hashes[segment] = stored_hashes(read_segment(self._store, segment)).copy()
        return self._hashes[segment][start : start + steps]


def move_all(title: str, jobs: Sequence[tuple[ListedFile, Callable[[], Result]]]) -> list[Result]:
    """Run each file's job, many at once and with a progress bar. The first error ends them."""
    sizes = [file.size for file, _ in jobs]
    threads = whole_file_threads(max(sizes, default=0))
    with progress(title, sum(sizes), in_bytes=True) as advance:

        def run(file: ListedFile, job: Callable[[], Result]) -> Result:
            result = job()
            advance(file.size)
            return result

        futures: list[Any] = []
        try:
            futures.extend(threads.submit(run, file, job) for file, job in jobs)
            wait(futures, return_when=FIRST_EXCEPTION)
        finally:
            started = [future for future in futures if not future.cancel()]
        wait(started)  # Nothing is written any more once the caller lets go of its locks.
    return [future.result() for future in started]
