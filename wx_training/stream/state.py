"""Saving a stream's position as a little JSON, and restoring it.

A batch follows from the settings and its step, so the position is a few numbers. Beside them a
state holds a description of all that decides the batches, and it loads only into a stream with the
same description. States that a release wrote must keep loading, so every key is spelled out here.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.manifest import check_format
from wx_catalog.artifacts.normalizer import Logarithm, Normalizer, Transform
from wx_catalog.errors import WxError, differences, listing, suggestion
from wx_catalog.hashing import array_digest, digest
from wx_training.stream.derived.tendency import Tendency
from wx_training.stream.paired import PairedDataset
from wx_training.stream.sampling.settings import BatchSettings
from wx_training.stream.sampling.windows import Windows
from wx_training.stream.scaling import Scaling

_STATE_FORMAT = 1  # Apart from the catalog's, for users keep states in checkpoints of their own.

# The settings that every description holds, unless they are None. Never add to these: older
# states would lack the key. `describe_settings` finds further settings by itself.
_ORIGINAL_SETTINGS = (
    "split",
    "batch_size",
    "seed",
    "history",
    "num_steps",
    "stride",
    "channels",
    "target_channels",
    "patch_size",
    "region",
    "samples_per_year",
    "start_hours",
    "events",
    "forcings",
    "fill_nan",
    "shuffle",
    "drop_last",
    "passes",
    "normalize",
    "differences",
)
_COUNTERS = ("step", "first_pass", "samples_before", "next_pass", "samples_seen")
# What `allow` can name, and the keys of the description that each lets differ.
_ALLOWED_CHANGES = {
    "data": ("data", "statistics", "windows", "paired_data"),
    "batch_size": ("batch_size",),
    "num_steps": ("num_steps", "windows"),
}
_LONGEST_VALUE = 44  # Characters of JSON. A longer setting is kept as a hash.


@dataclass(frozen=True)
class StreamPosition:
    """Where a stream is. Steps count from pass 0, or from the pass after an allowed change."""

    step: int = 0  # The first batch not yet handed out, counted from the start of `first_pass`.
    first_pass: int = 0
    samples_before: int = 0  # Windows handed out before `first_pass`.
    extra_passes: int = 0  # Those that `Stream.epoch` has added to `passes`.


def describe_stream(
    artifacts: DatasetArtifacts,
    settings: BatchSettings,
    windows: Windows,
    scaling: Scaling,
    paired: Mapping[str, PairedDataset],
) -> dict[str, Any]:
    """Describe all that decides the batches. Other splits may change without changing this."""
    weights = np.ones(0) if windows.weights is None else windows.weights
    windows_hash = array_digest(artifacts.store.times.seconds[windows.init_frames], weights)
    description = {
        **describe_settings(settings),
        "data": artifacts.index.digest(settings.split),
        "statistics": _normalization_hash(scaling.normalizer, scaling.tendency),
        "windows": f"{len(windows)} #{windows_hash[:12]}",
    }
    if paired:
        frames = windows.used_frames()
        identities = [
            [other.identity(frames), _normalization_hash(other.normalizer, None)]
            for other in paired.values()
        ]
        description["paired"] = _shortened(list(paired))
        description["paired_data"] = digest(identities)
    return description


def describe_settings(settings: BatchSettings) -> dict[str, Any]:
    """The settings as a state records them.

    A setting beyond the original ones is recorded only where it differs from its default. So a
    key that an older state lacks means that default, and a stream that leaves the setting alone
    saves the same state as one that never had it.
    """
    values = settings.model_dump(mode="json")
    values["fill_nan"] = repr(settings.fill_nan)  # JSON has no NaN.
    if settings.region is not None:
        region = settings.region.model_dump(mode="json", exclude_defaults=True)
        values["region"] = {"lat": None, "lon": None, **region}
    recorded = {name: values[name] for name in _ORIGINAL_SETTINGS if values[name] is not None}

    further = settings.model_dump(
        mode="json", exclude=set(_ORIGINAL_SETTINGS), exclude_defaults=True
    )
    for name, value in further.items():
        recorded[name] = "None" if value is None else value  # None would equal a missing key.
    return {name: _shortened(value) for name, value in recorded.items()}


def save_state(
    position: StreamPosition, *, next_pass: int, samples_seen: int, description: dict[str, Any]
) -> dict[str, Any]:
    """The state as plain JSON values, which share no object with the stream.

    `next_pass` and `samples_seen` are where a stream starts after an allowed change.
    """
    state = {
        "format": _STATE_FORMAT,
        "step": position.step,
        "first_pass": position.first_pass,
        "samples_before": position.samples_before,
        "next_pass": next_pass,
        "samples_seen": samples_seen,
        "stream": description,
    }
    if position.extra_passes:
        state["extra_passes"] = position.extra_passes
    return json.loads(json.dumps(state))


def restore_position(
    state: Mapping[str, Any], description: dict[str, Any], allow: Collection[str]
) -> StreamPosition:
    """Where the stream with this description carries on from `state`.

    If only what `allow` names has changed, that is the start of the next pass. Any other change
    is refused.
    """
    _check_intact(state)
    may_differ = _keys_that_may_differ(allow)
    saved = state["stream"]
    changed = {key for key in {*saved, *description} if saved.get(key) != description.get(key)}
    extra = state.get("extra_passes", 0)
    if not changed:
        return StreamPosition(state["step"], state["first_pass"], state["samples_before"], extra)
    if changed <= may_differ:
        return StreamPosition(0, state["next_pass"], state["samples_seen"], extra)
    advice = (
        "Open the same dataset version with the same settings. Or, to start a new pass, name "
        f"what may change ({listing(_ALLOWED_CHANGES)}) in `load_state_dict(state, allow=[...])`."
    )
    lines = ["This state is from another stream:", *differences(saved, description), advice]
    raise WxError("\n".join(lines))


def _check_intact(state: Mapping[str, Any]) -> None:
    check_format(state, "The stream state", _STATE_FORMAT)
    counters = [state.get(name) for name in _COUNTERS]
    counters.append(state.get("extra_passes", 0))
    has_counters = all(type(counter) is int and counter >= 0 for counter in counters)
    if not has_counters or not isinstance(state.get("stream"), Mapping):
        raise WxError("The stream state is damaged. Pass what `state_dict()` gave, unchanged.")


def _keys_that_may_differ(allow: Collection[str]) -> set[str]:
    keys: set[str] = set()
    for change in allow:
        if change not in _ALLOWED_CHANGES:
            raise WxError(f"`allow` cannot take {change!r}. {suggestion(change, _ALLOWED_CHANGES)}")
        keys.update(_ALLOWED_CHANGES[change])
    return keys


def _normalization_hash(normalizer: Normalizer, tendency: Tendency | None) -> str:
    numbers = [normalizer.offset, normalizer.factor]
    if tendency is not None:
        numbers.append(tendency.changes.factor)
    transforms = [_describe_transform(transform) for transform in normalizer.transforms]
    return digest([array_digest(*numbers), transforms])


def _describe_transform(transform: Transform | None) -> dict[str, Any] | None:
    if transform is None:
        return None
    if isinstance(transform, Logarithm):
        return {"epsilon": transform.epsilon}
    return {"values": transform.values}


def _shortened(value: Any) -> Any:
    if len(json.dumps(value)) <= _LONGEST_VALUE:
        return value
    return f"{len(value)} long #{digest(value, 12)}"
