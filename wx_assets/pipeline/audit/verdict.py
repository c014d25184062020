"""What the findings mean under the `audit:` settings: usable frames, warnings and errors."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.schema import AuditConfig
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.audit.checks import CHECKS, SUSPECT, UNUSABLE
from wx_assets.pipeline.audit.findings import Finding
from wx_assets.pipeline.index.splits import within
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import listing
from wx_catalog.times import spans

_MOST_LISTED = 20
_PLURAL = {"is": "are", "has": "have", "never": "never"}
_SEQUEL = {
    "warn": ". It is still used: set `audit` in wx.yaml to exclude or accept it.",
    "exclude": ", which no window or statistic will use.",
    "fail": ". Correct the file, or list the dates under `audit: {exclude: ...}` or `accept`.",
}


@dataclass(frozen=True)
class Audit:
    usable: NDArray[np.bool_]  # For each frame, whether windows and statistics may take it.
    suspect: NDArray[np.bool_]  # For each frame, whether a suspect finding stands against it.
    lines: dict[str, list[str]]  # For each check.
    fatal: dict[str, list[str]]

    @property
    def warnings(self) -> list[str]:
        return [line for lines in self.lines.values() for line in lines]


def judge(findings: list[Finding], config: AuditConfig, store: Store, origins: Origins) -> Audit:
    excluded = within("`audit.exclude`", config.exclude, store.times)
    accepted = within("`audit.accept`", config.accept, store.times)
    usable, suspect, open_findings = ~excluded, np.zeros_like(excluded), []
    for finding in findings:
        frames = slice(finding.first, finding.last + 1)
        unsettled = ~(excluded[frames] | (accepted[frames] & (finding.check not in UNUSABLE)))
        if finding.check in UNUSABLE or (finding.check in SUSPECT and config.suspect == "exclude"):
            usable[frames] &= ~unsettled
        suspect[frames] |= unsettled & (finding.check in SUSPECT)
        for first, last in spans(unsettled):
            open_findings.append(
                finding._replace(first=frames.start + first, last=frames.start + last)
            )
    lines = {check: _lines(check, open_findings, config, store, origins) for check in CHECKS}
    lines["gaps"] = _gaps(store, origins)
    fatal = {check: lines[check] for check in SUSPECT if config.suspect == "fail" and lines[check]}
    if empty := _empty_channels(findings, store, origins):
        fatal["blank"] = empty
    return Audit(usable, suspect, lines, fatal)


def empty_channel(files: str, channel: str) -> str:
    return (
        f"{files}: {channel!r} is blank or infinite at every time. "
        "Fetch it again, or leave it out of `channels`."
    )


def _empty_channels(findings: list[Finding], store: Store, origins: Origins) -> list[str]:
    steps, lost = len(store.times), np.zeros(len(store.channels), int)
    for finding in findings:
        lost[finding.channel] += (finding.check in UNUSABLE) * (finding.last + 1 - finding.first)
    names = [store.channels[channel] for channel in np.flatnonzero(lost == steps)]
    return [empty_channel(origins.files(0, steps, [name]), name) for name in names]


def _lines(
    check: str, findings: list[Finding], config: AuditConfig, store: Store, origins: Origins
) -> list[str]:
    """Channels with the same fault at the same times share a line."""
    own = sorted(finding for finding in findings if finding.check == check)
    groups = [(key, [f.channel for f in same]) for key, same in groupby(own, lambda f: f[1:4])]
    sequel = _SEQUEL["exclude" if check in UNUSABLE else config.suspect]
    if check == "constant":
        sequel = ". If it is no mask or other static field, fetch it again."
    lines = []
    for (first, last, what), channels in groups[:_MOST_LISTED]:
        names = [store.channels[channel] for channel in channels]
        verb, rest = what.split(" ", 1)
        if len(names) > 1:
            what = f"{_PLURAL.get(verb, verb[:-1])} {rest.replace('changes', 'change')}"
        lines.append(
            f"{origins.files(first, last, names)}: {listing(map(repr, names))} {what} at "
            f"{store.times.span(first, last)}{sequel}"
        )
    return lines + _and_more(len(groups), f"findings of the check {check!r}")


def _gaps(store: Store, origins: Origins) -> list[str]:
    times = store.times
    breaks = np.flatnonzero(~times.joined).tolist()
    lines = [
        f"{origins.files(at, at + 1)}: gap from {times.iso(at)} to {times.iso(at + 1)}, "
        f"where the step is {times.duration()}. No window crosses it."
        for at in breaks[:_MOST_LISTED]
    ]
    return lines + _and_more(len(breaks), "gaps")


def _and_more(count: int, what: str) -> list[str]:
    return [f"There are {count - _MOST_LISTED} more {what}."] if count > _MOST_LISTED else []
