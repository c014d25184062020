"""Fetching ranges of a remote file straight into a buffer, at the rate of plain GETs.

`requests` and the cloud libraries take milliseconds of CPU for each request, and copy each byte
several times. So they only sign the request, and `range_request` sends it. All that is out of the
ordinary is left to them again: a proxy, a redirect, a refusal, a server without ranges, a fault
that stays.
"""

import ssl
import time
from collections.abc import Callable
from functools import partial

from wx_catalog.storage.range_request import RangeRequest, SignedGet, UnusualReplyError
from wx_catalog.storage.threads import request_threads
from wx_catalog.storage.url import Url

_SIGNATURE_SECONDS = 120  # Less than any store's signature or token has left when it is given.
_FRUITLESS_TRIES = 3  # The first may only find that the server has closed an idle connection.
_LIBRARY_THREADS = 64


class RangeFetcher:
    """Reads ranges of one remote file. Any thread may call it."""

    def __init__(self, url: Url) -> None:
        self.url = url
        self._get: SignedGet | None = None
        self._renew_at = -float("inf")

    def read_into(self, buffer: memoryview, start: int) -> int:
        """Fill a buffer from position `start`, and return how many bytes the file had for it.

        A reply that is cut is taken up where it ended. Raises OSError, as `Url.read_range` does.
        """
        return self._receive(self._send(buffer, start), buffer, start)

    def ask(self, buffer: memoryview, start: int) -> Callable[[], int]:
        """Start on `read_into`, and return a function that waits for it and gives its result.

        One thread can so have several requests under way.
        """
        if self._current_get() is None:
            threads = request_threads("through libraries", _LIBRARY_THREADS)
            return threads.submit(self.read_into, buffer, start).result
        request = self._send(buffer, start)
        if request is not None:
            return partial(self._receive, request, buffer, start)
        # A server that is out of reach must fail now, before each further request waits for it.
        count = self._receive(None, buffer, start)
        return lambda: count

    def _current_get(self) -> SignedGet | None:
        """None while the file is left to the libraries."""
        if time.monotonic() > self._renew_at:
            request = self.url.plain_request()
            self._get = None if request is None else SignedGet.of(request)
            self._renew_at = time.monotonic() + _SIGNATURE_SECONDS
        return self._get

    def _send(self, buffer: memoryview, start: int) -> RangeRequest | None:
        """Send a request for what is wanted, if there is any and if that can be done."""
        get = self._current_get() if len(buffer) else None
        if get is None:
            return None
        try:
            return RangeRequest(get, buffer, start)
        except ssl.SSLCertVerificationError:  # The library may trust it, as by AWS_CA_BUNDLE.
            self._get = None
        except OSError:
            pass
        return None

    def _receive(self, request: RangeRequest | None, buffer: memoryview, start: int) -> int:
        """Take a request's reply, and ask again for what it lacks, at last through the library."""
        filled = 0
        fruitless = 0
        while request is not None:
            try:
                count = request.receive()
            except UnusualReplyError:
                self._get = None
                break
            fruitless = 0 if count else fruitless + 1
            if count is None or fruitless == _FRUITLESS_TRIES:
                break
            filled += count
            request = self._send(buffer[filled:], start + filled)
        if filled < len(buffer):
            rest = self.url.read_range(start + filled, start + len(buffer))
            buffer[filled : filled + len(rest)] = rest
            filled += len(rest)
        return filled
