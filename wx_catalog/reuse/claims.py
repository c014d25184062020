"""Claims, which keep `gc` from removing the artifacts of a build that is still running.

Until a build has ended, no dataset version refers to the store or the index that it has made. So it
lists them in `locks/claim-*.txt`, and holds the lock of the same name. A lock ends with its
process, which is how `gc` tells a running build from one that was killed.
"""

import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.storage.locks import is_held, locked


class ArtifactId(NamedTuple):
    """Names one artifact of a dataset."""

    kind: str  # Such as "zarr_store".
    version: str


class Claim:
    """One build's list of finished artifacts.

    It holds until it is released or its process ends. Callers that make one or add to it hold the
    dataset's build lock, as `gc` does.
    """

    def __init__(self, folder: DatasetFolder) -> None:
        lock = folder.lock(f"claim-{uuid.uuid4().hex}")
        self._list_file = lock.with_suffix(".txt")
        self._held = ExitStack()
        self._held.callback(lock.unlink, missing_ok=True)
        self._held.callback(self._list_file.unlink, missing_ok=True)
        self._held.enter_context(locked(lock))

    def release(self) -> None:
        """Let `gc` judge the artifacts by the catalog's records alone."""
        self._held.close()

    def add(self, artifact: Artifact) -> None:
        """Keep one more artifact from `gc`."""
        kind = artifact.path.parent.name
        with self._list_file.open("a") as file:
            file.write(f"{kind} {artifact.version}\n")


def claimed_artifacts(folder: DatasetFolder, *, remove_dead: bool) -> set[ArtifactId]:
    """The artifacts that running builds claim. `remove_dead` removes the claims of killed ones."""
    artifacts: set[ArtifactId] = set()
    for lock in folder.lock("build").parent.glob("claim-*.lock"):
        list_file = lock.with_suffix(".txt")
        if is_held(lock):
            artifacts |= _read_claim(list_file)
        elif remove_dead:
            list_file.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
    return artifacts


def _read_claim(list_file: Path) -> set[ArtifactId]:
    try:
        words = list_file.read_text().split()
    except FileNotFoundError:  # The build has claimed nothing yet, or has just ended.
        return set()
    kinds = words[::2]
    versions = words[1::2]
    return set(map(ArtifactId, kinds, versions))
