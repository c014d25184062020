"""`Cursor`: where a stream is, with the threads that read ahead from there.

A window is one sample: a few consecutive times. A pass is an epoch, which draws each window once.
"""

import threading
from dataclasses import replace
from itertools import count
from typing import Any

from wx_catalog.artifacts.store import Store
from wx_training.stream.loading.prefetch import Prefetcher, PrefetchLimits, TaskGroup
from wx_training.stream.sampling.order import WindowOrder
from wx_training.stream.sampling.windows import Windows
from wx_training.stream.state import StreamPosition


class Cursor:
    """A stream's position.

    A stream jumps by replacing its cursor in one assignment, so Ctrl-C cannot leave it half moved.

    Attributes:
        start: Where it began.
        order: The order of windows from there on.
        step: The first batch not yet handed out.
        prefetcher: The threads that read ahead, if any. Only `step` tells where the stream is.
    """

    def __init__(self, whole_order: WindowOrder, start: StreamPosition) -> None:
        passes = whole_order.passes
        if passes is not None:
            passes += start.extra_passes
        self.start = start
        self.order = replace(whole_order, first_pass=start.first_pass, passes=passes)
        self.step = start.step
        self.prefetcher: Prefetcher | None = None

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

    def start_reading(
        self, windows: Windows, loader: Any, limits: PrefetchLimits, store: Store
    ) -> Prefetcher:
        """Have new threads read ahead from `step`, with the tasks that a `Loader` plans."""
        self.stop_reading()
        # The threads hold nothing that leads back to `self`, so that dropping a stream stops them.
        order = replace(self.order)  # A copy, with an empty cache that no earlier thread uses.
        order_lock = threading.Lock()

        def plan(step: int) -> TaskGroup[Any]:
            with order_lock:
                chosen, unpadded = order.batch(step)
            return loader.plan(windows.frames(windows.init_frames[chosen]), unpadded)

        steps = count(self.step) if order.steps is None else range(self.step, order.steps)
        self.prefetcher = Prefetcher(plan, steps, limits, store, first_step=self.step)
        return self.prefetcher

    def stop_reading(self) -> None:
        """Stop the threads, if there are any."""
        if self.prefetcher is not None:
            self.prefetcher.close()
            self.prefetcher = None
