"""Ranges that are fetched over wx's own sockets are the file's bytes, whatever the server does."""

import re
import ssl
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from wx_catalog.storage import range_request
from wx_catalog.storage.direct import RangeFetcher
from wx_catalog.storage.url import Url

pytestmark = pytest.mark.integration

CONTENT = bytes(range(251)) * 400


@pytest.fixture
def address(web):
    (web.folder / "a").write_bytes(CONTENT)
    range_request._needs_proxy.cache_clear()
    yield f"{web.address}/a"
    range_request._needs_proxy.cache_clear()


def fetched(address, start, size):
    buffer = memoryview(bytearray(size))
    return bytes(buffer[: RangeFetcher(Url(address)).read_into(buffer, start)])


def _ranged(choose):
    def answer(request):
        first, last = choose(*map(int, re.findall(r"\d+", request.headers["Range"])))
        request.headers.replace_header("Range", f"bytes={first}-{last}")

    return answer


@pytest.mark.parametrize(
    "answer",
    [
        lambda _: None,
        lambda _: (200, CONTENT, {}),
        _ranged(lambda first, last: (first, min(last, first + 20_000))),
        _ranged(lambda first, last: (max(first - 1, 0), max(last - 1, first))),
        _ranged(lambda first, last: (first, last + 1)),
    ],
)
def test_replies_with_more_or_less_than_was_asked_for(web, address, answer):
    web.answers = answer
    for start, size in ((0, 10), (7, 70_000), (len(CONTENT) - 5, 10), (0, len(CONTENT))):
        assert fetched(address, start, size) == CONTENT[start : start + size]


@pytest.mark.parametrize("through_proxy", [False, True])
def test_one_thread_has_several_requests_under_way(web, address, monkeypatch, through_proxy):
    if through_proxy:  # The server is its own proxy, and so is asked for the whole address.
        monkeypatch.setenv("http_proxy", web.address)
        monkeypatch.delenv("no_proxy")
        monkeypatch.delenv("NO_PROXY")
    all_asked = threading.Barrier(4)

    def answer(request):
        all_asked.wait(60)
        return request.ranged(CONTENT, {})

    web.answers = answer
    buffers = [memoryview(bytearray(100)) for _ in range(4)]
    fetcher = RangeFetcher(Url(address))
    receivers = [fetcher.ask(buffer, 100 * place) for place, buffer in enumerate(buffers)]
    assert [receive() for receive in receivers] == [100] * 4
    assert b"".join(buffers) == CONTENT[:400]
    assert web.asked == [address if through_proxy else "/a"] * 4


def test_a_reply_that_nobody_waited_for_goes_to_no_other_request(address):
    assert fetched(address, 0, 10) == CONTENT[:10]  # Leaves a connection open.
    RangeFetcher(Url(address)).ask(memoryview(bytearray(10)), 50)
    assert fetched(address, 50, 20) == CONTENT[50:70]


def _certificate(path):
    """Write a key, and a certificate for 127.0.0.1 that is signed with it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + certificate.public_bytes(pem))
    return path


def test_https_needs_a_certificate_that_is_trusted(web, address, tmp_path, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(_certificate(tmp_path / "server.pem"))
    web.socket = context.wrap_socket(web.socket, server_side=True)
    address = address.replace("http:", "https:")

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(_certificate(tmp_path / "other.pem")))
    with pytest.raises(OSError, match="certificate"):
        fetched(address, 7, 70_000)
    assert not web.asked

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "server.pem"))
    monkeypatch.delattr(Url, "read_range")  # The library must not be needed.
    assert fetched(address, 7, 70_000) == CONTENT[7:70_007]
    assert fetched(address, 0, 10) == CONTENT[:10]
