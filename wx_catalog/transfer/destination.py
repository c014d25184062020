"""`Destination`: what a push or a pull needs of the catalog that it writes to."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.storage.location import Location
from wx_catalog.transfer.run_files import RunFiles

Document = dict[str, Any]


class Destination(Protocol):
    """A dataset's folder, which takes a copy. Paths start from it, and faults are OSErrors."""

    @property
    def home(self) -> Location:
        """The folder."""

    @property
    def home_of_runs(self) -> Location:
        """The folder that has `runs/`."""

    def receiving(self) -> AbstractContextManager[None]:
        """A block in which a version is copied, and no other process removes its parts."""

    def put_artifacts(self, artifacts: Sequence[Artifact]) -> int:
        """Add those that it lacks, each whole or not at all. Returns the bytes that were moved."""

    def put_run(self, run: RunFiles, earlier: RunFiles | None) -> int:
        """Replace the `earlier` state of a run, if any. Returns the bytes that were moved."""

    def write(self, path: str, document: Document) -> None:
        """Write a JSON file, in place of any other."""

    def create(self, path: str, document: Document) -> Document:
        """Write a JSON file unless there is one, and return the one that is there then."""

    def offer_latest(self, pointer: Document) -> Document:
        """Make this the pointer to the latest version, unless one is newer. Returns the newest."""


def age_of(pointer: Document) -> tuple[float, str]:
    """What orders pointers to the latest: when the build listed its sources, and its record."""
    return float(pointer["scanned"]), pointer["record"]
