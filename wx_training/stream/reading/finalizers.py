"""Cleaning up after a dropped object in a way that cannot swallow a Ctrl-C.

Python raises KeyboardInterrupt in whichever line runs next on the main thread, and discards it if
that line is in `__del__` or `weakref.finalize`. So these finalizers run no line of Python at all.
"""

import weakref
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

# A weak reference calls back only while it is itself alive.
_references: dict[int, Any] = {}
_keys = count()


def when_dropped(owner: object, function: Callable[[Any], object], argument: object) -> None:
    """Call `function(argument)` once nothing refers to `owner` any more.

    `function` must be written in C and must not wait, as is true of `deque.append`.
    """
    key = next(_keys)
    # A callback is passed its weak reference, which `next` and `pop` take for an unused default.
    call = partial(next, map(function, [argument]))
    forget = partial(_references.pop, key)
    _references[key] = weakref.ref(owner, call), weakref.ref(owner, forget)
