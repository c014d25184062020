"""Ways of printing that several commands share. Users' text is printed as it is, never as markup.

Results go to standard output and all else to standard error, so that `--json` can be piped.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from wx_assets.api.messages import note as note
from wx_assets.api.messages import warn as warn
from wx_catalog.errors import listing


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print an indented table without borders. A long cell is folded, never cut."""
    columns = [Column(name, overflow="fold") for name in header]
    table = Table(*columns, box=None, padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def show_file_changes(changes: dict[str, list[Any]]) -> None:
    """Print a line for each kind of change, such as "files added: data/2021.nc"."""
    for change, files in changes.items():
        if change == "renamed":
            files = [f"{old} -> {new}" for old, new in files]
        if files:
            print(f"  files {change}: {listing(files)}")


def show_value_changes(changes: dict[str, list[Any]], *, absent: str, label: str = "{}") -> None:
    """Print "key: old -> new" for each change, with `absent` for None and the key in `label`."""
    for key, (old, new) in changes.items():
        print(f"  {label.format(key)}: {_as_text(old, absent)} -> {_as_text(new, absent)}")


def _as_text(value: Any, absent: str) -> str:
    if value is None:
        return absent
    return value if isinstance(value, str) else json.dumps(value)
