"""Finding where each field of a GRIB file lies, without decoding it.

A file is a sequence of messages, each from "GRIB" to "7777". A message usually holds one field:
one variable on one level at one time.
"""

import io
from collections.abc import Iterator
from typing import BinaryIO

from wx_catalog.storage.ranges import read_exactly

# The `[offset, length]` of each stretch of one field's bytes. Lists, as addresses are kept in JSON.
ByteRanges = list[list[int]]

# GRIB 2's packings whose keys all come from the header: simple, complex, IEEE, JPEG, PNG and CCSDS.
PLAIN_PACKINGS = (0, 2, 3, 4, 40, 41, 42)

_START = b"GRIB"
_END = b"7777"
_HEAD_BYTES = 16  # Section 0 of GRIB 2, which ends in the message's length.
_FIRST_SEARCH_BYTES = 256  # The next message is nearly always close.
_SEARCH_BYTES = 1 << 16
_LARGE_GRIB1_FLAG = 1 << 23
_LARGE_GRIB1_UNIT = 120
_GRIB1_HEAD_BYTES = 8
_GRIB1_LEAST_BYTES = {"product": 28, "grid": 28, "bitmap": 6, "data": 11}  # Of each section.
_GRIB2_LEAST_BYTES = {1: 21, 2: 5, 3: 14, 4: 9, 5: 11, 6: 6, 7: 5}
_BITMAP_SECTION = 6
_DATA_SECTION = 7
_SAME_BITMAP_AGAIN = 254
_NO_BITMAP = 255


def find_fields(file: BinaryIO) -> Iterator[ByteRanges]:
    """Yield where each field lies, in the file's order. Raises if a message is damaged."""
    file_size = file.seek(0, io.SEEK_END)
    start = next_message(file, 0, file_size)
    while start is not None:
        length, fields = message_at(file, start, file_size)
        yield from fields
        start = next_message(file, start + length, file_size)


def message_at(file: BinaryIO, start: int, file_size: int) -> tuple[int, list[ByteRanges]]:
    """The length of the message that starts here, and its fields. Raises if it is damaged."""
    head = read_exactly(file, start, _HEAD_BYTES)
    edition = head[7]
    if edition not in (1, 2):
        raise ValueError(f"the message at byte {start} is not GRIB 1 or 2")
    length = _grib1_length(file, start, head) if edition == 1 else int.from_bytes(head[8:])
    fits = _HEAD_BYTES < length <= file_size - start
    if not fits or read_exactly(file, start + length - len(_END), len(_END)) != _END:
        raise EOFError(f"the message at byte {start} is cut short")
    if edition == 1:
        _check_grib1_sections(file, start, head, length)
        return length, [[[start, length]]]
    return length, _grib2_fields(file, start, length)


def read_field(file: BinaryIO, byte_ranges: ByteRanges) -> bytes:
    """A complete GRIB message that holds this field alone."""
    content = b"".join(read_exactly(file, offset, length) for offset, length in byte_ranges)
    if len(byte_ranges) == 1:
        return content
    new_length = len(content) + len(_END)
    return content[:8] + new_length.to_bytes(8) + content[_HEAD_BYTES:] + _END


def without_product(content: bytes) -> bytes:
    """A field's message less what it is a field of, which its values do not depend on.

    ecCodes takes longer over GRIB 2's sections 2 and 4 than over the values of a small field.
    """
    if content[7] != 2:
        return content
    view = memoryview(content)
    kept = []
    position = _HEAD_BYTES
    while (section := content[position + 4]) < 5:
        end = position + int.from_bytes(view[position : position + 4])
        if section in (1, 3):
            kept.append(view[position:end])
        position = end
    if int.from_bytes(view[position + 9 : position + 11]) not in PLAIN_PACKINGS:
        return content
    kept.append(view[position:])
    length = _HEAD_BYTES + sum(map(len, kept))
    return b"".join([view[:8], length.to_bytes(8), *kept])


def definition_of(content: bytes) -> bytes:
    """The bytes of a field's message that define its product and its grid, less its date."""
    if content[7] == 1:
        product_end = _GRIB1_HEAD_BYTES + int.from_bytes(content[8:11])
        grid_bytes = int.from_bytes(content[product_end : product_end + 3]) * (content[15] >> 7)
        return content[7:20] + content[25 : product_end + grid_bytes]
    position = _HEAD_BYTES
    while content[position + 4] <= 4:
        position += int.from_bytes(content[position : position + 4])
    return content[6:8] + content[_HEAD_BYTES:28] + content[35:position]


def next_message(file: BinaryIO, position: int, file_size: int) -> int | None:
    """Where the next message starts, or None.

    Padding or a heading may lie between messages. The end of one whose start is lost may not.
    """
    search_bytes = _FIRST_SEARCH_BYTES
    while position < file_size:
        file.seek(position)
        block = file.read(search_bytes + len(_START) - 1)
        gap, marker, _ = block.partition(_START)
        is_last_block = position + search_bytes >= file_size
        ends_inside_marker = not marker and is_last_block and gap.endswith((b"G", b"GR", b"GRI"))
        if _END in gap or ends_inside_marker:
            raise ValueError(f"the message near byte {position} is damaged")
        if marker:
            return position + len(gap)
        position += search_bytes
        search_bytes = _SEARCH_BYTES
    return None


def _grib1_length(file: BinaryIO, start: int, head: bytes) -> int:
    """The length of a GRIB 1 message, which has only three bytes to state it.

    From 8 MiB, ECMWF counts in units of 120 bytes, and puts the excess where section 4 would state
    its own length.
    """
    length = int.from_bytes(head[4:7])
    if length < _LARGE_GRIB1_FLAG:
        return length
    has_grid_section = head[15] >> 7
    has_bitmap_section = head[15] >> 6 & 1
    position = start + _GRIB1_HEAD_BYTES
    for _ in range(1 + has_grid_section + has_bitmap_section):
        position += int.from_bytes(read_exactly(file, position, 3))
    excess = int.from_bytes(read_exactly(file, position, 3))
    if excess >= _LARGE_GRIB1_UNIT:
        return length
    return (length - _LARGE_GRIB1_FLAG) * _LARGE_GRIB1_UNIT - excess + len(_END)


def _check_grib1_sections(file: BinaryIO, start: int, head: bytes, length: int) -> None:
    """Raise unless each section lies within the message, which ecCodes takes on trust."""
    is_present = {"product": True, "grid": head[15] >> 7, "bitmap": head[15] >> 6 & 1, "data": True}
    position = start + _GRIB1_HEAD_BYTES
    for section, least_bytes in _GRIB1_LEAST_BYTES.items():
        if not is_present[section]:
            continue
        section_bytes = int.from_bytes(read_exactly(file, position, 3))
        if section == "data" and length >= _LARGE_GRIB1_FLAG:
            return
        position += section_bytes
        if section_bytes < least_bytes or position > start + length - len(_END):
            raise _damaged(start)


def _grib2_fields(file: BinaryIO, start: int, length: int) -> list[ByteRanges]:
    """The fields of a GRIB 2 message. Each is a data section, and the latest of each other section.

    NCEP puts two winds in one message, where ecCodes would give only the first.
    """
    sections = {0: [start, _HEAD_BYTES]}
    last_bitmap = None
    fields = []
    previous = 0
    position = start + _HEAD_BYTES
    end = start + length - len(_END)
    while position < end:
        head = read_exactly(file, position, 6)
        section_bytes = int.from_bytes(head[:4])
        section = head[4]
        if not _may_follow(previous, section) or section_bytes < _GRIB2_LEAST_BYTES[section]:
            raise _damaged(start)
        sections[section] = [position, section_bytes]
        if section == _BITMAP_SECTION and head[5] == _SAME_BITMAP_AGAIN:
            sections[section] = last_bitmap or sections[section]
        elif section == _BITMAP_SECTION and head[5] != _NO_BITMAP:
            last_bitmap = sections[section]
        elif section == _DATA_SECTION:
            fields.append([sections[number] for number in sorted(sections)])
        previous = section
        position += section_bytes
    if position != end or previous != _DATA_SECTION:
        raise _damaged(start)
    if len(fields) > 1:
        return fields
    return [[[start, length]]]


def _may_follow(previous: int, section: int) -> bool:
    """Sections come in order. Section 2 is optional, and a further field starts at 2, 3 or 4."""
    if previous == _DATA_SECTION:
        return section in (2, 3, 4)
    return section == previous + 1 or (previous, section) == (1, 3)


def _damaged(start: int) -> ValueError:
    return ValueError(f"the message at byte {start} is damaged")
