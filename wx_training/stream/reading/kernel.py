"""The compiled loop that reads, verifies, crops and normalizes many frames without the GIL.

It works in blocks, and converts each while it is in the core's cache, so main memory is read once
and written once. `read_frames` reads local files itself, and `convert_chunks` takes chunks that a
frame reader has delivered. Memory is passed around as integer addresses. Rows are counted on
through a frame's channels, as if those were stacked into one tall field.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.frames.checksum import CRC_BYTES
from wx_catalog.runtime.compiled import compiled
from wx_catalog.runtime.memory import HUGE_PAGE
from wx_training.stream.reading import fetch, native
from wx_training.stream.reading.access import DIRECT, MAPPED, READ_AROUND

BLOCK_BYTES = 192 << 10
DIRECT_BLOCK_BYTES = 4 << 20  # A disk wants far longer reads than a cache holds.
NEVER, FIRST, ALWAYS = range(3)  # On which reads of a chunk its checksum is verified.
_FLOAT_BYTES = 4
_PACKED_BYTES = 2


class KernelStore(NamedTuple):
    """A store as the kernel sees it, and what the kernel remembers of its reads."""

    shard_names: NDArray[np.uint8]  # (shard, character), each a C string.
    steps: int  # This and the next four are the `ShardLayout`'s.
    chunk_channels: int
    chunk_pitch: int
    height: int
    width: int
    itemsize: int  # Of a stored value: 4 for float32, or 2 for packed int16.
    packing_scale: NDArray[np.float32]  # (frame, channel), or empty for float32.
    packing_offset: NDArray[np.float32]
    verify: int  # NEVER, FIRST or ALWAYS.
    verified: NDArray[np.bool_]  # (frame, chunk)
    extend_crc: int  # The address of the checksum's C function.
    access: int  # One of the ways in `access`.
    fetched: NDArray[np.bool_]  # (shard, huge page), for READ_AROUND.


class FrameSelection(NamedTuple):
    """What to take of each frame, and how to normalize it."""

    slots: NDArray[np.int64]  # (channel,): its place in the output, or -1 to leave it out.
    needed: NDArray[np.int64]  # (n, 3): a chunk, and the first and the end of its wanted rows.
    runs: NDArray[np.int64]  # (n, 2): the first and the count of some neighbouring columns.
    top: int  # This and the next two give the crop, in rows and columns.
    height: int
    width: int
    raw: bool  # Copy the stored values, and ignore what follows.
    offset: NDArray[np.float32]  # (channel,). The output is `(value - offset) * factor`,
    factor: NDArray[np.float32]
    fill: NDArray[np.float32]  # or this where a value is missing.


@compiled()
def read_frames(
    folder: int,
    store: KernelStore,
    selection: FrameSelection,
    frames: NDArray[np.int64],
    out: NDArray[np.uint8],
    cursor: NDArray[np.int64],
    scratch: NDArray[np.uint8],
) -> int:
    """Fill `out` (frame, byte) from the shards in the open `folder`.

    Returns how many frames came before any failure. `cursor[0]` tells another thread which frame
    is being read.
    """
    frame_bytes = store.verified.shape[1] * store.chunk_pitch
    file = -1
    open_shard = -1
    done = 0
    for frame in frames:
        cursor[0] = frame
        shard = frame // store.steps
        if shard != open_shard:
            if file >= 0:
                native.close(file)
            file = fetch.open_shard(folder, _address(store.shard_names[shard]), store.access)
            open_shard = shard
        if file < 0:
            break
        start = frame % store.steps * frame_bytes
        if store.access == READ_AROUND:
            _read_around(file, start, frame_bytes, store.fetched[shard])
        mapped = fetch.load_mapped(file, start, frame_bytes) if store.access == MAPPED else 0
        succeeded = _read_frame(
            file, start, mapped, _address(scratch), store, selection, frame, _address(out[done])
        )
        fetch.unmap(mapped, start, frame_bytes)
        if not succeeded:
            break
        done += 1
    if file >= 0:
        native.close(file)
    native.fence()
    return done


@compiled()
def convert_chunks(
    stored: NDArray[np.uint8],
    frames: NDArray[np.int64],
    chunks: NDArray[np.int64],
    store: KernelStore,
    selection: FrameSelection,
    out: NDArray[np.uint8],
) -> None:
    """Convert these chunks of these frames, in `stored` (frame, chunk, byte), into `out`."""
    rows = store.chunk_channels * store.height
    for position, frame in enumerate(frames):
        target = _address(out[position])
        for index, chunk in enumerate(chunks):
            block = _address(stored[position, index])
            _convert_block(block, frame, chunk * rows, rows, store, selection, target)
    native.fence()


@compiled()
def _address(array: NDArray[np.uint8]) -> int:
    return int(np.intp(array.ctypes.data))


@compiled()
def _read_around(file: int, start: int, size: int, fetched: NDArray[np.bool_]) -> None:
    """Have the system cache whole huge pages, far faster than it would these frames one by one."""
    pages = fetched[start // HUGE_PAGE : (start + size - 1) // HUGE_PAGE + 1]
    for page in range(len(pages)):
        if not pages[page]:
            pages[:] = True
            fetch.unmap(fetch.load_mapped(file, start, size), start, size)


@compiled()
def _read_frame(
    file: int,
    start: int,
    mapped: int,
    scratch: int,
    store: KernelStore,
    selection: FrameSelection,
    frame: int,
    out: int,
) -> bool:
    """Convert the frame that begins at `start` in the file. False if a read or a checksum fails.

    `mapped` is the address of the frame if it is mapped. If it is 0, blocks go through `scratch`.
    """
    row_bytes = store.itemsize * store.width
    chunk_rows = store.chunk_channels * store.height
    block_bytes = DIRECT_BLOCK_BYTES if store.access == DIRECT else BLOCK_BYTES
    block_rows = max(block_bytes // row_bytes, 1)
    for chunk, first_row, end_row in selection.needed:
        must_verify = store.verify == ALWAYS or (
            store.verify == FIRST and not store.verified[frame, chunk]
        )
        if must_verify:  # The checksum covers the whole chunk.
            first_row, end_row = 0, chunk_rows
        crc = np.uint32(0)
        for row in range(first_row, end_row, block_rows):
            rows = min(block_rows, end_row - row)
            size = rows * row_bytes
            position = chunk * store.chunk_pitch + row * row_bytes  # In the frame.
            ends_in_crc = must_verify and row + rows == end_row
            if mapped:
                block = mapped + position
            else:
                size_to_read = size + CRC_BYTES if ends_in_crc else size
                block = fetch.read(file, start + position, size_to_read, scratch, store.access)
            if not block:
                return False
            if must_verify:
                crc = native.extend_crc(store.extend_crc, crc, block, size)
            if ends_in_crc:
                if crc != native.load_crc(block + size):
                    return False
                store.verified[frame, chunk] = True
            _convert_block(block, frame, chunk * chunk_rows + row, rows, store, selection, out)
    return True


@compiled()
def _convert_block(
    block: int,
    frame: int,
    first_row: int,
    rows: int,
    store: KernelStore,
    selection: FrameSelection,
    out: int,
) -> None:
    """Convert the wanted part of some rows of a frame into their place in that frame's output."""
    raw = selection.raw
    size_in = store.itemsize
    size_out = size_in if raw else _FLOAT_BYTES
    end_row = first_row + rows
    for channel in range(first_row // store.height, (end_row - 1) // store.height + 1):
        top = channel * store.height + selection.top
        start = max(first_row, top)
        stop = min(end_row, top + selection.height)
        if selection.slots[channel] < 0 or start >= stop:
            continue
        packing = np.float32(1), np.float32(0)
        if size_in == _PACKED_BYTES:
            packing = store.packing_scale[frame, channel], store.packing_offset[frame, channel]
        normalizing = selection.offset[channel], selection.factor[channel], selection.fill[channel]
        scaling = (*packing, *normalizing)

        source = block + size_in * (start - first_row) * store.width
        out_row = selection.slots[channel] * selection.height + start - top
        target = out + size_out * out_row * selection.width
        if len(selection.runs) == 1 and selection.width == store.width:
            _convert(source, target, (stop - start) * store.width, size_in, raw, scaling)
            continue
        for _ in range(stop - start):
            for run in range(len(selection.runs)):
                left, count = selection.runs[run, 0], selection.runs[run, 1]
                _convert(source + size_in * left, target, count, size_in, raw, scaling)
                target += size_out * count
            source += size_in * store.width


@compiled()
def _convert(source: int, target: int, count: int, size_in: int, raw: bool, scaling: Any) -> None:
    """Convert `count` values: whole cache lines of the target at once, and the ends one by one.

    Offsets are bytes of the target, so those of a packed source are half as large.
    """
    end = count * (size_in if raw else _FLOAT_BYTES)
    lines_start = min(-target % native.LINE, end)
    lines_end = end - (end - lines_start) % native.LINE
    if raw:
        native.copy(target, source, lines_start)
        for offset in range(lines_start, lines_end, native.LINE):
            native.copy_line(source + offset, target + offset)
        native.copy(target + lines_end, source + lines_end, end - lines_end)
        return
    if size_in == _FLOAT_BYTES:
        for offset in range(lines_start, lines_end, native.LINE):
            native.scale_line(source + offset, target + offset, scaling)
    else:
        for offset in range(lines_start, lines_end, native.LINE):
            native.unpack_line(source + (offset >> 1), target + offset, scaling)
    for start, stop in ((0, lines_start), (lines_end, end)):
        for offset in range(start, stop, _FLOAT_BYTES):
            if size_in == _FLOAT_BYTES:
                native.scale_one(source + offset, target + offset, scaling)
            else:
                native.unpack_one(source + (offset >> 1), target + offset, scaling)
