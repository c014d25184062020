"""The fast reader: sets up the kernel, and explains or retries what it could not read."""

import os
import threading
from collections.abc import Sequence
from time import sleep
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.artifacts.store import Store
from wx_catalog.frames.checksum import EXTEND_ADDRESS
from wx_catalog.frames.shards import CRC_BYTES, read_chunk, shard_name
from wx_catalog.runtime.memory import HUGE_PAGE, pageable
from wx_catalog.storage.url import at_once
from wx_training.stream.reading import kernel
from wx_training.stream.reading.access import ALIGNMENT

_PAUSES = (0.0, 0.1, 0.4, 1.5)  # Seconds before each new try at a frame.
_CACHE_BYTES = 512 << 10
_REMOTE_BYTES = 64 << 20  # Asked for at once by one thread.


class KernelReader:
    """Holds no file open between calls, so any thread may call it."""

    def __init__(
        self, store: Store, normalizer: Normalizer | None, fill: float, verify: str, access: int
    ) -> None:
        layout = store.layout
        self.store = store
        self._folder = str(store.shard_folder)
        self._by_chunk = layout.is_compressed or store.is_remote
        self.fill = np.float32(fill)
        self.normalizer = normalizer or Normalizer.identity(layout.channels)
        count = store.artifact.details["shards"]
        names = np.array([shard_name(n) for n in range(count)], f"S{len(shard_name(count)) + 1}")
        self._shards = kernel.Shards(
            names.view(np.uint8).reshape(count, -1),
            layout.steps,
            layout.chunk_channels,
            layout.chunk_pitch,
            layout.height,
            layout.width,
            layout.dtype.itemsize,
            *store.packing,
            {"never": kernel.NEVER, "first": kernel.FIRST, "always": kernel.ALWAYS}[verify],
            np.zeros((len(store.times), layout.chunks_per_step), bool),
            EXTEND_ADDRESS,
            access,
            np.zeros((count, layout.file_size(layout.steps) // HUGE_PAGE + 1), bool),
        )
        self._scratch_bytes = kernel.DIRECT_BLOCK_BYTES + 4 * layout.width + 3 * ALIGNMENT
        self._own = threading.local()

    def forget_cache(self) -> None:
        """After a pause, what was read around may have left the page cache."""
        self._shards.fetched[:] = False

    def indices(self, channels: Sequence[str]) -> list[int]:
        return [self.store.channels.index(name) for name in channels]

    def select(
        self,
        channels: Sequence[str],
        rows: NDArray[np.intp],
        columns: NDArray[np.intp],
        *,
        raw: bool,
        physical: bool = False,
    ) -> kernel.FrameSelection:
        """The kernel leaves a channel in physical units, with NaN, if asked or if it is warped."""
        layout = self.store.layout
        slots = np.full(layout.channels, -1, np.int64)
        slots[self.indices(channels)] = np.arange(len(channels))
        needed = []
        for chunk, of_chunk in enumerate(slots.reshape(-1, layout.chunk_channels)):
            if len(tops := np.flatnonzero(of_chunk >= 0) * layout.height):
                needed.append((chunk, tops[0] + rows[0], tops[-1] + rows[-1] + 1))
        box = int(rows[0]), int(columns[0]), len(rows), len(columns)
        how = self.normalizer
        left = np.array([physical or transform is not None for transform in how.transforms])
        offset, factor = np.where(left, 0, how.offset), np.where(left, 1, how.factor)
        fill = np.where(left, np.float32("nan"), self.fill)
        return kernel.FrameSelection(
            slots, np.array(needed, np.int64), *box, raw, offset, factor, fill
        )

    def is_verified(self, selection: kernel.FrameSelection, frame: int) -> bool:
        """Whether the frame's chunks need no check on this read."""
        if self._by_chunk:
            return False
        if self._shards.verify != kernel.FIRST:
            return self._shards.verify == kernel.NEVER
        return bool(self._shards.verified[frame, selection.needed[:, 0]].all())

    def read(
        self,
        selection: kernel.FrameSelection,
        frames: NDArray[np.int64],
        out: NDArray[Any],
        cursor: NDArray[np.int64],
    ) -> None:
        """Fill `out` (frame, channel, lat, lon)."""
        out = out.reshape(len(out), -1).view(np.uint8)
        attempt = self._read_chunks if self._by_chunk else self._run_kernel
        done, tries = 0, 0
        while True:
            count = attempt(selection, frames[done:], out[done:], cursor)
            done, tries = done + count, 0 if count else tries
            if done == len(frames):
                return
            cause = self._diagnose(int(frames[done]), selection)
            if tries == len(_PAUSES):
                raise self.store.unreadable(int(frames[done]), f"{cause}, in {tries + 1} tries")
            sleep(_PAUSES[tries])
            tries += 1

    def _run_kernel(
        self,
        selection: kernel.FrameSelection,
        frames: NDArray[np.int64],
        out: NDArray[Any],
        cursor: NDArray[np.int64],
    ) -> int:
        cursor[0] = frames[0]
        scratch = self._scratch(self._scratch_bytes)
        try:
            folder = os.open(self._folder, os.O_RDONLY)
        except OSError:
            return 0
        try:
            return kernel.read_frames(folder, self._shards, selection, frames, out, cursor, scratch)
        finally:
            os.close(folder)

    def _read_chunks(
        self,
        selection: kernel.FrameSelection,
        frames: NDArray[np.int64],
        out: NDArray[Any],
        cursor: NDArray[np.int64],
    ) -> int:
        """As `_run_kernel`, a cache's worth of chunks at a time. Each is always verified."""
        layout = self.store.layout
        size = layout.chunk_pitch - CRC_BYTES
        count = max((_REMOTE_BYTES if self.store.is_remote else _CACHE_BYTES) // size, 1)
        chunks = self._scratch(count * size).reshape(count, size)
        wanted = selection.needed[:, 0].tolist()
        places = [(row, frame, n) for row, frame in enumerate(frames.tolist()) for n in wanted]

        def read(job: tuple[NDArray[np.uint8], tuple[int, int, int]]) -> None:
            chunk, (_, frame, number) = job
            cursor[0] = frame
            number += frame % layout.steps * layout.chunks_per_step
            read_chunk(self.store.shard_path(frame), layout, number, chunk)

        for group in (places[at : at + count] for at in range(0, len(places), count)):
            jobs = zip(chunks, group, strict=False)
            try:
                at_once(read, jobs) if self.store.is_remote else list(map(read, jobs))
            except OSError:
                return group[0][0]
            kernel.place_chunks(chunks, np.array(group), self._shards, selection, out)
        return len(frames)

    def _scratch(self, size: int) -> NDArray[np.uint8]:
        if (scratch := getattr(self._own, "scratch", None)) is None:
            scratch = self._own.scratch = np.frombuffer(pageable(size), np.uint8)
        return scratch

    def _diagnose(self, frame: int, selection: kernel.FrameSelection) -> str:
        """Read the frame the plain way, which raises for damage. Other causes may pass."""
        channels = np.flatnonzero(selection.slots >= 0).tolist()
        out = np.empty((len(channels), *self.store.grid.shape), self.store.layout.dtype)
        try:
            self.store.read_frame(frame, channels, out)
        except OSError as error:
            return str(error.strerror)
        return "reads fail now and then"
