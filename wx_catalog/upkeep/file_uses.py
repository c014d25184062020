"""`wx lineage --file`: the training runs whose data came from a given source file."""

import os
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import read_record, source_files_of
from wx_catalog.hashing import file_hash


def runs_that_used(folder: DatasetFolder, root: Path, path: Path) -> list[dict[str, Any]]:
    """A row for each run that used the file at `path`, which need not still exist.

    A file counts by its path, or by its content under another name. `root` is the project's
    folder, to which the labels of source files are relative.
    """
    real_path = os.path.realpath(path)
    current_hash = _hash_if_readable(path)
    uses = []
    for run, pin in pins(folder).items():
        for label, recorded_hash in _hashes_of_used_files(folder, pin["record"]).items():
            has_same_name = Path(label).name == path.name
            has_same_path = has_same_name and os.path.realpath(root / label) == real_path
            if has_same_path or recorded_hash == current_hash:
                uses.append(
                    {
                        "run": run,
                        "dataset_version": pin["version"],
                        "file": label,
                        "hash": recorded_hash,
                        "content_now": _compare_content(recorded_hash, current_hash),
                    }
                )
    return uses


def _hashes_of_used_files(folder: DatasetFolder, record_name: str) -> dict[str, str]:
    """By label, the hash of each file that gave a build any frame or static field."""
    record = read_record(folder, record_name)
    used = {origin["file"] for origin in record["frames"]} | set(record["static_files"])
    files = source_files_of(folder, record) or {}
    return {label: file["hash"] for label, file in files.items() if label in used}


def _hash_if_readable(path: Path) -> str | None:
    try:
        return file_hash(path) if path.is_file() else None
    except OSError:
        return None


def _compare_content(recorded_hash: str, current_hash: str | None) -> str:
    # With a dash it is no hash of the file's bytes, but one of its status or of a server's tag.
    if current_hash is None or "-" in recorded_hash:
        return "unknown"
    return "same" if recorded_hash == current_hash else "differs"
