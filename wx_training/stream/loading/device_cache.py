"""`cache="device"`: a split that is kept on the devices, where each batch is gathered.

Each device keeps an equal share of the frames, as they are stored. For a batch it picks those that
it has, and a sum over the devices brings them together. That sum involves all hosts, so it is
started by the training loop's own thread, in step with the loop's other work on the devices.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_memory
from wx_training.stream.loading.arrays import BatchArray, BatchForm, Feed
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.device_forcings import forcings_on_devices
from wx_training.stream.loading.fillers import store_fillers
from wx_training.stream.loading.gathering import Gather
from wx_training.stream.loading.parts import BatchPart, divide_into_tasks, run_task
from wx_training.stream.loading.prefetch import Prefetcher, PrefetchLimits
from wx_training.stream.loading.threads import TaskGroup
from wx_training.stream.reading.buffers import BufferPool
from wx_training.stream.sampling.draws import Draw, Draws
from wx_training.stream.sampling.windows import Frames

_PIECE_BYTES = 128 << 20  # Sent to a device at a time, while the cache is filled.


class DeviceCache:
    """Takes the place of a `Loader`. It reads `frames` once, when the first batch is asked for."""

    def __init__(self, form: BatchForm, limits: PrefetchLimits, frames: Frames, mesh: Mesh) -> None:
        self._form = form
        self._limits = replace(limits, transfers_ahead=None)
        self._frames = frames
        self._mesh = Mesh(mesh.devices, mesh.axis_names)  # Whose axes XLA shards by itself.
        self._share = -(-len(frames) // mesh.size)  # Frames on each device.
        self._kept: dict[Feed, jax.Array] = {}  # (frame, channel, row, column)
        self._channels: dict[Feed, list[str]] = {}
        stored = [array for array in form.arrays if array.is_stored]
        for feed in form.feeds:
            own = [array for array in stored if array.feed is feed and array.times]
            self._channels[feed] = list(
                dict.fromkeys(name for array in own for name in array.names)
            )
        self._check_fits(stored)
        self._gathers = {
            array: Gather(array, form, self._channels[array.feed], self._mesh) for array in stored
        }
        self._forcings = forcings_on_devices(form)

    def start(self, draws: Draws, first_step: int) -> "CachedBatches":
        """Fill the cache, unless that is done, and give the batches of these draws."""
        for feed in self._form.feeds:
            if feed not in self._kept:
                self._kept[feed] = self._load(feed)
        return CachedBatches(self, draws)

    def batch(self, draw: Draw) -> Batch:
        """Have the devices gather one batch. They may still be at it when this returns."""
        places = np.searchsorted(self._frames, draw.frames).astype(np.int32)
        arrays = {
            array.name: gather(self._kept[array.feed], places, draw)
            for array, gather in self._gathers.items()
        }
        if self._forcings:
            shards = [shard for part in self._forcings for shard in part.shards(draw)]
            arrays["forcings"] = self._form.layouts["forcings"].join(shards)
        return self._form.batch(draw, arrays)

    def close(self) -> None:
        """Give the devices' memory back."""
        self._kept.clear()

    def _frame_bytes(self, feed: Feed) -> int:
        itemsize = feed.reader.store.layout.dtype.itemsize
        return itemsize * len(self._channels[feed]) * prod(feed.subset.grid.shape)

    def _check_fits(self, arrays: Iterable[BatchArray]) -> None:
        """Refuse a split that leaves a device no room to gather a whole batch in."""
        needed = self._share * sum(map(self._frame_bytes, self._form.feeds))
        needed += sum(4 * prod(self._form.layouts[array.name].shape) for array in arrays)
        free = _free_bytes(self._mesh.local_devices)
        if needed > free:
            raise WxError(
                f'`cache="device"` needs {_in_words(needed)} on each of {self._mesh.size} '
                f"devices, for {len(self._frames):,} frames and a batch, but one has only "
                f"{_in_words(free)} free. Leave `cache` out, or take more devices, fewer "
                "`channels`, a `region` or `encoding: int16`."
            )

    def _load(self, feed: Feed) -> jax.Array:
        """Read the frames of one dataset, and leave each device its share."""
        share = self._share
        padded = np.pad(self._frames, (0, share * self._mesh.size - len(self._frames)), "edge")
        shares = dict(zip(self._mesh.devices.flat, padded.reshape(-1, share), strict=True))
        piece_frames = min(max(_PIECE_BYTES // self._frame_bytes(feed), 1), share)
        starts = [min(start, share - piece_frames) for start in range(0, share, piece_frames)]
        pieces = [(device, start) for device in self._mesh.local_devices for start in starts]
        frames = [shares[device][start : start + piece_frames] for device, start in pieces]

        shape = (share, len(self._channels[feed]), *feed.subset.grid.shape)
        dtype = feed.reader.store.layout.dtype
        shards = {each: jnp.zeros(shape, dtype, device=each) for each in self._mesh.local_devices}
        reading = self._read_pieces(feed, frames)
        try:
            for number, (device, start) in enumerate(pieces):
                values = jax.device_put(reading.next_batch(number), device)
                shards[device] = _written(shards[device], values, start).block_until_ready()
        finally:
            reading.close()
            feed.reader.map_afresh()
        sharding = NamedSharding(self._mesh, PartitionSpec(self._mesh.axis_names))
        whole_shape = (len(padded), *shape[1:])
        return jax.make_array_from_single_device_arrays(whole_shape, sharding, [*shards.values()])

    def _read_pieces(self, feed: Feed, pieces: list[Frames]) -> Any:
        """Have threads read these equally long lists of frames, each as if it were a batch."""
        names = self._channels[feed]
        array = BatchArray("cache", replace(feed, crop=None), range(1), names)
        rows, columns = (slice(0, size) for size in feed.subset.grid.shape)
        part = BatchPart(array, slice(0, len(pieces[0])), array.times, names, rows, columns, [])
        pool = BufferPool(part.buffer_shape, feed.reader.store.layout.dtype, spare=2)
        tasks = divide_into_tasks(store_fillers([part], 0, raw=True), *self._limits.tasks_from_disk)

        def plan(number: int) -> TaskGroup[Any]:
            draw, buffer = Draw(pieces[number][:, None], len(pieces[number])), pool.take()
            reads = [partial(run_task, task, draw, {part: buffer}) for task in tasks]
            return TaskGroup(reads, lambda: buffer[:, 0])

        feed.reader.map_afresh()
        stores = [each.reader.store for each in self._form.feeds]
        return Prefetcher(plan, range(len(pieces)), self._limits, stores)


class CachedBatches:
    """Takes the place of a `Prefetcher`. It needs no thread, as JAX does not wait for a device."""

    def __init__(self, cache: DeviceCache, draws: Draws) -> None:
        self._cache = cache
        self._draws = draws

    def can_give(self, step: int) -> bool:
        """True: it can give any step."""
        return True

    def next_batch(self, step: int) -> Batch:
        """The batch of a step, or StopIteration."""
        if self._draws.steps is not None and step >= self._draws.steps:
            raise StopIteration
        return self._cache.batch(self._draws.at(step))

    def close(self) -> None:
        """Do nothing: the cache is kept for the next pass."""


def _in_words(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e7 else f"{size / 1e3:,.0f} kB"


def _free_bytes(devices: list[Any]) -> int:
    """The least memory that one of these devices has left. Those of a CPU share the host's."""
    stats = [device.memory_stats() for device in devices]
    if all(each and "bytes_limit" in each for each in stats):
        return int(min(each["bytes_limit"] - each["bytes_in_use"] for each in stats))
    return usable_memory() // len(devices)


@partial(jax.jit, donate_argnums=0)
def _written(shard: Any, values: Any, start: int) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(shard, values, start, axis=0)
