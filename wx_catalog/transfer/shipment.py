"""`Shipment`: all that goes along when a dataset version is copied to another catalog."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from wx_catalog.artifacts.climatology import climatology_identity
from wx_catalog.artifacts.folder import DatasetFolder, check_name
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.provenance import RECEIVED, read_record
from wx_catalog.artifacts.remote_folder import RemoteDatasetFolder
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.locks import is_held
from wx_catalog.transfer.run_files import RunFiles

_PARTS = ("zarr_store", "event_index", "normalization_stats")  # As a version's manifest names them.


@dataclass(frozen=True)
class Shipment:
    """One version with its provenance and tags, and perhaps a run that was trained on it."""

    dataset: Artifact  # The version itself, which is put in place after all of `parts`.
    parts: list[Artifact]
    records: dict[str, dict[str, Any]]  # Its provenance, by name and without secrets.
    tags: list[str]
    latest: dict[str, Any] | None  # The pointer to it, if it is the latest where it comes from.
    run: RunFiles | None

    @classmethod
    def of(cls, source: DatasetFolder, version: str | None, run: str | None) -> "Shipment":
        """Gather a version: the one that is named, else the run's, else the latest."""
        run_files = None if run is None else _find_run(source, run)
        latest = source.latest()
        full_version = _choose_version(source, version, run_files, latest)
        if latest is not None and latest["version"] != full_version:
            latest = None
        dataset = source.artifact("dataset", full_version)
        parts = [source.artifact(kind, dataset.identity[kind]) for kind in _PARTS]

        pointers = [latest, run_files.pin if run_files else None]
        records = _records_of(source, full_version, pointers)
        optional = [
            ("file_fingerprints", record["artifacts"]["file_fingerprints"])
            for record in records.values()
        ]
        train = parts[_PARTS.index("event_index")].details["splits"]["train"]
        optional.append(("climatology", digest(climatology_identity(train["digest"]))))
        optional += run_files.results() if run_files else []
        for kind, optional_version in dict.fromkeys(optional):
            found = source.find(kind, optional_version)
            if found is None and source.output is not None:
                found = source.results.find(kind, optional_version)
            if found is not None:
                parts.append(found)

        tags = [tag for tag, tagged in source.tags().items() if tagged == full_version]
        if version not in (None, "latest", *tags) and not full_version.startswith(str(version)):
            tags.append(str(version))  # A tag that no listing gave.
        return cls(dataset, parts, records, tags, latest, run_files)

    @property
    def version(self) -> str:
        """The dataset version."""
        return self.dataset.version

    @property
    def newest_record(self) -> str:
        """The name of the record of the last build that gave the version."""
        return self.latest["record"] if self.latest else max(self.records)


def _find_run(source: DatasetFolder, name: str) -> RunFiles:
    check_name(name, "run")
    if isinstance(source, RemoteDatasetFolder):
        home = source.origin
    else:
        home = LocalPath(source.results.path)
        lock = source.results.lock(f"run-{name}")
        with suppress(OSError):  # Nobody trains in a folder that is read-only.
            if lock.exists() and is_held(lock):
                raise WxError(f"Run {name!r} is being trained. Push it once that has stopped.")
    found = RunFiles.find(home, name)
    if found is None:
        raise WxError(f"{home}: has no run {name!r}. Check its name.")
    return found


def _choose_version(
    source: DatasetFolder, version: str | None, run: RunFiles | None, latest: dict[str, Any] | None
) -> str:
    if run is None:
        return latest["version"] if latest and version is None else source.resolve(version)
    if version is not None and source.resolve(version) != run.pin["version"]:
        raise WxError(
            f"Run {run.name!r} is pinned to version {run.pin['version']}, not {version}. "
            "Leave the version out."
        )
    return run.pin["version"]


def _records_of(
    source: DatasetFolder, version: str, pointers: list[dict[str, Any] | None]
) -> dict[str, dict[str, Any]]:
    """The records of a version that a listing gives, or that one of the `pointers` names."""
    names = set(source.record_names())
    names.update(pointer["record"] for pointer in pointers if pointer and pointer.get("record"))
    records = {}
    for name in sorted(name for name in names if name.endswith(f"-{version}")):
        records[name] = read_record(source, name)
        records[name].pop(RECEIVED, None)
    if not records:
        raise WxError(
            f"The provenance of version {version} of {source.name!r} is lost, or on a server "
            "that gives no listing. Have it sent there with `wx push`, or build it again."
        )
    return records
