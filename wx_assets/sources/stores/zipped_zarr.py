"""A Zarr store inside a zip, as a `Location`, so that it is read like a store in a folder.

A member's stamp is its checksum in the zip's directory. When the zip is written anew, only the
chunks that differ are therefore hashed and decoded again.
"""

import errno
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import BinaryIO, ClassVar, TypeVar, cast

from wx_assets.sources.formats.container import ZARR_MARKS, is_data, member_parts
from wx_assets.sources.formats.unpacked import unpacked_members
from wx_assets.sources.formats.zipped import (
    LOCAL_HEADER,
    check_limits,
    check_readable,
    header_length,
    verified_blocks,
)
from wx_assets.sources.model.found import ChangedError
from wx_assets.sources.model.ignore import is_hidden
from wx_assets.sources.model.limits import MAX_ZARR_MEMBERS
from wx_catalog.errors import WxError
from wx_catalog.storage.location import Location
from wx_catalog.storage.ranges import RangeFile
from wx_catalog.storage.status import UNUSABLE, Entries, FileStatus

Item = TypeVar("Item")
Result = TypeVar("Result")

_KEPT_DIRECTORIES = 32


def zarr_inside(location: Location) -> Location | None:
    """The root of the Zarr store in a zip, which may lie in a folder there.

    None for any other file, also for a damaged one: reading it as a file will say what is wrong.
    """
    status = location.status()
    if status is None or status == UNUSABLE:
        return None
    archive = _Archive(location, status, uuid.uuid4().hex)
    try:
        members = _directory_of(archive).members
    except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError):
        return None
    root = _store_root(members)
    if root is None:
        return None
    _check_members(members, root, status.size)
    return ZipPath(location, root, archive)


@dataclass(frozen=True)
class _Archive:
    """A zip in the state in which one search found it."""

    location: Location
    status: FileStatus
    search: str  # Unique, as a server need not give a stamp by which to tell two states apart.


class _ZipDirectory:
    """The files and folders in a zip, by their paths. That of the top folder is empty."""

    def __init__(self, listed: list[zipfile.ZipInfo], directory_start: int) -> None:
        # Zarr's ZipStore cannot replace a member, so it adds another. The last one counts.
        self.members = {
            "/".join(member_parts(member.filename)): member
            for member in listed
            if not member.filename.endswith(("/", "\\"))
        }
        starts = sorted(member.header_offset for member in listed)
        self.ends = dict(zip(starts, [*starts[1:], directory_start], strict=False))  # By start.
        self.folders: dict[str, Entries] = defaultdict(dict)
        for path, member in self.members.items():
            folder, _, name = path.rpartition("/")
            self.folders[folder][name] = _status_of(member)
            while folder:
                folder, _, name = folder.rpartition("/")
                self.folders[folder][f"{name}/"] = None

    def files_under(self, folder: str) -> Iterator[tuple[str, FileStatus]]:
        """Each file at any depth under a folder, with its path from there."""
        for name, status in self.folders.get(folder, {}).items():
            if status is None:
                for path, inner_status in self.files_under(f"{folder}/{name}".strip("/")):
                    yield name + path, inner_status
            else:
                yield name, status


@lru_cache(_KEPT_DIRECTORIES)
def _directory_of(archive: _Archive) -> _ZipDirectory:
    """Read once in each process, as it is too large to send with every task."""
    with archive.location.open(archive.status) as file, zipfile.ZipFile(file) as opened:
        return _ZipDirectory(opened.infolist(), opened.start_dir)


def _status_of(member: zipfile.ZipInfo) -> FileStatus:
    return FileStatus(member.file_size, f"crc-{member.CRC:08x}")


def _store_root(paths: Iterable[str]) -> str | None:
    """The highest folder that holds Zarr's metadata."""
    marked: list[list[str]] = []
    for path in paths:
        *folders, name = path.split("/")
        if name in ZARR_MARKS and not any(map(is_hidden, folders)):
            marked.append(folders)
    marked.sort(key=len)
    return "/".join(marked[0]) if marked else None


def _check_members(members: dict[str, zipfile.ZipInfo], root: str, zip_bytes: int) -> None:
    check_limits(list(members.values()), zip_bytes, MAX_ZARR_MEMBERS)
    for path, member in members.items():
        if not root or path.startswith(f"{root}/"):
            try:
                check_readable(member)
            except WxError as error:
                raise WxError(f"its member {path!r}: {error}") from None
        elif is_data(path):
            raise WxError(
                f"holds {path!r} beside the Zarr store {root!r}. "
                "Unpack it, or give each store a zip of its own."
            )


@dataclass(frozen=True)
class ZipPath:
    """A file or a folder in a zip. The zip itself may be local or remote."""

    zip_file: Location
    path: str  # In the zip. Empty for its top folder.
    archive: _Archive = field(compare=False)

    local_path: ClassVar[None] = None

    @property
    def name(self) -> str:
        """The last part of the path."""
        return PurePosixPath(self.path).name or self.zip_file.name

    @property
    def parent(self) -> "ZipPath":
        """The folder that holds it. The zip's top folder is its own parent."""
        return replace(self, path=self.path.rpartition("/")[0])

    @property
    def address(self) -> str:
        """The zip's address and then the path in it, which no other library can open."""
        return f"{self.zip_file.address}/{self.path}".rstrip("/")

    @property
    def batch_bytes(self) -> int:
        """As for the zip."""
        return self.zip_file.batch_bytes

    @property
    def reads_are_cheap(self) -> bool:
        """As for the zip."""
        return self.zip_file.reads_are_cheap

    @property
    def trusts_stamps(self) -> bool:
        """As for the zip."""
        return self.zip_file.trusts_stamps

    def __truediv__(self, name: str) -> "ZipPath":
        return replace(self, path=f"{self.path}/{name}".strip("/"))

    def __str__(self) -> str:
        return f"{self.zip_file}/{self.path}".rstrip("/")

    def status(self) -> FileStatus | None:
        """The member's size and checksum. Raises ChangedError if the zip has been replaced."""
        if self.zip_file.status() != self.archive.status:
            raise ChangedError(str(self.zip_file))
        return _status_of(self._member()) if self.is_file() else None

    def is_file(self) -> bool:
        """Whether the zip has a member of this path."""
        return self.path in _directory_of(self.archive).members

    def entries(self) -> Entries:
        """The folder's listing, which is empty if the folder is not there."""
        return dict(_directory_of(self.archive).folders.get(self.path, {}))

    def file_statuses(self, prefix: str = "") -> dict[str, FileStatus]:
        """The members under the folder whose relative paths start with `prefix`, by those paths."""
        files = _directory_of(self.archive).files_under(self.path)
        return {path: status for path, status in files if path.startswith(prefix)}

    def read_bytes(self) -> bytes:
        """The whole member, which must pass its checksum."""
        return b"".join(self._blocks())

    def read_range(self, start: int, end: int) -> bytes:
        """A part of the member. A deflated one is unpacked once for all such reads."""
        member = self._member()
        end = min(end, member.file_size)
        if member.compress_type == zipfile.ZIP_STORED:
            header = self._read_in_zip(member, 0, LOCAL_HEADER.size)
            offset = header_length(header)
            return self._read_in_zip(member, offset + start, offset + end)
        with unpacked_members(self.archive) as unpacked:
            read = unpacked.unpack_once(member.header_offset, member.file_size, self._blocks())
            return read(start, end)

    def open(self, status: FileStatus) -> BinaryIO:
        """Open the member. Reading it to its end verifies its checksum, and seeking is slow."""
        member = self._member()
        size = _directory_of(self.archive).ends[member.header_offset] - member.header_offset
        packed = RangeFile.open(self.path, size, partial(self._read_in_zip, member))
        packed.seek(header_length(packed.read(LOCAL_HEADER.size)))
        return cast(BinaryIO, zipfile.ZipExtFile(packed, "r", member))

    def open_positioned(self) -> nullcontext["_MemberReader"]:
        """A reader of parts of the member."""
        return nullcontext(_MemberReader(self, self._member().file_size))

    def run_reads(self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """As for the zip."""
        return self.zip_file.run_reads(read, items)

    def read_cached(self, read: Callable[..., Result], *arguments: Hashable) -> Result:
        """Read again each time, as the zip may be replaced."""
        return read(self, *arguments)

    def _member(self) -> zipfile.ZipInfo:
        member = _directory_of(self.archive).members.get(self.path)
        if member is None:
            raise FileNotFoundError(errno.ENOENT, "no such member", str(self))
        return member

    def _blocks(self) -> Iterator[bytes]:
        member = self._member()
        return verified_blocks(member, partial(self.open, _status_of(member)))

    def _read_in_zip(self, member: zipfile.ZipInfo, start: int, end: int) -> bytes:
        """The zip's own bytes, counted from the start of the member's header."""
        return self.zip_file.read_range(member.header_offset + start, member.header_offset + end)


@dataclass(frozen=True)
class _MemberReader:
    member: ZipPath
    length: int

    def size(self) -> int:
        return self.length

    def read_into(self, buffers: Sequence[memoryview], start: int) -> int:
        position = start
        for buffer in buffers:
            if position < self.length:
                content = self.member.read_range(position, position + len(buffer))
                buffer[: len(content)] = content
                position += len(content)
        return position - start
