"""`wx diff`: the files, settings, times, channels and statistics in which two versions differ."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.provenance import files_of, record_of
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.table import rows_at, segment_steps
from wx_catalog.times import TimeAxis, spans
from wx_catalog.upkeep.changes import file_changes, setting_changes


def diff(folder: DatasetFolder, one: str, other: str) -> dict[str, Any]:
    versions = folder.resolve(one), folder.resolve(other)
    records = [record_of(folder, version) for version in versions]
    old, new = (DatasetArtifacts(folder, version) for version in versions)
    a, b = old.store, new.store
    shared = [name for name in b.channels if name in a.channels]
    changed, channels = _changed_values(a, b, shared)
    return {
        "versions": list(versions),
        "files": file_changes(*(files_of(folder, record) or {} for record in records)),
        "settings": setting_changes(*(record["settings"] for record in records)),
        "grid": None if _same(a, b, "grid") else [str(a.grid), str(b.grid)],
        "static_changed": not _same(a, b, "static"),
        "times": {
            "added": _periods(b.times, ~np.isin(b.times.seconds, a.times.seconds)),
            "removed": _periods(a.times, ~np.isin(a.times.seconds, b.times.seconds)),
            "changed": _periods(b.times, changed),
        },
        "channels": {
            "added": [name for name in b.channels if name not in a.channels],
            "removed": [name for name in a.channels if name not in b.channels],
            "changed": channels,
        },
        "splits": setting_changes(*map(_splits, (old, new))),
        "events": setting_changes(*map(_event_counts, (old, new))),
        "statistics": list(_statistics(old, new, shared)),
    }


def _same(a: Store, b: Store, key: str) -> bool:
    return a.artifact.identity[key] == b.artifact.identity[key]


def _periods(times: TimeAxis, chosen: NDArray[np.bool_]) -> list[dict[str, Any]]:
    return [
        {"first": times.iso(first), "last": times.iso(last), "steps": last + 1 - first}
        for first, last in spans(chosen)
    ]


def _changed_values(a: Store, b: Store, shared: list[str]) -> tuple[NDArray[np.bool_], list[str]]:
    """The frames of `b`, and the channels, at which the same time holds other values."""
    _, in_a, in_b = np.intersect1d(a.times.seconds, b.times.seconds, return_indices=True)
    differs = a.hashes[in_a] != b.hashes[in_b]
    in_a, in_b, count = in_a[differs], in_b[differs], segment_steps(b)
    frames, channels = np.zeros(len(b.times), bool), np.zeros(len(shared), bool)
    for span in (slice(at, at + count) for at in range(0, len(in_a), count)):
        ours, theirs = (
            rows_at(store, own[span])["hash"][:, [store.channels.index(name) for name in shared]]
            for store, own in ((a, in_a), (b, in_b))
        )
        frames[in_b[span]] = (ours != theirs).any(1)
        channels |= (ours != theirs).any(0)
    return frames, [name for name, differs in zip(shared, channels, strict=True) if differs]


def _splits(parts: DatasetArtifacts) -> dict[str, Any]:
    each = parts.index.artifact.details["splits"].items()
    return {name: f"{s['first']} to {s['last']}, {s['steps']} steps" for name, s in each}


def _event_counts(parts: DatasetArtifacts) -> dict[str, Any]:
    events = parts.index.events
    return {kind: len({e.id for e in events if e.kind == kind}) for kind in parts.index.kinds}


def _statistics(
    old: DatasetArtifacts, new: DatasetArtifacts, shared: list[str]
) -> Iterator[dict[str, Any]]:
    for channel in shared:
        before, after = (_numbers(parts, channel) for parts in (old, new))
        for name in before:
            if name in after and before[name] != after[name]:
                yield {"channel": channel, "name": name, "old": before[name], "new": after[name]}


def _numbers(parts: DatasetArtifacts, channel: str) -> dict[str, float]:
    values, at = parts.stats.values, parts.store.channels.index(channel)
    numbers = {name: float(values[name][at]) for name in ("mean", "std", "min", "max")}
    for stride, deviations in zip(parts.stats.strides, values["diff_std"], strict=True):
        numbers[f"diff_std at stride {stride}"] = float(deviations[at])
    return {name: number for name, number in numbers.items() if np.isfinite(number)}
