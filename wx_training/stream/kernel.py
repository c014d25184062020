"""Read, verify, crop and normalize many frames in one call that does not hold the GIL.

Each block is read into a scratch buffer that stays in the core's cache, so main memory is read
once and written once. `pread` is used, as mmap would turn a failed read into SIGBUS.
"""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.shards import CRC_BYTES
from wx_training.compiled import compiled
from wx_training.stream import native

BLOCK_BYTES = 128 << 10
NEVER, FIRST, ALWAYS = range(3)
_READ_ONLY = os.O_RDONLY | os.O_CLOEXEC


class Shards(NamedTuple):
    """A store as the kernel sees it."""

    names: NDArray[np.uint8]  # [shard, character], each ending in a zero
    steps: int
    chunk_channels: int
    chunk_pitch: int
    height: int
    width: int
    verify: int
    verified: NDArray[np.bool_]  # [frame, chunk]
    extend_crc: int


class Selection(NamedTuple):
    """What to take of each frame. The output's shape gives the height and width."""

    slots: NDArray[np.int64]  # [channel]: its place in the output, or -1
    needed: NDArray[np.int64]  # [n, 3]: a chunk, and the first and the end of its wanted rows
    offset: NDArray[np.float32]  # [channel]
    factor: NDArray[np.float32]  # [channel]
    fill: np.float32
    top: int
    left: int


@compiled()
def read_frames(
    folder: int,
    shards: Shards,
    selection: Selection,
    frames: NDArray[np.int64],
    out: NDArray[np.float32],
    cursor: NDArray[np.int64],
) -> int:
    """Fill `out` (frame, channel, lat, lon). Returns how many frames came before any failure.

    `cursor[0]` tells another thread which frame is being read.
    """
    scratch = np.empty(max(BLOCK_BYTES // (4 * shards.width), 1) * shards.width + 1, np.uint32)
    file, opened, done = -1, -1, 0
    for frame in frames:
        cursor[0] = frame
        shard = frame // shards.steps
        if shard != opened:
            if file >= 0:
                native.close(file)
            file = native.open_at(folder, np.intp(shards.names[shard].ctypes.data), _READ_ONLY)
            opened = shard
        if file < 0 or not _read_frame(file, shards, selection, frame, out[done], scratch):
            break
        done += 1
    if file >= 0:
        native.close(file)
    native.fence()
    return done


@compiled()
def _read_frame(
    file: int,
    shards: Shards,
    selection: Selection,
    frame: int,
    out: NDArray[np.float32],
    scratch: NDArray[np.uint32],
) -> bool:
    row_bytes, block_rows = 4 * shards.width, (len(scratch) - 1) // shards.width
    block = int(np.intp(scratch.ctypes.data))
    for chunk, first, end in selection.needed:
        check = shards.verify == ALWAYS or (
            shards.verify == FIRST and not shards.verified[frame, chunk]
        )
        if check:
            first, end = 0, shards.chunk_channels * shards.height
        start = (frame % shards.steps * shards.verified.shape[1] + chunk) * shards.chunk_pitch
        crc = np.uint32(0)
        for row in range(first, end, block_rows):
            rows = min(block_rows, end - row)
            size, is_last = rows * row_bytes, check and row + rows == end
            if not _read_fully(file, block, size + CRC_BYTES * is_last, start + row * row_bytes):
                return False
            if check:
                crc = native.extend_crc(shards.extend_crc, crc, block, size)
            if is_last:
                if crc != scratch[size // 4]:
                    return False
                shards.verified[frame, chunk] = True
            frame_row = chunk * shards.chunk_channels * shards.height + row
            _place(block, frame_row, rows, shards.height, shards.width, selection, out)
    return True


@compiled()
def _read_fully(file: int, address: int, size: int, position: int) -> bool:
    done = 0
    while done < size:
        count = native.read_at(file, address + done, size - done, position + done)
        if count <= 0:
            return False
        done += count
    return True


@compiled()
def _place(
    block: int,
    first: int,
    rows: int,
    height: int,
    width: int,
    selection: Selection,
    out: NDArray[np.float32],
) -> None:
    """Scale the wanted part of a block into `out`. Rows count on through a frame's channels."""
    _, out_height, out_width = out.shape
    left, fill = selection.left, selection.fill
    for channel in range(first // height, (first + rows - 1) // height + 1):
        top = channel * height + selection.top
        start, stop = max(first, top), min(first + rows, top + out_height)
        if selection.slots[channel] < 0 or start >= stop:
            continue
        offset, factor = selection.offset[channel], selection.factor[channel]
        source = block + 4 * (start - first) * width
        out_row = selection.slots[channel] * out_height + start - top
        target = int(np.intp(out.ctypes.data)) + 4 * out_row * out_width
        if left == 0 and out_width == width:
            _scale(source, target, (stop - start) * width, offset, factor, fill)
            continue
        before_wrap = min(out_width, width - left)
        for _ in range(stop - start):
            _scale(source + 4 * left, target, before_wrap, offset, factor, fill)
            _scale(source, target + 4 * before_wrap, out_width - before_wrap, offset, factor, fill)
            source, target = source + 4 * width, target + 4 * out_width


@compiled()
def _scale(
    source: int, target: int, count: int, offset: np.float32, factor: np.float32, fill: np.float32
) -> None:
    line, end = 4 * native.LINE, 4 * count
    head = min(-target % line, end)
    tail = end - (end - head) % line
    for at in range(0, head, 4):
        native.scale_one(source + at, target + at, offset, factor, fill)
    for at in range(head, tail, line):
        native.scale_line(source + at, target + at, offset, factor, fill)
    for at in range(tail, end, 4):
        native.scale_one(source + at, target + at, offset, factor, fill)
