"""The `wx` command: the list of its subcommands, and how errors reach the user.

Each subcommand is a function in one of this folder's modules, with the code that prints its result
below it. The function's docstring is its `--help` text. It imports the rest of wx only when it is
called, so that `--help` is quick.
"""

import atexit
import gc
import io
import sys
from collections.abc import Callable

import typer

from wx_assets.cli import (
    bench,
    build,
    demo,
    export,
    init,
    lineage,
    runs,
    transfer,
    ui,
    upkeep,
    versions,
)
from wx_catalog.errors import WxError
from wx_catalog.runtime.command import Command
from wx_catalog.runtime.process import as_command

_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Turn a folder of weather files into versioned training data, and train on it.",
    epilog="Example: wx init data && wx build",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _add_commands(heading: str, examples: dict[Callable[..., None], str]) -> None:
    """List commands under one heading of `wx --help`, each with the last line of its own help."""
    for command, example in examples.items():
        app.command(cls=Command, epilog=example, rich_help_panel=heading)(command)


_add_commands(
    "Commands",
    {
        demo.demo: "Example: wx demo",
        init.init: "Example: wx init data/era5",
        build.build: "Example: wx build era5 --json",
        bench.bench: "Example: wx bench era5 --cold --batch-size 2",
        ui.ui: "Example: wx ui --port 3001",
    },
)
_add_commands(
    "Runs",
    {
        runs.train: "Example: wx train era5 --run first --steps 600 --fit",
        runs.evaluate: "Example: wx evaluate era5 --run first --split val",
        runs.compare: "Example: wx compare era5 first second",
        runs.predict: "Example: wx predict era5 --run first --time 2024-07-01T00",
        lineage.lineage: "Examples: wx lineage first; wx lineage --file data/2020.nc",
    },
)
_add_commands(
    "The catalog",
    {
        build.status: "Example: wx status era5",
        versions.log: "Example: wx log era5",
        versions.diff: "Example: wx diff 3fa9 latest",
        versions.tag: "Example: wx tag paper 3fa9",
        transfer.push: "Example: wx push s3://bucket/catalog era5 --run first",
        transfer.pull: "Example: wx pull s3://bucket/catalog era5 --version paper",
        upkeep.verify: "Example: wx verify --repair",
        upkeep.gc: "Example: wx gc --dry-run",
        export.export: "Example: wx export era5 --to stats --format npy",
    },
)


def main() -> None:
    """Run `wx`. A problem that the user can fix ends it with a message, and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Python's collector would walk through all that is imported, again and again, and at the end.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        with as_command():
            app(prog_name="wx")
    except WxError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. Take less of the source, or set `executor` in wx.yaml.")
    except OSError as error:
        if not error.filename:
            raise
        sys.exit(f"error: {error.filename}: {error.strerror}. Check the disk and its permissions.")
