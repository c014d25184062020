"""Reading the `normalization_stats` artifact: the training split's statistics for each channel."""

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

# The artifact's files.
VALUES = "stats.npz"
TIME_MEAN = "time_mean.npy"

# Each statistic's `.npy` file in NVIDIA Modulus' layout, which wx can both borrow and export.
MODULUS_FILES = {"mean": "global_means", "std": "global_stds", "min": "mins", "max": "maxs"}
# These have a file for each stride, whose number follows the name.
MODULUS_STRIDE_FILES = {"diff_mean": "time_diff_means_dt", "diff_std": "time_diff_stds_dt"}

# The arrays of `VALUES` that users see, with their axes.
_PUBLIC_AXES = {
    "mean": ("channel",),
    "std": ("channel",),
    "min": ("channel",),
    "max": ("channel",),
    "count": ("channel",),
    "diff_mean": ("stride", "channel"),
    "diff_std": ("stride", "channel"),
    "quantiles": ("quantile", "channel"),
}


class Statistics:
    """One version of the statistics, and the normalization that follows from them.

    Attributes:
        values: The arrays of `VALUES` by name, each with channels on its last axis.
        strides: The numbers of time steps over which changes were measured.
        methods: Each channel's method of normalization, with its options.
        normalizer: Normalizes states of all channels.
    """

    def __init__(self, artifact: Artifact) -> None:
        self.artifact = artifact
        self.values: dict[str, NDArray[Any]] = artifact.arrays(VALUES)
        self.strides: list[int] = artifact.identity["settings"]["strides"]
        self.methods: list[dict[str, Any]] = artifact.details["methods"]
        transforms = [transform_of(method) for method in self.methods]
        self.normalizer = Normalizer.of(self.values["offset"], self.values["scale"], transforms)

    @property
    def is_categorical(self) -> NDArray[np.bool_]:
        """Whether each channel is normalized into classes."""
        transforms = self.normalizer.transforms
        return np.array([isinstance(transform, Classes) for transform in transforms])

    def change_normalizer(self, stride: int) -> Normalizer:
        """A normalizer that divides changes over `stride` steps by their standard deviation.

        A log channel's change is that of its logarithm. Classes are left as they are.
        """
        if stride not in self.strides:
            raise WxError(
                f"Time differences were computed at strides {self.strides}, not {stride}. "
                f"Add {stride} to `stats: {{strides: [...]}}` in wx.yaml and run `wx build`."
            )
        deviation = self.values["change_std"][self.strides.index(stride)]
        scale = np.where(self.is_categorical, 1, deviation)
        return Normalizer.of(np.zeros_like(scale), scale, [None] * len(scale))

    def change_scale(self, stride: int) -> NDArray[np.float32]:
        """The deviation of each channel's change over `stride` steps, in normalized units."""
        return self.change_normalizer(stride).scale * self.normalizer.factor

    def time_mean(self) -> NDArray[np.float64]:
        """Read each point's mean over time, (channel, lat, lon) in physical units."""
        return np.load(self.artifact.verified_path(TIME_MEAN))

    def vocabulary(self, channel: int) -> "pd.DataFrame":
        """A categorical channel's values, as `Dataset.vocabulary` gives them."""
        import pandas as pd

        method = self.methods[channel]
        classes = np.minimum(np.arange(len(method["values"])), method["top"])
        return pd.DataFrame(
            {"value": method["values"], "count": method["counts"], "class": classes}
        )

    def to_xarray(self, store: Store) -> "xr.Dataset":
        """The statistics as `Dataset.stats` gives them, with the coordinates of their store."""
        import xarray as xr

        identity = self.artifact.identity
        train = self.artifact.details["train"]
        variables: dict[str, Any] = {
            name: (axes, self.values[name].copy()) for name, axes in _PUBLIC_AXES.items()
        }
        variables["time_mean"] = (
            ("channel", *store.grid.dims),
            store.grid.as_fields(self.time_mean()),
        )
        quantile_count = len(self.values["quantiles"])
        return xr.Dataset(
            variables,
            coords={
                "channel": list(store.channels),
                "stride": self.strides,
                "quantile": np.arange(quantile_count) / (quantile_count - 1),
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
