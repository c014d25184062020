"""The last store as a source of fields that have moved, so that their files need not be read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.execution.revisions import DECODING
from wx_assets.pipeline.store.plan import Part, runs
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.reuse.cache import LASTING, Cache

_KEY = ["donor", DECODING]


@dataclass(frozen=True)
class ReusedFields:
    """Where a store holds a part's fields."""

    store: Path
    frames: NDArray[np.int64]
    channels: list[int]


def remember_store(cache: Cache, store: Artifact, assembly: Assembly) -> None:
    source_slices = {
        each.source_slice.key: [
            [[source, stored] for stored, source in each.channels.items()],
            [[int(each.frames[run.start]), run.stop - run.start] for run in runs(each.frames)],
        ]
        for each in assembly.placements
        if not each.sign
    }
    cache.put_json(LASTING, _KEY, {"version": store.version, "supplies": source_slices})


class PreviousStore:
    """Gives nothing if the last store is gone, is on another grid, or has lost precision."""

    def __init__(self, cache: Cache, assembly: Assembly, encoding: str) -> None:
        self.store: Store | None = None
        self._supplies: dict[str, Any] = {}
        if not (last := cache.get_json(LASTING, _KEY)):
            return
        try:
            store = Store(cache.folder.artifact("zarr_store", last["version"]))
        except WxError:
            return
        alike = store.artifact.identity["grid"] == assembly.grid.digest
        if alike and (encoding == "int16" or not store.layout.is_packed):
            self.store, self._supplies = store, last["supplies"]

    def divide(self, part: Part) -> Iterator[tuple[Part, ReusedFields | None]]:
        """The part in stretches of channels, each with its gift if the store has it."""
        if (
            self.store is None
            or part.sign
            or (known := self._supplies.get(part.source_slice.key)) is None
        ):
            yield part, None
            return
        stored, at = dict(known[0]), part.into[1].start
        frames = np.concatenate([np.arange(first, first + count) for first, count in known[1]])
        for is_held, group in groupby(part.channels, stored.__contains__):
            channels, gift = list(group), None
            if is_held:
                places = [stored[channel] for channel in channels]
                gift = ReusedFields(self.store.artifact.path, frames[part.steps].copy(), places)
            into = part.into[0], slice(at, at := at + len(channels))
            yield Part(part.source_slice, part.steps, channels, into), gift
