"""`wx log`: each recorded build, and what it changed."""

from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import files_of, read_record, record_names
from wx_catalog.upkeep.changes import Files, file_changes, setting_changes, summary


def history(folder: DatasetFolder) -> list[dict[str, Any]]:
    """Newest first. A build with other settings is compared with the latest of its time."""
    latest, tags, runs = folder.latest() or {}, folder.tags(), pins(folder)
    kept, entries = set(folder.versions("dataset")), []
    before: tuple[Files | None, dict[str, Any]] | None = None
    for name in record_names(folder):
        record = read_record(folder, name)
        version, files, changes = (
            record["artifacts"]["dataset"],
            files_of(folder, record),
            ["first build"],
        )
        if before:
            among_files = file_changes(before[0], files) if before[0] and files else {}
            changes = summary(among_files, setting_changes(before[1], record["settings"]))
        if record["latest"]:
            before = files, record["settings"]
        entries.append(
            {
                "version": version,
                "built": record["built"],
                "latest": name == latest.get("record"),
                "kept": version in kept,
                "tags": [tag for tag, named in tags.items() if named == version],
                "runs": [run for run, pin in runs.items() if pin["record"] == name],
                "steps": 1 + max(origin["last"] for origin in record["frames"]),
                "changes": changes,
                "artifacts": record["artifacts"],
                "git_revision": record["git_revision"],
            }
        )
    return entries[::-1]
