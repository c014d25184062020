"""Small Matplotlib pictures for reports and for Dagster's UI.

Each becomes a PNG in a `data:` URL, so that a page needs no other file. Text is drawn as it is
and never as mathematics, because a channel may have any name.
"""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import NDArray

from wx_catalog.grids.grid import Grid
from wx_catalog.maps.drawing import draw_map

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


class Picture:
    """Panels to draw on (`axes`, row by row), and afterwards their `data:` URL (`address`)."""

    def __init__(self, columns: int, size: tuple[float, float], rows: int) -> None:
        self.figure = Figure(size, layout="constrained")
        self.axes: list[Any] = list(self.figure.subplots(rows, columns, squeeze=False).flat)
        self.address = ""


@contextmanager
def picture(
    columns: int = 1, size: tuple[float, float] = (6, 2.8), rows: int = 1
) -> Iterator[Picture]:
    """Draw a picture of `size` inches in wx's style. Its `address` is set when the block ends."""
    png = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing = Picture(columns, size, rows)
        yield drawing
        drawing.figure.savefig(png, format="png", dpi=100)
    encoded = base64.b64encode(png.getvalue()).decode()
    drawing.address = f"data:image/png;base64,{encoded}"


def map_panel(axes: Any, grid: Grid, values: NDArray[Any], title: str, **colours: Any) -> None:
    """Draw a field as a map with coastlines, a title and a colour bar."""
    drawn = draw_map(axes, grid, values, **colours)
    axes.set_title(title)
    axes.locator_params(axis="x", nbins="auto")  # A narrow map has room for few labels.
    axes.figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.03, 1)))


def with_units(channel: str, units: str) -> str:
    """Label a channel as "t2m (K)", or by its name alone if it has no units."""
    return f"{channel} ({units})" if units else channel
