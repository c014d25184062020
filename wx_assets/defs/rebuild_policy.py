"""What the sensor launches: a pure decision from this tick and the ticks before it."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from wx_assets.config.schema import AutomationConfig

# Seconds before a failed run is tried again. The pause doubles with each failure.
_FIRST_PAUSE = 30
_LONGEST_PAUSE = 3600


@dataclass(frozen=True)
class SensorCursor:
    """What the sensor remembers from one tick to the next. Dagster stores it as JSON."""

    seen: str = ""  # A digest of the source files and the settings.
    since: float = 0.0  # When they first had that digest.
    tries: int = 0  # Builds launched for that digest.
    idle_since: float | None = None  # When the last of those was found to have ended.
    is_reported: bool = False  # Whether a run has told Dagster of these inputs.
    was_new: bool = False  # Whether the last tick was the first to see them.


class Situation(NamedTuple):
    """What a tick finds."""

    digest: str  # Of the source files and the settings, or of why they cannot be built.
    obstacle: str | None = None  # Why they cannot, such as a mistake in wx.yaml.
    is_built: bool = False  # The latest version came from them.
    is_shown: bool = False  # And Dagster shows all its assets as fresh.
    is_building: bool = False
    has_history: bool = True  # Dagster has some asset that a change would make stale.


class Decision(NamedTuple):
    """What a tick does. A "report" makes the inputs alone, so Dagster sees what is stale."""

    cursor: SensorCursor
    launch: Literal["build", "report"] | None
    skip_reason: str | None = None


def pause_after(failures: int) -> float:
    """The seconds to wait before trying again."""
    return min(_FIRST_PAUSE * 2 ** min(failures - 1, 20), _LONGEST_PAUSE)


def decide(
    cursor: SensorCursor, found: Situation, now: float, config: AutomationConfig
) -> Decision:
    """Report a change at once, build when it has settled, and pause ever longer after a failure.

    The inputs are compared with what was built, never with what was launched. So a change that
    lands during a run is not lost, and one that is undone is a change too.
    """
    is_new = found.digest != cursor.seen
    keeps_changing = is_new and cursor.was_new
    if is_new:
        cursor = SensorCursor(found.digest, since=now)
    cursor = replace(cursor, was_new=is_new)
    if found.is_building:
        return Decision(cursor, None, "A build is under way. Any later change is built next.")
    report = Decision(replace(cursor, is_reported=True), "report")
    if found.obstacle:  # One that is gone by the next tick was only a file being saved.
        return Decision(cursor, None, found.obstacle) if is_new or cursor.is_reported else report
    if found.is_shown:
        return Decision(SensorCursor(cursor.seen, cursor.since), None, "Up to date.")

    quiet = now - cursor.since
    if quiet < config.settle_seconds and not found.is_built:
        builds_next = quiet + config.poll_seconds >= config.settle_seconds
        if found.has_history and not (cursor.is_reported or keeps_changing or builds_next):
            return report
        reason = f"quiet for {quiet:.0f} of {config.settle_seconds:g} s"
        return Decision(cursor, None, f"Waiting for changes to settle: {reason}.")
    if cursor.tries:
        idle_since = cursor.idle_since or now
        left = idle_since + pause_after(cursor.tries) - now
        if left > 0:
            reason = f"Build {cursor.tries} of these files failed. Trying again in {left:.0f} s."
            return Decision(replace(cursor, idle_since=idle_since), None, reason)
    return Decision(replace(cursor, tries=cursor.tries + 1, idle_since=None), "build")
