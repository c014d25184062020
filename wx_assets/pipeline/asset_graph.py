"""A dataset's assets, what each is made from, and which settings bear on which.

`wx status` and Dagster's graph are both drawn from this. It imports little, so that Dagster can
load it quickly.
"""

from typing import Any

from wx_catalog.artifacts.folder import DATA_ASSETS
from wx_catalog.hashing import digest

# For each data asset that has settings, the input that stands for them.
SETTINGS_INPUTS = {
    "zarr_store": "store_settings",
    "event_index": "index_settings",
    "normalization_stats": "stats_settings",
    "dataset": "settings",
}
INPUT_ASSETS = (*SETTINGS_INPUTS.values(), "source_files")

# The artifacts from which each is made, as its manifest or its build's record names them.
_MADE_FROM = {
    "file_fingerprints": (),
    "zarr_store": ("file_fingerprints",),
    "event_index": ("zarr_store",),
    "normalization_stats": ("zarr_store", "event_index"),
    "dataset": ("zarr_store", "event_index", "normalization_stats"),
}

# The first asset that a setting affects. For any other setting it is the store.
_FIRST_AFFECTED_ASSET = {
    # These two act through the files, which are compared themselves. The record still holds them.
    "source": "dataset",
    "fingerprint": "dataset",
    "splits": "event_index",
    "embargo": "event_index",
    "audit": "event_index",
    "events": "event_index",
    "stats": "normalization_stats",
}


def inputs_of(asset: str) -> tuple[str, ...]:
    """The inputs whose change makes a data asset stale: the files, and its settings.

    Each data asset has these as parents of its own, because Dagster compares an asset with its
    parents alone: being stale is not handed down.
    """
    if asset in SETTINGS_INPUTS:
        return ("source_files", SETTINGS_INPUTS[asset])
    return ("source_files",)


def parents_of(asset: str) -> tuple[str, ...]:
    """All assets of the same dataset from which one is made. An input has none."""
    if asset in INPUT_ASSETS:
        return ()
    return (*_MADE_FROM[asset], *inputs_of(asset))


def first_affected_asset(setting: str) -> str:
    """The first data asset that must be made again when a key of wx.yaml changes."""
    return _FIRST_AFFECTED_ASSET.get(setting, "zarr_store")


def settings_up_to(asset: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a dataset's `data_settings` that affect an asset or one before it."""
    assets = DATA_ASSETS[: DATA_ASSETS.index(asset) + 1]
    return {key: value for key, value in settings.items() if first_affected_asset(key) in assets}


def regridded_classes(settings: dict[str, Any]) -> dict[str, str]:
    """What `stats.normalize` tells `regrid` of classes: the one way that it affects the store."""
    entries = settings.get("stats", {}).get("normalize", {})
    methods = {name: entry.get("method", "standard") for name, entry in entries.items()}
    return methods if "regrid" in settings and "categorical" in methods.values() else {}


def settings_versions(settings: dict[str, Any], side_files: dict[str, Any]) -> dict[str, str]:
    """The version of each of the `SETTINGS_INPUTS`, with the files that its settings name."""
    classes = regridded_classes(settings)
    return {
        name: digest([settings_up_to(asset, settings), settings_up_to(asset, side_files), classes])
        for asset, name in SETTINGS_INPUTS.items()
    }
