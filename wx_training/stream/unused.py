"""Finding the keywords of a `Stream` that other keywords, or the data, leave without effect."""

from wx_catalog.artifacts.store import Store
from wx_training.stream.sampling.settings import BatchSettings, DeliverySettings


def unused_keywords(
    settings: BatchSettings, delivery: DeliverySettings, reader_name: str, store: Store
) -> list[str]:
    """A warning for each keyword that was given a value which changes nothing."""
    notes = []
    if settings.num_steps == 0 and settings.differences:
        notes.append("`differences` has no effect, as `num_steps=0` leaves no targets.")
    if settings.num_steps == 0 and settings.target_channels != settings.channels:
        notes.append("`target_channels` has no effect, as `num_steps=0` leaves no targets.")
    if settings.window_length == 1 and settings.stride != 1:
        notes.append(
            "`stride` has no effect on windows of one frame. To take fewer windows, set "
            "`start_hours` or `samples_per_year`."
        )
    ahead = delivery.device_prefetch
    if ahead is not None and ahead > delivery.prefetch_batches:
        notes.append(
            f"`device_prefetch` is {ahead}, but only {delivery.prefetch_batches} batches are read "
            "ahead. Raise `prefetch_batches` too."
        )
    if ahead is not None and ahead < delivery.prefetch_batches and reader_name == "fused":
        notes.append(
            "`device_prefetch` has no effect, as the fused reader delivers each batch that it has "
            "read. Lower `prefetch_batches` instead."
        )
    if delivery.cache is not None:
        for keyword in ("reader", "device_prefetch"):
            if getattr(delivery, keyword) is not None:
                notes.append(f'`{keyword}` has no effect, as `cache="device"` sends no batches.')
    is_local = store.shard_folder.local_path is not None
    if delivery.verify == "never" and not (is_local and store.layout.encoder.has_fixed_size):
        notes.append("`verify` has no effect, as a compressed or remote store is always verified.")
    return notes
