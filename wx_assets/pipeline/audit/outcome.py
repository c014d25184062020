"""Applying the `audit:` settings to the faults that were found.

The outcome says which frames may be used, what to warn of, and whether the build must fail.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import show_range
from wx_assets.config.schema import AuditConfig
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.audit.checks import CHECKS, SUSPECT, UNUSABLE
from wx_assets.pipeline.audit.date_ranges import describe_coverage, frames_within
from wx_assets.pipeline.audit.findings import Finding, Findings
from wx_assets.pipeline.audit.ranges import find_impossible_values
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import listing
from wx_catalog.times import spans

_MAX_LISTED = 20  # Messages of one check.
_IRREGULAR_PLURALS = {"is": "are", "has": "have", "never": "never", "reaches": "reach"}
# How a message ends, for each value of `audit.suspect`.
_ENDINGS = {
    "warn": ". It is still used: set `audit` in wx.yaml to exclude or accept it.",
    "exclude": ", which no window or statistic will use.",
    "fail": ". Correct the file, or list the dates under `audit: {exclude: ...}` or `accept`.",
}
_RANGE_ADVICE = " If the file misstates its units, set `units` on its source."


@dataclass(frozen=True)
class Audit:
    """The outcome of the audit of a store, under the user's settings."""

    usable: NDArray[np.bool_]  # For each frame, whether windows and statistics may take it.
    suspect: NDArray[np.bool_]  # For each frame, whether a suspect finding stands against it.
    lines: dict[str, list[str]]  # The messages of each check. One that passed has none.
    fatal: dict[str, list[str]]  # The messages of those checks that fail the build.
    notes: list[str]  # Of settings that have no effect.

    @property
    def warnings(self) -> list[str]:
        """The messages of all checks, and the notes."""
        warnings = []
        for messages in self.lines.values():
            warnings += messages
        return warnings + self.notes


def apply_audit_settings(
    found: Findings,
    config: AuditConfig,
    store: Store,
    origins: Origins,
    rename: Mapping[str, str] | None = None,
) -> Audit:
    """Decide what each finding means for the build.

    A finding is dropped at the dates that `audit.exclude` names. It is also dropped at those of
    `audit.accept`, unless the field is blank or infinite. `rename` is the dataset's setting, by
    which the check `range` knows a renamed channel.
    """
    findings = found.faults + find_impossible_values(found, store, origins, rename or {})
    excluded = frames_within("`audit.exclude`", config.exclude, store.times)
    accepted = frames_within("`audit.accept`", config.accept, store.times)
    standing = []
    for finding in findings:
        standing += _standing_parts(finding, excluded, accepted)

    usable = ~excluded
    suspect = np.zeros_like(excluded)
    for finding in standing:
        frames = slice(finding.first, finding.last + 1)
        if finding.check in UNUSABLE:
            usable[frames] = False
        elif finding.check in SUSPECT:
            suspect[frames] = True
    if config.suspect == "exclude":
        usable &= ~suspect

    messages = {check: _messages(check, standing, config, store, origins) for check in CHECKS}
    messages["gaps"] = _gap_messages(store, origins)
    fatal = {}
    if config.suspect == "fail":
        fatal = {check: messages[check] for check in SUSPECT if messages[check]}
    empty_channels = _empty_channel_messages(findings, store, origins)
    if empty_channels:
        fatal["blank"] = empty_channels
    return Audit(usable, suspect, messages, fatal, _idle_setting_notes(findings, config, store))


def empty_channel_message(files: str, channel: str) -> str:
    """Word the error for a channel that has no usable field at all."""
    return (
        f"{files}: {channel!r} is blank or infinite at every time. "
        "Fetch it again, or leave it out of `channels`."
    )


def _idle_setting_notes(findings: list[Finding], config: AuditConfig, store: Store) -> list[str]:
    """Warn of each entry of `audit.exclude` and `audit.accept` that changes nothing."""
    acceptable = np.zeros(len(store.times), bool)
    for finding in findings:
        if finding.check not in UNUSABLE:
            acceptable[finding.first : finding.last + 1] = True
    notes = []
    for key, date_ranges in (("exclude", config.exclude), ("accept", config.accept)):
        setting = f"`audit.{key}`"
        for first, last in date_ranges:
            frames = frames_within(setting, [(first, last)], store.times)
            dates = first if first and first == last else show_range((first, last))
            if not frames.any():
                notes.append(
                    f"{setting} in wx.yaml has {dates}, which matches no time step. "
                    f"Correct or remove it. {describe_coverage(store.times)}"
                )
            elif key == "accept" and not acceptable[frames].any():
                notes.append(
                    f"{setting} in wx.yaml has {dates}, which matches no suspect step. "
                    "Correct or remove it. Blank and infinite fields cannot be accepted."
                )
    return notes


def _standing_parts(
    finding: Finding, excluded: NDArray[np.bool_], accepted: NDArray[np.bool_]
) -> list[Finding]:
    """Cut a finding down to the frames that the settings neither exclude nor accept."""
    frames = slice(finding.first, finding.last + 1)
    stands = ~excluded[frames]
    if finding.check not in UNUSABLE:
        stands &= ~accepted[frames]
    return [
        finding._replace(first=finding.first + first, last=finding.first + last)
        for first, last in spans(stands)
    ]


def _messages(
    check: str, findings: list[Finding], config: AuditConfig, store: Store, origins: Origins
) -> list[str]:
    """Word the findings of one check. Channels with the same fault and times share a message."""
    of_check = sorted(finding for finding in findings if finding.check == check)
    by_fault = groupby(of_check, lambda finding: (finding.first, finding.last, finding.description))
    groups = [list(group) for _, group in by_fault]
    ending = _ending(check, config)
    messages = [_describe(group, store, origins) + ending for group in groups[:_MAX_LISTED]]
    return messages + _and_more(len(groups), f"findings of the check {check!r}")


def _describe(findings: list[Finding], store: Store, origins: Origins) -> str:
    """Name the files, channels, fault and times of findings that differ only in their channel."""
    finding = findings[0]
    names = [store.channels[other.channel] for other in findings]
    files = origins.files(finding.first, finding.last, names)
    fault = _in_plural(finding.description) if len(names) > 1 else finding.description
    period = store.times.span(finding.first, finding.last)
    return f"{files}: {listing(map(repr, names))} {fault} at {period}"


def _in_plural(description: str) -> str:
    """Turn "is blank" into "are blank", "looks ..." into "look ...", and so on."""
    verb, rest = description.split(" ", 1)
    verb = _IRREGULAR_PLURALS.get(verb, verb.removesuffix("s"))
    return f"{verb} {rest.replace('changes', 'change')}"


def _ending(check: str, config: AuditConfig) -> str:
    """What follows from a fault, or what to do about it."""
    if check == "constant":
        return ". If it is no mask or other static field, fetch it again."
    if check == "range":
        return _ENDINGS[config.suspect] + _RANGE_ADVICE
    return _ENDINGS["exclude" if check in UNUSABLE else config.suspect]


def _gap_messages(store: Store, origins: Origins) -> list[str]:
    times = store.times
    before_gaps = np.flatnonzero(~times.joined).tolist()
    messages = [
        f"{origins.files(frame, frame + 1)}: gap from {times.iso(frame)} to "
        f"{times.iso(frame + 1)}, where the step is {times.duration()}. No window crosses it."
        for frame in before_gaps[:_MAX_LISTED]
    ]
    return messages + _and_more(len(before_gaps), "gaps")


def _empty_channel_messages(findings: list[Finding], store: Store, origins: Origins) -> list[str]:
    steps = len(store.times)
    unusable_steps = np.zeros(len(store.channels), int)
    for finding in findings:
        if finding.check in UNUSABLE:
            unusable_steps[finding.channel] += finding.last + 1 - finding.first
    names = [store.channels[channel] for channel in np.flatnonzero(unusable_steps == steps)]
    return [empty_channel_message(origins.files(0, steps, [name]), name) for name in names]


def _and_more(count: int, noun: str) -> list[str]:
    if count <= _MAX_LISTED:
        return []
    return [f"There are {count - _MAX_LISTED} more {noun}."]
