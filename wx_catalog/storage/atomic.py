"""Writes that a kill cannot tear."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from wx_catalog.errors import WxError
from wx_catalog.storage.url import Url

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
def atomic_write(
    path: Path, *, durable: bool = True, temporary: Path | None = None
) -> Iterator[IO[bytes]]:
    """Readers see the old file or the whole new one. Only a cache may skip `durable`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary or temporary_beside(path)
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


def fetch(origin: Url, path: Path) -> Path:
    content = origin.read_bytes()
    with atomic_write(path, durable=False) as file:
        file.write(content)
    return path


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as file:
        file.write(_as_json(value).encode() + b"\n")


def _as_json(value: Any) -> str:
    """Indented for people, unless it is long: only compact JSON is encoded in C."""
    compact = json.dumps(value)
    return compact if len(compact) > 1 << 16 else json.dumps(value, indent=1)


def read_json(path: Path, advice: str) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise WxError(f"{path}: cannot be read ({error}). {advice}") from error


def remove_tree(path: Path) -> None:
    """Take a folder's name away first, so that a kill never leaves half of it in view."""
    shutil.rmtree(path.rename(temporary_beside(path)))
