"""Whether this process is wx's own, such as the `wx` command, or a user's that calls wx.

wx may end a process of its own that hangs, and never a user's script or notebook.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_in_command = threading.Event()


def is_wx_process() -> bool:
    """Whether this is the `wx` command, or a run that `wx ui` launched."""
    return _in_command.is_set() or "WX_UI_PROCESS" in os.environ


@contextmanager
def as_command() -> Iterator[None]:
    """Count the process as wx's own during the block."""
    _in_command.set()
    try:
        yield
    finally:
        _in_command.clear()
