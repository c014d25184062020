"""The record of which files gave which version, and the pointer to the latest.

Records stay outside the artifacts, because many sets of files give one version.
"""

import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import FORMAT, Artifact, read_document
from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import write_json


def record_names(folder: DatasetFolder) -> list[str]:
    """Oldest first."""
    return sorted(path.stem for path in folder.records.glob("[0-9]*-*.json"))


def read_record(folder: DatasetFolder, name: str) -> dict[str, Any]:
    advice = f"Restore it, or delete it and {folder.latest_file} and run `wx build`."
    return read_document(folder.records / f"{name}.json", advice)


def record_of(folder: DatasetFolder, version: str) -> dict[str, Any]:
    if (name := folder.newest_record(version)) is None:
        raise WxError(f"{folder.records}: has no record of version {version}. Run `wx build`.")
    return read_record(folder, name)


def record_build(folder: DatasetFolder, facts: dict[str, Any], root: Path, scanned: float) -> None:
    """Append a record, unless it tells nothing new. If `facts["latest"]`, point at it."""
    version, latest = facts["artifacts"]["dataset"], folder.latest()
    known = (latest and latest["record"]) if facts["latest"] else folder.newest_record(version)
    if known and facts.items() <= read_record(folder, known).items():
        return
    numbers = (int(name.partition("-")[0]) for name in record_names(folder))
    name = f"{max(numbers, default=0) + 1:08}-{version}"
    write_json(folder.records / f"{name}.json", {**creation_details(root), **facts})
    if facts["latest"]:
        pointer = {"format": FORMAT, "version": version, "record": name, "scanned": scanned}
        write_json(folder.latest_file, pointer)


def creation_details(root: Path) -> dict[str, Any]:
    """What a record or a pin says about its own making."""
    return {
        "format": FORMAT,
        "built": datetime.now(UTC).isoformat(timespec="seconds"),
        "wx": metadata.version("wx"),
        "git_revision": _git_revision(root),
    }


def files_of(folder: DatasetFolder, record: dict[str, Any]) -> dict[str, dict[str, Any]] | None:
    """Each source file's size, hash and reading. None once `gc` has removed the list."""
    version = record["artifacts"]["file_fingerprints"]
    found = Artifact.find(folder.artifact_dir("file_fingerprints") / version)
    return found.identity["files"] if found else None


def _git_revision(folder: Path) -> str | None:
    command = ["git", "rev-parse", "--verify", "HEAD"]
    try:
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
