"""`Stream`: the iterator that a training loop takes its batches from."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.channels import ChannelChoice, channel_indices
from wx_catalog.errors import WxError
from wx_catalog.grids.subset import GridSubset
from wx_training.stream.cursor import Batches, Cursor
from wx_training.stream.derived.forcings import check_forcings
from wx_training.stream.fixed_fields import FixedFields
from wx_training.stream.loading.batch import Batch
from wx_training.stream.paired import pair_datasets
from wx_training.stream.sampling.crops import Crops
from wx_training.stream.sampling.draws import NO_ORIGINS, Draw, Draws
from wx_training.stream.sampling.order import WindowOrder
from wx_training.stream.sampling.settings import BatchSettings, DeliverySettings, check_keywords
from wx_training.stream.sampling.windows import Weights, Windows
from wx_training.stream.scaling import Scaling
from wx_training.stream.state import StreamPosition, describe_stream, restore_position, save_state
from wx_training.stream.unused import unused_keywords


class Stream(FixedFields):
    """An iterator over shuffled, normalized `Batch`es from one split of a dataset.

    A batch is made of windows. A window is `history` input frames and then `num_steps` target
    frames, and never crosses a gap, a blank step or a split. Its time is that of its last input,
    which is when the forecast starts. A pass (an epoch) has `num_windows` of them.

        with Stream(ds, "train", batch_size=32) as stream:
            batch = next(stream)
            state = stream.state_dict()  # Keep it with the model's checkpoint.

    The arguments up to `paired` decide what the batches hold. The others decide how they are
    delivered, and never change a value. A wrong argument raises a `WxError`, and one that matches
    nothing or has no effect gives a warning.

    Args:
        ds: The result of `open_dataset`.
        split: One of `ds.splits`.
        batch_size: Windows in a batch, over all devices of all hosts.
        seed: Decides the shuffle and all other random draws.
        history: Input frames in a window.
        num_steps: Target frames in a window. 0 gives none, as for an autoencoder.
        stride: Time steps of the dataset between a window's frames.
        channels: Names or indices of the input channels, in the order wanted. By default all.
            A variable's name, such as "z", stands for all its levels.
        target_channels: Those of the targets. By default the same as `channels`.
        patch_size: Drops the last rows and columns, down to a multiple of this number or pair.
        region: Degrees, as in `{"lat": (35, 70), "lon": (-20, 40)}`. `lon` runs west to east.
        samples_per_year: Keeps a random subset of each year's windows, the same in every pass.
        start_hours: Keeps the windows at these hours, UTC.
        events: Kinds or ids from `ds.events`: keeps the windows that touch one. A mapping
            multiplies the weight of those windows instead, and 0 leaves them out.
        weights: How often each window is drawn: a number for each in order of time, or a function
            from their times to such numbers.
        forcings: Any of "cos_zenith", "sin_day", "cos_day" (of local time), "sin_year",
            "cos_year", "tisr", "sin_lat", "cos_lat", "sin_lon" and "cos_lon", for `batch.forcings`.
        fill_nan: What a missing point becomes, after normalizing.
        shuffle: Whether each pass is in a new random order, or in order of time.
        drop_last: Drops what is left of a pass after its last full batch. False fills that batch
            from the next pass, or with padding after the last pass: see `Batch.mask`.
        passes: Ends the stream after so many passes. By default it is endless. See `epoch`.
        normalize: False gives physical units.
        differences: Makes each target its change from the frame before, over the standard
            deviation of such changes.
        crop: Takes a random patch of so many rows and columns from each window, across the seam of
            a global grid too. `batch.origins` says where, and `cut` cuts other fields alike.
        paired: Other datasets by name, for `batch.paired`. Each comes whole, on its own grid and
            with its own normalization. Only windows whose times all of them have are drawn.
        num_workers: Reading threads. By default they follow the cores, up to 12, and more join in
            while reads wait for the disk.
        prefetch_batches: Batches that are read ahead.
        device_prefetch: How many of those are sent to the devices ahead. By default all.
        reader: "fused", "staged", "pinned" or "gpudirect". By default chosen for the backend.
        cache: "device" keeps the split on the devices, divided among them, and gathers each batch
            there. The first batch fills it.
        direct_io: Whether to read past the page cache. By default, on a local Linux disk, for
            what is not in the cache and would not be found there again.
        backend: "cpu", "gpu" or "tpu" for JAX's arrays, or "numpy". By default JAX's own choice.
        num_devices: How many of this host's devices to use. By default all.
        sharding: A `NamedSharding` over the axes of `batch.inputs`. By default the batch axis is
            split over the devices.
        rank: With `backend="numpy"`, which of `world_size` equal parts of each batch to yield.
        world_size: With `backend="numpy"`, the number of processes that divide each batch.
        verify: When a chunk's checksum is verified: on its "first" read, "always" or "never".
        timeout: Seconds that `next` waits for a batch. None waits for ever.

    Attributes:
        channels: The names along the channel axis of `batch.inputs`.
        target_channels: The names along the channel axis of `batch.targets`.
        lat: Degrees north of the batches' grid, after `region` and `patch_size`, and before `crop`.
        lon: Degrees east, likewise.
        num_windows: How many windows the stream draws from.
        steps_per_pass: Batches in a pass.
        reader: The reader in use.
        sharding: The sharding in use, or None with `backend="numpy"`.
    """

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
        crop: int | tuple[int, int] | None = None,
        paired: Mapping[str, Dataset] | None = None,
        num_workers: int | None = None,
        prefetch_batches: int = 2,
        device_prefetch: int | None = None,
        reader: str | None = None,
        cache: str | None = None,
        direct_io: bool | None = None,
        backend: str | None = None,
        num_devices: int | None = None,
        sharding: Any = None,
        rank: int = 0,
        world_size: int = 1,
        verify: str = "first",
        timeout: float | None = 300,
    ) -> None:
        artifacts = artifacts_of(ds)
        input_names = _channel_names(ds, channels)
        target_names = _channel_names(
            ds, input_names if target_channels is None else target_channels
        )
        settings = check_keywords(
            BatchSettings,
            split=split,
            batch_size=batch_size,
            seed=seed,
            history=history,
            num_steps=num_steps,
            stride=stride,
            channels=input_names,
            target_channels=target_names,
            patch_size=patch_size,
            region=region,
            samples_per_year=samples_per_year,
            start_hours=start_hours,
            events=events,
            forcings=forcings,
            fill_nan=fill_nan,
            shuffle=shuffle,
            drop_last=drop_last,
            passes=passes,
            normalize=normalize,
            differences=differences,
            crop=crop,
        )
        delivery = check_keywords(
            DeliverySettings,
            num_workers=num_workers,
            prefetch_batches=prefetch_batches,
            device_prefetch=device_prefetch,
            reader=reader,
            cache=cache,
            direct_io=direct_io,
            backend=backend,
            num_devices=num_devices,
            sharding=sharding,
            rank=rank,
            world_size=world_size,
            verify=verify,
            timeout=timeout,
        )
        check_forcings(settings.forcings)
        self._store = store = artifacts.store
        store.artifact.check_present()
        subset = GridSubset.of(store.grid, settings.region, settings.patch_size)
        super().__init__(ds, settings, subset)

        others = pair_datasets(paired, store.times, normalize=settings.normalize)
        shared_frames = {name: other.frames >= 0 for name, other in others.items()}
        self._windows = windows = Windows(artifacts.index, settings, weights, shared_frames)
        self._crops = Crops.of(settings, subset.grid)
        self._order = WindowOrder(
            size=len(windows),
            batch_size=settings.batch_size,
            seed=settings.seed,
            shuffle=settings.shuffle,
            drop_last=settings.drop_last,
            passes=settings.passes,
            weights=windows.weights,
        )
        self._scaling = scaling = Scaling(artifacts, settings)
        self._description = describe_stream(artifacts, settings, windows, scaling, others)

        # Imported here, because Numba takes a third of a second that only streaming should pay.
        from wx_training.stream.route import Route

        self._route = Route(store, subset, scaling, others, settings, delivery, windows)
        unused = unused_keywords(settings, delivery, self._route.reader_name, store)
        for note in (*windows.notes, *unused):
            warnings.warn(note, stacklevel=2)

        self._cursor = Cursor(self._order, StreamPosition())
        self._closed = False
        self._wait_timer = _WaitTimer()

        self.channels: tuple[str, ...] = tuple(input_names)
        self.target_channels: tuple[str, ...] = tuple(target_names)
        self.lat: NDArray[np.float64] = subset.grid.lat.copy()
        self.lon: NDArray[np.float64] = subset.grid.lon.copy()
        self.num_windows: int = len(windows)
        self.steps_per_pass: int = self._order.steps_per_pass
        self.reader: str = self._route.reader_name
        self.sharding: Any = self._route.placement.sharding

    @property
    def samples_seen(self) -> int:
        """Windows handed out over all hosts, also before a resume. Padding does not count."""
        return self._cursor.samples_seen

    @property
    def window_times(self) -> NDArray[Any]:
        """The time of each window's last input, (num_windows,), in order of time."""
        return self._store.times.dates(self._windows.init_frames)

    @property
    def wait_share(self) -> float:
        """The fraction of the time, from the first batch to the latest, spent inside `next`."""
        return self._wait_timer.fraction

    def __len__(self) -> int:
        """The batches in all passes. An endless stream raises TypeError."""
        steps = self._cursor.order.steps
        if steps is None:
            raise TypeError("This stream is endless. Use `steps_per_pass`, or set `passes`.")
        return steps

    def __bool__(self) -> bool:
        """True, where Python would otherwise ask an endless stream for its length."""
        return True

    def __iter__(self) -> Self:
        if self._cursor.has_run_out:
            warnings.warn(
                "This stream has run out, so the loop gets no batch. To go through the split "
                "again, loop over `stream.epoch()`.",
                stacklevel=2,
            )
        return self

    def __next__(self) -> Batch:
        """The next batch. After an error or Ctrl-C, another call tries the same batch again."""
        started = perf_counter()
        if self._closed:
            raise WxError("This stream is closed. Open a new one, and load this one's state.")
        cursor = self._cursor
        step = cursor.step
        try:
            batches = cursor.batches
            if batches is None or not batches.can_give(step):
                batches = self._start_reading()
            batch = batches.next_batch(step)
            self._wait_timer.record(started)
            cursor.set_next_batch(step + 1)
            return batch
        except BaseException:
            cursor.set_next_batch(step)
            cursor.stop_reading()
            raise

    def epoch(self) -> Iterator[Batch]:
        """Iterate over one pass, or after a resume or a `break` over what is left of it.

            for _ in range(10):
                for batch in stream.epoch():
                    ...

        Each pass has its own shuffle. A stream that has run out gets one more pass.
        """
        if self._cursor.has_run_out:
            self._move_to(self._cursor.further_pass())
        cursor = self._cursor
        return islice(self, cursor.order.steps_left_in_pass(cursor.step))

    def window(self, time: Any) -> Batch:
        """Read the one window whose last input is at `time`, as a batch of one on this host.

        `time` is ISO text, a datetime, a datetime64 or a cftime date, in UTC unless it names a
        zone. The window may be any of the split, even one that the stream does not draw. The
        stream's position stays as it is. Its `crop` follows from the seed and the time.
        """
        init_frames = np.array([self._windows.init_frame_at(time)])
        origins = NO_ORIGINS
        if self._crops is not None:
            origins = self._crops.origins(self._store.times.seconds[init_frames])
        return self._route.read_alone(Draw(self._windows.frames(init_frames), 1, origins))

    def denormalize_targets(self, targets: Any, inputs: Any = None) -> Any:
        """Convert an array like `batch.targets`, such as a forecast, to physical units.

        With `differences`, the changes are added up from the last frame of `inputs`, which is like
        `batch.inputs`. Without `inputs`, the result is then each step's change. Works under `jit`.
        """
        return self._scaling.physical_targets(targets, inputs)

    def state_dict(self) -> dict[str, Any]:
        """The stream's position, as under 1 kB of JSON values, for `load_state_dict`.

        It names the first batch not yet handed out, whatever has been prefetched.
        """
        cursor = self._cursor
        return save_state(
            replace(cursor.start, step=cursor.step),
            next_pass=cursor.order.next_pass(cursor.step),
            samples_seen=self.samples_seen,
            description=self._description,
        )

    def load_state_dict(self, state: Mapping[str, Any], *, allow: Collection[str] = ()) -> None:
        """Carry on from a result of `state_dict`, on any number of devices or hosts.

        A state of a stream with other batches is refused, unless `allow` names what changed: any
        of "data", "batch_size" and "num_steps". The stream then starts its next pass.
        """
        allowed = [allow] if isinstance(allow, str) else allow
        self._move_to(restore_position(state, self._description, allowed))

    def close(self) -> None:
        """Stop the reading threads and free their memory. Batches that were given stay valid."""
        self._closed = True
        self._cursor.stop_reading()
        self._route.loader.close()
        self._route.unmap_shards()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_reading(self) -> Batches:
        cursor = self._cursor
        cursor.stop_reading()
        # The threads hold nothing that leads back to `self`, so that dropping a stream stops them.
        draws = Draws(self._windows, self._crops, cursor.order)
        cursor.batches = batches = self._route.loader.start(draws, cursor.step)
        return batches

    def _move_to(self, position: StreamPosition) -> None:
        self._cursor.stop_reading()
        self._route.unmap_shards()
        self._cursor = Cursor(self._order, position)


class _WaitTimer:
    """Measures how long a loop waits for batches. The first wait is start-up, and is left out."""

    def __init__(self) -> None:
        self._first_batch_at: float | None = None
        self._waited = 0.0
        self._elapsed = 0.0

    @property
    def fraction(self) -> float:
        return self._waited / self._elapsed if self._elapsed else 0.0

    def record(self, started: float) -> None:
        """Count a wait that began at `started` and has just ended."""
        now = perf_counter()
        if self._first_batch_at is None:
            self._first_batch_at = now
        else:
            self._elapsed = now - self._first_batch_at
            self._waited += now - started


def _channel_names(ds: Dataset, chosen: ChannelChoice) -> list[str]:
    return [ds.channels[index] for index in channel_indices(ds.channels, chosen)]
