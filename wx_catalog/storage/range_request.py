"""A GET of a range of bytes, sent over a socket of our own and received straight into a buffer.

This is HTTP by hand, because the CPU time of a request bounds a stream of small frames. For 256 kB,
with 128 in flight, it takes 0.17 ms. pycurl takes 0.19, but in a single thread. aiohttp and obstore
take 0.26, `http.client` 0.29, urllib3 0.6 and `requests` 2.3. With `http.client` in its place, such
a stream reached 60% of the rate of plain GETs.

Only one kind of reply is understood: the wanted bytes, with their length. Whatever else a server
may do is left to the libraries, by `direct`.
"""

import os
import re
import socket
import ssl
import struct
from collections import deque
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from wx_catalog.storage.client import CONNECT_SECONDS, SILENCE_SECONDS, PlainRequest

_MAX_HEAD_BYTES = 16 << 10
_PASSING_FAULTS = (500, 502)
_TOO_MANY_REQUESTS = 429

# These are matched against a reply's head in lower case.
_STATUS = re.compile(rb"http/1\.[01] (\d{3})")
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d{1,18})\r\n")
_FIRST_BYTE = re.compile(rb"\r\ncontent-range: *bytes (\d{1,18})-")


class UnusualReplyError(Exception):
    """A plain GET does not do for this file."""


class _Endpoint(NamedTuple):
    """What a connection leads to."""

    host: str
    port: int
    is_secure: bool


class SignedGet(NamedTuple):
    """Where and how to ask for a file. It holds secrets."""

    endpoint: _Endpoint
    head: bytes  # All of the request but the range.

    @classmethod
    def of(cls, request: PlainRequest) -> "SignedGet | None":
        """None if the request must go through a proxy, or has characters that need encoding."""
        parts = urlsplit(request.address)
        host = parts.netloc.rpartition("@")[2]
        if _needs_proxy(f"{parts.scheme}://{host}"):
            return None
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        lines = [f"GET {target} HTTP/1.1", f"Host: {host}"]
        lines += [f"{name}: {value}" for name, value in request.headers.items()]
        if not all(line.isascii() and line.isprintable() for line in lines):
            return None
        is_secure = parts.scheme == "https"
        port = parts.port or (443 if is_secure else 80)
        head = "".join(f"{line}\r\n" for line in lines)
        return cls(_Endpoint(str(parts.hostname), port, is_secure), head.encode())


class RangeRequest:
    """One try at filling a buffer with a file's bytes from `start` on.

    Making it sends the GET, or raises OSError. Dropping it hangs up.
    """

    def __init__(self, get: SignedGet, buffer: memoryview, start: int) -> None:
        self._connection: socket.socket | None = None
        self._buffer = buffer
        self._start = start
        self._filled = 0
        self._idle = _idle_connections(os.getpid(), get.endpoint)
        with suppress(IndexError):
            self._connection = self._idle.pop()
        self._connection = self._connection or _connect(get.endpoint)
        last = start + len(buffer) - 1
        self._connection.sendall(get.head + b"Range: bytes=%d-%d\r\n\r\n" % (start, last))

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def receive(self) -> int | None:
        """Return how many bytes came, or None if another try should come only after a pause.

        Raises UnusualReplyError.
        """
        try:
            return self._receive_from(self._connection) if self._connection else 0
        except (TimeoutError, BlockingIOError):
            return self._filled or None
        except OSError:
            return self._filled

    def _receive_from(self, connection: socket.socket) -> int | None:
        head, first_bytes = _receive_head(connection)
        status = _STATUS.match(head)
        code = int(status[1]) if status else 0
        if code >= 500 or code == _TOO_MANY_REQUESTS:
            return 0 if code in _PASSING_FAULTS else None
        size = _size_of_range(head, code, self._start)
        if not len(first_bytes) <= size <= len(self._buffer):
            raise UnusualReplyError
        self._filled = len(first_bytes)
        self._buffer[: self._filled] = first_bytes
        flags = 0 if isinstance(connection, ssl.SSLSocket) else socket.MSG_WAITALL
        while self._filled < size:
            count = connection.recv_into(self._buffer[self._filled : size], 0, flags)
            if not count:
                return self._filled
            self._filled += count
        if head.startswith(b"http/1.1") and b"\r\nconnection: close" not in head:
            self._connection = None
            self._idle.append(connection)
        return size


def _receive_head(connection: socket.socket) -> tuple[bytes, bytes]:
    """A reply's status and headers in lower case, and what has come of its body."""
    received = b""
    while b"\r\n\r\n" not in received:
        if len(received) >= _MAX_HEAD_BYTES:
            raise UnusualReplyError
        more = connection.recv(_MAX_HEAD_BYTES)
        if not more:
            raise ConnectionResetError
        received += more
    head, _, body = received.partition(b"\r\n\r\n")
    return head.lower() + b"\r\n", body


def _size_of_range(head: bytes, code: int, start: int) -> int:
    """The length of a reply's body, which must be the file's bytes from `start` on."""
    length = _LENGTH.search(head)
    first_byte = _FIRST_BYTE.search(head)
    if code == 206:
        starts_right = first_byte is not None and int(first_byte[1]) == start
    else:
        starts_right = code == 200 and start == 0 and first_byte is None
    if length is None or not starts_right or b"\r\ntransfer-encoding:" in head:
        raise UnusualReplyError
    return int(length[1])


def _connect(endpoint: _Endpoint) -> socket.socket:
    connection = socket.create_connection((endpoint.host, endpoint.port), CONNECT_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if endpoint.is_secure:
        connection.settimeout(SILENCE_SECONDS)
        return _tls_context().wrap_socket(connection, server_hostname=endpoint.host)
    # With the system's timeout, one call receives a whole body. Python's takes two for each part.
    connection.settimeout(None)
    timeout = struct.pack("ll", SILENCE_SECONDS, 0)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
    return connection


@cache
def _needs_proxy(server: str) -> bool:
    from requests.utils import get_environ_proxies, select_proxy

    return select_proxy(server, get_environ_proxies(server)) is not None


def _tls_context() -> ssl.SSLContext:
    """Trusts the authorities that `requests` does."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    chosen = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return _context_trusting(chosen or DEFAULT_CA_BUNDLE_PATH)


@cache
def _context_trusting(bundle: str) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=bundle)


@cache
def _idle_connections(process_id: int, endpoint: _Endpoint) -> deque[socket.socket]:
    """Those of one process, as connections must not cross a fork."""
    return deque()
