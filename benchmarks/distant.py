"""Loopback servers that answer each request 30 ms late, as a bucket in the same region does.

`python -m benchmarks.distant web FOLDER` serves files, and `... proxy PORT` stands before another
server. Each prints its port. The kernel moves the bytes, so that the clients get most of the CPU.
A line on standard input is answered with the number of requests so far, and of bytes sent.
"""

import fcntl
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

LATENCY = 0.030
_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1.1\r\n")
_RANGE = re.compile(rb"\r\nrange: bytes=(\d*)-(\d*)", re.IGNORECASE)
_BLOCK = 1 << 20
_requests = []
_sent = []


class Distant:
    def __init__(self, process):
        self._process = process
        self.address = f"http://127.0.0.1:{process.stdout.readline().strip()}"

    def requests(self):
        return self._counts()[0]

    def bytes_sent(self):
        return self._counts()[1]

    def _counts(self):
        print(file=self._process.stdin, flush=True)
        return [int(count) for count in self._process.stdout.readline().split()]


@contextmanager
def distant(kind, target):
    command = [sys.executable, __file__, kind, str(target)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:  # It ends when its input is closed.
        yield Distant(process)


def _wait():
    _requests.append(None)
    time.sleep(LATENCY)


def _serve_files(client, folder):
    while head := client.recv(1 << 16):
        while not head.endswith(b"\r\n\r\n"):
            head += client.recv(1 << 16) or b"\r\n\r\n"
        _wait()
        method, target, _ = head.split(b" ", 2)
        path = Path(folder, unquote(target.decode()).partition("?")[0].lstrip("/"))
        if not path.is_file():
            client.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            continue
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            start, end, status = 0, size, "200 OK"
            if wanted := _RANGE.search(head):
                start = int(wanted[1] or max(size - int(wanted[2]), 0))
                end = min(int(wanted[2]) + 1, size) if wanted[1] and wanted[2] else size
                status = f"206 Partial Content\r\nContent-Range: bytes {start}-{end - 1}/{size}"
            status += f'\r\nETag: "{os.fstat(file.fileno()).st_mtime_ns}"'
            reply = f"HTTP/1.1 {status}\r\nContent-Length: {end - start}\r\n\r\n".encode()
            client.sendall(reply)
            _sent.append(len(reply) + (end - start) * (method == b"GET"))
            while method == b"GET" and start < end:
                start += os.sendfile(client.fileno(), file.fileno(), start, end - start)


def _relay(client, port):
    with socket.create_connection(("127.0.0.1", int(port))) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _in_thread(_pass_replies, server.dup(), client.dup())
        block = memoryview(bytearray(_BLOCK))
        try:
            while size := client.recv_into(block):
                if _REQUEST.match(block[:size]):
                    _wait()
                server.sendall(block[:size])
        finally:
            server.shutdown(socket.SHUT_RDWR)


def _pass_replies(server, client):
    out, into = os.pipe()
    fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, _BLOCK // 4)
    try:
        while size := os.splice(server.fileno(), into, _BLOCK):
            _sent.append(size)
            while size:
                size -= os.splice(out, client.fileno(), size)
    finally:
        os.close(out)
        os.close(into)
        with client:
            client.shutdown(socket.SHUT_RDWR)


def _in_thread(work, connection, argument):
    def run():
        with connection, suppress(OSError):
            work(connection, argument)

    threading.Thread(target=run, daemon=True).start()


def _accept(listener, work_and_target):
    while True:
        client, _ = listener.accept()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        work, target = work_and_target
        _in_thread(work, client, target)


def main(kind, target):
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    _in_thread(_accept, listener, (_serve_files if kind == "web" else _relay, target))
    while sys.stdin.readline():
        print(len(_requests), sum(_sent), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
