"""Filling the parts of a batch on the host, with the compiled kernels: fields and forcings."""

from collections.abc import Sequence
from math import prod

import numpy as np

from wx_training.stream.derived.forcing_kernel import tile_places, write_forcings
from wx_training.stream.derived.forcings import SUNLIGHT, ForcingTable, Places
from wx_training.stream.loading.arrays import BatchArray
from wx_training.stream.loading.parts import BatchPart, Buffers
from wx_training.stream.loading.threads import CurrentFrame
from wx_training.stream.reading.kernel import KernelWindows
from wx_training.stream.reading.sweeps import Output, Sweep, plan_sweeps
from wx_training.stream.sampling.draws import Draw


class StoreFiller:
    """Carries out one sweep, for one or two parts that have the same windows and points."""

    def __init__(self, parts: Sequence[BatchPart], sweep: Sweep) -> None:
        part = parts[0]
        self._parts = parts[0], parts[-1]
        self._sweep = sweep
        self._feed = part.array.feed
        self._cut = self._feed.reader.cut(*part.stored_points)
        self.item_count = part.shape[0] * len(sweep.chunks)
        _, first_channel, end_channel = sweep.chunks[0].tolist()
        fields = len(sweep.times) * (end_channel - first_channel)
        self.item_bytes = 4 * fields * self._cut.height * self._cut.stored_width

    def fill(self, draw: Draw, buffers: Buffers, items: range, current: CurrentFrame) -> None:
        """Read these items into the parts' buffers."""
        part = self._parts[0]
        frames = self._feed.frames(draw.frames[part.windows])
        first, second = (
            buffers[each].reshape(len(frames), -1).view(np.uint8) for each in self._parts
        )
        windows = KernelWindows(frames, part.origins(draw), (first, second))
        current[1] = self._feed.number
        self._feed.reader.read(self._sweep, self._cut, windows, items, current)


def store_fillers(parts: Sequence[BatchPart], fill: float, *, raw: bool) -> list[StoreFiller]:
    """The fillers of one part, or of inputs and targets that are to be read in one pass.

    With `raw`, values stay as they are stored.
    """
    feed = parts[0].array.feed
    outputs = [
        Output(part.times, part.channels, None if raw else part.array.changes) for part in parts
    ]
    sweeps = plan_sweeps(feed.reader.store.layout, outputs, feed.normalizer, fill, raw=raw)
    return [StoreFiller(parts, sweep) for sweep in sweeps]


def places_and_table(array: BatchArray) -> tuple[Places, ForcingTable]:
    """What all parts of the forcings share."""
    feed = array.feed
    return Places.of(feed.subset.grid), ForcingTable(array.names, feed.reader.store.times)


class ForcingFiller:
    """Computes a part of the forcings from the frames' times, and reads nothing."""

    def __init__(self, part: BatchPart, places: Places, table: ForcingTable) -> None:
        feed = part.array.feed
        wraps = feed.crop is not None and feed.subset.grid.is_periodic
        self._part = part
        self._table = table
        self._places = tile_places(places, part.rows, part.columns, wraps=wraps)
        self._is_sunlight = np.tile([name == SUNLIGHT for name in part.names], len(part.times))
        self.item_count = part.shape[0] * len(self._places.tiles)
        self.item_bytes = 2 * prod(part.shape) // self.item_count  # It writes, but does not read.

    def fill(self, draw: Draw, buffers: Buffers, items: range, current: CurrentFrame) -> None:
        """Compute these items into the part's buffer."""
        part = self._part
        windows, _, _, height, width = part.buffer_shape
        terms = self._table.at(part.frames(draw))
        write_forcings(
            self._places,
            terms.reshape(windows, len(self._is_sunlight), -1),
            self._is_sunlight,
            part.origins(draw),
            buffers[part].reshape(windows, -1, height, width),
            (items.start, items.stop),
        )
