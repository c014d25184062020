"""Checking that files which give the same times agree."""

import numpy as np

from wx_assets.pipeline.assembly.series import Overlap
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.revisions import DECODING
from wx_assets.pipeline.execution.workers import Workload
from wx_assets.pipeline.inventory.source_slice import READ_BYTES
from wx_assets.sources.model.spatial_subset import Fields
from wx_catalog.errors import WxError


def check_overlaps(context: BuildContext, overlaps: list[Overlap]) -> int:
    """Returns the bytes read. Each pair is compared once."""
    fresh = [each for each in overlaps if context.cache.get("overlaps", _key(each)) is None]
    memory = max(
        (6 * max(READ_BYTES, o.kept.field_bytes, o.kept.chunk_bytes) for o in fresh), default=0
    )
    faults, read = [], 0
    for overlap, fault in context.workers.run(
        _compare, fresh, Workload("Comparing overlaps", memory)
    ):
        read += 2 * len(overlap.channels) * len(overlap.kept.times) * overlap.kept.field_bytes
        if fault:
            faults.append(fault)
        else:
            context.cache.put("overlaps", _key(overlap), b"agree")
    if faults:
        raise WxError("\n".join(sorted(faults)[:5]))
    return read


def difference(one: Fields, other: Fields, precisions: float) -> float:
    """The largest, unless packing explains it: then 0. NaN where only one has a value."""
    with np.errstate(invalid="ignore"):
        apart = np.abs(one - other)
        slack = precisions and 0.51 * precisions + 2 * np.spacing(np.abs(one))
    differs = ~((one == other) | (np.isnan(one) & np.isnan(other)) | (apart <= slack))
    return float(apart[differs].max(initial=0))


def _key(overlap: Overlap) -> list[object]:
    pair = overlap.kept, overlap.other
    return [DECODING, *([s.key, [*map(s.names.channels.index, overlap.channels)]] for s in pair)]


def _compare(overlap: Overlap) -> str | None:
    kept, other, _ = overlap
    precisions = kept.piece.precision + other.piece.precision
    for name in overlap.channels:
        for steps in kept.batches(slice(0, len(kept.times)), 1):
            both = []
            for source_slice in (kept, other):
                with source_slice.file.opened() as source:
                    both.append(
                        source_slice.fields(
                            source, steps, [source_slice.names.channels.index(name)]
                        )
                    )
            for at, pair in enumerate(zip(*both, strict=True), steps.start):
                if apart := difference(pair[0], pair[1], precisions):
                    return _message(overlap, name, at, apart)
    return None


def _message(overlap: Overlap, name: str, at: int, apart: float) -> str:
    labels = dict.fromkeys(each.file.label for each in (overlap.kept, overlap.other))
    how = (
        "one copy lacks points that the other has"
        if np.isnan(apart)
        else f"the copies differ by up to {apart:.3g}"
    )
    cure = "Remove one of them, or set `preliminary: true` on the source that should give way."
    return (
        f"{' and '.join(labels)}: {name!r} at {overlap.kept.times.iso(at)} is given twice, and "
        f"{how}. {cure * (len(labels) > 1)} For forecasts, set `lead_hours` on the source, and for "
        "an ensemble, `member`."
    ).replace("  ", " ")
