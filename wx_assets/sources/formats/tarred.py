"""A tar of NetCDF, HDF5 or GRIB files. Its members are read where they lie."""

import tarfile
from collections import Counter
from itertools import islice
from typing import BinaryIO

from wx_assets.sources.formats.container import member_parts
from wx_assets.sources.model.limits import MAX_MEMBERS
from wx_catalog.errors import WxError
from wx_catalog.storage.ranges import RangeFile, read_exactly

_BLOCK_BYTES = 1 << 20


def is_tar(head: bytes) -> bool:
    """Whether a file starts with a tar header. Old ones have no signature, but a checksum."""
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


class TarContainer:
    """An open tar, as a `Container`."""

    kind = "tar"

    def __init__(self, file: BinaryIO, members: list[tarfile.TarInfo]) -> None:
        self._file = file
        self._members = members
        self.member_paths = [member.name + "/" * member.isdir() for member in members]
        self._uses = Counter(tuple(member_parts(path)) for path in self.member_paths)

    def open_member(self, number: int) -> BinaryIO:
        """The member as a file in which seeking is cheap."""
        member = self._members[number]
        if not member.isreg() or member.issparse():
            raise WxError("is a link, a sparse file or a device. Unpack the tar")
        if self._uses[tuple(member_parts(member.name))] > 1:
            raise WxError("is there twice. Unpack the tar, which keeps the later one")

        def read_range(start: int, end: int) -> bytes:
            return read_exactly(self._file, member.offset_data + start, end - start)

        return RangeFile.open(member.name, member.size, read_range)


def list_tar(file: BinaryIO) -> list[tarfile.TarInfo]:
    """A tar's members, unless they are too many or some may be lost."""
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:", errors="replace") as archive:
            members = list(islice(archive, MAX_MEMBERS + 1))
            end = archive.offset
    except (tarfile.TarError, MemoryError) as error:
        raise ValueError(f"a header of the tar is wrong: {error}") from error
    if len(members) > MAX_MEMBERS:
        raise WxError(f"has members over the limit of {MAX_MEMBERS:,}. Unpack it.")
    # `tarfile` takes a damaged or missing header for the end, which is rightly marked by zeros.
    block = read_exactly(file, end, tarfile.BLOCKSIZE)
    while block:
        if block.strip(b"\0"):
            raise WxError(
                "is a damaged tar, or several in one. Fetch it again, or unpack it with `tar -xif`."
            )
        block = file.read(_BLOCK_BYTES)
    return members
