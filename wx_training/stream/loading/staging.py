"""Sending stored values to devices, and unpacking and normalizing them there.

That spares the host the arithmetic, and for int16 it halves the bytes that cross the bus.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wx_training.stream.loading.parts import BatchPart
from wx_training.stream.loading.prefetch import CurrentFrame
from wx_training.stream.reading.reader import KernelReader
from wx_training.stream.sampling.windows import Frames

_MIN_PIECE_BYTES = 8 << 20
_MAX_PIECES = 32


class Staging(NamedTuple):
    """The work that takes one filled buffer to its devices."""

    transfers: list[Callable[[CurrentFrame], None]]  # Threads may run these side by side.
    finish: Callable[[], list[jax.Array]]  # After them, this gives each device's array.


class Stager:
    """Moves one part of a batch to the devices that hold it.

    With `raw`, a buffer has stored values, which the device unpacks and normalizes. Otherwise it is
    ready as it is. `in_pieces` is for pageable memory, from which one thread cannot fill the bus.
    """

    def __init__(
        self, part: BatchPart, reader: KernelReader, *, raw: bool, in_pieces: bool
    ) -> None:
        self._part = part
        self._store = reader.store
        self._is_raw = raw
        self._channels = reader.indices(part.names) if raw else []
        self._pieces = _cut_into_pieces(part, reader) if in_pieces else [slice(None)]
        self._scalings: list[Any] = [None] * len(part.devices)  # One on each device.
        if raw:
            normalizer = reader.normalizer.select(self._channels)
            scaling = normalizer.offset, normalizer.factor, reader.fill
            self._scalings = [jax.device_put(scaling, device) for device in part.devices]

    def stage(self, buffer: Any, frames: Frames) -> Staging:
        """Plan the move of a buffer, which is NumPy's or CuPy's, for a batch of these frames."""
        is_on_host = isinstance(buffer, np.ndarray)
        pieces_on: dict[Any, list[Any]] = {}

        def transfer(device: Any, number: int, _: CurrentFrame) -> None:
            values = buffer[self._pieces[number]] if is_on_host else jnp.from_dlpack(buffer)
            # Wait, because `device_put` returns before it has read the host's memory.
            pieces_on[device][number] = jax.device_put(values, device).block_until_ready()

        def finish() -> list[jax.Array]:
            arrays = self._decode_on_devices(pieces_on, frames, has_whole_rows=not is_on_host)
            # CuPy would reuse its memory at once, unaware of the work that JAX has queued on it.
            return arrays if is_on_host else jax.block_until_ready(arrays)

        transfers: list[Callable[[CurrentFrame], None]] = []
        for device in self._part.devices:
            pieces_on[device] = [None] * len(self._pieces)
            transfers += [partial(transfer, device, number) for number in range(len(self._pieces))]
        return Staging(transfers, finish)

    def _decode_on_devices(
        self, pieces_on: dict[Any, list[jax.Array]], frames: Frames, *, has_whole_rows: bool
    ) -> list[jax.Array]:
        part, encoding = self._part, self._store.layout.encoder
        columns = part.crop.columns.astype(np.int32) if has_whole_rows else None
        to_physical = None
        packing = []
        if self._is_raw and encoding.is_lossy:
            to_physical = encoding.to_physical_on_device
            packing = self._store.packing_of(part.frames(frames), self._channels)
        return [
            _decode(part.shape, to_physical, columns, packing, scaling, pieces_on[device])
            for device, scaling in zip(part.devices, self._scalings, strict=True)
        ]


def _cut_into_pieces(part: BatchPart, reader: KernelReader) -> list[slice]:
    """Divide a part's frames into stretches that are each worth a transfer of their own."""
    size = reader.store.layout.dtype.itemsize * prod(part.shape)
    frames = part.flat_shape[0]
    count = max(min(size // _MIN_PIECE_BYTES, _MAX_PIECES, frames), 1)
    limits = [frames * number // count for number in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(limits)]


@partial(jax.jit, static_argnums=(0, 1))
def _decode(
    shape: tuple[int, ...],
    to_physical: Callable[..., Any] | None,
    columns: Any,
    packing: list[Any],
    scaling: Any,
    pieces: list[Any],
) -> jax.Array:
    """Join, crop, unpack and normalize, with the kernel's arithmetic step for step.

    It runs on one device, so no thread waits on another host. None skips a step.
    """
    values = jnp.concatenate(pieces)
    if columns is not None:
        values = values[..., columns]
    if to_physical is not None:
        values = to_physical(values, packing, jnp)
    if scaling is not None:
        offset, factor, fill = scaling
        scaled = (values - offset[None, :, None, None]) * factor[None, :, None, None]
        values = jnp.where(jnp.isnan(values), fill, scaled)
    return values.reshape(shape)
