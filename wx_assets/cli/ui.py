"""`wx ui`, which turns this process into Dagster's web server and daemon for one project.

A second process takes the port, to serve reports beside Dagster's pages: see `defs/ui_front.py`.
"""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from wx_assets.cli.options import DEFAULT_CONFIG, Config, load_project
from wx_assets.cli.output import note, warn
from wx_catalog.errors import WxError

if TYPE_CHECKING:
    from wx_assets.config.project import LoadedProject


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 3000,
    host: Annotated[str, typer.Option(help="The UI has no log-in: keep it local.")] = "127.0.0.1",
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Serve Dagster's UI, and rebuild whenever files or settings change."""
    project = load_project(config)
    with _bound_socket(host, port) as bound:
        address, *_ = bound.getsockname()
        if not ipaddress.ip_address(address).is_loopback:
            warn(
                f"the UI has no log-in, and {host} is not this machine's loopback. Anyone who "
                "can reach it can run code as you. An SSH tunnel to 127.0.0.1 is safer."
            )
        home = _prepare_dagster_home(project.output)
        note(f"Starting the UI at http://{host}:{port}, which takes a moment. Ctrl-C stops it.")
        _become_dagster(home, project, bound)


def _bound_socket(host: str, port: int) -> socket.socket:
    """Take a port, without listening yet. The port 0 stands for any that is free."""
    try:
        candidates = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        family, *_, socket_address = candidates[0]
        with ExitStack() as on_failure:
            bound = on_failure.enter_context(socket.socket(family))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(socket_address)
            on_failure.pop_all()
    except OSError as error:
        raise WxError(
            f"Port {port} cannot be used on {host} ({error.strerror}). Try --port or --host."
        ) from error
    return bound


def _prepare_dagster_home(output: Path) -> Path:
    """Set up the folder with Dagster's history of runs, and return it."""
    from wx_assets.defs.instance import (
        dagster_home,
        explaining_history_errors,
        history_notes,
        open_instance,
    )
    from wx_assets.defs.ui_front import LOCATION
    from wx_catalog.storage.atomic import write_json

    with explaining_history_errors(output):  # A fault in it gets wx's message, not the server's.
        open_instance(output).dispose()
    for warning in history_notes(output):
        warn(warning)
    home = dagster_home(output)
    location = {"module_name": "wx_assets.definitions", "location_name": LOCATION}
    write_json(home / "workspace.yaml", {"load_from": [{"python_module": location}]})
    return home


def _become_dagster(home: Path, project: "LoadedProject", bound: socket.socket) -> NoReturn:
    """Start the front on the socket, and replace this process with `dagster dev` behind it."""
    from wx_assets.defs import ui_front

    with _bound_socket(ui_front.LOOPBACK, 0) as free:
        inner_port = str(free.getsockname()[1])
    environment = {
        **os.environ,
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        # Switches the sensors on, and lets a run notice that the UI has ended.
        "WX_UI_PROCESS": str(os.getpid()),
        "WX_CONFIG": str(project.path),
    }
    # Started with SIGINT ignored, as a script's background job is, Dagster also ignores SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(home)
    arguments = [str(bound.fileno()), inner_port, str(project.path), str(project.output)]
    front = [sys.executable, "-P", "-m", ui_front.__name__, *arguments]
    subprocess.Popen(front, env=environment, stdin=subprocess.DEVNULL, pass_fds=[bound.fileno()])
    python = [sys.executable, "-W", "ignore:Function `dev_command` is superseded"]
    options = ["--workspace", "workspace.yaml", "--host", ui_front.LOOPBACK, "--port", inner_port]
    options += ["--log-level", "warning"]  # Or it would name the inner port as the one to open.
    os.execve(sys.executable, [*python, "-m", "dagster", "dev", *options], environment)
