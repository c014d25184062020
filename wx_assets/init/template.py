"""The text of a first `wx.yaml`. It is written by hand, as a YAML library writes no comments."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wx_catalog.errors import WxError

_HEADER = """\
# Relative paths start at this file. docs/reference/settings.md in wx lists every setting.
catalog: catalog  # All that wx writes goes here. The source is never written to.
datasets:
"""
# The settings that may follow `source`, in the order in which they are written.
_COMMENTS = {
    "rename": "From the source's names.",
    "channels": "Variables or single channels, in this order.",
    "levels": "",
    "static": "These do not change with time, so they are kept apart from the channels.",
    "convert": "Each file is converted from its own units.",
    "derive": "Computed from other fields.",
    "step": "Times in between are left out.",
    "accumulate": "What each of the source's values sums over. The dataset has totals over `step`.",
    "hold": "A slower field keeps its last value, for at most so long.",
    "regrid": "",
    "period": "The time that every variable covers. Later data joins only if the end is null.",
    "splits": "Both ends count: 2023 is the whole year. null leaves an end open.",
    "stats": "",
    "training": "`schedule: fit` fits the learning rate and the rollouts to a run's `steps`.",
    "automation": "`wx ui` would otherwise list the remote source every few seconds.",
}
_OFFERS = {
    "regrid": "To join the files that are on different grids:",
    "encoding": "To store the same values in less space:",
}
_WAYS_TO_TAKE_LESS = {
    "levels": "[500, 850]",
    "region": "{lat: [35, 70], lon: [-20, 40]}",
    "regrid": "1.5",
}
_WIDTH = 94  # Of a line, before it is indented under its dataset.

# Text stays without quotes only where no YAML reader could take it for anything else.
_BARE_DATE = re.compile(r"[1-9][\d-]*", re.ASCII)
_BARE_NAME = re.compile(
    r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)([A-Za-z/]|\d+[dhmrtuv])[\w./-]*", re.ASCII
)


def config_text(
    name: str,
    settings: Mapping[str, Any],
    *,
    heading: Sequence[str] = (),
    remark_on_channels: str = "",
    offers: Mapping[str, Any] | None = None,
) -> str:
    """A wx.yaml for one dataset. `heading` has lines of comment, and `offers` become comments."""
    offers = offers or {}
    lines = _setting_lines("source", {"path": settings["source"]})
    for key in dict.fromkeys([*_COMMENTS, *settings]):
        if key == "source" or key not in settings:
            continue
        comment = _COMMENTS.get(key, "")
        if key == "channels":
            comment += f" {remark_on_channels}"
        lines += [f"# {line}" for line in textwrap.wrap(comment, _WIDTH)]
        lines += _setting_lines(key, settings[key])
    for key, value in offers.items():
        lines += [f"# {_OFFERS[key]}", f"# {key}: {to_yaml(value)}"]
    lines.append("# To take less:")
    for key, example in _WAYS_TO_TAKE_LESS.items():
        if key not in settings and key not in offers:
            lines.append(f"# {key}: {example}")
    dataset = "".join(f"    {line}\n" for line in lines)
    return "\n".join([*heading, f"{_HEADER}  {to_yaml(name)}:\n{dataset}"])


def write_new_config(path: Path, text: str) -> None:
    """Write the file and make its folder, but never write over a file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise WxError(f"{path}: cannot be written ({error.strerror}). Use --config.") from error


def _setting_lines(key: str, value: Any) -> list[str]:
    """A mapping has a line for each entry. All else is written in brackets."""
    bare = _BARE_DATE if key in ("period", "splits") else _BARE_NAME
    if not (isinstance(value, dict) and value):
        return _wrapped(key, value, bare)
    lines = [line for name, entry in value.items() for line in _wrapped(name, entry, bare)]
    return [f"{key}:", *(f"  {line}" for line in lines)]


def _wrapped(key: Any, value: Any, bare: re.Pattern[str]) -> list[str]:
    """One entry, on several lines if it is a long list or mapping."""
    if not (isinstance(value, list | dict) and value):
        return [f"{to_yaml(key)}: {to_yaml(value, bare)}"]
    opening, closing = "[]" if isinstance(value, list) else "{}"
    first, *others = _items(value, bare)
    lines = [f"{to_yaml(key)}: {opening}{first}"]
    for item in others:
        if len(lines[-1]) + len(item) + 2 < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines[-1] += ","
            lines.append(f"  {item}")
    lines[-1] += closing
    return lines


def to_yaml(value: Any, bare: re.Pattern[str] = _BARE_NAME) -> str:
    """A value on one line. Text that does not match `bare` is quoted."""
    if isinstance(value, list):
        return f"[{', '.join(_items(value, bare))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(_items(value, bare))}}}"
    if isinstance(value, str) and bare.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _items(value: list[Any] | dict[Any, Any], bare: re.Pattern[str]) -> list[str]:
    if isinstance(value, list):
        return [to_yaml(item, bare) for item in value]
    return [f"{to_yaml(key)}: {to_yaml(entry, bare)}" for key, entry in value.items()]
