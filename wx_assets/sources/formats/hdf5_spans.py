"""Where the parts of a remote HDF5 file lie, so that they are fetched before h5py reads them.

h5py has one lock for all files, so while it waits for a server, no other thread can read. Here it
is never made to wait. A step that lacks bytes fails, the bytes that all steps lacked are fetched
together, and those steps are tried again. No value is read here, so a mistake costs only time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from typing import Any

import h5py
import numpy as np

from wx_assets.sources.cf.arrays import Array, Index
from wx_assets.sources.remote.remote_file import READ_AHEAD_BYTES, RemoteFile, as_remote
from wx_assets.sources.remote.spans import PlainLayout, Span, leading

Step = Callable[[], object]

_MOST_ROUNDS = 64
_NODE_BYTES = 4 << 10  # Holds most headers of objects, and a node of an index of chunks.
_MOST_OBJECTS = 10_000


class HDF5Spans:
    """Opens the file for itself, as a read that failed may leave a mark on a handle."""

    def __init__(self, file: RemoteFile) -> None:
        self.file = file
        self._root: Any = None
        self._members: dict[str, Any] = {}

    def close(self) -> None:
        """Close its handle."""
        if self._root is not None:
            self._root.close()

    def prefetch_headers(self) -> None:
        """Fetch the groups, the headers of the arrays, and all attributes."""
        steps: list[Step] = []

        def visit(path: str) -> None:
            member = self._member(path)
            if isinstance(member, h5py.Group) and len(steps) < _MOST_OBJECTS:
                names = list(member)
                steps.extend(partial(visit, f"{path.rstrip('/')}/{name}") for name in names)
            steps.append(lambda: list(member.attrs.values()))

        steps.append(partial(visit, "/"))
        self._run(steps)

    def prefetching(self, array: Array, path: str) -> Array:
        """The array at a path, as one that fetches the bytes of each read before it starts."""

        def read(index: Index) -> Any:
            self.prefetch(path, [index], READ_AHEAD_BYTES)
            return array.read(index)

        return replace(array, read=read, find_spans=partial(self.find, path))

    def prefetch(self, path: str, indices: Sequence[Index], most_bytes: int) -> None:
        """Fetch the bytes that hold these parts of an array, or about `most_bytes` of them."""
        self.file.prefetch(leading(self.find(path, indices), most_bytes))

    def find(self, path: str, indices: Sequence[Index]) -> list[Span]:
        """The bytes that hold these parts of the array at a path."""
        found: list[list[Span]] = []
        steps: list[Step] = []

        def find_chunk(dataset: Any, corner: tuple[int, ...], spans: list[Span]) -> None:
            chunk = dataset.id.get_chunk_info_by_coord(corner)
            if chunk.byte_offset is not None:
                spans.append((chunk.byte_offset, chunk.byte_offset + chunk.size))

        def find_part(index: Index, spans: list[Span]) -> None:
            dataset = self._member(path)
            if dataset.chunks:
                for corner in _chunk_corners(dataset, index):
                    steps.append(partial(find_chunk, dataset, corner, spans))
            else:
                spans += _contiguous_spans(dataset, index)

        for index in indices:
            found.append([])
            steps.append(partial(find_part, index, found[-1]))
        self._run(steps)
        return [span for spans in found for span in spans]

    def _member(self, path: str) -> Any:
        if self._root is None:
            self._root = h5py.File(self.file, locking=False)
        if path not in self._members:
            self._members[path] = self._root[path]
        return self._members[path]

    def _run(self, steps: list[Step]) -> None:
        """Run the steps, and any that they add to the list, in rounds."""
        for _ in range(_MOST_ROUNDS):
            unfinished = []
            with self.file.without_waiting() as misses:
                for step in steps:
                    known_misses = len(misses)
                    with suppress(Exception):  # The real read says what is wrong with the file.
                        step()
                    if len(misses) > known_misses:
                        unfinished.append(step)
            if not unfinished:
                return
            steps[:] = unfinished
            self.file.prefetch_headers(
                (start, max(end, start + _NODE_BYTES)) for start, end in misses
            )


@contextmanager
def hdf5_spans(file: object) -> Iterator[HDF5Spans | None]:
    """Those of a file if it is remote, whose headers are fetched unless they have been."""
    remote = as_remote(file)
    if remote is None:
        yield None
        return
    spans = HDF5Spans(remote)
    try:
        if remote.has_fetched:  # Its first bytes were not kept, so it is opened for the first time.
            spans.prefetch_headers()
        yield spans
    finally:
        spans.close()


def _chunk_corners(dataset: Any, index: Index) -> Iterable[tuple[int, ...]]:
    corners = []
    for part, length, chunk_length in zip(index, dataset.shape, dataset.chunks, strict=True):
        numbers = np.unique(np.arange(*part.indices(length)) // chunk_length)
        corners.append((numbers * chunk_length).tolist())
    return product(*corners)


def _contiguous_spans(dataset: Any, index: Index) -> list[Span]:
    offset = dataset.id.get_offset()
    if offset is None:  # It was never written, or lies in its header.
        return []
    shape, item_bytes = dataset.shape, dataset.id.get_type().get_size()
    strides = [item_bytes * prod(shape[axis + 1 :]) for axis in range(len(shape))]
    spans, _ = PlainLayout(offset, shape, strides, item_bytes).spans(index)
    return spans
