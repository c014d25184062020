"""When the sensor launches a build: a pure decision from this tick and the ticks before it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

# Seconds before a failed build is tried again. The pause doubles with each failure.
_FIRST_PAUSE = 30
_LONGEST_PAUSE = 3600


@dataclass(frozen=True)
class SensorCursor:
    """What the sensor remembers from one tick to the next. Dagster stores it as JSON."""

    seen: str = ""  # A digest of the source files and the settings.
    since: float = 0.0  # When they first had that digest.
    tries: int = 0  # Builds launched for that digest.
    idle_since: float | None = None  # When the last of those was found to have ended.


class Decision(NamedTuple):
    """What a tick does."""

    cursor: SensorCursor
    skip_reason: str | None  # None launches a build.


def decide(
    cursor: SensorCursor,
    inputs_digest: str,
    now: float,
    settle_seconds: float,
    *,
    is_built: bool,
    is_building: bool,
) -> Decision:
    """Build once the inputs have stopped changing, and pause ever longer after each failure.

    The inputs are compared with what was built, never with what was launched. So a change that
    lands during a run is not lost, and one that is undone is a change too.
    """
    if inputs_digest != cursor.seen:
        cursor = SensorCursor(inputs_digest, since=now)
    if is_building:
        return Decision(cursor, "A build is under way. Any change since it began is built next.")
    if is_built:
        return Decision(SensorCursor(inputs_digest, cursor.since), "Up to date.")

    quiet = now - cursor.since
    if quiet < settle_seconds:
        reason = f"Waiting for changes to settle: quiet for {quiet:.0f} of {settle_seconds:g} s."
        return Decision(cursor, reason)
    if cursor.tries:
        idle_since = cursor.idle_since or now
        pause = min(_FIRST_PAUSE * 2 ** min(cursor.tries - 1, 20), _LONGEST_PAUSE)
        left = idle_since + pause - now
        if left > 0:
            reason = f"Build {cursor.tries} of these files failed. Trying again in {left:.0f} s."
            return Decision(replace(cursor, idle_since=idle_since), reason)
    return Decision(replace(cursor, tries=cursor.tries + 1, idle_since=None), None)
