"""Time zones as users type them: in `wx.yaml`, or in the headings and cells of a spreadsheet."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BeforeValidator

# Only those with one meaning. CST and IST have several, and CET is often written for CEST too.
_HOURS_BY_ABBREVIATION = {"UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "JST": 9, "KST": 9, "HKT": 8}
_OFFSET = re.compile(
    r"(?:[A-Z]{2,4}(?=[+-]))? (?P<sign>[+-]?) (?P<hours>\d\d?) (?: :? (?P<minutes>[0-5]\d) )?",
    re.VERBOSE,
)
_MAX_OFFSET = timedelta(hours=14)


@lru_cache(256)
def parse_zone(text: str) -> tzinfo | None:
    """The zone that text such as Asia/Tokyo, +09:00 or UTC-5 names, or None if that is unclear."""
    if "/" in text:
        try:
            return ZoneInfo(text)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            return None
    text = text.upper().replace(" ", "").replace("\N{MINUS SIGN}", "-")
    if text in _HOURS_BY_ABBREVIATION:
        return timezone(timedelta(hours=_HOURS_BY_ABBREVIATION[text]))
    match = _OFFSET.fullmatch(text)
    if match is None:
        return None
    offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
    if offset > _MAX_OFFSET:
        return None
    return timezone(-offset if match["sign"] == "-" else offset) if offset else UTC


def _as_zone_name(value: Any) -> str:
    name = str(value)
    if parse_zone(name) is None:
        raise ValueError(f"{name!r} is no clear time zone. Write it as Europe/Paris or UTC+1")
    return name


ZoneName = Annotated[str, BeforeValidator(_as_zone_name)]
