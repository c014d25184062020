"""The text of a first `wx.yaml`."""

import json
import re
import textwrap
from pathlib import Path
from typing import Any

from wx_catalog.errors import WxError, listing

_HEAD = """\
# Relative paths start at this file. docs/configuration.md in wx lists every setting.
catalog: catalog  # All that wx writes goes here. The source is never written to.
datasets:
"""
_COMMENTS = {
    "channels": "Variables or single channels, in this order.",
    "static": "These have one time or none, so they are kept apart from the channels.",
    "step": "The variables have different steps, and this is the longest.",
    "period": "The time that every variable covers.",
    "splits": "Both ends count: 2023 is the whole year. null leaves an end open.",
    "automation": "`wx ui` would otherwise list the remote source every few seconds.",
}
_MORE = """\
    # To take less:
    # levels: [500, 850]
    # region: {lat: [35, 70], lon: [-20, 40]}
    # coarsen: 2
"""


def write_config(
    path: Path | None, name: str, settings: dict[str, Any], left_out: dict[str, str]
) -> str:
    """Returns the text. With a `path`, also writes it, but never over a file."""
    lines = ["source:", f"  path: {_yaml(settings['source'])}"]
    for key, comment in _COMMENTS.items():
        if key in settings:
            unfit = f" Left out: {listing(map(_yaml, left_out))}." * (
                key == "channels" and bool(left_out)
            )
            lines += [f"# {line}" for line in textwrap.wrap(comment + unfit, 90)]
            lines += _entry(key, settings[key])
    text = f"{_HEAD}  {_yaml(name)}:\n" + "".join(f"    {line}\n" for line in lines) + _MORE
    if path is not None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise WxError(f"{path}: cannot be written ({error.strerror}). Use --config.") from error
    return text


def _entry(key: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        return [
            f"{key}:",
            *(f"  {inner}: {_yaml(each, dates=True)}" for inner, each in value.items()),
        ]
    return [f"{key}: {_yaml(value, dates=key in ('period', 'step'))}"]


def _yaml(value: Any, *, dates: bool = False) -> str:
    """Text stays bare only where no YAML reader could take it for anything else."""
    if isinstance(value, list):
        return f"[{', '.join(_yaml(each, dates=dates) for each in value)}]"
    plain = (
        r"[1-9][\d-]*|\d+h"
        if dates
        else r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z/][\w./-]*"
    )
    if isinstance(value, str) and re.fullmatch(plain, value, re.ASCII):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
