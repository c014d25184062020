"""The fast reader: sets up the kernel, and explains or retries what it could not read."""

import os
import threading
from collections.abc import Sequence
from time import sleep
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.checksum import EXTEND_ADDRESS
from wx_training.artifacts.shards import shard_name
from wx_training.artifacts.stats import Statistics
from wx_training.artifacts.store import Store
from wx_training.stream import kernel
from wx_training.stream.access import ALIGNMENT
from wx_training.stream.buffers import HUGE_PAGE, pageable

_PAUSES = (0.0, 0.1, 0.4, 1.5)  # Seconds before each new try at a frame.


class Reader:
    """Holds no file open between calls, so any thread may call it."""

    def __init__(
        self, store: Store, stats: Statistics | None, fill: float, verify: str, access: int
    ) -> None:
        layout = store.layout
        self.store = store
        self._folder = os.fspath(store.shard_folder)
        self.fill = np.float32(fill)
        self.offset = stats.offset if stats else np.zeros(layout.channels, np.float32)
        self.factor = stats.inverse_scale if stats else np.ones(layout.channels, np.float32)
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
    ) -> kernel.Selection:
        layout = self.store.layout
        slots = np.full(layout.channels, -1, np.int64)
        slots[self.indices(channels)] = np.arange(len(channels))
        needed = []
        for chunk, of_chunk in enumerate(slots.reshape(-1, layout.chunk_channels)):
            if len(tops := np.flatnonzero(of_chunk >= 0) * layout.height):
                needed.append((chunk, tops[0] + rows[0], tops[-1] + rows[-1] + 1))
        box = int(rows[0]), int(columns[0]), len(rows), len(columns)
        scaling = self.offset, self.factor, self.fill
        return kernel.Selection(slots, np.array(needed, np.int64), *box, raw, *scaling)

    def is_verified(self, selection: kernel.Selection, frame: int) -> bool:
        """Whether the frame's chunks need no check on this read."""
        if self._shards.verify != kernel.FIRST:
            return self._shards.verify == kernel.NEVER
        return bool(self._shards.verified[frame, selection.needed[:, 0]].all())

    def read(
        self,
        selection: kernel.Selection,
        frames: NDArray[np.int64],
        out: NDArray[Any],
        cursor: NDArray[np.int64],
    ) -> None:
        """Fill `out` (frame, channel, lat, lon)."""
        out = out.reshape(len(out), -1).view(np.uint8)
        done, tries = 0, 0
        while True:
            count = self._run_kernel(selection, frames[done:], out[done:], cursor)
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
        selection: kernel.Selection,
        frames: NDArray[np.int64],
        out: NDArray[Any],
        cursor: NDArray[np.int64],
    ) -> int:
        cursor[0] = frames[0]
        if (scratch := getattr(self._own, "scratch", None)) is None:
            scratch = self._own.scratch = np.frombuffer(pageable(self._scratch_bytes), np.uint8)
        try:
            folder = os.open(self._folder, os.O_RDONLY)
        except OSError:
            return 0
        try:
            return kernel.read_frames(folder, self._shards, selection, frames, out, cursor, scratch)
        finally:
            os.close(folder)

    def _diagnose(self, frame: int, selection: kernel.Selection) -> str:
        """Read the frame the plain way, which raises for damage. Other causes may pass."""
        channels = np.flatnonzero(selection.slots >= 0).tolist()
        out = np.empty((len(channels), *self.store.grid.shape), self.store.layout.dtype)
        try:
            self.store.read_frame(frame, channels, out)
        except OSError as error:
            return str(error.strerror)
        return "reads fail now and then"
