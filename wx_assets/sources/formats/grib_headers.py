"""Listing a remote GRIB file by the headers of its messages, without fetching their values.

Only a message's header tells where the next one starts. So that they are not asked for one by one,
the file is walked from several places at once. That only fetches: `find_fields` then lists the file
from its start, as it does any other.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

from wx_assets.sources.formats.grib_messages import (
    PLAIN_PACKINGS,
    ByteRanges,
    message_at,
    next_message,
    read_field,
)
from wx_assets.sources.remote.remote_file import NotFetchedError, RemoteFile
from wx_assets.sources.remote.spans import Span
from wx_catalog.storage.ranges import read_exactly

_SAMPLED_MESSAGES = 4
_SMALL_MESSAGE_BYTES = 16 << 10  # Up to this, one request for each costs more than all bytes do.
_WHOLE_BYTES_AT_ONCE = 64 << 20
_MOST_WALKS = 32
# The fewest messages for a walk. Where their lengths vary, finding its first costs about one.
_MESSAGES_IF_EQUAL = 4
_MESSAGES_IF_VARIED = 48
_MARGIN_BYTES = 400  # The end of the message before, padding, and what finding a message reads.
_MESSAGE_START = re.compile(rb"GRIB...[\x01\x02]", re.DOTALL)
_START_BYTES = 8
_FIRST_SEARCH_BYTES = 512
_MOST_SEARCH_BYTES = 256 << 10
_END = b"7777"
_PACKING_SECTION = 5
_GRIB2_HEADER_BYTES = {6: 6, 7: 5}  # Of the bitmap's section, and of that of the values.


def read_outline(file: BinaryIO, byte_ranges: ByteRanges) -> bytes:
    """A field's message with zeros for its values and its bitmap, where its keys need neither."""
    sections = _header_spans(file, byte_ranges)
    if sections is None:
        return read_field(file, byte_ranges)
    parts = [read_exactly(file, start, kept).ljust(size, b"\0") for start, size, kept in sections]
    content = b"".join([*parts, _END])
    if content[7] == 2:
        return content[:8] + len(content).to_bytes(8) + content[16:]
    return content


def prefetch_headers(file: RemoteFile) -> None:
    """Fetch what listing the file will read. If its messages are small, that is all of it."""
    first = _Walk(file, position=0, stop=file.size, most_messages=_SAMPLED_MESSAGES)
    _walk_together(file, [first], share=True)
    if len(first.lengths) < _SAMPLED_MESSAGES:
        return
    rest = file.size - first.position
    length = sum(first.lengths[1:]) // (_SAMPLED_MESSAGES - 1)
    if length < _SMALL_MESSAGE_BYTES and _is_small_further_on(file):
        for start in range(0, file.size, _WHOLE_BYTES_AT_ONCE):
            file.prefetch_headers([(start, start + _WHOLE_BYTES_AT_ONCE)])
        return
    are_equal = len(set(first.lengths[1:])) == 1
    least_messages = _MESSAGES_IF_EQUAL if are_equal else _MESSAGES_IF_VARIED
    messages = rest // length
    in_walk = max(-(-messages // _MOST_WALKS), least_messages)
    edges = [*range(first.position, file.size, in_walk * length), file.size]
    walks = []
    for start, stop in pairwise(edges):
        walks.append(_Walk(file, start, stop, header_bytes=first.header_bytes, is_searching=True))
    _walk_together(file, walks, share=False)


def _is_small_further_on(file: RemoteFile) -> bool:
    """The first fields may be constant, and so far smaller than the others."""
    middle = file.size // 2
    file.prefetch_headers([(middle, middle + _SMALL_MESSAGE_BYTES)])
    file.seek(middle)
    return _MESSAGE_START.search(file.read(_SMALL_MESSAGE_BYTES) or b"") is not None


@dataclass
class _Walk:
    """Goes from message to message, as far as the bytes have arrived."""

    file: RemoteFile
    position: int
    stop: int  # It takes the messages that start before this.
    most_messages: int | None = None
    header_bytes: int = 256  # Of the last message.
    is_searching: bool = False  # Whether `position` may lie inside a message.

    def __post_init__(self) -> None:
        self.lengths: list[int] = []  # From the end of each message to that of the next.
        self._search_bytes = _FIRST_SEARCH_BYTES

    def advance(self) -> Span | None:
        """Go on until bytes are lacking, and return those to fetch. None at its end."""
        with self.file.without_waiting() as misses:
            try:
                while self.position < self.stop and len(self.lengths) != self.most_messages:
                    if self.is_searching:
                        self._search()
                    else:
                        self._pass_message()
            except NotFetchedError:
                start, end = misses[-1]
                return start, max(end, start + self.header_bytes + _MARGIN_BYTES)
        return None

    def _search(self) -> None:
        self.file.seek(self.position)
        found = _MESSAGE_START.search(self.file.read(self._search_bytes + _START_BYTES) or b"")
        if found:
            self.position += found.start()
            self.is_searching = False
        else:
            self.position += self._search_bytes
            self._search_bytes = min(2 * self._search_bytes, _MOST_SEARCH_BYTES)

    def _pass_message(self) -> None:
        file = self.file.as_binary
        try:
            start = next_message(file, self.position, self.file.size)
            if start is None:
                self.position = self.stop
                return
            length, fields = message_at(file, start, self.file.size)
            for byte_ranges in fields:
                sections = _header_spans(file, byte_ranges) or []
                for section_start, _, kept in sections:
                    read_exactly(file, section_start, kept)
                self.header_bytes = sum(kept for _, _, kept in sections)
        except (ValueError, EOFError):  # Values that look like a start, or else damage.
            self.position += 1
            self.is_searching = True
            return
        self.lengths.append(start + length - self.position)
        self.position = start + length


def _walk_together(file: RemoteFile, walks: list[_Walk], *, share: bool) -> None:
    while walks:
        needs = [(walk, walk.advance()) for walk in walks]
        walks = [walk for walk, span in needs if span]
        file.prefetch_headers([span for _, span in needs if span], share=share)


def _header_spans(file: BinaryIO, byte_ranges: ByteRanges) -> list[tuple[int, int, int]] | None:
    """Each section's start, its size, and how many of its bytes are header. None if all may be."""
    start, length = byte_ranges[0]
    head = read_exactly(file, start, 16)
    if head[7] == 1:
        return _grib1_header_spans(file, start, length, head)
    if len(byte_ranges) > 1:
        positions = [position for position, _ in byte_ranges[1:]]
    else:
        positions = [start + len(head)]
        while read_exactly(file, positions[-1] + 4, 1) != b"\x07":
            positions.append(positions[-1] + int.from_bytes(read_exactly(file, positions[-1], 4)))
    sections = [(start, len(head), len(head))]
    for position in positions:
        size = int.from_bytes(read_exactly(file, position, 4))
        (number,) = read_exactly(file, position + 4, 1)
        if number == _PACKING_SECTION:
            template = int.from_bytes(read_exactly(file, position + 9, 2))
            if template not in PLAIN_PACKINGS:
                return None
        sections.append((position, size, _GRIB2_HEADER_BYTES.get(number, size)))
    return sections


def _grib1_header_spans(
    file: BinaryIO, start: int, length: int, head: bytes
) -> list[tuple[int, int, int]] | None:
    has_grid, has_bitmap = head[15] >> 7, head[15] >> 6 & 1
    position = start + _START_BYTES
    for _ in range(1 + has_grid):
        position += int.from_bytes(read_exactly(file, position, 3))
    sections = [(start, position - start, position - start)]
    if has_bitmap:
        size = int.from_bytes(read_exactly(file, position, 3))
        sections.append((position, size, 6))
        position += size
    (flags,) = read_exactly(file, position + 3, 1)
    is_simple_packing = not flags & 0b1101_0000
    if not is_simple_packing:
        return None
    return [*sections, (position, start + length - len(_END) - position, 11)]
