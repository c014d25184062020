"""Calling a user's own function or class, which a setting names as `module:name`."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wx_catalog.errors import WxError


def resolve(setting: str, path: str, folder: Path) -> Any:
    """Import what `path` names, from an installed module or one that lies in `folder`.

    `setting` is the key in wx.yaml that gave the path, for the error message.
    """
    if path.startswith(("__main__:", "__main__.")):
        raise WxError(
            f"`{setting}: {path}` is in a notebook or a script, where wx's other processes cannot "
            f"import it. Put it in a module in {folder}."
        )
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise WxError(
            f"`{setting}: {path}` cannot be imported ({error}). Write it as `module:name`, "
            f"for a module that is installed or lies in {folder}."
        ) from error


def call(
    setting: str, path: str | None, default: Callable[..., Any], *arguments: Any, **options: Any
) -> Any:
    """Call what `path` names, or `default` without one, after checking that the arguments fit.

    Modules are also looked for in the working folder, which `wx` sets to that of wx.yaml.
    """
    function = default if path is None else resolve(setting, path, Path.cwd())
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError as error:
        raise WxError(
            f"`{setting}`: {path or 'the default'} cannot take its arguments ({error}). "
            f"Check `{setting}_options`."
        ) from None
    return function(*arguments, **options)
