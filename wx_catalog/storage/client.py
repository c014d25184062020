"""The requests that `Url` makes of a remote store, whatever its kind."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from wx_catalog.storage.status import Entries, FileStatus

CONNECT_SECONDS = 10
SILENCE_SECONDS = 60  # A request fails when a server has sent nothing for so long.

Receiver = Callable[[int, bytes], None]  # Takes a position in a file, and the bytes from there.


class Listing(NamedTuple):
    """What a remote folder holds. Only a web server's index has more than `entries`."""

    entries: Entries
    queries: dict[str, list[str]]  # By name, for an entry that no link gives without a query.
    elsewhere: list[str]  # The links that do not lead one level down.


class PlainRequest(NamedTuple):
    """A GET of a file that any HTTP client can send, for a few minutes. It holds secrets."""

    address: str
    headers: dict[str, str]


class Client(Protocol):
    """A connection to one kind of remote store.

    It raises ConnectionError for a fault that may pass, and FileNotFoundError only when the store
    itself says so: Zarr takes a missing chunk for its fill value.
    """

    def status(self, address: str) -> FileStatus:
        """A file's size and stamp. For a folder, it may raise IsADirectoryError."""

    def listing(self, address: str) -> Listing:
        """What lies directly in a folder."""

    def file_statuses(self, address: str, prefix: str) -> dict[str, FileStatus] | None:
        """The files under a folder whose paths start so, if the store lists their statuses."""

    def read(self, address: str, span: range | None) -> bytes:
        """The bytes at the positions in `span`, or else the whole file."""

    def sends_ranges(self, address: str) -> bool:
        """Whether the server of a file sends a part of it when asked to."""

    def download(self, address: str, receive: Receiver) -> None:
        """Pass on the whole file, in one request."""

    def plain_request(self, address: str) -> PlainRequest | None:
        """The request for a file, with its credentials, if the store takes one so simple."""

    def write(self, address: str, content: bytes, *, only_if_absent: bool) -> None:
        """Write a whole file, which the store checks. Raises FileExistsError if it must be new."""
