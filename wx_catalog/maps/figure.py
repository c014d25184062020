"""A whole map, with a title and a colour bar, as a figure that pyplot knows nothing of."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from wx_catalog.errors import WxError, suggestion
from wx_catalog.grids.grid import Grid
from wx_catalog.maps.drawing import draw_map

_COLOUR_OPTIONS = ("cmap", "vmin", "vmax", "norm", "alpha")


class MapFigure(Figure):
    """A figure that a notebook shows, also where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", bbox_inches="tight")
        return png.getvalue()


def map_figure(
    grid: Grid,
    field: NDArray[Any],
    title: str,
    units: str,
    axes: Axes | None,
    colours: dict[str, Any],
) -> Figure:
    """Draw a field on a new figure, or on `axes`, and return the figure."""
    for option in colours:
        if option not in _COLOUR_OPTIONS:
            raise WxError(f"A map has no option {option!r}. {suggestion(option, _COLOUR_OPTIONS)}")
    if axes is None:
        axes = MapFigure((8, 4.5), layout="compressed").add_subplot()
    try:
        mappable = draw_map(axes, grid, field, **(colours or _default_colours(field)))
    except ValueError as error:
        raise WxError(f"The map cannot be drawn with these options: {error}") from None
    axes.set_title(title, parse_math=False)
    axes.figure.colorbar(mappable, ax=axes).set_label(units, parse_math=False)
    return axes.figure.figure


def _default_colours(field: NDArray[Any]) -> dict[str, Any]:
    """Blue to red about zero for a field that is well on both sides of it, such as a wind."""
    values = field[np.isfinite(field)]
    below, above = -values.min(initial=0), values.max(initial=0)
    if min(below, above) <= 0.2 * max(below, above):
        return {}
    return {"cmap": "RdBu_r", "vmin": -max(below, above), "vmax": max(below, above)}
