"""Latitude-longitude grids and their areas."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Grid:
    """Latitude runs north to south, and longitude west to east."""

    lat: NDArray[np.float64]
    lon: NDArray[np.float64]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.lat), len(self.lon)

    @property
    def is_periodic(self) -> bool:
        """Whether the last column is a neighbour of the first."""
        gaps = np.diff(self.lon, append=self.lon[0] + 360)
        return len(gaps) > 1 and bool(np.allclose(gaps, 360 / len(gaps), rtol=0.01))

    @property
    def row_weights(self) -> NDArray[np.float64]:
        """sin(upper edge) - sin(lower edge) of each row, scaled to mean 1, as in WeatherBench 2."""
        if len(self.lat) == 1:
            return np.ones(1)
        extended = np.pad(self.lat, 1, mode="reflect", reflect_type="odd")
        edges = np.clip((extended[:-1] + extended[1:]) / 2, -90, 90)
        weights = -np.diff(np.sin(np.deg2rad(edges)))
        return weights / weights.mean()

    def __str__(self) -> str:
        return (
            f"{len(self.lat)}x{len(self.lon)} (latitude {self.lat[0]:g} to {self.lat[-1]:g}, "
            f"longitude {self.lon[0]:g} to {self.lon[-1]:g})"
        )
