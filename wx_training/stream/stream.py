"""`Stream`: the iterator over batches, and its position."""

import os
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.channels import ChannelChoice, channel_indices
from wx_training.artifacts.dataset import Dataset, parts_of
from wx_training.errors import WxError
from wx_training.machine import usable_cores
from wx_training.stream import state as states
from wx_training.stream.batch import Batch
from wx_training.stream.crop import Crop
from wx_training.stream.forcings import check_forcings
from wx_training.stream.order import Order
from wx_training.stream.placement import choose_placement
from wx_training.stream.prefetch import Ticket, Workers
from wx_training.stream.settings import Content, Delivery, checked
from wx_training.stream.windows import Weights, Windows

_MOST_WORKERS = 12  # More than this fill no more of a server's memory bandwidth.


class Stream:
    """Shuffled, normalized windows of one split. docs/stream.md explains each keyword."""

    def __init__(
        self,
        ds: Dataset,
        split: str = "train",
        batch_size: int = 32,
        seed: int = 0,
        *,
        history: int = 1,
        num_steps: int = 1,
        stride: int = 1,
        channels: ChannelChoice = None,
        target_channels: ChannelChoice = None,
        patch_size: int | tuple[int, int] | None = None,
        region: Mapping[str, tuple[float, float]] | None = None,
        samples_per_year: int | None = None,
        start_hours: Sequence[int] | None = None,
        events: str | Sequence[str] | Mapping[str, float] | None = None,
        weights: Weights = None,
        forcings: Sequence[str] = (),
        fill_nan: float = 0.0,
        shuffle: bool = True,
        drop_last: bool = True,
        passes: int | None = None,
        normalize: bool = True,
        num_workers: int | None = None,
        prefetch_batches: int = 2,
        backend: str | None = None,
        num_devices: int | None = None,
        sharding: Any = None,
        rank: int = 0,
        world_size: int = 1,
        verify: str = "first",
        timeout: float | None = 300,
    ) -> None:
        keywords = dict(locals())
        parts = parts_of(ds)
        keywords["channels"] = inputs = _names(ds, channels)
        keywords["target_channels"] = (
            inputs if target_channels is None else _names(ds, target_channels)
        )
        content, delivery = checked(Content, keywords), checked(Delivery, keywords)
        check_forcings(content.forcings)
        crop = Crop.of(parts.store.grid, content.region, content.patch_size)
        self._store, self._content, self._delivery = parts.store, content, delivery
        self._windows = Windows(parts.index, content, weights)
        self._order = Order(
            len(self._windows),
            weights=self._windows.weights,
            **content.model_dump(include={"batch_size", "seed", "shuffle", "drop_last", "passes"}),
        )
        self._description = states.describe(parts, content, self._windows)
        self._placement = choose_placement(delivery)
        self._worker_count = delivery.num_workers or min(usable_cores(), _MOST_WORKERS)

        # Imported here, because Numba takes a third of a second that only streaming should pay.
        from wx_training.stream.loader import Loader
        from wx_training.stream.reader import Reader

        stats = parts.stats if content.normalize else None
        reader = Reader(parts.store, stats, content.fill_nan, delivery.verify)
        self._new_loader = partial(
            Loader, parts.store, reader, crop=crop, workers=self._worker_count
        )
        self._loader = self._new_loader(
            content, placement=self._placement, spare=delivery.prefetch_batches + 2
        )
        self._position = states.Position()
        self._workers: Workers | None = None
        self._ahead: deque[Ticket[Batch]] = deque()
        self._process = os.getpid()
        self._closed = False
        self._first_batch_at: float | None = None
        self._waited = self._elapsed = 0.0

        self.channels: tuple[str, ...] = tuple(content.channels)
        self.target_channels: tuple[str, ...] = tuple(content.target_channels)
        self.lat: NDArray[np.float64] = crop.grid.lat.copy()
        self.lon: NDArray[np.float64] = crop.grid.lon.copy()
        self.sharding: Any = self._placement.sharding
        self.num_windows: int = len(self._windows)
        self.steps_per_pass: int = self._order.steps_per_pass

    @property
    def samples_seen(self) -> int:
        """Windows handed out over all hosts, also before a resume. Padding does not count."""
        return self._position.samples_before + self._order.samples_before(self._position.step)

    @property
    def window_times(self) -> NDArray[Any]:
        """The time of each window's last input, in order of time."""
        return self._store.times.dates(self._windows.anchors)

    @property
    def wait_share(self) -> float:
        """The share of the time, from the first batch to the latest, spent inside `next`."""
        return self._waited / self._elapsed if self._elapsed else 0.0

    def __len__(self) -> int:
        if self._order.steps is None:
            raise TypeError("This stream is endless. Use `steps_per_pass`, or set `passes`.")
        return self._order.steps

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        started = time.perf_counter()
        if self._closed:
            raise WxError("This stream is closed. Open a new one, and load this one's state.")
        step = self._position.step
        try:
            self._look_ahead(step, 1 + self._delivery.prefetch_batches)
            if not self._ahead:
                raise StopIteration
            batch = self._wait_for(self._ahead.popleft())
        except BaseException:
            self._stop_reading()
            raise
        self._count_wait(started)
        self._position = replace(self._position, step=step + 1)
        return batch

    def window(self, time: Any) -> Batch:
        """The one window whose last input is at `time`, as a batch of one on this host."""
        frames = self._windows.frames(np.array([self._windows.anchor_at(time)]))
        content = self._content.model_copy(update={"batch_size": 1})
        loader = self._new_loader(content, placement=self._placement.single(), spare=0)
        workers = Workers(self._worker_count)
        try:
            return self._wait_for(workers.submit(loader.job(frames, 1)))
        finally:
            workers.stop()

    def state_dict(self) -> dict[str, Any]:
        """Where the stream is: the first batch not yet handed out, whatever was prefetched."""
        next_pass = self._order.next_pass(self._position.step)
        return states.save(self._position, next_pass, self.samples_seen, self._description)

    def load_state_dict(self, state: Mapping[str, Any], *, allow: Collection[str] = ()) -> None:
        """Carry on from `state`. If something named in `allow` changed, start a new pass."""
        changes = [allow] if isinstance(allow, str) else allow
        position = states.restore(state, self._description, changes)
        self._stop_reading()
        self._position, self._order = position, replace(self._order, first_pass=position.first_pass)

    def close(self) -> None:
        self._closed = True
        self._stop_reading()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _look_ahead(self, step: int, count: int) -> None:
        if self._process != os.getpid():  # A fork has none of its parent's threads.
            self._process, self._workers, self._ahead = os.getpid(), None, deque()
        last = self._order.steps
        end = step + count if last is None else min(step + count, last)
        for coming in range(step + len(self._ahead), end):
            self._workers = self._workers or Workers(self._worker_count)
            chosen, real = self._order.batch(coming)
            job = self._loader.job(self._windows.frames(self._windows.anchors[chosen]), real)
            self._ahead.append(self._workers.submit(job))

    def _wait_for(self, ticket: Ticket[Batch]) -> Batch:
        try:
            return ticket.future.result(self._delivery.timeout)
        except TimeoutError:
            frame = int(ticket.cursors.max())
            if self._workers:
                self._workers.stop(patience=0.1)
            place = self._store.path if frame < 0 else self._store.shard_path(frame)
            raise WxError(
                f"{place}: reading took over {self._delivery.timeout:g} s. Check the disk and the "
                "mount, or raise `timeout`. Calling `next` again retries the same batch."
            ) from None

    def _count_wait(self, started: float) -> None:
        now = time.perf_counter()
        if self._first_batch_at is None:
            self._first_batch_at = now
        else:
            self._waited += now - started
            self._elapsed = now - self._first_batch_at

    def _stop_reading(self) -> None:
        workers, self._workers = self._workers, None
        self._ahead.clear()
        if workers:
            workers.stop()


def _names(ds: Dataset, chosen: ChannelChoice) -> list[str]:
    return [ds.channels[index] for index in channel_indices(ds.channels, chosen)]
