"""A training run as it is copied: its pin, and its other files.

In a bucket these lie in the pool, and `runs/NAME/pushed-run.json` lists them, so that a run changes
from one whole state to the next. Reports stay behind, as those of earlier releases may hold
secrets, and `wx evaluate` writes one again from the scores.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wx_catalog.artifacts.inventory import check_listed_files, check_plain_path, pooled_name
from wx_catalog.artifacts.manifest import check_format
from wx_catalog.artifacts.pins import PIN
from wx_catalog.artifacts.runs import CHECKPOINTS, FACTS
from wx_catalog.errors import WxError
from wx_catalog.hashing import file_hash
from wx_catalog.storage.atomic import TEMPORARY_PREFIX
from wx_catalog.storage.location import Location
from wx_catalog.transfer.files import Content, ListedFile

RUN_LIST = "pushed-run.json"
_UNFINISHED_CHECKPOINT = ".orbax-checkpoint-tmp"


@dataclass(frozen=True)
class RunFiles:
    """One state of a run, in any catalog."""

    name: str
    pin: dict[str, Any]
    files: dict[str, ListedFile]

    @classmethod
    def find(cls, home: Location, name: str) -> "RunFiles | None":
        """The run of this name in the dataset's folder `home`, if there is one."""
        folder = home / "runs" / name
        listed = document_at(folder / RUN_LIST)
        if listed is not None:
            check_listed_files(listed.get("files"), folder / RUN_LIST)
            check_format(listed.get("pin"), folder / RUN_LIST)
            files = {}
            for path, (size, content_hash) in listed["files"].items():
                files[path] = ListedFile(home / pooled_name(content_hash), size, content_hash)
            return cls(name, listed["pin"], files)
        pin = document_at(folder / PIN)
        if pin is None:
            return None
        files = {path: _listed(folder / path) for path in _paths_to_copy(folder, "")}
        if not files and folder.local_path is None and not folder.entries():
            raise WxError(f"{folder}: cannot be listed. Have the run sent with `wx push --run`.")
        return cls(name, pin, files)

    @property
    def last_step(self) -> int:
        """The step of its last checkpoint, or -1."""
        steps = [path.split("/")[1] for path in self.files if path.startswith(f"{CHECKPOINTS}/")]
        return max((int(step) for step in steps if step.isdigit()), default=-1)

    def facts(self, step: int) -> dict[str, Any] | None:
        """What a checkpoint holds besides its arrays, if it has that one."""
        file = self.files.get(f"{CHECKPOINTS}/{step}/{FACTS}")
        return None if file is None else parse_document(file.read(), file.location)

    def results(self) -> Iterator[tuple[str, Any]]:
        """The kind and the version of each `model` and `scores` artifact that it points to."""
        for path, file in self.files.items():
            if path.startswith("results/"):
                kind = "model" if path == "results/model.json" else "scores"
                yield kind, parse_document(file.read(), file.location).get("version")

    def follows(self, other: "RunFiles") -> bool:
        """Whether it is the same run as another, and at least as far on."""
        is_same_run = all(self.pin.get(key) == other.pin.get(key) for key in ("version", "built"))
        if not is_same_run or self.last_step < other.last_step:
            return False
        ours, theirs = self.facts(other.last_step), other.facts(other.last_step)
        return ours is None or theirs is None or ours["params_hash"] == theirs["params_hash"]


def document_at(location: Location) -> dict[str, Any] | None:
    """Read a JSON file that wx wrote. None if it is absent, or denied as absent keys may be."""
    try:
        return parse_document(location.read_bytes(), location)
    except (FileNotFoundError, PermissionError) as error:
        if isinstance(error, PermissionError) and location.local_path is not None:
            raise
        return None


def parse_document(content: Content, origin: object) -> dict[str, Any]:
    """The JSON in some bytes, with its format checked. `origin` names it in an error."""
    try:
        document = json.loads(bytes(content))
    except ValueError:
        document = None
    check_format(document, origin)
    return document


def _paths_to_copy(folder: Location, prefix: str) -> Iterator[str]:
    """The run's files under `prefix`, without the pin, reports and what is half written."""
    for name in (folder / prefix).entries():
        path = prefix + name
        is_unfinished = name.startswith(TEMPORARY_PREFIX) or _UNFINISHED_CHECKPOINT in name
        is_report = not prefix and name.endswith(".html")
        if is_unfinished or is_report or path == PIN:
            continue
        check_plain_path(path.rstrip("/"), folder)
        if name.endswith("/"):
            yield from _paths_to_copy(folder, path)
        else:
            yield path


def _listed(location: Location) -> ListedFile:
    """A file of a run that was never pushed. Checkpoints have hashes of their own."""
    path = location.local_path
    if path is None:
        return ListedFile(location, 0, "")
    return ListedFile(location, path.stat().st_size, file_hash(path))
