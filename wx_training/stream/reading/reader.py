"""The stream's reader: it runs the compiled kernel, and explains or retries what that cannot read.

Where it can, the kernel reads the shard files itself, which is the fast path. For a remote store,
the store's frame reader delivers chunks and the kernel only converts them.
"""

import mmap
import os
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.store import Store
from wx_catalog.frames.checksum import EXTEND_ADDRESS
from wx_catalog.frames.reader import FrameReadError
from wx_catalog.runtime.machine import usable_memory
from wx_catalog.runtime.memory import HUGE_PAGE, pageable
from wx_training.stream.reading import chunks, decoding, kernel
from wx_training.stream.reading.access import ALIGNMENT, MAPPED, READ_AROUND, Caching, kernel_folder
from wx_training.stream.reading.chunks import KernelStore
from wx_training.stream.reading.cutting import Cut, cut_of_box, cut_of_points
from wx_training.stream.reading.kernel import KernelWindows, Workspace
from wx_training.stream.reading.sweeps import MAX_FRAMES, Sweep

_VERIFY = {"never": chunks.NEVER, "first": chunks.FIRST, "always": chunks.ALWAYS}
_MAX_MAPPED_SHARDS = 4096  # Linux allows a process 65,530 mappings.
# Enough to get huge pages. A disk reads several times faster into memory that is in one piece.
_MIN_SCRATCH = 2 * HUGE_PAGE // MAX_FRAMES
_NOTHING_DELIVERED = np.empty((0, 0), np.int64)
_NO_MAPPINGS = np.frombuffer(b"", np.uint8).reshape(0, 0)


class KernelReader:
    """Reads windows of a store into a caller's buffers, as sweeps say.

    `verify` says on which reads of a chunk its checksum is checked: "never", "first" or "always"; a
    compressed or delivered chunk is always checked. `access` and `caching` come from `access.py`.
    It holds no file open between calls, so any thread may call it.
    """

    def __init__(self, store: Store, verify: str, access: int, caching: Caching) -> None:
        self.store = store
        self._folder = kernel_folder(store)
        self._kernel_store = _kernel_store(store, _VERIFY[verify], access, caching)
        self._per_thread = threading.local()

    def map_afresh(self) -> None:
        """Let go of the shards that are mapped, and have each mapped again when it is next read."""
        room = _room_for_mappings(self.store, self._kernel_store.access)
        is_mapped = np.zeros(len(room), bool)
        self._kernel_store = self._kernel_store._replace(mappings=room, is_mapped=is_mapped)

    def indices(self, channels: Sequence[str]) -> list[int]:
        """Return the place of each of these channels in the store."""
        return [self.store.channels.index(name) for name in channels]

    def cut(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Cut:
        """Describe neighbouring rows and columns for `read`, or on a point grid any points."""
        if len(self.store.grid.dims) == 1:
            return cut_of_points(columns)
        return cut_of_box(self.store.layout.width, rows, columns)

    def trusted_file(self, frame: int, channels: Sequence[int]) -> Path | None:
        """Return the frame's shard if these channels may be taken from it unchecked."""
        layout, verify = self.store.layout, self._kernel_store.verify
        if self._folder is None or not layout.encoder.has_fixed_size or verify == chunks.ALWAYS:
            return None
        numbers = np.array(channels) // layout.chunk_channels
        if verify == chunks.FIRST and not self._kernel_store.verified[frame, numbers].all():
            return None
        return self._folder / self.store.shard_name(frame // layout.steps)

    def read(
        self,
        sweep: Sweep,
        cut: Cut,
        windows: KernelWindows,
        items: range,
        cursor: NDArray[np.int64],
    ) -> None:
        """Do some of the kernel's items, trying again after a fault that may pass.

        `cursor[0]` tells another thread which frame is being read.
        """
        run = partial(self._read_files, sweep, cut, windows, cursor)

        def try_again(item: int, frame: int, _: int) -> None:
            self.map_afresh()  # The shard may have been replaced.
            if run(item, item + 1) == item and cursor[0] == frame:
                number = sweep.chunks[item % len(sweep.chunks), 0]
                self._explain_failure(frame, int(number))

        done = items.start if self._folder is None else run(items.start, items.stop)
        if self._folder is None or self.store.is_cached:  # A cache may lack any shard.
            for some_items in self._deliveries(sweep, range(done, items.stop)):
                self._convert_delivered(sweep, cut, windows, some_items, cursor)
            if done < items.stop:
                self.map_afresh()  # A damaged shard may have been replaced.
            return
        while done < items.stop:
            frame = int(cursor[0])
            self.store.retry_reads([frame], partial(try_again, done, frame))
            done = run(done, items.stop)

    def _read_files(
        self,
        sweep: Sweep,
        cut: Cut,
        windows: KernelWindows,
        cursor: NDArray[np.int64],
        start: int,
        stop: int,
    ) -> int:
        """Have the kernel read the files, and return the first item that it has not done."""
        cursor[0] = windows.frames[start // len(sweep.chunks), sweep.times[0]]
        store, items, workspace = self._kernel_store, (start, stop), self._workspace()
        return kernel.read_items(
            _NOTHING_DELIVERED, store, sweep, cut, windows, items, workspace, cursor
        )

    def _explain_failure(self, frame: int, chunk: int) -> None:
        """Raise the reason why the kernel failed at a chunk, which only the frame reader tells."""
        layout = self.store.layout
        channels = range(chunk * layout.chunk_channels, (chunk + 1) * layout.chunk_channels)
        out = np.empty((1, *layout.chunk_shape), layout.dtype)
        self.store.frame_reader.read([frame], list(channels), out)
        raise FrameReadError(frame, OSError(None, "reads fail now and then"))

    def _deliveries(self, sweep: Sweep, items: range) -> Iterator[range]:
        """Divide items among calls of the frame reader. Each has whole windows, or part of one."""
        item_bytes = len(sweep.times) * self.store.layout.chunk_bytes
        at_once = max(self.store.frame_reader.batch_bytes // item_bytes, 1)
        per_window = len(sweep.chunks)
        start = items.start
        while start < items.stop:
            count = min(at_once, items.stop - start)
            if start % per_window == 0 and count >= per_window:
                count -= count % per_window
            else:
                count = min(count, per_window - start % per_window)
            yield range(start, start + count)
            start += count

    def _convert_delivered(
        self,
        sweep: Sweep,
        cut: Cut,
        windows: KernelWindows,
        items: range,
        cursor: NDArray[np.int64],
    ) -> None:
        layout = self.store.layout
        first_window, first_index = divmod(items.start, len(sweep.chunks))
        numbers = sweep.chunks[first_index : first_index + len(items), 0]
        frames = windows.frames[first_window:][: len(items) // len(numbers), sweep.times]
        # The kernel takes whole chunks, so ask for every channel of each.
        channels = numbers[:, None] * layout.chunk_channels + np.arange(layout.chunk_channels)

        wanted = frames.ravel().tolist(), channels.ravel().tolist()
        held = self.store.chunks_in_memory(*wanted, cursor[:1].fill)
        if held is None:
            held = self._read_chunks(*wanted, cursor)
        addresses = np.array([chunk.ctypes.data for chunk in held], np.int64)
        by_item = addresses.reshape(*frames.shape, -1).swapaxes(1, 2).reshape(len(items), -1).copy()
        store, span = self._kernel_store, (items.start, items.stop)
        kernel.read_items(by_item, store, sweep, cut, windows, span, self._workspace(), cursor)

    def _read_chunks(
        self, frames: list[int], channels: list[int], cursor: NDArray[np.int64]
    ) -> list[NDArray[np.uint8]]:
        """Return the bytes of each chunk's stored values, in memory that this thread keeps."""
        layout = self.store.layout
        size = len(frames) * len(channels) // layout.chunk_channels * layout.chunk_bytes
        if len(getattr(self._per_thread, "delivered", b"")) < size:
            self._per_thread.delivered = pageable(size)
        shape = len(frames), len(channels), layout.height, layout.width
        stored = np.ndarray(shape, layout.dtype, self._per_thread.delivered)
        self.store.read_stored(frames, channels, stored, cursor[:1].fill)
        return list(stored.view(np.uint8).reshape(-1, layout.chunk_bytes))

    def _workspace(self) -> Workspace:
        """Return this thread's memory, which holds the largest block however it is aligned."""
        if not hasattr(self._per_thread, "workspace"):
            layout = self.store.layout
            row_values = layout.width if len(self.store.grid.dims) == 2 else 1
            block_bytes = 4 * max(kernel.BLOCK_VALUES, row_values)
            longest_read = min(max(chunks.DIRECT_READ_BYTES, block_bytes), layout.chunk_pitch)
            size = max(longest_read + 2 * ALIGNMENT, decoding.scratch_bytes(layout))
            self._per_thread.scratches = scratches = _aligned_rows(
                MAX_FRAMES, max(size, _MIN_SCRATCH)
            )
            open_chunks = np.zeros(MAX_FRAMES, chunks.OPEN_CHUNK)
            open_chunks["file"] = -1
            open_chunks["scratch"] = [scratch.ctypes.data for scratch in scratches]
            self._per_thread.workspace = Workspace(open_chunks, _aligned_rows(4, block_bytes))
        return self._per_thread.workspace


def _aligned_rows(count: int, size: int) -> NDArray[np.uint8]:
    size += -size % ALIGNMENT
    return np.frombuffer(pageable(count * size), np.uint8).reshape(count, size)


def _room_for_mappings(store: Store, access: int) -> NDArray[np.uint8]:
    """Reserve addresses (shard, byte) at which to keep the shards mapped, if that pays.

    Mapping a small frame each time costs more than copying it. Dropping the array unmaps them all.
    """
    shard_count = store.artifact.details["shards"]
    layout = store.layout
    pitch = layout.file_size(layout.steps)  # A compressed shard may, rarely, overhang its room.
    pitch += -pitch % HUGE_PAGE
    fits = shard_count <= _MAX_MAPPED_SHARDS and shard_count * pitch < usable_memory() / 2
    if access not in (MAPPED, READ_AROUND) or not fits:
        return _NO_MAPPINGS
    try:
        size = shard_count * pitch + HUGE_PAGE
        room = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ), np.uint8)
    except OSError:  # As under `ulimit -v`.
        return _NO_MAPPINGS
    return room[-room.ctypes.data % HUGE_PAGE :][: shard_count * pitch].reshape(shard_count, pitch)


def _kernel_store(store: Store, verify: int, access: int, caching: Caching) -> KernelStore:
    layout = store.layout
    shard_count = store.artifact.details["shards"]
    folder = (kernel_folder(store) or Path()).absolute()
    paths = [os.fsencode(f"{folder}/{store.shard_name(shard)}") for shard in range(shard_count)]
    c_strings = np.array(paths, f"S{len(paths[-1]) + 1}")  # A zero ends each.
    return KernelStore(
        shard_paths=c_strings.view(np.uint8).reshape(shard_count, -1),
        steps=layout.steps,
        chunk_channels=layout.chunk_channels,
        chunk_bytes=layout.chunk_bytes,
        itemsize=layout.dtype.itemsize,
        packing=np.stack(store.packing) if store.packing else np.empty((0, 0, 0), np.float32),
        verify=verify,
        verified=np.zeros((len(store.times), layout.chunks_per_step), bool),
        extend_crc=EXTEND_ADDRESS,
        access=access,
        caching=caching,
        mappings=_NO_MAPPINGS,
        is_mapped=np.zeros(0, bool),
        decoder=decoding.make_decoder(store),
    )
