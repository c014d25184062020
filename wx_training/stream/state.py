"""A stream's position as a little JSON, and the check that it still means the same batches."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.manifest import FORMAT, check_format
from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.errors import WxError, differences, listing, suggestion
from wx_catalog.hashing import array_digest, digest
from wx_training.stream.derived.tendency import Tendency
from wx_training.stream.sampling.settings import BatchSettings
from wx_training.stream.sampling.windows import Windows

# What `allow` can name, and the entries that each lets differ.
_CHANGES = {
    "data": ("data", "statistics", "windows"),
    "batch_size": ("batch_size",),
    "num_steps": ("num_steps", "windows"),
}
_LONGEST = 44  # Characters of one value. A longer one is kept as a hash.


@dataclass(frozen=True)
class Position:
    step: int = 0  # The first batch not yet handed out, counted from the start of `first_pass`.
    first_pass: int = 0
    samples_before: int = 0  # Those handed out before `first_pass`.


def describe(
    parts: DatasetArtifacts,
    content: BatchSettings,
    windows: Windows,
    how: Normalizer,
    change: Tendency | None,
) -> dict[str, Any]:
    """All that decides the batches. Other splits may change without changing this."""
    numbers = array_digest(how.offset, how.factor, *([change.scaled.factor] if change else []))
    scaling = digest([numbers, [transform and asdict(transform) for transform in how.transforms]])
    chances = np.ones(0) if windows.weights is None else windows.weights
    drawn = array_digest(parts.store.times.seconds[windows.anchors], chances)
    settings = {**content.model_dump(mode="json"), "fill_nan": repr(content.fill_nan)}
    return {
        **{key: _short(value) for key, value in settings.items() if value is not None},
        "data": parts.index.digest(content.split),
        "statistics": scaling,
        "windows": f"{len(windows)} #{drawn[:12]}",
    }


def save(
    position: Position, next_pass: int, samples_seen: int, stream: dict[str, Any]
) -> dict[str, Any]:
    progress = {**asdict(position), "next_pass": next_pass, "samples_seen": samples_seen}
    return json.loads(json.dumps({"format": FORMAT, **progress, "stream": stream}))


def restore(state: Mapping[str, Any], stream: dict[str, Any], allow: Collection[str]) -> Position:
    check_format(state, "The stream state")
    names = [field.name for field in fields(Position)]
    counts = [state.get(name) for name in (*names, "next_pass", "samples_seen")]
    saved = state.get("stream")
    if not isinstance(saved, Mapping) or not all(type(n) is int and n >= 0 for n in counts):
        raise WxError("The stream state is damaged. Pass what `state_dict()` gave, unchanged.")
    for change in allow:
        if change not in _CHANGES:
            raise WxError(f"`allow` cannot take {change!r}. {suggestion(change, _CHANGES)}")
    changed = {key for key in {**saved, **stream} if saved.get(key) != stream.get(key)}
    if not changed:
        return Position(*(state[name] for name in names))
    if changed <= {key for change in allow for key in _CHANGES[change]}:
        return Position(0, state["next_pass"], state["samples_seen"])
    raise WxError(
        "\n".join(["This state is from another stream:", *differences(saved, stream)])
        + "\nOpen the same dataset version with the same settings. Or, to start a new pass, name "
        + f"what may change ({listing(_CHANGES)}) in `load_state_dict(state, allow=[...])`."
    )


def _short(value: Any) -> Any:
    text = json.dumps(value)
    return value if len(text) <= _LONGEST else f"{len(value)} long #{digest(value, 12)}"
