"""Which channels a model sees and predicts, and how much each counts in the loss.

In each of these settings a variable stands for its levels, and a channel's own entry wins.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.channels import by_channel, channel_indices, variable_and_level
from wx_catalog.errors import WxError
from wx_catalog.settings.training import LevelWeights, TrainingSettings

Value = TypeVar("Value")


class ChannelRoles:
    """What the training settings make of each channel of a dataset. Each array is (channel,).

    Attributes:
        is_input_only: Seen and not predicted. A categorical channel always is.
        is_output_only: Predicted outright, and never seen.
        weights: What an error counts in the loss. It is zero for an input-only channel.
    """

    def __init__(self, ds: Dataset, settings: TrainingSettings) -> None:
        for setting in ("input_only", "output_only", "channel_weights"):
            _check_names(ds.channels, setting, list(getattr(settings, setting)))
        roles = dict.fromkeys(settings.input_only, "input")
        roles |= dict.fromkeys(settings.output_only, "output")
        role_of = np.array(_for_each_channel(ds.channels, roles, "both"))
        is_categorical = artifacts_of(ds).stats.is_categorical
        self.is_input_only: NDArray[np.bool_] = (role_of == "input") | is_categorical
        self.is_output_only: NDArray[np.bool_] = role_of == "output"
        if (
            set(settings.input_only) & set(settings.output_only)
            or (self.is_input_only & self.is_output_only).any()
            or self.is_input_only.all()
            or self.is_output_only.all()
        ):
            raise WxError(
                "`input_only` and `output_only` must leave a channel to see and one to predict, "
                "and may share none. Categorical channels are input-only."
            )

        weights = np.array(_for_each_channel(ds.channels, settings.channel_weights, 1.0))
        if settings.level_weights is not None:
            weights *= _level_weights(ds.channels, settings.level_weights)
        weights[self.is_input_only] = 0
        if not weights.any():
            raise WxError("`channel_weights` is zero for every predicted channel. Raise one.")
        self.weights: NDArray[np.float32] = weights.astype(np.float32)


def _check_names(channels: Sequence[str], setting: str, names: list[str]) -> None:
    for name in names:
        try:
            channel_indices(channels, name)
        except WxError as error:
            raise WxError(f"`training.{setting}` does not fit the dataset. {error}") from None


def _for_each_channel(
    channels: Sequence[str], by_name: Mapping[str, Value], default: Value
) -> list[Value]:
    entries = by_channel(channels, by_name)
    return [entries.get(channel, default) for channel in channels]


def _level_weights(channels: Sequence[str], setting: LevelWeights) -> NDArray[np.float64]:
    """Each channel's level over the reference, and 1 for a channel without a level."""
    levels_by_variable: dict[str, dict[int, float]] = {}
    for number, channel in enumerate(channels):
        variable, level = variable_and_level(channel)
        if level is None:
            continue
        if level <= 0:
            raise WxError(
                f"`training.level_weights` is for pressure levels, and {channel!r} is on none. "
                "Weigh the channels with `channel_weights` instead."
            )
        levels_by_variable.setdefault(variable, {})[number] = level
    if not levels_by_variable:
        raise WxError(
            "`training.level_weights` does not fit the dataset, as no channel has a level like "
            "that of 'z_500'. Remove it."
        )

    weights = np.ones(len(channels))
    for by_number in levels_by_variable.values():
        levels = np.array(list(by_number.values()))
        references = {"mean": levels.mean(), "sum": levels.sum()}
        reference = setting.reference
        divisor = references[reference] if isinstance(reference, str) else reference
        weights[list(by_number)] = np.maximum(levels / divisor, setting.min)
    return weights
