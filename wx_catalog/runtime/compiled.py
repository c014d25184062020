"""Numba, as wx uses it: without the GIL, and compiled once for each installation."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # No folder for the cache is writable, as in some containers.
            return numba.njit(nogil=True, **options)(function)

    return decorate
