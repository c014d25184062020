"""Recognizing a file's format by its first bytes, and opening the file as a `Source`.

`FORMATS` lists every format that wx reads from a single file: a new one is an entry there.
A file's suffix does not decide its format, as archives send GRIB and zips under the name `.nc`.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.compressed import compression_of, open_unpacked, plain_name
from wx_assets.sources.formats.container import Container, ContainerSource
from wx_assets.sources.formats.hdf5_spans import hdf5_spans
from wx_assets.sources.formats.netcdf import open_netcdf3, open_netcdf4
from wx_assets.sources.formats.tarred import TarContainer, is_tar, list_tar
from wx_assets.sources.formats.unpacked import unpacked_members
from wx_assets.sources.formats.yearly import YearlyHDF5, is_yearly, open_hdf5
from wx_assets.sources.formats.zipped import open_zip
from wx_assets.sources.model.limits import most_unpacked_bytes
from wx_assets.sources.model.protocol import Source
from wx_catalog.errors import WxError, missing_extra
from wx_catalog.storage.status import FileStatus

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_SIGNATURE_OFFSETS = (0, 512, 1024, 2048, 4096)  # A block of the user's may come first.
_HEAD_BYTES = _HDF5_SIGNATURE_OFFSETS[-1] + len(_HDF5_SIGNATURE)
_ZIP_SIGNATURE = b"PK\x03\x04"
_MAX_DEPTH = 3  # As for gzipped files in a gzipped tar.

# How files begin that wx recognizes but does not read, and what it tells the user.
_UNSUPPORTED = {
    b"\x1f\x9d": "is compressed with `compress`. Unpack it",
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard. Unpack it",
    b"\x0e\x03\x13\x01": "is HDF4. Convert it with `h4tonccf_nc4`",
    _ZIP_SIGNATURE: "is a zip inside another file. Unpack it",
    b"version https://git-lfs": "is only a Git LFS pointer. Run `git lfs pull`",
}


class Nesting(NamedTuple):
    """Where a file lies: in which real file, and in which containers and compressions there."""

    outer_name: Hashable
    outer_status: FileStatus
    members: tuple[str, ...] = ()  # From the outside in. Empty for the real file itself.


@dataclass(frozen=True)
class RawFile:
    """An open file whose format is yet to be recognized."""

    file: BinaryIO
    head: bytes  # Its first bytes.
    name: str  # Without its folder.
    options: ReadOptions
    path: Path | None  # None if it is remote, or a member of a container.
    nesting: Nesting


class FileFormat(NamedTuple):
    """How to recognize the files of one format, and how to open one."""

    matches: Callable[[RawFile], bool]
    open: Callable[[RawFile], AbstractContextManager[Source]]


def open_format(
    file: BinaryIO, name: str, options: ReadOptions, path: Path | None, status: FileStatus
) -> AbstractContextManager[Source]:
    """Open a real file in the first of `FORMATS` that it matches. See `RawFile` for arguments."""
    nesting = Nesting(getattr(file, "name", name), status)
    return _open_raw(RawFile(file, file.read(_HEAD_BYTES), name, options, path, nesting))


def _open_inner(outer: RawFile, file: BinaryIO, member: str) -> AbstractContextManager[Source]:
    """Open a container's member, or the content of a compressed file."""
    nesting = outer.nesting._replace(members=(*outer.nesting.members, member))
    if len(nesting.members) > _MAX_DEPTH:
        raise WxError(f"is packed more than {_MAX_DEPTH} times over. Unpack it.")
    name = PurePosixPath(member).name
    return _open_raw(RawFile(file, file.read(_HEAD_BYTES), name, outer.options, None, nesting))


def _open_members(raw: RawFile, container: Container) -> ContainerSource:
    return ContainerSource(container, lambda file, member: _open_inner(raw, file, member))


def _open_raw(raw: RawFile) -> AbstractContextManager[Source]:
    for file_format in FORMATS:
        if file_format.matches(raw):
            return file_format.open(raw)
    raise WxError(f"{_why_unreadable(raw.head)}, or move it out of the source.")


def _why_unreadable(head: bytes) -> str:
    for signature, cause in _UNSUPPORTED.items():
        if head.startswith(signature):
            return cause
    if not head:
        return "is empty. Fetch it again"
    return "is not NetCDF, HDF5, GRIB or a zip of them. Fetch it again"


def _is_netcdf3(raw: RawFile) -> bool:
    return raw.head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05"))


@contextmanager
def _open_netcdf3(raw: RawFile) -> Iterator[Source]:
    yield open_netcdf3(raw.file, raw.options)


def _is_hdf5(raw: RawFile) -> bool:
    return any(raw.head.startswith(_HDF5_SIGNATURE, offset) for offset in _HDF5_SIGNATURE_OFFSETS)


@contextmanager
def _open_hdf5(raw: RawFile) -> Iterator[Source]:
    """NetCDF-4 and yearly HDF5 begin alike. Only the arrays inside tell them apart."""
    with hdf5_spans(raw.file) as spans, open_hdf5(raw.path or raw.file) as hdf5:
        if is_yearly(hdf5, raw.options):
            yield YearlyHDF5(hdf5, raw.name, raw.options, spans, is_local=raw.path is not None)
        else:
            with open_netcdf4(hdf5, raw.options, spans) as netcdf:
                yield netcdf


def _is_zip(raw: RawFile) -> bool:
    return raw.head.startswith(_ZIP_SIGNATURE) and not raw.nesting.members


@contextmanager
def _open_zip(raw: RawFile) -> Iterator[Source]:
    with (
        open_zip(raw.file, raw.nesting.outer_status) as container,
        _open_members(raw, container) as source,
    ):
        yield source


def _is_tar(raw: RawFile) -> bool:
    return is_tar(raw.head)


@contextmanager
def _open_tar(raw: RawFile) -> Iterator[Source]:
    outer_name, status, members = raw.nesting
    with unpacked_members((outer_name, status)) as unpacked:
        key = (members, raw.head)
        if key not in unpacked.listings or status.stamp == "":
            unpacked.listings[key] = list_tar(raw.file)
        with _open_members(raw, TarContainer(raw.file, unpacked.listings[key])) as source:
            yield source


def _is_compressed(raw: RawFile) -> bool:
    return compression_of(raw.head) is not None


@contextmanager
def _open_compressed(raw: RawFile) -> Iterator[Source]:
    compression = compression_of(raw.head)
    assert compression is not None
    outer_name, status, members = raw.nesting
    most_bytes = most_unpacked_bytes(status.size)
    with (
        unpacked_members((outer_name, status)) as unpacked,
        open_unpacked(raw.file, compression, unpacked, (members, raw.head), most_bytes) as file,
        _open_inner(raw, file, plain_name(raw.name)) as source,
    ):
        yield source


def _is_grib(raw: RawFile) -> bool:
    """A bulletin's heading may come before the first message, so all of the head is searched."""
    if raw.head.startswith(tuple(_UNSUPPORTED)):
        return False
    return re.search(rb"\AGRIB|GRIB...[\x01\x02]", raw.head, re.DOTALL) is not None


@contextmanager
def _open_grib(raw: RawFile) -> Iterator[Source]:
    try:
        from wx_assets.sources.formats.grib import Grib
    except ImportError as error:
        raise missing_extra("is GRIB, which", "grib") from error
    yield Grib(raw.file, raw.options)


FORMATS = (
    FileFormat(_is_tar, _open_tar),  # Keep it first: a tar of HDF5 also matches as HDF5.
    FileFormat(_is_compressed, _open_compressed),
    FileFormat(_is_netcdf3, _open_netcdf3),
    FileFormat(_is_hdf5, _open_hdf5),
    FileFormat(_is_zip, _open_zip),
    FileFormat(_is_grib, _open_grib),  # Keep it last: it also matches a file that contains GRIB.
)
