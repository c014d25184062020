"""`https://` and `http://`.

fsspec's client is not used: it reports any failure as a missing file, and returns a whole file
where a server ignores a range.
"""

import errno
import html
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from urllib.parse import unquote, urljoin

import requests

from wx_catalog.storage.client import Entries, FileStatus

_TIMEOUTS = 10, 60  # Seconds to connect, and of silence.
_MOST_SKIPPED = 256 << 20
_MOST_PAGE_BYTES = 64 << 20
_LINK = re.compile(r"""href\s*=\s*["']([^"'?#]+)["']""", re.IGNORECASE)


class Web:
    def __init__(self) -> None:
        self._own = threading.local()

    def status(self, address: str) -> FileStatus:
        """By a GET of one byte, as signed addresses and some servers refuse HEAD."""
        with self._get(address, (0, 1)) as reply:
            headers = reply.headers
            if reply.status_code == 206:
                reply.content  # noqa: B018 - Once it is read, the connection can be used again.
        if reply.url.endswith("/") or "text/html" in headers.get("Content-Type", ""):
            raise IsADirectoryError(errno.EISDIR, "the server answers with a web page")
        whole = headers.get("Content-Range", "").rpartition("/")[2]
        size = "0" if reply.status_code == 416 else whole or headers.get("Content-Length", "")
        if not size.isdigit():
            raise OSError(errno.EIO, "the server does not tell its size: download it")
        if (tag := headers.get("ETag")) or not (time := headers.get("Last-Modified")):
            return FileStatus(int(size), tag or "")
        return FileStatus(int(size), time, int(parsedate_to_datetime(time).timestamp()) * 10**9)

    def entries(self, address: str) -> Entries:
        """The links on the folder's index page that lead one level down."""
        with self._get(f"{address}/", None) as reply:
            page = _body(reply, 0, _MOST_PAGE_BYTES).decode(errors="replace")
        base = unquote(reply.url).rpartition("/")[0] + "/"
        links = (unquote(urljoin(reply.url, html.unescape(link))) for link in _LINK.findall(page))
        names = (link.removeprefix(base) for link in links if link.startswith(base))
        return dict.fromkeys(name for name in names if re.fullmatch(r"[^/]+/?", name))

    def objects(self, address: str) -> None:
        return None

    def read(self, address: str, span: tuple[int, int] | None) -> bytes:
        with self._get(address, span) as reply:
            if span is None or reply.status_code == 206:
                return reply.content
            if reply.status_code == 416:
                return b""
            if span[0] > _MOST_SKIPPED:
                raise OSError(errno.EIO, "the server does not send parts of a file: download it")
            return _body(reply, *span)

    @contextmanager
    def _get(self, address: str, span: tuple[int, int] | None) -> Iterator[requests.Response]:
        if not hasattr(self._own, "session"):
            self._own.session = requests.Session()
        headers = {"Accept-Encoding": "identity"}
        if span:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"
        try:
            with self._own.session.get(
                address, headers=headers, stream=True, timeout=_TIMEOUTS
            ) as reply:
                _check(reply)
                yield reply
        except requests.RequestException as error:
            raise ConnectionError(errno.EIO, f"no whole reply: {type(error).__name__}") from error


def _check(reply: requests.Response) -> None:
    code = reply.status_code
    if code in (200, 206, 416):
        # Where only a closed connection ends a reply, a dropped one would pass for it.
        is_chunked = reply.headers.get("Transfer-Encoding", "").lower() == "chunked"
        if not is_chunked and not reply.headers.get("Content-Length", "").isdigit():
            raise ConnectionError(errno.EIO, "no whole reply: it does not tell its length")
        return
    cause = f"the server answers {code} {reply.reason}"
    if code in (404, 410):
        raise FileNotFoundError(errno.ENOENT, cause)
    if code in (401, 403):
        raise PermissionError(errno.EACCES, f"{cause}: check the address, or your ~/.netrc")
    raise (ConnectionError if code >= 500 or code in (408, 429) else OSError)(errno.EIO, cause)


def _body(reply: requests.Response, start: int, end: int) -> bytes:
    kept, at = [], 0
    for block in reply.iter_content(1 << 18):
        kept.append(block[max(start - at, 0) : end - at])
        if (at := at + len(block)) >= end:
            break
    return b"".join(kept)
