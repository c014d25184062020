"""The artifacts that a running build has finished and not yet tied to a version."""

import uuid
import weakref
from contextlib import ExitStack, suppress

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.storage.locks import is_held, locked


class Claim:
    """Holds until it is dropped or its process ends. Callers hold the build lock, as `gc` does."""

    def __init__(self, folder: DatasetFolder) -> None:
        self._lock = folder.lock(f"claim-{uuid.uuid4().hex}")
        self._list = self._lock.with_suffix(".txt")
        held = ExitStack()
        weakref.finalize(self, held.close)
        for path in (self._lock, self._list):
            held.callback(path.unlink, missing_ok=True)
        held.enter_context(locked(self._lock))

    def add(self, artifact: Artifact) -> None:
        with self._list.open("a") as file:
            file.write(f"{artifact.path.parent.name} {artifact.version}\n")


def claimed(folder: DatasetFolder, *, tidy: bool) -> set[tuple[str, str]]:
    """The kind and version of each artifact under a live claim. `tidy` removes dead claims."""
    found: set[tuple[str, str]] = set()
    for lock in folder.lock("build").parent.glob("claim-*.lock"):
        listed = lock.with_suffix(".txt")
        if is_held(lock):
            with suppress(FileNotFoundError):
                words = listed.read_text().split()
                found.update(zip(words[::2], words[1::2], strict=False))
        elif tidy:
            listed.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
    return found
