"""Results for people. Users' text is printed as it is, never as markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=None, padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def show_build(dataset: str, result: dict[str, Any]) -> None:
    read, written = decimal(result["source_bytes_read"]), decimal(result["bytes_written"])
    print(f"{dataset} is at version {result['version']} (read {read}, wrote {written}).")
    rows = (
        (asset, each["version"], "reused" if each["reused"] else "built")
        for asset, each in result["artifacts"].items()
    )
    show_table(("asset", "version", ""), rows)


def show_training(result: dict[str, Any]) -> None:
    print(
        f"Run {result['run']} is at step {result['step']} with loss {result['loss']:.4f}, "
        f"on dataset version {result['dataset_version']}.\nWeights: {result['path']}"
    )
