"""CSV as spreadsheets save it: any delimiter and encoding, and dates in many spellings."""

import codecs
import csv
import io
import re
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from wx_catalog.errors import WxError

DELIMITERS = ",;\t|"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    r"(?:[t\s,]\s*(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(am|pm)?|(?<=\d)t(\d\d))"
    r"\s*(?:z|utc|gmt|([+-])(\d\d):?(\d\d)?)?$|\s*(?:z|utc|gmt)$"
)
_SERIALS = range(10_000, 80_000)  # Days since 1899-12-30, from 1927 to 2118.


class Spelled(NamedTuple):
    """A date whose day and month may not yet be told apart."""

    year: int
    month: int  # With `unsure`, the first of the two numbers.
    day: int
    unsure: bool
    clock: int | None  # Seconds from midnight UTC; None for the whole day.


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise WxError(f"{path}: cannot be read ({error.strerror}). Check `events`.") from error
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise WxError(f"{path}: is a workbook. Save its sheet as CSV.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def rows_of(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row that holds anything, with its line."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def spell(text: str) -> Spelled:
    """Raises ValueError with the cause."""
    text, clock = text.lower().lstrip("'"), None
    if match := _CLOCK.search(text):
        text, clock = text[: match.start()], _clock(match)
    if re.fullmatch(r"\d{8}(\d\d){0,2}", text):
        digits = [int(text[at : at + 2] or 0) for at in (4, 6, 8, 10)]
        clock = clock if len(text) == 8 else 3600 * digits[2] + 60 * digits[3]
        return Spelled(int(text[:4]), digits[0], digits[1], False, clock)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and int(text[:5]) in _SERIALS:
        day = date(1899, 12, 30) + timedelta(int(text[:5]))
        clock = 60 * round(1440 * float(f"0.{text[6:]}")) if text[6:] else None
        return Spelled(day.year, day.month, day.day, False, clock)
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", text)
    words = re.findall(r"[^\W\d_]+|\d+", text)
    numbers = [word for word in words if word.isdigit()]
    months = [_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS]
    if len(words) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        raise ValueError("is not a date. Write it as 2023-06-30 or 2023-06-30 18:00")
    if len(numbers[0]) == 4:
        year, *rest = map(int, numbers)
        return Spelled(year, *(months + rest), False, clock)  # type: ignore[call-arg, arg-type]
    if len(numbers[-1]) != 4:
        raise ValueError("has a year of two digits, whose century is unknown. Write all four")
    first, second = months + [int(number) for number in numbers[:-1]]
    return Spelled(int(numbers[-1]), first, second, not months, clock)


def day_comes_first(dates: Iterable[Spelled]) -> bool | None:
    """None if the dates do not tell, or tell both. A number over 12 is a day."""
    unsure = [each for each in dates if each.unsure and each.day != each.month]
    day_first, month_first = any(d.month > 12 for d in unsure), any(d.day > 12 for d in unsure)
    return None if unsure and day_first == month_first else day_first


def _clock(match: re.Match[str]) -> int | None:
    hour, minute, second, half, bare_hour, sign, zone_hours, zone_minutes = match.groups("")
    if not (hour or bare_hour):
        return None
    hours = int(hour or bare_hour)
    if hours > 24 or max(int(minute or 0), int(second or 0)) > 59:
        raise ValueError("has no such time of day. Write it as 2023-06-30 18:00")
    hours = hours % 12 + 12 * (half == "pm") if half else hours
    zone = int(f"{sign}1") * (3600 * int(zone_hours or 0) + 60 * int(zone_minutes or 0))
    return 3600 * hours + 60 * int(minute or 0) + int(second or 0) - zone
