"""How many cores and how much memory this process may use.

A container or a scheduler's job usually gets less than the machine has. Its limit may be set on
any control group (version 1 or 2) above the process, so `proclimits` looks at all of them.
"""

import math
import os

import proclimits


def usable_cores() -> int:
    """The number of cores that the process's affinity and any CPU quota leave it.

    A quota of part of a core is rounded up.
    """
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    quota = proclimits.get_cpu_limit()
    return min(cores, math.ceil(quota)) if quota else cores


def usable_memory() -> int:
    """The machine's bytes of memory, or fewer if a container or a scheduler's job limits them."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    budget = proclimits.get_memory_budget()
    return installed if budget is None else min(installed, budget.limit)
