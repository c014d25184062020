"""Tables, pictures and links as values that Dagster's UI can show."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.defs.served_files import address_of, picture_file
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import atomic_write

Metadata = dict[str, Any]


def table(rows: list[dict[str, Any]]) -> dg.TableMetadataValue:
    """A table whose cells show as plain text. Markdown would take users' names for markup."""
    names = list(dict.fromkeys(name for row in rows for name in row)) or ["none"]
    schema = dg.TableSchema([dg.TableColumn(name) for name in names])
    records = []
    for row in rows:
        records.append(dg.TableRecord({name: str(row.get(name, "")) for name in names}))
    return dg.MetadataValue.table(records, schema)


class PageFiles:
    """Puts pictures and reports on the pages of a Dagster instance.

    `wx ui` serves them beside the pages of the project's own instance. A team's web server does
    not, so there a picture is part of its event, and a report is only a path.
    """

    def __init__(self, project: LoadedProject, instance: dg.DagsterInstance) -> None:
        self._output = project.output
        home = None if instance.is_ephemeral else Path(instance.root_directory).resolve()
        self._is_served = home is not None and home.is_relative_to(project.output / "dagster")

    def picture(self, key: list[Any], draw: Callable[[], str]) -> dg.MarkdownMetadataValue:
        """The picture whose `data:` address `draw` gives. `key` says what it shows."""
        if not self._is_served:
            return dg.MetadataValue.md(f"![]({draw()})")
        path = picture_file(self._output, digest(key))
        if not path.exists():
            with atomic_write(path) as file:
                file.write(base64.b64decode(draw().partition(",")[2]))
        return dg.MetadataValue.md(f"![]({address_of(self._output, path)})")

    def report(self, path: Path) -> Metadata:
        """A link that opens a report, where one can, and the report's path."""
        address = address_of(self._output, path) if self._is_served else None
        link = {} if address is None else {"open_report": dg.MetadataValue.url(address)}
        return {**link, "report": path}
