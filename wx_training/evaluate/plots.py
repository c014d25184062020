"""Small pictures for reports and for Dagster, as PNG in a `data:` address. Text is never markup."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import NDArray

from wx_catalog.grids.grid import Grid

COLOURS = ("#0b63c5", "#e07b00", "#6b7280", "#1a9e6b", "#b5369b", "#c22f2f")
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}
_MOST_PIXELS = 400  # Along a map's side.


class Picture:
    def __init__(self, columns: int, size: tuple[float, float]) -> None:
        self.figure = Figure(size, layout="constrained")
        self.axes: list[Any] = list(self.figure.subplots(1, columns, squeeze=False)[0])
        self.address = ""


@contextmanager
def picture(columns: int = 1, size: tuple[float, float] = (6, 2.8)) -> Iterator[Picture]:
    """Its `address` is there once the block has ended."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield (drawn := Picture(columns, size))
        drawn.figure.savefig(content := io.BytesIO(), format="png", dpi=100)
    drawn.address = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def draw_map(axes: Any, grid: Grid, values: NDArray[Any], title: str, **style: Any) -> None:
    every = -(-max(grid.shape) // _MOST_PIXELS)
    shown = np.ma.masked_invalid(values[::every, ::every])
    if grid.is_curvilinear:  # Drawn by rows and columns, as it may hold a pole.
        mesh = axes.imshow(shown, aspect="auto", extent=(0, *grid.shape[::-1], 0), **style)
        axes.set(title=title, xlabel="x", ylabel="y")
    else:
        lon, lat = grid.lon[::every], grid.lat[::every]
        mesh = axes.pcolormesh(lon, lat, shown, shading="nearest", **style)
        axes.set(title=title, xlabel="°E", ylabel="°N")
    axes.figure.colorbar(mesh, ax=axes, shrink=0.9)


def with_units(channel: str, units: str) -> str:
    return f"{channel} ({units})" if units else channel
