"""Tables and pictures as values that Dagster's UI can show."""

from typing import Any

import dagster as dg

Metadata = dict[str, Any]


def table(rows: list[dict[str, Any]]) -> dg.TableMetadataValue:
    """A table whose cells show as plain text. Markdown would take users' names for markup."""
    names = list(rows[0]) if rows else ["none"]
    schema = dg.TableSchema([dg.TableColumn(name) for name in names])
    records = []
    for row in rows:
        records.append(dg.TableRecord({name: str(cell) for name, cell in row.items()}))
    return dg.MetadataValue.table(records, schema)


def image(address: str) -> dg.MarkdownMetadataValue:
    """A picture, from its `data:` address."""
    return dg.MetadataValue.md(f"![]({address})")
