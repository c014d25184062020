"""Finding what else would stop a build that has failed on some files, so that one run names all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.channels import choose_channels
from wx_assets.pipeline.audit.outcome import empty_channel_message
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import SourceInventory, take_inventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.found import FileFault, UnreadableError
from wx_catalog.errors import WxError, listing


def all_faults(
    error: UnreadableError, files: Sequence[SourceFile], context: BuildContext, selection: Selection
) -> WxError:
    """An error that adds the other unreadable files and the empty channels to those of `error`.

    It costs little: only headers are read, and each channel up to its first finite value.
    """
    faults = list(error.faults)
    empty_channels = []
    with suppress(WxError):
        inventory = _inventory_of_readable(files, faults, context, selection)
        channels, _ = choose_channels(inventory, selection, derived={})
        for channel in channels:
            sources = [each for each in inventory.source_slices if channel in each.names.channels]
            if not any(_has_values(source, channel) for source in sources if len(source.times)):
                labels = listing((source.file.label for source in sources), 3)
                empty_channels.append(empty_channel_message(labels, channel))
    return WxError("\n".join([*map(str, faults), *empty_channels]))


def _inventory_of_readable(
    files: Sequence[SourceFile],
    faults: list[FileFault],
    context: BuildContext,
    selection: Selection,
) -> SourceInventory:
    """What the files without a fault hold. Each further fault that turns up joins `faults`."""
    while True:
        unreadable = {fault.label for fault in faults}
        others = []
        for file in files:
            if file.label not in unreadable:  # Its label stands in for a hash not yet taken.
                others.append(replace(file, hash=file.hash or file.label))
        try:
            return take_inventory(context, others, selection)
        except UnreadableError as error:
            further = [fault for fault in error.faults if fault not in faults]
            if not further:
                raise
            faults += further


def _has_values(source_slice: SourceSlice, channel: str) -> bool:
    channels = [source_slice.names.channels.index(channel)]
    with source_slice.file.opened() as source:
        for steps in source_slice.batches(slice(0, len(source_slice.times)), 1):
            if np.isfinite(source_slice.read_fields(source, steps, channels)).any():
                return True
    return False
