"""Fetching ranges of a remote file straight into a buffer, at the rate of plain GETs.

`requests` and the cloud libraries take a millisecond or more of CPU for each request, and copy each
byte several times, which bounds a stream of small frames. Even `http.client` spends most of its
time on headers. So the libraries only sign the request, and it is sent here, where just one kind
of reply is understood. All else is left to them again: a proxy, a redirect, a refusal, a server
without ranges, a fault that stays.
"""

import os
import re
import socket
import ssl
import struct
import time
from collections import deque
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from wx_catalog.storage.url import Url

_SIGNATURE_SECONDS = 120  # Less than any store's signature or token has left when it is given.
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 60
_FRUITLESS_TRIES = 3  # The first may only find that the server has closed an idle connection.
_MAX_HEAD_BYTES = 16 << 10
_PASSING_FAULTS = (500, 502)

# These are matched against a reply's head in lower case.
_STATUS = re.compile(rb"http/1\.([01]) (\d{3})")
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)\r\n")
_FIRST_BYTE = re.compile(rb"\r\ncontent-range: *bytes (\d+)-")


class _Server(NamedTuple):
    """What a connection leads to."""

    host: str
    port: int
    is_secure: bool


class _SignedGet(NamedTuple):
    """Where and how to ask for a file."""

    server: _Server
    request: bytes  # All of it but the range.


class _UnusualReplyError(Exception):
    """A plain GET does not do for this file."""


class RangeFetcher:
    """Reads ranges of one remote file. Any thread may call it."""

    def __init__(self, url: Url) -> None:
        self.url = url
        self._get: _SignedGet | None = None
        self._renew_at = -float("inf")

    def read_into(self, buffer: memoryview, start: int) -> int:
        """Fill a buffer from position `start`, and return how many bytes the file had for it.

        A reply that is cut is taken up where it ended. Raises OSError, as `Url.read_range` does.
        """
        filled = 0
        fruitless = 0
        get = self._current_get()
        while get and filled < len(buffer) and fruitless < _FRUITLESS_TRIES:
            try:
                count = _get_into(get, buffer[filled:], start + filled)
            except _UnusualReplyError:
                self._get = None
                break
            if count is None:
                break
            filled += count
            fruitless = 0 if count else fruitless + 1
        if filled < len(buffer):
            rest = self.url.read_range(start + filled, start + len(buffer))
            buffer[filled : filled + len(rest)] = rest
            filled += len(rest)
        return filled

    def _current_get(self) -> _SignedGet | None:
        if time.monotonic() > self._renew_at:
            self._get = _signed_get(self.url)
            self._renew_at = time.monotonic() + _SIGNATURE_SECONDS
        return self._get


def _signed_get(url: Url) -> _SignedGet | None:
    request = url.plain_request()
    if request is None:
        return None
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
    server = _Server(str(parts.hostname), parts.port or (443 if is_secure else 80), is_secure)
    return _SignedGet(server, "".join(f"{line}\r\n" for line in lines).encode())


@cache
def _needs_proxy(server: str) -> bool:
    from requests.utils import get_environ_proxies, select_proxy

    return select_proxy(server, get_environ_proxies(server)) is not None


def _get_into(get: _SignedGet, buffer: memoryview, start: int) -> int | None:
    """Send one GET, and return how many bytes came. None asks for a pause before another."""
    idle = _idle_connections(os.getpid(), get.server)
    connection = None
    filled = 0
    try:
        with suppress(IndexError):
            connection = idle.pop()
        connection = connection or _connect(get.server)
        wanted = b"Range: bytes=%d-%d\r\n\r\n" % (start, start + len(buffer) - 1)
        connection.sendall(get.request + wanted)
        head, first_bytes = _receive_head(connection)
        status = _STATUS.match(head)
        code = int(status[2]) if status else 0
        if code >= 500 or code == 429:
            return 0 if code in _PASSING_FAULTS else None
        size = _size_of_range(head, code, start)
        if not len(first_bytes) <= size <= len(buffer):
            raise _UnusualReplyError
        filled = len(first_bytes)
        buffer[:filled] = first_bytes
        flags = 0 if get.server.is_secure else socket.MSG_WAITALL
        while filled < size:
            count = connection.recv_into(buffer[filled:size], 0, flags)
            if not count:
                return filled
            filled += count
        if status and status[1] == b"1" and b"\r\nconnection: close" not in head:
            idle.append(connection)
            connection = None
    except ssl.SSLCertVerificationError:
        raise _UnusualReplyError from None
    except (TimeoutError, BlockingIOError):
        return filled or None
    except OSError:
        return filled
    finally:
        if connection is not None:
            connection.close()
    return filled


def _receive_head(connection: socket.socket) -> tuple[bytes, bytes]:
    """A reply's status and headers in lower case, and what has come of its body."""
    received = b""
    while b"\r\n\r\n" not in received:
        if len(received) >= _MAX_HEAD_BYTES:
            raise _UnusualReplyError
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
        raise _UnusualReplyError
    return int(length[1])


def _connect(server: _Server) -> socket.socket:
    connection = socket.create_connection((server.host, server.port), _CONNECT_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if server.is_secure:
        connection.settimeout(_SILENCE_SECONDS)
        return _tls_context().wrap_socket(connection, server_hostname=server.host)
    # With the system's timeout, one call receives a whole body. Python's takes two for each part.
    connection.settimeout(None)
    timeout = struct.pack("ll", _SILENCE_SECONDS, 0)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
    return connection


@cache
def _tls_context() -> ssl.SSLContext:
    """Trusts the authorities that `requests` does."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    chosen = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return ssl.create_default_context(cafile=chosen or DEFAULT_CA_BUNDLE_PATH)


@cache
def _idle_connections(process_id: int, server: _Server) -> deque[socket.socket]:
    """Those of one process, as connections must not cross a fork."""
    return deque()
