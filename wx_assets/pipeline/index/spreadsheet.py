"""Reading CSV as spreadsheets save it: any delimiter and encoding, and dates in many spellings."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import chardetng_py

from wx_catalog.errors import SettingNeededError, WxError

DELIMITERS = ",;\t|"
MAX_CSV_BYTES = 64 << 20
# The detector takes a country's domain as a hint. With this one, a doubt goes to Windows-1252.
_WESTERN_DOMAIN = b"fr"
# The detector uses the web's names, by which these mean Windows' larger sets of characters.
_PYTHON_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030", "Big5": "cp950"}
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx or .ods, and .xls.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ORDINAL_OR_WEEKDAY = re.compile(r"(?<=\d)(st|nd|rd|th)\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_TIME_OF_DAY = re.compile(
    r"""
    (?:
        [t\s,]\s* (?P<hour>\d\d?) : (?P<minute>\d\d)
        (?: : (?P<second>\d\d) (?:[.,]\d+)? )? \s* (?P<am_or_pm>am|pm)?
    |
        (?<=\d) t (?P<hour_alone>\d\d)  # As in 2023-06-30T18.
    )
    \s* (?P<zone>
        z|utc|gmt | (?P<zone_sign>[+-]) (?P<zone_hours>\d\d) :? (?P<zone_minutes>\d\d)?
    )? $
    |
    \s* (?P<zone_alone>z|utc|gmt) $  # A zone without a time.
    """,
    re.VERBOSE,
)
# What may name a time zone in a heading or a title, from the most to the least exact.
_ZONE_PATTERNS = (
    r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US|Etc)/[\w/+-]+",
    r"(?i)\b(?:utc|gmt) ?[+\u2212-] ?\d[\d:.]*|(?<=[(\[])[+\u2212-]\d[\d:.]*",
    r"(?i)\b(?:[ecmp][sd]t|[jkbil]st|[cew]es?t|ae[sd]t|nz[sd]t|hkt|msk|mes?z|ortszeit)\b",
    r"(?i)\blocal[ ]?time\b",
)
_ZONE_PATTERNS_IN_HEADINGS = (
    r"(?i)\b(?:utc|gmt|local|lokal|lt)\b",
    r"(?<=[(\[])(?:[A-Z]{1,4}T|Z|WIB|(?!(?i:date|start|end))[A-Z][\w ]{2,30} [Tt]ime)(?=[)\]])",
)
# A spreadsheet may save a date as its "serial number": the days since this one.
_SERIAL_EPOCH = date(1899, 12, 30)
_MAX_DATE_LENGTH = 100  # Characters.
_PLAUSIBLE_SERIALS = range(10_000, 80_000)  # From 1927 to 2118.


class CsvRow(NamedTuple):
    """The cells of a row, and its line in the file for error messages."""

    line: int  # On which it starts.
    cells: list[str]

    def cell(self, column: int | None) -> str:
        """The text in a column. It is empty if the row or the file has no such column."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class ParsedDate(NamedTuple):
    """A date whose day and month may not yet be told apart, as in 03/02/2001."""

    year: int
    month: int  # If `is_ambiguous`, the first of the two numbers.
    day: int
    time_of_day: int | None  # Seconds from midnight, or None for the whole day.
    is_ambiguous: bool = False
    has_zone: bool = False  # Whether the text gave a zone. The time of day is then in UTC.

    def iso_day(self, *, day_first: bool) -> str:
        """Write the day as YYYY-MM-DD. `day_first` says how to read an ambiguous one."""
        if self.is_ambiguous and day_first:
            return f"{self.year:04}-{self.day:02}-{self.month:02}"
        return f"{self.year:04}-{self.month:02}-{self.day:02}"


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """Read a file's text. Also returns a warning if its encoding had to be guessed."""
    try:
        if path.stat().st_size > MAX_CSV_BYTES:
            raise WxError(
                f"{path}: is over the limit of {MAX_CSV_BYTES >> 20} MiB for a list of events. "
                "Keep only the rows and columns that you need."
            )
        if not path.is_file():
            raise WxError(f"{path}: is not a file. Check `events`.")
        content = path.read_bytes()
    except OSError as error:
        raise WxError(f"{path}: cannot be read ({error.strerror}). Check `events`.") from error
    if content.startswith(_WORKBOOK_SIGNATURES):
        raise WxError(f"{path}: is a workbook. Save its sheet as CSV.")
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\N{BOM}"), []
        except UnicodeError as error:
            raise SettingNeededError(
                f"{path}: is not in {encoding} ({error}). Correct `encoding` in wx.yaml."
            ) from None
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace"), []
    guess = chardetng_py.detect(content, allow_utf8=True, tld=_WESTERN_DOMAIN)
    codec = _PYTHON_CODECS.get(guess, guess)
    text = content.decode(codec, "replace").removeprefix("\N{BOM}")
    if guess == "UTF-8":
        return text, []
    return text, [
        f"is not UTF-8, and was read as {guess}. If its names are right, set `encoding: {codec}` "
        "beside `csv` in wx.yaml, and else the encoding that it has."
    ]


def split_rows(text: str, delimiter: str) -> Iterator[CsvRow]:
    """Split CSV text into rows of stripped cells, leaving out rows that hold nothing."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for raw_cells in reader:
        cells = [cell.strip() for cell in raw_cells]
        if any(cells):
            yield CsvRow(line, cells)
        line = reader.line_num + 1


def zone_in(text: str, *, is_prose: bool = False) -> str:
    """The part of a heading that names a time zone, or empty text. Prose gets a stricter search."""
    patterns = _ZONE_PATTERNS if is_prose else _ZONE_PATTERNS + _ZONE_PATTERNS_IN_HEADINGS
    for pattern in patterns:
        match = re.search(pattern, text) or re.search(pattern, text.replace("_", " "))
        if match:
            return match[0]
    return ""


def is_clock(text: str) -> bool:
    """Whether the text is a time of day without a date."""
    return has_clock(f" {text}") and _TIME_OF_DAY.fullmatch(f" {text.lower()}") is not None


def has_clock(text: str) -> bool:
    """Whether the text ends in a time of day, such as 18:00."""
    match = _TIME_OF_DAY.search(text[-_MAX_DATE_LENGTH:].lower())
    return match is not None and not match["zone_alone"]


def year_in(text: str) -> int | None:
    """The year of a date, or None for other text."""
    try:
        return parse_date(text).year
    except ValueError:
        return None


def parse_date(text: str) -> ParsedDate:
    """Read a date, with or without a time of day.

    Raises ValueError with a cause that can follow the text in a sentence.
    """
    if len(text) > _MAX_DATE_LENGTH:
        raise ValueError("is too long for a date. Write it as 2023-06-30 or 2023-06-30 18:00")
    text = text.lower().lstrip("'")
    match = _TIME_OF_DAY.search(text)
    if match is None:
        return _parse_day(text, None)
    parsed = _parse_day(text[: match.start()], _seconds_from_midnight(match))
    return parsed._replace(has_zone=bool(match["zone"] or match["zone_alone"]))


def _parse_day(text: str, time_of_day: int | None) -> ParsedDate:
    if re.fullmatch(r"\d{8}(\d\d){0,2}", text):
        return _parse_digits(text, time_of_day)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and int(text[:5]) in _PLAUSIBLE_SERIALS:
        return _parse_serial_number(text, time_of_day)
    return _parse_three_words(text, time_of_day)


def day_comes_first(dates: Iterable[ParsedDate]) -> bool | None:
    """Tell from the numbers over 12 whether a file's ambiguous dates have the day first.

    Returns None if it matters and the dates do not tell, or if they tell both.
    """
    matters = day_first = month_first = False
    for parsed in dates:
        if parsed.is_ambiguous and parsed.day != parsed.month:
            matters = True
            day_first |= parsed.month > 12
            month_first |= parsed.day > 12
    if matters and day_first == month_first:
        return None
    return day_first


def _parse_digits(text: str, time_of_day: int | None) -> ParsedDate:
    """YYYYMMDD, YYYYMMDDhh or YYYYMMDDhhmm."""
    hour = text[8:10]
    minute = text[10:12]
    if int(hour or 0) > 24 or int(minute or 0) > 59:
        raise ValueError("has no such time of day. Write it as 2023-06-30 18:00")
    if hour:
        time_of_day = 3600 * int(hour) + 60 * int(minute or 0)
    return ParsedDate(int(text[:4]), int(text[4:6]), int(text[6:8]), time_of_day)


def _parse_serial_number(text: str, time_of_day: int | None) -> ParsedDate:
    """Five digits for the day, and perhaps a fraction of a day, which is rounded to a minute."""
    day = _SERIAL_EPOCH + timedelta(days=int(text[:5]))
    decimals = text[6:]
    if decimals:
        time_of_day = 60 * round(1440 * float(f"0.{decimals}"))
    return ParsedDate(day.year, day.month, day.day, time_of_day)


def _parse_three_words(text: str, time_of_day: int | None) -> ParsedDate:
    """A year, a month and a day, as in 2001-01-14, 14.1.2001 or "Sunday, January 14th, 2001"."""
    words = re.findall(r"[^\W\d_]+|\d+", _ORDINAL_OR_WEEKDAY.sub("", text))
    numbers = [word for word in words if word.isdigit()]
    named_months = [_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS]
    if len(words) != 3 or len(numbers) + len(named_months) != 3 or len(named_months) > 1:
        raise ValueError("is not a date. Write it as 2023-06-30 or 2023-06-30 18:00")
    if len(numbers[0]) == 4:
        year, *others = map(int, numbers)
        is_ambiguous = False
    elif len(numbers[-1]) == 4:
        *others, year = map(int, numbers)
        is_ambiguous = not named_months
    else:
        raise ValueError("has a year of two digits, whose century is unknown. Write all four")
    month, day = named_months + others
    return ParsedDate(year, month, day, time_of_day, is_ambiguous)


def _seconds_from_midnight(match: re.Match[str]) -> int | None:
    """In UTC, so it may be negative or over a day. None if the match is only a zone."""
    hour = match["hour"] or match["hour_alone"]
    if not hour:
        return None
    hours = int(hour)
    minutes = int(match["minute"] or 0)
    seconds = int(match["second"] or 0)
    if hours > 24 or minutes > 59 or seconds > 59:
        raise ValueError("has no such time of day. Write it as 2023-06-30 18:00")
    if match["am_or_pm"] == "am":
        hours = hours % 12
    elif match["am_or_pm"] == "pm":
        hours = hours % 12 + 12
    zone_offset = 3600 * int(match["zone_hours"] or 0) + 60 * int(match["zone_minutes"] or 0)
    if match["zone_sign"] == "-":
        zone_offset = -zone_offset
    return 3600 * hours + 60 * minutes + seconds - zone_offset
