"""Fetching ranges of a remote file straight into a buffer, at the rate of plain GETs.

`requests` and the cloud libraries take a millisecond or more of CPU for each request, and copy each
byte several times, which bounds a stream of small frames. So they only sign the request here, and
the standard library sends it. Whatever is out of the ordinary is left to them again: a proxy, a
redirect, a refusal, a server without ranges, a fault that stays.
"""

import os
import ssl
import time
from collections import deque
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from wx_catalog.storage.url import Url

_SIGNATURE_SECONDS = 120  # Less than any store's signature or token has left when it is given.
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 60
_FRUITLESS_TRIES = 3  # The first may only find that the server has closed an idle connection.
_PASSING_FAULTS = (HTTPStatus.INTERNAL_SERVER_ERROR, HTTPStatus.BAD_GATEWAY)


class _Route(NamedTuple):
    """Where and how to ask for a file."""

    scheme: str
    host: str
    target: str
    headers: dict[str, str]


class _UnusualReplyError(Exception):
    """A plain GET does not do for this file."""


class RangeFetcher:
    """Reads ranges of one remote file. Any thread may call it."""

    def __init__(self, url: Url) -> None:
        self.url = url
        self._route: _Route | None = None
        self._renew_at = -float("inf")

    def read_into(self, buffer: memoryview, start: int) -> int:
        """Fill a buffer from position `start`, and return how many bytes the file had for it.

        A reply that is cut is taken up where it ended. Raises OSError, as `Url.read_range` does.
        """
        filled = 0
        fruitless = 0
        route = self._current_route()
        while route and filled < len(buffer) and fruitless < _FRUITLESS_TRIES:
            try:
                count = _get_into(route, buffer[filled:], start + filled)
            except _UnusualReplyError:
                self._route = None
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

    def _current_route(self) -> _Route | None:
        if time.monotonic() > self._renew_at:
            self._route = _route_to(self.url)
            self._renew_at = time.monotonic() + _SIGNATURE_SECONDS
        return self._route


def _route_to(url: Url) -> _Route | None:
    request = url.plain_request()
    if request is None:
        return None
    parts = urlsplit(request.address)
    host = parts.netloc.rpartition("@")[2]
    if _needs_proxy(f"{parts.scheme}://{host}"):
        return None
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    return _Route(parts.scheme, host, target, request.headers)


@cache
def _needs_proxy(server: str) -> bool:
    from requests.utils import get_environ_proxies, select_proxy

    return select_proxy(server, get_environ_proxies(server)) is not None


def _get_into(route: _Route, buffer: memoryview, start: int) -> int | None:
    """Send one GET, and return how many bytes came. None asks for a pause before another."""
    idle = _idle_connections(os.getpid(), route.scheme, route.host)
    headers = {**route.headers, "Range": f"bytes={start}-{start + len(buffer) - 1}"}
    connection = None
    filled = 0
    try:
        with suppress(IndexError):
            connection = idle.pop()
        connection = connection or _connect(route)
        connection.request("GET", route.target, headers=headers)
        with connection.getresponse() as reply:
            if reply.status in _PASSING_FAULTS:
                return 0
            if reply.status >= 500 or reply.status == HTTPStatus.TOO_MANY_REQUESTS:
                return None
            _check_is_range(reply, start, len(buffer))
            filled = reply.readinto(buffer)
            if reply.length == 0 and not reply.will_close:
                idle.append(connection)
                connection = None
    except (ssl.SSLCertVerificationError, ValueError):
        raise _UnusualReplyError from None
    except TimeoutError:
        return None
    except (OSError, HTTPException):
        return filled
    finally:
        if connection is not None:
            connection.close()
    return filled


def _check_is_range(reply: HTTPResponse, start: int, size: int) -> None:
    """Refuse a reply that is not the wanted bytes, or the first of them."""
    sent = reply.getheader("Content-Range", "")
    if reply.status == HTTPStatus.PARTIAL_CONTENT:
        starts_right = sent.startswith(f"bytes {start}-")
    else:
        starts_right = reply.status == HTTPStatus.OK and start == 0 and not sent
    if not starts_right or reply.length is None or reply.length > size:
        raise _UnusualReplyError


def _connect(route: _Route) -> HTTPConnection:
    if route.scheme == "https":
        connection: HTTPConnection = HTTPSConnection(
            route.host, timeout=_CONNECT_SECONDS, context=_tls_context()
        )
    else:
        connection = HTTPConnection(route.host, timeout=_CONNECT_SECONDS)
    connection.connect()
    connection.sock.settimeout(_SILENCE_SECONDS)
    return connection


@cache
def _tls_context() -> ssl.SSLContext:
    """Trusts the authorities that `requests` does."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    chosen = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return ssl.create_default_context(cafile=chosen or DEFAULT_CA_BUNDLE_PATH)


@cache
def _idle_connections(process_id: int, scheme: str, host: str) -> deque[HTTPConnection]:
    """Those of one process, as connections must not cross a fork."""
    return deque()
