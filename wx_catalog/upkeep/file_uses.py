"""Lineage in reverse: which runs used a file."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import files_of, read_record
from wx_catalog.hashing import file_hash


def runs_that_used(folder: DatasetFolder, root: Path, path: Path) -> list[dict[str, Any]]:
    """A file counts by its place, or by its content under another name. It need not still exist."""
    place, now = os.path.realpath(path), None
    with suppress(OSError):
        now = file_hash(path) if path.is_file() else None
    uses = []
    for run, pin in pins(folder).items():
        record = read_record(folder, pin["record"])
        used = {origin["file"] for origin in record["frames"]} | set(record["static_files"])
        for label, file in (files_of(folder, record) or {}).items():
            is_here = Path(label).name == path.name and os.path.realpath(root / label) == place
            if label in used and (is_here or file["hash"] == now):
                known = now is not None and "-" not in file["hash"]
                content = "unknown" if not known else "same" if file["hash"] == now else "differs"
                row = {"run": run, "dataset_version": pin["version"], "file": label}
                uses.append(row | {"hash": file["hash"], "content_now": content})
    return uses
