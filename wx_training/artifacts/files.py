"""Writes that a kill cannot tear, and locks that die with their process."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import filelock

from wx_training.errors import WxError

TEMPORARY_PREFIX = ".tmp-"


def temporary_beside(path: Path) -> Path:
    return path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Readers see the old file or the whole new one. Only a cache may skip `durable`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(path)
    try:
        with temporary.open("xb", buffering=1 << 18) as file:
            yield file
        if durable:
            sync(temporary)
        temporary.replace(path)
        if durable:
            sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(value, indent=1).encode() + b"\n")


def read_json(path: Path, advice: str = "Restore it from a copy of the catalog.") -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise WxError(f"{path}: cannot be read ({error}). {advice}") from error


@contextmanager
def locked(path: Path, *, busy: str | None = None) -> Iterator[None]:
    """Hold an exclusive lock. Wait for it, unless `busy` gives the message to fail with."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=busy is None)
    except filelock.Timeout:
        raise WxError(busy) from None
    except (OSError, NotImplementedError) as error:
        raise WxError(
            f"{path}: cannot be locked ({error}). "
            "Put the catalog on a writable file system that supports flock."
        ) from error
    try:
        yield
    finally:
        lock.release()
