"""A `Location` in a bucket or on a web server, whose requests are tried again after a fault."""

import os
import re
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from time import sleep
from typing import Any, BinaryIO, ClassVar, TypeVar
from urllib.parse import quote, unquote

from wx_catalog.errors import WxError
from wx_catalog.storage.address import Address, public_address
from wx_catalog.storage.client import Client, Listing, PlainRequest, Receiver
from wx_catalog.storage.ranges import RangeFile
from wx_catalog.storage.status import Entries, FileStatus
from wx_catalog.storage.threads import request_threads

__all__ = ["Url", "is_url", "request_threads"]

Item = TypeVar("Item")
Result = TypeVar("Result")

_SCHEMES = ("s3", "gs", "az", "https", "http")
_PAUSES = (0.1, 0.4, 1.5, 4.0)  # Seconds before each new try.
_client_lock = threading.Lock()


def is_url(text: object) -> bool:
    """Whether this is text that starts with a scheme, even one that wx cannot read."""
    return isinstance(text, str) and bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", text))


@dataclass(frozen=True, repr=False)
class Url:
    """A remote file or folder."""

    address: str
    anonymous: bool = False  # Whether to send a bucket no credentials, even if there are some.
    distinction: str = ""  # Gives it a name of its own, beside a URL with other credentials.
    # The query of the folder in which it was found. A file's own signature fits no other file.
    folder_query: str = field(default="", compare=False)

    local_path: ClassVar[None] = None
    batch_bytes: ClassVar[int] = 64 << 20
    reads_are_cheap: ClassVar[bool] = False
    trusts_stamps: ClassVar[bool] = True

    @classmethod
    def parse(cls, text: str, *, anonymous: bool = False) -> "Url":
        """Make one from a user's text, and refuse a scheme that wx cannot read."""
        has_query = bool(Address.parse(text).query)
        url = cls(text if has_query else text.rstrip("/"), anonymous)
        login = url.parts.login
        if url.scheme not in _SCHEMES or "://" not in url.address:
            problem = "wx reads s3://, gs://, az:// and https://. Use one, or a local path."
        elif login and not url.is_web:
            problem = "a bucket's address takes no credentials. Give them as for its cloud's CLI."
        elif re.search(r"[/?#]", login):
            problem = "its password has a /, ? or #. Write those as %2F, %3F and %23."
        else:
            return url
        raise WxError(f"{public_address(text)}: {problem}")

    @property
    def parts(self) -> Address:
        """Its scheme, login, path and query. In a bucket, a "?" belongs to the path."""
        parts = Address.parse(self.address)
        if parts.query and not self.is_web:
            return parts._replace(path=f"{parts.path}?{parts.query}", query="")
        return parts

    @property
    def scheme(self) -> str:
        """What comes before "://"."""
        return self.address.partition("://")[0]

    @property
    def is_web(self) -> bool:
        """Whether it is on a web server, where names are percent-encoded, and not in a bucket."""
        return self.scheme.startswith("http")

    @property
    def name(self) -> str:
        """The last part of the path, without a query."""
        path = self.parts.path
        return (unquote(path) if self.is_web else path).rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        """The folder that holds it. A bucket or a host is its own parent."""
        parts = self.parts
        above, _, _ = parts.path.rstrip("/").rpartition("/")
        if not above:
            return self
        return replace(self, address=parts._replace(path=above, query=self.folder_query).whole)

    def __truediv__(self, name: str) -> "Url":
        if self.is_web:
            name = quote(name)
        name = name.rstrip("/")
        if not name:
            return self
        parts = self.parts
        inner = parts._replace(path=f"{parts.path.rstrip('/')}/{name}")
        return replace(self, address=inner.whole, folder_query=parts.query)

    def __str__(self) -> str:
        public = Address.parse(self.address).public(self.distinction)
        return unquote(public) if self.is_web else public

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def with_query(self, query: str) -> "Url":
        """The same file as a link with this query gives it. It keeps its other credentials."""
        parts = self.parts
        linked = parts._replace(query=query).with_items(parts.credentials)
        return replace(self, address=linked.whole)

    def status(self) -> FileStatus | None:
        """The file's status, or None if the store says that it is not there."""
        try:
            return self._request(lambda client: client.status(self.address))
        except FileNotFoundError:
            return None

    def is_file(self) -> bool:
        """Whether a file is here that may be read. It serves for a guess at what a URL names."""
        try:
            return self.status() is not None
        except (IsADirectoryError, PermissionError):  # Some servers deny a name that they lack.
            return False

    def entries(self) -> Entries:
        """The folder's listing, which is empty if the folder is not there."""
        try:
            return self.listing().entries
        except FileNotFoundError:
            return {}

    def listing(self) -> Listing:
        """All that the store says of the folder. Raises FileNotFoundError if it is not there."""
        return self._request(lambda client: client.listing(self.address))

    def file_statuses(self, prefix: str = "") -> dict[str, FileStatus] | None:
        """Every object under a bucket's folder, by relative path. None on a web server."""
        return self._request(lambda client: client.file_statuses(self.address, prefix))

    def read_bytes(self) -> bytes:
        """The whole file, in one request."""
        return self._request(lambda client: client.read(self.address, None))

    def read_range(self, start: int, end: int) -> bytes:
        """The bytes from `start` up to `end`, in one request. Fewer if the file ends first."""
        return self._request(lambda client: client.read(self.address, range(start, end)))

    def sends_ranges(self) -> bool:
        """Whether its server sends a part of a file. One request may be needed to find out."""
        return self._request(lambda client: client.sends_ranges(self.address))

    def download(self, receive: Receiver) -> None:
        """Pass on the whole file as it arrives. After a fault, it starts again."""
        self._request(lambda client: client.download(self.address, receive))

    def plain_request(self) -> PlainRequest | None:
        """A signed GET of the file that any HTTP client can send, if the store takes one."""
        return self._request(lambda client: client.plain_request(self.address))

    def write(self, content: bytes, *, only_if_absent: bool = False) -> None:
        """Write an object in a bucket, where it appears whole or not at all.

        With `only_if_absent`, FileExistsError means that it is there, perhaps from an earlier try.
        """
        address = self.address
        self._request(lambda client: client.write(address, content, only_if_absent=only_if_absent))

    def open(self, status: FileStatus) -> BinaryIO:
        """Open the file as a seekable one, whose blocks are fetched as they are read."""
        return RangeFile.open(str(self), status.size, self.read_range)

    def open_positioned(self) -> nullcontext["_RequestReader"]:
        """A reader that makes one request for each read. Opening it makes none."""
        return nullcontext(_RequestReader(self))

    def run_reads(self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Call `read` on the items in many threads, as each call mostly waits."""
        return list(request_threads().map(read, items))

    def read_cached(self, read: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return `read(self, *arguments)`, and keep the result to save later requests."""
        return _cached_call(read, self, *arguments)

    def _request(self, send: Callable[[Client], Result]) -> Result:
        """Send a request, and again after a fault that may pass. An error names this URL."""
        try:
            for pause in _PAUSES:
                with suppress(ConnectionError):
                    return send(self._connect())
                sleep(pause)
            return send(self._connect())
        except OSError as error:
            error.filename = str(self)
            error.__context__ = None  # A library's error holds secrets, and Dagster records it.
            raise

    def _connect(self) -> Client:
        with _client_lock:
            return _client(os.getpid(), self.scheme, self.anonymous)


@dataclass(frozen=True)
class _RequestReader:
    """Positioned reads of a remote file, with one request for each."""

    url: Url

    def size(self) -> int:
        return self.url._request(lambda client: client.status(self.url.address)).size

    def read_into(self, buffers: Sequence[memoryview], start: int) -> int:
        wanted = sum(len(buffer) for buffer in buffers)
        content = memoryview(self.url.read_range(start, start + wanted))
        position = 0
        for buffer in buffers:
            part = content[position : position + len(buffer)]
            buffer[: len(part)] = part
            position += len(part)
        return len(content)


@cache
def _client(process_id: int, scheme: str, anonymous: bool) -> Client:
    """One client for each process, as connections must not cross a fork."""
    if scheme.startswith("http"):
        from wx_catalog.storage.web import WebClient

        return WebClient()
    from wx_catalog.storage.cloud import CloudClient

    return CloudClient(scheme, anonymous)


@lru_cache(4096)
def _cached_call(function: Callable[..., Any], *arguments: Hashable) -> Any:
    return function(*arguments)
