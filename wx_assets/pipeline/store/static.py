"""Fields without a time axis, such as orography or a land mask."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.overlaps import difference
from wx_assets.pipeline.execution.revisions import DECODING
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.orientation import same_grid
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.hashing import array_digest
from wx_catalog.reuse.cache import Cache


@dataclass(frozen=True)
class Static:
    names: list[str]
    values: NDArray[np.float32]  # (field, lat, lon)
    files: list[str]
    notes: list[str]


def read_static(
    inventory: SourceInventory, selection: Selection, grid: Grid, cache: Cache
) -> Static:
    """In order of name. Yearly files often repeat a field, which is fine while they agree."""
    fields: dict[str, list[tuple[NDArray[np.float32], SourceSlice]]] = {}
    elsewhere, differing = dict[str, str](), dict[str, str]()
    for source_slice in (*inventory.static, *inventory.source_slices):
        if not (places := source_slice.names.static(source_slice.piece, selection)) or not len(
            source_slice.steps
        ):
            continue
        names, label = [source_slice.names.channels[at] for at in places], source_slice.file.label
        if not same_grid(source_slice.subset.grid, grid):
            elsewhere |= {n: f"{label}: the static field {n!r} is on another grid." for n in names}
            continue
        for step in sorted({0, len(source_slice.steps) - 1}):
            for name, values in zip(names, _read(source_slice, step, places, cache), strict=True):
                known = fields.setdefault(name, [(values, source_slice)])
                first, its = known[0]
                known.append((first, source_slice))
                if difference(first, values, its.piece.precision + source_slice.piece.precision):
                    other = (
                        "changes with time"
                        if its is source_slice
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
        sorted({source_slice.file.label for own in fields.values() for _, source_slice in own}),
        [f"{fault} It is left out." for fault in faults.values()],
    )


def _read(
    source_slice: SourceSlice, step: int, channels: list[int], cache: Cache
) -> NDArray[np.float32]:
    """Cached in two steps, so that a field that every file repeats is kept once."""
    key = [DECODING, source_slice.key, step, channels]
    if (name := cache.get_json("static", key)) and (stored := cache.get("static", name)):
        return np.frombuffer(stored, np.float32).reshape(-1, *source_slice.subset.grid.shape)
    with source_slice.file.opened() as source:
        values = source_slice.fields(source, slice(step, step + 1), channels)[0]
    cache.put("static", name := array_digest(values), values.tobytes())
    cache.put_json("static", key, name)
    return values
