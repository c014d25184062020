"""What a dataset says of itself in a terminal and in a notebook. No field is read for it."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.statistics import Statistics
from wx_catalog.artifacts.store import Store
from wx_catalog.channels import variable_and_level
from wx_catalog.errors import listing
from wx_catalog.times import GREGORIAN, TimeAxis

_WIDTH = 100
_INDENT = 12
_MOST_VARIABLES = 40
_LEFT = 'style="text-align: left"'


class Overview(NamedTuple):
    """The parts of a dataset that its text and its HTML are made from."""

    title: str
    store: Store
    events: EventIndex
    stats: Statistics
    units: Sequence[str]

    def as_text(self) -> str:
        """A line with the title and the size, and a labelled line for each fact."""
        steps, channels, *_ = self.store.shape
        size = "x".join(map(str, self.store.grid.field_shape))
        if len(self.store.grid.dims) == 1:
            size += " points"
        lines = [f"<{self.title}: {steps} steps, {channels} channels, {size}>"]
        for label, text in self._facts():
            start = f"  {label}".ljust(_INDENT - 1) + " "
            lines += textwrap.wrap(
                text, _WIDTH, initial_indent=start, subsequent_indent=" " * _INDENT
            )
        return "\n".join(lines)

    def as_html(self, recipes: Mapping[str, str]) -> str:
        """A table of the facts, and one of the channels' statistics that the reader may unfold.

        `recipes` says how the computed channels were made.
        """
        facts = "".join(
            f"<tr><th {_LEFT}>{escape(label)}</th><td {_LEFT}>{escape(text)}</td></tr>"
            for label, text in self._facts()
        )
        names = ("mean", "std", "min", "max")
        rows = [
            _row("th", ["channel", "units", *names, "normalization", "made as" if recipes else ""])
        ]
        for index, channel in enumerate(self.store.channels):
            figures = [f"{self.stats.values[name][index]:.5g}" for name in names]
            method = self.stats.methods[index]["method"]
            cells = [channel, self.units[index], *figures, method, recipes.get(channel, "")]
            rows.append(_row("td", cells))
        return (
            f"<div><b>{escape(self.title)}</b><table>{facts}</table>"
            "<details><summary>Statistics of the training split</summary>"
            f"<table>{''.join(rows)}</table></details></div>"
        )

    def _facts(self) -> list[tuple[str, str]]:
        times = self.store.times
        facts = [
            ("Period", _describe_period(times)),
            ("Grid", str(self.store.grid).removeprefix("of ")),
            ("Channels", _describe_channels(self.store.channels, self.units)),
        ]
        static = self.store.artifact.identity["static"]["names"]
        if static:
            facts.append(("Static", listing(static, _MOST_VARIABLES)))
        for number, split in enumerate(self.events.splits):
            frames = self.events.frames(split)
            text = f"{split}: {len(frames):,} steps"
            if len(frames):
                text += f", {times.span(frames[0], frames[-1])}"
            facts.append(("" if number else "Splits", text))
        return facts


def _describe_period(times: TimeAxis) -> str:
    text = times.span(0, len(times) - 1)
    if len(times) > 1:
        text += f", every {times.duration()}"
    gaps = int((~times.joined).sum())
    if gaps:
        text += f", with {gaps:,} gap{'s' if gaps > 1 else ''}"
    if times.calendar != GREGORIAN:
        text += f", in the {times.calendar} calendar"
    return text


def _describe_channels(channels: Sequence[str], units: Sequence[str]) -> str:
    """The channels in their order, with the levels of a variable taken together."""
    phrases = []
    pairs = zip(channels, units, strict=True)
    for (variable, unit), group in groupby(pairs, _variable_and_units):
        names = [name for name, _ in group]
        phrase = names[0]
        if len(names) > 1:
            phrase = f"{variable} on {len(names)} levels"
        phrases.append(f"{phrase} ({unit})" if unit else phrase)
    return listing(phrases, _MOST_VARIABLES)


def _variable_and_units(channel_and_units: tuple[str, str]) -> tuple[str, str]:
    channel, units = channel_and_units
    variable, level = variable_and_level(channel)
    return (variable if level is not None else f"{channel} alone"), units


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
