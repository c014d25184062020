"""Recognizing a GRIB header that differs from an earlier one only in its date.

Asking ecCodes for a message's keys takes longer than decoding a small field. An archive repeats a
few headers day after day, so each is read once, and its times are moved for the other days.
"""

from datetime import date
from typing import NamedTuple

import xxhash

from wx_assets.sources.formats.grib_messages import PLAIN_PACKINGS, ByteRanges
from wx_assets.sources.formats.grib_series import GribField
from wx_assets.sources.formats.grib_times import PERIOD_END_OFFSETS
from wx_assets.sources.formats.grib_variables import GribVariable
from wx_catalog.times import DAY

_MOST_HEADERS = 50_000


class DatedHeader(NamedTuple):
    """A message's header in two parts."""

    rest: bytes  # A hash of all that `GribVariable` and `GribField` are read from, but the date.
    day: int  # As `date.toordinal` counts.


_known: dict[bytes, tuple[GribVariable, GribField, int]] = {}  # For all files of a process.


def dated_header(content: bytes) -> DatedHeader | None:
    """Split the header of a field's message. None for a rare packing, or without a proper date."""
    try:
        return _grib1_header(content) if content[7] == 1 else _grib2_header(content)
    except ValueError:
        return None


def remember(header: DatedHeader, variable: GribVariable, field: GribField) -> None:
    """Keep what ecCodes has read from a message whose times follow its date."""
    if len(_known) >= _MOST_HEADERS:
        _known.clear()
    _known[header.rest] = variable, field, header.day


def recall(header: DatedHeader, byte_ranges: ByteRanges) -> tuple[GribVariable, GribField] | None:
    """The variable and the field of a message, if one like it has been read."""
    known = _known.get(header.rest)
    if known is None:
        return None
    variable, field, day = known
    shift = (header.day - day) * DAY
    period = field.times.period
    moved = (period[0] + shift, period[1] + shift) if period else None
    times = field.times._replace(valid=field.times.valid + shift, period=moved)
    return variable, field._replace(times=times, byte_ranges=byte_ranges)


def _grib1_header(content: bytes) -> DatedHeader | None:
    year, month, day = content[20:23]
    century = content[32]
    position = 8
    for _ in range(1 + (content[15] >> 7)):  # The product's section, and the grid's if it has one.
        position += int.from_bytes(content[position : position + 3])
    parts = [content[7:20], content[23:32], content[33:position]]
    if content[15] >> 6 & 1:
        parts.append(content[position + 4 : position + 6])  # The number of a bitmap elsewhere.
        position += int.from_bytes(content[position : position + 3])
    is_simple_packing = not content[position + 3] & 0b1111_0000
    if not is_simple_packing or year > 100:
        return None
    parts += [content[position + 4 : position + 6], content[position + 10 : position + 11]]
    return DatedHeader(_hash(parts), date(100 * (century - 1) + year, month, day).toordinal())


def _grib2_header(content: bytes) -> DatedHeader | None:
    day = _grib2_day(content[28:32])
    parts = [content[6:8]]
    position = 16
    while (number := content[position + 4]) < 6:
        section = content[position : position + int.from_bytes(content[position : position + 4])]
        position += len(section)
        if number == 1:
            section = section[:12] + section[16:]
        elif number == 4 and (end := PERIOD_END_OFFSETS.get(int.from_bytes(section[7:9]))):
            days_later = _grib2_day(section[end : end + 4]) - day
            section = section[:end] + days_later.to_bytes(4, signed=True) + section[end + 4 :]
        elif number == 5:
            if int.from_bytes(section[9:11]) not in PLAIN_PACKINGS:
                return None
            section = section[9:11] + section[15:20]  # The packing, its scales and its bits.
        parts.append(section)
    parts.append(content[position + 5 : position + 6])  # The kind of bitmap.
    return DatedHeader(_hash(parts), day)


def _grib2_day(stated: bytes) -> int:
    year, (month, day) = int.from_bytes(stated[:2]), stated[2:]
    return date(year, month, day).toordinal()


def _hash(parts: list[bytes]) -> bytes:
    return xxhash.xxh3_128_digest(b"".join(parts))
