"""Calling a user's own function or class, which a setting names as `module:name`."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wx_catalog.errors import WxError


def resolve(setting: str, path: str, home: Path) -> Any:
    if str(home) not in sys.path:
        sys.path.append(str(home))
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise WxError(
            f"`{setting}: {path}` cannot be imported ({error}). Write it as `module:name`, "
            f"for a module that is installed or lies in {home}."
        ) from error


def call(
    setting: str, path: str | None, default: Callable[..., Any], *given: Any, **options: Any
) -> Any:
    """Modules are also looked for in the working folder, which `wx` sets to that of wx.yaml."""
    maker = default if path is None else resolve(setting, path, Path.cwd())
    try:
        inspect.signature(maker).bind(*given, **options)
    except TypeError as error:
        raise WxError(
            f"`{setting}`: {path or 'the default'} cannot take its arguments ({error}). "
            f"Check `{setting}_options`."
        ) from None
    return maker(*given, **options)
