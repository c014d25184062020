"""Planning one batch: the tasks that fill its buffers, and the step that makes them a `Batch`."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wx_catalog.grids.subset import GridSubset
from wx_training.stream.derived.tendency import Tendency
from wx_training.stream.devices.placement import Placement
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.fillers import (
    Filler,
    ForcingFiller,
    StoreFiller,
    TendencyFiller,
    TransformFiller,
)
from wx_training.stream.loading.parts import (
    BatchPart,
    PartRows,
    cut_into_parts,
    divide_into_tasks,
)
from wx_training.stream.loading.prefetch import CurrentFrame, TaskGroup
from wx_training.stream.reading.reader import KernelReader
from wx_training.stream.sampling.settings import BatchSettings
from wx_training.stream.sampling.windows import Frames


class Loader:
    """Turns the frames of a batch into tasks for threads. It starts no thread itself.

    All that is the same for every batch is worked out once, here in the constructor.
    """

    def __init__(
        self,
        reader: KernelReader,
        settings: BatchSettings,
        crop: GridSubset,
        placement: Placement,
        *,
        tendency: Tendency | None,
        reader_name: str,
        workers: int,
        spare_buffers: int,
    ) -> None:
        self._reader = reader
        self._reader_name = reader_name
        self._tendency = tendency
        self._local_windows = placement.windows(settings.batch_size)
        self._layouts: dict[str, Any] = {}
        self._parts: list[BatchPart] = []

        def add_array(array: str, first_time: int, time_count: int, names: list[str]) -> None:
            shape = (settings.batch_size, time_count, len(names), *crop.grid.field_shape)
            layout = placement.layout(array, shape)
            self._layouts[array] = layout
            self._parts.extend(cut_into_parts(array, layout, first_time, names, crop))

        add_array("inputs", 0, settings.history, settings.channels)
        add_array("targets", settings.history, settings.num_steps, settings.target_channels)
        if settings.forcings:
            add_array("forcings", 0, settings.window_length, settings.forcings)
        self._mask_layout = None
        if settings.passes:
            self._mask_layout = placement.layout("mask", (settings.batch_size,))

        self._fillers = [self._choose_filler(part, spare_buffers) for part in self._parts]
        self._task_rows = divide_into_tasks(self._parts, workers)
        if reader_name != "fused":
            from wx_training.stream.loading.staging import Stager

            in_pieces = reader_name == "staged"
            self._stagers = [
                Stager(part, reader, raw=self._is_only_scaled(part), in_pieces=in_pieces)
                for part in self._parts
            ]

    def plan(self, frames: Frames, unpadded: int) -> TaskGroup[Any]:
        """The tasks that read one batch.

        `frames` is (window, time) of the global batch, whose windows after the first `unpadded`
        are padding. With the fused reader the group's result is the `Batch`. With the others it is
        a second group, of transfers to the devices, whose result is the `Batch`.
        """
        buffers = [filler.take() for filler in self._fillers]
        tasks = [partial(self._fill, rows, frames, buffers) for rows in self._task_rows]
        finish = self._deliver if self._reader_name == "fused" else self._stage
        return TaskGroup(tasks, partial(finish, frames, unpadded, buffers))

    def _choose_filler(self, part: BatchPart, spare_buffers: int) -> Filler:
        reader = self._reader
        pin = self._reader_name == "pinned"
        if part.array == "forcings":
            return ForcingFiller(part, reader.store.times, spare_buffers, pin=pin)
        if self._tendency and part.array == "targets":
            return TendencyFiller(part, reader, spare_buffers, self._tendency, pin=pin)
        if not self._is_only_scaled(part):
            return TransformFiller(part, reader, spare_buffers, pin=pin)
        if self._reader_name == "gpudirect":
            from wx_training.stream.loading.gpudirect import GpuDirectFiller

            return GpuDirectFiller(part, reader)
        return StoreFiller(part, reader, spare_buffers, raw=self._reader_name != "fused", pin=pin)

    def _is_only_scaled(self, part: BatchPart) -> bool:
        """Whether a part is just stored values, shifted and scaled, which a device can do too."""
        if part.array == "forcings" or (self._tendency and part.array == "targets"):
            return False
        return self._reader.normalizer.select(self._reader.indices(part.names)).is_linear

    def _fill(
        self,
        task_rows: list[PartRows],
        frames: Frames,
        buffers: list[Any],
        current_frame: CurrentFrame,
    ) -> None:
        """Do one thread's task."""
        for number, rows in task_rows:
            part_frames = self._parts[number].frames(frames)
            self._fillers[number].fill(part_frames[rows], buffers[number][rows], current_frame)

    def _deliver(self, frames: Frames, unpadded: int, buffers: list[Any]) -> Batch:
        """Make the batch from buffers that hold its final values."""
        blocks: dict[str, list[Any]] = defaultdict(list)
        for part, buffer in zip(self._parts, buffers, strict=True):
            blocks[part.array].append(buffer.reshape(part.shape))
        arrays = {array: layout.put(blocks[array]) for array, layout in self._layouts.items()}
        return self._batch(frames, unpadded, arrays)

    def _stage(self, frames: Frames, unpadded: int, buffers: list[Any]) -> TaskGroup[Batch]:
        """Plan the transfer of filled buffers to the devices, and their decoding there."""
        transfers: list[Callable[[CurrentFrame], None]] = []
        decoders = []
        for stager, buffer in zip(self._stagers, buffers, strict=True):
            part_transfers, decode = stager.stage(buffer, frames)
            transfers.extend(part_transfers)
            decoders.append(decode)

        def finish() -> Batch:
            shards: dict[str, list[Any]] = defaultdict(list)
            for part, decode in zip(self._parts, decoders, strict=True):
                shards[part.array].extend(decode())
            arrays = {array: layout.join(shards[array]) for array, layout in self._layouts.items()}
            return self._batch(frames, unpadded, arrays)

        return TaskGroup(transfers, finish)

    def _batch(self, frames: Frames, unpadded: int, arrays: dict[str, Any]) -> Batch:
        """Add the times and the mask to the arrays of values."""
        layout = self._mask_layout
        if layout is not None:
            mask = np.arange(len(frames)) < unpadded
            arrays["mask"] = layout.put([mask[block] for block in layout.blocks])
        times = self._reader.store.times.dates(frames[self._local_windows])
        return Batch(times=times, **arrays)
