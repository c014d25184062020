"""`event_index`: the split of each usable frame, and the named events."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.audit.verdict import Audit
from wx_assets.build.index.event_file import read_events
from wx_assets.build.index.rules import Named, events_by_rule
from wx_assets.build.index.splits import assign, available
from wx_assets.build.origins import Origins
from wx_assets.build.outcome import Outcome
from wx_assets.build.revisions import INDEX
from wx_assets.build.stage import Stage
from wx_assets.config.events import Rule
from wx_training.artifacts.index import EVENTS, FRAMES, UNUSED
from wx_training.artifacts.manifest import array_digest, digest, publish
from wx_training.artifacts.store import Store
from wx_training.errors import WxError


def build_index(stage: Stage, store: Store, origins: Origins, audit: Audit) -> Outcome:
    if audit.fatal:
        raise WxError("\n".join(line for lines in audit.fatal.values() for line in lines))
    members, notes = assign(stage.config, store.times, origins)
    names = sorted(members, key=lambda name: (name != "train", name != "val", name))
    split_of = np.full(len(store.times), UNUSED, np.int16)
    for number, name in enumerate(names):
        if not (frames := members[name] & audit.usable).any():
            raise WxError(
                f"Split {name!r} has no usable data. {available(store.times)} "
                "Change `splits` in wx.yaml." + "".join(f"\n  {line}" for line in audit.warnings)
            )
        split_of[frames] = number
    events = _named_events(stage, store, audit.usable, split_of == 0, notes)

    def write(staging: Path) -> dict[str, Any]:
        np.savez(staging / FRAMES, split=split_of)
        columns = {name: np.array([getattr(e, name) for e in events]) for name in Named._fields}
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
        "kinds": sorted(stage.config.events),
        "events": digest(events, 32),
    }
    artifact, reused = publish(stage.folder.shelf("event_index"), identity, write)
    stage.cache.keep_for(artifact)
    return Outcome(artifact, reused, warnings=audit.warnings + notes)


def _named_events(
    stage: Stage,
    store: Store,
    usable: NDArray[np.bool_],
    train: NDArray[np.bool_],
    notes: list[str],
) -> list[Named]:
    """Adds to `notes`."""
    events = []
    for kind, how in stage.config.events.items():
        if isinstance(how, Rule):
            found = events_by_rule(kind, how, stage, store, usable, train)
        else:
            found, outside = read_events(kind, how, stage.project.place(how.csv), store.times)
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
