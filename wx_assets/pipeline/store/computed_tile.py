"""A scratch file of computed channels, made ahead of the shard that takes it."""

from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np

from wx_assets.pipeline.store.computation import Computation
from wx_assets.pipeline.store.spill import Tile
from wx_assets.sources.model.spatial_subset import Fields
from wx_catalog.storage.atomic import atomic_write


@dataclass(frozen=True)
class ComputedTile:
    """One raw float32 array (time, channel, row, column). Its path identifies it."""

    path: Path
    computation: Computation = field(compare=False)
    grid_shape: tuple[int, int] = field(compare=False)
    source_bytes: int = field(compare=False)  # About how much it is made of, as float32.

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of (time, channel, row, column)."""
        return len(self.computation.times), len(self.computation.channels), *self.grid_shape

    @property
    def nbytes(self) -> int:
        """The size of the file."""
        return 4 * prod(self.shape)

    @property
    def inputs(self) -> list[Tile]:
        """The scratch files that must be there while it is written."""
        return [tile for tiles in self.computation.tiles.values() for tile in tiles]

    def write(self) -> int:
        """Compute the file, and return the bytes read from source files."""
        values = np.empty(self.shape, np.float32)
        channels = self.computation.channels
        bytes_read = self.computation.fill(dict(zip(channels, values.swapaxes(0, 1), strict=True)))
        with atomic_write(self.path, durable=False) as file:
            file.write(values.data)
        return bytes_read

    def copy_into(self, frames: Fields) -> None:
        """Fill its channels of `frames`, which has all of the store's, at its times."""
        frames[:, self.computation.channels] = np.fromfile(self.path, np.float32).reshape(
            self.shape
        )
