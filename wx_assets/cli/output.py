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
    state = "is at" if result["latest"] else "keeps its latest, and also has"
    print(f"{dataset} {state} version {result['version']} (read {read}, wrote {written}).")
    rows = (
        (asset, each["version"], "reused" if each["reused"] else "built")
        for asset, each in result["artifacts"].items()
    )
    show_table(("asset", "version", ""), rows)


def show_training(result: dict[str, Any]) -> None:
    print(
        f"Run {result['run']} is at step {result['step']} with loss {result['loss']:.4f}, "
        f"on dataset version {result['dataset_version']}.\n"
        f"It waited for data {result['data_wait']:.1%} of the time.\nWeights: {result['path']}"
    )


def show_bench(dataset: str, result: dict[str, Any]) -> None:
    readers, limit = result["readers"], result["limit"]
    print(
        f"{dataset}: {len(readers[0]['seconds'])} {result['cache']} passes of "
        f"{decimal(readers[0]['pass_bytes'])} to the {result['platform']}, "
        f"in batches of {result['batch_size']}. Times are in seconds."
    )
    rows = (
        (
            each["reader"],
            *(f"{each[key]:.3f}" for key in ("first_pass_seconds", "total", "median")),
            f"{each['mean']:.3f} ± {each['deviation']:.3f}",
            f"{each['gb_per_second']:.2f}",
            f"{each['gb_per_second'] / limit['gb_per_second']:.0%}",
        )
        for each in readers
    )
    show_table(("reader", "first pass", "total", "median", "mean", "GB/s", "of limit"), rows)
    print(f"The limit is {limit['name']}: {limit['gb_per_second']:.2f} GB/s.")
