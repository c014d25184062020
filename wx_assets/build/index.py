"""`event_index`: the split of each usable frame."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.audit import audit
from wx_assets.build.origins import Origins
from wx_assets.build.outcome import Outcome
from wx_assets.build.splits import assign
from wx_assets.build.table import frame_hashes
from wx_assets.config.schema import DatasetConfig
from wx_training.artifacts.index import FRAMES, UNUSED
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.manifest import array_digest, digest, publish
from wx_training.artifacts.store import Store
from wx_training.errors import WxError

ALGORITHM = 1


def build_index(
    folder: DatasetFolder, config: DatasetConfig, store: Store, origins: Origins
) -> Outcome:
    checked = audit(store, origins)
    members, notes = assign(config.splits, store.times, origins)
    names = sorted(members, key=lambda name: (name != "train", name != "val", name))
    split_of = np.full(len(store.times), UNUSED, np.int16)
    for number, name in enumerate(names):
        if not (frames := members[name] & checked.usable).any():
            raise WxError(
                f"Split {name!r} has no usable data. The source runs from "
                f"{store.times.span(0, len(store.times) - 1)}. Change `splits` in wx.yaml."
                + "".join(f"\n  {warning}" for warning in checked.warnings)
            )
        split_of[frames] = number

    def write(staging: Path) -> dict[str, Any]:
        np.savez(staging / FRAMES, split=split_of)
        hashes = frame_hashes(store)
        summaries = (_summary(store, hashes, split_of == at) for at in range(len(names)))
        return {"splits": dict(zip(names, summaries, strict=True))}

    # The outcome is hashed, not the setting, so two spellings of one split share a version.
    identity = {
        "kind": "event_index",
        "algorithm": ALGORITHM,
        "zarr_store": store.artifact.version,
        "splits": names,
        "frames": array_digest(split_of),
    }
    artifact, reused = publish(folder.shelf("event_index"), identity, write)
    return Outcome(artifact, reused, warnings=checked.warnings + notes)


def _summary(store: Store, hashes: NDArray[np.uint64], inside: NDArray[np.bool_]) -> dict[str, Any]:
    frames = np.flatnonzero(inside)
    axes = [store.artifact.identity[key] for key in ("channels", "calendar", "grid", "encoding")]
    content = array_digest(hashes[frames], store.times.seconds[frames])
    return {
        "steps": len(frames),
        "first": store.times.iso(frames[0]),
        "last": store.times.iso(frames[-1]),
        "digest": digest([axes, store.times.step, content]),
    }
