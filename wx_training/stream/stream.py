"""`Stream`: the iterator over batches, and its position."""

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.channels import ChannelChoice, channel_indices
from wx_catalog.errors import WxError, listing
from wx_catalog.grids.subset import GridSubset
from wx_training.stream import state as states
from wx_training.stream.derived.forcings import check_forcings
from wx_training.stream.derived.tendency import Tendency
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.prefetch import Pace, Prefetcher
from wx_training.stream.loading.routes import choose_placement, choose_route
from wx_training.stream.loading.threads import Job
from wx_training.stream.reading.access import choose_access
from wx_training.stream.sampling.order import WindowOrder
from wx_training.stream.sampling.settings import BatchSettings, DeliverySettings, checked
from wx_training.stream.sampling.windows import Weights, Windows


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
        differences: bool = False,
        num_workers: int | None = None,
        prefetch_batches: int = 2,
        device_prefetch: int | None = None,
        reader: str | None = None,
        direct_io: bool | None = None,
        backend: str | None = None,
        num_devices: int | None = None,
        sharding: Any = None,
        rank: int = 0,
        world_size: int = 1,
        verify: str = "first",
        timeout: float | None = 300,
    ) -> None:
        keywords = dict(locals())
        parts = artifacts_of(ds)
        keywords["channels"] = inputs = _names(ds, channels)
        keywords["target_channels"] = (
            inputs if target_channels is None else _names(ds, target_channels)
        )
        content, delivery = checked(BatchSettings, keywords), checked(DeliverySettings, keywords)
        check_forcings(content.forcings)
        crop = GridSubset.of(parts.store.grid, content.region, content.patch_size)
        self._store, self._content = parts.store, content
        self._windows = Windows(parts.index, content, weights)
        self._order = WindowOrder(
            len(self._windows),
            weights=self._windows.weights,
            **content.model_dump(include={"batch_size", "seed", "shuffle", "drop_last", "passes"}),
        )
        how = parts.stats.normalizer if content.normalize else Normalizer.identity(len(ds.channels))
        self._normalizer, self._change = how, None
        if content.differences:
            scaled = parts.stats.changes(content.stride) if content.normalize else how
            self._change = Tendency(content.stride, how, scaled)
        self._description = states.describe(parts, content, self._windows, how, self._change)
        self._placement = choose_placement(delivery)
        route = choose_route(delivery.reader, self._placement.platform)
        read = {*content.channels, *content.target_channels}
        access = choose_access(
            parts.store, self._windows.frame_count(), len(read), delivery.direct_io
        )
        self._pace = Pace.of(delivery, route, access)

        # Imported here, because Numba takes a third of a second that only streaming should pay.
        from wx_training.stream.loading.loader import Loader
        from wx_training.stream.reading.reader import KernelReader

        self._shards = shards = KernelReader(
            parts.store, how, content.fill_nan, delivery.verify, access
        )
        self._new_loader = partial(
            Loader, shards, crop=crop, change=self._change, route=route, workers=self._pace.workers
        )
        self._loader = self._new_loader(
            content, placement=self._placement, spare=self._pace.depth + 3
        )
        self._start, self._step = states.Position(), 0
        self._prefetcher: Prefetcher | None = None
        self._closed = False
        self._first_batch_at: float | None = None
        self._waited = self._elapsed = 0.0

        self.reader: str = route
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
        return self._start.samples_before + self._order.samples_before(self._step)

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
        started = perf_counter()
        if self._closed:
            raise WxError("This stream is closed. Open a new one, and load this one's state.")
        try:
            if self._prefetcher is None or self._prefetcher.is_inherited:
                self._prefetcher = self._start_reading()
            batch = self._prefetcher.take()
        except BaseException:
            self._stop_reading()
            raise
        self._count_wait(started)
        self._step += 1
        return batch

    def window(self, time: Any) -> Batch:
        """The one window whose last input is at `time`, as a batch of one on this host."""
        frames = self._windows.frames(np.array([self._windows.anchor_at(time)]))
        content = self._content.model_copy(update={"batch_size": 1})
        loader = self._new_loader(content, placement=self._placement.single(), spare=0)
        with closing(Prefetcher([partial(loader.job, frames, 1)], self._pace, self._store)) as one:
            return one.take()

    def denormalize_targets(self, targets: Any, inputs: Any = None) -> Any:
        """Physical values from an array like `batch.targets`. Works under `jit`.

        With `differences`, they are added up from the last of `inputs`; without `inputs`, the
        result is each step's change.
        """
        if tuple(targets.shape[-3:-2]) != (len(self.target_channels),):
            raise WxError(
                f"Expected [..., {len(self.target_channels)}, lat, lon] like `batch.targets`, but "
                f"the array has shape {tuple(targets.shape)}."
            )
        channels = channel_indices(self._store.channels, self.target_channels)
        if self._change is None:
            return self._normalizer.select(channels).backward(targets)
        if inputs is None:
            return self._change.select(channels).unscale(targets)
        if lacking := [name for name in self.target_channels if name not in self.channels]:
            raise WxError(f"The inputs lack {listing(lacking)} to add changes to. Leave them out.")
        places = np.array(channel_indices(self.channels, self.target_channels))
        return self._change.select(channels).add_up(targets, inputs[..., -1:, places, :, :])

    def state_dict(self) -> dict[str, Any]:
        """Where the stream is: the first batch not yet handed out, whatever was prefetched."""
        position = replace(self._start, step=self._step)
        next_pass = self._order.next_pass(self._step)
        return states.save(position, next_pass, self.samples_seen, self._description)

    def load_state_dict(self, state: Mapping[str, Any], *, allow: Collection[str] = ()) -> None:
        """Carry on from `state`. If something named in `allow` changed, start a new pass."""
        changes = [allow] if isinstance(allow, str) else allow
        position = states.restore(state, self._description, changes)
        self._stop_reading()
        self._start, self._step = position, position.step
        self._order = replace(self._order, first_pass=position.first_pass)

    def close(self) -> None:
        self._closed = True
        self._stop_reading()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_reading(self) -> Prefetcher:
        """The threads hold nothing that leads back here, so that dropping a stream stops them."""
        order, windows, loader = replace(self._order), self._windows, self._loader
        one_at_a_time = threading.Lock()
        self._shards.forget_cache()

        def plan(step: int) -> Job[Any]:
            with one_at_a_time:
                chosen, real = order.batch(step)
            return loader.job(windows.frames(windows.anchors[chosen]), real)

        steps = count(self._step) if order.steps is None else range(self._step, order.steps)
        return Prefetcher((partial(plan, step) for step in steps), self._pace, self._store)

    def _count_wait(self, started: float) -> None:
        now = perf_counter()
        if self._first_batch_at is None:
            self._first_batch_at = now
        else:
            self._waited += now - started
            self._elapsed = now - self._first_batch_at

    def _stop_reading(self) -> None:
        prefetcher, self._prefetcher = self._prefetcher, None
        if prefetcher:
            prefetcher.close()


def _names(ds: Dataset, chosen: ChannelChoice) -> list[str]:
    return [ds.channels[index] for index in channel_indices(ds.channels, chosen)]
