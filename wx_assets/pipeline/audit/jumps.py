"""Fields that leap away from their neighbours in time, judged by their patterns in the table."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.audit.channel_history import ChannelHistory, Span
from wx_assets.pipeline.table.patterns import PARTS
from wx_catalog.artifacts.table import BLOCKS
from wx_catalog.times import TimeAxis

_LEAST_PAIRS = 6
_JUMP = 8  # Times the upper quartile of a channel's changes, at least.
# The log of how much nearer a field is to its neighbour once turned over: for one neighbour, and
# summed over both. Eight years of ERA5 over Europe reach 0.13 and -0.3.
_TURNED, _TURNED_BOTH = 0.9, 0.8
_BRIEF = 28  # Steps between two turns that are taken to belong together.
_CONTEXT = 120  # Steps on each side that tell whether a turn lasts.

Places = NDArray[np.intp]


class _Fields:
    """Edge `n` lies between the fields `n` and `n + 1`."""

    def __init__(self, series: ChannelHistory, frames: Places) -> None:
        self.mean, self.std = series.mean[frames], series.std[frames]
        patterns = series.pattern[frames].reshape(len(frames), -1)
        self.anomaly = patterns * (self.std / PARTS).astype(np.float32)[:, None]
        self.turned = self.anomaly.reshape(-1, BLOCKS, BLOCKS)[:, ::-1]
        self.scale = np.where(self.std > 0, self.std, 1)

    def blocks(self, one: int, other: int) -> NDArray[np.float64]:
        """Each block's difference, in deviations of the calmer field."""
        apart = self.anomaly[one] - self.anomaly[other] + (self.mean[one] - self.mean[other])
        return apart / min(self.scale[one], self.scale[other])

    def distance(self, one: int, other: int) -> float:
        spread = (self.std[one] - self.std[other]) / min(self.scale[one], self.scale[other])
        return float(np.sqrt(np.mean(self.blocks(one, other) ** 2) + spread**2))


def jumps(
    series: ChannelHistory, usable: NDArray[np.bool_], times: TimeAxis
) -> Iterator[tuple[str, Span]]:
    frames = np.flatnonzero(usable)
    near = (np.diff(frames) == 1) & times.joined[frames[:-1]]
    if near.sum() < _LEAST_PAIRS:
        return
    fields = _Fields(series, frames)
    change = _length(np.diff(fields.anomaly, axis=0))
    leaps = _leaps(fields, change, near)
    near[leaps] = False
    found = {
        "jumps away from the steps around it, as if in other units": _between_leaps(fields, leaps),
        "looks upside down": _upside_down(fields, change, near),
    }
    for what, runs in found.items():
        yield from ((what, (int(frames[first]), int(frames[last]))) for first, last in runs)


def _length(blocks: NDArray[np.float32]) -> NDArray[np.float64]:
    flat = blocks.reshape(len(blocks), BLOCKS**2)
    return np.sqrt(np.einsum("ij,ij->i", flat, flat) / BLOCKS**2).astype(np.float64)


def _leaps(fields: _Fields, change: NDArray[np.float64], near: NDArray[np.bool_]) -> list[int]:
    """Edges far beyond the usual change, over most of the grid. A storm moves only a part.

    Changes count in the fields' own deviations, which are alike in any units.
    """
    absolute = np.sqrt(change**2 + np.diff(fields.mean) ** 2 + np.diff(fields.std) ** 2)
    relative = absolute / np.minimum(fields.scale[:-1], fields.scale[1:])
    if not (moving := near & (absolute > 0)).any():
        return []
    fence, (usual, high, rare) = (
        _fence(relative[moving]),
        np.quantile(relative[moving], [0.5, 0.75, 0.9]),
    )
    # Across a gap the season may have changed.
    leaps = relative > np.where(near, max(fence, 1), max(fence, 4 * _JUMP * high, 6))
    if rare > 3 * usual:  # Showers start from next to nothing, so their size must stand out too.
        leaps &= absolute > _fence(absolute[moving])
    edges = np.flatnonzero(leaps).tolist()
    return [at for at in edges if np.median(np.abs(fields.blocks(at, at + 1))) > fence / 4]


def _fence(changes: NDArray[np.float64]) -> float:
    """Tukey's far fence on a log scale, which leaves room for a heavy tail."""
    low, high = np.quantile(changes, [0.25, 0.75], method="lower")
    return high * max(_JUMP, (high / low) ** 3)


def _between_leaps(fields: _Fields, edges: list[int]) -> Iterator[Span]:
    def returns(out: int, back: int) -> bool:
        leaps = fields.distance(out, out + 1), fields.distance(back, back + 1)
        return fields.distance(out, back + 1) < min(leaps) / 2

    runs, lone = _pair(edges, returns)
    yield from runs
    # What never returns divides the record. The longest stretch is taken to be right.
    stretches = list(zip([0, *(at + 1 for at in lone)], [*lone, len(fields.mean) - 1], strict=True))
    longest = max(stretches, key=lambda span: span[1] - span[0])
    yield from (span for span in stretches if span != longest)


def _upside_down(
    fields: _Fields, change: NDArray[np.float64], near: NDArray[np.bool_]
) -> Iterator[Span]:
    if not near.any():
        return
    rounding = fields.std / PARTS
    large = near & (change > 2 * np.median(change[near]))
    edges = np.flatnonzero(near & _widened(large))
    turned = _length(fields.turned[edges + 1] - fields.anomaly[edges].reshape(-1, BLOCKS, BLOCKS))
    evidence = np.full(len(change), -np.inf)
    evidence[edges] = np.log((change[edges] + rounding[edges]) / (turned + rounding[edges]))
    strong = large & (evidence > _TURNED)
    counted = np.where(large & (evidence > 0), evidence, -np.inf)
    alone = np.flatnonzero(counted[:-1] + counted[1:] > _TURNED_BOTH)
    strong[alone] = strong[alone + 1] = True
    for edge in np.flatnonzero(strong).tolist():  # A lone field's other edge may be fainter.
        beside = [at for at in (edge - 1, edge + 1) if 0 <= at < len(change)]
        if beside and not strong[beside].any() and evidence[beside].max() > 0:
            strong[beside[evidence[beside].argmax()]] = True

    def lasts(edge: int, reach: int = _CONTEXT) -> bool:
        before = fields.anomaly[max(edge + 1 - reach, 0) : edge + 1].mean(0)
        turned, plain = (
            np.linalg.norm(each[edge + 1 : edge + 1 + reach].mean(0).ravel() - before)
            for each in (fields.turned, fields.anomaly)
        )
        return bool(turned < plain / 2)

    def closes(out: int, back: int) -> bool:
        reach = min(back - out, _CONTEXT)
        return reach <= _BRIEF or lasts(out, reach) or lasts(back, reach)

    runs, lone = _pair(np.flatnonzero(strong).tolist(), closes)
    yield from runs
    for edge in lone:
        sides = (0, edge), (edge + 1, len(change))
        yield min(sides, key=lambda s: s[1] - s[0]) if lasts(edge) else (edge, edge + 1)


def _widened(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return mask | np.append(mask[1:], False) | np.insert(mask[:-1], 0, False)


def _pair(edges: list[int], belong: Callable[[int, int], bool]) -> tuple[list[Span], list[int]]:
    """The runs between neighbouring edges that belong together, shortest first, and the rest."""
    runs, taken = [], set[int]()
    for out, back in sorted(pairwise(edges), key=lambda pair: pair[1] - pair[0]):
        if taken.isdisjoint((out, back)) and belong(out, back):
            runs.append((out + 1, back))
            taken.update((out, back))
    rest = [edge for edge in edges if edge not in taken]
    outer, rest = _pair(rest, belong) if runs else ([], rest)
    return runs + outer, rest
