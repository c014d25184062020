"""`wx lineage --file`: the dataset versions and training runs whose data came from a file."""

import os
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import read_record, source_files_of
from wx_catalog.errors import WxError, listing
from wx_catalog.hashing import hash_if_readable
from wx_catalog.storage.address import public_address


class FileTrace(NamedTuple):
    """Where a file went in one dataset: a row for each version and each run, newest first."""

    versions: list[dict[str, Any]]
    runs: list[dict[str, Any]]


def trace_file(folders: Sequence[DatasetFolder], root: Path, path: Path) -> dict[str, FileTrace]:
    """By dataset, what holds the file at `path`, which need not still exist.

    A file counts by its path, or by its content under another name. A folder stands for the files
    in it. `root` is the project's folder, to which the labels of source files are relative. A path
    that no version holds is refused, as a mistyped one would pass for a file that nothing needs.
    """
    search = _FileSearch(root, path)
    traces = {folder.name: search.trace(folder) for folder in folders}
    if not any(trace.versions for trace in traces.values()):
        shown = public_address(os.path.relpath(path, root).replace(":/", "://", 1))
        nearest = get_close_matches(shown, search.labels_seen, n=1)
        advice = f"Did you mean {nearest[0]!r}?" if nearest else "Check the path."
        if path.exists():
            advice = "It is not among the sources, gave no data, or is not built yet."
        raise WxError(f"{shown}: no version of {listing(traces)} holds this file. {advice}")
    return traces


class _FileSearch:
    """Finds one file among the sources of builds."""

    def __init__(self, root: Path, path: Path) -> None:
        self._root = root
        self._real_path = Path(os.path.realpath(path))
        self._hash = hash_if_readable(path)
        self.labels_seen: dict[str, bool] = {}  # For each, whether it is at or under the path.

    def trace(self, folder: DatasetFolder) -> FileTrace:
        """The versions and runs of one dataset that hold the file."""
        pinned = pins(folder)
        latest = folder.latest() or {}
        kept = folder.versions("dataset")
        versions: dict[tuple[str, str], dict[str, Any]] = {}
        runs = []
        for name in _record_names(folder, pinned):
            record = read_record(folder, name)
            version = record["artifacts"]["dataset"]
            state = "kept" if version in kept else "removed"
            state = "latest" if version == latest.get("version") else state
            for use in self._uses(folder, record):
                row = {"version": version, "state": state, **use, "built": record["built"]}
                versions.setdefault((version, use["file"]), row)
                for run, pin in pinned.items():
                    if pin["record"] == name:
                        runs.append({"run": run, "dataset_version": version, **use})
        return FileTrace(list(versions.values()), sorted(runs, key=lambda row: row["run"]))

    def _uses(self, folder: DatasetFolder, record: dict[str, Any]) -> list[dict[str, str]]:
        """The matching files among those that gave a build any frame or static field."""
        used = {origin["file"] for origin in record["frames"]} | set(record["static_files"])
        fingerprints = source_files_of(folder, record) or {}
        uses = []
        for label in sorted(used):
            recorded_hash = fingerprints.get(label, {}).get("hash", "")
            if self._is_at_path(label) or recorded_hash == self._hash:
                content = _compare_content(recorded_hash, self._hash)
                uses.append({"file": label, "content_now": content, "hash": recorded_hash})
        return uses

    def _is_at_path(self, label: str) -> bool:
        if label not in self.labels_seen:
            real_path = Path(os.path.realpath(self._root / label))
            self.labels_seen[label] = real_path.is_relative_to(self._real_path)
        return self.labels_seen[label]


def _record_names(folder: DatasetFolder, pinned: dict[str, dict[str, Any]]) -> list[str]:
    """The builds of a dataset, newest first."""
    return sorted({*folder.record_names(), *(pin["record"] for pin in pinned.values())})[::-1]


def _compare_content(recorded_hash: str, current_hash: str | None) -> str:
    # With a dash it is no hash of the file's bytes, but one of its status or of a server's tag.
    if current_hash is None or not recorded_hash or "-" in recorded_hash:
        return "unknown"
    return "same" if recorded_hash == current_hash else "differs"
