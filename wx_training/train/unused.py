"""Finding the training settings that other settings, or the dataset, leave without effect."""

from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.channels import channel_indices
from wx_catalog.errors import listing, suggestion
from wx_catalog.settings.training import TrainingSettings
from wx_training.train.channel_roles import ChannelRoles
from wx_training.train.streams import validation_split

_VALIDATION_SETTINGS = ("validation_split", "validate_every", "validation_windows")


def unused_settings(ds: Dataset, settings: TrainingSettings) -> list[str]:
    """A warning for each setting that was given a value which this run will not act on."""
    return [
        *_unused_weights(ds, settings),
        *_unreached_rollouts(settings),
        *_unused_lead_weights(settings),
        *_unused_members(settings),
        *_unused_recomputation(settings),
        *_unused_validation(ds, settings),
    ]


def _unused_weights(ds: Dataset, settings: TrainingSettings) -> list[str]:
    """A variable counts only if none of its levels is predicted."""
    is_input_only = ChannelRoles(ds, settings).is_input_only
    unpredicted = [
        name
        for name, weight in settings.channel_weights.items()
        if weight and is_input_only[channel_indices(ds.channels, name)].all()
    ]
    if not unpredicted:
        return []
    return [
        f"`channel_weights` has no effect on {listing(unpredicted)}: input-only and categorical "
        "channels are not predicted. Take them out of it."
    ]


def _unreached_rollouts(settings: TrainingSettings) -> list[str]:
    unreached = [start for start in settings.rollout if start >= settings.steps]
    if not unreached or "rollout" not in settings.non_defaults():
        return []
    return [
        f"The run stops at step {settings.steps}, before `rollout` changes at "
        f"{listing(unreached)}. Raise `steps` to get there."
    ]


def _unused_lead_weights(settings: TrainingSettings) -> list[str]:
    if "lead_weights" not in settings.non_defaults() or max(settings.rollout.values()) > 1:
        return []
    return ["`lead_weights` has no effect, as `rollout` is never more than one step."]


def _unused_members(settings: TrainingSettings) -> list[str]:
    if settings.members == 1 or settings.loss not in ("mse", "mae"):
        return []
    return [
        f"With `loss: {settings.loss}`, the `members` learn to ignore their noise, and the "
        "ensemble has no spread. Set `loss: crps`."
    ]


def _unused_recomputation(settings: TrainingSettings) -> list[str]:
    if not settings.recompute or max(settings.rollout.values()) > 1:
        return []
    return ["`recompute` has no effect, as `rollout` is never more than one step."]


def _unused_validation(ds: Dataset, settings: TrainingSettings) -> list[str]:
    given = [name for name in _VALIDATION_SETTINGS if name in settings.non_defaults()]
    split = validation_split(ds, settings)
    if split is not None and split not in ds.splits:
        advice = suggestion(split, ds.splits)
        return [f"`validation_split`: the dataset has no split {split!r}. {advice}"]
    if settings.validate_every == 0:
        ignored = [name for name in given if name != "validate_every"]
        return [f"`{name}` has no effect, as `validate_every` is 0." for name in ignored]
    if split is None:
        candidates = [name for name in ds.splits if name not in ("train", "test")]
        if not given and not candidates:
            return []
        return [
            f"The run is never validated, as none of the splits ({listing(ds.splits)}) is called "
            "val. Name one in `validation_split`, or set `validate_every: 0`."
        ]
    if given and settings.validate_every > settings.steps:
        return [
            f"The run stops at step {settings.steps}, before its first validation at "
            f"{settings.validate_every}. Lower `validate_every`, or raise `steps`."
        ]
    return []
