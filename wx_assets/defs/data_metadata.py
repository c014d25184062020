"""What the UI shows for each data asset: first what it holds, and then what it cost.

On a laptop's screen a value has room for 48 characters, so lines and tables lead with the answer.
"""

from collections import Counter
from typing import Any

import dagster as dg
from rich.filesize import decimal

from wx_assets.defs.metadata_values import Metadata, PageFiles, table
from wx_assets.defs.pictures import draw_map, draw_timeline
from wx_assets.pipeline.asset_graph import settings_up_to
from wx_assets.pipeline.audit.outcome import Audit
from wx_assets.pipeline.result import AuditedStore, BuildResult
from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.provenance import read_record, record_of, source_files_of
from wx_catalog.artifacts.statistics import Statistics
from wx_catalog.artifacts.store import Store
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.upkeep.changes import describe_changes, file_changes, setting_changes

_MAX_ROWS = 200


def stage_metadata(result: BuildResult, asset: str, files: PageFiles) -> Metadata:
    """The metadata of one asset of a build."""
    stage = result.stages[asset]
    if asset == "file_fingerprints" or result.audited is None:
        listing = {"files": result.inputs.files, "source_bytes": result.inputs.bytes}
        contents = _describe_changes(result, of_settings=False) | listing
    else:
        contents = _DESCRIBE[asset](result, result.audited, files)
    if stage.warnings:
        contents["warnings"] = table([{"warning": warning} for warning in stage.warnings])
    bytes_read = stage.source_bytes_read + stage.store_bytes_read
    return {
        "version": stage.artifact.version,
        **contents,
        "reused": stage.reused,
        "source_bytes_read": stage.source_bytes_read,
        "store_bytes_read": stage.store_bytes_read,
        "bytes_written": stage.bytes_written,
        "seconds": round(stage.seconds, 3),
        "read_mb_per_second": round(bytes_read / 1e6 / stage.seconds, 1),
        "path": stage.artifact.path,
    }


def settings_metadata(asset: str, settings: dict[str, Any], version: str) -> Metadata:
    """The metadata of the input that stands for the settings of a data asset."""
    return {"version": version, "settings": dg.MetadataValue.json(settings_up_to(asset, settings))}


def received_metadata(
    folder: DatasetFolder, asset: str, version: str, training: TrainingSettings, files: PageFiles
) -> Metadata:
    """The metadata of one asset of a version that was built elsewhere."""
    metadata = {"version": version, "built": "Elsewhere. Its sources are not here."}
    if asset != "dataset":
        return metadata
    recipes = record_of(folder, version).get("recipes", {})
    return metadata | _describe_contents(
        DatasetArtifacts(folder, version), recipes, training, files
    )


def _describe_changes(result: BuildResult, *, of_settings: bool) -> Metadata:
    """What differs from the last build with other inputs. So a build that changes nothing leaves
    the page saying how its version came about."""
    folder = result.folder
    new_files = result.stages["file_fingerprints"].artifact.identity["files"]
    new_settings = result.config.data_settings()
    changed_files = file_changes({}, new_files)
    changed_settings = {}
    metadata: Metadata = {}
    for name in reversed(folder.record_names()):
        record = read_record(folder, name)
        settings = setting_changes(record["settings"], new_settings) if of_settings else {}
        has_same_files = record["artifacts"]["file_fingerprints"] == result.versions["source_files"]
        if record["latest"] and (settings or not has_same_files):
            old_files = new_files if has_same_files else source_files_of(folder, record)
            changed_files = {} if old_files is None else file_changes(old_files, new_files)
            changed_settings = settings
            metadata["since_version"] = record["artifacts"]["dataset"]
            break

    rows = []
    for change, labels in changed_files.items():
        for label in labels[:_MAX_ROWS]:
            text = " -> ".join(label) if change == "renamed" else label
            rows.append({"change": change, "file": text})
    if rows:
        metadata["changed_files"] = table(rows)
    phrases = describe_changes(changed_files, changed_settings)
    return {"changed": ", ".join(phrases) or "files, whose earlier list `gc` removed", **metadata}


def _describe_store(result: BuildResult, audited: AuditedStore, files: PageFiles) -> Metadata:
    store, stage = audited.store, result.stages["zarr_store"]
    store_bytes = store.artifact.inventory.pooled_bytes()
    share_reused = max(0, 1 - stage.pool_bytes_written / store_bytes)
    last_usable = len(store.times) - 1 - int(audited.audit.usable[::-1].argmax())
    metadata = {
        "reuse": f"{share_reused:.0%} of {decimal(store_bytes)} was there already",
        "reused_percent": round(100.0 * share_reused, 1),
        **_describe_axes(store),
        "encoding": store.artifact.identity["encoding"],
        "store_bytes": store_bytes,
        "map": _map(store, last_usable, audited.origins.units[0], files),
    }
    units_of = dict(zip(store.channels, audited.origins.units, strict=True))
    return metadata | _describe_recipes(audited.origins.recipes, units_of)


def _describe_index(result: BuildResult, audited: AuditedStore, files: PageFiles) -> Metadata:
    index = EventIndex(result.stages["event_index"].artifact, audited.store.times)
    # The index lists an event once for each split that it lies in.
    distinct_events = {(event.kind, event.id) for event in index.events}
    counts = Counter(kind for kind, _ in distinct_events)
    events = [{"kind": kind, "count": counts[kind]} for kind in ("episode", *index.kinds)]
    return {
        "splits": _splits(index, result.config.training),
        "events": table(events),
        "timeline": files.picture([index.artifact.version], lambda: draw_timeline(index)),
    }


def _describe_statistics(result: BuildResult, audited: AuditedStore, _: PageFiles) -> Metadata:
    statistics = Statistics(result.stages["normalization_stats"].artifact)
    return {"channels": _channels(audited.store, list(audited.origins.units), statistics)}


def _describe_dataset(result: BuildResult, audited: AuditedStore, files: PageFiles) -> Metadata:
    artifacts = DatasetArtifacts(result.folder, result.version)
    changes = _describe_changes(result, of_settings=True)
    parts = ("zarr_store", "event_index", "normalization_stats")
    return {
        "audit": _audit_line(audited.audit),
        "changed": changes["changed"],
        **_describe_contents(artifacts, audited.origins.recipes, result.config.training, files),
        **changes,
        **{asset: result.versions[asset] for asset in parts},
    }


_DESCRIBE = {
    "zarr_store": _describe_store,
    "event_index": _describe_index,
    "normalization_stats": _describe_statistics,
    "dataset": _describe_dataset,
}


def _describe_contents(
    dataset: DatasetArtifacts, recipes: dict[str, str], training: TrainingSettings, files: PageFiles
) -> Metadata:
    store, index = dataset.store, dataset.index
    last_used = max(int(index.frames(split)[-1]) for split in index.splits)
    return {
        **_describe_axes(store),
        "splits": _splits(index, training),
        "map": _map(store, last_used, dataset.units[0], files),
        "channels": _channels(store, list(dataset.units), dataset.stats),
        **_describe_recipes(recipes, dict(zip(store.channels, dataset.units, strict=True))),
    }


def _describe_axes(store: Store) -> Metadata:
    times = store.times
    return {
        "period": f"{times.span(0, len(times) - 1)}, every {times.duration()}",
        "steps": len(times),
        "grid": str(store.grid).removeprefix("of "),
    }


def _describe_recipes(recipes: dict[str, str], units_of: dict[str, str]) -> Metadata:
    # A static field may have a recipe too, and has no recorded units.
    rows = [
        {"channel": name, "units": units_of.get(name, ""), "recipe": recipe}
        for name, recipe in recipes.items()
    ]
    return {"recipes": table(rows)} if rows else {}


def _splits(index: EventIndex, training: TrainingSettings) -> dg.TableMetadataValue:
    """Each split's steps, and its windows for the shortest and the longest rollout of a run."""
    rollouts = training.rollout.values()
    lengths = sorted({training.history + min(rollouts), training.history + max(rollouts)})
    rows = []
    for name in index.splits:
        split = index.artifact.details["splits"][name]
        row = {"split": name, "steps": split["steps"]}
        for length in lengths:
            row[f"windows of {length}"] = len(index.window_starts(name, length - 1))
        rows.append(row | {"first": split["first"], "last": split["last"]})
    return table(rows)


def _channels(store: Store, units: list[str], statistics: Statistics) -> dg.TableMetadataValue:
    rows = []
    for channel, name in enumerate(store.channels):
        row = {"channel": name, "units": units[channel]}
        for statistic in ("mean", "std", "min", "max"):
            row[statistic] = f"{statistics.values[statistic][channel]:.5g}"
        row["normalized"] = statistics.methods[channel]["method"]
        rows.append(row)
    return table(rows)


def _audit_line(audit: Audit) -> str:
    failed = [check for check, findings in audit.lines.items() if findings]
    parts = [f"fails {', '.join(failed)}" if failed else f"passes all {len(audit.lines)} checks"]
    counts = {"left out": ~audit.usable, "suspect but in use": audit.suspect & audit.usable}
    parts += [f"steps {fate}: {steps.sum():,}" for fate, steps in counts.items() if steps.any()]
    return "; ".join(parts)


def _map(store: Store, frame: int, units: str, files: PageFiles) -> dg.MarkdownMetadataValue:
    key = ["map", store.artifact.version, frame, units]
    return files.picture(key, lambda: draw_map(store, frame, units))
