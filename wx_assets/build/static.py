"""Fields without a time axis, such as orography or a land mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.survey import Supply
from wx_assets.sources.formats import open_source
from wx_assets.sources.orientation import same_grid
from wx_training.artifacts.grid import Grid
from wx_training.errors import WxError


@dataclass(frozen=True)
class Static:
    names: list[str]
    values: NDArray[np.float32]  # (field, lat, lon)
    notes: list[str]


def read_static(supplies: Sequence[Supply], grid: Grid) -> Static:
    """In order of name. Yearly files often repeat a field, which is fine while they agree."""
    fields: dict[str, tuple[NDArray[np.float32], str]] = {}
    notes = []
    for supply in supplies:
        label = supply.file.label
        if not same_grid(supply.orientation.grid, grid):
            notes.append(f"{label}: left out the static field {supply.piece!r}, on another grid.")
            continue
        for name, values in zip(supply.channels, _read(supply), strict=True):
            first, first_label = fields.setdefault(name, (values, label))
            if not np.array_equal(first, values, equal_nan=True):
                raise WxError(
                    f"{label}: the static field {name!r} differs from that in {first_label}. "
                    "Keep it in one file, or give it a time axis."
                )
    names = sorted(fields)
    stacked = np.array([fields[name][0] for name in names], np.float32).reshape(-1, *grid.shape)
    return Static(names, np.where(np.isnan(stacked), np.float32("nan"), stacked), notes)


def _read(supply: Supply) -> NDArray[np.float32]:
    file, count = supply.file, len(supply.channels)
    out = np.empty((1, count, *supply.orientation.grid.shape), np.float32)
    with open_source(file.path, file.label, file.options) as source:
        source.read(supply.piece, slice(0, 1), list(range(count)), out)
    file.check_unchanged()
    return supply.orientation.apply(out[0])
