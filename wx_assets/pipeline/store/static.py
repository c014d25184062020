"""Reading the fields that have no time axis, such as orography or a land-sea mask."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.overlaps import largest_difference
from wx_assets.pipeline.execution.revisions import DECODING
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.protocol import Correction
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.hashing import array_digest
from wx_catalog.reuse.cache import Cache


@dataclass(frozen=True)
class StaticFields:
    """The static fields of a dataset, in order of name."""

    names: list[str]
    values: NDArray[np.float32]  # (field, lat, lon)
    files: list[str]  # The labels of the files that hold them.
    notes: list[str]  # A warning for each field that was left out.
    corrections: list[Correction] = field(default_factory=list)


@dataclass
class _StaticField:
    """A static field as it was first read, and all the files in which it was seen."""

    values: NDArray[np.float32]
    source_slice: SourceSlice
    files: set[str] = field(default_factory=set)

    def disagreement(self, values: NDArray[np.float32], source_slice: SourceSlice) -> str | None:
        """Say how another copy differs, or return None if packing explains all differences."""
        precisions = self.source_slice.piece.precision + source_slice.piece.precision
        if not largest_difference(self.values, values, precisions):
            return None
        if source_slice is self.source_slice:
            return "changes with time"
        return f"differs from that in {self.source_slice.file.label}"


def read_static(
    inventory: SourceInventory, selection: Selection, grid: Grid, cache: Cache
) -> StaticFields:
    """Read the static fields that the selection asks for.

    Yearly files often repeat a field, which is fine while they agree. A field that is on another
    grid, or whose copies differ, is left out with a warning, or is an error if it was asked for.
    """
    fields: dict[str, _StaticField] = {}
    off_grid: dict[str, str] = {}  # This and the next hold a message for each faulty field.
    differing: dict[str, str] = {}
    for source_slice in (*inventory.static, *inventory.source_slices):
        channels = source_slice.names.static(source_slice.piece, selection)
        if not channels or len(source_slice.steps) == 0:
            continue
        label = source_slice.file.label
        if not same_grid(source_slice.subset.grid, grid):
            for channel in channels:
                name = source_slice.names.channels[channel]
                off_grid[name] = f"{label}: the static field {name!r} is on another grid."
            continue
        for name, values in _first_and_last_fields(source_slice, channels, cache):
            first_copy = fields.setdefault(name, _StaticField(values, source_slice))
            first_copy.files.add(label)
            disagreement = first_copy.disagreement(values, source_slice)
            if disagreement:
                differing[name] = f"{label}: the static field {name!r} {disagreement}."

    # A copy on another grid does no harm if there is also one that fits.
    faults = {name: fault for name, fault in off_grid.items() if name not in fields} | differing
    for name, fault in faults.items():
        takes_every_channel = selection.named_channels is None
        if selection.static is not None or (name in differing and takes_every_channel):
            raise WxError(f"{fault} Keep one that fits, or set `static` in wx.yaml without it.")
        fields.pop(name, None)
    return _stack(fields, grid, notes=[f"{fault} It is left out." for fault in faults.values()])


def _stack(fields: dict[str, _StaticField], grid: Grid, notes: list[str]) -> StaticFields:
    names = sorted(fields)
    values = np.array([fields[name].values for name in names], np.float32).reshape(-1, *grid.shape)
    # One NaN for all, so that equal values hash alike.
    values = np.where(np.isnan(values), np.float32("nan"), values)
    files: set[str] = set()
    for static_field in fields.values():
        files |= static_field.files
    return StaticFields(names, values, sorted(files), notes)


def _first_and_last_fields(
    source_slice: SourceSlice, channels: list[int], cache: Cache
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield each channel's name and field at the first step, and then at the last."""
    names = [source_slice.names.channels[channel] for channel in channels]
    for step in sorted({0, len(source_slice.steps) - 1}):
        yield from zip(names, _read_step(source_slice, step, channels, cache), strict=True)


def _read_step(
    source_slice: SourceSlice, step: int, channels: list[int], cache: Cache
) -> NDArray[np.float32]:
    """Read (channel, lat, lon) through the cache.

    One entry gives the hash of the values and another the values for that hash, so that a field
    that every file repeats is kept once.
    """
    key = [DECODING, source_slice.key, step, channels]
    values_hash = cache.get_json("static", key)
    cached = cache.get("static", values_hash) if values_hash else None
    if cached:
        return np.frombuffer(cached, np.float32).reshape(-1, *source_slice.subset.grid.shape)
    with source_slice.file.opened() as source:
        values = source_slice.read_fields(source, slice(step, step + 1), channels)[0]
    values_hash = array_digest(values)
    cache.put("static", values_hash, values.tobytes())
    cache.put_json("static", key, values_hash)
    return values
