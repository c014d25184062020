"""Numba, as wx uses it: without the GIL, and compiled once for each installation."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from inspect import getfile
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(uses: Sequence[ModuleType] = (), **options: Any) -> Callable[[Function], Function]:
    """A decorator that compiles a function with `numba.njit`, which takes the options.

    Numba's cache notices changes to the function's own file alone. So name in `uses` the other
    modules whose code is compiled into it.
    """
    options.setdefault("_nrt", True)  # Or it would count references only if its first caller does.

    def decorate(function: Function) -> Function:
        import numba  # Slow to import, and most commands compile nothing.

        try:
            dispatcher = numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # No folder for the cache is writable, as in some containers.
            return numba.njit(nogil=True, **options)(function)
        if hasattr(dispatcher, "_cache"):  # It has none under NUMBA_DISABLE_JIT.
            _make_saving_optional(dispatcher._cache)
            _watch_too(dispatcher._cache, uses)
        return dispatcher

    return decorate


def _watch_too(cache: Any, modules: Sequence[ModuleType]) -> None:
    """Have Numba take its cache for stale once the file of one of these modules has changed."""
    if modules:
        hashes = [sha256(Path(getfile(module)).read_bytes()).digest() for module in modules]
        cache._cache_file._source_stamp = (cache._cache_file._source_stamp, *hashes)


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
