"""What surrounds each call of a `Project`: checked arguments, and freshly imported user code."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import ParamSpec, TypeVar

from pydantic import ConfigDict, ValidationError, validate_call

from wx_catalog.errors import WxError, suggestion

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_NEVER_IMPORTED_AGAIN = ("__main__", "__mp_main__", "wx_assets", "wx_catalog", "wx_training")


def with_wx_errors(method: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Check a method's arguments by its annotations, and raise what a user can fix as `WxError`."""
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, title=method.__name__)
    validated = validate_call(config=config)(method)
    names = list(inspect.signature(method).parameters)

    @functools.wraps(method)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        try:
            return validated(*arguments, **keywords)
        except ValidationError as error:
            if error.title != method.__name__:
                raise
            raise WxError(f"{method.__qualname__}: {_describe_mistake(error, names)}") from None
        except OSError as error:
            if not error.filename:
                raise
            raise WxError(
                f"{error.filename}: {error.strerror}. Check the disk and its permissions."
            ) from error

    return call


def _describe_mistake(error: ValidationError, names: list[str]) -> str:
    mistake = max(error.errors(), key=lambda each: each["type"].startswith("unexpected"))
    place = mistake["loc"][0]
    if mistake["type"] == "unexpected_positional_argument":
        return f"give {mistake['input']!r:.60} by its keyword."
    name = names[place] if isinstance(place, int) else place
    if mistake["type"] == "unexpected_keyword_argument":
        return f"there is no argument {name!r}. {suggestion(name, names[1:])}"
    if mistake["type"].startswith("missing"):
        return f"`{name}` is required."
    return f"`{name}` is {mistake['input']!r:.60}. {mistake['msg']}."


@contextmanager
def fresh_modules(folder: Path) -> Iterator[None]:
    """Have the modules in a project's folder imported anew, as a command's own process does.

    A build hashes the file of a user's reader, so it must not run an older import of that file.
    Afterwards the caller has its own imports and `sys.path` back.
    """
    was_on_path = str(folder) in sys.path
    imported_before = _forget_modules_in(folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        _forget_modules_in(folder)
        sys.modules.update(imported_before)
        if not was_on_path and str(folder) in sys.path:
            sys.path.remove(str(folder))


def _forget_modules_in(folder: Path) -> dict[str, ModuleType]:
    """Take the modules and packages that lie right in a folder out of `sys.modules`."""
    stems = {path.stem for path in folder.iterdir()}.difference(_NEVER_IMPORTED_AGAIN)
    own = {name for name in stems if _lies_in(sys.modules.get(name), folder)}
    names = [name for name in list(sys.modules) if name.partition(".")[0] in own]
    return {name: sys.modules.pop(name) for name in names}


def _lies_in(module: ModuleType | None, folder: Path) -> bool:
    spec = getattr(module, "__spec__", None)
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(place).parent.resolve() == folder.resolve() for place in places if place)
