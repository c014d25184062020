"""From the `normalize` setting and the statistics to each channel's offset and scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.stats import EVERY_OTHER, StatsConfig
from wx_assets.pipeline.table.moments import mean_and_deviation
from wx_catalog.artifacts.normalizer import safe_divisor
from wx_catalog.errors import WxError, suggestion

Method = dict[str, Any]


def choose_methods(
    config: StatsConfig,
    channels: tuple[str, ...],
    deviations: NDArray[np.float64],
    borrowed: dict[int, Method],
) -> list[Method]:
    for name in config.normalize.keys() - {EVERY_OTHER, *channels}:
        raise WxError(f"`stats.normalize` names no channel {name!r}. {suggestion(name, channels)}")
    methods = []
    for at, name in enumerate(channels):
        method = config.normalization(name).model_dump(exclude_none=True)
        if at in borrowed:
            is_set = name in config.normalize or EVERY_OTHER in config.normalize
            if is_set and not method.items() <= borrowed[at].items():
                raise WxError(
                    f"`stats.normalize` sets {name!r} to {method}, but `stats.version` has it as "
                    f"{borrowed[at]['method']}. Remove one of the two."
                )
            method = borrowed[at]
        elif method["method"] == "log":
            # A power of ten, so that more data seldom changes it.
            scale = np.floor(np.log10(safe_divisor(deviations[at])))
            method.setdefault("epsilon", float(f"1e{int(scale) - 2}"))
        methods.append(method)
    return methods


def with_classes(methods: list[Method], classes: NDArray[np.int64]) -> list[Method]:
    """A vocabulary has the commonest value first. A borrowed one stays as it is."""
    filled = []
    for at, method in enumerate(methods):
        if method["method"] == "categorical" and "values" not in method:
            own = sorted(
                classes[classes[:, 0] == at, 1:].tolist(), key=lambda row: (-row[1], row[0])
            )
            values, counts = map(list, zip(*own, strict=True))
            method = {"top": len(values), **method, "values": values, "counts": counts}
        filled.append(method)
    return filled


def scaling(
    methods: list[Method], values: dict[str, NDArray[Any]], logs: NDArray[np.float64]
) -> dict[str, NDArray[np.float64]]:
    """Offset and scale apply after a logarithm, and so do the moments of changes."""
    log_mean, log_std = mean_and_deviation(logs.swapaxes(0, 1))
    kinds = np.array([method["method"] for method in methods])
    cases = [kinds == "standard", kinds == "minmax", kinds == "log"]
    return {
        "offset": np.select(cases, [values["mean"], values["min"], log_mean[0]], 0),
        "scale": np.select(cases, [values["std"], values["max"] - values["min"], log_std[0]], 1),
        "change_mean": np.where(kinds == "log", log_mean[1:], values["diff_mean"]),
        "change_std": np.where(kinds == "log", log_std[1:], values["diff_std"]),
    }
