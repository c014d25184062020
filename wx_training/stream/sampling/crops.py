"""Random crops: where each window's patch lies, as a pure function of seed and position."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_training.stream.sampling.order import CROP, random_keys
from wx_training.stream.sampling.settings import BatchSettings


@dataclass(frozen=True)
class Crops:
    """Draws the first row and column of patches, each that fits being equally likely."""

    seed: int
    choices: tuple[int, int]  # Of first rows, and of first columns.

    @classmethod
    def of(cls, settings: BatchSettings, grid: Grid) -> "Crops | None":
        """Those that `crop` asks for on a stream's grid, if any. A global grid's may wrap."""
        if settings.crop is None:
            return None
        if len(grid.dims) == 1:
            raise WxError(
                f"`crop` cuts rows and columns, which the grid {grid} lacks. Use `region`."
            )
        height, width = settings.crop
        rows, columns = grid.shape
        if height > rows or width > columns:
            raise WxError(
                f"`crop` is {height}x{width}, more than the {rows}x{columns} points of the "
                "stream's grid. Lower it."
            )
        patch_height, patch_width = settings.patch_size or (1, 1)
        if height % patch_height or width % patch_width:
            raise WxError(
                f"`crop` is {height}x{width}, which is no multiple of `patch_size`, "
                f"{patch_height}x{patch_width}. Change one of them."
            )
        first_columns = columns if grid.is_periodic else columns - width + 1
        return cls(settings.seed, (rows - height + 1, first_columns))

    def origins(self, positions: NDArray[np.int64]) -> NDArray[np.int32]:
        """The first row and column, (window, 2), for windows at these places in the stream."""
        keys = random_keys(positions, self.seed, CROP)
        fractions = np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)  # Of 2**32.
        return (fractions * np.array(self.choices, np.uint64) >> 32).astype(np.int32)
