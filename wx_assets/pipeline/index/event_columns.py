"""Finding the header of an events CSV, and what each of its columns gives.

A column that is not read is looked at too. If it may change when an event is, the user is told.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from wx_assets.config.events import EventFile
from wx_assets.config.time_zones import parse_zone
from wx_assets.pipeline.index import spreadsheet
from wx_assets.pipeline.index.spreadsheet import CsvRow
from wx_catalog.errors import SettingNeededError, WxError, listing

Columns = dict[str, int]  # By role: those of `_USUAL_HEADINGS`, "start_clock", "end_clock", "zone".

# For each role that a column can have, the headings that mark it, best first.
_USUAL_HEADINGS = {
    "start": (
        *("start", "startdate", "starttime", "begin", "from", "first", "date", "time"),
        *("datestart", "timestart", "startdatetime", "begindate", "begintime", "begindatetime"),
    ),
    "end": (
        *("end", "enddate", "endtime", "stop", "to", "until", "last"),
        *("dateend", "timeend", "enddatetime", "finish", "finishdate", "stopdate", "ende"),
    ),
    "id": ("id", "name", "event", "eventid", "eventname"),
    "kind": ("kind",),
}
_CLOCK_HEADINGS = {  # Of a column with times of day alone, for dates that are in another.
    "start": re.compile(r"(start|begin|from)(time|hour)?|(time|hour)(start|begin|from)"),
    "end": re.compile(r"(end|stop|to|until|finish)(time|hour)?|(time|hour)(end|to)"),
}
_ZONE_HEADING = re.compile(r".*(timezone|utcoffset|gmtoffset|zeitzone)|tz(name|offset|id)?")
_KIND_HEADING = re.compile(r"(event)?(type|kind|category|class|hazard)")
_DURATION_HEADING = re.compile(
    r".*(duration|dauer|dur[eé]e|duraci[oó]n|durata|lifetime).*"
    r"|(n|num|numberof|length|dur)?(in)?(days|hours|hrs|steps)|dur[hd]?|length[hd]"
)
_END_WORDS = {"end", "ends", "ended", "ending", "finish", "until", "till", "fin", "bis", "length"}
_HEADER_WITHIN = 20  # Rows, to allow for titles and notes above it.
_SAMPLE_ROWS = 1000  # From which to tell what a column holds.
_LONGEST_EVENT_YEARS = 10


@dataclass(frozen=True)
class CsvTable:
    """A file's text, with the row that is its header."""

    text: str
    delimiter: str
    titles: list[CsvRow]  # The rows above the header.
    header: CsvRow

    def rows(self) -> Iterator[CsvRow]:
        """The rows below the header, without comments and repeats of the header."""
        all_rows = spreadsheet.split_rows(self.text, self.delimiter)
        for row in islice(all_rows, len(self.titles) + 1, None):
            is_comment = row.cells[0].startswith("#") and not any(row.cells[1:])
            if not is_comment and row.cells != self.header.cells:
                yield row

    def sample(self, column: int) -> list[str]:
        """The first cells of a column that hold anything."""
        return [row.cell(column) for row in self._first_rows if row.cell(column)]

    @cached_property
    def headings(self) -> list[str]:
        """The header's cells, simplified."""
        return [simplify(heading) for heading in self.header.cells]

    @cached_property
    def _first_rows(self) -> list[CsvRow]:
        return list(islice(self.rows(), _SAMPLE_ROWS))


def simplify(heading: str) -> str:
    """Drop case, punctuation and units, so that "Start date (UTC)" becomes "startdate"."""
    return re.sub(r"\([^()]*\)|(?<=.)\[[^\[\]]*\]|[\W_]|utc$", "", heading.casefold())


def find_table(setting: EventFile, text: str) -> CsvTable:
    """Try each delimiter and each early row as the header, and keep what names the most columns."""
    best = None
    most_columns = 0
    for delimiter in spreadsheet.DELIMITERS:
        titles: list[CsvRow] = []
        with suppress(csv.Error):  # With the right delimiter, reading the rows raises it again.
            for row in islice(spreadsheet.split_rows(text, delimiter), _HEADER_WITHIN):
                table = CsvTable(text, delimiter, titles.copy(), row)
                columns = _named_columns(setting, table, set())
                if "start" in columns and len(columns) > most_columns:
                    best = table
                    most_columns = len(columns)
                titles.append(row)
    if best is None:
        advice = " If it is UTF-16, set `encoding: utf-16-le` there." if "\0" in text else ""
        raise SettingNeededError(
            f"{setting.csv}: no row names a column {setting.start or 'start'!r}. Add a header such "
            f"as `id,start,end`, or name the columns with `start`, `end` and `id` in wx.yaml."
            + advice
        )
    return best


def find_columns(setting: EventFile, table: CsvTable) -> Columns:
    """The column of each role. Refuses a header that lacks a named column, or leaves a choice."""
    clocks = {column for column in range(len(table.headings)) if _holds_clocks(table, column)}
    columns = _named_columns(setting, table, clocks)
    for role in ("start", "end", "id"):
        chosen = getattr(setting, role)
        if role not in columns and (chosen or role == "start"):
            raise SettingNeededError(
                f"{setting.csv}: has no column {chosen or 'of dates'!r}. Set `{role}` in wx.yaml "
                f"to one of: {listing(table.header.cells)}."
            )
    for role, column in columns.items():
        if _has_rival(setting, table, role, column, clocks):
            raise _several_columns(setting, table, role)
    for column in sorted(clocks - set(columns.values())):
        owner = _clock_role(setting, table, column, columns)
        if owner and columns.setdefault(f"{owner}_clock", column) != column:
            raise _several_columns(setting, table, owner)
    zones = [column for column in _unread(table, columns) if _holds_zones(table, column)]
    if len(zones) > 1 and not setting.timezone:
        raise _several_columns(setting, table, "timezone")
    if zones:
        columns["zone"] = zones[0]
    return columns


def notes_on_unread(kind: str, setting: EventFile, table: CsvTable, columns: Columns) -> list[str]:
    """Warnings of the columns that are not read and may matter. A duration is refused."""
    notes = []
    lacks_end = "end" not in columns and "end_clock" not in columns
    start_heading = table.header.cells[columns["start"]]
    for column in _unread(table, columns):
        heading = table.header.cell(column)
        words = set(re.findall(r"[^\W\d_]+", heading.casefold()))
        cells = table.sample(column)
        unread = f"the column {heading!r} is not read"
        if lacks_end and _DURATION_HEADING.fullmatch(table.headings[column]):
            raise SettingNeededError(
                f"{setting.csv}: the column {heading!r} gives durations, which are not read. Add "
                f"a column `end`, or set `end: {start_heading}` in wx.yaml to ignore them."
            )
        if _holds_clocks(table, column):
            if not any(spreadsheet.has_clock(cell) for cell in table.sample(columns["start"])):
                notes.append(
                    f"{unread}, so events are whole days. Put its times of day beside the dates."
                )
        elif lacks_end and (words & _END_WORDS or _holds_later_dates(table, column, columns)):
            notes.append(
                f"{unread}, so each event ends where it starts. Set `end` in wx.yaml: to that "
                f"column if it gives the ends, or else to {start_heading!r}."
            )
        elif "id" not in columns and words & {"id", "name"}:
            notes.append(f"{unread}. If it names the events, set `id: {heading}` in wx.yaml.")
        elif "kind" not in columns and _KIND_HEADING.fullmatch(table.headings[column]):
            kinds = {cell.casefold() for cell in cells}
            if kind.casefold() in kinds and len(kinds) > 1:
                notes.append(f"{unread}, so all rows count as {kind!r}. To choose, name it `kind`.")
    return notes


def _named_columns(setting: EventFile, table: CsvTable, clocks: set[int]) -> Columns:
    """The column of each role that this header has: by the setting, or by a usual heading."""
    columns = {}
    for role, usual_headings in _USUAL_HEADINGS.items():
        chosen = getattr(setting, role, None)
        if chosen in table.header.cells:
            columns[role] = table.header.cells.index(chosen)
            continue
        for wanted in [simplify(chosen)] if chosen else usual_headings:
            for column, heading in enumerate(table.headings):
                if heading and heading == wanted and (chosen or column not in clocks):
                    columns.setdefault(role, column)
    return columns


def _has_rival(
    setting: EventFile, table: CsvTable, role: str, column: int, clocks: set[int]
) -> bool:
    """Whether another column has as good a claim to the role."""
    chosen = getattr(setting, role, None)
    if chosen in table.header.cells:
        return table.header.cells.count(chosen) > 1
    headings = [heading for other, heading in enumerate(table.headings) if other not in clocks]
    date_and_time = {f"{role}date", f"{role}time"}
    if role == "start":
        date_and_time |= {"date", "time", "begindate", "begintime"}
    is_in_two_columns = sum(heading in date_and_time for heading in headings) > 1
    return headings.count(table.headings[column]) > 1 or (is_in_two_columns and not chosen)


def _several_columns(setting: EventFile, table: CsvTable, role: str) -> WxError:
    advice = "Keep one." if role == "kind" else f"Keep one, or set `{role}` in wx.yaml."
    return SettingNeededError(
        f"{setting.csv}: several columns could give an event's {role} "
        f"({listing(table.header.cells)}). {advice}"
    )


def _clock_role(setting: EventFile, table: CsvTable, column: int, columns: Columns) -> str | None:
    """Whether a column of times of day belongs to the start or the end, if its heading tells."""
    heading = table.headings[column]
    if heading in ("time", "hour") and table.headings[columns["start"]] == "date":
        heading = "starttime"
    for role, pattern in _CLOCK_HEADINGS.items():
        dates = table.sample(columns.get(role, columns["start"]))
        is_settled = getattr(setting, role) or any(map(spreadsheet.has_clock, dates))
        if pattern.fullmatch(heading) and not is_settled:
            return role
    return None


def _unread(table: CsvTable, columns: Columns) -> list[int]:
    others = set(range(len(table.headings))) - set(columns.values())
    return [column for column in sorted(others) if table.sample(column)]


def _holds_clocks(table: CsvTable, column: int) -> bool:
    cells = table.sample(column)
    if table.headings[column].endswith("hour"):
        cells = [f"{cell}:00" if cell.isdigit() else cell for cell in cells]
    is_duration = _DURATION_HEADING.fullmatch(table.headings[column])
    return bool(cells) and not is_duration and all(map(spreadsheet.is_clock, cells))


def _holds_zones(table: CsvTable, column: int) -> bool:
    if table.headings[column] not in ("zone", "offset"):
        return _ZONE_HEADING.fullmatch(table.headings[column]) is not None
    # Such a column may also number the zones of a map.
    return any(
        not cell.isdigit() and (parse_zone(cell) or spreadsheet.zone_in(cell) == cell)
        for cell in table.sample(column)
    )


def _holds_later_dates(table: CsvTable, column: int, columns: Columns) -> bool:
    """Whether most cells are dates near the starts. Other numbers may look like dates too."""
    starts = [spreadsheet.year_in(cell) for cell in table.sample(columns["start"])]
    start_years = [year for year in starts if year is not None]
    if not start_years:
        return False
    plausible = range(min(start_years), max(start_years) + _LONGEST_EVENT_YEARS)
    years = [spreadsheet.year_in(cell) for cell in table.sample(column) if re.search(r"\d", cell)]
    return 2 * sum(year in plausible for year in years) > len(years)
