"""Requests to `https://` and `http://`, for the plain web servers that host weather archives.

Ready-made clients do not fit such servers. fsspec's reports any failure as a missing file, and
returns a whole file where a server ignores a range. obstore's (0.12) refuses such a server and
any chunked reply, and lists folders only by WebDAV.

`requests` brings in proxies, `user:password@` and ~/.netrc.
"""

import errno
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from http.client import responses

import requests

from wx_catalog.storage.address import Address
from wx_catalog.storage.client import (
    CONNECT_SECONDS,
    SILENCE_SECONDS,
    Listing,
    PlainRequest,
    Receiver,
)
from wx_catalog.storage.index_page import FolderIndex
from wx_catalog.storage.status import FileStatus

_MAX_SKIPPED_BYTES = 256 << 20  # To reach a range, on a server that sends only whole files.
_MAX_PAGE_BYTES = 64 << 20
_MAX_PAGES = 2000
_BLOCK_BYTES = 1 << 18
_DOWNLOAD_BLOCK_BYTES = 4 << 20
_PAST_THE_END = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
_CONTENT_RANGE = re.compile(r"bytes[ =]*(\d+)-(\d+)/(\d+|\*)", re.IGNORECASE)
_UNTRUSTED = (
    "its certificate has expired, is for another host, or is from an authority that "
    "REQUESTS_CA_BUNDLE must name"
)


class WebClient:
    """A `Client` for web servers. Each thread keeps connections of its own."""

    def __init__(self) -> None:
        self._per_thread = threading.local()
        self._sends_ranges: dict[str, bool] = {}  # By host, once it has answered for a file.

    def status(self, address: str) -> FileStatus:
        """A file's size and stamp. The stamp is empty if a change might not show in it."""
        status, is_settled = self._ask_status(address)
        if not is_settled:
            time.sleep(1)
            status, is_settled = self._ask_status(address)
        return status if is_settled else FileStatus(status.size, stamp="")

    def listing(self, address: str) -> Listing:
        """The links on all pages of the folder's index."""
        folder = Address.parse(address)
        first = folder._replace(path=folder.path.rstrip("/") + "/").whole
        page_address, page, next_page = self._page(first)
        index = FolderIndex(page_address)
        unread = index.add_page(page_address, page, next_page)
        seen = {first}
        while unread:
            link = Address.parse(unread.pop(0))
            if link.host == folder.host and link.scheme == folder.scheme:
                link = link._replace(login=folder.login).with_items(folder.credentials)
            if link.whole in seen:
                continue
            seen.add(link.whole)
            if len(seen) > _MAX_PAGES:
                raise OSError(errno.EIO, f"its index has over {_MAX_PAGES:,} pages, the limit")
            try:
                unread += index.add_page(*self._page(link.whole))
            except FileNotFoundError:
                raise OSError(errno.EIO, "a further page of its index is not there") from None
        return index.listing()

    def file_statuses(self, address: str, prefix: str) -> None:
        """None, as an index page gives no statuses."""

    def read(self, address: str, span: range | None) -> bytes:
        """A span of a file's bytes, or all of them, even if the server ignores or cuts ranges."""
        if span is None:
            with self._get(address, None) as reply:
                return reply.content
        parts = []
        while span:
            part, has_more = self._read_start_of(address, span)
            parts.append(part)
            span = span[len(part) :] if has_more else range(0)
        return b"".join(parts)

    def sends_ranges(self, address: str) -> bool:
        """Whether its host has always honoured a range."""
        host = Address.parse(address).host
        if host not in self._sends_ranges:
            self._ask_status(address)
        return self._sends_ranges.get(host, True)

    def download(self, address: str, receive: Receiver) -> None:
        """Pass on a file's bytes as they are sent, which are those that its size counts."""
        with self._get(address, None, inflate=False) as reply:
            position = 0
            for block in reply.iter_content(_DOWNLOAD_BLOCK_BYTES):
                receive(position, block)
                position += len(block)

    def plain_request(self, address: str) -> PlainRequest | None:
        """The request as `requests` would send it, with a login from the address or ~/.netrc."""
        try:
            login = requests.utils.get_auth_from_url(address)
            request = requests.Request("GET", address, auth=login if any(login) else None)
            prepared = self._session(Address.parse(address).login).prepare_request(request)
        except (ValueError, requests.RequestException):
            return None
        headers = {name: str(value) for name, value in prepared.headers.items()}
        return PlainRequest(str(prepared.url), headers | {"Accept-Encoding": "identity"})

    def write(self, address: str, content: bytes, *, only_if_absent: bool) -> None:
        """Refuse, as a web server is only read."""
        raise OSError(errno.EROFS, "a web server is only read")

    def _ask_status(self, address: str) -> tuple[FileStatus, bool]:
        """A file's status from the headers of a reply.

        Also returns whether the stamp is settled. One that counts whole seconds is not, during the
        second in which the file was written: another write would leave it as it is.
        """
        reply = self._reply_without_body(address)
        is_folder = reply.url.endswith("/") and "?" not in reply.url
        if is_folder or "text/html" in reply.headers.get("Content-Type", ""):
            raise IsADirectoryError(errno.EISDIR, "the server answers with a web page")
        size = _file_size(reply)
        host = Address.parse(address).host
        if "Content-Range" in reply.headers:
            self._sends_ranges.setdefault(host, True)
        elif size > 1:
            self._sends_ranges[host] = False
        tag = reply.headers.get("ETag", "")
        is_weak = tag.startswith("W/")  # Such a tag may stay while the bytes change.
        seconds = _time_in(reply, "Last-Modified")
        if seconds is None:
            return FileStatus(size, stamp="" if is_weak else tag), True
        is_past = seconds != _time_in(reply, "Date")
        if tag and not is_weak:
            counts_seconds = tag == f'"{seconds:x}-{size:x}"'  # As nginx makes it.
            return FileStatus(size, stamp=tag), is_past or not counts_seconds
        stamp = tag + reply.headers["Last-Modified"]
        return FileStatus(size, stamp, changed=seconds * 10**9), is_past

    def _reply_without_body(self, address: str) -> requests.Response:
        """Ask by a GET of one byte, as signed addresses and some servers refuse HEAD.

        A server without ranges would start to send the whole file, so it is asked by HEAD first.
        """
        if not self._sends_ranges.get(Address.parse(address).host, True):
            with suppress(OSError), self._get(address, None, method="HEAD") as reply:
                reply.content  # noqa: B018 - Once it is read, the connection can be used again.
                if "Content-Length" in reply.headers:
                    return reply
        with self._get(address, range(1)) as reply:
            if reply.status_code == HTTPStatus.PARTIAL_CONTENT:
                reply.content  # noqa: B018
            return reply

    def _page(self, address: str) -> tuple[str, str, str | None]:
        """An index page's final address, its text, and the next page if its headers name one."""
        with self._get(address, None) as reply:
            content = _read_part(reply, range(_MAX_PAGE_BYTES + 1))
        if len(content) > _MAX_PAGE_BYTES:
            raise OSError(errno.EIO, f"its index is over {_MAX_PAGE_BYTES >> 20} MiB, the limit")
        has_charset = "charset" in reply.headers.get("Content-Type", "").lower()
        try:
            page = content.decode(str(reply.encoding) if has_charset else "utf-8")
        except (UnicodeError, LookupError):
            page = content.decode("latin-1")
        return reply.url, page, reply.links.get("next", {}).get("url")

    def _read_start_of(self, address: str, span: range) -> tuple[bytes, bool]:
        """As much of a span as one reply gives, and whether the file may go on after that."""
        with self._get(address, span) as reply:
            if reply.status_code == _PAST_THE_END:
                return b"", False
            if reply.status_code == HTTPStatus.OK and "Content-Range" not in reply.headers:
                # The server ignored the range, and is sending the whole file.
                if span.start > _MAX_SKIPPED_BYTES:
                    cause = "the server does not send parts of a file: download it"
                    raise OSError(errno.EIO, cause)
                return _read_part(reply, span), False
            sent, size = _sent_range(reply)
            if span.start not in sent or len(reply.content) != len(sent):
                cause = "the server sends another range of bytes than was asked for: download it"
                raise ConnectionError(errno.EIO, cause)
            part = reply.content[span.start - sent.start : span.stop - sent.start]
            return part, sent.stop != size

    def _session(self, login: str) -> requests.Session:
        """This thread's session for one login, so that no user is sent with another's cookies."""
        sessions = vars(self._per_thread).setdefault("sessions", {})
        if login not in sessions:
            sessions[login] = requests.Session()
        session: requests.Session = sessions[login]
        return session

    @contextmanager
    def _get(
        self, address: str, span: range | None, *, method: str = "GET", inflate: bool = True
    ) -> Iterator[requests.Response]:
        """Yield a good reply, whose body is still to be read."""
        headers = {"Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        try:
            login = requests.utils.get_auth_from_url(address)
            with self._session(Address.parse(address).login).request(
                method,
                address,
                headers=headers,
                auth=login if any(login) else None,  # ~/.netrc would otherwise overrule it.
                stream=True,
                timeout=(CONNECT_SECONDS, SILENCE_SECONDS),
            ) as reply:
                _check_status_code(reply)
                _check_tells_length(reply)
                if span is None:
                    _check_is_whole(reply)
                # Sizes and ranges count the bytes as they are sent, so none are inflated.
                if span is not None or not inflate:
                    reply.raw.headers.discard("Content-Encoding")
                yield reply
        # These errors hold the address with its secrets, so only their type is passed on.
        except ValueError as error:
            raise OSError(errno.EINVAL, f"its address is invalid: {type(error).__name__}") from None
        except requests.RequestException as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise OSError(errno.EIO, _UNTRUSTED) from None
            raise ConnectionError(errno.EIO, f"no whole reply: {type(error).__name__}") from None


def _check_status_code(reply: requests.Response) -> None:
    code = reply.status_code
    if code in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT, _PAST_THE_END):
        return
    cause = f"the server answers {code} {responses.get(code, '')}".strip()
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


def _check_is_whole(reply: requests.Response) -> None:
    """A cache may answer with a part that it holds, though the whole file was asked for."""
    if reply.status_code != HTTPStatus.OK:
        sent, size = _sent_range(reply)
        if len(sent) != size:
            raise ConnectionError(errno.EIO, "no whole reply: it is only a part of the file")


def _sent_range(reply: requests.Response) -> tuple[range, int | None]:
    """The positions of the bytes in a partial reply, and the file's size if it is told."""
    match = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", "").strip())
    if match is None:
        raise OSError(errno.EIO, "the server does not tell which range it sends: download it")
    first, last, size = match.groups()
    return range(int(first), int(last) + 1), None if size == "*" else int(size)


def _file_size(reply: requests.Response) -> int:
    """The size of the whole file, from the reply to a request for its first byte."""
    if reply.status_code == _PAST_THE_END:
        return 0
    _, _, size = reply.headers.get("Content-Range", "").rpartition("/")
    if not size and reply.status_code == HTTPStatus.OK:
        size = reply.headers.get("Content-Length", "")
    if not size.isdigit():
        raise OSError(errno.EIO, "the server does not tell its size: download it")
    return int(size)


def _time_in(reply: requests.Response, header: str) -> int | None:
    """The date in a header, in seconds since 1970. None if it is missing or is no date."""
    date = parsedate_tz(reply.headers.get(header, ""))
    return mktime_tz(date) if date else None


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
