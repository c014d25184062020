"""Stretches of a file's bytes: where an array's values lie, and which requests fetch them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wx_assets.sources.remote.block_hashes import BLOCK_BYTES

Span = tuple[int, int]  # A start, and the end before which it stops.

_MOST_WASTE = 0.05  # Gaps are fetched too, to save requests, up to this share of the wanted bytes.
_LONGEST_GAP = 64 << 10
_PARALLEL_REQUESTS = 16
_MOST_BLOCKS_IN_REQUEST = 8


def merged(spans: Iterable[Span]) -> list[Span]:
    """The same bytes as the fewest spans, ascending."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(result[-1][1], end)
        elif start < end:
            result.append((start, end))
    return result


def total_bytes(spans: Iterable[Span]) -> int:
    """The sum of their lengths."""
    return sum(end - start for start, end in spans)


def leading(spans: Iterable[Span], most_bytes: int) -> list[Span]:
    """The first spans, until they hold `most_bytes` or more."""
    taken = []
    for start, end in spans:
        if most_bytes <= 0:
            break
        taken.append((start, end))
        most_bytes -= end - start
    return taken


def as_requests(spans: list[Span]) -> list[Span]:
    """Merged spans, joined across the smallest gaps and cut so that some can be sent at once.

    A span is cut only after whole blocks.
    """
    wanted = total_bytes(spans)
    allowance = _MOST_WASTE * wanted
    gaps = [(end, start) for (_, end), (start, _) in pairwise(spans)]
    bridged = []
    for start, end in sorted(gaps, key=lambda gap: gap[1] - gap[0]):
        allowance -= end - start
        if allowance < 0 or end - start > _LONGEST_GAP:
            break
        bridged.append((start, end))
    blocks = wanted // (_PARALLEL_REQUESTS * BLOCK_BYTES)
    longest = BLOCK_BYTES * min(max(blocks, 1), _MOST_BLOCKS_IN_REQUEST)
    requests = []
    for start, end in merged(spans + bridged):
        requests += [(first, min(first + longest, end)) for first in range(start, end, longest)]
    return requests


class PlainLayout(NamedTuple):
    """An array whose values lie in a file as they are, with no chunks."""

    offset: int  # Of its first value.
    shape: Sequence[int]
    strides: Sequence[int]  # In bytes.
    item_bytes: int

    def spans(self, index: Sequence[slice]) -> tuple[list[Span], int]:
        """The spans that hold `array[index]`, and along how many of its first axes they lie.

        Each holds the rest of the axes: neighbouring rows of a map, with all that is between them.
        """
        ranges = [range(length)[part] for length, part in zip(self.shape, index, strict=True)]
        if not all(ranges):
            return [], 0
        outer = len(ranges)
        length = whole_length = self.item_bytes
        while outer:
            wanted, stride = ranges[outer - 1], self.strides[outer - 1]
            is_in_map = outer > len(ranges) - 2 and stride == whole_length
            is_unbroken = is_in_map or stride == length
            if len(wanted) > 1 and not (is_unbroken and wanted.step == 1):
                break
            length += (len(wanted) - 1) * stride
            whole_length = stride * self.shape[outer - 1]
            outer -= 1
        starts = np.array(self.offset)
        for axis, (wanted, stride) in enumerate(zip(ranges, self.strides, strict=True)):
            positions = np.array(wanted) if axis < outer else np.array(wanted.start)
            starts = np.add.outer(starts, positions * stride)
        return [(start, start + length) for start in np.ravel(starts).tolist()], outer
