"""Writing and removing local files so that a kill or a power cut never leaves half of one."""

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
def atomic_write(
    path: Path, *, durable: bool = True, temporary: Path | None = None
) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` when the block ends without an error.

    Readers see the old file or the whole new one. `durable` flushes it to the disk, which only a
    cache may skip. `temporary` is where it is written, and must be on the same file system.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary or temporary_beside(path)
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
    with atomic_write(path, durable=False) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    """Write a JSON file atomically. It is indented for people to read, unless it is long."""
    text = json.dumps(value)
    if len(text) <= _MAX_INDENTED_CHARACTERS:  # Only compact JSON is encoded in C.
        text = json.dumps(value, indent=1)
    with atomic_write(path) as file:
        file.write(text.encode() + b"\n")


def read_json(path: Path, advice: str) -> Any:
    """Read a JSON file. If that fails, the error's message ends with `advice`."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise WxError(f"{path}: cannot be read ({error}). {advice}") from error


def remove_tree(path: Path) -> None:
    """Delete a folder. It is renamed first, so that a kill never leaves half of it in view."""
    hidden = path.rename(temporary_beside(path))
    shutil.rmtree(hidden)
