"""Refusing a running total that was emptied at a time that wx.yaml does not state.

The amount for that step cannot be worked out, since what fell just before the reset is lost. A
total of rain shows a reset by any fall. One of evaporation or of a heat flux may fall in earnest,
and shows it only by collapsing in a step that is far larger than all others.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.inventory.source_slice import FieldInSource, SourceSlice
from wx_assets.sources.model.quantities import may_be_negative
from wx_catalog.errors import SettingNeededError

_NOISE = 1e-3  # As a share of the largest total, what packing by an earlier tool may explain.
_COLLAPSE = 0.5  # The share of a total that must go for it to count as emptied.
_JUMP = 4  # How many times larger than any ordinary step a collapse must be.
_MIN_ORDINARY_STEPS = 6


class _Change(NamedTuple):
    """How the total of one channel changes over one step."""

    start: FieldInSource  # The total at the start of the step.
    mean_size: float
    largest: float
    is_collapse: bool


class ResetCheck:
    """Watches the running totals of consecutive steps, such as those of one shard."""

    def __init__(self) -> None:
        self._precisions: dict[str, float] = defaultdict(float)  # The coarsest, by channel name.
        self._changes: dict[str, list[_Change]] = defaultdict(list)

    def note_precision(self, source_slice: SourceSlice, channel: int) -> None:
        """Allow for the packing of a source that gives some of the totals."""
        name = source_slice.names.channels[channel]
        self._precisions[name] = max(self._precisions[name], source_slice.precision_of(channel))

    def check(self, start: FieldInSource, before: NDArray[Any], after: NDArray[Any]) -> None:
        """Raise if the totals (lat, lon) at the start and the end of a step show a reset."""
        is_present = np.isfinite(before) & np.isfinite(after)
        if not is_present.any():
            return
        before = before[is_present]
        after = after[is_present]
        piece, channel = start.source_slice.piece, start.channel
        name = start.source_slice.names.channels[channel]
        largest_total = float(np.abs(before).max())
        noise = 2 * self._precisions[name] + _NOISE * largest_total
        falls = before - after
        sizes = np.abs(falls)
        has_shrunk = np.abs(after).mean() < _COLLAPSE * np.abs(before).mean()
        is_collapse = bool(has_shrunk and sizes.max() > noise)
        change = _Change(start, sizes.mean(), sizes.max(), is_collapse)
        self._changes[name].append(change)

        is_signed = may_be_negative([name, piece.channels[channel]])
        if is_signed or falls.max() <= noise:
            return
        looks_emptied = is_collapse or falls.max() > _COLLAPSE * largest_total
        has_no_negatives = min(before.min(), after.min()) >= -noise
        if is_signed is False or (looks_emptied and has_no_negatives):
            raise _refusal(change._replace(largest=falls.max()))

    def finish(self) -> None:
        """Raise if a total collapsed in a step that dwarfs the other steps."""
        for changes in self._changes.values():
            ordinary = [change.mean_size for change in changes if not change.is_collapse]
            if len(ordinary) < _MIN_ORDINARY_STEPS:
                continue
            for change in changes:
                if change.is_collapse and change.mean_size > _JUMP * max(ordinary):
                    raise _refusal(change)


def _refusal(change: _Change) -> SettingNeededError:
    source_slice, channel, step = change.start
    name = source_slice.names.channels[channel]
    amount = f"{change.largest:.3g} {source_slice.units_of(channel)}".strip()
    time = source_slice.times.iso(step)
    return SettingNeededError(
        f"{source_slice.file.label}: the running total {name!r} falls back by up to {amount} in "
        f"the step after {time}, so it was reset. Say when under `accumulate` in wx.yaml: `daily`, "
        "`monthly`, or as in `every 6h`. Or set `period` to one run of the model. If WRF empties "
        "buckets, add them back first, as RAINNC + BUCKET_MM * I_RAINNC. If this quantity can be "
        f"negative, set `accumulate: {{{name}: net}}`."
    )
