"""The parts of an HTML page that needs no other file.

All text is escaped here, because channels, runs and files may have any name.
"""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from wx_catalog.storage.atomic import atomic_write, explaining_write_faults

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2937;
  max-width: 1200px; margin: 2em auto; padding: 0 1em }
img { max-width: 100%; display: block }
.wide { overflow-x: auto }
table { border-collapse: collapse; margin: .5em 0 1.5em; font-variant-numeric: tabular-nums }
th, td { padding: .2em .9em .2em 0; text-align: left; border-bottom: 1px solid #e5e7eb }
td:last-child { overflow-wrap: anywhere }
td:first-child { white-space: nowrap }
summary { cursor: pointer }
.card th, .card td { padding: .2em .5em; text-align: right; white-space: nowrap; font-size: 13px }
.card :first-child { text-align: left }
.card small { display: block; color: #4b5563 }
.better { background: #cfe3fa; font-weight: 600 }
.worse { background: #fbd5c8; font-weight: 600 }
"""


def page(title: str, parts: Iterable[str]) -> str:
    """Put pieces of HTML together under a title."""
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>"
    )
    return "\n".join([head, *parts]) + "</html>\n"


def write_page(path: Path, html: str) -> None:
    """Write a page, whole or not at all."""
    with explaining_write_faults(path), atomic_write(path) as file:
        file.write(html.encode(errors="backslashreplace"))


def heading(text: str, level: int = 2) -> str:
    """A heading."""
    return f"<h{level}>{escape(text)}</h{level}>"


def paragraph(text: str) -> str:
    """A paragraph."""
    return f"<p>{escape(text)}</p>"


def folded(summary: str, html: str, *, is_open: bool = False) -> str:
    """A part that a click on its summary shows or hides."""
    return f"<details{' open' * is_open}><summary>{escape(summary)}</summary>{html}</details>"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table of plain text, which scrolls sideways if it must."""
    body = "".join(_table_row(row, "td") for row in rows)
    return f'<div class="wide"><table>{_table_row(header, "th")}{body}</table></div>'


def image(address: str, description: str) -> str:
    """A picture, from its `data:` URL."""
    return f'<img alt="{escape(description)}" src="{address}">'


def number(value: float | None) -> str:
    """A score to four digits, or nothing if it is not defined."""
    return "" if value is None else f"{value:.4g}"


def _table_row(cells: Sequence[Any], tag: str) -> str:
    content = "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells)
    return f"<tr>{content}</tr>"
