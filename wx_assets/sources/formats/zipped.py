"""A zip of NetCDF, HDF5 or GRIB files, as Copernicus sends them.

A member that is stored without compression is read where it lies. A deflated one is unpacked into
a temporary file that has no name (see `unpacked.py`), so the names of members reach no disk.
"""

import stat
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, BinaryIO

from wx_assets.sources.formats.unpacked import RangeReader, UnpackedMembers, unpacked_members
from wx_assets.sources.model.limits import (
    MAX_EXPANSION,
    MAX_MEMBERS,
    check_count,
    most_unpacked_bytes,
)
from wx_catalog.errors import WxError
from wx_catalog.storage.ranges import RangeFile, read_exactly
from wx_catalog.storage.status import FileStatus

_BLOCK_BYTES = 1 << 20
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_FLAG = 1
# The header before a member's bytes. It ends in the lengths of a name and an extra field.
LOCAL_HEADER = struct.Struct("<26xHH")


class ZipContainer:
    """An open zip, as a `Container`. A member's checksum is verified before any of it is used."""

    kind = "zip"

    def __init__(self, file: BinaryIO, archive: zipfile.ZipFile, unpacked: UnpackedMembers) -> None:
        self._file = file
        self._archive = archive
        self._unpacked = unpacked
        self._members = archive.infolist()
        self.member_paths = [member.filename for member in self._members]

    def open_member(self, number: int) -> BinaryIO:
        """The member as a file in which seeking is cheap."""
        member = self._members[number]
        check_readable(member)
        blocks = verified_blocks(member, partial(self._archive.open, member))
        if member.compress_type == zipfile.ZIP_STORED:
            self._unpacked.verify_once(number, blocks)
            read_range = self._reader_in_place(member)
        else:
            read_range = self._unpacked.unpack_once(number, member.file_size, blocks)
        return RangeFile.open(member.filename, member.file_size, read_range)

    def _reader_in_place(self, member: zipfile.ZipInfo) -> RangeReader:
        """Before Python 3.12, `zipfile` seeks by reading all that comes before."""
        header = read_exactly(self._file, member.header_offset, LOCAL_HEADER.size)
        offset = member.header_offset + header_length(header)
        return lambda start, end: read_exactly(self._file, offset + start, end - start)


@contextmanager
def open_zip(file: BinaryIO, status: FileStatus) -> Iterator[ZipContainer]:
    """Open a zip, unless it has too many members or would expand to an implausible size."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        check_limits(members, status.size, MAX_MEMBERS)
        # The checksums tell a changed zip from the old one where a server gives no time or tag.
        checksums = tuple(member.CRC for member in members)
        with unpacked_members((file.name, status, checksums)) as unpacked:
            yield ZipContainer(file, archive, unpacked)


def check_limits(members: list[zipfile.ZipInfo], zip_bytes: int, most_members: int) -> None:
    """Refuse a zip that has too many members, or would expand to an implausible size."""
    check_count("members", (len(members),), most_members)
    unpacked_bytes = sum(member.file_size for member in members)
    if unpacked_bytes > most_unpacked_bytes(zip_bytes):
        raise WxError(
            f"is a zip that expands to {unpacked_bytes:,} bytes, over the limit of "
            f"{MAX_EXPANSION} times its size. If you trust it, unpack it."
        )


def check_readable(member: zipfile.ZipInfo) -> None:
    """Refuse a member whose bytes cannot be had, or are only the path of another file."""
    if member.flag_bits & _ENCRYPTED_FLAG or member.compress_type not in _METHODS:
        raise WxError("is encrypted, or compressed by a rare method. Unpack the zip")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise WxError("is a link. Unpack the zip, or make it again with the file itself")


def header_length(header: bytes) -> int:
    """How far a member's bytes lie from the start of its `LOCAL_HEADER`."""
    name_length, extra_length = LOCAL_HEADER.unpack(header)
    return LOCAL_HEADER.size + name_length + extra_length


def verified_blocks(
    member: zipfile.ZipInfo, open_content: Callable[[], IO[bytes]]
) -> Iterator[bytes]:
    """A member's content. `zipfile` gives no more than the size that the zip declares."""
    with open_content() as content:
        for start in range(0, member.file_size, _BLOCK_BYTES):
            size = min(_BLOCK_BYTES, member.file_size - start)
            try:
                block = content.read(size)
            except zipfile.BadZipFile as error:
                raise zipfile.BadZipFile("it fails its checksum") from error
            except EOFError:
                block = b""
            if len(block) < size:
                raise EOFError("it is cut short")
            yield block
