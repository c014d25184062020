"""Gathering statistics while the store is written, from values that are in memory anyway.

The splits are not known yet, so each whole calendar block is summarized, and cached under a hash of
its values. `blocks.py` later finds those that lie within `train`. A summary that does not fit, or
is missing, thus costs time but can never give a wrong number.

A block may span many shards, which threads make side by side. So each shard hands its open tally on
to the next, a group of channels at a time.
"""

import threading
from collections.abc import Collection, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.stats import StatsConfig
from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.execution.reading import to_physical
from wx_assets.pipeline.stats.calendar_blocks import CalendarBlock, whole_blocks
from wx_assets.pipeline.stats.measures import Measures, channel_groups
from wx_assets.pipeline.stats.scaling import choose_methods
from wx_assets.pipeline.stats.sketch import VALUES_PER_SKETCH
from wx_assets.pipeline.stats.summary import TOPIC
from wx_assets.pipeline.stats.tally import EarlierFrames, NoClassesError, Tally, Values
from wx_assets.pipeline.table.moments import mean_and_deviation, merge
from wx_catalog.artifacts.table import WEIGHTINGS, frame_hashes
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.reuse.cache import Cache


class _Handover(NamedTuple):
    """What the next shard needs of a group of channels."""

    tally: Tally | None  # Of the block that goes on there.
    last: EarlierFrames  # As many frames as the longest stride.


class Gatherer:
    """Summarizes the blocks that lie wholly in the shards that one build writes, on its threads."""

    def __init__(
        self,
        cache: Cache,
        config: StatsConfig,
        assembly: Assembly,
        layout: ShardLayout,
        shards: Collection[int],
    ) -> None:
        self._cache = cache
        self._config = config
        self._assembly = assembly
        self._layout = layout
        self._groups = channel_groups(layout)
        self._reach = max(config.strides, default=0)
        self._hashes = np.zeros(len(assembly.times), np.uint64)
        self._measures: Measures | None = None
        self._lock = threading.Lock()
        self._expected: set[int] = set()
        self._handovers: dict[int, list[Future[_Handover | None]]] = {}  # By shard, and by group.
        self._blocks: dict[int, list[CalendarBlock]] = {}  # By each shard that one needs.
        for block in whole_blocks(assembly.times, config.strides):
            starts = [ends[0] - stride for stride, ends in block.change_ends.items() if len(ends)]
            first = min([block.frames[0], *starts])
            needed = range(first // layout.steps, block.frames[-1] // layout.steps + 1)
            if all(number in shards for number in needed):
                for number in needed:
                    self._blocks.setdefault(number, []).append(block)

    @property
    def memory(self) -> int:
        """About the most bytes that it holds: the sums, and the frames that it hands on."""
        channels, height, width = self._layout.frame_shape
        frames_of_sketch = min(VALUES_PER_SKETCH // (height * width), len(self._hashes))
        frames = 2 + self._reach + frames_of_sketch + min(self._layout.steps, len(self._hashes))
        return 4 * channels * height * width * frames

    def expect(self, shards: Iterable[int]) -> None:
        """Note the shards that threads will now start in order. Each must end with `release`."""
        self._expected.update(number for number in shards if number in self._blocks)

    def release(self, shard: int) -> None:
        """Let the next shard go on, even if this one has failed."""
        for handover in self._handovers_of(shard) or ():
            if not handover.done():
                handover.set_result(None)
        self._forget(shard - 1)
        if shard + 1 not in self._blocks:
            self._forget(shard)

    def add(self, shard: int, stored: NDArray[Any], rows: NDArray[Any]) -> None:
        """Measure a shard's stored values, whose rows of the table are (time, channel)."""
        handovers = self._handovers_of(shard)
        # The audit will leave such steps out of every split, so their blocks are edges.
        if handovers is None or rows["infinite"].any() or not rows["finite"].all():
            return
        first = shard * self._layout.steps
        self._hashes[first : first + len(rows)] = frame_hashes(rows)
        from_before = self._handovers_of(shard - 1)
        # The statistics' own stage explains settings that do not fit.
        with suppress(WxError, NoClassesError):
            self._choose_measures(rows)
            for number, channels in enumerate(self._groups):
                group = slice(channels.start, channels.stop)
                values = to_physical(self._layout, stored[:, group], rows[:, group])
                piece = _GroupValues(first, values, channels)
                self._add_piece(
                    shard, piece, from_before[number] if from_before else None, handovers[number]
                )

    def _handovers_of(self, shard: int) -> list[Future[_Handover | None]] | None:
        """One for each group of channels, or None if the shard hands nothing on."""
        with self._lock:
            if shard in self._expected and shard not in self._handovers:
                self._handovers[shard] = [Future() for _ in self._groups]
            return self._handovers.get(shard)

    def _forget(self, shard: int) -> None:
        with self._lock:
            self._expected.discard(shard)
            self._handovers.pop(shard, None)

    def _choose_measures(self, rows: NDArray[Any]) -> None:
        """A logarithm's `epsilon` follows from a deviation, which is guessed from one shard."""
        with self._lock:
            if self._measures is None:
                moments = rows["moments"][:, :, WEIGHTINGS.index(self._config.weighting)]
                _, deviations = mean_and_deviation(merge(moments))
                channels = tuple(self._assembly.channels)
                methods = choose_methods(self._config, channels, deviations, borrowed={})
                grid = self._assembly.grid
                self._measures = Measures.of(self._config, methods, self._layout, grid)

    def _add_piece(
        self,
        shard: int,
        piece: "_GroupValues",
        from_before: Future[_Handover | None] | None,
        to_next: Future[_Handover | None],
    ) -> None:
        """Blocks that need no earlier shard come first, from the last, so that few threads wait."""
        blocks = [block for block in self._blocks[shard] if block.frames[0] < piece.stop]
        leading = [block for block in blocks if block.frames[0] - self._reach < piece.first]
        for block in reversed(blocks[len(leading) :]):
            tally = self._add_to_block(
                block, None, piece, piece.before(block.frames[0], self._reach)
            )
            if not to_next.done():
                to_next.set_result(_Handover(tally, piece.last(self._reach, None)))

        handover = from_before.result() if from_before else None
        earlier = handover.last if handover else None
        tally = None
        for block in leading:
            start = max(block.frames[0], piece.first)
            begun = handover.tally if handover and start > block.frames[0] else None
            before = piece.before(start, self._reach, earlier)
            needed = block.earlier_frames(np.arange(start, min(block.frames[-1] + 1, piece.stop)))
            has_starts = set(needed.tolist()) <= set(before.frames.tolist())
            is_whole = has_starts and (begun or start == block.frames[0])
            tally = self._add_to_block(block, begun, piece, before) if is_whole else None
        if not to_next.done():
            to_next.set_result(_Handover(tally, piece.last(self._reach, earlier)))

    def _add_to_block(
        self,
        block: CalendarBlock,
        begun: Tally | None,
        piece: "_GroupValues",
        earlier: EarlierFrames,
    ) -> Tally | None:
        """Return the block's tally if it goes on in the next shard, or else cache its summary."""
        assert self._measures is not None
        tally = begun or Tally(self._measures, block, piece.channels)
        start = max(block.frames[0] - piece.first, 0)
        tally.add(piece.values[start : block.frames[-1] + 1 - piece.first], earlier)
        if not tally.is_complete:
            return tally
        key = [[self._measures.key(piece.channels), block.content_hash(self._hashes)]]
        may_grow = block.frames[-1] == len(self._hashes) - 1
        self._cache.put(TOPIC, key, tally.encode(may_grow=may_grow))
        return None


class _GroupValues(NamedTuple):
    """A shard's values for one group of channels."""

    first: int  # Its first frame.
    values: Values
    channels: range

    @property
    def stop(self) -> int:
        return self.first + len(self.values)

    def before(self, frame: int, count: int, earlier: EarlierFrames | None = None) -> EarlierFrames:
        """Up to `count` frames before one: its own, and then those of the shards before it."""
        values = self.values[max(frame - count - self.first, 0) : frame - self.first]
        if earlier and not len(values):
            return earlier
        if earlier and len(values) < count:
            values = np.concatenate([earlier.values[len(values) - count :], values])
        return EarlierFrames(np.arange(frame - len(values), frame), values)

    def last(self, count: int, earlier: EarlierFrames | None) -> EarlierFrames:
        """The frames for the next shard, as a copy, because a thread uses its memory again."""
        frames, values = self.before(self.stop, count, earlier)
        return EarlierFrames(frames, values.copy())
