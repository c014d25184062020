"""`wx ui`, which turns this process into Dagster's web server and daemon for one project."""

import ipaddress
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from wx_assets.cli.options import DEFAULT_CONFIG, Config, load_project
from wx_assets.cli.output import note, warn
from wx_catalog.errors import WxError

_WORKSPACE = {
    "load_from": [
        {"python_module": {"module_name": "wx_assets.definitions", "location_name": "wx"}}
    ]
}


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 3000,
    host: Annotated[str, typer.Option(help="The UI has no log-in: keep it local.")] = "127.0.0.1",
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Serve Dagster's UI, and rebuild whenever files or settings change."""
    project = load_project(config)
    address = _check_port_is_free(host, port)
    if not ipaddress.ip_address(address).is_loopback:
        warn(
            f"the UI has no log-in, and {host} is not this machine's loopback. Anyone who "
            "can reach it can run code as you. An SSH tunnel to 127.0.0.1 is safer."
        )
    home = _prepare_dagster_home(project.output)
    note(f"Starting the UI at http://{host}:{port}, which takes a moment. Ctrl-C stops it.")
    _become_dagster(home, project.path, host, port)


def _check_port_is_free(host: str, port: int) -> str:
    """Fail if the server could not listen there. Returns the IP address that `host` stands for."""
    try:
        candidates = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        family, *_, socket_address = candidates[0]
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(socket_address)
    except OSError as error:
        raise WxError(
            f"Port {port} cannot be used on {host} ({error.strerror}). Try --port or --host."
        ) from error
    ip_address, *_ = socket_address
    return str(ip_address)


def _prepare_dagster_home(output: Path) -> Path:
    """Set up the folder with Dagster's history of runs, and return it."""
    from wx_assets.defs.instance import (
        dagster_home,
        explaining_history_errors,
        history_notes,
        open_instance,
    )
    from wx_catalog.storage.atomic import write_json

    with explaining_history_errors(
        output
    ):  # A fault in the history gets wx's message, not the server's.
        open_instance(output).dispose()
    for warning in history_notes(output):
        warn(warning)
    home = dagster_home(output)
    write_json(home / "workspace.yaml", _WORKSPACE)
    return home


def _become_dagster(home: Path, config: Path, host: str, port: int) -> NoReturn:
    """Replace this process with `dagster dev`."""
    environment = {
        **os.environ,
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        # Switches the sensors on, and lets a run notice that the UI has ended.
        "WX_UI_PROCESS": str(os.getpid()),
        "WX_CONFIG": str(config),
    }
    # Started with SIGINT ignored, as a script's background job is, Dagster also ignores SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(home)
    python = [sys.executable, "-W", "ignore:Function `dev_command` is superseded"]
    options = ["--workspace", "workspace.yaml", "--host", host, "--port", str(port)]
    os.execve(sys.executable, [*python, "-m", "dagster", "dev", *options], environment)
