"""The parts of one remote file that lie in the build's downloads.

They are kept in *bundles*. A bundle is a file with the replies to some requests, one after another,
and then a table of where each belongs. Its name has the first and the last position that it holds.
"""

import os
import threading
import uuid
from bisect import bisect_right
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from wx_assets.sources.remote.downloads import Downloads
from wx_assets.sources.remote.spans import Span
from wx_catalog.storage.atomic import explaining_write_faults, temporary_beside

_NUMBER = np.dtype("<i8")
_ROW_BYTES = 3 * _NUMBER.itemsize


@dataclass(eq=False)
class _Bundle:
    path: Path
    file: BinaryIO | None = None  # While it is written, and while it is the one last read.
    size: int = 0
    table: list[tuple[int, int, int]] = field(default_factory=list)  # Start, end and offset.


class _Extent(NamedTuple):
    """A stretch of the remote file, and where a bundle has it."""

    start: int
    end: int
    bundle: _Bundle
    offset: int


class KeptBytes:
    """One reader's view of what is kept. Only `add` may be called from other threads.

    What it adds is a draft, which other readers see once it is published.
    """

    def __init__(self, downloads: Downloads, key: str) -> None:
        self._downloads = downloads
        self._key = key
        self._starts: list[int] = []
        self._extents: list[_Extent] = []  # Ascending, and none overlaps another.
        self._known_names: set[str] = set()
        self._drafts: dict[str, _Bundle] = {}  # By suffix.
        self._last_read: _Bundle | None = None
        self._adding = threading.Lock()
        self._is_closed = False

    def missing(self, spans: list[Span]) -> list[Span]:
        """The parts of these spans that neither this reader nor another has fetched."""
        gaps = [gap for span in spans for gap in self._gaps(*span)]
        if not gaps:
            return []
        self._learn_of_bundles(min(gaps)[0], max(end for _, end in gaps))
        return [gap for span in gaps for gap in self._gaps(*span)]

    def read_into(self, buffer: memoryview, position: int) -> int:
        """Fill the start of a buffer with what one extent has there, and return how much it was."""
        number = bisect_right(self._starts, position) - 1
        if number < 0 or position >= self._extents[number].end:
            return 0
        start, end, bundle, offset = self._extents[number]
        try:
            descriptor = self._opened(bundle).fileno()
            count = os.preadv(descriptor, [buffer[: end - position]], offset + position - start)
        except OSError:  # It has made room for others.
            if bundle in self._drafts.values():
                raise
            count = 0
        if not count:
            self._extents = [extent for extent in self._extents if extent.bundle is not bundle]
            self._starts = [extent.start for extent in self._extents]
        return count

    def add(self, start: int, content: bytes | bytearray, suffix: str, *, share: bool) -> None:
        """Keep fetched bytes, in a bundle of this suffix. Others find them only with `share`."""
        with self._adding, explaining_write_faults(self._downloads.folder):
            if self._is_closed:  # Another request has failed, and this one was late.
                return
            draft = self._draft(suffix)
            assert draft.file is not None
            draft.file.write(content)
            draft.file.flush()
            if share:
                draft.table.append((start, start + len(content), draft.size))
            self._insert(start, start + len(content), draft, draft.size)
            draft.size += len(content)

    def publish(self) -> None:
        """Let other readers have the drafts."""
        with self._adding, explaining_write_faults(self._downloads.folder):
            for suffix, draft in list(self._drafts.items()):
                if draft.table:
                    self._downloads.make_room(draft.size)
                    self._finish(draft, suffix)
                    del self._drafts[suffix]
                    self._keep_open(draft)

    def close(self) -> None:
        """Drop the drafts."""
        with self._adding:
            self._is_closed = True
            for draft in self._drafts.values():
                draft.path.unlink(missing_ok=True)
                _close(draft)
            self._keep_open(None)

    def _gaps(self, start: int, end: int) -> list[Span]:
        gaps = []
        number = max(bisect_right(self._starts, start) - 1, 0)
        while start < end and number < len(self._starts) and self._starts[number] < end:
            extent = self._extents[number]
            if start < extent.start:
                gaps.append((start, extent.start))
            start = max(start, extent.end)
            number += 1
        return [*gaps, (start, end)] if start < end else gaps

    def _insert(self, start: int, end: int, bundle: _Bundle, offset: int) -> None:
        for first, last in self._gaps(start, end):
            number = bisect_right(self._starts, first)
            self._starts.insert(number, first)
            self._extents.insert(number, _Extent(first, last, bundle, offset + first - start))

    def _learn_of_bundles(self, start: int, end: int) -> None:
        for name in self._downloads.names_of(self._key):
            _, first, last, _ = name.split("-")
            if name in self._known_names or int(last) <= start or int(first) >= end:
                continue
            self._known_names.add(name)
            bundle = _Bundle(self._downloads.folder_of(self._key) / name)
            try:
                table = _read_table(self._opened(bundle))
            except OSError:  # It has just been removed.
                continue
            for row_start, row_end, offset in table:
                self._insert(row_start, row_end, bundle, offset)

    def _draft(self, suffix: str) -> _Bundle:
        if suffix not in self._drafts:
            folder = self._downloads.folder_of(self._key)
            folder.mkdir(parents=True, exist_ok=True)
            path = temporary_beside(folder / self._key)
            self._drafts[suffix] = _Bundle(path, path.open("xb+"))
        return self._drafts[suffix]

    def _finish(self, draft: _Bundle, suffix: str) -> None:
        assert draft.file is not None
        table = np.array(sorted(draft.table), _NUMBER)
        draft.file.write(table.tobytes() + np.array(len(table), _NUMBER).tobytes())
        _close(draft)  # On a network file system, this sends it.
        draft.file = draft.path.open("rb")
        name = f"{self._key}-{table[0, 0]}-{table[:, 1].max()}-{uuid.uuid4().hex}{suffix}"
        draft.path = draft.path.rename(draft.path.with_name(name))
        self._known_names.add(name)

    def _opened(self, bundle: _Bundle) -> BinaryIO:
        if bundle.file is None:
            bundle.file = bundle.path.open("rb")
            self._keep_open(bundle)
        return bundle.file

    def _keep_open(self, bundle: _Bundle | None) -> None:
        """Only one published bundle stays open, as a file may have thousands."""
        if self._last_read is not None and self._last_read is not bundle:
            _close(self._last_read)
        self._last_read = bundle


def _close(bundle: _Bundle) -> None:
    file, bundle.file = bundle.file, None
    if file is not None:
        file.close()


def _read_table(file: BinaryIO) -> list[list[int]]:
    table_end = file.seek(-_NUMBER.itemsize, os.SEEK_END)
    size = _ROW_BYTES * int.from_bytes(file.read(), "little")
    file.seek(table_end - size)
    rows: list[list[int]] = np.frombuffer(file.read(size), _NUMBER).reshape(-1, 3).tolist()
    return rows
