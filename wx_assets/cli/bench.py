"""`wx bench`, which measures how fast this machine streams a dataset."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.filesize import decimal

from wx_assets.cli.options import DEFAULT_CONFIG, AsJson, Config, DatasetOrAll, for_each_dataset
from wx_assets.cli.output import show_table

if TYPE_CHECKING:
    from wx_assets.config.project import LoadedProject


def bench(
    dataset: DatasetOrAll = None,
    split: Annotated[str, typer.Option(help="The split to read.")] = "train",
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Windows in a batch. Default: as in `training`.")
    ] = None,
    passes: Annotated[int, typer.Option(min=2, help="Timed passes after the first.")] = 5,
    gigabytes: Annotated[float, typer.Option(min=0, help="The most that a pass delivers.")] = 4,
    cold: Annotated[bool, typer.Option("--cold", help="Read from disk, not the cache.")] = False,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Time the stream with each reader, beside this machine's limit."""
    from wx_assets.api.catalog import open_version
    from wx_training.bench import timing

    def time_readers(project: "LoadedProject", name: str) -> dict[str, Any]:
        windows_per_batch = batch_size or project.dataset(name).training.batch_size
        ds = open_version(project, name, None)
        return timing.bench(ds, split, windows_per_batch, passes, gigabytes * 1e9, cold=cold)

    for_each_dataset(config, dataset, time_readers, show_bench, as_json=as_json)


def show_bench(dataset: str, result: dict[str, Any]) -> None:
    """Print each reader's times, and its speed as a share of the machine's limit."""
    readers = result["readers"]
    limit = result["limit"]
    print(
        f"{dataset}: {len(readers[0]['seconds'])} {result['cache']} passes of "
        f"{decimal(readers[0]['pass_bytes'])} to the {result['platform']}, "
        f"in batches of {result['batch_size']}. Times are in seconds."
    )
    rows = [_reader_row(timing, limit["gb_per_second"]) for timing in readers]
    show_table(("reader", "first pass", "total", "median", "mean", "GB/s", "of limit"), rows)
    print(f"The limit is {limit['name']}: {limit['gb_per_second']:.2f} GB/s.")


def _reader_row(timing: dict[str, Any], limit_gb_per_second: float) -> list[str]:
    return [
        timing["reader"],
        f"{timing['first_pass_seconds']:.3f}",
        f"{timing['total']:.3f}",
        f"{timing['median']:.3f}",
        f"{timing['mean']:.3f} ± {timing['deviation']:.3f}",
        f"{timing['gb_per_second']:.2f}",
        f"{timing['gb_per_second'] / limit_gb_per_second:.0%}",
    ]
