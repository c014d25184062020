"""A remote source file as a seekable one, whose reader can say ahead what it will need."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from rich.filesize import decimal

from wx_assets.sources.model.found import ChangedError
from wx_assets.sources.remote.block_hashes import BLOCK_BYTES, BlockHashes
from wx_assets.sources.remote.downloads import LASTING, RECENT, Downloads
from wx_assets.sources.remote.kept_bytes import KeptBytes
from wx_assets.sources.remote.spans import Span, as_requests, merged
from wx_catalog.errors import WxError
from wx_catalog.storage.direct import RangeFetcher
from wx_catalog.storage.location import Location
from wx_catalog.storage.ranges import SeekableFile
from wx_catalog.storage.status import FileStatus
from wx_catalog.storage.threads import request_threads
from wx_catalog.storage.url import Url

READ_AHEAD_BYTES = 256 << 20  # The most that is prefetched for one read, or for one task.

_LEAST_READ_BYTES = 4 << 10
_MOST_READ_BYTES = 16 << 20
_MOST_DRAFT_BYTES = 64 << 20


class NotFetchedError(OSError):
    """A read would have had to wait for the server."""


class RemoteFile(SeekableFile):
    """An open remote file, for one thread. `RemoteObject.opened` makes one.

    Other workers get the bytes that it fetches only after the file is seen to be unchanged.
    """

    def __init__(
        self,
        location: Location,
        status: FileStatus,
        hashes: BlockHashes | None,
        downloads: Downloads,
        key: str,
    ) -> None:
        super().__init__(str(location), status.size)
        self.has_fetched = False
        self._location = location
        self._status = status
        self._hashes = hashes
        self._downloads = downloads
        self._key = key
        self._kept = KeptBytes(downloads, key)
        self._fetcher = RangeFetcher(location) if isinstance(location, Url) else None
        self._run: Span = (0, 0)  # The last requests that each began where the one before ended.
        self._unchecked_bytes = 0
        self._saw_change = False  # Kept here, as a library may swallow the error of a read.
        self._misses: list[Span] | None = None

    @property
    def as_binary(self) -> BinaryIO:
        """Itself, for code that takes any open file."""
        return cast(BinaryIO, self)

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, as far as the file goes."""
        out = memoryview(buffer).cast("B")
        start = self._position
        end = min(start + len(out), self.size)
        while self._position < end:
            count = self._kept.read_into(out[self._position - start :], self._position)
            if not count:
                self._fetch_for_read(self._position, end)
            self._position += count
        return self._position - start

    def prefetch(self, spans: Iterable[Span]) -> None:
        """Fetch the values that are about to be read, with many requests at once."""
        missing = self._missing(spans)
        if missing and not self._download_if_no_ranges():
            with self._downloads.fetching(self._key):
                self._fetch_all(self._missing(missing), RECENT, share=True)
                self.settle()

    def prefetch_headers(self, spans: Iterable[Span], *, share: bool = True) -> None:
        """Like `prefetch`, for what describes the file. Without `share`, no other needs it."""
        missing = self._missing(spans)
        if missing and not self._download_if_no_ranges():
            self._fetch_all(missing, LASTING, share=share)
            self._settle_if_large()

    @contextmanager
    def without_waiting(self) -> Iterator[list[Span]]:
        """In the block, a read that needs a request raises NotFetchedError, and joins this list."""
        self._misses = []
        try:
            yield self._misses
        finally:
            self._misses = None

    def settle(self, *, check_anyway: bool = False) -> None:
        """Raise ChangedError if the file has changed, or else publish what was fetched."""
        if self._unchecked_bytes or check_anyway:
            self._saw_change = self._saw_change or self._location.status() != self._status
        if self._unchecked_bytes:
            self._downloads.count(self._unchecked_bytes)
            self._unchecked_bytes = 0
        if self._saw_change:
            raise ChangedError(self.name)
        self._kept.publish()

    def release(self) -> None:
        """Drop what is not published. A library's `close` must not do that."""
        self._kept.close()

    def _missing(self, spans: Iterable[Span]) -> list[Span]:
        """With hashes, only whole blocks can be checked."""
        unit = BLOCK_BYTES if self._hashes else 1
        gaps = self._kept.missing(merged((start, min(end, self.size)) for start, end in spans))
        return merged(
            (start - start % unit, min(end + -end % unit, self.size)) for start, end in gaps
        )

    def _fetch_for_read(self, start: int, end: int) -> None:
        """One request, sent from this thread. It asks for more, the longer the reader goes on.

        h5py holds its lock meanwhile, which another thread might need to collect garbage.
        """
        missing = self._kept.missing([(start, end)])
        if not missing or missing[0][0] > start:
            return
        if self._misses is not None:
            self._misses.append((start, end))
            raise NotFetchedError
        self._settle_if_large()
        if self._download_if_no_ranges():
            return
        run_start = self._run[0] if start == self._run[1] else start
        length = max(end - start, (start - run_start) // 2, _LEAST_READ_BYTES)
        span = self._missing([(start, start + min(length, _MOST_READ_BYTES))])[0]
        self._run = run_start, span[1]
        self._unchecked_bytes += self._fetch(span, LASTING, share=True)

    def _fetch_all(self, spans: list[Span], suffix: str, *, share: bool) -> None:
        requests = as_requests(spans)
        run: Callable[..., Iterator[int]] = map
        if len(requests) > 1:
            run = request_threads("source ranges").map
        for size in run(lambda span: self._fetch(span, suffix, share=share), requests):
            self._unchecked_bytes += size

    def _fetch(self, span: Span, suffix: str, *, share: bool) -> int:
        start, end = span
        self.has_fetched = True
        content: bytes | bytearray
        if self._fetcher:
            content = bytearray(end - start)
            size = self._fetcher.read_into(memoryview(content), start)
        else:
            content = self._location.read_range(start, end)
            size = len(content)
        if size != end - start:
            raise EOFError("it is cut short")
        self._check_hashes(start, content)
        self._kept.add(start, content, suffix, share=share)
        return size

    def _download_if_no_ranges(self) -> bool:
        """Fetch the whole file if its server sends no parts, and return whether that is so."""
        url = self._location
        if not isinstance(url, Url) or url.sends_ranges():
            return False
        with self._downloads.fetching(self._key):
            if self._kept.missing([(0, self.size)]):
                self._download(url)
        return True

    def _download(self, url: Url) -> None:
        if self.size > _MOST_DRAFT_BYTES and self.size > self._downloads.room():
            raise WxError(
                f"its server sends only whole files, and its {decimal(self.size)} are more than a "
                f"quarter of the room in {self._downloads.folder.parent}. Free some space, or "
                "download it"
            )

        def receive(start: int, block: bytes) -> None:
            self._kept.add(start, block, LASTING, share=True)
            self._unchecked_bytes += len(block)

        self.has_fetched = True
        url.download(receive)
        if self._kept.missing([(0, self.size)]):
            raise EOFError("it is cut short")
        if self._hashes:
            position = self._position
            for start in range(0, self.size, BLOCK_BYTES):
                self.seek(start)
                self._check_hashes(start, self.read(BLOCK_BYTES) or b"")
            self._position = position
        self.settle()

    def _check_hashes(self, start: int, content: bytes | bytearray) -> None:
        if self._hashes and not self._hashes.match(start, content):
            self._saw_change = True
            raise ChangedError(self.name)

    def _settle_if_large(self) -> None:
        if self._unchecked_bytes > _MOST_DRAFT_BYTES:
            self.settle()


def as_remote(file: object) -> RemoteFile | None:
    """A reader's file if it is remote. A member of a container never counts as that."""
    return file if isinstance(file, RemoteFile) else None
