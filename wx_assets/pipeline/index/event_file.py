"""Events from a user's own CSV file, such as a storm catalogue.

This module turns rows into events. `event_columns.py` finds the header and the columns,
`event_times.py` reads each row's period, and `spreadsheet.py` deals with encodings and with the
spelling of dates. The text is split into rows again for each pass, so that no list of all is held.
"""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.events import EventFile
from wx_assets.pipeline.index import spreadsheet
from wx_assets.pipeline.index.event_columns import (
    Columns,
    CsvTable,
    find_columns,
    find_table,
    notes_on_unread,
)
from wx_assets.pipeline.index.event_times import PeriodReader
from wx_assets.pipeline.index.rules import NamedEvent
from wx_assets.pipeline.index.spreadsheet import CsvRow
from wx_catalog.errors import WxError, listing
from wx_catalog.times import TimeAxis

# `wx export` puts a quote before a name that a spreadsheet would take for a formula.
_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")
_COMMENTED_OUT = re.compile(r"#\s*[^\d\s]|#\s*\d{4}-")  # And not a number, such as #12.
_MAX_LISTED = 3


def read_events(
    kind: str, setting: EventFile, path: Path, times: TimeAxis, all_kinds: Collection[str] = ()
) -> tuple[list[NamedEvent], list[str]]:
    """Read the events of one kind. Also returns warnings for the user.

    Rows of another of `all_kinds`, the kinds in wx.yaml, are left out without a warning.
    """
    text, notes = spreadsheet.read_text(path, setting.encoding)
    table = find_table(setting, text)
    try:
        columns = find_columns(setting, table)
        notes += _check_rows(setting, table, columns)
    except csv.Error as error:
        raise WxError(
            f"{setting.csv}: is not CSV ({error}). Close any open quote, or save it as CSV again."
        ) from None
    notes += notes_on_unread(kind, setting, table, columns)
    wanted_kind, kind_notes = _choose_kind(kind, table, columns, all_kinds)

    def rows() -> Iterator[CsvRow]:
        for row in table.rows():
            if wanted_kind is None or row.cell(columns["kind"]).casefold() == wanted_kind:
                yield row

    reader = PeriodReader(setting, table, columns, rows, times)
    names = []
    periods = array("q")
    for row in rows():
        names.append(_FORMULA_GUARD.sub("", row.cell(columns.get("id"))))
        periods.extend(reader.period(row))
    events, event_notes = _as_events(kind, names, np.array(periods).reshape(-1, 2), times)
    notes += kind_notes + reader.notes() + event_notes
    return events, [f"{setting.csv}: {note}" for note in notes]


def _check_rows(setting: EventFile, table: CsvTable, columns: Columns) -> list[str]:
    """Refuse a row that is too long or has swallowed others. Returns warnings of doubtful rows."""
    width = len(table.header.cells)
    last_read = max(columns.values())
    short_lines = array("q")
    commented_lines = array("q")
    _check_quotes(setting, table, table.header, columns["start"])
    for row in table.rows():
        _check_quotes(setting, table, row, columns["start"])
        if any(row.cells[width:]):
            raise WxError(
                f"{setting.csv}, line {row.line}: has more cells than the header. Put quotes "
                "around a cell that holds the delimiter."
            )
        if len(row.cells) <= last_read:
            short_lines.append(row.line)
        if _COMMENTED_OUT.match(row.cells[0]):
            commented_lines.append(row.line)
    notes = []
    if short_lines:
        notes.append(
            f"{_lines(short_lines)} fewer cells than the header, so the last ones are taken as "
            "empty. Add the missing cells."
        )
    if commented_lines:
        notes.append(
            f"{_lines(commented_lines)} a '#' in front, which hides no row of several cells. "
            "Remove the '#' or the row."
        )
    return notes


def _lines(numbers: "array[int]") -> str:
    if len(numbers) == 1:
        return f"line {numbers[0]} has"
    return f"{len(numbers)} lines, from line {numbers[0]} on, have"


def _check_quotes(setting: EventFile, table: CsvTable, row: CsvRow, start_column: int) -> None:
    """A quoted cell may have several lines, but none that is itself the row of an event."""
    for cell in row.cells:
        if "\n" not in cell:
            continue
        for line in cell.split("\n"):
            parts = line.split(table.delimiter)
            is_row = len(parts) > max(start_column, 1 if len(table.headings) > 1 else 0)
            if is_row and spreadsheet.year_in(parts[start_column].strip('" ')):
                raise WxError(
                    f"{setting.csv}, line {row.line}: a quote is not closed, so the rows after it "
                    "are part of one cell. Close it, or remove it."
                )


def _choose_kind(
    kind: str, table: CsvTable, columns: Columns, all_kinds: Collection[str]
) -> tuple[str | None, list[str]]:
    """What a row's `kind` must be, in lower case, or None to take all. Also returns warnings."""
    if "kind" not in columns:
        return None, []
    counts = Counter(row.cell(columns["kind"]).casefold() for row in table.rows())
    if kind.casefold() not in counts:
        if not any(counts):
            return None, []
        return None, [
            f"no row has the kind {kind!r}, so all are taken "
            f"({listing(map(repr, counts), _MAX_LISTED)}). To choose, use one of those in wx.yaml."
        ]
    expected = {"episode", *(name.casefold() for name in (kind, *all_kinds))}
    others = {name: count for name, count in counts.items() if name not in expected}
    if not others:
        return kind.casefold(), []
    return kind.casefold(), [
        f"{sum(others.values())} rows of other kinds than {kind!r} are left out "
        f"({listing(map(repr, others), _MAX_LISTED)}). Correct them, or add those to `events`."
    ]


def _as_events(
    kind: str, names: list[str], periods: NDArray[np.int64], times: TimeAxis
) -> tuple[list[NamedEvent], list[str]]:
    """The events that hold a time step, and warnings. `periods` are first and last seconds."""
    repeated = {name for name, uses in Counter(names).items() if name and uses > 1}
    firsts = np.searchsorted(times.seconds, periods[:, 0])
    lasts = np.searchsorted(times.seconds, periods[:, 1], side="right") - 1
    inside = np.flatnonzero(firsts <= lasts)
    starts = TimeAxis(periods[:, 0], times.calendar)
    events = set()
    for row in inside:
        name = names[row]
        if not name or name in repeated:  # Storms' names come round again.
            name = f"{name or kind}-{starts.iso(int(row))}"
        events.add(NamedEvent(int(firsts[row]), int(lasts[row]), name, kind))
    notes = []
    if len(inside) < len(names):
        notes.append(f"{len(names) - len(inside)} events hold no time step of the data.")
    if repeated:
        notes.append(
            f"an id that is used twice gets its start time added "
            f"({listing(map(repr, sorted(repeated)), _MAX_LISTED)}). Give each row its own."
        )
    return list(events), notes
