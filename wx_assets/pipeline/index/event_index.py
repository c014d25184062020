"""`event_index`: the split of each usable frame, and the named events."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.events import Events, Rule
from wx_assets.config.splits import Splits
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.audit.verdict import Audit
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.execution.revisions import INDEX
from wx_assets.pipeline.index.event_file import read_events
from wx_assets.pipeline.index.rules import Named, events_by_rule
from wx_assets.pipeline.index.splits import assign, available
from wx_catalog.artifacts.index import EVENTS, FRAMES, UNUSED
from wx_catalog.artifacts.manifest import publish
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.hashing import array_digest, digest


def build_index(
    context: BuildContext,
    store: Store,
    origins: Origins,
    audit: Audit,
    *,
    splits: Splits | None,
    embargo: str | None,
    events: Events,
    root: Path,
) -> StageResult:
    if audit.fatal:
        raise WxError("\n".join(line for lines in audit.fatal.values() for line in lines))
    members, notes = assign(splits, embargo, store.times, origins)
    names = sorted(members, key=lambda name: (name != "train", name != "val", name))
    split_of = np.full(len(store.times), UNUSED, np.int16)
    for number, name in enumerate(names):
        if not (frames := members[name] & audit.usable).any():
            raise WxError(
                f"Split {name!r} has no usable data. {available(store.times)} "
                "Change `splits` in wx.yaml." + "".join(f"\n  {line}" for line in audit.warnings)
            )
        split_of[frames] = number
    named = _named_events(context, events, root, store, audit.usable, split_of == 0, notes)

    def write(staging: Path) -> dict[str, Any]:
        np.savez(staging / FRAMES, split=split_of)
        columns = {name: np.array([getattr(e, name) for e in named]) for name in Named._fields}
        np.savez(staging / EVENTS, allow_pickle=False, **columns)
        summaries = (_summary(store, split_of == at) for at in range(len(names)))
        return {"splits": dict(zip(names, summaries, strict=True)), "kinds": identity["kinds"]}

    # The outcome is hashed, not the setting, so two spellings of one split share a version.
    identity = {
        "kind": "event_index",
        "algorithm": INDEX,
        "zarr_store": store.artifact.version,
        "splits": names,
        "frames": array_digest(split_of),
        "kinds": sorted(events),
        "events": digest(named, 32),
    }
    artifact, reused = publish(context.folder.artifact_dir("event_index"), identity, write)
    context.cache.keep_for(artifact)
    return StageResult(artifact, reused, warnings=audit.warnings + notes)


def _named_events(
    context: BuildContext,
    settings: Events,
    root: Path,
    store: Store,
    usable: NDArray[np.bool_],
    train: NDArray[np.bool_],
    notes: list[str],
) -> list[Named]:
    """Adds to `notes`."""
    events = []
    for kind, how in settings.items():
        if isinstance(how, Rule):
            found = events_by_rule(kind, how, context, store, usable, train)
        else:
            found, outside = read_events(kind, how, root / Path(how.csv).expanduser(), store.times)
            if outside:
                notes.append(f"{how.csv}: {outside} events hold no time step of the data.")
        if not found:
            notes.append(f"No event of the kind {kind!r} was found. Check `events` in wx.yaml.")
        events += found
    return sorted(events)


def _summary(store: Store, inside: NDArray[np.bool_]) -> dict[str, Any]:
    frames = np.flatnonzero(inside)
    axes = [store.artifact.identity[key] for key in ("channels", "calendar", "grid")]
    content = array_digest(store.hashes[frames], store.times.seconds[frames])
    return {
        "steps": len(frames),
        "first": store.times.iso(frames[0]),
        "last": store.times.iso(frames[-1]),
        "digest": digest([axes, store.layout.is_packed, store.times.step, content]),
    }
