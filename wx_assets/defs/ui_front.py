"""The process that listens on the port of `wx ui`, in front of Dagster's web server.

It answers for reports and pictures itself, so that one port and one SSH tunnel serve all, and
passes every other request on. It also has Dagster load the definitions again when `wx.yaml` calls
for others. It imports no Dagster, and ends with the process that started it.
"""

import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from html import escape
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from wx_assets.config.outline import ProjectOutline
from wx_assets.config.project import LoadedProject
from wx_assets.defs.served_files import REPORTS, address_of, all_reports, file_at, is_ours
from wx_catalog.errors import WxError

LOOPBACK = "127.0.0.1"
LOCATION = "wx"  # The name of the code location.

_SECONDS_BETWEEN_LOOKS = 0.5
_RELOAD = f"""mutation {{
    reloadRepositoryLocation(repositoryLocationName: "{LOCATION}") {{ __typename }}
}}"""
# A report shares its origin with a UI that runs code, so nothing in it may run or be fetched.
_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STARTING = "<meta http-equiv=refresh content=2><title>wx</title><p>The UI is starting."
_PAGE = "<!doctype html><meta charset=utf-8><body style='font-family: sans-serif; margin: 2em'>"


class FrontServer(ThreadingHTTPServer):
    """Serves on a socket that is bound already, for the project whose runs are in `output`."""

    request_queue_size = 128  # A page asks for dozens of files at once.

    def __init__(self, bound: socket.socket, dagster_port: int, output: Path) -> None:
        super().__init__(bound.getsockname(), _Request, bind_and_activate=False)
        self.socket.close()
        self.socket = bound
        self.dagster_port = dagster_port
        self.output = output
        self.server_activate()


class _Request(BaseHTTPRequestHandler):
    """One connection, which carries one request, or a WebSocket."""

    server: FrontServer
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):  # A browser drops connections at will.
            super().handle()

    def log_message(self, *_: object) -> None:
        """Keep the terminal quiet."""

    def do_GET(self) -> None:
        """Answer, or pass the request on."""
        address = unquote(self.path.partition("?")[0])
        if not is_ours(address):
            self._pass_on()
        elif address in (REPORTS, REPORTS.rstrip("/")):
            self._send_page(HTTPStatus.OK, _list_of_reports(self.server.output))
        elif path := file_at(self.server.output, address):
            kind = "image/png" if path.suffix == ".png" else "text/html; charset=utf-8"
            self._send(HTTPStatus.OK, kind, path.read_bytes())
        else:
            page = f"<p>There is no such report. <a href={REPORTS}>These are all</a>."
            self._send_page(HTTPStatus.NOT_FOUND, page)

    do_HEAD = do_POST = do_OPTIONS = do_GET

    def _send_page(self, status: HTTPStatus, body: str, policy: str = _POLICY) -> None:
        self._send(status, "text/html; charset=utf-8", (_PAGE + body).encode(), policy)

    def _send(self, status: HTTPStatus, kind: str, body: bytes, policy: str = _POLICY) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", policy)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-cache")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _pass_on(self) -> None:
        try:
            dagster = socket.create_connection((LOOPBACK, self.server.dagster_port))
        except ConnectionRefusedError:
            self._send_page(HTTPStatus.SERVICE_UNAVAILABLE, _STARTING, "default-src 'none'")
            return
        if "Upgrade" not in self.headers:  # Or the next request would go to Dagster unseen.
            del self.headers["Connection"]
            self.headers["Connection"] = "close"
        lines = [self.requestline, *(f"{name}: {value}" for name, value in self.headers.items())]
        with dagster:
            dagster.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            dagster.sendall("\r\n".join([*lines, "", ""]).encode("latin-1"))
            upload = threading.Thread(target=_copy, args=(self.rfile.read1, dagster), daemon=True)
            upload.start()
            _copy(dagster.recv, self.connection)
            upload.join()


def _copy(read: Callable[[int], bytes], target: socket.socket) -> None:
    """Pass bytes on until they end, and then end the target's input too."""
    with suppress(OSError):
        while block := read(1 << 16):
            target.sendall(block)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _list_of_reports(output: Path) -> str:
    items = []
    for path in all_reports(output):
        address = escape(str(address_of(output, path)))
        written = datetime.fromtimestamp(path.stat().st_mtime).strftime("%Y-%m-%d %H:%M")
        items.append(f'<li>{written} <a href="{address}">{address.removeprefix(REPORTS)}</a>')
    listed = f"<ul>{''.join(items)}</ul>" if items else "<p>No run has been scored yet."
    return f"<title>Reports</title><h1>Reports</h1>{listed}"


class DefinitionsWatcher:
    """Has Dagster reload when `wx.yaml` gains a dataset, or its outline changes otherwise."""

    def __init__(self, config: Path, dagster_port: int) -> None:
        self._config = config
        self._dagster_port = dagster_port
        self._text: bytes | None = None  # As it was last dealt with.
        self._outline: ProjectOutline | None = None  # As Dagster has it.

    def look(self) -> None:
        """Look at the file once. If Dagster does not answer, the next look asks again."""
        with suppress(OSError, HTTPException):
            text = self._config.read_bytes()
            if text != self._text:
                with suppress(WxError):  # The sensor reports a mistake.
                    self._follow(ProjectOutline.of(LoadedProject.load(self._config)))
                self._text = text

    def _follow(self, outline: ProjectOutline) -> None:
        if self._outline is not None and outline != self._outline:
            with closing(HTTPConnection(LOOPBACK, self._dagster_port, timeout=300)) as dagster:
                body = json.dumps({"query": _RELOAD})
                dagster.request("POST", "/graphql", body, {"Content-Type": "application/json"})
                dagster.getresponse().read()
        self._outline = outline


def main() -> None:
    """The arguments are the socket's descriptor, Dagster's port, `wx.yaml` and `output`."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    descriptor, port, config, output = sys.argv[1:]
    server = FrontServer(socket.socket(fileno=int(descriptor)), int(port), Path(output))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    watcher = DefinitionsWatcher(Path(config), int(port))
    while os.getppid() == int(os.environ["WX_UI_PROCESS"]):
        watcher.look()
        time.sleep(_SECONDS_BETWEEN_LOOKS)


if __name__ == "__main__":
    main()
