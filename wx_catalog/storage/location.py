"""One interface to a file or a folder, whether it is on a disk, in a bucket or on a web server.

Code that reads catalogs and sources takes a `Location`, and need not know which kind it has.
`locate` makes one. Nothing is written through it: see `atomic`, and `Url.write` for a bucket.
"""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol, Self, TypeVar

import xxhash

from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.status import Entries, FileStatus
from wx_catalog.storage.url import Url, is_url

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_HASHED_BYTES = 32 << 20  # At once. Each thread that hashes holds this much.


class PositionedReader(Protocol):
    """An open file that is read at given positions."""

    def size(self) -> int:
        """The file's length in bytes. For a remote file, this costs a request."""

    def read_into(self, buffers: Sequence[memoryview], start: int) -> int:
        """Fill the byte buffers in turn from position `start`, as `os.preadv` does.

        Returns the number of bytes read, which is fewer than they hold if the file ends first.
        """


class Location(Protocol):
    """A file or a folder, which need not exist. It can be hashed, compared and pickled.

    Faults are raised as OSError. FileNotFoundError means that the disk or the store said so.
    """

    @property
    def name(self) -> str:
        """The last part of the path."""

    @property
    def parent(self) -> Self:
        """The folder that holds it."""

    @property
    def address(self) -> Path | str:
        """The path or the whole URL, to open it by. Show a URL only as its `public_address`."""

    @property
    def local_path(self) -> Path | None:
        """The path on this machine, for code that needs file descriptors. None if remote."""

    @property
    def batch_bytes(self) -> int:
        """How many bytes are worth asking for at once, in one read or in one `run_reads`."""

    @property
    def reads_are_cheap(self) -> bool:
        """Whether a listing or a small read is quick enough to make just as a check."""

    @property
    def trusts_stamps(self) -> bool:
        """Whether a file's stamp stands in for a hash of its bytes, which are dear to fetch."""

    def __hash__(self) -> int: ...

    def __truediv__(self, name: str) -> Self:
        """The file or folder of this name or relative path, in this folder."""

    def __str__(self) -> str:
        """The name for messages and labels, without a password or the values of a query."""

    def status(self) -> FileStatus | None:
        """The file's size and stamp, or None if nothing is there."""

    def is_file(self) -> bool:
        """Whether a file is here, as far as can be told."""

    def entries(self) -> Entries:
        """What lies directly in the folder."""

    def file_statuses(self, prefix: str = "") -> dict[str, FileStatus] | None:
        """Every file under the folder, by relative path, if one listing gives their statuses.

        With a `prefix`, only those whose path starts with it.
        """

    def read_bytes(self) -> bytes:
        """The whole file."""

    def read_range(self, start: int, end: int) -> bytes:
        """The bytes from `start` up to `end`, which the file must have."""

    def open(self, status: FileStatus) -> BinaryIO:
        """Open the file, whose status the caller has taken, as a seekable binary file."""

    def open_positioned(self) -> AbstractContextManager[PositionedReader]:
        """Open the file for reads into buffers. A local file is opened once for each use.

        A missing file raises FileNotFoundError, here or at the first read.
        """

    def run_reads(self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Call `read` on each item: in threads where requests mostly wait, in turn on a disk."""

    def read_cached(self, read: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return `read(self, *arguments)`, for a small part of a file that never changes.

        Where a read costs a request, the result is kept for the life of the process.
        """


def locate(
    address: str | os.PathLike[str], *, root: Path | None = None, anonymous: bool = False
) -> Location:
    """The location that a user's path or URL names.

    A relative path starts from `root`, if that is given. `anonymous` sends a bucket no credentials.
    """
    if is_url(address):
        return Url.parse(str(address), anonymous=anonymous)
    path = Path(address).expanduser()
    return LocalPath(path if root is None else root / path)


def content_hash(location: Location, status: FileStatus, advance: Callable[[int], None]) -> str:
    """Hash a file's bytes with XXH3-128. `advance` is told the size of each block that is read."""
    hasher = xxhash.xxh3_128()
    block_bytes = min(status.size + 1, location.batch_bytes, _MAX_HASHED_BYTES)
    block = memoryview(bytearray(block_bytes))
    with location.open(status) as file:
        while size := file.readinto(block):  # type: ignore[attr-defined]
            hasher.update(block[:size])
            advance(size)
    return hasher.hexdigest()
