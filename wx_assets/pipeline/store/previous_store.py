"""Copying fields from the last built store, so that their source files need not be read again.

This pays when the fields are the same but fall into other shards, as when an earlier year or
another channel is added. Each build notes where the fields of each source slice went, and the next
build looks them up. A computed field is known by its key, so that a changed formula remakes its own
channel alone, and an append regrids only the new steps.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.assemble import Assembly, SlicePlacement
from wx_assets.pipeline.execution.revisions import DECODING
from wx_assets.pipeline.recipes.keys import Keys
from wx_assets.pipeline.store.plan import ShardPart, Target, runs
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.reuse.cache import LASTING, Cache

# Existing catalogs hold the note under these words.
_CACHE_KEY = ["donor", DECODING]
_LOCATIONS = "supplies"
_KEYS_CACHE_KEY = ["computed keys", DECODING]


@dataclass(frozen=True)
class ReusedFields:
    """Where the previous store holds the fields that a part needs."""

    store: Path
    frames: NDArray[np.int64]
    channels: list[int]


def remember_store(cache: Cache, store: Artifact, assembly: Assembly, keys: Keys | None) -> None:
    """Note where `store` holds the fields of each source slice, for the next build.

    The terms of an accumulation are left out: the store holds only their sum. `keys` are those of
    the computed fields, (frame, channel).
    """
    if keys is not None:
        saved = io.BytesIO()
        channels = sorted(assembly.recipes.computed)
        np.savez(saved, version=store.version, channels=channels, keys=keys)
        cache.put(LASTING, _KEYS_CACHE_KEY, saved.getbuffer())
    locations = {
        placement.source_slice.key: _encode_location(placement)
        for placement in assembly.placements
        if not placement.sign
    }
    cache.put_json(LASTING, _CACHE_KEY, {"version": store.version, _LOCATIONS: locations})


class PreviousStore:
    """The last built store, from which unchanged fields are copied instead of decoded again.

    It offers nothing if it is gone, is on another grid, or was packed to int16 while the new store
    is to be exact. `store` is then None.
    """

    def __init__(self, cache: Cache, assembly: Assembly, encoding: str) -> None:
        self.store: Store | None = None
        self._locations: dict[str, Any] = {}  # By the key of a source slice.
        self._keys: dict[str, Keys] = {}  # By computed channel, for each frame.
        note = cache.get_json(LASTING, _CACHE_KEY)
        if not note:
            return
        try:
            store = Store(cache.folder.artifact("zarr_store", note["version"]))
        except WxError:
            return
        is_on_same_grid = store.artifact.identity["grid"] == assembly.grid.digest
        is_precise_enough = encoding == store.layout.encoding or not store.layout.encoder.is_lossy
        if is_on_same_grid and is_precise_enough:
            self.store = store
            self._locations = note[_LOCATIONS]
            if assembly.recipes.computed:
                self._keys = _saved_keys(cache, store)

    def tables_of_unlinked(self, layout: ShardLayout) -> set[str]:
        """The names of its table's segments, if it has this layout and too many shards to link.

        `gc` has kept those shards. To look for each would take an append minutes on a cluster.
        """
        if self.store is None or self.store.is_linked or self.store.layout != layout:
            return set()
        try:
            return {name for _, name in self.store.artifact.inventory.linked.values()}
        except WxError:
            return set()

    def frames_with(self, channel: str, times: NDArray[np.int64], keys: Keys) -> NDArray[np.int64]:
        """For each time of a computed channel, the frame that has the same key, or else -1."""
        if self.store is None or channel not in self._keys:
            return np.full(len(times), -1)
        own_times = self.store.times.seconds
        frames = own_times.searchsorted(times).clip(max=len(own_times) - 1)
        return np.where(self._keys[channel][frames] == keys, frames, -1)

    def divide(self, part: ShardPart) -> Iterator[tuple[ShardPart, ReusedFields | None]]:
        """Split a part into stretches of channels that this store holds, and that it lacks.

        Each stretch comes with the place of its fields in this store, or with None.
        """
        if self.store is None or part.sign or part.source_slice.key not in self._locations:
            yield part, None
            return
        store_channel_of, frames = _decode_location(self._locations[part.source_slice.key])
        start = part.into.channels.start
        for is_held, group in groupby(part.channels, lambda channel: channel in store_channel_of):
            channels = list(group)
            reused = None
            if is_held:
                held = [store_channel_of[channel] for channel in channels]
                reused = ReusedFields(self.store.artifact.path, frames[part.steps].copy(), held)
            stop = start + len(channels)
            target = Target(times=part.into.times, channels=slice(start, stop))
            yield ShardPart(part.source_slice, part.steps, channels, target), reused
            start = stop


def _saved_keys(cache: Cache, store: Store) -> dict[str, Keys]:
    entry = cache.get(LASTING, _KEYS_CACHE_KEY)
    saved = None if entry is None else np.load(io.BytesIO(entry))
    if saved is None or saved["version"] != store.artifact.version:
        return {}
    names = [store.channels[index] for index in saved["channels"]]
    return dict(zip(names, saved["keys"].T, strict=True))


def _encode_location(placement: SlicePlacement) -> list[list[list[int]]]:
    """As JSON: pairs of the source's channel and the store's, and runs of the store's frames."""
    channel_pairs = [[source, stored] for stored, source in placement.channels.items()]
    frames = placement.frames
    frame_runs = [[int(frames[run.start]), run.stop - run.start] for run in runs(frames)]
    return [channel_pairs, frame_runs]


def _decode_location(location: Any) -> tuple[dict[int, int], NDArray[np.int64]]:
    """The store's channel for each channel of a source slice, and its frame for each step."""
    channel_pairs, frame_runs = location
    frames = np.concatenate([np.arange(first, first + count) for first, count in frame_runs])
    return dict(channel_pairs), frames
