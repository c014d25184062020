"""Makes wx's artifacts from source files. `load_definitions` gives them as Dagster assets."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wx_assets.defs.project import load_definitions

__all__ = ["load_definitions"]


def __getattr__(name: str) -> Any:
    """Import `load_definitions` on first use: Dagster takes a second that `wx --help` must not."""
    if name != "load_definitions":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from wx_assets.defs.project import load_definitions

    return load_definitions
