"""The readers that send stored values to the devices, and leave all arithmetic to them.

That spares the host the work, and for int16 it halves the bytes that cross the bus. Forcings do not
cross it at all.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wx_training.stream.devices.conversion import DeviceArithmetic, packing_on_device
from wx_training.stream.loading.arrays import BatchForm
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.device_forcings import forcings_on_devices
from wx_training.stream.loading.fillers import store_fillers
from wx_training.stream.loading.loader import Loader
from wx_training.stream.loading.parts import BatchPart, Buffers, Filler
from wx_training.stream.loading.prefetch import PrefetchLimits
from wx_training.stream.loading.threads import CurrentFrame, TaskGroup
from wx_training.stream.reading.buffers import BufferPool, PinnedPool
from wx_training.stream.sampling.draws import Draw

_MIN_PIECE_BYTES = 8 << 20
_MAX_PIECES = 32

Sent = dict[tuple[BatchPart, Any], list[Any]]  # The pieces of each buffer on each of its devices.


class StagingLoader(Loader):
    """The readers "staged", "pinned" and "gpudirect".

    A batch takes two groups of tasks: reading into buffers, and then sending those to the devices.
    """

    def __init__(
        self, form: BatchForm, limits: PrefetchLimits, spare_buffers: int, reader_name: str
    ) -> None:
        self._reader_name = reader_name
        self._fields: dict[BatchPart, _StoredFields] = {}
        self._forcings = forcings_on_devices(form)
        if reader_name == "gpudirect":
            from wx_training.stream.loading.gpudirect import set_up_kvikio

            set_up_kvikio(limits.workers)
        super().__init__(form, limits, spare_buffers)

    def _set_up(self, spare_buffers: int) -> list[Filler]:
        fillers: list[Filler] = []
        for part in self._parts:
            if part.array.is_stored and part.times:
                self._fields[part] = fields = _StoredFields(part, self._parts, self._form.fill)
                fillers += self._set_up_reading(fields.read, spare_buffers)
        return fillers

    def _set_up_reading(self, part: BatchPart, spare_buffers: int) -> Sequence[Filler]:
        dtype = part.array.feed.reader.store.layout.dtype
        if self._reader_name == "gpudirect":
            from wx_training.stream.loading.gpudirect import GpuDirectFiller

            self._pools[part] = filler = GpuDirectFiller(part)
            return [filler]
        if self._reader_name == "pinned":
            gpu = part.devices[0].local_hardware_id
            self._pools[part] = PinnedPool(part.buffer_shape, dtype, spare_buffers, gpu)
        else:
            self._pools[part] = BufferPool(part.buffer_shape, dtype, spare_buffers)
        return store_fillers([part], self._form.fill, raw=True)

    def _finish(self, draw: Draw, buffers: Buffers) -> TaskGroup[Batch]:
        """Plan the transfer of filled buffers to the devices, and their conversion there."""
        sent: Sent = {}

        def send(values: Any, part: BatchPart, device: Any, number: int, _: CurrentFrame) -> None:
            if not isinstance(values, np.ndarray):
                values = jnp.from_dlpack(values)
            # Wait, because `device_put` returns before it has read the host's memory.
            sent[part, device][number] = jax.device_put(values, device).block_until_ready()

        transfers: list[Callable[[CurrentFrame], None]] = []
        for part, buffer in buffers.items():
            for device in part.devices:
                pieces = self._pieces_of(buffer, device)
                sent[part, device] = [None] * len(pieces)
                for number, piece in enumerate(pieces):
                    transfers.append(partial(send, piece, part, device, number))
        return TaskGroup(transfers, partial(self._convert, draw, sent))

    def _pieces_of(self, buffer: Any, device: Any) -> list[Any]:
        """Cut ordinary memory into pieces, as one thread cannot fill a bus from it."""
        if self._reader_name != "staged" or not _crosses_a_bus(device):
            return [buffer]
        fields = buffer.reshape(-1, *buffer.shape[-2:])
        count = max(min(buffer.nbytes // _MIN_PIECE_BYTES, _MAX_PIECES, len(fields)), 1)
        limits = [len(fields) * number // count for number in range(count + 1)]
        return [fields[start:stop] for start, stop in pairwise(limits)]

    def _convert(self, draw: Draw, sent: Sent) -> Batch:
        """Make the batch. Each device works alone, so that no thread waits on another host."""
        shards: dict[str, list[jax.Array]] = defaultdict(list)
        for part, fields in self._fields.items():
            shards[part.array.name] += fields.shards(draw, sent)
        for forcings in self._forcings:
            shards["forcings"] += forcings.shards(draw)
        if self._reader_name == "gpudirect":
            # CuPy would reuse its memory at once, unaware of the work that JAX has queued on it.
            jax.block_until_ready(shards)
        arrays = {
            name: layout.join(shards[name]) if name in shards else layout.empty()
            for name, layout in self._form.layouts.items()
        }
        return self._form.batch(draw, arrays)


def _crosses_a_bus(device: Any) -> bool:
    return bool(device.platform != "cpu")


class _StoredFields:
    """Converts the stored values of one part on its devices.

    Differences need the frame before the first target. It is taken from the inputs if those hold
    it on the same devices, and else is read with the targets.

    Attributes:
        read: The part to read for it.
    """

    def __init__(self, part: BatchPart, all_parts: Sequence[BatchPart], fill: float) -> None:
        feed, changes = part.array.feed, part.array.changes
        self._part = self._converted = self.read = part
        self._inputs: BatchPart | None = None
        self._among_inputs: tuple[int, ...] = ()
        if changes is not None:
            self._converted = replace(part, times=range(part.times.start - 1, part.times.stop))
            self._inputs = next((each for each in all_parts if _leads_into(each, part)), None)
            if self._inputs is None:
                self.read = self._converted
            else:
                self._among_inputs = tuple(map(self._inputs.names.index, part.names))
        encoding = feed.reader.store.layout.encoder
        conversion = DeviceArithmetic.of(encoding, part.channels, feed.normalizer, changes, fill)
        self._conversions = [jax.device_put(conversion, device) for device in part.devices]

    def shards(self, draw: Draw, sent: Sent) -> list[jax.Array]:
        """The part's final values on each of its devices."""
        part, inputs = self._part, self._inputs
        store = part.array.feed.reader.store
        packing = packing_on_device(store, self._converted.frames(draw), part.channels)
        shapes = _Shapes(self.read.buffer_shape, part.shape)
        if inputs is not None:
            shapes = shapes._replace(inputs=inputs.buffer_shape, among_inputs=self._among_inputs)
        shards = []
        for device, conversion in zip(part.devices, self._conversions, strict=True):
            input_pieces = [] if inputs is None else sent[inputs, device]
            pieces = sent[self.read, device]
            shards.append(_converted(shapes, conversion, pieces, input_pieces, packing))
        return shards


def _leads_into(inputs: BatchPart, targets: BatchPart) -> bool:
    """Whether a part holds the frame before the first of some targets, wherever they are."""
    is_beside = inputs.array.name == "inputs" and inputs.devices == targets.devices
    has_channels = set(targets.names) <= set(inputs.names)
    return is_beside and has_channels and inputs.times.stop == targets.times.start


class _Shapes(NamedTuple):
    """All that a conversion is compiled for."""

    stored: tuple[int, ...]
    result: tuple[int, ...]
    inputs: tuple[int, ...] = ()  # If their last frame comes before the stored ones.
    among_inputs: tuple[int, ...] = ()  # The result's channels.


@partial(jax.jit, static_argnums=0)
def _converted(
    shapes: _Shapes, conversion: DeviceArithmetic, pieces: Any, input_pieces: Any, packing: Any
) -> jax.Array:
    stored = jnp.concatenate(pieces).reshape(shapes.stored)
    if input_pieces:
        last_input = jnp.concatenate(input_pieces).reshape(shapes.inputs)[:, -1:]
        if shapes.among_inputs != tuple(range(last_input.shape[2])):
            last_input = last_input[:, :, np.array(shapes.among_inputs)]
        stored = jnp.concatenate([last_input, stored], axis=1)
    return conversion.apply(stored, packing).reshape(shapes.result)
