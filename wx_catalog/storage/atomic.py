"""Writing and removing local files so that a kill or a power cut never leaves half of one."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from wx_catalog.errors import WxError
from wx_catalog.storage.location import Location

TEMPORARY_PREFIX = ".tmp-"
_BUFFER_BYTES = 1 << 18
_MAX_INDENTED_CHARACTERS = 1 << 16
_WRITE_CURES: dict[int | None, str] = {
    errno.ENOSPC: "Free some space",
    errno.EDQUOT: "Free some space or have the quota raised",
    errno.EFBIG: "Free some space or raise the limit on a file's size",
    errno.EROFS: "Choose a writable place, which for a run is the setting `output`",
    errno.EACCES: "Fix the permissions",
    errno.EPERM: "Fix the permissions",
    errno.EISDIR: "Move the folder that is in its place",
    errno.ENOTDIR: "Move the file that is in the place of its folder",
    errno.EEXIST: "Move the file that is in the place of its folder",
}


def temporary_beside(path: Path) -> Path:
    """A new hidden name in the same folder, so that renaming it to `path` is atomic."""
    return path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def explaining_write_faults(path: Path) -> Iterator[None]:
    """Turn an OSError in a block that writes `path` into a WxError, with the cure for its cause."""
    try:
        yield
    except OSError as error:
        cure = _WRITE_CURES.get(error.errno, "Check the disk and the mount")
        cause = error.strerror or error
        raise WxError(f"{path}: cannot be written ({cause}). {cure}, then try again.") from error


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` when the block ends without an error.

    Readers see the old file or the whole new one. `durable` flushes it to the disk, which only a
    cache may skip.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(path)
    try:
        with temporary.open("xb", buffering=_BUFFER_BYTES) as file:
            yield file
        if durable:
            sync(temporary)
        temporary.replace(path)
        if durable:
            sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def download(source: Location, path: Path) -> None:
    """Copy a small file to `path`, as a cached copy that need not survive a power cut."""
    content = source.read_bytes()
    with explaining_write_faults(path), atomic_write(path, durable=False) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    """Write a JSON file atomically. It is indented for people to read, unless it is long."""
    text = json.dumps(value)
    if len(text) <= _MAX_INDENTED_CHARACTERS:  # Only compact JSON is encoded in C.
        text = json.dumps(value, indent=1)
    with atomic_write(path) as file:
        file.write(text.encode() + b"\n")


def read_json(path: Path, advice: str) -> Any:
    """Read a JSON file. If it is missing or damaged, the error's message ends with `advice`."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        cure = access_advice(error) or advice
        raise WxError(f"{path}: cannot be read ({error}). {cure}") from error


def access_advice(error: BaseException | None) -> str | None:
    """The next step after a failed read, if its cause is not that the file is lost or damaged."""
    if isinstance(error, PermissionError):
        return "Ask its owner for permission to read it."
    if isinstance(error, IsADirectoryError):
        return "Move away the folder that is in this file's place, and restore the file."
    if not isinstance(error, OSError) or isinstance(error, FileNotFoundError):
        return None
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "Close some files, or raise the limit with `ulimit -n`."
    if error.errno in (None, errno.EINVAL, errno.ENOTDIR):  # Damaged archives give these too.
        return None
    return "Check the disk, the mount or the connection, then try again."


def remove_tree(path: Path) -> None:
    """Delete a folder. It is renamed first, so that a kill never leaves half of it in view."""
    hidden = path.rename(temporary_beside(path))
    shutil.rmtree(hidden)
