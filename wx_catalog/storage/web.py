"""Requests to `https://` and `http://`, for the plain web servers that host weather archives.

Ready-made clients do not fit such servers. fsspec's reports any failure as a missing file, and
returns a whole file where a server ignores a range. obstore's (0.12) refuses such a server and
any chunked reply, and lists folders only by WebDAV.

`requests` brings in proxies, `user:password@` and ~/.netrc.
"""

import errno
import html
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from urllib.parse import unquote, urljoin

import requests

from wx_catalog.storage.status import Entries, FileStatus

_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 60
_MAX_SKIPPED_BYTES = 256 << 20  # To reach a range, on a server that sends only whole files.
_MAX_PAGE_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 18
_PAST_THE_END = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
_LINK = re.compile(r"""href\s*=\s*["']([^"'?#]+)["']""", re.IGNORECASE)


class WebClient:
    """A `Client` for web servers. Each thread keeps connections of its own."""

    def __init__(self) -> None:
        self._per_thread = threading.local()

    def status(self, address: str) -> FileStatus:
        """Ask by a GET of one byte, as signed addresses and some servers refuse HEAD."""
        with self._get(address, range(1)) as reply:
            if reply.status_code == HTTPStatus.PARTIAL_CONTENT:
                reply.content  # noqa: B018 - Once it is read, the connection can be used again.
        if reply.url.endswith("/") or "text/html" in reply.headers.get("Content-Type", ""):
            raise IsADirectoryError(errno.EISDIR, "the server answers with a web page")
        size = _file_size(reply)
        tag = reply.headers.get("ETag", "")
        modified = reply.headers.get("Last-Modified")
        if tag or not modified:
            return FileStatus(size, stamp=tag)
        seconds = int(parsedate_to_datetime(modified).timestamp())
        return FileStatus(size, stamp=modified, changed=seconds * 10**9)

    def entries(self, address: str) -> Entries:
        """The links on the folder's index page that lead one level down."""
        with self._get(f"{address}/", None) as reply:
            page = _read_part(reply, range(_MAX_PAGE_BYTES)).decode(errors="replace")
        folder = unquote(reply.url).rpartition("/")[0] + "/"
        entries: Entries = {}
        for link in _LINK.findall(page):
            target = unquote(urljoin(reply.url, html.unescape(link)))
            name = target.removeprefix(folder)
            if target.startswith(folder) and re.fullmatch(r"[^/]+/?", name):
                entries[name] = None
        return entries

    def file_statuses(self, address: str) -> None:
        """None, as an index page gives no statuses."""

    def read(self, address: str, span: range | None) -> bytes:
        """A span of a file's bytes, or all of them, even if the server ignores ranges."""
        with self._get(address, span) as reply:
            if span is None or reply.status_code == HTTPStatus.PARTIAL_CONTENT:
                return reply.content
            if reply.status_code == _PAST_THE_END:
                return b""
            # The server ignored the range, and is sending the whole file.
            if span.start > _MAX_SKIPPED_BYTES:
                raise OSError(errno.EIO, "the server does not send parts of a file: download it")
            return _read_part(reply, span)

    @contextmanager
    def _get(self, address: str, span: range | None) -> Iterator[requests.Response]:
        """Yield a good reply, whose body is still to be read."""
        if not hasattr(self._per_thread, "session"):
            self._per_thread.session = requests.Session()
        headers = {"Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        try:
            with self._per_thread.session.get(
                address, headers=headers, stream=True, timeout=(_CONNECT_SECONDS, _SILENCE_SECONDS)
            ) as reply:
                _check_status_code(reply)
                _check_tells_length(reply)
                yield reply
        except requests.RequestException as error:
            raise ConnectionError(errno.EIO, f"no whole reply: {type(error).__name__}") from error


def _check_status_code(reply: requests.Response) -> None:
    code = reply.status_code
    if code in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT, _PAST_THE_END):
        return
    cause = f"the server answers {code} {reply.reason}"
    if code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise FileNotFoundError(errno.ENOENT, cause)
    if code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise PermissionError(errno.EACCES, f"{cause}: check the address, or your ~/.netrc")
    if code >= 500 or code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        raise ConnectionError(errno.EIO, cause)
    raise OSError(errno.EIO, cause)


def _check_tells_length(reply: requests.Response) -> None:
    """Where only a closed connection ends a reply, a dropped one would pass for its end."""
    is_chunked = reply.headers.get("Transfer-Encoding", "").lower() == "chunked"
    if not is_chunked and not reply.headers.get("Content-Length", "").isdigit():
        raise ConnectionError(errno.EIO, "no whole reply: it does not tell its length")


def _file_size(reply: requests.Response) -> int:
    """The size of the whole file, from the reply to a request for its first byte."""
    if reply.status_code == _PAST_THE_END:
        return 0
    _, _, total = reply.headers.get("Content-Range", "").rpartition("/")
    size = total or reply.headers.get("Content-Length", "")
    if not size.isdigit():
        raise OSError(errno.EIO, "the server does not tell its size: download it")
    return int(size)


def _read_part(reply: requests.Response, span: range) -> bytes:
    """Read the body as far as the end of `span`, and keep what lies in it."""
    parts = []
    position = 0
    for block in reply.iter_content(_BLOCK_BYTES):
        parts.append(block[max(span.start - position, 0) : span.stop - position])
        position += len(block)
        if position >= span.stop:
            break
    return b"".join(parts)
