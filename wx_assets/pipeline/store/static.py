"""Reading the fields that have no time axis, such as orography or a land-sea mask."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.conversions import with_conversions
from wx_assets.pipeline.assembly.overlaps import largest_difference
from wx_assets.pipeline.assembly.static_sources import home_grid, static_sources
from wx_assets.pipeline.execution.revisions import DECODING
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.protocol import Correction
from wx_assets.sources.model.selection import in_period
from wx_assets.sources.stores.blocks import FROM_WRITTEN_STEP
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.hashing import array_digest
from wx_catalog.reuse.cache import Cache


class StaticCopy(NamedTuple):
    """A static field as its files give it, in converted units."""

    values: NDArray[np.float32]  # (row, column)
    source_slice: SourceSlice  # That it was taken from.
    files: list[str]  # The labels of all that hold it.
    corrections: list[Correction]


class _FieldCopy(NamedTuple):
    """A static field as one file has it, at one step if it has times."""

    values: NDArray[np.float32]
    source_slice: SourceSlice
    is_in_period: bool  # True without times.
    precision: float

    @property
    def is_unwritten(self) -> bool:
        """Whether it is a blank step, which says nothing about the field."""
        return self.source_slice.piece.times is not None and bool(np.isnan(self.values).all())

    def disagreement(self, other: "_FieldCopy") -> str | None:
        """Say how another copy differs, or return None if packing explains all differences."""
        precisions = self.precision + other.precision
        if not largest_difference(self.values, other.values, precisions):
            return None
        if other.source_slice is self.source_slice:
            return "changes with time"
        return f"differs from that in {self.source_slice.file.label}"


class _StaticField:
    """The copies of one static field. Those within the period count, or without any, the others."""

    def __init__(self, name: str, first: _FieldCopy) -> None:
        self.name = name
        self.first = first  # Written or not.
        self.source_slices: dict[SourceSlice, None] = {}  # All that hold it, in order.
        # By whether they lie in the period: the first written copy, and how a later one differs.
        self._written: dict[bool, _FieldCopy] = {}
        self._faults: dict[bool, str] = {}

    def add(self, copy: _FieldCopy) -> None:
        self.source_slices[copy.source_slice] = None
        if copy.is_unwritten:
            return
        disagreement = self._written.setdefault(copy.is_in_period, copy).disagreement(copy)
        if disagreement:
            label = copy.source_slice.file.label
            fault = f"{label}: the static field {self.name!r} {disagreement}."
            self._faults[copy.is_in_period] = fault

    @property
    def is_in_period(self) -> bool:
        return True in self._written

    @property
    def fault(self) -> str | None:
        """A message, if its copies differ or none was written."""
        if not self._written:
            label = self.first.source_slice.file.label
            return f"{label}: the static field {self.name!r} is missing at every point and time."
        return self._faults.get(self.is_in_period)

    @property
    def chosen(self) -> _FieldCopy:
        """The first copy of all if it agrees, so that its packing does not hang on the period."""
        written = self._written.get(self.is_in_period, self.first)
        return written if written.disagreement(self.first) else self.first

    @property
    def taken(self) -> StaticCopy:
        """The chosen copy, with what provenance says of it."""
        source_slice = self.chosen.source_slice
        causes = list(source_slice.piece.corrections)
        if self.chosen is not self.first:
            causes.append(FROM_WRITTEN_STEP)
        corrections = [Correction(source_slice.file.label, cause) for cause in causes]
        files = [each.file.label for each in self.source_slices]
        return StaticCopy(self.chosen.values, source_slice, files, corrections)


def read_static_copies(
    inventory: SourceInventory, selection: Selection, grids: list[Grid], cache: Cache
) -> tuple[dict[str, StaticCopy], list[str]]:
    """Read the static fields that the selection asks for. Also returns why any was left out.

    Yearly files often repeat a field, which is fine while they agree. It is taken from the first of
    `grids` that has it, or with `regrid` from any. One that is on another grid, or whose copies
    differ, is left out with a warning, or is an error if it was asked for.
    """
    fields: dict[str, _StaticField] = {}
    off_grid: dict[str, str] = {}  # A message for each such field.
    sources = with_conversions(static_sources(inventory, selection), selection)
    for name, source_slices in sources.items():
        grid = home_grid(source_slices, grids) if selection.regrid else grids[0]
        for source_slice in source_slices:
            if not same_grid(source_slice.subset.grid, grid):
                label = source_slice.file.label
                off_grid[name] = f"{label}: the static field {name!r} is on another grid."
                continue
            for copy in _first_and_last_copies(source_slice, name, selection, cache):
                fields.setdefault(name, _StaticField(name, copy)).add(copy)

    differing = {}
    for name, static_field in fields.items():
        if not static_field.is_in_period:
            _add_written_copies(static_field, selection)
        if static_field.fault:
            differing[name] = static_field.fault

    # A copy on another grid does no harm if there is also one that fits.
    faults = {name: fault for name, fault in off_grid.items() if name not in fields} | differing
    for name, fault in faults.items():
        takes_every_channel = selection.named_channels is None
        if selection.static is not None or (name in differing and takes_every_channel):
            cure = (
                "Keep one that fits" if name in differing else "Set `regrid` to put it on this one"
            )
            raise WxError(f"{fault} {cure}, or set `static` in wx.yaml without it.")
        fields.pop(name, None)
    copies = {name: static_field.taken for name, static_field in fields.items()}
    return copies, [f"{fault} It is left out." for fault in faults.values()]


def _steps_in_period(source_slice: SourceSlice, selection: Selection) -> NDArray[np.bool_]:
    if source_slice.piece.times is None:
        return np.ones(1, bool)
    return in_period(source_slice.times, selection)


def _first_and_last_copies(
    source_slice: SourceSlice, name: str, selection: Selection, cache: Cache
) -> Iterator[_FieldCopy]:
    """Yield the field at the slice's first and last step, and at those of the period."""
    channel = source_slice.channel_index(name)
    precision = source_slice.precision_of(channel)
    is_in_period = _steps_in_period(source_slice, selection)
    inside = np.flatnonzero(is_in_period).tolist()
    for step in sorted({0, len(source_slice.steps) - 1, *inside[:1], *inside[-1:]}):
        (values,) = _read_step(source_slice, step, [channel], cache)
        yield _FieldCopy(values, source_slice, bool(is_in_period[step]), precision)


def _add_written_copies(static_field: _StaticField, selection: Selection) -> None:
    """Look through the steps between the first and the last, for a field that is blank at both."""
    for is_wanted_in_period in (True, False):
        for source_slice in list(static_field.source_slices):
            is_in_period = _steps_in_period(source_slice, selection)
            steps = np.flatnonzero(is_in_period == is_wanted_in_period)
            values = _first_written_field(source_slice.at_times(steps), static_field.name)
            if values is not None:
                precision = source_slice.precision_of(source_slice.channel_index(static_field.name))
                static_field.add(_FieldCopy(values, source_slice, is_wanted_in_period, precision))
                return
        if not static_field.fault:  # It was written outside the period, as is known already.
            return


def _first_written_field(source_slice: SourceSlice, name: str) -> NDArray[np.float32] | None:
    if len(source_slice.steps) == 0:
        return None
    channels = [source_slice.channel_index(name)]
    with source_slice.file.opened() as source:
        for steps in source_slice.batches(slice(0, len(source_slice.steps)), 1):
            for values in source_slice.read_fields(source, steps, channels)[:, 0]:
                if not np.isnan(values).all():
                    return values
    return None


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
