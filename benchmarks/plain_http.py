"""The yardstick for remote reads and writes: threads that send plain requests, unchecked."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

_PUT_TRIES = 20


def rate(request, jobs, threads):
    """Bytes a second of `request(thread's state, *job)` over all jobs."""
    state = threading.local()
    with ThreadPoolExecutor(threads) as pool:
        started = time.perf_counter()
        total = sum(pool.map(lambda job: request(state, *job), jobs))
        return total / (time.perf_counter() - started)


def _send(state, method, address, body=None, headers=None):
    parts = urlsplit(address)
    if not hasattr(state, "connection"):
        state.connection = HTTPConnection(parts.netloc)
        state.buffer = memoryview(bytearray())
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    state.connection.request(method, target, body, headers or {})
    reply = state.connection.getresponse()
    if reply.status not in (200, 206):
        raise ConnectionError(f"The server answers {reply.status}.")
    return reply


def get(state, address, start, size):
    """Fetch a range into a buffer that the thread keeps."""
    reply = _send(state, "GET", address, headers={"Range": f"bytes={start}-{start + size - 1}"})
    if len(state.buffer) < size:
        state.buffer = memoryview(bytearray(size))
    assert reply.readinto(state.buffer[:size]) == size
    return size


def download(state, address, size, path):
    """Fetch a file, and have it on the disk."""
    get(state, address, 0, size)
    with path.open("wb") as file:
        file.write(state.buffer[:size])
        os.fsync(file.fileno())
    return size


def put(state, address, path):
    """Send a file. SeaweedFS drops some uploads that run at once, so each has several tries."""
    content = path.read_bytes()
    for _ in range(_PUT_TRIES):
        try:
            _send(state, "PUT", address, content).read()
        except ConnectionError:
            state.connection.close()
        else:
            return len(content)
    raise ConnectionError(f"{path} was not taken.")
