"""What each data asset's materialization shows: figures, tables and pictures."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from wx_assets.defs.common import image, table
from wx_assets.pipeline.result import BuildResult
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.provenance import files_of, read_record
from wx_catalog.artifacts.statistics import Statistics
from wx_catalog.artifacts.store import Store
from wx_catalog.reuse.cache import Cache
from wx_catalog.upkeep.changes import file_changes, setting_changes, summary

_MOST_ROWS = 200
Metadata = dict[str, Any]


def shown(build: BuildResult, asset: str) -> Metadata:
    outcome = build.stages[asset]
    moved = outcome.source_bytes_read + outcome.store_bytes_read
    metadata = {
        "version": outcome.artifact.version,
        "reused": outcome.reused,
        **_OF_ASSET[asset](build),
        "source_bytes_read": outcome.source_bytes_read,
        "store_bytes_read": outcome.store_bytes_read,
        "bytes_written": outcome.bytes_written,
        "seconds": round(outcome.seconds, 3),
        "read_mb_per_second": round(moved / 1e6 / outcome.seconds, 1),
        "path": outcome.artifact.path,
    }
    return metadata | (
        {"warnings": table([{"warning": w} for w in outcome.warnings])} if outcome.warnings else {}
    )


def _changes(build: BuildResult) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """In files and settings, since the version that was the latest when the build began."""
    before = build.latest_before and read_record(build.folder, build.latest_before["record"])
    old = (before and files_of(build.folder, before)) or {}
    settings = setting_changes(before["settings"], build.config.data_settings()) if before else {}
    return file_changes(old, build.stages["file_fingerprints"].artifact.identity["files"]), settings


def _of_files(build: BuildResult) -> Metadata:
    changes, _ = _changes(build)
    rows = [
        {"change": how, "file": label if isinstance(label, str) else " -> ".join(label)}
        for how, labels in changes.items()
        for label in labels[:_MOST_ROWS]
    ]
    return {
        "changed": ", ".join(summary(changes, {})) or "nothing",
        **({"changed_files": table(rows)} if rows else {}),
        "files": build.inputs.files,
        "source_bytes": build.inputs.bytes,
    }


def _cached(build: BuildResult, key: list[Any], draw: Callable[[], str]) -> Any:
    """Importing Matplotlib and drawing would add a second to a build that changes nothing."""
    cache = Cache(build.folder)
    if (address := cache.get_json("pictures", key)) is None:
        cache.put_json("pictures", key, address := draw())
    return image(address)


def _map(store: Store, frame: int, units: str) -> str:
    from wx_training.evaluate.plots import draw_map, picture, with_units

    with picture(size=(6, 3.4)) as drawn:
        title = f"{with_units(store.channels[0], units)} at {store.times.iso(frame)}"
        draw_map(drawn.axes[0], store.grid, store.read([frame], [0])[0, 0], title)
    return drawn.address


def _of_store(build: BuildResult) -> Metadata:
    store, last, units = (
        build.audited.store,
        len(build.audited.store.times) - 1,
        build.audited.origins.units[0],
    )
    frame = last - int(build.audited.audit.usable[::-1].argmax())
    return {
        "period": f"{store.times.span(0, last)}, every {store.times.duration()}",
        "steps": last + 1,
        "grid": str(store.grid),
        "encoding": store.layout.encoding,
        "store_bytes": sum(size for size, _ in store.artifact.inventory.linked.values()),
        "map": _cached(
            build, [store.artifact.version, frame, units], lambda: _map(store, frame, units)
        ),
    }


def _of_index(build: BuildResult) -> Metadata:
    index = EventIndex(build.stages["event_index"].artifact, build.audited.store.times)
    splits = index.artifact.details["splits"].items()
    counts = Counter(kind for kind, _ in {(event.kind, event.id) for event in index.events})
    return {
        "splits": table(
            [{"split": n, **{k: s[k] for k in ("first", "last", "steps")}} for n, s in splits]
        ),
        "events": table(
            [{"kind": kind, "count": counts[kind]} for kind in ("episode", *index.kinds)]
        ),
        "timeline": _cached(build, [index.artifact.version], lambda: _timeline(index)),
    }


def _timeline(index: EventIndex) -> str:
    from wx_training.evaluate.plots import COLOURS, picture

    times = index.times
    years = times.months // 12 + times.year_progress
    step = times.step_hours / 8766
    run_of = np.concatenate([[0], np.cumsum(~times.joined)])

    def bars(frames: Any) -> list[tuple[float, float]]:
        starts = np.flatnonzero(np.diff(frames + run_of[frames], prepend=-2) != 1)
        firsts, lasts = frames[starts], frames[np.append(starts[1:] - 1, -1)[: len(starts)]]
        return list(zip(years[firsts], years[lasts] + step - years[firsts], strict=True))

    rows = [("all steps", bars(np.arange(len(times))))]
    rows += [(name, bars(index.frames(name))) for name in index.splits]
    for kind in index.kinds:
        own = [event for event in index.events if event.kind == kind]
        rows.append((kind, [(years[e.first], years[e.last] + step - years[e.first]) for e in own]))
    with picture(size=(7, 0.7 + 0.3 * len(rows))) as drawn:
        axes = drawn.axes[0]
        for at, (_, own_bars) in enumerate(rows):
            colour = COLOURS[(at - 1) % len(COLOURS)] if at else "#111827"
            axes.broken_barh(own_bars, (-at - 0.35, 0.7), color=colour, linewidth=0.6)
        axes.set_yticks(-np.arange(len(rows)), [name for name, _ in rows])
        if years[-1] - years[0] < 3:
            ticks = np.unique(np.linspace(0, len(times) - 1, 5).astype(int))
            axes.set_xticks(years[ticks], [times.iso(tick)[:10] for tick in ticks])
    return drawn.address


def _of_stats(build: BuildResult) -> Metadata:
    stats = Statistics(build.stages["normalization_stats"].artifact)
    rows = [
        {
            "channel": name,
            "units": build.audited.origins.units[at],
            **{key: f"{stats.values[key][at]:.6g}" for key in ("mean", "std", "min", "max")},
            "normalized": stats.methods[at]["method"],
        }
        for at, name in enumerate(build.audited.store.channels)
    ]
    return {"channels": table(rows)}


def _of_dataset(build: BuildResult) -> Metadata:
    pinned = build.stages["dataset"].artifact.identity
    return {
        "changed": ", ".join(summary(*_changes(build))) or "nothing",
        **{asset: pinned[asset] for asset in ("zarr_store", "event_index", "normalization_stats")},
        **_of_stats(build),
    }


_OF_ASSET = {
    "file_fingerprints": _of_files,
    "zarr_store": _of_store,
    "event_index": _of_index,
    "normalization_stats": _of_stats,
    "dataset": _of_dataset,
}
