"""Finding fields that are in other units than their neighbours in time, or are upside down.

Fields are compared by what the table records: their mean, their standard deviation, and their
pattern of 4x4 block means. An *edge* is the step from one field to the next: edge `n` lies between
the fields `n` and `n + 1`. Each check first finds the edges at which something is wrong, and then
pairs an edge that leads out of the normal with the edge that leads back.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.audit.channel_history import ChannelHistory
from wx_assets.pipeline.audit.habits import Habits
from wx_assets.pipeline.table.patterns import PARTS
from wx_catalog.artifacts.table import BLOCKS
from wx_catalog.times import TimeAxis

_MIN_EDGES = 6  # With fewer, there is no telling what a usual change is.
_JUMP_FACTOR = 8  # A jump is at least so many times the upper quartile of a channel's changes.
# The evidence for a flip is the log of how much nearer a field is to its neighbour once it is
# turned upside down. These are the limits for one neighbour, and for the sum over both. Eight years
# of ERA5 over Europe reach 0.13 and -0.3.
_FLIP_EVIDENCE = 0.9
_FLIP_EVIDENCE_OF_BOTH = 0.8
# A brief flip stands out only in a channel whose other edges have evidence well below zero: these
# are the limits for their upper quartile. In a small region, a passing front turns a field over.
_STEADY_EVIDENCE = -0.5
_STEADY_EVIDENCE_OF_SMALL_REGION = -1.2
_MIN_DEGREES = 4  # From north to south. In less, only a flip that lasts is told from weather.
_BRIEF_STEPS = 28  # Two flips so far apart still belong together, and a storm may last so long.
_CONTEXT_STEPS = 120  # So many steps on each side tell whether a flip lasts.

EdgeMask = NDArray[np.bool_]


class Span(NamedTuple):
    """Consecutive fields, with both ends included."""

    first: int
    last: int

    @property
    def length(self) -> int:
        """The number of fields."""
        return self.last + 1 - self.first


class _Patterns:
    """The coarse patterns of some fields of one channel, in the channel's units."""

    def __init__(self, history: ChannelHistory, frames: NDArray[np.intp]) -> None:
        self.count = len(frames)
        self.mean = history.mean[frames]
        self.std = history.std[frames]
        self.scale = np.where(self.std > 0, self.std, 1)  # The deviation, safe to divide by.
        self.resolution = self.std / PARTS  # The table rounds a pattern to multiples of this.
        rounded = history.pattern[frames].reshape(self.count, -1)
        # (field, block): each block's mean less the field's.
        self.anomaly = rounded * self.resolution.astype(np.float32)[:, None]
        # (field, row of blocks, column of blocks): the same, upside down.
        self.flipped = self.anomaly.reshape(-1, BLOCKS, BLOCKS)[:, ::-1]
        # For each edge, how much the pattern changes.
        self.change = _root_mean_square(np.diff(self.anomaly, axis=0))

    def block_differences(self, one: int, other: int) -> NDArray[np.float64]:
        """How far each block of two fields is apart, in deviations of the calmer field."""
        apart = self.anomaly[one] - self.anomaly[other] + (self.mean[one] - self.mean[other])
        return apart / min(self.scale[one], self.scale[other])

    def distance(self, one: int, other: int) -> float:
        """How far two fields are apart in their blocks and their deviations, in the same unit."""
        spread = (self.std[one] - self.std[other]) / min(self.scale[one], self.scale[other])
        return float(np.sqrt(np.mean(self.block_differences(one, other) ** 2) + spread**2))

    def stays_flipped(self, edge: int, steps: int) -> bool:
        """Whether the mean of `steps` fields after an edge is that before it, upside down."""
        before = self.anomaly[max(edge + 1 - steps, 0) : edge + 1].mean(0)
        after = slice(edge + 1, edge + 1 + steps)
        distance_flipped = np.linalg.norm(self.flipped[after].mean(0).ravel() - before)
        distance_upright = np.linalg.norm(self.anomaly[after].mean(0) - before)
        return bool(distance_flipped < distance_upright / 2)


def find_jumps(
    history: ChannelHistory,
    usable: NDArray[np.bool_],
    habits: Habits,
    times: TimeAxis,
    *,
    can_flip: bool,
) -> Iterator[tuple[str, Span]]:
    """Yield each faulty span among the `usable` frames, after a description of its fault.

    `can_flip` says whether to look for fields that are upside down.
    """
    frames = np.flatnonzero(usable)
    # The edges whose two fields are one time step apart.
    adjacent = (np.diff(frames) == 1) & times.joined[frames[:-1]]
    if adjacent.sum() < _MIN_EDGES:
        return

    def in_store(span: Span) -> Span:
        return Span(int(frames[span.first]), int(frames[span.last]))

    patterns = _Patterns(history, frames)
    jump_edges = _jump_edges(patterns, adjacent)
    for span in _spans_in_other_units(patterns, jump_edges):
        if not _is_weather(history, frames, span, habits):
            yield "jumps away from the steps around it, as if in other units", in_store(span)
    if not can_flip:
        return
    adjacent[jump_edges] = False
    for span in _spans_upside_down(patterns, adjacent, habits):
        yield "looks upside down", in_store(span)


def _jump_edges(patterns: _Patterns, adjacent: EdgeMask) -> list[int]:
    """Find the edges whose change is far beyond the usual, over most of the grid.

    Changes count in the fields' own deviations, which are alike in any units.
    """
    absolute = np.sqrt(
        patterns.change**2 + np.diff(patterns.mean) ** 2 + np.diff(patterns.std) ** 2
    )
    relative = absolute / np.minimum(patterns.scale[:-1], patterns.scale[1:])
    changing = adjacent & (absolute > 0)
    if not changing.any():
        return []
    limit = _outlier_limit(relative[changing])
    median, upper_quartile, upper_decile = np.quantile(relative[changing], [0.5, 0.75, 0.9])
    # Across a gap the season may have changed.
    limit_across_gap = max(limit, 4 * _JUMP_FACTOR * upper_quartile, 6)
    is_jump = relative > np.where(adjacent, max(limit, 1), limit_across_gap)
    # Showers start from next to nothing, so their size must stand out too.
    if upper_decile > 3 * median:
        is_jump &= absolute > _outlier_limit(absolute[changing])

    def moves_most_blocks(edge: int) -> bool:
        """A storm moves only a part of the grid."""
        return bool(np.median(np.abs(patterns.block_differences(edge, edge + 1))) > limit / 4)

    def outruns_weather(edge: int) -> bool:
        """Over a small region, the mean drifts by many deviations during a gap."""
        before = patterns.mean[max(edge + 1 - _CONTEXT_STEPS, 0) : edge + 1]
        after = patterns.mean[edge + 1 : edge + 1 + _CONTEXT_STEPS]
        spreads = [side.std() for side in (before, after) if len(side) > _MIN_EDGES]
        size = max(abs(before[-1]), abs(after[0]))
        least = max(_JUMP_FACTOR * min(spreads, default=0), size / 20)
        return bool(abs(after[0] - before[-1]) > least)

    edges = [edge for edge in np.flatnonzero(is_jump).tolist() if moves_most_blocks(edge)]
    return [edge for edge in edges if adjacent[edge] or outruns_weather(edge)]


def _outlier_limit(changes: NDArray[np.float64]) -> float:
    """Tukey's far fence on a log scale, which leaves room for a heavy tail."""
    lower, upper = np.quantile(changes, [0.25, 0.75], method="lower")
    return upper * max(_JUMP_FACTOR, (upper / lower) ** 3)


def _spans_in_other_units(patterns: _Patterns, jump_edges: list[int]) -> Iterator[Span]:
    def comes_back(out: int, back: int) -> bool:
        smaller_jump = min(patterns.distance(out, out + 1), patterns.distance(back, back + 1))
        return patterns.distance(out, back + 1) < smaller_jump / 2

    excursions, unpaired = _pair_edges(jump_edges, comes_back)
    yield from excursions
    # A jump that never comes back divides the record. The longest stretch is taken to be right.
    limits = [-1, *unpaired, patterns.count - 1]
    stretches = [Span(before + 1, last) for before, last in pairwise(limits)]
    longest = max(stretches, key=lambda span: span.length)
    yield from (span for span in stretches if span != longest)


def _is_weather(
    history: ChannelHistory, frames: NDArray[np.intp], span: Span, habits: Habits
) -> bool:
    """Whether a span is a storm, a dawn or a dry spell of a channel that has a floor."""
    inside = frames[span.first : span.last + 1]
    outside = np.setdiff1d(frames, inside, assume_unique=True)
    floor = habits.floor
    if floor is None:
        return False
    peaks_inside = history.max[inside] - floor
    peaks_outside = history.max[outside] - floor
    is_below_floor = np.median(history.min[inside]) < floor - 0.05 * np.median(peaks_outside)
    is_far_weaker = peaks_inside.max() < np.median(peaks_outside) / 50
    is_far_stronger = np.median(peaks_inside) > 4 * np.quantile(peaks_outside, 0.9)
    is_lasting = span.length > _BRIEF_STEPS
    if is_far_stronger and not is_lasting and habits.is_mostly_at_floor and habits.ceiling is None:
        # Other units keep the shape of a field. A storm wets the points that were dry.
        return bool(np.median(history.min[inside] - floor) > 0.01 * np.median(peaks_inside))
    return not (is_below_floor or is_far_stronger or (is_far_weaker and is_lasting))


def _spans_upside_down(patterns: _Patterns, adjacent: EdgeMask, habits: Habits) -> Iterator[Span]:
    if not adjacent.any():
        return

    def flips_back(out: int, back: int) -> bool:
        steps = min(back - out, _CONTEXT_STEPS)
        if steps <= _BRIEF_STEPS:
            return True
        return patterns.stays_flipped(out, steps) or patterns.stays_flipped(back, steps)

    def lasts(edge: int) -> bool:
        has_context = _CONTEXT_STEPS <= edge < patterns.count - _CONTEXT_STEPS
        contexts = (_CONTEXT_STEPS, 3 * _CONTEXT_STEPS)
        return has_context and all(patterns.stays_flipped(edge, steps) for steps in contexts)

    edges = _flip_edges(patterns, adjacent)
    if edges and not _is_steady(patterns, np.setdiff1d(np.flatnonzero(adjacent), edges), habits):
        edges = [edge for edge in edges if lasts(edge)]
    excursions, unpaired = _pair_edges(edges, flips_back)
    yield from excursions
    for edge in unpaired:
        if patterns.stays_flipped(edge, _CONTEXT_STEPS):  # The longer side is taken to be right.
            before = Span(0, edge)
            after = Span(edge + 1, patterns.count - 1)
            yield min(before, after, key=lambda span: span.length)
        else:  # One of the edge's two fields is wrong, and there is no telling which.
            yield Span(edge, edge + 1)


def _is_steady(patterns: _Patterns, edges: NDArray[np.intp], habits: Habits) -> bool:
    """Whether fields clearly fit their neighbours best as they are, at most of these edges."""
    if habits.degrees < _MIN_DEGREES:
        return False
    limit = _STEADY_EVIDENCE_OF_SMALL_REGION if habits.is_in_small_region else _STEADY_EVIDENCE
    evidence = _flip_evidence(patterns, edges)[edges]
    return bool(len(edges) and np.quantile(evidence, 0.75) < limit)


def _flip_edges(patterns: _Patterns, adjacent: EdgeMask) -> list[int]:
    """Find the edges at which a field fits its neighbour much better upside down."""
    change = patterns.change
    is_large = adjacent & (change > 2 * np.median(change[adjacent]))
    evidence = _flip_evidence(patterns, np.flatnonzero(adjacent & _with_neighbours(is_large)))
    is_flip = is_large & (evidence > _FLIP_EVIDENCE)

    # A single flipped field has two edges, whose evidence adds up.
    supporting = np.where(is_large & (evidence > 0), evidence, -np.inf)
    before_single = np.flatnonzero(supporting[:-1] + supporting[1:] > _FLIP_EVIDENCE_OF_BOTH)
    is_flip[before_single] = True
    is_flip[before_single + 1] = True

    # Its other edge may be fainter still.
    for edge in np.flatnonzero(is_flip).tolist():
        beside = [other for other in (edge - 1, edge + 1) if 0 <= other < len(change)]
        if beside and not is_flip[beside].any() and evidence[beside].max() > 0:
            is_flip[beside[evidence[beside].argmax()]] = True
    return np.flatnonzero(is_flip).tolist()


def _flip_evidence(patterns: _Patterns, edges: NDArray[np.intp]) -> NDArray[np.float64]:
    """The evidence for a flip at each of these edges, and minus infinity at all others."""
    before = patterns.anomaly[edges].reshape(-1, BLOCKS, BLOCKS)
    change_if_flipped = _root_mean_square(patterns.flipped[edges + 1] - before)
    rounding = patterns.resolution[edges]
    evidence = np.full(len(patterns.change), -np.inf)
    evidence[edges] = np.log((patterns.change[edges] + rounding) / (change_if_flipped + rounding))
    return evidence


def _pair_edges(
    edges: list[int], belong_together: Callable[[int, int], bool]
) -> tuple[list[Span], list[int]]:
    """Pair neighbouring edges, nearest first. Returns the spans inside pairs, and the other edges.

    Once a pair is taken, the edges around it become neighbours, so spans may be nested.
    """

    def steps_apart(pair: tuple[int, int]) -> int:
        out, back = pair
        return back - out

    spans = []
    while True:
        paired: set[int] = set()
        for out, back in sorted(pairwise(edges), key=steps_apart):
            if paired.isdisjoint((out, back)) and belong_together(out, back):
                spans.append(Span(out + 1, back))
                paired.update((out, back))
        if not paired:
            return spans, edges
        edges = [edge for edge in edges if edge not in paired]


def _root_mean_square(blocks: NDArray[np.float32]) -> NDArray[np.float64]:
    """Over the blocks of each pattern in (pattern, ...)."""
    flat = blocks.reshape(len(blocks), BLOCKS**2)
    return np.sqrt(np.einsum("ij,ij->i", flat, flat) / BLOCKS**2).astype(np.float64)


def _with_neighbours(mask: EdgeMask) -> EdgeMask:
    return mask | np.append(mask[1:], False) | np.insert(mask[:-1], 0, False)
