"""`Route`: the way that a stream's batches take from its stores to the training loop."""

from collections.abc import Mapping
from typing import Protocol

from wx_catalog.artifacts.store import Store
from wx_catalog.grids.subset import GridSubset
from wx_training.stream.cursor import Batches
from wx_training.stream.loading.arrays import BatchForm, Feed
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.delivery import choose_placement, choose_reader
from wx_training.stream.loading.loader import Loader
from wx_training.stream.loading.prefetch import PrefetchLimits
from wx_training.stream.paired import PairedDataset
from wx_training.stream.reading.access import choose_access, choose_caching
from wx_training.stream.reading.reader import KernelReader
from wx_training.stream.sampling.draws import Draw, Draws
from wx_training.stream.sampling.settings import BatchSettings, DeliverySettings
from wx_training.stream.sampling.windows import Windows
from wx_training.stream.scaling import Scaling


class BatchLoader(Protocol):
    """Makes a stream's batches: a `Loader`, or a `DeviceCache`."""

    def start(self, draws: Draws, first_step: int) -> Batches:
        """Begin to give the batches of these draws, from a step on."""

    def close(self) -> None:
        """Free the memory that is kept from batch to batch."""


class Route:
    """Chooses where batches go and how they are read. It starts no thread and reads nothing.

    Attributes:
        placement: Where they go.
        reader_name: The `reader` in use.
        loader: Makes them.
    """

    def __init__(
        self,
        store: Store,
        subset: GridSubset,
        scaling: Scaling,
        paired: Mapping[str, PairedDataset],
        settings: BatchSettings,
        delivery: DeliverySettings,
        windows: Windows,
    ) -> None:
        self._settings = settings
        self._changes = scaling.tendency.changes if scaling.tendency else None
        self.placement = choose_placement(delivery)
        asked = "staged" if delivery.cache else delivery.reader
        self.reader_name = choose_reader(asked, self.placement.platform)

        frames = windows.used_frames()
        channel_count = len({*settings.channels, *settings.target_channels})
        reads = len(frames) if delivery.cache else len(windows) * settings.window_length
        self._limits = PrefetchLimits.choose(delivery, self.reader_name)
        reader = _kernel_reader(store, len(frames), channel_count, reads, delivery)
        self._own = Feed(0, reader, scaling.normalizer, subset, settings.crop)
        self._paired = {
            name: _paired_feed(number, other, len(frames), reads, delivery)
            for number, (name, other) in enumerate(paired.items(), start=1)
        }

        form = BatchForm(settings, self._own, self._paired, self._changes, self.placement)
        self.loader: BatchLoader
        if delivery.cache:
            from wx_training.stream.loading.device_cache import DeviceCache

            self.loader = DeviceCache(form, self._limits, frames, self.placement.sharding.mesh)
        else:
            self.loader = self._new_loader(form, spare_buffers=self._limits.batches_ahead + 3)

    def read_alone(self, draw: Draw) -> Batch:
        """Read a batch of one window, whole and on this host."""
        settings = self._settings.model_copy(update={"batch_size": 1})
        placement = self.placement.unsharded()
        form = BatchForm(settings, self._own, self._paired, self._changes, placement)
        return self._new_loader(form, spare_buffers=0).read_one(draw)

    def unmap_shards(self) -> None:
        """Let go of the shards that reading has mapped into memory."""
        for feed in (self._own, *self._paired.values()):
            feed.reader.map_afresh()

    def _new_loader(self, form: BatchForm, spare_buffers: int) -> Loader:
        if self.reader_name == "fused":
            return Loader(form, self._limits, spare_buffers)
        from wx_training.stream.loading.staging import StagingLoader

        return StagingLoader(form, self._limits, spare_buffers, self.reader_name)


def _kernel_reader(
    store: Store, frames: int, channels: int, reads: int, delivery: DeliverySettings
) -> KernelReader:
    """Return the reader for a pass that makes `reads` reads of this many frames and channels."""
    access = choose_access(store, frames, channels, delivery.direct_io)
    caching = choose_caching(store, frames, channels, reads, delivery.direct_io)
    return KernelReader(store, delivery.verify, access, caching)


def _paired_feed(
    number: int, other: PairedDataset, frame_count: int, reads: int, delivery: DeliverySettings
) -> Feed:
    store = other.store
    reader = _kernel_reader(store, frame_count, len(store.channels), reads, delivery)
    whole_grid = GridSubset.of(store.grid, None, None)
    return Feed(number, reader, other.normalizer, whole_grid, frame_numbers=other.frames)
