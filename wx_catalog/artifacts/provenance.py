"""Provenance records, which say what source files and settings each build used.

A record is the file `provenance/NUMBER-VERSION.json`, numbered in the order of the builds. Records
stay outside the artifacts, because many sets of files give one version. This module also moves the
pointer to a dataset's latest version.
"""

import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import FORMAT, read_document
from wx_catalog.errors import WxError
from wx_catalog.storage.address import public_settings
from wx_catalog.storage.atomic import write_json

# A key of a record that `wx pull` or `wx push` brought into a folder: when it came.
RECEIVED = "received"


def read_record(folder: DatasetFolder, name: str) -> dict[str, Any]:
    """Read the record of this name, without any secret that an earlier release wrote into it."""
    record = read_record_as_written(folder, name)
    if "settings" in record:
        record["settings"] = public_settings(record["settings"])
    return record


def read_record_as_written(folder: DatasetFolder, name: str) -> dict[str, Any]:
    """Read a record whose addresses may hold passwords and tokens. It must not be shown."""
    advice = f"Restore it, or delete it and {folder.latest_file} and run `wx build`."
    return read_document(folder.record_file(name), advice)


def purge_secrets(folder: DatasetFolder) -> list[Path]:
    """Write each record that holds a password or a token again without it. Returns their paths."""
    purged = []
    for name in folder.record_names():
        try:
            record = read_record(folder, name)
        except WxError:  # `wx verify` reports it as damaged.
            continue
        if record != read_record_as_written(folder, name):
            path = folder.record_file(name)
            write_json(path, record)
            purged.append(path)
    return purged


def record_of(folder: DatasetFolder, version: str) -> dict[str, Any]:
    """Read the record of the last build that gave `version`."""
    name = folder.newest_record(version)
    if name is None:
        raise WxError(f"{folder.records}: has no record of version {version}. Run `wx build`.")
    return read_record(folder, name)


def record_build(folder: DatasetFolder, facts: dict[str, Any], root: Path, scanned: float) -> None:
    """Append a record of a build, unless it would repeat the previous one.

    If `facts["latest"]` is true, the build's version also becomes the latest. `root` is the
    project's folder, and `scanned` is the Unix time at which the build listed its sources.
    """
    version = facts["artifacts"]["dataset"]
    previous = _previous_record(folder, version, is_latest=facts["latest"])
    if previous and facts.items() <= read_record(folder, previous).items():
        return
    numbers = [int(name.partition("-")[0]) for name in folder.record_names()]
    name = f"{max(numbers, default=0) + 1:08}-{version}"
    write_json(folder.record_file(name), {**creation_details(root), **facts})
    if facts["latest"]:
        pointer = {"format": FORMAT, "version": version, "record": name, "scanned": scanned}
        write_json(folder.latest_file, pointer)


def creation_details(root: Path) -> dict[str, Any]:
    """Return when and by what code a record or pin is made, with the git revision of `root`."""
    return {
        "format": FORMAT,
        "built": datetime.now(UTC).isoformat(timespec="seconds"),
        "wx": metadata.version("wx"),
        "git_revision": _git_revision(root),
    }


def source_files_of(
    folder: DatasetFolder, record: dict[str, Any]
) -> dict[str, dict[str, Any]] | None:
    """Return the size, hash and reading options of each source file of a build, by its name.

    Returns None once `wx gc` has removed the list.
    """
    version = record["artifacts"]["file_fingerprints"]
    fingerprints = folder.find("file_fingerprints", version)
    return fingerprints.identity["files"] if fingerprints else None


def _previous_record(folder: DatasetFolder, version: str, *, is_latest: bool) -> str | None:
    """The name of the record that a new one must differ from."""
    latest = folder.latest()
    if not is_latest:
        return folder.newest_record(version)
    return latest["record"] if latest else None


def _git_revision(folder: Path) -> str | None:
    command = ["git", "rev-parse", "--verify", "HEAD"]
    try:
        git = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True, timeout=10
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return git.stdout.strip()
