"""The stage `event_index`: the split of each usable frame, and the named events.

`splits.py` assigns the frames. Events come from a rule (`rules.py`) or from the user's own list
(`event_file.py`).
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.events import Events, Rule
from wx_assets.config.splits import Splits
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.audit.date_ranges import describe_coverage
from wx_assets.pipeline.audit.outcome import Audit
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.execution.revisions import INDEX
from wx_assets.pipeline.index.event_file import read_events
from wx_assets.pipeline.index.rules import NamedEvent, events_by_rule
from wx_assets.pipeline.index.splits import SplitMasks, assign_splits
from wx_catalog.artifacts.index import EVENTS, FRAMES, UNUSED
from wx_catalog.artifacts.manifest import publish
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.hashing import array_digest, digest
from wx_catalog.times import TimeAxis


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
    """Make the index of a store, or find it. A fatal finding of the audit stops the build here.

    The keywords are the settings of those names. The paths of event files start at `root`.
    """
    if audit.fatal:
        raise WxError("\n".join("\n".join(messages) for messages in audit.fatal.values()))
    masks, split_notes = assign_splits(splits, embargo, store.times, origins)
    names = sorted(masks, key=_train_and_val_first)
    split_of = _number_frames(names, masks, audit, store.times)
    train = split_of == names.index("train")
    named_events, event_notes = _find_events(context, events, root, store, audit.usable, train)
    kinds = sorted(events)

    # The outcome is hashed, not the setting, so two spellings of one split share a version.
    identity = {
        "kind": "event_index",
        "algorithm": INDEX,
        "zarr_store": store.artifact.version,
        "splits": names,
        "frames": array_digest(split_of),
        "kinds": kinds,
        "events": digest(named_events, 32),
    }

    def write(staging: Path) -> dict[str, Any]:
        np.savez(staging / FRAMES, split=split_of)
        np.savez(staging / EVENTS, allow_pickle=False, **_as_columns(named_events))
        details = {
            name: _describe_split(store, np.flatnonzero(split_of == number))
            for number, name in enumerate(names)
        }
        return {"splits": details, "kinds": kinds}

    artifact, reused = publish(context.folder.artifact_dir("event_index"), identity, write)
    context.cache.keep_for(artifact)
    return StageResult(artifact, reused, warnings=audit.warnings + split_notes + event_notes)


def _train_and_val_first(name: str) -> tuple[bool, bool, str]:
    return name != "train", name != "val", name


def _number_frames(
    names: list[str], masks: SplitMasks, audit: Audit, times: TimeAxis
) -> NDArray[np.int16]:
    """For each frame, the position of its split among `names`, or `UNUSED`."""
    split_of = np.full(len(times), UNUSED, np.int16)
    for number, name in enumerate(names):
        frames = masks[name] & audit.usable
        if not frames.any():
            problem = (
                f"Split {name!r} has no usable data. {describe_coverage(times)} "
                "Change `splits` in wx.yaml."
            )
            raise WxError("\n  ".join([problem, *audit.warnings]))
        split_of[frames] = number
    return split_of


def _find_events(
    context: BuildContext,
    settings: Events,
    root: Path,
    store: Store,
    usable: NDArray[np.bool_],
    train: NDArray[np.bool_],
) -> tuple[list[NamedEvent], list[str]]:
    """The events of all kinds in order of time, and warnings for the user."""
    events = []
    notes = []
    for kind, setting in settings.items():
        if isinstance(setting, Rule):
            of_kind, kind_notes = events_by_rule(kind, setting, context, store, usable, train)
        else:
            path = root / Path(setting.csv).expanduser()
            of_kind, kind_notes = read_events(kind, setting, path, store.times, settings)
            if not of_kind:
                kind_notes.append(f"No event of the kind {kind!r} was found. Check {setting.csv}.")
        notes += kind_notes
        events += of_kind
    return sorted(events), list(dict.fromkeys(notes))


def _as_columns(events: list[NamedEvent]) -> dict[str, NDArray[Any]]:
    return {
        "first": np.array([event.first for event in events]),
        "last": np.array([event.last for event in events]),
        "id": np.array([event.id for event in events]),
        "kind": np.array([event.kind for event in events]),
    }


def _describe_split(store: Store, frames: NDArray[np.intp]) -> dict[str, Any]:
    """A split's extent, and a hash of its own data that no change to another split moves."""
    axes = [store.artifact.identity[key] for key in ("channels", "calendar", "grid")]
    content = array_digest(store.hashes[frames], store.times.seconds[frames])
    return {
        "steps": len(frames),
        "first": store.times.iso(frames[0]),
        "last": store.times.iso(frames[-1]),
        "digest": digest([axes, store.layout.encoder.is_lossy, store.times.step, content]),
    }
