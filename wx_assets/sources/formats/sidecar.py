"""Makani's `data.json`, which gives the channel names, grid and step of yearly HDF5 near it."""

import json
from collections import Counter
from typing import Any

from pydantic import Field, ValidationError

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.limits import MAX_DESCRIPTION_BYTES
from wx_catalog.errors import WxError, suggestion
from wx_catalog.storage.location import Location

# Makani's folders, and the split that each holds.
SPLIT_FOLDERS = {"train": "train", "test": "val", "out_of_sample": "test"}

# The keys that wx reads, and those that only describe the data. Makani's README has "decription".
_KEYS = ("h5_path", "dhours", "coords", "coord", "dims")
_DESCRIPTIVE_KEYS = ("dataset_name", "attrs", "description", "decription")
_COORDS_KEYS = ("channel", "lat", "lon", "grid_type", "time")
_DIMS = ("time", "channel", "lat", "lon")


class SidecarOptions(ReadOptions):
    """The options from wx.yaml, completed by a `data.json`. No fingerprint has the added fields."""

    typed: ReadOptions = Field(exclude=True)  # Those from wx.yaml alone.
    notes: list[str] = Field(exclude=True)  # A warning for each key that wx does not act on.


def typed_options(options: ReadOptions) -> ReadOptions:
    """The options as wx.yaml has them, without what a `data.json` added."""
    return options.typed if isinstance(options, SidecarOptions) else options


def with_sidecar(options: ReadOptions, folder: Location) -> ReadOptions:
    """Add what a folder's `data.json` says to the options from wx.yaml, which take precedence."""
    sidecar = _find_sidecar(folder)
    if sidecar is None:
        return options
    set_by_user = {key: value for key, value in options if value is not None}
    completed = _read_sidecar(sidecar, options).model_copy(update=set_by_user)
    return completed.with_grid_file(options.grid_file)


def _find_sidecar(folder: Location) -> Location | None:
    """The folders of the splits share the one beside them."""
    folders = [folder, folder.parent] if folder.name in SPLIT_FOLDERS else [folder]
    for searched in folders:
        for name in ("data.json", "metadata/data.json"):
            place = searched / name
            if place.is_file():
                return place
    return None


def _read_sidecar(path: Location, typed: ReadOptions) -> SidecarOptions:
    try:
        status = path.status()
        if status and status.size > MAX_DESCRIPTION_BYTES:
            raise ValueError(f"it is over the limit of {MAX_DESCRIPTION_BYTES >> 20} MiB")
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_duplicates)
        coords = document.get("coords") or document.get("coord") or {}
        if coords.get("grid_type", "equiangular") != "equiangular" and not coords.get("lat"):
            raise ValueError(f"a {coords['grid_type']} grid needs its `lat` listed")
        return SidecarOptions(
            typed=typed,
            notes=[f"{path}: {note}" for note in _ignored_keys(document, coords)],
            channel_names=coords.get("channel"),
            h5_path=document.get("h5_path"),
            step_hours=document.get("dhours"),
            lat=coords.get("lat"),
            lon=coords.get("lon"),
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise WxError(
            f"{path}: {first['input']!r:.60} cannot give `{first['loc'][0]}`. {first['msg']}."
        ) from None
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise WxError(
            f"{path}: cannot be read as the description of yearly files ({error}). "
            "Correct it, or move it away."
        ) from error


def _ignored_keys(document: dict[str, Any], coords: dict[str, Any]) -> list[str]:
    notes = []
    for key in document:
        if key not in (*_KEYS, *_DESCRIPTIVE_KEYS):
            notes.append(f"the key {key!r} is unknown, and ignored. {suggestion(key, _KEYS)}")
    for key in coords:
        if key not in _COORDS_KEYS:
            advice = suggestion(key, _COORDS_KEYS)
            notes.append(f"the key {key!r} of `coords` is unknown, and ignored. {advice}")
    if document.get("coords") and document.get("coord"):
        notes.append("`coord` is ignored beside `coords`. Keep one of them.")
    dims = document.get("dims")
    if isinstance(dims, list) and any(
        dim in _DIMS and dim not in _DIMS[axis : axis + 1] for axis, dim in enumerate(dims)
    ):
        notes.append(
            f"`dims` is {dims}, but the array is read as [{', '.join(_DIMS)}]. "
            "Rewrite the files in that order, or correct `dims`."
        )
    return notes


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    counts = Counter(key for key, _ in pairs)
    for key, count in counts.items():
        if count > 1:
            raise ValueError(f"the key {key!r} appears twice")
    return dict(pairs)
