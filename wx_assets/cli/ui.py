"""`wx ui`: this process becomes Dagster's web server and daemon."""

import ipaddress
import os
import signal
import socket
import sys
from typing import NoReturn

from wx_assets.cli.output import note
from wx_assets.config.project import Project
from wx_assets.defs.instance import dagster_home, history_faults, open_instance
from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import write_json

_WORKSPACE = {
    "load_from": [
        {"python_module": {"module_name": "wx_assets.definitions", "location_name": "wx"}}
    ]
}


def serve(project: Project, host: str, port: int) -> NoReturn:
    if not ipaddress.ip_address(_check_free(host, port)).is_loopback:
        note(
            f"warning: the UI has no log-in, and {host} is not this machine's loopback. Anyone who "
            "can reach it can run code as you. An SSH tunnel to 127.0.0.1 is safer."
        )
    with history_faults(project.output):
        open_instance(project.output).dispose()
    home = dagster_home(project.output)
    write_json(home / "workspace.yaml", _WORKSPACE)
    environment = {
        **os.environ,
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "WX_UI_PROCESS": str(os.getpid()),
        "WX_CONFIG": str(project.path),
    }
    note(f"Starting the UI at http://{host}:{port}, which takes a moment. Ctrl-C stops it.")
    # Started with SIGINT ignored, as a script's background job is, Dagster also ignores SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(home)
    python = [sys.executable, "-W", "ignore:Function `dev_command` is superseded"]
    options = ["--workspace", "workspace.yaml", "--host", host, "--port", str(port)]
    os.execve(sys.executable, [*python, "-m", "dagster", "dev", *options], environment)


def _check_free(host: str, port: int) -> str:
    """Returns the address that `host` stands for."""
    try:
        family, *_, address = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except OSError as error:
        raise WxError(
            f"Port {port} cannot be used on {host} ({error.strerror}). Try --port or --host."
        ) from error
    return str(address[0])
