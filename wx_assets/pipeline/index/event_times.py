"""When the event in a row of a CSV starts and ends, in UTC."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property, lru_cache

from wx_assets.config.events import EventFile
from wx_assets.config.time_zones import parse_zone
from wx_assets.pipeline.index import spreadsheet
from wx_assets.pipeline.index.event_columns import Columns, CsvTable
from wx_assets.pipeline.index.spreadsheet import CsvRow, ParsedDate
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.times import DAY, TimeAxis


class PeriodReader:
    """Reads the periods of some rows of one table. `rows` gives them anew each time."""

    def __init__(
        self,
        setting: EventFile,
        table: CsvTable,
        columns: Columns,
        rows: Callable[[], Iterator[CsvRow]],
        times: TimeAxis,
    ) -> None:
        self._setting = setting
        self._table = table
        self._columns = columns
        self._rows = rows
        self._midnight = lru_cache(1024)(times.parse)
        self._heading_zones = {role: self._zone_in_headings(role) for role in ("start", "end")}
        self._needed_order = False
        self._needed_zone = False

    def period(self, row: CsvRow) -> tuple[int, int]:
        """The event's first and last second. A date without a time of day is that whole day."""
        start, end = self._dates(row)
        first = self._seconds(row, "start", start, default_time=0)
        last = self._seconds(row, "end", end, default_time=DAY - 1)
        if last < first:
            raise self._error(row, "the event ends before it starts. Correct it.")
        return first, last

    def notes(self) -> list[str]:
        """Warnings, once all rows are read, of what was typed and had no effect."""
        notes = []
        if self._setting.dates and not self._needed_order:
            notes.append("no date in it is like 01/02/2020, so `dates` does nothing. Remove it.")
        if self._setting.timezone and not self._needed_zone:
            notes.append("each time in it has an offset, so `timezone` does nothing. Remove it.")
        is_zone_given = "zone" in self._columns or any(self._heading_zones.values())
        if self._needed_zone and not is_zone_given and not self._setting.timezone:
            for title in self._table.titles:
                zone = spreadsheet.zone_in(" ".join(title.cells), is_prose=True)
                if zone and parse_zone(zone) != UTC:
                    notes.append(
                        f"line {title.line} mentions {zone!r}, but times are taken as UTC. "
                        "Set `timezone` beside `csv` in wx.yaml."
                    )
        return notes

    def _dates(self, row: CsvRow) -> tuple[ParsedDate, ParsedDate]:
        start_day = row.cell(self._columns["start"])
        if not start_day:
            raise self._error(row, "has no start. Fill it in, or remove that row.")
        start = self._parse(row, start_day, row.cell(self._columns.get("start_clock")))
        end_day = row.cell(self._columns.get("end"))
        end_clock = row.cell(self._columns.get("end_clock"))
        if not end_day and not end_clock:
            return start, start
        return start, self._parse(row, end_day or start_day, end_clock)

    def _parse(self, row: CsvRow, day: str, clock: str) -> ParsedDate:
        if clock.isdigit():
            clock += ":00"
        text = f"{day} {clock}".strip()
        try:
            return spreadsheet.parse_date(text)
        except ValueError as error:
            raise self._error(row, f"{text!r:.60} {error}.") from None

    def _seconds(self, row: CsvRow, role: str, date: ParsedDate, default_time: int) -> int:
        self._needed_order |= date.is_ambiguous
        day = date.iso_day(day_first=date.is_ambiguous and self._is_day_first)
        try:
            midnight = self._midnight(day)
        except WxError as error:
            raise self._error(row, f"{error} Correct it.") from None
        time_of_day = default_time if date.time_of_day is None else date.time_of_day
        if date.has_zone:
            return midnight + time_of_day
        self._needed_zone = True
        try:
            offsets = _utc_offsets(self._zone(row, role), day, time_of_day)
        except (ValueError, OverflowError):
            raise self._error(row, f"{day} is no day in its time zone. Write it in UTC.") from None
        if date.time_of_day is not None and offsets[0] != offsets[1]:
            raise self._error(
                row, f"the clocks change at its {role}. Add the offset, as in 02:30+01:00."
            )
        return midnight + time_of_day - offsets[0]

    def _zone(self, row: CsvRow, role: str) -> tzinfo:
        name = (
            self._setting.timezone
            or row.cell(self._columns.get("zone"))
            or self._heading_zones[role]
            or self._heading_zones["start"]
            or self._heading_zones["end"]
        )
        if not name and "zone" not in self._columns:
            return UTC
        zone = parse_zone(name)
        if zone is None:
            raise SettingNeededError(
                f"{self._setting.csv}, line {row.line}: the time zone {name!r:.60} is unclear. "
                "Write it as Europe/Paris or UTC+1, in the file or as `timezone` in wx.yaml."
            )
        return zone

    def _zone_in_headings(self, role: str) -> str:
        header = self._table.header
        clock_heading = header.cell(self._columns.get(f"{role}_clock"))
        date_heading = header.cell(self._columns.get(role))
        return spreadsheet.zone_in(clock_heading) or spreadsheet.zone_in(date_heading)

    @cached_property
    def _is_day_first(self) -> bool:
        if self._setting.dates:
            return self._setting.dates == "day_first"
        dates = (date for row in self._rows() for date in self._dates(row))
        day_first = spreadsheet.day_comes_first(dates)
        if day_first is None:
            raise SettingNeededError(
                f"{self._setting.csv}: its dates do not tell whether the day or the month comes "
                "first. Set `dates: day_first` or `dates: month_first` beside `csv` in wx.yaml."
            )
        return day_first

    def _error(self, row: CsvRow, problem: str) -> WxError:
        return WxError(f"{self._setting.csv}, line {row.line}: {problem}")


def _utc_offsets(zone: tzinfo, day: str, time_of_day: int) -> list[int]:
    """A local time's offset in seconds, twice. The two differ in the hour when clocks change."""
    fixed = zone.utcoffset(None)
    if fixed is not None:  # It holds in a model's calendar too.
        return [int(fixed.total_seconds())] * 2
    local = datetime.fromisoformat(day) + timedelta(seconds=time_of_day)
    offsets = [zone.utcoffset(local.replace(fold=fold)) or timedelta() for fold in (0, 1)]
    return [int(offset.total_seconds()) for offset in offsets]
