"""Noticing that a Zarr store has grown beyond the end of a dataset's `period`.

No fingerprint shows that, as only the steps in the period are fingerprinted. So each build that
becomes the latest notes where the variables of its stores ended.
"""

from collections.abc import Mapping, Sequence

from wx_assets.config.dates import stamp_limits
from wx_assets.config.selection import Selection
from wx_assets.sources.model.found import FoundFile
from wx_assets.sources.stores.blocks import StoreDescription
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.reuse.cache import LASTING, Cache

_KEY = "store ends"


def remember_store_ends(folder: DatasetFolder, files: Sequence[FoundFile]) -> None:
    """Note the last time of each chosen variable in the stores among these files."""
    ends = store_ends(files)
    if ends:
        Cache(folder).put_json(LASTING, _KEY, ends)


def stores_grown_past_period(
    folder: DatasetFolder, files: Sequence[FoundFile], selection: Selection
) -> set[str]:
    """The labels of the stores with steps after the period that the last build did not note."""
    if selection.period is None:
        return set()
    _, period_end = stamp_limits(*selection.period)
    known = Cache(folder, writable=False).get_json(LASTING, _KEY) or {}
    grown = set()
    for label, ends in store_ends(files).items():
        for variable, end in ends.items():
            has_grown = label not in known or end > known[label].get(variable, end)
            if has_grown and end > period_end:
                grown.add(label)
    return grown


def store_ends(files: Sequence[FoundFile]) -> dict[str, Mapping[str, int]]:
    """By the label of each store among these files, the last time of each chosen variable."""
    return {
        file.label: file.content.last_stamps
        for file in files
        if isinstance(file.content, StoreDescription) and file.content.last_stamps
    }
