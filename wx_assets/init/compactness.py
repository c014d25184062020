"""Trying `encoding: compact` on a few of a source's fields, to see whether it pays."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.project import LoadedProject
from wx_assets.init.survey import unhashed
from wx_assets.pipeline.assembly.assemble import Assembly, SlicePlacement
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import list_source_files
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import take_inventory
from wx_assets.sources.stores.blocks import StoreDescription
from wx_catalog.errors import WxError

_SMALLEST_STORE = 10**9  # Bytes. Below it, space is no concern, and trying takes seconds.
_WORTHWHILE = 2  # Times smaller.
_FIELDS_TRIED = 6
_LARGEST_READ = 64 << 20  # Bytes, for one field with the rest of its chunk.

Field = NDArray[np.float32]


def compact_saving(
    project: LoadedProject,
    name: str,
    files: list[SourceFile],
    assembly: Assembly,
    store_bytes: int,
) -> float | None:
    """How many times smaller `compact` makes a sample, or None if that is not worth it.

    Only values that are stored as they are in the source lie on a lattice that it can use.
    """
    copied = [placement for placement in assembly.placements if placement.sign == 0]
    channels = {channel for placement in copied for channel in placement.channels}
    if store_bytes < _SMALLEST_STORE or 2 * len(channels) <= len(assembly.channels):
        return None
    fields = []
    with suppress(WxError, OSError):  # A build says what is wrong with the values.
        fields = [
            field for field in _sample(project, name, files, copied) if np.isfinite(field).any()
        ]
    if not fields:
        return None
    from wx_assets.pipeline.table.savings import shrink_factor

    factor = shrink_factor(fields)
    return factor if factor >= _WORTHWHILE else None


def _sample(
    project: LoadedProject, name: str, files: list[SourceFile], placements: list[SlicePlacement]
) -> Iterator[Field]:
    """The first field (1, row, column) of some of the placements that are cheap to read."""
    files_by_label = {file.label: file for file in files}
    cheap = [
        placement
        for placement in placements
        if max(placement.source_slice.chunk_bytes, placement.source_slice.field_bytes)
        <= _LARGEST_READ
    ]
    chosen = cheap[:: max(len(cheap) // _FIELDS_TRIED, 1)][:_FIELDS_TRIED]
    of_stores = []
    for placement in chosen:
        source_slice = placement.source_slice
        channels = list(placement.channels.values())
        channel = channels[len(channels) // 2]
        file = files_by_label[source_slice.file.label]
        if isinstance(file.content, StoreDescription):
            of_stores.append(source_slice.names.channels[channel])
            continue
        with file.opened() as source:
            yield source_slice.read_fields(source, slice(0, 1), [channel])[0]
    if of_stores:
        yield from _from_stores(project, name, of_stores, chosen[0].source_slice.times.iso(0))


def _from_stores(
    project: LoadedProject, name: str, channels: list[str], time: str
) -> Iterator[Field]:
    """A store was only described, so its chunks of these channels at this time are now listed."""
    narrowed = {"channels": channels, "period": (time, time), "static": [], "derive": {}}
    config = project.dataset(name).model_copy(update=narrowed)
    blocks = [
        file for file in unhashed(list_source_files(project, config)) if file.content.contents
    ]
    context = BuildContext.for_inspecting(project.folder(name), project.executor(config))
    for source_slice in take_inventory(context, blocks, config).source_slices:
        chosen = source_slice.names.among(channels, levels=None)
        if chosen and len(source_slice.times):
            with source_slice.file.opened() as source:
                yield source_slice.read_fields(source, slice(0, 1), chosen)[0]
