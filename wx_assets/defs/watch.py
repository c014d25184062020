"""When to build: a pure decision from what one tick sees and what the last ones remembered."""

from dataclasses import dataclass, replace

_FIRST_PAUSE, _LONGEST_PAUSE = 30, 3600  # Seconds before a failed build is tried again.


@dataclass(frozen=True)
class Memory:
    seen: str = ""  # A digest of files and settings.
    since: float = 0.0  # When they first looked so.
    tries: int = 0  # Builds launched for them.
    idle_since: float | None = None  # When the last of those was found to have ended.


def decide(
    memory: Memory, seen: str, now: float, settle: float, *, is_built: bool, is_building: bool
) -> tuple[Memory, str | None]:
    """What to remember, and why not to build, or None to build.

    The digest is compared with what was built, never with what was launched. So a change that
    lands during a run is not lost, and one that is undone is a change too.
    """
    if seen != memory.seen:
        memory = Memory(seen, now)
    if is_building:
        return memory, "A build is under way. Any change since it began is built next."
    if is_built:
        return Memory(seen, memory.since), "Up to date."
    if (quiet := now - memory.since) < settle:
        return memory, f"Waiting for changes to settle: quiet for {quiet:.0f} of {settle:g} s."
    if memory.tries:
        idle_since = memory.idle_since or now
        pause = min(_FIRST_PAUSE * 2 ** min(memory.tries - 1, 20), _LONGEST_PAUSE)
        if (left := idle_since + pause - now) > 0:
            reason = f"Build {memory.tries} of these files failed. Trying again in {left:.0f} s."
            return replace(memory, idle_since=idle_since), reason
    return replace(memory, tries=memory.tries + 1, idle_since=None), None
