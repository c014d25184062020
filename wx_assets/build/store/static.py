"""Fields without a time axis, such as orography or a land mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.revisions import DECODING
from wx_assets.build.store.survey import Supply
from wx_assets.catalog.cache import Cache
from wx_assets.sources.orientation import same_grid
from wx_assets.sources.protocol import Box
from wx_training.artifacts.grid import Grid
from wx_training.artifacts.manifest import array_digest
from wx_training.errors import WxError


@dataclass(frozen=True)
class Static:
    names: list[str]
    values: NDArray[np.float32]  # (field, lat, lon)
    notes: list[str]


def read_static(supplies: Sequence[Supply], grid: Grid, cache: Cache) -> Static:
    """In order of name. Yearly files often repeat a field, which is fine while they agree."""
    fields: dict[str, tuple[NDArray[np.float32], str]] = {}
    notes = []
    for supply in supplies:
        label = supply.file.label
        if not same_grid(supply.orientation.grid, grid):
            notes.append(f"{label}: left out the static field {supply.piece!r}, on another grid.")
            continue
        for name, values in zip(supply.channels, _read(supply, cache), strict=True):
            first, first_label = fields.setdefault(name, (values, label))
            if not np.array_equal(first, values, equal_nan=True):
                raise WxError(
                    f"{label}: the static field {name!r} differs from that in {first_label}. "
                    "Keep it in one file, or give it a time axis."
                )
    names = sorted(fields)
    stacked = np.array([fields[name][0] for name in names], np.float32).reshape(-1, *grid.shape)
    return Static(names, np.where(np.isnan(stacked), np.float32("nan"), stacked), notes)


def _read(supply: Supply, cache: Cache) -> NDArray[np.float32]:
    """Cached in two steps, so that a field that every file repeats is kept once."""
    shape = (len(supply.channels), *supply.orientation.grid.shape)
    key = [DECODING, supply.key]
    if (name := cache.get_json("static", key)) and (stored := cache.get("static", name)):
        return np.frombuffer(stored, np.float32).reshape(shape)
    out = np.empty((1, *shape), np.float32)
    with supply.file.opened() as source:
        source.read(supply.piece, Box(slice(0, 1), list(range(shape[0]))), out)
    values = supply.orientation.apply(out[0])
    cache.put("static", name := array_digest(values), values.tobytes())
    cache.put_json("static", key, name)
    return values
