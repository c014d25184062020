"""The record of which files gave which version, and the pointer to the latest.

Records stay outside the artifacts, because many sets of files give one version.
"""

import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from wx_training.artifacts.files import read_json, write_json
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.manifest import FORMAT, check_format


def read_record(folder: DatasetFolder, name: str) -> dict[str, Any]:
    path = folder.records / f"{name}.json"
    record = read_json(path, f"Restore it, or delete {folder.latest_file} and run `wx build`.")
    check_format(record, path)
    return record


def make_latest(folder: DatasetFolder, facts: dict[str, Any], root: Path, scanned: float) -> None:
    """Append a record and point at it, unless the latest one already tells the same facts."""
    latest = folder.latest()
    if latest and facts.items() <= read_record(folder, latest["record"]).items():
        return
    version = facts["artifacts"]["dataset"]
    numbers = (int(path.name.partition("-")[0]) for path in folder.records.glob("[0-9]*-*.json"))
    name = f"{max(numbers, default=0) + 1:08}-{version}"
    circumstances = {
        "built": datetime.now(UTC).isoformat(timespec="seconds"),
        "wx": metadata.version("wx"),
        "git_revision": _git_revision(root),
    }
    write_json(folder.records / f"{name}.json", {"format": FORMAT, **circumstances, **facts})
    pointer = {"format": FORMAT, "version": version, "record": name, "scanned": scanned}
    write_json(folder.latest_file, pointer)


def _git_revision(folder: Path) -> str | None:
    command = ["git", "rev-parse", "--verify", "HEAD"]
    try:
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
