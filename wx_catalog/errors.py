"""The error that users catch, and the phrases that its messages share."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

# The advice that ends a message about a damaged catalog.
REPAIR = "Run `wx verify --repair`, or restore the catalog from a copy."


class WxError(Exception):
    """A problem that the user can fix. The message names the thing, the cause and the next step."""


class SettingNeededError(WxError):
    """A refusal of source files that a setting in wx.yaml settles. The message names the setting.

    `wx init` still writes its file after one of these, so that the user can add the setting.
    """


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names with commas. Past `most` of them, the rest are only counted."""
    words = [str(name) for name in names]
    text = ", ".join(words[:most]) or "none"
    if len(words) > most:
        text += f" and {len(words) - most} more"
    return text


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {listing(names)}."


def differences(saved: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """One indented line for each setting that differs."""
    return [
        f"  {key}: was {saved.get(key)!r}, is now {now.get(key)!r}"
        for key in {**saved, **now}
        if saved.get(key) != now.get(key)
    ]


def missing_extra(what: str, extra: str) -> WxError:
    """The error for a feature whose optional packages are not installed."""
    return WxError(
        f"{what} needs wx's extra {extra!r}. In a clone of wx, run `pip install '.[{extra}]'`."
    )
