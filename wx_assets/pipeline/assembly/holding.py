"""The setting `hold`: a slower field keeps its last value, and never takes one from the future."""

from dataclasses import dataclass

import numpy as np

from wx_assets.config.dates import seconds_in
from wx_assets.pipeline.assembly.periods import series_periods
from wx_assets.pipeline.assembly.series import SourceSeries
from wx_assets.pipeline.assembly.timeline import Timeline
from wx_assets.pipeline.recipes.recipe import Recipe, Seconds
from wx_assets.pipeline.recipes.time_steps import Held
from wx_catalog.errors import SettingNeededError, listing
from wx_catalog.times import TimeAxis


@dataclass(frozen=True, eq=False)
class HeldSeries:
    """A series that `hold` names."""

    series: SourceSeries
    limit: str
    # For each of its times. A value over a period, such as a daily mean, is known from its end.
    known_from: Seconds

    @classmethod
    def of(cls, series: SourceSeries, limit: str) -> "HeldSeries":
        """Hold a series for at most this long."""
        periods = series_periods(series)
        seconds = series.times.seconds
        known_from = seconds if periods is None else np.maximum(seconds, periods.ends)
        return cls(series, limit, np.maximum.accumulate(known_from))

    def applied_to(self, field: Recipe) -> Held:
        """The recipe that holds one of its channels."""
        return Held(field.grid, field, self.series.times.seconds, self.known_from, self.limit)

    def check_covers(self, times: Seconds) -> None:
        """Refuse the first of these times at which the last value is too old, or there is none."""
        last = self.known_from.searchsorted(times, side="right") - 1
        is_covered = (last >= 0) & (times - self.known_from[last] <= seconds_in(self.limit))
        if is_covered.all():
            return
        position = int(is_covered.argmin())
        index = int(last[position])
        own_times = self.series.times
        wanted = TimeAxis(times[[position]], own_times.calendar).iso(0)
        subject = f"{self.series.source_at(max(index, 0)).file.label}: {self.series.channels[0]!r}"
        if index < 0:
            raise SettingNeededError(
                f"{subject} starts at {own_times.iso(0)}, so `hold` has no value for {wanted}. Add "
                "the missing file, or start `period` in wx.yaml later."
            )
        raise SettingNeededError(
            f"{subject} has its last value before {wanted} at {own_times.iso(index)}, but `hold` "
            f"keeps one for only {self.limit}. Add the missing file, hold it for longer, or set "
            "`period` in wx.yaml to what all channels have."
        )


def after_first_values(timeline: Timeline, all_held: list[HeldSeries]) -> Timeline:
    """Leave out the first times, where a held field starts only a little later, as at noon."""
    for held in all_held:
        seconds = timeline.times.seconds
        wait = held.known_from[0] - seconds
        is_early = wait > 0
        if is_early.any() and not is_early.all() and wait[0] <= seconds_in(held.limit):
            span = timeline.times.span(0, int(is_early.sum()) - 1)
            note = (
                f"Left out {span}: `hold` has no earlier value of {listing(held.series.channels)}."
            )
            timeline = timeline.only_frames(~is_early, note)
    return timeline
