"""The text of a first `wx.yaml`. It is written by hand, as a YAML library writes no comments."""

import json
import re
import textwrap
from pathlib import Path
from typing import Any

from wx_catalog.errors import WxError, listing

_HEADER = """\
# Relative paths start at this file. docs/configuration.md in wx lists every setting.
catalog: catalog  # All that wx writes goes here. The source is never written to.
datasets:
"""
# The settings that may follow `source`, in the order in which they are written.
_COMMENTS = {
    "channels": "Variables or single channels, in this order.",
    "static": "These have one time or none, so they are kept apart from the channels.",
    "step": "The variables have different steps, and this is the longest.",
    "period": "The time that every variable covers. Later data joins only if the end is null.",
    "splits": "Both ends count: 2023 is the whole year. null leaves an end open.",
    "automation": "`wx ui` would otherwise list the remote source every few seconds.",
}
_FOOTER = """\
    # To take less:
    # levels: [500, 850]
    # region: {lat: [35, 70], lon: [-20, 40]}
    # coarsen: 2
"""
_COMMENT_WIDTH = 90

# Text stays without quotes only where no YAML reader could take it for anything else.
_BARE_DATE = re.compile(r"[1-9][\d-]*|\d+h", re.ASCII)
_BARE_NAME = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z/][\w./-]*", re.ASCII)


def config_text(name: str, settings: dict[str, Any], left_out: list[str]) -> str:
    """A wx.yaml for one dataset. A comment names the variables that `channels` leaves out."""
    lines = ["source:", f"  path: {_to_yaml(settings['source'])}"]
    for key, comment in _COMMENTS.items():
        if key not in settings:
            continue
        if key == "channels" and left_out:
            comment += f" Left out: {listing(map(_to_yaml, left_out))}."
        lines += [f"# {line}" for line in textwrap.wrap(comment, _COMMENT_WIDTH)]
        lines += _setting_lines(key, settings[key])
    dataset = "".join(f"    {line}\n" for line in lines)
    return f"{_HEADER}  {_to_yaml(name)}:\n{dataset}{_FOOTER}"


def write_new_config(path: Path, text: str) -> None:
    """Write the file and make its folder, but never write over a file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise WxError(f"{path}: cannot be written ({error.strerror}). Use --config.") from error


def _setting_lines(key: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        entries = [f"  {name}: {_to_yaml(entry, _BARE_DATE)}" for name, entry in value.items()]
        return [f"{key}:", *entries]
    bare = _BARE_DATE if key in ("period", "step") else _BARE_NAME
    return [f"{key}: {_to_yaml(value, bare)}"]


def _to_yaml(value: Any, bare: re.Pattern[str] = _BARE_NAME) -> str:
    """A value or a list on one line. Text that does not match `bare` is quoted."""
    if isinstance(value, list):
        items = [_to_yaml(item, bare) for item in value]
        return f"[{', '.join(items)}]"
    if isinstance(value, str) and bare.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
