"""The arrays of a batch: where the values of each come from, and how they become a `Batch`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.grids.subset import GridSubset
from wx_training.stream.devices.placement import PAIRED, Placement
from wx_training.stream.loading.batch import Batch
from wx_training.stream.reading.reader import KernelReader
from wx_training.stream.sampling.draws import NO_ORIGINS, Draw
from wx_training.stream.sampling.settings import BatchSettings
from wx_training.stream.sampling.windows import Frames


@dataclass(frozen=True, eq=False)
class Feed:
    """A dataset that a stream reads: its own, or a paired one."""

    number: int  # 0 for its own.
    reader: KernelReader
    normalizer: Normalizer
    subset: GridSubset  # The grid of its arrays, or the one that their crops are drawn from.
    crop: tuple[int, int] | None = None
    frame_numbers: Frames | None = None  # A paired one's, for each frame of the stream's own.

    def frames(self, own_frames: Frames) -> Frames:
        """Its frames at the times of some frames of the stream's own dataset."""
        return own_frames if self.frame_numbers is None else self.frame_numbers[own_frames]

    def origins(self, draw: Draw) -> NDArray[np.int32]:
        """Where its crops lie in a batch. Empty if it has none."""
        return draw.origins if self.crop else NO_ORIGINS


@dataclass(frozen=True, eq=False)
class BatchArray:
    """One array of a batch, (window, time, channel, lat, lon)."""

    name: str  # "inputs", "targets", "forcings", or PAIRED and a dataset's name.
    feed: Feed
    times: range  # Among a window's frames.
    names: list[str]  # Of its channels or forcings.
    changes: Normalizer | None = None  # If set, it holds differences, which this scales.

    @property
    def is_stored(self) -> bool:
        """Whether it is read from a store, as all but the forcings are."""
        return self.name != "forcings"


class BatchForm:
    """The arrays of a stream's batches, and how each is divided among the devices or ranks.

    Attributes:
        arrays: Those that hold fields.
        layouts: The layout of each, by its name.
        feeds: The datasets that they come from, the stream's own first.
        fill: What a missing point becomes.
    """

    def __init__(
        self,
        settings: BatchSettings,
        own: Feed,
        paired: Mapping[str, Feed],
        changes: Normalizer | None,
        placement: Placement,
    ) -> None:
        window = range(settings.window_length)
        inputs, targets = window[: settings.history], window[settings.history :]
        self.arrays = [
            BatchArray("inputs", own, inputs, settings.channels),
            BatchArray("targets", own, targets, settings.target_channels, changes),
        ]
        if settings.forcings:
            self.arrays.append(BatchArray("forcings", own, window, settings.forcings))
        for name, feed in paired.items():
            channels = list(feed.reader.store.channels)
            self.arrays.append(BatchArray(PAIRED + name, feed, window, channels))

        self.feeds = [own, *paired.values()]
        self.fill = settings.fill_nan
        self.layouts: dict[str, Any] = {}
        self._local_windows = placement.windows(settings.batch_size)
        for array in self.arrays:
            field_shape = array.feed.crop or array.feed.subset.grid.field_shape
            shape = (settings.batch_size, len(array.times), len(array.names), *field_shape)
            self.layouts[array.name] = placement.layout(array.name, shape)
        self._paired_names = list(paired)
        self._mask_layout = None
        if settings.passes:
            self._mask_layout = placement.layout("mask", (settings.batch_size,))

    def batch(self, draw: Draw, arrays: Mapping[str, Any]) -> Batch:
        """Make a batch from its arrays of fields, by name, with the times and the mask."""
        own = self.feeds[0]
        mask = None
        if self._mask_layout is not None:
            is_real = np.arange(len(draw.frames)) < draw.unpadded
            mask = self._mask_layout.put([is_real[block] for block in self._mask_layout.blocks])
        return Batch(
            inputs=arrays["inputs"],
            targets=arrays["targets"],
            times=own.reader.store.times.dates(draw.frames[self._local_windows]),
            mask=mask,
            forcings=arrays.get("forcings"),
            origins=draw.origins[self._local_windows].copy() if own.crop else None,
            paired={name: arrays[PAIRED + name] for name in self._paired_names} or None,
        )
