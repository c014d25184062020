"""Finding where each field of a GRIB file lies, without decoding it."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from wx_assets.sources.model.places import read_exactly

Spans = list[list[int]]  # The start and the length of each stretch of one field's bytes.

_END = b"7777"
_SEARCH_BYTES = 1 << 16


def find_fields(file: BinaryIO) -> Iterator[Spans]:
    size, at = file.seek(0, io.SEEK_END), 0
    while (start := _next_message(file, at, size)) is not None:
        head = read_exactly(file, start, 16)
        if head[7] not in (1, 2):
            raise ValueError(f"the message at byte {start} is not GRIB 1 or 2")
        length = _old_length(file, start, head) if head[7] == 1 else int.from_bytes(head[8:])
        if not 16 < length <= size - start or read_exactly(file, start + length - 4, 4) != _END:
            raise EOFError(f"the message at byte {start} is cut short")
        yield from [[[start, length]]] if head[7] == 1 else _fields(file, start, length)
        at = start + length


def read_field(file: BinaryIO, spans: Spans) -> bytes:
    """A message that holds this field alone."""
    content = b"".join(read_exactly(file, *span) for span in spans)
    if len(spans) == 1:
        return content
    return content[:8] + (len(content) + len(_END)).to_bytes(8) + content[16:] + _END


def _next_message(file: BinaryIO, at: int, size: int) -> int | None:
    """Padding or a heading may lie between messages. The end of one whose start is lost may not."""
    length = 256
    while at < size:
        file.seek(at)
        gap, mark, _ = file.read(length + 3).partition(b"GRIB")
        if _END in gap or (
            not mark and at + length >= size and gap.endswith((b"G", b"GR", b"GRI"))
        ):
            raise ValueError(f"the message near byte {at} is damaged")
        if mark:
            return at + len(gap)
        at, length = at + length, _SEARCH_BYTES
    return None


def _old_length(file: BinaryIO, start: int, head: bytes) -> int:
    """From 8 MiB, ECMWF counts in units of 120 bytes, and puts the excess in section 4."""
    length = int.from_bytes(head[4:7])
    if length < 1 << 23:
        return length
    at = start + 8
    for _ in range(1 + (head[15] >> 7) + (head[15] >> 6 & 1)):
        at += int.from_bytes(read_exactly(file, at, 3))
    excess = int.from_bytes(read_exactly(file, at, 3))
    return (length - (1 << 23)) * 120 - excess + 4 if excess < 120 else length


def _fields(file: BinaryIO, start: int, length: int) -> list[Spans]:
    """NCEP puts two winds in one message, where ecCodes would give only the first."""
    sections, fields, at = {0: [start, 16]}, [], start + 16
    while at < start + length - len(_END):
        head = read_exactly(file, at, 6)
        size, number = int.from_bytes(head[:4]), head[4]
        if size < 5 or not 1 <= number <= 7:
            raise ValueError(f"the message at byte {start} is damaged")
        if number != 6 or head[5] != 254:  # 254 stands for the last bitmap again.
            sections[number] = [at, size]
        if number == 7:
            fields.append([sections[each] for each in sorted(sections)])
        at += size
    return fields if len(fields) > 1 else [[[start, length]]]
