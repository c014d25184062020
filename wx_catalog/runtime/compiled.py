"""Numba, as wx uses it: without the GIL, and compiled once for each installation."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """A decorator that compiles a function with `numba.njit`, which takes the options."""

    def decorate(function: Function) -> Function:
        import numba  # Slow to import, and most commands compile nothing.

        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # No folder for the cache is writable, as in some containers.
            return numba.njit(nogil=True, **options)(function)

    return decorate
