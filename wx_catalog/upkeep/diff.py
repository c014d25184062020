"""`wx diff`: the files, settings, times, channels and statistics in which two versions differ.

No shard is read. Values are compared by the hashes that a store records for each time and channel.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.provenance import record_of, source_files_of
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.table import rows_at, segment_steps
from wx_catalog.times import TimeAxis, spans
from wx_catalog.upkeep.changes import file_changes, setting_changes


def diff(folder: DatasetFolder, old_name: str, new_name: str) -> dict[str, Any]:
    """How two versions differ. Each is named by a tag, the start of its hash, or "latest"."""
    old_version = folder.resolve(old_name)
    new_version = folder.resolve(new_name)
    old_record = record_of(folder, old_version)
    new_record = record_of(folder, new_version)
    old = DatasetArtifacts(folder, old_version)
    new = DatasetArtifacts(folder, new_version)
    old_files = source_files_of(folder, old_record) or {}
    new_files = source_files_of(folder, new_record) or {}
    shared_channels = [name for name in new.store.channels if name in old.store.channels]
    return {
        "versions": [old_version, new_version],
        "files": file_changes(old_files, new_files),
        "settings": setting_changes(old_record["settings"], new_record["settings"]),
        **_store_changes(old.store, new.store, shared_channels),
        "splits": setting_changes(_split_descriptions(old), _split_descriptions(new)),
        "events": setting_changes(_event_counts(old), _event_counts(new)),
        "statistics": _statistic_changes(old, new, shared_channels),
    }


def _store_changes(old: Store, new: Store, shared_channels: list[str]) -> dict[str, Any]:
    """The part of a diff that concerns the grid, static fields, times and channels."""
    has_same_grid = old.artifact.identity["grid"] == new.artifact.identity["grid"]
    is_added = ~np.isin(new.times.seconds, old.times.seconds)
    is_removed = ~np.isin(old.times.seconds, new.times.seconds)
    is_changed, changed_channels = _changed_values(old, new, shared_channels)
    return {
        "grid": None if has_same_grid else [str(old.grid), str(new.grid)],
        "static_changed": old.artifact.identity["static"] != new.artifact.identity["static"],
        "times": {
            "added": _periods(new.times, is_added),
            "removed": _periods(old.times, is_removed),
            "changed": _periods(new.times, is_changed),
        },
        "channels": {
            "added": [name for name in new.channels if name not in old.channels],
            "removed": [name for name in old.channels if name not in new.channels],
            "changed": changed_channels,
        },
    }


def _periods(times: TimeAxis, is_chosen: NDArray[np.bool_]) -> list[dict[str, Any]]:
    """The first time, last time and length of each unbroken run of chosen frames."""
    return [
        {"first": times.iso(first), "last": times.iso(last), "steps": last + 1 - first}
        for first, last in spans(is_chosen)
    ]


def _changed_values(
    old: Store, new: Store, channels: list[str]
) -> tuple[NDArray[np.bool_], list[str]]:
    """Where the same time holds other values: a mask over `new`'s frames, and the channels."""
    _, old_frames, new_frames = np.intersect1d(
        old.times.seconds, new.times.seconds, return_indices=True
    )
    # One hash covers all channels of a frame, so only where it differs is the table needed.
    may_differ = old.hashes[old_frames] != new.hashes[new_frames]
    old_frames = old_frames[may_differ]
    new_frames = new_frames[may_differ]

    frame_changed = np.zeros(len(new.times), bool)
    channel_changed = np.zeros(len(channels), bool)
    batch_size = segment_steps(new)
    for start in range(0, len(new_frames), batch_size):
        batch = slice(start, start + batch_size)
        old_hashes = _field_hashes(old, old_frames[batch], channels)
        new_hashes = _field_hashes(new, new_frames[batch], channels)
        differs = old_hashes != new_hashes
        frame_changed[new_frames[batch]] = differs.any(axis=1)
        channel_changed |= differs.any(axis=0)
    return frame_changed, [channels[position] for position in np.flatnonzero(channel_changed)]


def _field_hashes(
    store: Store, frames: NDArray[np.int64], channels: list[str]
) -> NDArray[np.uint64]:
    """The recorded hashes (frame, channel)."""
    columns = [store.channels.index(name) for name in channels]
    return rows_at(store, frames)["hash"][:, columns]


def _split_descriptions(dataset: DatasetArtifacts) -> dict[str, str]:
    descriptions = {}
    for name, split in dataset.index.artifact.details["splits"].items():
        descriptions[name] = f"{split['first']} to {split['last']}, {split['steps']} steps"
    return descriptions


def _event_counts(dataset: DatasetArtifacts) -> dict[str, int]:
    """The number of events of each kind. One that the index lists in several parts counts once."""
    counts = {}
    for kind in dataset.index.kinds:
        ids = {event.id for event in dataset.index.events if event.kind == kind}
        counts[kind] = len(ids)
    return counts


def _statistic_changes(
    old: DatasetArtifacts, new: DatasetArtifacts, channels: list[str]
) -> list[dict[str, Any]]:
    changes = []
    for channel in channels:
        old_values = _finite_statistics(old, channel)
        new_values = _finite_statistics(new, channel)
        for name, old_value in old_values.items():
            if name in new_values and new_values[name] != old_value:
                changes.append(
                    {"channel": channel, "name": name, "old": old_value, "new": new_values[name]}
                )
    return changes


def _finite_statistics(dataset: DatasetArtifacts, channel: str) -> dict[str, float]:
    """One channel's statistics in physical units, under the names that a diff shows."""
    arrays = dataset.stats.values
    position = dataset.store.channels.index(channel)
    values = {name: float(arrays[name][position]) for name in ("mean", "std", "min", "max")}
    for stride, deviations in zip(dataset.stats.strides, arrays["diff_std"], strict=True):
        values[f"diff_std at stride {stride}"] = float(deviations[position])
    return {name: value for name, value in values.items() if np.isfinite(value)}
