"""What this process may use of the machine."""

import os


def usable_cores() -> int:
    """The cores that a scheduler's CPU set leaves us, where the system tells."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
