"""The `normalization_stats` artifact, for reading."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.normalizer import Classes, Normalizer, transform_of
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

VALUES, TIME_MEAN = "stats.npz", "time_mean.npy"
_AXES = {
    **dict.fromkeys(("mean", "std", "min", "max", "count"), ("channel",)),
    **dict.fromkeys(("diff_mean", "diff_std"), ("stride", "channel")),
    "quantiles": ("quantile", "channel"),
}


class Statistics:
    def __init__(self, artifact: Artifact) -> None:
        self.artifact = artifact
        self.values: dict[str, NDArray[Any]] = artifact.arrays(VALUES)
        self.strides: list[int] = artifact.identity["settings"]["strides"]
        self.methods: list[dict[str, Any]] = artifact.details["methods"]
        transforms = [transform_of(method) for method in self.methods]
        self.normalizer = Normalizer.of(self.values["offset"], self.values["scale"], transforms)

    def changes(self, stride: int) -> Normalizer:
        """For the change of a warped channel over `stride` steps. Classes are left as they are."""
        if stride not in self.strides:
            raise WxError(
                f"Time differences were computed at strides {self.strides}, not {stride}. "
                f"Add {stride} to `stats: {{strides: [...]}}` in wx.yaml and run `wx build`."
            )
        deviation = self.values["change_std"][self.strides.index(stride)]
        scale = np.where(self.is_categorical, 1, deviation)
        return Normalizer.of(np.zeros_like(scale), scale, [None] * len(scale))

    @property
    def is_categorical(self) -> NDArray[np.bool_]:
        return np.array(
            [isinstance(transform, Classes) for transform in self.normalizer.transforms]
        )

    def change_scale(self, stride: int) -> NDArray[np.float32]:
        """The deviation of each channel's change over `stride` steps, in normalized units."""
        return self.changes(stride).scale * self.normalizer.factor

    def time_mean(self) -> NDArray[np.float64]:
        return np.load(self.artifact.checked(TIME_MEAN))

    def vocabulary(self, channel: int) -> "pd.DataFrame":
        import pandas as pd

        method = self.methods[channel]
        classes = np.minimum(np.arange(len(method["values"])), method["top"])
        return pd.DataFrame(
            {"value": method["values"], "count": method["counts"], "class": classes}
        )

    def to_xarray(self, store: Store) -> "xr.Dataset":
        import xarray as xr

        identity, train = self.artifact.identity, self.artifact.details["train"]
        variables: Any = {name: (axes, self.values[name].copy()) for name, axes in _AXES.items()}
        return xr.Dataset(
            variables | {"time_mean": (("channel", *store.grid.dims), self.time_mean())},
            coords={
                "channel": list(store.channels),
                "stride": self.strides,
                "quantile": np.arange(levels := len(self.values["quantiles"])) / (levels - 1),
                **store.grid.coords,
                "units": ("channel", identity["units"]),
                "normalization": ("channel", [method["method"] for method in self.methods]),
            },
            attrs={
                "version": self.artifact.version,
                "store_version": store.artifact.version,
                "split": "train",
                "period": f"{train['first']} to {train['last']}",
                "steps": train["steps"],
                "weighting": identity["settings"]["weighting"],
                "borrowed": identity["borrowed"] or "no",
            },
        )


MODULUS_FILES = {"mean": "global_means", "std": "global_stds", "min": "mins", "max": "maxs"}


MODULUS_STRIDE_FILES = {"diff_mean": "time_diff_means_dt", "diff_std": "time_diff_stds_dt"}
