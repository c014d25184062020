"""What the summaries of a store measure, which follows from its grid and the `stats` settings."""

from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.stats import StatsConfig
from wx_assets.pipeline.execution.revisions import STATS
from wx_assets.pipeline.stats.scaling import Method
from wx_assets.pipeline.table.moments import change_moments
from wx_assets.pipeline.table.point_moments import point_change_moments
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.grids.grid import Grid, PointGrid, group_by_weight


@dataclass(frozen=True)
class Measures:
    """All but the values that decides a summary. It can be sent to another process."""

    layout: ShardLayout
    grid_digest: str
    weighting: str
    weights: NDArray[np.float64]  # Of each row, or of each point.
    weighs_points: bool  # Whether this is a point grid whose points each have a weight.
    strides: list[int]  # The numbers of steps over which changes are measured.
    log_epsilons: dict[int, float]  # For each channel that is normalized by its logarithm.
    categorical: list[int]  # The channels that hold classes.

    @classmethod
    def of(
        cls, config: StatsConfig, methods: list[Method], layout: ShardLayout, grid: Grid
    ) -> Self:
        """The measures for channels that are normalized by these methods."""
        weights = grid.weights.ravel() if config.weighting == "area" else np.ones(grid.shape[0])
        log_epsilons = {}
        categorical = []
        for channel, method in enumerate(methods):
            if method["method"] == "log":
                log_epsilons[channel] = method["epsilon"]
            elif method["method"] == "categorical":
                categorical.append(channel)
        return cls(
            layout=layout,
            grid_digest=grid.digest,
            weighting=config.weighting,
            weights=weights,
            weighs_points=isinstance(grid, PointGrid) and len(weights) > 1,
            strides=config.strides,
            log_epsilons=log_epsilons,
            categorical=categorical,
        )

    @property
    def group_bytes(self) -> int:
        """The size of one frame of a group of channels, as float32."""
        return 4 * prod(self.layout.chunk_shape)

    def key(self, channels: range) -> list[Any]:
        """The part of a summary's cache key that is the same for all blocks of these channels."""
        methods = [
            [channel, self.log_epsilons.get(channel), channel in self.categorical]
            for channel in channels
        ]
        is_lossy = self.layout.encoder.is_lossy
        return [STATS, self.grid_digest, is_lossy, self.weighting, self.strides, methods]

    def moments_of_changes(
        self,
        later: NDArray[Any],
        in_later: NDArray[np.intp],
        earlier: NDArray[Any],
        in_earlier: NDArray[np.intp],
    ) -> NDArray[np.float64]:
        """The moments (pair, channel, 3) of `later[in_later] - earlier[in_earlier]`.

        Both arrays are (frame, channel, lat, lon). Where `in_earlier` is -1, nothing is subtracted.
        """
        if self.weighs_points:
            later, earlier = (each.reshape(*each.shape[:2], -1) for each in (later, earlier))
            return point_change_moments(later, in_later, earlier, in_earlier, self.weights)
        later, earlier = (group_by_weight(each, self.weights) for each in (later, earlier))
        return change_moments(later, in_later, earlier, in_earlier, self.weights)


def channel_groups(layout: ShardLayout) -> list[range]:
    """The channels that share a chunk, and so a summary."""
    size = layout.chunk_channels
    return [range(first, first + size) for first in range(0, layout.channels, size)]
