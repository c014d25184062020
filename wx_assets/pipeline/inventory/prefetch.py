"""Fetching what a task will read from remote files, all at once and before it decodes any."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.found import UnreadableError
from wx_assets.sources.model.protocol import PrefetchingSource
from wx_assets.sources.remote.remote_file import READ_AHEAD_BYTES
from wx_catalog.storage.threads import request_threads


class PlannedRead(NamedTuple):
    """The arguments of a coming `SourceSlice.read`."""

    source_slice: SourceSlice
    steps: slice
    channels: Sequence[int]
    rows: slice = slice(None)
    columns: slice = slice(None)


def prefetch(reads: Iterable[PlannedRead]) -> None:
    """Put the bytes of these reads in the build's downloads. Local files are passed over.

    Beyond a limit, which bounds one task's share of the downloads, each read fetches its own.
    """
    by_file: dict[SourceFile, list[PlannedRead]] = {}
    for read in reads:
        if read.source_slice.file.is_remote:
            by_file.setdefault(read.source_slice.file, []).append(read)

    def fetch(file: SourceFile) -> None:
        boxes = []
        for source_slice, steps, channels, rows, columns in by_file[file]:
            for box in source_slice.boxes(steps, channels, rows, columns):
                boxes.append((source_slice.address, box))
        with suppress(UnreadableError), file.opened() as source:  # The read names each such file.
            if isinstance(source, PrefetchingSource):
                source.prefetch(boxes, READ_AHEAD_BYTES // len(by_file))

    if by_file:
        list(request_threads("source files", 16).map(fetch, by_file))
