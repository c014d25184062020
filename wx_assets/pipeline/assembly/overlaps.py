"""Checking that files which hold the same channel at the same valid time agree on its values."""

import numpy as np

from wx_assets.pipeline.assembly.series import Overlap
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.revisions import DECODING
from wx_assets.pipeline.execution.workers import Workload
from wx_assets.pipeline.inventory.source_slice import READ_BYTES, SourceSlice
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.spatial_subset import Fields
from wx_catalog.errors import WxError

_CACHE_TOPIC = "overlaps"
_MAX_SHOWN = 5


def check_overlaps(context: BuildContext, overlaps: list[Overlap]) -> int:
    """Compare the two copies of each overlap, raise if any differ, and return the bytes read.

    The cache remembers those that agree, so each is compared once.
    """
    cache = context.cache
    unchecked = [pair for pair in overlaps if cache.get(_CACHE_TOPIC, _cache_key(pair)) is None]
    workload = Workload("Comparing overlaps", max(map(_memory_needed, unchecked), default=0))
    disagreements = []
    bytes_read = 0
    for overlap, disagreement in context.workers.run(_first_disagreement, unchecked, workload):
        size = len(overlap.channels) * len(overlap.kept.times) * overlap.kept.field_bytes
        bytes_read += overlap.kept.counted_bytes(size) + overlap.other.counted_bytes(size)
        if disagreement:
            disagreements.append(disagreement)
        else:
            cache.put(_CACHE_TOPIC, _cache_key(overlap), b"agree")
    if disagreements:
        raise WxError("\n".join(sorted(disagreements)[:_MAX_SHOWN]))
    return bytes_read


def largest_difference(one: Fields, other: Fields, precisions: float) -> float:
    """The largest difference between two copies that packing does not explain, or 0.

    `precisions` is the sum of the two copies' packing precisions. The result is NaN if only one of
    the copies has a value at some point.
    """
    with np.errstate(invalid="ignore"):
        distance = np.abs(one - other)
        # Each copy is off by up to half its precision, and then rounded to float32.
        tolerance = 0.51 * precisions + 2 * np.spacing(np.abs(one)) if precisions else 0.0
    both_missing = np.isnan(one) & np.isnan(other)
    agrees = (one == other) | both_missing | (distance <= tolerance)
    return float(distance[~agrees].max(initial=0))


def _cache_key(overlap: Overlap) -> list[object]:
    key: list[object] = [DECODING]
    for source_slice in (overlap.kept, overlap.other):
        channels = [source_slice.channel_index(name) for name in overlap.channels]
        key.append([source_slice.key, channels])
    return key


def _memory_needed(overlap: Overlap) -> int:
    return 6 * max(READ_BYTES, overlap.kept.field_bytes, overlap.kept.chunk_bytes)


def _first_disagreement(overlap: Overlap) -> str | None:
    """A message about the first field in which the copies differ, or None."""
    if not same_grid(overlap.kept.subset.grid, overlap.other.subset.grid):
        return _message(overlap, overlap.channels[0], 0, "the copies are on different grids")
    all_steps = slice(0, len(overlap.kept.times))
    for channel in overlap.channels:
        copies = (overlap.kept, overlap.other)
        precisions = sum(copy.precision_of(copy.channel_index(channel)) for copy in copies)
        for steps in overlap.kept.batches(all_steps, 1):
            kept_fields = _read_channel(overlap.kept, steps, channel)
            other_fields = _read_channel(overlap.other, steps, channel)
            for index in range(len(kept_fields)):
                largest = largest_difference(kept_fields[index], other_fields[index], precisions)
                if largest != 0:
                    return _message(overlap, channel, steps.start + index, _finding(largest))
    return None


def _read_channel(source_slice: SourceSlice, steps: slice, channel: str) -> Fields:
    with source_slice.file.opened() as source:
        return source_slice.read_fields(source, steps, [source_slice.channel_index(channel)])


def _finding(largest: float) -> str:
    if np.isnan(largest):
        return "one copy lacks points that the other has"
    return f"the copies differ by up to {largest:.3g}"


def _message(overlap: Overlap, channel: str, step: int, finding: str) -> str:
    labels = overlap.kept.file.label
    advice = "For forecasts, set `lead_hours` on the source, and for an ensemble, `member`."
    if overlap.other.file.label != labels:
        labels += f" and {overlap.other.file.label}"
        advice = (
            "Remove one of them, or set `preliminary: true` on the source that should give way. "
            f"{advice}"
        )
    valid_time = overlap.kept.times.iso(step)
    return f"{labels}: {channel!r} at {valid_time} is given twice, and {finding}. {advice}"
