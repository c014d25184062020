"""From the `stats.normalize` setting and the statistics to each channel's offset and scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.stats import REMAINING_CHANNELS, StatsConfig
from wx_assets.pipeline.table.moments import mean_and_deviation
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.normalizer import safe_divisor
from wx_catalog.errors import WxError, suggestion

# How one channel is normalized, as the manifest holds it: {"method": "log", "epsilon": 1e-5}.
Method = dict[str, Any]


def choose_methods(
    config: StatsConfig,
    channels: tuple[str, ...],
    deviations: NDArray[np.float64],
    borrowed: dict[int, Method],
) -> list[Method]:
    """Take each channel's method from `stats.version` if that has it, else `stats.normalize`."""
    config = config.spread_over(channels)
    unknown = config.normalize.keys() - {REMAINING_CHANNELS, *channels}
    if unknown:
        name = unknown.pop()
        raise WxError(f"`stats.normalize` names no channel {name!r}. {suggestion(name, channels)}")
    methods = []
    for channel, name in enumerate(channels):
        method = config.normalization(name).method_and_options()
        if channel in borrowed:
            is_set = name in config.normalize or REMAINING_CHANNELS in config.normalize
            agrees = method.items() <= borrowed[channel].items()
            if is_set and not agrees:
                raise WxError(
                    f"`stats.normalize` sets {name!r} to {method}, but `stats.version` has it as "
                    f"{borrowed[channel]['method']}. Remove one of the two."
                )
            method = borrowed[channel]
        elif method["method"] == "log":
            method.setdefault("epsilon", _default_epsilon(deviations[channel]))
        methods.append(method)
    return methods


def stride_warnings(config: StatsConfig, index: EventIndex) -> list[str]:
    """Warn of each stride that the user set, and over which no change can be measured."""
    return [
        f"`stats.strides` has {stride}, but no two times of the split 'train' are so many steps "
        "apart without a gap between them. No change is measured for it: lower it."
        for stride in config.non_defaults().get("strides", ())
        if not len(index.window_starts("train", stride))
    ]


def with_classes(methods: list[Method], classes: NDArray[np.int64]) -> list[Method]:
    """Give each categorical channel its values and their counts, the commonest first.

    `classes` has rows of channel, value and count. A borrowed list of values stays as it is.
    """
    completed = []
    for channel, method in enumerate(methods):
        if method["method"] == "categorical" and "values" not in method:
            values, counts = _commonest_first(classes, channel)
            method = {"top": len(values), **method, "values": values, "counts": counts}
        completed.append(method)
    return completed


def offsets_and_scales(
    methods: list[Method], statistics: dict[str, NDArray[Any]], log_moments: NDArray[np.float64]
) -> dict[str, NDArray[np.float64]]:
    """Work out the numbers that normalize each channel's values, and its changes in time.

    `offset` and `scale` are (channel,), and `change_mean` and `change_std` are (stride, channel).
    For a channel with the method `log`, all four are those of its logarithm, and come from
    `log_moments` (channel, 1 + stride, 3): the moments of the logarithm, then of its changes.
    """
    log_means, log_stds = mean_and_deviation(log_moments.swapaxes(0, 1))
    names = np.array([method["method"] for method in methods])
    is_log = names == "log"
    is_standard = names == "standard"
    is_minmax = names == "minmax"
    shifted = [is_standard, is_minmax, is_log]
    scaled = [is_standard | (names == "std"), is_minmax, is_log]
    value_range = statistics["max"] - statistics["min"]
    return {
        "offset": np.select(shifted, [statistics["mean"], statistics["min"], log_means[0]], 0),
        "scale": np.select(scaled, [statistics["std"], value_range, log_stds[0]], 1),
        "change_mean": np.where(is_log, log_means[1:], statistics["diff_mean"]),
        "change_std": np.where(is_log, log_stds[1:], statistics["diff_std"]),
    }


def _default_epsilon(deviation: float) -> float:
    """About a hundredth of the deviation: a power of ten, so that more data seldom changes it."""
    exponent = int(np.floor(np.log10(safe_divisor(deviation))))
    return float(f"1e{exponent - 2}")


def _commonest_first(classes: NDArray[np.int64], channel: int) -> tuple[list[int], list[int]]:
    """One channel's values and their counts. Of two that are as common, the lower is first."""
    count_of = {value: count for owner, value, count in classes.tolist() if owner == channel}
    values = sorted(count_of, key=lambda value: (-count_of[value], value))
    return values, [count_of[value] for value in values]
