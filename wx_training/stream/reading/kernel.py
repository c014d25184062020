"""The compiled pass from stored bytes to a batch, whatever the options, and without the GIL.

It carries out a `Sweep` in blocks that stay in the core's cache, so main memory is read once and
written once. `chunks.py` gets it the values, `cutting.py` picks the wanted ones, and
`arithmetic.py` converts them. Memory is passed around as integer addresses.

An item of work is one chunk of one window, in all of the sweep's frames. Items are numbered by
window, and then by the sweep's chunks.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.runtime.compiled import compiled
from wx_training.stream.reading import (
    access,
    addresses,
    arithmetic,
    chunks,
    cutting,
    decoding,
    fetch,
    lanes,
    logarithm,
    lz4_blocks,
    native,
)
from wx_training.stream.reading.arithmetic import FLOAT_BYTES, Arithmetic
from wx_training.stream.reading.chunks import KernelStore
from wx_training.stream.reading.cutting import Cut
from wx_training.stream.reading.native import address_of, kernel_part
from wx_training.stream.reading.sweeps import Sweep

BLOCK_VALUES = 16 << 10
_PARTS = (
    access,
    addresses,
    arithmetic,
    chunks,
    cutting,
    decoding,
    fetch,
    lanes,
    logarithm,
    lz4_blocks,
    native,
)


class KernelWindows(NamedTuple):
    """Some windows of a batch, and the buffers to fill with them."""

    frames: NDArray[np.int64]  # (window, time)
    origins: NDArray[np.int32]  # (window, 2): how far each one's box is moved. Or empty.
    outputs: tuple[NDArray[np.uint8], NDArray[np.uint8]]  # Each (window, byte).


class Workspace(NamedTuple):
    """The memory of one thread."""

    open_chunks: NDArray[Any]  # An OPEN_CHUNK for each frame of a sweep.
    blocks: NDArray[
        np.uint8
    ]  # (4, byte): for values that are kept, gathered, and (two) logarithms.


@compiled(uses=_PARTS, _nrt=False)
def read_items(
    delivered: NDArray[np.int64],
    store: KernelStore,
    sweep: Sweep,
    cut: Cut,
    windows: KernelWindows,
    items: tuple[int, int],
    workspace: Workspace,
    cursor: NDArray[np.int64],
) -> int:
    """Do the items from `items[0]` up to `items[1]`. Return the first that was not done.

    Their chunks come from the shard files, unless `delivered` (item, time) has their addresses.
    `cursor[0]` is the frame that is being read, or the one that failed.
    """
    open_chunks = workspace.open_chunks[: len(sweep.times)]
    item, end = items
    while item < end:
        window, index = divmod(item, len(sweep.chunks))
        number, first_channel, end_channel = sweep.chunks[index]
        top, left = cut.top, cut.left
        if len(windows.origins):
            top += windows.origins[window, 0]
            left = (left + windows.origins[window, 1]) % cut.stored_width
        first = _value_in_chunk(store, cut, first_channel, top)
        wanted = first, _value_in_chunk(store, cut, end_channel - 1, top + cut.height)

        is_sound = True
        for step in range(len(open_chunks)):
            frame = windows.frames[window, sweep.times[step]]
            if len(delivered):
                address = delivered[item - items[0], step]
                chunks.open_delivered(open_chunks[step], store, frame, address)
            elif is_sound:
                cursor[0] = frame
                is_sound = chunks.open_chunk(open_chunks[step], store, frame, number, wanted)
        for channel in range(first_channel, end_channel):
            is_sound = is_sound and _convert_channel(
                channel, (top, left), store, sweep, cut, windows, window, workspace, cursor
            )
        for step in range(len(open_chunks)):
            if is_sound:
                cursor[0] = open_chunks[step].frame
                is_sound = chunks.finish_chunk(open_chunks[step], store)
            chunks.close_chunk(open_chunks[step])
        if not is_sound:
            break
        item += 1

    for step in range(len(open_chunks)):
        chunks.close_shard(open_chunks[step])
    native.fence()
    return item


@kernel_part
def _value_in_chunk(store: KernelStore, cut: Cut, channel: int, row: int) -> int:
    """Count the values in a channel's chunk that come before one of its rows."""
    field_values = store.chunk_bytes // (store.itemsize * store.chunk_channels)
    return channel % store.chunk_channels * field_values + row * cut.stored_width


@kernel_part
def _convert_channel(
    channel: int,
    corner: tuple[int, int],
    store: KernelStore,
    sweep: Sweep,
    cut: Cut,
    windows: KernelWindows,
    window: int,
    workspace: Workspace,
    cursor: NDArray[np.int64],
) -> bool:
    """Convert the box at `corner` of one channel, in all open chunks. False if a read fails."""
    top, left = corner
    scratch = address_of(workspace.blocks[0]), address_of(workspace.blocks[1])
    field_bytes = cut.size * (store.itemsize if sweep.is_raw else FLOAT_BYTES)
    box_start = _value_in_chunk(store, cut, channel, top)
    block_rows = max(BLOCK_VALUES // cut.stored_width, 1)
    for first_row in range(0, cut.height, block_rows):
        end_row = min(first_row + block_rows, cut.height)
        first = box_start + first_row * cut.stored_width
        count = (end_row - first_row) * cut.stored_width
        for step in range(len(sweep.times)):
            recipe = sweep.recipes[step, channel]
            if recipe.place < 0 and not recipe.is_kept:
                continue
            chunk = workspace.open_chunks[step]
            cursor[0] = chunk.frame
            source = chunks.values_at(chunk, store, first, count)
            if source == 0:
                return False
            steps = _arithmetic(store, sweep, recipe, chunk.frame, channel, workspace)
            field = address_of(windows.outputs[recipe.output][window]) + recipe.place * field_bytes
            cutting.convert_rows(source, (first_row, end_row), left, cut, steps, field, scratch)
    return True


@kernel_part
def _arithmetic(
    store: KernelStore, sweep: Sweep, recipe: Any, frame: int, channel: int, workspace: Workspace
) -> Arithmetic:
    scale, offset = np.float32(1), np.float32(0)
    if len(store.packing):
        scale, offset = store.packing[0, frame, channel], store.packing[1, frame, channel]
    return Arithmetic(
        is_raw=sweep.is_raw,
        stored_bytes=store.itemsize,
        packing_scale=scale,
        packing_offset=offset,
        inverse_epsilon=recipe.inverse_epsilon,
        halves=address_of(workspace.blocks[2]),
        class_values=address_of(sweep.class_values[channel]),
        class_count=recipe.class_count,
        is_written=recipe.place >= 0,
        is_difference=recipe.is_difference,
        is_kept=recipe.is_kept,
        offset=recipe.offset,
        factor=recipe.factor,
        fill=sweep.fill,
    )
