"""Telling the user of data that the sources hold and the dataset leaves out.

Taking part of an archive is what `period` and `channels` are for, so a file that they leave out is
mentioned once, by the first build that sees it. What nobody asked to leave out is mentioned always.
"""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from wx_assets.config.dates import seconds_in, stamp_limits
from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.selection import in_period
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.provenance import read_record, source_files_of
from wx_catalog.channels import by_channel
from wx_catalog.errors import listing
from wx_catalog.times import TimeAxis

Omission = Literal["after", "partly after", "before", "not chosen"]

_MESSAGES: dict[Omission, str] = {
    "after": "left out, as `period` in wx.yaml ends earlier. Move its end, or set that to null",
    "partly after": "left out from where `period` in wx.yaml ends. Move its end, or set it to null",
    "before": "left out, as `period` in wx.yaml starts later. Move its start",
    "not chosen": "left out, as nothing there is both among the channels and in the period. "
    "Change `channels`, `levels`, `static` or `period` in wx.yaml",
}


def omitted_files(
    inventory: SourceInventory, selection: Selection, assembly: Assembly, static_files: list[str]
) -> dict[str, Omission]:
    """Why each file is left out, by its label. A copy of data that is taken does not count."""
    slices_by_label: dict[str, list[SourceSlice]] = {label: [] for label in inventory.formats}
    for source_slice in _with_chosen_channels(inventory, assembly.fields_read):
        slices_by_label[source_slice.file.label].append(source_slice)
    used = {contribution.source_slice.file.label for contribution in assembly.contributions}
    used.update(static_files)
    _, period_end = stamp_limits(*(selection.period or (None, None)))

    omitted: dict[str, Omission] = {}
    for label, source_slices in slices_by_label.items():
        if label in inventory.without_fields:
            continue
        if not source_slices:
            if label not in used:
                omitted[label] = "not chosen"
        elif selection.period:
            runs_on = any(each.times.stamps.max() > period_end for each in source_slices)
            if label in used or any(in_period(s.times, selection).any() for s in source_slices):
                if runs_on:
                    omitted[label] = "partly after"
            else:
                omitted[label] = "after" if runs_on else "before"
    for store in _stores_with_blocks(inventory.formats) & omitted.keys():
        del omitted[store]
    return omitted


def new_omission_warnings(
    omitted: dict[str, Omission], files: Sequence[SourceFile], folder: DatasetFolder
) -> list[str]:
    """One line for each cause, with the files that the dataset's last build did not have."""
    if not omitted:
        return []
    latest = folder.latest()
    known = source_files_of(folder, read_record(folder, latest["record"])) if latest else None
    known_hashes = {file["hash"] for file in (known or {}).values()}
    labels_by_cause: dict[Omission, list[str]] = {}
    for file in files:
        cause = omitted.get(file.label)
        if cause is None or file.hash in known_hashes:
            continue
        if cause == "partly after" and known is None:  # It has not grown past the end since.
            continue
        labels_by_cause.setdefault(cause, []).append(file.label)
    return [
        f"{listing(labels, 2)}: {_MESSAGES[cause]}, if that is not meant."
        for cause, labels in labels_by_cause.items()
    ]


def omission_warnings(
    inventory: SourceInventory, selection: Selection, assembly: Assembly
) -> list[str]:
    """Warnings of the variables and times that are left out without a setting that asks for it."""
    warnings = _of_times_off_step(inventory, selection, assembly)
    if inventory.without_grid and selection.channels is None:
        labels = listing(dict.fromkeys(inventory.without_grid.values()), 1)
        warnings.append(
            f"{labels}: left out {listing(inventory.without_grid, 6)}, for lack of latitudes and "
            "longitudes. Add those, or list what to take under `channels`."
        )
    return warnings


def _with_chosen_channels(inventory: SourceInventory, channels: list[str]) -> list[SourceSlice]:
    chosen = set(channels)
    return [
        source_slice
        for source_slice in inventory.source_slices
        if len(source_slice.times) and not chosen.isdisjoint(source_slice.names.channels)
    ]


def _stores_with_blocks(labels: Collection[str]) -> set[str]:
    """The folders above each block, such as `era5.zarr/t2m#0`. One of them is its store."""
    folders: set[str] = set()
    for array in {label.rpartition("#")[0] for label in labels}:
        parts = array.split("/")
        folders.update("/".join(parts[:depth]) for depth in range(1, len(parts)))
    return folders


def _of_times_off_step(
    inventory: SourceInventory, selection: Selection, assembly: Assembly
) -> list[str]:
    """`step` is meant to thin the times, but drops all of a stretch that has other hours."""
    if selection.step is None or not len(assembly.times):
        return []
    step = seconds_in(selection.step)
    held = by_channel(assembly.fields_read, selection.hold)
    on_steps = [channel for channel in assembly.fields_read if channel not in held]
    source_slices = _with_chosen_channels(inventory, on_steps)
    seconds = np.unique(np.concatenate([each.times.seconds for each in source_slices]))
    times = TimeAxis(seconds, assembly.times.calendar)
    since_step = (seconds - assembly.times.seconds[0]) % step
    step_before = seconds - since_step
    is_between_steps = np.isin(step_before, seconds) | np.isin(step_before + step, seconds)
    lost = TimeAxis(seconds[in_period(times, selection) & ~is_between_steps], times.calendar)
    if not len(lost):
        return []
    labels = [s.file.label for s in source_slices if np.isin(s.times.seconds, lost.seconds).any()]
    return [
        f"{listing(dict.fromkeys(labels), 2)}: left out {lost.span(0, len(lost) - 1)}, as `step` "
        f"in wx.yaml counts from {assembly.times.iso(0)} and meets no time there. Set "
        "`shift_hours` on their source, or a `period` without them."
    ]
