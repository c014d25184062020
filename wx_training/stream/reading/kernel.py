"""Read, verify, crop and normalize many frames in one call that does not hold the GIL.

Each block is converted while it is in the core's cache, so main memory is read once and written
once.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.frames.shards import CRC_BYTES
from wx_catalog.runtime.compiled import compiled
from wx_catalog.runtime.memory import HUGE_PAGE
from wx_training.stream.reading import fetch, native
from wx_training.stream.reading.access import DIRECT, MAPPED, READ_AROUND

BLOCK_BYTES = 192 << 10
DIRECT_BLOCK_BYTES = 4 << 20  # A disk wants far longer reads than a cache holds.
NEVER, FIRST, ALWAYS = range(3)


class Shards(NamedTuple):
    """A store as the kernel sees it."""

    names: NDArray[np.uint8]  # [shard, character], each ending in a zero
    steps: int
    chunk_channels: int
    chunk_pitch: int
    height: int
    width: int
    itemsize: int
    packing_scale: NDArray[np.float32]  # [frame, channel], for int16
    packing_offset: NDArray[np.float32]
    verify: int
    verified: NDArray[np.bool_]  # [frame, chunk]
    extend_crc: int
    access: int
    fetched: NDArray[np.bool_]  # [shard, huge page], for READ_AROUND


class FrameSelection(NamedTuple):
    """What to take of each frame."""

    slots: NDArray[np.int64]  # [channel]: its place in the output, or -1
    needed: NDArray[np.int64]  # [n, 3]: a chunk, and the first and the end of its wanted rows
    top: int
    left: int
    height: int
    width: int
    raw: bool  # Copy the stored encoding, and ignore what follows.
    offset: NDArray[np.float32]  # [channel]
    factor: NDArray[np.float32]  # [channel]
    fill: NDArray[np.float32]  # [channel]


@compiled()
def read_frames(
    folder: int,
    shards: Shards,
    selection: FrameSelection,
    frames: NDArray[np.int64],
    out: NDArray[np.uint8],
    cursor: NDArray[np.int64],
    scratch: NDArray[np.uint8],
) -> int:
    """Fill `out` (frame, byte). Returns how many frames came before any failure.

    `cursor[0]` tells another thread which frame is being read.
    """
    size = shards.verified.shape[1] * shards.chunk_pitch
    file, opened, done = -1, -1, 0
    for frame in frames:
        cursor[0] = frame
        shard, start = frame // shards.steps, frame % shards.steps * size
        if shard != opened:
            if file >= 0:
                native.close(file)
            file = fetch.open_shard(folder, _address(shards.names[shard]), shards.access)
            opened = shard
        if file < 0:
            break
        if shards.access == READ_AROUND:
            _read_around(file, start, size, shards.fetched[shard])
        mapped = fetch.load_mapped(file, start, size) if shards.access == MAPPED else 0
        places = mapped, _address(scratch), _address(out[done])
        whole = _read_frame(file, start, places, shards, selection, frame)
        fetch.unmap(mapped, start, size)
        if not whole:
            break
        done += 1
    if file >= 0:
        native.close(file)
    native.fence()
    return done


@compiled()
def place_chunks(
    chunks: NDArray[np.uint8],
    places: NDArray[np.int64],
    shards: Shards,
    selection: FrameSelection,
    out: NDArray[np.uint8],
) -> None:
    """Convert chunks that are in memory. `places` has each one's row of `out`, frame and number."""
    rows = shards.chunk_channels * shards.height
    for at, (row, frame, chunk) in enumerate(places):
        source, target = _address(chunks[at]), _address(out[row])
        _place(source, frame, chunk * rows, rows, shards, selection, target)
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
    places: tuple[int, int, int],
    shards: Shards,
    selection: FrameSelection,
    frame: int,
) -> bool:
    """`places` are the addresses of the mapped frame (or 0), the scratch buffer and the output."""
    mapped, scratch, out = places
    row_bytes, chunk_rows = shards.itemsize * shards.width, shards.chunk_channels * shards.height
    block_bytes = DIRECT_BLOCK_BYTES if shards.access == DIRECT else BLOCK_BYTES
    block_rows = max(block_bytes // row_bytes, 1)
    for chunk, first, end in selection.needed:
        check = shards.verify == ALWAYS or (
            shards.verify == FIRST and not shards.verified[frame, chunk]
        )
        if check:
            first, end = 0, chunk_rows
        crc = np.uint32(0)
        for row in range(first, end, block_rows):
            rows, at = min(block_rows, end - row), chunk * shards.chunk_pitch + row * row_bytes
            size, is_last = rows * row_bytes, check and row + rows == end
            wanted = size + CRC_BYTES * is_last
            block = (
                mapped + at
                if mapped
                else fetch.read(file, start + at, wanted, scratch, shards.access)
            )
            if not block:
                return False
            if check:
                crc = native.extend_crc(shards.extend_crc, crc, block, size)
            if is_last:
                if crc != native.load_crc(block + size):
                    return False
                shards.verified[frame, chunk] = True
            _place(block, frame, chunk * chunk_rows + row, rows, shards, selection, out)
    return True


@compiled()
def _place(
    block: int,
    frame: int,
    first: int,
    rows: int,
    shards: Shards,
    selection: FrameSelection,
    out: int,
) -> None:
    """Convert the wanted part of a block into `out`. Rows count on through a frame's channels."""
    raw, left, size_in = selection.raw, selection.left, shards.itemsize
    size_out = size_in if raw else 4
    for channel in range(first // shards.height, (first + rows - 1) // shards.height + 1):
        top = channel * shards.height + selection.top
        start, stop = max(first, top), min(first + rows, top + selection.height)
        if selection.slots[channel] < 0 or start >= stop:
            continue
        packing = np.float32(1), np.float32(0)
        if size_in == 2:
            packing = shards.packing_scale[frame, channel], shards.packing_offset[frame, channel]
        scaling = selection.offset[channel], selection.factor[channel], selection.fill[channel]
        by = (*packing, *scaling)
        source = block + size_in * (start - first) * shards.width
        out_row = selection.slots[channel] * selection.height + start - top
        target = out + size_out * out_row * selection.width
        if left == 0 and selection.width == shards.width:
            _convert(source, target, (stop - start) * shards.width, size_in, raw, by)
            continue
        east = min(selection.width, shards.width - left)  # The rest wraps around the globe.
        for _ in range(stop - start):
            _convert(source + size_in * left, target, east, size_in, raw, by)
            _convert(source, target + size_out * east, selection.width - east, size_in, raw, by)
            source, target = source + size_in * shards.width, target + size_out * selection.width


@compiled()
def _convert(source: int, target: int, count: int, size_in: int, raw: bool, by: Any) -> None:
    """Whole cache lines of the target at once, and the ends value by value."""
    end = count * (size_in if raw else 4)
    head = min(-target % native.LINE, end)
    tail = end - (end - head) % native.LINE
    if raw:
        native.copy(target, source, head)
        for at in range(head, tail, native.LINE):
            native.copy_line(source + at, target + at)
        native.copy(target + tail, source + tail, end - tail)
        return
    if size_in == 4:
        for at in range(head, tail, native.LINE):
            native.scale_line(source + at, target + at, by)
    else:
        for at in range(head, tail, native.LINE):
            native.unpack_line(source + (at >> 1), target + at, by)
    for start, stop in ((0, head), (tail, end)):
        for at in range(start, stop, 4):
            if size_in == 4:
                native.scale_one(source + at, target + at, by)
            else:
                native.unpack_one(source + (at >> 1), target + at, by)
