"""A zip of NetCDF, HDF5 or GRIB files, as Copernicus sends them.

Members are read where they are and never unpacked, so their names reach no disk.
"""

import threading
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.model.found import naming_file
from wx_assets.sources.model.ignore import is_hidden, is_ignored
from wx_assets.sources.model.limits import (
    MOST_EXPANSION,
    MOST_MEMBERS,
    SMALL_ZIP_BYTES,
    check_count,
)
from wx_assets.sources.model.places import RangeFile, read_exactly
from wx_assets.sources.model.protocol import Box, Contents, Source
from wx_catalog.errors import WxError
from wx_catalog.storage.client import FileStatus

_INPUT_BYTES = 1 << 16
_MOST_MARKS = 512  # Of one member. Each takes some 40 kB, and its unread input.
_KEPT = 8
_marks: OrderedDict[object, list[tuple[Any, int]]] = OrderedDict()
_marks_lock = threading.Lock()


class Zipped(ExitStack):
    def __init__(
        self,
        file: BinaryIO,
        status: FileStatus,
        open_member: Callable[[BinaryIO, str], AbstractContextManager[Source]],
    ) -> None:
        super().__init__()
        self._file, self._status, self._open_member = file, status, open_member
        self._members = zipfile.ZipFile(file).infolist()
        self._open: dict[int, Source] = {}
        check_count("members", (len(self._members),), MOST_MEMBERS)
        size = sum(member.file_size for member in self._members)
        if size > max(SMALL_ZIP_BYTES, MOST_EXPANSION * status.size):
            raise WxError(
                f"is a zip that expands to {size:,} bytes, over the limit of {MOST_EXPANSION} "
                "times its size. If you trust it, unpack it."
            )

    def describe(self) -> Contents:
        need_a_setting: list[str] = []
        pieces, refused, notes, kinds = [], dict[str, str](), list[str](), dict[str, None]()
        for number, member in enumerate(self._members):
            *folders, name = PurePosixPath(member.filename).parts or [""]
            if name in ("zarr.json", ".zgroup"):
                raise WxError("is a zipped Zarr store. Unpack it.")
            is_aside = any(is_hidden(folder) for folder in folders if folder != "..")
            if member.is_dir() or is_aside or is_ignored(name):
                continue
            with self._opened(number) as source:
                found = source.describe()
            for piece in found.pieces:
                address = [number, piece.address or piece.name]
                pieces.append(piece.model_copy(update={"address": address}))
            need_a_setting += found.need_a_setting
            refused, notes, kinds[found.format] = refused | found.refused, notes + found.notes, None
        if not kinds:
            raise WxError("is a zip without data files. Move it out of the source.")
        kind = f"zip of {' and '.join(kinds)}"
        return Contents(
            pieces=pieces, refused=refused, need_a_setting=need_a_setting, notes=notes, format=kind
        )

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        number, inner = piece
        if number not in self._open:
            self._open[number] = self.enter_context(self._opened(number))
        self._open[number].read(inner, box, out)

    @contextmanager
    def _opened(self, number: int) -> Iterator[Source]:
        member = self._members[number]
        with naming_file(f"its member {member.filename!r}"):
            fetch = _Member(self._file, member, (self._file.name, self._status, number)).fetch
            file = RangeFile.open(member.filename, member.file_size, fetch)
            with self._open_member(file, PurePosixPath(member.filename).name) as source:
                yield source


class _Member:
    """Reads any range. One pass checks the CRC and marks where inflating can start again."""

    def __init__(self, file: BinaryIO, info: zipfile.ZipInfo, key: object) -> None:
        if info.flag_bits & 1 or info.compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            raise WxError("is encrypted, or compressed by a rare method. Unpack the zip")
        lengths = np.frombuffer(read_exactly(file, info.header_offset + 26, 4), "<u2")
        self._file, self._info = file, info
        self._start = info.header_offset + 30 + int(lengths.sum())
        self._pitch = max(info.file_size // _MOST_MARKS, 1 << 20)
        with _marks_lock:
            self._marks = _marks[key] = _marks.pop(key, []) or self._mark()
            if len(_marks) > _KEPT:
                _marks.popitem(last=False)

    def fetch(self, start: int, end: int) -> bytes:
        if self._info.compress_type == zipfile.ZIP_STORED:
            return read_exactly(self._file, self._start + start, end - start)
        first, skip = divmod(start, self._pitch)
        inflater, at = self._marks[first]
        return self._inflate(inflater.copy(), at, skip + end - start)[0][skip:]

    def _mark(self) -> list[tuple[Any, int]]:
        marks, inflater, at, checksum = [], zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
        for start in count(0, self._pitch):
            marks.append((inflater.copy(), at))
            if (size := min(self._pitch, self._info.file_size - start)) <= 0:
                break
            if self._info.compress_type == zipfile.ZIP_STORED:
                content = self.fetch(start, start + size)
            else:
                content, at = self._inflate(inflater, at, size)
            checksum = zlib.crc32(content, checksum)
        if checksum != self._info.CRC:
            raise zipfile.BadZipFile("it fails its checksum")
        return marks

    def _inflate(self, inflater: Any, at: int, size: int) -> tuple[bytes, int]:
        """Exactly `size` bytes, and where the input then stands."""
        out = bytearray()
        while len(out) < size:
            wanted = min(_INPUT_BYTES, self._info.compress_size - at)
            packed = read_exactly(self._file, self._start + at, wanted)
            more = inflater.decompress(packed, size - len(out))
            if not more and (inflater.eof or not packed):
                raise EOFError("it is cut short")
            out += more
            at += len(packed) - len(inflater.unconsumed_tail)
        return bytes(out), at
