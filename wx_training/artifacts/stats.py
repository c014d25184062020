"""The `normalization_stats` artifact, for reading."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.manifest import Artifact
from wx_training.errors import WxError

if TYPE_CHECKING:
    import xarray as xr

VALUES = "stats.npz"


class Statistics:
    """Every path normalizes as `(x - offset) * inverse_scale` in float32.

    Division would not do: NumPy and XLA round it differently.
    """

    def __init__(self, artifact: Artifact) -> None:
        self.artifact = artifact
        self.values: dict[str, NDArray[Any]] = artifact.arrays(VALUES)
        self.strides: list[int] = artifact.identity["settings"]["strides"]
        scale = _safe_divisor(self.values["std"])
        self.offset = self.values["mean"].astype(np.float32)
        self.scale = scale.astype(np.float32)
        self.inverse_scale = (1 / scale).astype(np.float32)

    def change_scale(self, stride: int) -> NDArray[np.float32]:
        """The deviation of each channel's change over `stride` steps, in normalized units."""
        if stride not in self.strides:
            raise WxError(
                f"Time differences were computed at strides {self.strides}, not {stride}. "
                f"Add {stride} to `stats: {{strides: [...]}}` in wx.yaml and run `wx build`."
            )
        deviation = self.values["diff_std"][self.strides.index(stride)]
        return _safe_divisor(deviation * self.inverse_scale).astype(np.float32)

    def to_xarray(self, channels: tuple[str, ...], units: tuple[str, ...]) -> "xr.Dataset":
        import xarray as xr

        return xr.Dataset(
            {
                name: (("stride", "channel")[-values.ndim :], values.copy())
                for name, values in self.values.items()
            },
            coords={
                "channel": list(channels),
                "stride": self.strides,
                "units": ("channel", list(units)),
            },
            attrs={
                "split": "train",
                "weighting": self.artifact.identity["settings"]["weighting"],
                "store_version": self.artifact.identity["zarr_store"],
            },
        )


def _safe_divisor(deviation: NDArray[np.float64]) -> NDArray[np.float64]:
    """A constant channel is shifted and not scaled."""
    return np.where(deviation > np.finfo(np.float32).tiny, deviation, 1.0)
