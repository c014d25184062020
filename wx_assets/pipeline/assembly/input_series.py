"""The time series of the source channels that a dataset reads, and the times that they give it."""

from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from wx_assets.config.selection import Selection
from wx_assets.formulas.units import same_units
from wx_assets.pipeline.assembly.accumulations import Terms
from wx_assets.pipeline.assembly.channels import check_same_kind, common_units
from wx_assets.pipeline.assembly.conversions import (
    SourcesByChannel,
    wanted_units,
    with_conversions,
)
from wx_assets.pipeline.assembly.derived_channels import Derivations, FieldsRead, own_accumulation
from wx_assets.pipeline.assembly.holding import HeldSeries, after_first_values
from wx_assets.pipeline.assembly.periods import stamped_alike
from wx_assets.pipeline.assembly.series import SourceSeries
from wx_assets.pipeline.assembly.timeline import SeriesSettings, plan_timeline
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.cf.time_units import MIXED_CALENDAR
from wx_assets.sources.model.periods import stated_method
from wx_assets.sources.model.protocol import Correction
from wx_assets.sources.model.selection import (
    accumulate_entry,
    accumulation_setting,
    entry_for,
    in_period,
    seconds_needed_before,
)
from wx_catalog.errors import SettingNeededError, WxError, listing
from wx_catalog.times import GREGORIAN, TimeAxis


@dataclass(frozen=True)
class InputSeries:
    """The dataset's times, and for each source channel that is read, how it makes them."""

    times: TimeAxis
    series: dict[str, SourceSeries]
    units: dict[str, str]  # After `convert`. Empty text where no file says.
    terms: dict[str, Terms]  # For those that are sampled or accumulated.
    held: dict[str, HeldSeries]
    # For each formula that `accumulate` names: the series of its first input, and its terms.
    formula_terms: dict[str, tuple[SourceSeries, Terms]]
    partners: dict[str, str]  # For a wind that must be turned, its other component.
    sums: list[str]  # The source channels and formulas that are sums over the dataset's step.
    notes: list[str]
    corrections: list[Correction] = field(default_factory=list)

    def check_same_units(self, channel: str, partner: str) -> None:
        """Refuse to turn a wind whose components are in different units."""
        if not same_units(self.units[channel], self.units[partner]):
            raise SettingNeededError(
                f"{channel!r} is in {self.units[channel]!r} and {partner!r} in "
                f"{self.units[partner]!r}, but they are turned to east and north together. Name "
                "both under `convert` in wx.yaml."
            )


def sources_by_channel(
    inventory: SourceInventory, channels: list[str], selection: Selection
) -> SourcesByChannel:
    """The source slices that hold each channel. Those outside the period count for nothing."""
    sources: SourcesByChannel = {channel: [] for channel in channels}
    for source_slice in inventory.source_slices:
        names = source_slice.names.channels
        selected = {name: index for index, name in enumerate(names) if name in sources}
        if not selected or not _reaches_period(source_slice, list(selected.values()), selection):
            continue
        for name, last_index in selected.items():
            if source_slice.channel_index(name) != last_index:
                raise WxError(
                    f"{source_slice.file.label}: has two channels named {name!r}. Rename one."
                )
            sources[name].append(source_slice)
    for channel in channels:
        if not sources[channel]:
            raise _not_in_period(channel, inventory)
    return _in_one_calendar(sources)


def plan_input_series(
    sources: SourcesByChannel,
    read: FieldsRead,
    partners: dict[str, str],
    derivations: Derivations,
    selection: Selection,
) -> InputSeries:
    """Join each channel's sources along time, and choose the dataset's times."""
    for channel, source_slices in sources.items():
        check_same_kind(channel, source_slices)
    units = {
        channel: wanted_units(channel, slices[0], selection) or common_units(channel, slices)
        for channel, slices in sources.items()
    }
    sources = with_conversions(sources, selection)
    held = _held_series(sources, selection)
    on_timeline = {name: sources[name] for name in read.as_channels if name not in held}
    settings, corrections = _group_into_series(on_timeline, selection)
    own_count = len(settings)
    for formula, names in read.as_terms.items():
        first = next((name for name in names if name not in held), None)
        if first is None:
            raise WxError(f"`accumulate` in wx.yaml names {formula!r}, whose inputs are all held.")
        setting = own_accumulation(formula, derivations[formula], selection)
        settings[SourceSeries.of([first], sources[first])] = (
            None if setting == "sample" else setting
        )
    if not settings:
        raise WxError(
            f"`hold` in wx.yaml names every channel ({listing(held)}), so none gives the dataset "
            "its times. Leave it out for those that are there at every step."
        )

    timeline = plan_timeline(settings, selection)
    timeline = after_first_values(timeline, list(dict.fromkeys(held.values())))
    planned = list(timeline.terms.items())
    series = {name: each.series for name, each in held.items()}
    terms: dict[str, Terms] = {}
    sums = []
    for own_series, own_terms in planned[:own_count]:
        series |= dict.fromkeys(own_series.channels, own_series)
        terms |= dict.fromkeys(own_series.channels, own_terms)
        sums += own_series.channels if own_series in timeline.sums else []
    formula_terms = dict(zip(read.as_terms, planned[own_count:], strict=True))
    sums += [name for name, (first, _) in formula_terms.items() if first in timeline.sums]
    for shared, channels in _by_shared_sources(sources, sources.keys() - series.keys()).items():
        series |= dict.fromkeys(channels, SourceSeries.of(channels, list(shared)))
    return InputSeries(
        times=timeline.times,
        series=series,
        units=units,
        terms=terms,
        held=held,
        formula_terms=formula_terms,
        partners=partners,
        sums=sums,
        notes=timeline.notes,
        corrections=corrections + timeline.corrections,
    )


def _by_shared_sources(
    sources: SourcesByChannel, channels: set[str]
) -> dict[tuple[SourceSlice, ...], list[str]]:
    groups: dict[tuple[SourceSlice, ...], list[str]] = {}
    for channel, source_slices in sources.items():
        if channel in channels:
            groups.setdefault(tuple(source_slices), []).append(channel)
    return groups


def _held_series(sources: SourcesByChannel, selection: Selection) -> dict[str, HeldSeries]:
    channels_by_limit: dict[str, set[str]] = {}
    for channel, (first, *_) in sources.items():
        limit = entry_for(selection.hold, first.names, first.channel_index(channel))
        if limit:
            channels_by_limit.setdefault(limit, set()).add(channel)
    held: dict[str, HeldSeries] = {}
    for limit, all_channels in channels_by_limit.items():
        for shared, channels in _by_shared_sources(sources, all_channels).items():
            series = SourceSeries.of(channels, list(shared))
            held |= dict.fromkeys(channels, HeldSeries.of(series, limit))
    return held


def _in_one_calendar(sources: SourcesByChannel) -> SourcesByChannel:
    """If some files reach back to Julian dates, give their calendar to the Gregorian ones too.

    The two count the same seconds, and only name the days before October 1582 differently. Any
    other mix of calendars is refused.
    """
    first, *others = distinct = dict.fromkeys(chain.from_iterable(sources.values()))
    if {source.times.calendar for source in distinct} == {MIXED_CALENDAR, GREGORIAN}:
        mixed = {
            source: replace(source, times=TimeAxis(source.times.seconds, MIXED_CALENDAR))
            for source in distinct
        }
        return {name: [mixed[source] for source in slices] for name, slices in sources.items()}
    for source in others:
        if source.times.calendar != first.times.calendar:
            raise WxError(
                f"{source.file.label}: the calendar is {source.times.calendar}, but "
                f"{first.file.label} has {first.times.calendar}. Put them in separate datasets."
            )
    return sources


def _reaches_period(source_slice: SourceSlice, channels: list[int], selection: Selection) -> bool:
    """The first accumulated or held value also needs what comes just before the period."""
    if selection.period is None:
        return bool(len(source_slice.times))
    before = seconds_needed_before(source_slice.piece, source_slice.names, channels, selection)
    return bool(in_period(source_slice.times, selection, before).any())


def _not_in_period(channel: str, inventory: SourceInventory) -> WxError:
    sources = [source for source in inventory.source_slices if channel in source.names.channels]
    seconds = np.sort(np.concatenate([source.times.seconds for source in sources]))
    times = TimeAxis(seconds, sources[0].times.calendar)
    span = f" It runs from {times.span(0, len(times) - 1)}." if len(times) else ""
    return WxError(
        f"{sources[0].file.label}: has no {channel!r} in the period.{span} Check `period`."
    )


def _group_into_series(
    sources: SourcesByChannel, selection: Selection
) -> tuple[SeriesSettings, list[Correction]]:
    """Channels share a series if they have the same sources, method and `accumulate` setting."""
    groups: dict[tuple[tuple[SourceSlice, ...], str | None, str | None], list[str]] = {}
    for channel, source_slices in sources.items():
        setting = _accumulate_setting(channel, source_slices, selection)
        first = source_slices[0]
        method = stated_method(first.piece, first.channel_index(channel))
        groups.setdefault((tuple(source_slices), setting, method), []).append(channel)
    settings = {}
    corrections = []
    for (shared_sources, setting, _), channels in groups.items():
        series = SourceSeries.of(channels, list(shared_sources))
        restamped = stamped_alike(series) if setting == "unset" else series
        if restamped is not series:
            cause = f"{channels[0]!r} has its time at the same place in each period, in all files"
            corrections.append(Correction(shared_sources[0].file.label, cause))
        settings[restamped] = setting
    return settings, corrections


def _accumulate_setting(
    channel: str, sources: list[SourceSlice], selection: Selection
) -> str | None:
    """A channel's `accumulation_setting`. What is marked as over a period is at least "unset"."""
    for source in sources:
        index = source.channel_index(channel)
        setting = accumulation_setting(source.piece, source.names, index, selection)
        if setting:
            return setting
        is_marked = stated_method(source.piece, index) is not None
        if is_marked and not accumulate_entry(source.names, index, selection):
            return "unset"
    return None
