"""`init_from`: loading another run's weights, if they mean the same in the new run.

Weights know their inputs and outputs only by position, so equal shapes prove nothing.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.pins import pin_of
from wx_catalog.errors import WxError, differences
from wx_catalog.settings.training import TrainingSettings
from wx_training.train import checkpoints
from wx_training.train.channel_roles import ChannelRoles
from wx_training.train.checkpoints import Checkpoint


def load_parent(
    ds: Dataset, settings: TrainingSettings, init_from: str, warn: Callable[[str], None]
) -> Checkpoint:
    """The checkpoint that `init_from` names: RUN or DATASET/RUN, then perhaps @best or @STEP."""
    name, has_choice, choice = init_from.partition("@")
    dataset_name, _, run = name.rpartition("/")
    folder = artifacts_of(ds).folder
    parent_folder = folder.sibling(dataset_name or folder.name)
    trained_on = pin_of(parent_folder, run)["version"]
    parent_ds = Dataset(parent_folder, trained_on)
    checkpoint = checkpoints.load_chosen(
        parent_folder.run(run), choice if has_choice else "last", warn
    )
    parent_settings = TrainingSettings.from_record(checkpoint.facts["settings"])
    check_same_roles(run, parent_ds, parent_settings, ds, settings)
    for note in data_changes(run, parent_ds, ds):
        warn(note)
    return checkpoint


def check_same_roles(
    run: str,
    parent_ds: Dataset,
    parent_settings: TrainingSettings,
    ds: Dataset,
    settings: TrainingSettings,
) -> None:
    """Refuse a parent run whose network has other fields at its inputs or outputs."""
    if parent_ds.channels != ds.channels:
        raise WxError(
            f"`init_from`: run {run!r} has the channels {parent_ds.channels}, not {ds.channels}. "
            "Set `channels` to those, in that order."
        )
    changes = differences(_roles(parent_ds, parent_settings), _roles(ds, settings))
    if changes:
        lines = [
            f"`init_from`: the weights of run {run!r} would act on the wrong channels:",
            *changes,
            "Set these as that run had them, or leave `init_from` out.",
        ]
        raise WxError("\n".join(lines))


def data_changes(run: str, parent_ds: Dataset, ds: Dataset) -> list[str]:
    """A warning for each way in which the parent's data differs, as it may in fine-tuning."""
    old, new = artifacts_of(parent_ds).store, artifacts_of(ds).store
    changes = []
    if old.grid.digest != new.grid.digest:
        changes.append(f"on the grid {old.grid}, not {new.grid}")
    if old.times.step != new.times.step:
        changes.append(f"on steps of {old.times.duration()}, not {new.times.duration()}")
    for channel, old_units, units in zip(ds.channels, parent_ds.units, ds.units, strict=True):
        if old_units != units:
            changes.append(f"with {channel} in the units {old_units!r}, not {units!r}")
    notes = [
        f"Run {run!r} was trained {change}. Its weights are taken as they are: if that is not "
        "meant, leave `init_from` out."
        for change in changes
    ]
    if parent_ds.units == ds.units and not _normalize_alike(parent_ds, ds):
        notes.append(
            f"Run {run!r} was trained with other statistics. To keep them, build with "
            f'`stats: {{version: "{parent_ds.version}", dataset: {parent_ds.name}}}`.'
        )
    return notes


def _roles(ds: Dataset, settings: TrainingSettings) -> dict[str, Any]:
    """All that decides which field each input and each output of a network is."""
    stats = artifacts_of(ds).stats
    # There is a class for each of its `top` commonest values, and one for the rest.
    classes = {
        ds.channels[channel]: stats.methods[channel]["top"] + 1
        for channel in np.flatnonzero(stats.is_categorical)
    }
    roles = ChannelRoles(ds, settings)
    return {
        "input_only": sorted(compress(ds.channels, roles.is_input_only & ~stats.is_categorical)),
        "output_only": sorted(compress(ds.channels, roles.is_output_only)),
        "forcings": settings.forcings,
        "history": settings.history,
        "noise (more `members` than one)": settings.members > 1,
        "classes of categorical channels": classes,
        "static": list(ds.static),
    }


def _normalize_alike(parent_ds: Dataset, ds: Dataset) -> bool:
    old = artifacts_of(parent_ds).stats.normalizer
    new = artifacts_of(ds).stats.normalizer
    scales_alike = np.array_equal(old.offset, new.offset) and np.array_equal(old.scale, new.scale)
    return scales_alike and old.transforms == new.transforms
