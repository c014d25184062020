"""What the UI shows for each data asset's materialization: figures, tables and pictures."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.defs.metadata_values import Metadata, image, table
from wx_assets.pipeline.result import AuditedStore, BuildResult
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.provenance import read_record, source_files_of
from wx_catalog.artifacts.statistics import Statistics
from wx_catalog.artifacts.store import Store
from wx_catalog.reuse.cache import Cache
from wx_catalog.times import TimeAxis
from wx_catalog.upkeep.changes import describe_changes, file_changes, setting_changes

_MAX_ROWS = 200
_HOURS_IN_YEAR = 8766


class _Changes(NamedTuple):
    """What differs from the version that was the latest when the build began."""

    files: dict[str, list[Any]]
    settings: dict[str, list[Any]]


def stage_metadata(result: BuildResult, asset: str) -> Metadata:
    """The metadata of one asset of a build: its version, what it holds, and what it cost."""
    stage = result.stages[asset]
    if asset == "file_fingerprints" or result.audited is None:
        contents = _describe_files(result)
    else:
        contents = _DESCRIBE[asset](result, result.audited)
    bytes_read = stage.source_bytes_read + stage.store_bytes_read
    metadata = {
        "version": stage.artifact.version,
        "reused": stage.reused,
        **contents,
        "source_bytes_read": stage.source_bytes_read,
        "store_bytes_read": stage.store_bytes_read,
        "bytes_written": stage.bytes_written,
        "seconds": round(stage.seconds, 3),
        "read_mb_per_second": round(bytes_read / 1e6 / stage.seconds, 1),
        "path": stage.artifact.path,
    }
    if stage.warnings:
        metadata["warnings"] = table([{"warning": warning} for warning in stage.warnings])
    return metadata


def _changes(result: BuildResult) -> _Changes:
    files = result.stages["file_fingerprints"].artifact.identity["files"]
    if not result.latest_before:
        return _Changes(file_changes({}, files), {})
    record = read_record(result.folder, result.latest_before["record"])
    return _Changes(
        file_changes(source_files_of(result.folder, record) or {}, files),
        setting_changes(record["settings"], result.config.data_settings()),
    )


def _describe_files(result: BuildResult) -> Metadata:
    changed_files = _changes(result).files
    rows = []
    for change, labels in changed_files.items():
        for label in labels[:_MAX_ROWS]:
            text = " -> ".join(label) if change == "renamed" else label
            rows.append({"change": change, "file": text})
    metadata: Metadata = {"changed": ", ".join(describe_changes(changed_files, {})) or "nothing"}
    if rows:
        metadata["changed_files"] = table(rows)
    return metadata | {"files": result.inputs.files, "source_bytes": result.inputs.bytes}


def _describe_store(result: BuildResult, audited: AuditedStore) -> Metadata:
    store = audited.store
    last_frame = len(store.times) - 1
    last_usable = last_frame - int(audited.audit.usable[::-1].argmax())
    units = audited.origins.units[0]
    map_key = ["map", store.artifact.version, last_usable, units]
    metadata = {
        "period": f"{store.times.span(0, last_frame)}, every {store.times.duration()}",
        "steps": len(store.times),
        "grid": str(store.grid),
        "encoding": store.artifact.identity["encoding"],
        "store_bytes": sum(size for size, _ in store.artifact.inventory.linked.values()),
        "map": _cached_image(result, map_key, lambda: _draw_map(store, last_usable, units)),
    }
    # A static field may have a recipe too, and has no recorded units.
    units_of = dict(zip(store.channels, audited.origins.units, strict=True))
    recipes = [
        {"channel": name, "units": units_of.get(name, ""), "recipe": recipe}
        for name, recipe in audited.origins.recipes.items()
    ]
    if recipes:
        metadata["recipes"] = table(recipes)
    return metadata


def _describe_index(result: BuildResult, audited: AuditedStore) -> Metadata:
    index = EventIndex(result.stages["event_index"].artifact, audited.store.times)
    splits = [
        {"split": name, "first": split["first"], "last": split["last"], "steps": split["steps"]}
        for name, split in index.artifact.details["splits"].items()
    ]
    # The index lists an event once for each split that it lies in.
    distinct_events = {(event.kind, event.id) for event in index.events}
    counts = Counter(kind for kind, _ in distinct_events)
    events = [{"kind": kind, "count": counts[kind]} for kind in ("episode", *index.kinds)]
    return {
        "splits": table(splits),
        "events": table(events),
        "timeline": _cached_image(result, [index.artifact.version], lambda: _draw_timeline(index)),
    }


def _describe_statistics(result: BuildResult, audited: AuditedStore) -> Metadata:
    statistics = Statistics(result.stages["normalization_stats"].artifact)
    rows = []
    for channel, name in enumerate(audited.store.channels):
        row = {"channel": name, "units": audited.origins.units[channel]}
        for statistic in ("mean", "std", "min", "max"):
            row[statistic] = f"{statistics.values[statistic][channel]:.6g}"
        row["normalized"] = statistics.methods[channel]["method"]
        rows.append(row)
    return {"channels": table(rows)}


def _describe_dataset(result: BuildResult, audited: AuditedStore) -> Metadata:
    changes = _changes(result)
    metadata = {
        "changed": ", ".join(describe_changes(changes.files, changes.settings)) or "nothing"
    }
    for asset in ("zarr_store", "event_index", "normalization_stats"):
        metadata[asset] = result.stages[asset].artifact.version
    return metadata | _describe_statistics(result, audited)


_DESCRIBE = {
    "zarr_store": _describe_store,
    "event_index": _describe_index,
    "normalization_stats": _describe_statistics,
    "dataset": _describe_dataset,
}


def _cached_image(result: BuildResult, key: list[Any], draw: Callable[[], str]) -> Any:
    """A picture that is drawn once for its `key`.

    Importing Matplotlib and drawing would add a second to a build that changes nothing.
    """
    cache = Cache(result.folder)
    address = cache.get_json("pictures", key)
    if address is None:
        address = draw()
        cache.put_json("pictures", key, address)
    return image(address)


def _draw_map(store: Store, frame: int, units: str) -> str:
    """A map of the first channel at one time."""
    from wx_training.evaluate.plots import map_panel, picture, with_units

    field = store.read([frame], [0])[0, 0]
    title = f"{with_units(store.channels[0], units)} at {store.times.iso(frame)}"
    with picture(size=(6, 3.4)) as drawn:
        map_panel(drawn.axes[0], store.grid, field, title)
    return drawn.address


def _draw_timeline(index: EventIndex) -> str:
    """A row of bars for all time steps, for each split, and for each kind of event."""
    from wx_training.evaluate.plots import COLOURS, picture

    times = index.times
    years = times.months // 12 + times.year_progress
    step_years = times.step_hours / _HOURS_IN_YEAR
    rows = [("all steps", _unbroken_spans(times, np.arange(len(times))))]
    for split in index.splits:
        rows.append((split, _unbroken_spans(times, index.frames(split))))
    for kind in index.kinds:
        events = [event for event in index.events if event.kind == kind]
        rows.append((kind, [(event.first, event.last) for event in events]))

    with picture(size=(7, 0.7 + 0.3 * len(rows))) as drawn:
        axes = drawn.axes[0]
        for row, (_, spans) in enumerate(rows):
            bars = [
                (years[first], years[last] + step_years - years[first]) for first, last in spans
            ]
            colour = COLOURS[(row - 1) % len(COLOURS)] if row else "#111827"
            axes.broken_barh(bars, (-row - 0.35, 0.7), color=colour, linewidth=0.6)
        axes.set_yticks(-np.arange(len(rows)), [name for name, _ in rows])
        if years[-1] - years[0] < 3:  # Fractions of a year would be hard to read.
            ticks = np.unique(np.linspace(0, len(times) - 1, 5).astype(int))
            axes.set_xticks(years[ticks], [times.iso(tick)[:10] for tick in ticks])
    return drawn.address


def _unbroken_spans(times: TimeAxis, frames: NDArray[np.int64]) -> list[tuple[int, int]]:
    """The first and last frame of each run of `frames` that has no gap in time."""
    gaps_before = np.concatenate([[0], np.cumsum(~times.joined)])
    breaks = np.flatnonzero(np.diff(frames + gaps_before[frames]) != 1) + 1
    return [(int(run[0]), int(run[-1])) for run in np.split(frames, breaks)]
