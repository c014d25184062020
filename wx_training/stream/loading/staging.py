"""Sending stored values to devices, and decoding and normalizing them there."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from wx_catalog.frames.packing import unpack
from wx_training.stream.loading.slabs import Frames, Slab
from wx_training.stream.loading.threads import Cursor
from wx_training.stream.reading.reader import KernelReader

_LEAST_PIECE_BYTES = 8 << 20
_MOST_PIECES = 32


class Stager:
    """Moves one slab. Pageable memory goes in pieces, as one thread cannot fill the bus from it."""

    def __init__(self, slab: Slab, reader: KernelReader, *, raw: bool, in_pieces: bool) -> None:
        self._slab, self._store = slab, reader.store
        self._channels = reader.indices(slab.names) if raw else None
        size = reader.store.layout.dtype.itemsize * prod(slab.shape)
        frames = slab.flat_shape[0]
        count = max(min(size // _LEAST_PIECE_BYTES, _MOST_PIECES, frames), 1) if in_pieces else 1
        self._spans = [slice(frames * n // count, frames * (n + 1) // count) for n in range(count)]
        self._scaling: list[Any] = [None] * len(slab.holders)
        if self._channels is not None:
            how = reader.normalizer.select(self._channels)
            scaling = how.offset, how.factor, reader.fill
            self._scaling = [jax.device_put(scaling, device) for device in slab.holders]

    def stage(
        self, buffer: Any, frames: Frames
    ) -> tuple[list[Callable[[Cursor], None]], Callable[[], list[jax.Array]]]:
        """The transfers, and the call that then gives each holder's shard."""
        moved: dict[tuple[Any, int], jax.Array] = {}
        on_host = isinstance(buffer, np.ndarray)

        def move(device: Any, piece: int, _: Cursor) -> None:
            values = buffer[self._spans[piece]] if on_host else jnp.from_dlpack(buffer)
            # Wait, because `device_put` returns before it has read the host's memory.
            moved[device, piece] = jax.device_put(values, device).block_until_ready()

        def finish() -> list[jax.Array]:
            columns = None if on_host else self._slab.crop.columns.astype(np.int32)
            decode = partial(_decode, self._slab.shape, columns, self._packing(frames))
            shards = [
                decode(scaling, [moved[device, piece] for piece in pieces])
                for device, scaling in zip(self._slab.holders, self._scaling, strict=True)
            ]
            # CuPy would reuse its memory at once, unaware of the work that JAX has queued on it.
            return shards if on_host else jax.block_until_ready(shards)

        pieces = range(len(self._spans))
        return [partial(move, d, piece) for d in self._slab.holders for piece in pieces], finish

    def _packing(self, frames: Frames) -> tuple[Any, ...]:
        if self._channels is None or not self._store.layout.is_packed:
            return ()
        fields = self._slab.frames(frames)[:, None], self._channels
        return tuple(each[fields] for each in self._store.packing)


@partial(jax.jit, static_argnums=0)
def _decode(
    shape: tuple[int, ...], columns: Any, packing: tuple[Any, ...], scaling: Any, pieces: list[Any]
) -> jax.Array:
    """The kernel's arithmetic, step for step, on one device: so no thread waits on another host."""
    values = jnp.concatenate(pieces)
    if columns is not None:
        values = values[..., columns]
    if packing:
        values = unpack(values, packing[0], packing[1], jnp)
    if scaling is not None:
        offset, factor, fill = scaling
        scaled = (values - offset[None, :, None, None]) * factor[None, :, None, None]
        values = jnp.where(jnp.isnan(values), fill, scaled)
    return values.reshape(shape)
