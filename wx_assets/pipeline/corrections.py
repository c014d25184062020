"""Telling the user when an upgrade of wx changes a dataset, because an earlier release misread it.

Readers list the causes as `Correction`s, and a version's provenance record keeps them. Changes to
the event index show by comparing it with the one that the earlier release made of the same inputs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.events import EventFile
from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.index.event_file import read_events
from wx_assets.pipeline.index.rules import NamedEvent
from wx_assets.pipeline.inputs import is_built_by_this_release, side_file_hashes
from wx_assets.pipeline.result import AuditedStore
from wx_assets.sources.model.protocol import Correction
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.index import EVENTS, FRAMES, UNUSED
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import listing
from wx_catalog.times import spans

_DECIDE_USED_FRAMES = ("splits", "embargo", "audit")  # The settings that do, for a given store.


def causes_of(corrections: Sequence[Correction]) -> list[str]:
    """The distinct causes, as a provenance record keeps them."""
    return sorted({correction.cause for correction in corrections})


def describe_corrections(
    folder: DatasetFolder, record: dict[str, Any], corrections: Sequence[Correction]
) -> str | None:
    """Say in one line which files of the version in `record` were misread, if any were."""
    if is_built_by_this_release(folder):
        return None
    used_files = {origin["file"] for origin in record["frames"]} | set(record["static_files"])
    files_by_cause: dict[str, list[str]] = {}
    for file, cause in corrections:
        if file in used_files and cause not in record.get("corrections", ()):
            files_by_cause.setdefault(cause, []).append(file)
    if not files_by_cause:
        return None
    parts = [f"{listing(files, 2)}: {cause}" for cause, files in files_by_cause.items()]
    return "; ".join(parts)


def describe_corrected_events(
    project: LoadedProject, folder: DatasetFolder, record: dict[str, Any], config: DatasetConfig
) -> str | None:
    """Say in one line which unchanged event files now give other events than in `record`.

    They are read against that version's own times, so that new data makes no difference.
    """
    if is_built_by_this_release(folder) or not config.events:
        return None
    old_store = _artifact_of(folder, record, "zarr_store")
    old_index = _artifact_of(folder, record, "event_index")
    if old_store is None or old_index is None:
        return None
    times = Store(old_store).times
    old_events = _named_events(old_index)
    parts = []
    for kind, setting in _unchanged_event_files(project, folder, record, config).items():
        events, _ = read_events(kind, setting, project.resolve_path(setting.csv), times)
        differing = set(events) ^ {event for event in old_events if event.kind == kind}
        if differing:
            ids = listing(map(repr, sorted({event.id for event in differing})), 3)
            parts.append(f"{setting.csv}: its events of the kind {kind!r} are read anew ({ids})")
    return "; ".join(parts) or None


def describe_corrected_audit(
    folder: DatasetFolder,
    record: dict[str, Any],
    config: DatasetConfig,
    audited: AuditedStore,
    index: Artifact,
) -> str | None:
    """Say in one line where `suspect: exclude` drops other steps of one store than in `record`."""
    if config.audit.suspect != "exclude" or is_built_by_this_release(folder):
        return None
    settings = config.data_settings()
    if any(settings.get(key) != record["settings"].get(key) for key in _DECIDE_USED_FRAMES):
        return None
    old_index = _artifact_of(folder, record, "event_index")
    if old_index is None or old_index.identity["zarr_store"] != index.identity["zarr_store"]:
        return None
    was_used, is_used = _used_frames(old_index), _used_frames(index)
    changes = {"now drops": was_used & audited.audit.suspect, "now keeps": is_used & ~was_used}
    parts = []
    for change, is_changed in changes.items():
        runs = list(spans(is_changed))
        if runs:
            files = listing(dict.fromkeys(audited.origins.files(*run) for run in runs), 2)
            periods = listing([audited.store.times.span(*run) for run in runs], 2)
            parts.append(f"{files}: `suspect: exclude` {change} {periods}")
    return "; ".join(parts) or None


def _unchanged_event_files(
    project: LoadedProject, folder: DatasetFolder, record: dict[str, Any], config: DatasetConfig
) -> dict[str, EventFile]:
    """By kind, the event files whose bytes and settings are still those in `record`."""
    hashes = side_file_hashes(project, folder.name, config)["events"]
    old_hashes = record["side_files"].get("events", {})
    settings = config.data_settings()["events"]
    old_settings = record["settings"].get("events", {})
    unchanged = {}
    for kind, setting in config.events.items():
        if not isinstance(setting, EventFile) or settings[kind] != old_settings.get(kind):
            continue
        if hashes[setting.csv] == old_hashes.get(setting.csv):
            unchanged[kind] = setting
    return unchanged


def _artifact_of(folder: DatasetFolder, record: dict[str, Any], asset: str) -> Artifact | None:
    return Artifact.find(folder.artifact_dir(asset) / record["artifacts"][asset])


def _named_events(index: Artifact) -> list[NamedEvent]:
    table = index.arrays(EVENTS)
    columns = [table[name].tolist() for name in NamedEvent._fields]
    return [NamedEvent(*row) for row in zip(*columns, strict=True)]


def _used_frames(index: Artifact) -> NDArray[np.bool_]:
    return np.not_equal(index.arrays(FRAMES)["split"], UNUSED)
