"""What this process may use of the machine."""

import os
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """The cores that a scheduler's CPU set leaves us, where the system tells."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_memory() -> int:
    """The machine's bytes of memory, or fewer if a container or a scheduler's job limits them."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().strip().rpartition("::/")[2])
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):
                limits.append(int(("/sys/fs/cgroup" / group / "memory.max").read_text()))
    return min(limits)
