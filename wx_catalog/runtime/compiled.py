"""Numba, as wx uses it: without the GIL, and compiled once for each installation."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """A decorator that compiles a function with `numba.njit`, which takes the options."""

    def decorate(function: Function) -> Function:
        import numba  # Slow to import, and most commands compile nothing.

        try:
            dispatcher = numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # No folder for the cache is writable, as in some containers.
            return numba.njit(nogil=True, **options)(function)
        if hasattr(dispatcher, "_cache"):  # It has none under NUMBA_DISABLE_JIT.
            _make_saving_optional(dispatcher._cache)
        return dispatcher

    return decorate


def _make_saving_optional(cache: Any) -> None:
    """Have Numba go on if it cannot save what it has compiled, as on a full disk."""
    save = cache.save_overload

    def save_if_possible(*arguments: Any) -> None:
        try:
            save(*arguments)
        except OSError:
            # Numba writes its index first, which may now name the code of an older function.
            with suppress(OSError):
                cache.flush()

    cache.save_overload = save_if_possible
