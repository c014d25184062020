"""Starting real processes, waiting on them, and leaving none behind."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress


def wait_until(condition, seconds=180, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def started(command, **options):
    """A process in a group of its own."""
    process = subprocess.Popen(
        list(map(str, command)),
        start_new_session=True,
        text=True,
        **options,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def group_has_ended(process):
    table = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
    rows = (line.split() for line in table.splitlines())
    return not any(int(group) == process.pid and state[0] != "Z" for group, state in rows)
