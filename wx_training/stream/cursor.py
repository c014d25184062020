"""`Cursor`: where a stream is, with the threads that read ahead from there.

A window is one sample: a few consecutive times. A pass is an epoch, which draws each window once.
"""

from dataclasses import replace
from typing import Protocol

from wx_training.stream.loading.batch import Batch
from wx_training.stream.sampling.order import WindowOrder
from wx_training.stream.state import StreamPosition


class Batches(Protocol):
    """Gives the batches from some step on: a `Prefetcher`, or `CachedBatches`."""

    def can_give(self, step: int) -> bool:
        """Whether `next_batch` would give this step's batch."""

    def next_batch(self, step: int) -> Batch:
        """The batch of a step that it `can_give`, or StopIteration."""

    def close(self) -> None:
        """Stop any threads."""


class Cursor:
    """A stream's position.

    A stream jumps by replacing its cursor in one assignment, so Ctrl-C cannot leave it half moved.

    Attributes:
        start: Where it began.
        order: The order of windows from there on.
        step: The first batch not yet handed out.
        batches: The threads that read ahead, if any. Only `step` tells where the stream is.
    """

    def __init__(self, whole_order: WindowOrder, start: StreamPosition) -> None:
        passes = whole_order.passes
        if passes is not None:
            passes += start.extra_passes
        self.start = start
        self.order = replace(whole_order, first_pass=start.first_pass, passes=passes)
        self.step = start.step
        self.batches: Batches | None = None

    @property
    def samples_seen(self) -> int:
        """Windows handed out, also before `start`."""
        return self.start.samples_before + self.order.samples_before(self.step)

    @property
    def has_run_out(self) -> bool:
        """Whether the last batch of the last pass has been handed out."""
        return self.order.steps is not None and self.step >= self.order.steps

    def set_next_batch(self, step: int) -> None:
        """Make `step` the first batch not yet handed out."""
        self.step = step

    def further_pass(self) -> StreamPosition:
        """The start of one more pass, for a cursor that has run out."""
        return StreamPosition(
            first_pass=self.order.next_pass(self.step),
            samples_before=self.samples_seen,
            extra_passes=self.start.extra_passes + 1,
        )

    def stop_reading(self) -> None:
        """Stop the threads, if there are any."""
        if self.batches is not None:
            self.batches.close()
            self.batches = None
