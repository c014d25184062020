"""What each kind of remote store must offer."""

from typing import NamedTuple, Protocol


class FileStatus(NamedTuple):
    """What tells one state of a file or an object from another."""

    size: int
    stamp: int | str  # Its time of modification, or the store's tag. Empty if there is none.
    changed: int = 0  # In nanoseconds, where a write in the same tick could go unnoticed.
    inode: int = 0


Entries = dict[
    str, FileStatus | None
]  # A folder's name ends in "/". None: the listing does not say.


class Client(Protocol):
    """Raises ConnectionError for a fault that may pass, and FileNotFoundError only when the store
    itself says so: Zarr takes a missing chunk for its fill value."""

    def status(self, address: str) -> FileStatus: ...

    def entries(self, address: str) -> Entries: ...

    def objects(self, address: str) -> dict[str, FileStatus] | None:
        """All that lie under a folder, if the store can list them with their status."""

    def read(self, address: str, span: tuple[int, int] | None) -> bytes: ...
