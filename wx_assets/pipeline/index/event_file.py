"""Events from a user's own CSV file, such as a storm catalogue."""

import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np

from wx_assets.config.events import EventFile
from wx_assets.pipeline.index import spreadsheet
from wx_assets.pipeline.index.rules import Named
from wx_catalog.errors import WxError, listing
from wx_catalog.times import DAY, TimeAxis

_HEADINGS = {
    "start": ("start", "startdate", "starttime", "begin", "from", "first", "date", "time"),
    "end": ("end", "enddate", "endtime", "stop", "to", "until", "last"),
    "id": ("id", "name", "event", "eventid", "eventname"),
    "kind": ("kind",),
}
_HEADER_WITHIN = 20  # Rows, to allow for titles and notes above it.

Row = tuple[int, dict[str, str]]  # Its line, and its cell for each of `_HEADINGS`.


def read_events(kind: str, how: EventFile, path: Path, times: TimeAxis) -> tuple[list[Named], int]:
    """The events, and the number of those that hold no step."""
    rows = _rows(how, spreadsheet.read_text(path))
    if any(cells["kind"] == kind for _, cells in rows):  # As `wx export` writes them.
        rows = [(line, cells) for line, cells in rows if cells["kind"] == kind]
    dates = [_dates(how, line, cells) for line, cells in rows]
    day_first = _day_first(how, [date for pair in dates for date in pair])
    spans = [
        _span(how, line, pair, times, day_first=day_first)
        for (line, _), pair in zip(rows, dates, strict=True)
    ]
    names = [re.sub(r"^'(?=[=+\-@])", "", cells["id"]) for _, cells in rows]
    uses, events = Counter(names), set()
    for name, (start, end) in zip(names, spans, strict=True):
        first, last = np.searchsorted(times.seconds, [start, end + 1]).tolist()
        if first < last:
            if not name or uses[name] > 1:  # Storms' names come round again.
                name = f"{name or kind}-{TimeAxis(np.array([start]), times.calendar).iso(0)}"
            events.add(Named(first, last - 1, name, kind))
    outside = sum(np.ptp(np.searchsorted(times.seconds, [a, b + 1])) == 0 for a, b in spans)
    return list(events), int(outside)


def _rows(how: EventFile, text: str) -> list[Row]:
    found: list[tuple[dict[str, int], list[str], list[tuple[int, list[str]]]]] = []
    for delimiter in spreadsheet.DELIMITERS:
        try:
            rows = spreadsheet.rows_of(text, delimiter)
        except csv.Error as error:
            raise WxError(f"{how.csv}: is not CSV ({error}). Save it as CSV again.") from None
        for at, (_, header) in enumerate(rows[:_HEADER_WITHIN]):
            if "start" in (columns := _columns(how, header)):
                found.append((columns, header, rows[at + 1 :]))
    if not found:
        raise WxError(
            f"{how.csv}: no row names a column {how.start or 'start'!r}. Add a header such as "
            "`id,start,end`, or name the columns with `start`, `end` and `id` in wx.yaml."
        )
    columns, header, rows = max(found, key=lambda each: len(each[0]))
    _check_header(how, header, columns)
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise WxError(
                f"{how.csv}, line {line}: has more cells than the header. Put quotes around a cell "
                "that holds the delimiter."
            )
    return [
        (
            line,
            dict.fromkeys(_HEADINGS, "")
            | {r: cells[at] for r, at in columns.items() if at < len(cells)},
        )
        for line, cells in rows
        if cells != header and not (cells[0].startswith("#") and not any(cells[1:]))
    ]


def _plain(heading: str) -> str:
    return re.sub(r"\(.*?\)|[\W_]|utc$", "", heading.casefold())


def _columns(how: EventFile, header: list[str]) -> dict[str, int]:
    headings, columns = [*map(_plain, header)], {}
    for role, usual in _HEADINGS.items():
        named = getattr(how, role, None)
        if present := [name for name in ([_plain(named)] if named else usual) if name in headings]:
            columns[role] = headings.index(present[0])
    return columns


def _check_header(how: EventFile, header: list[str], columns: dict[str, int]) -> None:
    headings = [*map(_plain, header)]
    for role in ("start", "end", "id"):
        named = getattr(how, role)
        if named and role not in columns:
            raise WxError(f"{how.csv}: has no column {named!r}. Choose from: {listing(header)}.")
        rivals = {f"{role}date", f"{role}time"} | ({"date", "time"} if role == "start" else set())
        doubled = role in columns and headings.count(headings[columns[role]]) > 1
        if doubled or (not named and sum(heading in rivals for heading in headings) > 1):
            raise WxError(
                f"{how.csv}: several columns could give an event's {role} ({listing(header)}). "
                f"Keep one, or name it with `{role}` in wx.yaml."
            )


def _dates(how: EventFile, line: int, cells: dict[str, str]) -> list[spreadsheet.Spelled]:
    dates = []
    if not cells["start"]:
        raise WxError(f"{how.csv}, line {line}: has no start. Fill it in, or remove that row.")
    for text in (cells["start"], cells["end"] or cells["start"]):
        try:
            dates.append(spreadsheet.spell(text))
        except ValueError as error:
            raise WxError(f"{how.csv}, line {line}: {text!r:.60} {error}.") from None
    return dates


def _day_first(how: EventFile, dates: list[spreadsheet.Spelled]) -> bool:
    if how.dates:
        return how.dates == "day_first"
    if (day_first := spreadsheet.day_comes_first(dates)) is None:
        raise WxError(
            f"{how.csv}: its dates do not tell whether the day or the month comes first. "
            "Set `dates: day_first` or `dates: month_first` beside `csv` in wx.yaml."
        )
    return day_first


def _span(
    how: EventFile, line: int, pair: list[spreadsheet.Spelled], times: TimeAxis, *, day_first: bool
) -> tuple[int, int]:
    """Seconds, both included. A date without a time is its whole day."""
    ends = []
    for date, default in zip(pair, (0, DAY - 1), strict=True):
        month, day = (date.day, date.month) if date.unsure and day_first else (date.month, date.day)
        try:
            midnight = times.parse(f"{date.year:04}-{month:02}-{day:02}")
        except WxError as error:
            raise WxError(f"{how.csv}, line {line}: {error} Correct it.") from None
        ends.append(midnight + (default if date.clock is None else date.clock))
    if ends[1] < ends[0]:
        raise WxError(f"{how.csv}, line {line}: the event ends before it starts. Correct it.")
    return ends[0], ends[1]
