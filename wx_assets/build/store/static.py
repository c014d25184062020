"""Fields without a time axis, such as orography or a land mask."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.assembly.overlaps import difference
from wx_assets.build.assembly.supply import Supply
from wx_assets.build.assembly.survey import Survey
from wx_assets.build.revisions import DECODING
from wx_assets.catalog.cache import Cache
from wx_assets.config.selection import Selection
from wx_assets.sources.orientation import same_grid
from wx_training.artifacts.grid import Grid
from wx_training.artifacts.manifest import array_digest
from wx_training.errors import WxError


@dataclass(frozen=True)
class Static:
    names: list[str]
    values: NDArray[np.float32]  # (field, lat, lon)
    files: list[str]
    notes: list[str]


def read_static(survey: Survey, selection: Selection, grid: Grid, cache: Cache) -> Static:
    """In order of name. Yearly files often repeat a field, which is fine while they agree."""
    fields: dict[str, list[tuple[NDArray[np.float32], Supply]]] = {}
    elsewhere, differing = dict[str, str](), dict[str, str]()
    for supply in (*survey.static, *survey.supplies):
        if not (places := supply.names.static(supply.piece, selection)) or not len(supply.steps):
            continue
        names, label = [supply.names.channels[at] for at in places], supply.file.label
        if not same_grid(supply.window.grid, grid):
            elsewhere |= {n: f"{label}: the static field {n!r} is on another grid." for n in names}
            continue
        for step in sorted({0, len(supply.steps) - 1}):
            for name, values in zip(names, _read(supply, step, places, cache), strict=True):
                known = fields.setdefault(name, [(values, supply)])
                first, its = known[0]
                known.append((first, supply))
                if difference(first, values, its.piece.precision + supply.piece.precision):
                    other = (
                        "changes with time"
                        if its is supply
                        else f"differs from that in {its.file.label}"
                    )
                    differing[name] = f"{label}: the static field {name!r} {other}."
    faults = {name: fault for name, fault in elsewhere.items() if name not in fields} | differing
    for name, fault in faults.items():
        if selection.static is not None or (name in differing and selection.named_channels is None):
            raise WxError(f"{fault} Keep one that fits, or set `static` in wx.yaml without it.")
        fields.pop(name, None)
    names = sorted(fields)
    stacked = np.array([fields[name][0][0] for name in names], np.float32).reshape(-1, *grid.shape)
    return Static(
        names,
        np.where(np.isnan(stacked), np.float32("nan"), stacked),
        sorted({supply.file.label for own in fields.values() for _, supply in own}),
        [f"{fault} It is left out." for fault in faults.values()],
    )


def _read(supply: Supply, step: int, channels: list[int], cache: Cache) -> NDArray[np.float32]:
    """Cached in two steps, so that a field that every file repeats is kept once."""
    key = [DECODING, supply.key, step, channels]
    if (name := cache.get_json("static", key)) and (stored := cache.get("static", name)):
        return np.frombuffer(stored, np.float32).reshape(-1, *supply.window.grid.shape)
    with supply.file.opened() as source:
        values = supply.fields(source, slice(step, step + 1), channels)[0]
    cache.put("static", name := array_digest(values), values.tobytes())
    cache.put_json("static", key, name)
    return values
