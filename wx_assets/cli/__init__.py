"""The `wx` command. Each command imports what it needs, so that `--help` is quick."""

import io
import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from wx_assets.cli import runs, upkeep
from wx_assets.cli.options import HERE, AsJson, Config, Datasets, each_dataset, print_result

app = typer.Typer(
    help="Turn a folder of weather files into versioned training data, and train on it.",
    epilog="Example: wx init data && wx build",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(runs.commands)
app.add_typer(upkeep.commands)


@app.command(epilog="Example: wx demo")
def demo(
    folder: Annotated[Path, typer.Argument(help="Where the demo is written.")] = Path("wx-demo"),
    steps: Annotated[int | None, typer.Option(min=1, help="The step to stop at.")] = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a small archive, build it, train a model and score it."""
    from wx_assets.cli.demo import run_demo, show_demo

    result = run_demo(folder, steps)
    if as_json:
        print(json.dumps(result))
    else:
        show_demo(result, folder)


@app.command(epilog="Example: wx init data/era5")
def init(
    source: Annotated[str, typer.Argument(help="A folder, a file, a quoted pattern or a URL.")],
    name: Annotated[str | None, typer.Option(help="The dataset's. Default: the source's.")] = None,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Say what a source holds, and write a wx.yaml for it."""
    from wx_assets.cli.output import show_start
    from wx_assets.init.inspection import start_project

    result = start_project(source, config, name)
    print_result(result, show_start, as_json=as_json)
    if result["problem"]:
        sys.exit(f"error: {result['problem']}\nSet that in {result['config']}, and run `wx build`.")


@app.command(epilog="Example: wx build era5 --json")
def build(
    dataset: Datasets = None,
    rehash: Annotated[bool, typer.Option("--rehash", help="Hash every file again.")] = False,
    splits: Annotated[
        str | None, typer.Option(help="YAML in place of `splits`. Leaves the latest as it is.")
    ] = None,
    stats: Annotated[
        str | None, typer.Option(help="YAML for keys of `stats`. Leaves the latest as it is.")
    ] = None,
    tag: Annotated[str | None, typer.Option(help="A name for the resulting version.")] = None,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Bring datasets up to date with their files, redoing only what changed."""
    from wx_assets.cli.actions import build_dataset
    from wx_assets.cli.output import show_build

    given = {"rehash": rehash, "splits": splits, "stats": stats}
    options = {key: value for key, value in given.items() if value is not None}
    act = partial(build_dataset, options=options, tag=tag)
    each_dataset(config, dataset, act, show_build, as_json=as_json)


@app.command(epilog="Example: wx bench era5 --cold --batch-size 2")
def bench(
    dataset: Datasets = None,
    split: Annotated[str, typer.Option(help="The split to read.")] = "train",
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Default: that of `training` in wx.yaml.")
    ] = None,
    passes: Annotated[int, typer.Option(min=2, help="Timed passes after the first.")] = 5,
    gigabytes: Annotated[float, typer.Option(min=0, help="The most that a pass delivers.")] = 4,
    cold: Annotated[bool, typer.Option("--cold", help="Read from disk, not the cache.")] = False,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Time the stream with each reader, beside this machine's limit."""
    from wx_assets.cli.output import show_bench
    from wx_assets.config.project import Project
    from wx_training import open_dataset
    from wx_training.bench import timing

    def act(project: Project, name: str) -> dict[str, Any]:
        size = batch_size or project.dataset(name).training.batch_size
        ds = open_dataset(project.catalog, name)
        return timing.bench(ds, split, size, passes, gigabytes * 1e9, cold=cold)

    each_dataset(config, dataset, act, show_bench, as_json=as_json)


@app.command(epilog="Example: wx ui --port 3001")
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 3000,
    host: Annotated[str, typer.Option(help="The UI has no log-in: keep it local.")] = "127.0.0.1",
    config: Config = HERE,
) -> None:
    """Serve Dagster's UI, and rebuild whenever files or settings change."""
    from wx_assets.cli.ui import serve
    from wx_assets.config.project import Project

    serve(Project.load(config), host, port)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="wx")
    except Exception as error:
        from wx_catalog.errors import WxError

        if isinstance(error, OSError) and error.filename:
            sys.exit(
                f"error: {error.filename}: {error.strerror}. Check the disk and its permissions."
            )
        if isinstance(error, MemoryError):
            sys.exit("error: out of memory. Take less of the source, or set `executor` in wx.yaml.")
        if not isinstance(error, WxError):
            raise
        sys.exit(f"error: {error}")
