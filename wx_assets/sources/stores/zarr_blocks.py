"""A Zarr store as blocks of one variable's time steps, each fingerprinted by the chunks it needs.

Only the chunks that the selection touches are looked at, so a small dataset can be cut from a
very large store. Appending to the store leaves the fingerprints of its earlier blocks as they are.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.describe import OPTIONS, describe
from wx_assets.sources.model.found import FoundFile
from wx_assets.sources.model.protocol import Piece
from wx_assets.sources.model.unnamed import without_unnamed
from wx_assets.sources.stores.anemoi import (
    anemoi_arrays,
    constant_channels,
    missing_dates,
)
from wx_assets.sources.stores.blocks import (
    StoreDescription,
    select_channels,
    select_steps,
    winds_to_turn,
    with_correction,
)
from wx_assets.sources.stores.written_period import WrittenPeriod
from wx_assets.sources.stores.zarr_access import (
    as_cf_array,
    list_arrays,
    without_warnings,
)
from wx_assets.sources.stores.zarr_variable import ZarrVariable
from wx_catalog.errors import WxError
from wx_catalog.storage.location import Location
from wx_catalog.times import GREGORIAN

_WX_INT16_ARRAYS = {"packed", "scale", "offset", "channel"}
_WX_COMPACT_ARRAYS = {"codes", "scale", "offset", "base", "channel"}
_OPTIONS = OPTIONS | {"zarr_fill"}
_LEFT_OUT_NOTE = (
    "its attributes `valid_time_start` and `valid_time_stop` say that it has no values at some "
    "of its times, which are left out. Set `period` to the times that you want"
)


def zarr_blocks(
    location: Location, label: str, options: ReadOptions, selection: Selection | None
) -> Iterator[FoundFile]:
    """The blocks of a store that the selection needs, and then a description of the rest.

    Without a `selection` there are no blocks, and the description is of the whole store.
    """
    with without_warnings():
        listing = list_arrays(location)
        groups = _by_group(listing.arrays, options)
        if _WX_INT16_ARRAYS.issubset(listing.arrays):
            raise WxError("is an int16 store of wx. Point `source` at its catalog.")
        if _WX_COMPACT_ARRAYS.issubset(listing.arrays):
            raise WxError("is a compact store of wx. Point `source` at its catalog.")
        groups[""], flattened = anemoi_arrays(listing.attrs, groups[""])
        format_name = "anemoi Zarr" if flattened else "Zarr"
        probe = location.reads_are_cheap
        contents = describe(groups, options, format_name, probe=probe, attrs=listing.attrs)
    if selection is not None:
        contents = without_unnamed(contents, selection, selection.rename | (options.rename or {}))

    variables = []
    for piece in contents.pieces:
        path = piece.address["path"]
        group, _, name = path.rpartition("/")
        stored, array = listing.arrays[path], groups[group][name]
        variables.append(
            ZarrVariable(location, piece, stored, array, options, flattened, format_name)
        )
    notes = options.unused(_OPTIONS, format_name) + _notes_on_zarr_fill(variables, options)
    period = _written_period(listing.attrs, variables)
    if flattened and variables:
        variables = _anemoi_variables(variables[0], listing.attrs, selection)

    only_described = []
    cut_before: dict[tuple[int, ...], Piece] = {}
    last_stamps = {}
    for variable in variables:
        piece = variable.piece
        variable = replace(variable, period=period)
        if selection is None:
            only_described.append(variable.description(cut_before))
            continue
        blocks = variable.blocks(selection)
        for first_step, block in blocks.items():
            yield FoundFile(f"{label}/{variable.label}#{first_step}", options, block)
        if blocks and variable.is_cut_short(selection):
            notes.append(_LEFT_OUT_NOTE)
        if not blocks and piece.times is not None:  # Keep its name, to suggest after a typo.
            only_described.append(select_steps(piece, np.arange(0)))
        last_stamp = variable.last_stamp(selection)
        if last_stamp is not None:
            last_stamps[variable.label] = last_stamp

    refused = contents.refused | listing.refused
    rest = contents.model_copy(update={"pieces": only_described, "refused": refused})
    rest = rest.noting(list(dict.fromkeys(notes)))
    turned = winds_to_turn(contents.pieces, selection)
    yield FoundFile(label, options, StoreDescription(rest, last_stamps=last_stamps, turned=turned))


def _by_group(arrays: dict[str, Any], options: ReadOptions) -> dict[str, dict[str, Array]]:
    """The arrays as CF arrays, by their group's path and then by name. The root's path is ""."""
    groups: dict[str, dict[str, Array]] = {"": {}}
    for path, stored in arrays.items():
        group, _, name = path.rpartition("/")
        groups.setdefault(group, {})[name] = as_cf_array(stored, options)
    return groups


def _notes_on_zarr_fill(variables: list[ZarrVariable], options: ReadOptions) -> list[str]:
    if options.zarr_fill is None or any(variable.has_ambiguous_fill for variable in variables):
        return []
    return [
        "no array's fill value is in doubt, so `zarr_fill` on its source has no effect. "
        "To mark a value as missing, set `fill_value`"
    ]


def _written_period(attrs: dict[str, Any], variables: list[ZarrVariable]) -> WrittenPeriod:
    """The period that the store says it holds, as far as its first variable bears that out."""
    stated = WrittenPeriod.stated_in(attrs)
    if stated != WrittenPeriod():
        for variable in variables:
            times = variable.piece.times
            if times is not None and len(times) and variable.piece.calendar == GREGORIAN:
                return stated.confirmed(times, variable.is_written)
    return WrittenPeriod()


def _anemoi_variables(
    data: ZarrVariable, attrs: dict[str, Any], selection: Selection | None
) -> list[ZarrVariable]:
    """An anemoi store's array with its missing dates, and its constant fields as static ones.

    They stay among its channels where `channels` or `static` says what the dataset takes.
    """
    piece = data.piece
    if piece.times is None:
        return [data]
    is_missing = np.isin(piece.times, missing_dates(attrs))
    data = replace(data, missing_steps=tuple(np.flatnonzero(is_missing).tolist()))
    constant = constant_channels(attrs, piece.channels)
    is_chosen = selection is not None and (selection.channels, selection.static) != (None, None)
    if is_chosen or not constant or is_missing.all():
        return [data]

    piece = with_correction(piece, "its `constant_fields` are static fields, and not channels")
    varying = [index for index in range(len(piece.channels)) if index not in constant]
    variables = [replace(data, piece=select_channels(piece, varying), channel_numbers=varying)]
    # anemoi judges them by a few dates, so the build compares the first field with the last.
    present = np.flatnonzero(~is_missing).tolist()
    for step in sorted({present[0], present[-1]}):
        address = piece.address | {"time": [], "fixed": piece.address["fixed"] | {"time": step}}
        static = select_channels(piece, constant).model_copy(
            update={"times": None, "address": address}
        )
        variables.append(
            replace(
                data,
                piece=static,
                channel_numbers=constant,
                missing_steps=(),
                label_suffix=f"[constant at step {step}]",
            )
        )
    return variables
