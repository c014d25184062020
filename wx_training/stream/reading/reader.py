"""The stream's reader: it runs the compiled kernel, and explains or retries what that cannot read.

Where it can, the kernel reads the shard files itself, which is the fast path. For any other store,
the store's frame reader delivers chunks and the kernel only converts them.
"""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.artifacts.store import Store
from wx_catalog.frames.checksum import EXTEND_ADDRESS
from wx_catalog.frames.reader import FrameReadError
from wx_catalog.runtime.memory import HUGE_PAGE, pageable
from wx_training.stream.reading import kernel
from wx_training.stream.reading.access import ALIGNMENT, kernel_folder
from wx_training.stream.reading.kernel import FrameSelection, KernelStore

_VERIFY = {"never": kernel.NEVER, "first": kernel.FIRST, "always": kernel.ALWAYS}


class KernelReader:
    """Reads frames of a store, cropped and normalized, into a caller's buffers.

    `fill` replaces missing values. `verify` says on which reads of a chunk its checksum is checked:
    "never", "first" or "always"; a frame reader always checks. `access` is what `choose_access`
    gave. It holds no file open between calls, so any thread may call it.
    """

    def __init__(
        self, store: Store, normalizer: Normalizer | None, fill: float, verify: str, access: int
    ) -> None:
        self.store = store
        self.fill = np.float32(fill)
        self.normalizer = normalizer or Normalizer.identity(store.layout.channels)
        self._folder = kernel_folder(store)
        self._kernel_store = _kernel_store(store, _VERIFY[verify], access)
        self._per_thread = threading.local()

    def forget_cache(self) -> None:
        """Read around each frame afresh: after a pause, the page cache may have dropped them."""
        self._kernel_store.fetched[:] = False

    def indices(self, channels: Sequence[str]) -> list[int]:
        """Return the place of each of these channels in the store."""
        return [self.store.channels.index(name) for name in channels]

    def select(
        self,
        channels: Sequence[str],
        rows: NDArray[np.intp],
        columns: NDArray[np.intp],
        *,
        raw: bool,
        physical: bool = False,
    ) -> FrameSelection:
        """Describe, for `read`, which channels and neighbouring rows and columns to take.

        With `raw`, values are copied as they are stored. With `physical`, they stay in physical
        units, with NaN. So does any channel that has a transform, which the caller must apply.
        """
        slots = np.full(self.store.layout.channels, -1, np.int64)
        slots[self.indices(channels)] = np.arange(len(channels))
        normalizer = self.normalizer
        has_transform = np.array([transform is not None for transform in normalizer.transforms])
        stays_physical = has_transform | physical
        return FrameSelection(
            slots=slots,
            needed=self._needed_rows(slots, rows),
            top=int(rows[0]),
            runs=_runs_of(columns),
            height=len(rows),
            width=len(columns),
            raw=raw,
            offset=np.where(stays_physical, 0, normalizer.offset),
            factor=np.where(stays_physical, 1, normalizer.factor),
            fill=np.where(stays_physical, np.float32("nan"), self.fill),
        )

    def trusted_file(self, selection: FrameSelection, frame: int) -> Path | None:
        """Return the frame's shard if its bytes may be taken from there as they are, unchecked."""
        verify = self._kernel_store.verify
        if self._folder is None or verify == kernel.ALWAYS:
            return None
        is_verified = self._kernel_store.verified[frame, _chunks_of(selection)].all()
        if verify == kernel.FIRST and not is_verified:
            return None
        return self._folder / self.store.layout.shard_name(frame // self.store.layout.steps)

    def read(
        self,
        selection: FrameSelection,
        frames: NDArray[np.int64],
        out: NDArray[Any],
        cursor: NDArray[np.int64],
    ) -> None:
        """Fill `out` (frame, channel, lat, lon), trying again after a fault that may pass.

        `cursor[0]` tells another thread which frame is being read.
        """
        out_bytes = out.reshape(len(out), -1).view(np.uint8)
        folder = self._folder
        if folder is None:
            self._convert_delivered_chunks(selection, frames, out_bytes, cursor)
            return

        def read_from(start: int) -> None:
            done = self._run_kernel(folder, selection, frames[start:], out_bytes[start:], cursor)
            if start + done < len(frames):
                self._explain_failure(selection, int(frames[start + done]))

        self.store.retry_reads(frames, read_from)

    def _needed_rows(self, slots: NDArray[np.int64], rows: NDArray[np.intp]) -> NDArray[np.int64]:
        """Return each chunk that has a wanted channel, with the first and the end of its rows."""
        layout = self.store.layout
        needed = []
        for chunk, chunk_slots in enumerate(slots.reshape(-1, layout.chunk_channels)):
            channel_tops = np.flatnonzero(chunk_slots >= 0) * layout.height
            if len(channel_tops):
                needed.append((chunk, channel_tops[0] + rows[0], channel_tops[-1] + rows[-1] + 1))
        return np.array(needed, np.int64)

    def _run_kernel(
        self,
        folder: Path,
        selection: FrameSelection,
        frames: NDArray[np.int64],
        out: NDArray[np.uint8],
        cursor: NDArray[np.int64],
    ) -> int:
        """Have the kernel read the files, and return how many frames came before any failure."""
        cursor[0] = frames[0]
        scratch = self._scratch()
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except OSError:
            return 0
        try:
            return kernel.read_frames(
                descriptor, self._kernel_store, selection, frames, out, cursor, scratch
            )
        finally:
            os.close(descriptor)

    def _scratch(self) -> NDArray[np.uint8]:
        """Return this thread's buffer, which holds the largest block however it is aligned."""
        if not hasattr(self._per_thread, "scratch"):
            size = kernel.DIRECT_BLOCK_BYTES + 4 * self.store.layout.width + 3 * ALIGNMENT
            self._per_thread.scratch = np.frombuffer(pageable(size), np.uint8)
        return self._per_thread.scratch

    def _explain_failure(self, selection: FrameSelection, frame: int) -> None:
        """Raise the reason why the kernel failed at a frame, which only the frame reader tells."""
        channels = np.flatnonzero(selection.slots >= 0).tolist()
        out = np.empty((1, len(channels), *self.store.grid.shape), self.store.layout.dtype)
        self.store.frame_reader.read([frame], channels, out)
        raise FrameReadError(frame, OSError(None, "reads fail now and then"))

    def _convert_delivered_chunks(
        self,
        selection: FrameSelection,
        frames: NDArray[np.int64],
        out: NDArray[np.uint8],
        cursor: NDArray[np.int64],
    ) -> None:
        layout = self.store.layout
        # The kernel takes whole chunks, so ask for every channel of each one that is needed.
        channels_by_chunk = np.arange(layout.channels).reshape(-1, layout.chunk_channels)
        channels = channels_by_chunk[_chunks_of(selection)].ravel()
        for piece in self.store.stored_pieces(frames.tolist(), channels.tolist(), cursor.fill):
            chunks = channels[piece.channels][:: layout.chunk_channels] // layout.chunk_channels
            stored = piece.values.reshape(len(piece.values), len(chunks), -1).view(np.uint8)
            span = piece.frames
            kernel.convert_chunks(
                stored, frames[span], chunks, self._kernel_store, selection, out[span]
            )


def _runs_of(columns: NDArray[np.intp]) -> NDArray[np.int64]:
    """Return the first column and the length of each stretch of neighbouring columns."""
    starts = np.flatnonzero(np.diff(columns, prepend=-2) != 1)
    return np.stack([columns[starts], np.diff(starts, append=len(columns))], axis=1)


def _chunks_of(selection: FrameSelection) -> NDArray[np.int64]:
    return selection.needed[:, 0]


def _kernel_store(store: Store, verify: int, access: int) -> KernelStore:
    layout = store.layout
    shard_count = store.artifact.details["shards"]
    name_bytes = len(layout.shard_name(shard_count)) + 1  # A zero ends a C string.
    names = np.array([layout.shard_name(number) for number in range(shard_count)], f"S{name_bytes}")
    no_packing = np.empty((0, 0), np.float32)
    packing_scale, packing_offset = store.packing or (no_packing, no_packing)
    huge_pages = layout.file_size(layout.steps) // HUGE_PAGE + 1
    return KernelStore(
        shard_names=names.view(np.uint8).reshape(shard_count, -1),
        steps=layout.steps,
        chunk_channels=layout.chunk_channels,
        chunk_pitch=layout.chunk_pitch,
        height=layout.height,
        width=layout.width,
        itemsize=layout.dtype.itemsize,
        packing_scale=packing_scale,
        packing_offset=packing_offset,
        verify=verify,
        verified=np.zeros((len(store.times), layout.chunks_per_step), bool),
        extend_crc=EXTEND_ADDRESS,
        access=access,
        fetched=np.zeros((shard_count, huge_pages), bool),
    )
