"""A remote object or folder, with the few operations of a path that wx needs, each retried."""

import os
import re
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from time import sleep
from typing import Any, BinaryIO, ClassVar, TypeVar
from urllib.parse import quote, unquote

from wx_catalog.errors import WxError
from wx_catalog.storage.client import Client, Entries, FileStatus
from wx_catalog.storage.ranges import RangeFile

Item = TypeVar("Item")
Result = TypeVar("Result")

_PAUSES = (0.1, 0.4, 1.5, 4.0)  # Seconds before each new try.
_AT_ONCE = 32
_starting = threading.Lock()


def is_url(text: object) -> bool:
    return isinstance(text, str) and bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", text))


@dataclass(frozen=True)
class Url:
    address: str
    anonymous: bool = False

    local_path: ClassVar[None] = None
    batch_bytes: ClassVar[int] = 64 << 20
    trusts_stamps: ClassVar[bool] = True

    @classmethod
    def parse(cls, text: str, *, anonymous: bool = False) -> "Url":
        url = cls(text.rstrip("/"), anonymous)
        if url.scheme not in ("s3", "gs", "https", "http") or "://" not in url.address:
            raise WxError(f"{text}: wx reads s3://, gs:// and https://. Use one, or a local path.")
        return url

    @property
    def scheme(self) -> str:
        return self.address.partition("://")[0]

    @property
    def is_web(self) -> bool:
        return self.scheme.startswith("http")

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        above = self.address.rpartition("/")[0]
        return self if above.endswith("/") else replace(self, address=above)

    def __str__(self) -> str:
        """Without a password or a query, which may be secret."""
        if not self.is_web:
            return self.address
        return unquote(re.sub(r"(?<=://)[^/]*@|\?.*", "", self.address))

    def __truediv__(self, name: str) -> "Url":
        name = (quote(name) if self.is_web else name).rstrip("/")
        return replace(self, address=f"{self.address}/{name}") if name else self

    def status(self) -> FileStatus | None:
        """None if nothing is there."""
        try:
            return self._retried(lambda client: client.status(self.address))
        except FileNotFoundError:
            return None

    def is_file(self) -> bool:
        """For a guess at what lies here. Some servers deny access to a name that they lack."""
        try:
            return self.status() is not None
        except (IsADirectoryError, PermissionError):
            return False

    def entries(self) -> Entries:
        try:
            return self._retried(lambda client: client.entries(self.address))
        except FileNotFoundError:
            return {}

    def objects(self) -> dict[str, FileStatus] | None:
        return self._retried(lambda client: client.objects(self.address))

    def read_bytes(self) -> bytes:
        return self._retried(lambda client: client.read(self.address, None))

    def read_range(self, start: int, end: int) -> bytes:
        return self._retried(lambda client: client.read(self.address, (start, end)))

    def file_statuses(self) -> dict[str, FileStatus] | None:
        return self.objects()

    def open(self, status: FileStatus) -> BinaryIO:
        return RangeFile.open(str(self), status.size, self.read_range)

    def open_positioned(self) -> nullcontext["_RequestReader"]:
        return nullcontext(_RequestReader(self))

    def run_reads(self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return at_once(read, items)

    def read_cached(self, read: Callable[..., Result], *arguments: Hashable) -> Result:
        return _cached_call(read, self, *arguments)

    def _retried(self, attempt: Callable[[Client], Result]) -> Result:
        pauses = iter(_PAUSES)
        while True:
            try:
                with _starting:
                    client = _client(os.getpid(), self.scheme, self.anonymous)
                return attempt(client)
            except OSError as error:
                if not isinstance(error, ConnectionError) or not (pause := next(pauses, None)):
                    error.filename = str(self)
                    raise
                sleep(pause)


@dataclass(frozen=True)
class _RequestReader:
    """Positioned reads of a remote file, with one request for each."""

    url: Url

    def size(self) -> int:
        return self.url._retried(lambda client: client.status(self.url.address)).size

    def read_into(self, buffers: Sequence[memoryview], start: int) -> int:
        wanted = sum(len(buffer) for buffer in buffers)
        content = memoryview(self.url.read_range(start, start + wanted))
        position = 0
        for buffer in buffers:
            part = content[position : position + len(buffer)]
            buffer[: len(part)] = part
            position += len(part)
        return len(content)


@lru_cache(4096)
def _cached_call(function: Callable[..., Any], *arguments: Hashable) -> Any:
    return function(*arguments)


def at_once(work: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """Many requests, each of which mostly waits."""
    return list(waiting_threads().map(work, items))


def waiting_threads() -> ThreadPoolExecutor:
    return _threads(os.getpid())


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_AT_ONCE, "wx-remote")


@cache
def _client(process: int, scheme: str, anonymous: bool) -> Client:
    """One for each process, as connections must not cross a fork."""
    if scheme.startswith("http"):
        from wx_catalog.storage.web import Web

        return Web()
    from wx_catalog.storage.cloud import Cloud

    return Cloud(scheme, anonymous)
