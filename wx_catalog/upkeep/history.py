"""`wx log`: each recorded build of a dataset, and what it changed."""

from typing import Any, NamedTuple

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import read_record, source_files_of
from wx_catalog.upkeep.changes import Files, describe_changes, file_changes, setting_changes


class _RecordedInputs(NamedTuple):
    """What a build was made from."""

    files: Files | None  # None once `gc` has removed their list.
    files_version: str  # Of that list.
    settings: dict[str, Any]


def history(folder: DatasetFolder) -> list[dict[str, Any]]:
    """An entry for each build, newest first.

    Its `changes` are from the build that was the latest at the time. So a build with other
    settings, which never becomes the latest, is not what the next one is compared with.
    """
    latest = folder.latest() or {}
    tags = folder.tags()
    runs = pins(folder)
    kept_versions = set(folder.versions("dataset"))
    entries = []
    previous = None
    for name in folder.record_names():
        record = read_record(folder, name)
        version = record["artifacts"]["dataset"]
        files_version = record["artifacts"]["file_fingerprints"]
        inputs = _RecordedInputs(source_files_of(folder, record), files_version, record["settings"])
        entries.append(
            {
                "version": version,
                "built": record["built"],
                "latest": name == latest.get("record"),
                "kept": version in kept_versions,
                "tags": [tag for tag, tagged in tags.items() if tagged == version],
                "runs": [run for run, pin in runs.items() if pin["record"] == name],
                "steps": 1 + max(origin["last"] for origin in record["frames"]),
                "changes": _describe_changes(previous, inputs),
                "artifacts": record["artifacts"],
                "git_revision": record["git_revision"],
            }
        )
        if record["latest"]:
            previous = inputs
    entries.reverse()
    return entries


def _describe_changes(old: _RecordedInputs | None, new: _RecordedInputs) -> list[str]:
    if old is None:
        return ["first build"]
    settings = setting_changes(old.settings, new.settings)
    if old.files and new.files:
        return describe_changes(file_changes(old.files, new.files), settings)
    of_files = ["files differ"] if old.files_version != new.files_version else []
    return of_files + describe_changes({}, settings)
