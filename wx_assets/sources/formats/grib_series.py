"""Sorting the GRIB fields of one variable into time series."""

from collections import defaultdict
from typing import Literal, NamedTuple

from wx_assets.sources.formats.grib_decoding import GribMessage
from wx_assets.sources.formats.grib_messages import ByteRanges
from wx_assets.sources.formats.grib_qualifiers import joined
from wx_assets.sources.formats.grib_times import GribTimes, is_whole_months, read_times
from wx_assets.sources.formats.grib_variables import GribVariable
from wx_assets.sources.model.protocol import ForecastSteps, TimePeriods
from wx_catalog.times import DAY

# These may change along one series, as the model version does along a year of hindcasts.
_VARIANT_KEYS = {
    1: {
        "version": ["referenceDate"],
        "param": ["table2Version", "indicatorOfParameter"],
        "perturbation": ["identificationNumber"],
    },
    2: {
        "version": ["YearOfModelVersion", "MonthOfModelVersion", "DayOfModelVersion"],
        "param": ["discipline", "parameterCategory", "parameterNumber"],
        "perturbation": ["typeOfEnsembleForecast"],
    },
}

Variant = tuple[str, ...]  # Texts that tell two fields apart if they are for the same time.


class GribField(NamedTuple):
    """One field of a variable."""

    times: GribTimes
    byte_ranges: ByteRanges
    member: int | None  # Of an ensemble.
    variant: Variant
    preliminary: bool  # ERA5T, which final ERA5 replaces.
    precision: float  # The distance between two packed values, or 0.

    @property
    def lead_hours(self) -> float:
        """How long after the start of its forecast it is valid."""
        return self.times.lead_hours

    @property
    def step(self) -> tuple[int, float]:
        """Its valid time and lead time, which a series has only once."""
        return self.times.valid, self.times.lead_hours

    @property
    def period_seconds(self) -> int | None:
        """The length of the period that it covers, if that is known."""
        return self.times.period[1] - self.times.period[0] if self.times.period else None


def read_variant(message: GribMessage) -> Variant:
    """What may tell a message from another of the same variable, member and time."""
    variant = []
    for label, keys in _VARIANT_KEYS[message.edition].items():
        numbers = [number for key in keys for number in message.integers(key)]
        variant.append(label + joined(numbers) if numbers else "")
    return tuple(variant)


def read_series_field(
    message: GribMessage, variable: GribVariable, variant: Variant, byte_ranges: ByteRanges
) -> GribField:
    """What tells a message from the others of its variable."""
    return GribField(
        times=read_times(message, variable.step_type, is_sum=variable.method == "sum"),
        byte_ranges=byte_ranges,
        member=message.get("number"),
        variant=variant,
        preliminary=message.text("expver").lstrip("0") == "5",
        precision=message.precision(),
    )


def split_series(
    variable: GribVariable, fields: list[GribField]
) -> list[tuple[GribVariable, list[GribField]]]:
    """The series that the fields make up: nearly always one. Others get a further qualifier."""
    series = []
    for variant, of_variant in _by_variant(fields).items():
        shortest, longer = _shortest_periods(of_variant)
        by_length: dict[Variant, list[GribField]] = {(): shortest}
        # Longer sums follow from the shorter. GFS has rain since its start and since its last mark.
        if variable.method != "sum":
            by_length |= _by_length(longer)
        for length, of_length in by_length.items():
            qualifiers = variable.qualifiers + variant + length
            of_length.sort(key=lambda field: (field.times.valid, field.byte_ranges))
            series.append((variable._replace(qualifiers=qualifiers), of_length))
    return series


def split_forecasts(
    variable: GribVariable, fields: list[GribField]
) -> list[tuple[GribVariable, list[GribField]]]:
    """As `split_series`, but a series holds all members of an ensemble."""
    by_member = defaultdict(list)
    for field in fields:
        by_member[field.member].append(field)
    series: dict[GribVariable, list[GribField]] = defaultdict(list)
    for of_member in by_member.values():
        for variant, of_variant in split_series(variable, of_member):
            series[variant] += of_variant
    return list(series.items())


def grib_forecast_steps(fields: list[GribField]) -> ForecastSteps:
    """The start and the member of each field."""
    members = ["" if field.member is None else str(field.member) for field in fields]
    places = {label: place for place, label in enumerate(dict.fromkeys(members))}
    return ForecastSteps(
        starts=[field.times.valid - round(3600 * field.lead_hours) for field in fields],
        members=[places[member] for member in members],
        labels=list(places),
    )


def sum_starts(fields: list[GribField]) -> list[int] | Literal["unknown", "misplaced"]:
    """When the accumulation period of each field starts, if all messages say so."""
    if _are_monthly_totals(fields):
        return "misplaced"  # They are dated in their months, so they do not end at their times.
    starts = [field.times.period[0] for field in fields if field.times.period]
    if len(starts) < len(fields) or not any(field.period_seconds for field in fields):
        return "unknown"
    return starts


def time_periods(variable: GribVariable, fields: list[GribField]) -> TimePeriods | None:
    """The periods of a mean, an extreme or a monthly total, if all messages give one."""
    periods = [field.times.period for field in fields if field.times.period]
    if variable.method == "sum" and not _are_monthly_totals(fields):
        return None
    if len(periods) < len(fields) or not any(field.period_seconds for field in fields):
        return None
    starts, ends = zip(*periods, strict=True)
    return TimePeriods(method=variable.method or "mean", starts=list(starts), ends=list(ends))


def stamps(fields: list[GribField], periods: TimePeriods | None) -> list[int]:
    """The time of each field. That of a month's mean lies in its month, not at the next's start."""
    times = [field.times.valid for field in fields]
    if periods is None or not all(map(is_whole_months, periods.starts, periods.ends)):
        return times
    return [
        time if start <= time < end else start
        for time, start, end in zip(times, periods.starts, periods.ends, strict=True)
    ]


def _are_monthly_totals(fields: list[GribField]) -> bool:
    """Whether sums are each of one calendar month. A lone running total may be so by chance."""
    periods = {field.times.period for field in fields}
    for period in periods:
        if period is None or not is_whole_months(*period) or period[1] - period[0] > 31 * DAY:
            return False
    return len(periods) > 1 or fields[0].times.counts_months


def _by_variant(fields: list[GribField]) -> dict[Variant, list[GribField]]:
    """Split the fields by those parts of their variants that differ at any one step."""
    first_at_step: dict[tuple[int, float], GribField] = {}
    differing = set()
    for field in fields:
        first = first_at_step.setdefault(field.step, field)
        for index, part in enumerate(field.variant):
            if part and first.variant[index] not in ("", part):
                differing.add(index)
    groups = defaultdict(list)
    for field in fields:
        parts = [field.variant[index] for index in sorted(differing)]
        groups[tuple(filter(None, parts))].append(field)
    return groups


def _shortest_periods(fields: list[GribField]) -> tuple[list[GribField], list[GribField]]:
    """The fields that have the shortest known period of their step, and the others."""
    lengths = [_length_or_endless(field) for field in fields]
    shortest_length: dict[tuple[int, float], float] = {}
    for field, length in zip(fields, lengths, strict=True):
        shortest_length[field.step] = min(shortest_length.get(field.step, length), length)
    shortest, longer = [], []
    for field, length in zip(fields, lengths, strict=True):
        if length == shortest_length[field.step]:
            shortest.append(field)
        else:
            longer.append(field)
    return shortest, longer


def _length_or_endless(field: GribField) -> float:
    return float("inf") if field.period_seconds is None else field.period_seconds


def _by_length(fields: list[GribField]) -> dict[Variant, list[GribField]]:
    """Split fields by the length of their periods, unless all count from a forecast's start."""
    groups = defaultdict(list)
    for field in fields:
        if field.times.period and is_whole_months(*field.times.period):
            label = f"{round(_length_or_endless(field) / (30.4 * DAY))}months"
        else:
            label = f"{(field.period_seconds or 0) / 3600:g}h"
        groups[label].append(field)
    if len(groups) > 1 and all(f.period_seconds == round(3600 * f.lead_hours) for f in fields):
        return {("since_start",): fields}
    return {(label,): group for label, group in groups.items()}
