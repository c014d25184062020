"""`wx ui`: this process becomes Dagster's web server and daemon."""

import os
import signal
import socket
import sys
from typing import NoReturn

from wx_assets.cli.output import note
from wx_assets.config.project import Project
from wx_assets.defs.instance import dagster_home, open_instance
from wx_training.artifacts.files import write_json
from wx_training.errors import WxError

_HOST = "127.0.0.1"
_WORKSPACE = {
    "load_from": [
        {"python_module": {"module_name": "wx_assets.definitions", "location_name": "wx"}}
    ]
}


def serve(project: Project, port: int) -> NoReturn:
    _check_free(port)
    open_instance(project.output).dispose()
    home = dagster_home(project.output)
    write_json(home / "workspace.yaml", _WORKSPACE)
    environment = {
        **os.environ,
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "WX_CONFIG": str(project.path),
    }
    note(f"Starting the UI at http://{_HOST}:{port}, which takes a moment. Ctrl-C stops it.")
    # Started with SIGINT ignored, as a script's background job is, Dagster also ignores SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(home)
    python = [sys.executable, "-W", "ignore:Function `dev_command` is superseded"]
    options = ["--workspace", "workspace.yaml", "--host", _HOST, "--port", str(port)]
    os.execve(sys.executable, [*python, "-m", "dagster", "dev", *options], environment)


def _check_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise WxError(f"Port {port} cannot be used ({cause}). Choose one with --port.") from error
