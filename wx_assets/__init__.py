"""Makes wx's artifacts from source files: from Python with `Project`, or as Dagster assets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wx_assets.api.project import Project
    from wx_assets.defs.component import WxComponent
    from wx_assets.defs.project import load_definitions

__all__ = ["Project", "WxComponent", "load_definitions"]

_MODULES = {
    "Project": "wx_assets.api.project",
    "WxComponent": "wx_assets.defs.component",
    "load_definitions": "wx_assets.defs.project",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use: Dagster takes a second that `wx --help` must not."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
