"""Events from a user's own CSV file, such as a storm catalogue.

This module finds the file's header and columns, and turns its rows into events. `spreadsheet.py`
deals with encodings and with the spelling of dates.
"""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wx_assets.config.events import EventFile
from wx_assets.pipeline.index import spreadsheet
from wx_assets.pipeline.index.rules import NamedEvent
from wx_assets.pipeline.index.spreadsheet import CsvRow, ParsedDate
from wx_catalog.errors import WxError, listing
from wx_catalog.times import DAY, TimeAxis

# For each role that a column can have, the headings that mark it, best first.
_USUAL_HEADINGS = {
    "start": ("start", "startdate", "starttime", "begin", "from", "first", "date", "time"),
    "end": ("end", "enddate", "endtime", "stop", "to", "until", "last"),
    "id": ("id", "name", "event", "eventid", "eventname"),
    "kind": ("kind",),
}
_HEADER_WITHIN = 20  # Rows, to allow for titles and notes above it.
# `wx export` puts a quote before a name that a spreadsheet would take for a formula.
_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")


class _EventRow(NamedTuple):
    """The text of one event in the file. A cell that the file lacks is empty."""

    line: int
    start: str = ""
    end: str = ""
    id: str = ""
    kind: str = ""


class _CsvTable(NamedTuple):
    """One way to read the file: a row taken for the header, and the rows below it."""

    header: list[str]
    columns: dict[str, int]  # By role.
    rows: list[CsvRow]


def read_events(
    kind: str, setting: EventFile, path: Path, times: TimeAxis
) -> tuple[list[NamedEvent], int]:
    """Read the events of one kind. Also returns how many were dropped for holding no time step."""
    rows = _event_rows(setting, spreadsheet.read_text(path))
    if any(row.kind == kind for row in rows):  # A file from `wx export` holds all kinds.
        rows = [row for row in rows if row.kind == kind]
    periods = _periods(setting, rows, times)
    names = [_FORMULA_GUARD.sub("", row.id) for row in rows]
    uses_of_name = Counter(names)
    events = set()
    outside = 0
    for name, (start, end) in zip(names, periods, strict=True):
        first, stop = np.searchsorted(times.seconds, [start, end + 1]).tolist()
        if first == stop:
            outside += 1
            continue
        if not name or uses_of_name[name] > 1:  # Storms' names come round again.
            start_time = TimeAxis(np.array([start]), times.calendar).iso(0)
            name = f"{name or kind}-{start_time}"
        events.add(NamedEvent(first, stop - 1, name, kind))
    return list(events), outside


def _event_rows(setting: EventFile, text: str) -> list[_EventRow]:
    """The rows below the header, without comments and repeats of the header."""
    table = _find_table(setting, text)
    _check_header(setting, table)
    rows = []
    for line, cells in table.rows:
        if any(cells[len(table.header) :]):
            raise WxError(
                f"{setting.csv}, line {line}: has more cells than the header. Put quotes around a "
                "cell that holds the delimiter."
            )
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if is_comment or cells == table.header:
            continue
        by_role = {
            role: cells[column] for role, column in table.columns.items() if column < len(cells)
        }
        rows.append(_EventRow(line, **by_role))
    return rows


def _find_table(setting: EventFile, text: str) -> _CsvTable:
    """Try each delimiter and each early row as the header, and keep what names the most columns."""
    candidates = []
    for delimiter in spreadsheet.DELIMITERS:
        try:
            rows = spreadsheet.split_rows(text, delimiter)
        except csv.Error as error:
            raise WxError(f"{setting.csv}: is not CSV ({error}). Save it as CSV again.") from None
        for position, row in enumerate(rows[:_HEADER_WITHIN]):
            columns = _find_columns(setting, row.cells)
            if "start" in columns:
                candidates.append(_CsvTable(row.cells, columns, rows[position + 1 :]))
    if not candidates:
        raise WxError(
            f"{setting.csv}: no row names a column {setting.start or 'start'!r}. Add a header such "
            "as `id,start,end`, or name the columns with `start`, `end` and `id` in wx.yaml."
        )
    return max(candidates, key=lambda table: len(table.columns))


def _find_columns(setting: EventFile, header: list[str]) -> dict[str, int]:
    """The column of each role that this header has: by the setting, or by a usual heading."""
    headings = [_simplify(heading) for heading in header]
    columns = {}
    for role, usual_headings in _USUAL_HEADINGS.items():
        chosen = getattr(setting, role, None)
        wanted = [_simplify(chosen)] if chosen else usual_headings
        present = [heading for heading in wanted if heading in headings]
        if present:
            columns[role] = headings.index(present[0])
    return columns


def _simplify(heading: str) -> str:
    """Drop case, punctuation and units, so that "Start date (UTC)" becomes "startdate"."""
    return re.sub(r"\(.*?\)|[\W_]|utc$", "", heading.casefold())


def _check_header(setting: EventFile, table: _CsvTable) -> None:
    """Refuse a header that lacks a column which the setting names, or that leaves a choice."""
    header, columns = table.header, table.columns
    headings = [_simplify(heading) for heading in header]
    for role in ("start", "end", "id"):
        chosen = getattr(setting, role)
        if chosen and role not in columns:
            raise WxError(
                f"{setting.csv}: has no column {chosen!r}. Choose from: {listing(header)}."
            )
        is_repeated = role in columns and headings.count(headings[columns[role]]) > 1
        date_and_time = {f"{role}date", f"{role}time"}
        if role == "start":
            date_and_time |= {"date", "time"}
        is_in_two_columns = sum(heading in date_and_time for heading in headings) > 1
        if is_repeated or (is_in_two_columns and not chosen):
            raise WxError(
                f"{setting.csv}: several columns could give an event's {role} ({listing(header)}). "
                f"Keep one, or name it with `{role}` in wx.yaml."
            )


def _periods(setting: EventFile, rows: list[_EventRow], times: TimeAxis) -> list[tuple[int, int]]:
    """Each row's first and last second. A date without a time of day is that whole day."""
    starts = []
    ends = []
    for row in rows:
        if not row.start:
            raise _row_error(setting, row, "has no start. Fill it in, or remove that row.")
        starts.append(_parse_date(setting, row, row.start))
        ends.append(_parse_date(setting, row, row.end or row.start))
    day_first = _is_day_first(setting, starts + ends)

    periods = []
    for row, start, end in zip(rows, starts, ends, strict=True):
        try:
            first = times.parse(start.iso_day(day_first=day_first))
            last = times.parse(end.iso_day(day_first=day_first))
        except WxError as error:
            raise _row_error(setting, row, f"{error} Correct it.") from None
        first += 0 if start.time_of_day is None else start.time_of_day
        last += DAY - 1 if end.time_of_day is None else end.time_of_day
        if last < first:
            raise _row_error(setting, row, "the event ends before it starts. Correct it.")
        periods.append((first, last))
    return periods


def _parse_date(setting: EventFile, row: _EventRow, text: str) -> ParsedDate:
    try:
        return spreadsheet.parse_date(text)
    except ValueError as error:
        raise _row_error(setting, row, f"{text!r:.60} {error}.") from None


def _is_day_first(setting: EventFile, dates: list[ParsedDate]) -> bool:
    if setting.dates:
        return setting.dates == "day_first"
    day_first = spreadsheet.day_comes_first(dates)
    if day_first is None:
        raise WxError(
            f"{setting.csv}: its dates do not tell whether the day or the month comes first. "
            "Set `dates: day_first` or `dates: month_first` beside `csv` in wx.yaml."
        )
    return day_first


def _row_error(setting: EventFile, row: _EventRow, problem: str) -> WxError:
    return WxError(f"{setting.csv}, line {row.line}: {problem}")
