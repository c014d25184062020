"""The one error that users catch, and phrases that its messages share."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class WxError(Exception):
    """A problem that the user can fix. The message names the thing, the cause and the next step."""


class SettingNeededError(WxError):
    """A refusal of source files that a setting in wx.yaml settles. The message names the setting.

    `wx init` still writes its file after one of these, so that the user can add the setting.
    """


def listing(names: Iterable[object], most: int = 12) -> str:
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return (", ".join(words[:most]) or "none") + rest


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
    return WxError(
        f"{what} needs wx's extra {extra!r}. In a clone of wx, run `pip install '.[{extra}]'`."
    )


REPAIR = "Run `wx verify --repair`, or restore the catalog from a copy."
