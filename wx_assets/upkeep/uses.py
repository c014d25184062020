"""Lineage in reverse: which runs used a file."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from wx_assets.config.project import Project
from wx_training.artifacts.files import file_hash
from wx_training.artifacts.pins import pins
from wx_training.artifacts.provenance import files_of, read_record


def runs_that_used(project: Project, name: str, path: Path) -> list[dict[str, Any]]:
    """A file counts by its place, or by its content under another name. It need not still exist."""
    folder, place, now = project.folder(name), os.path.realpath(path), None
    with suppress(OSError):
        now = file_hash(path) if path.is_file() else None
    uses = []
    for run, pin in pins(folder).items():
        record = read_record(folder, pin["record"])
        used = {origin["file"] for origin in record["frames"]} | set(record["static_files"])
        for label, file in (files_of(folder, record) or {}).items():
            is_here = (
                Path(label).name == path.name and os.path.realpath(project.root / label) == place
            )
            if label in used and (is_here or file["hash"] == now):
                known = now is not None and "-" not in file["hash"]
                content = "unknown" if not known else "same" if file["hash"] == now else "differs"
                row = {"run": run, "dataset_version": pin["version"], "file": label}
                uses.append(row | {"hash": file["hash"], "content_now": content})
    return uses
