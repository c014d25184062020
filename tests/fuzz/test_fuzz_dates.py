"""Any date or duration in wx.yaml can be used as it is meant to, or is refused."""

import numpy as np
from fuzzing import fuzz, mutated

from wx_assets.config.dates import Period, seconds_in
from wx_assets.config.schema import DatasetConfig
from wx_assets.sources.model.selection import may_be_read
from wx_catalog.settings.yaml_file import parse_document
from wx_catalog.times import TimeAxis

DATES = ["2001", "2001-02", "2001-02-28", "2001-2-3T4", "2001-06-30 18:00:59Z", "2001-02-30"]
ODD = ["0000", "9999-12-31T23:59:59", "null", "[]", "{}", "true", "2001.5", "-1", "1e400", "٢٠٠١"]
DURATIONS = ["6h", "1.5 days", "0h", "0.0001h", "999999d", "every 6h", "daily", "6"]
SETTINGS = [
    "source: a\nperiod: {date}",
    "source: a\nperiod: [{date}, {other}]\nstep: {duration}",
    "source: a\nsplits: {{train: [{date}, {other}]}}\nembargo: {duration}",
    "source: a\naccumulate: {{tp: {duration}}}",
    "source: {{path: a, start: {date}, step_hours: 6}}",
]
CALENDARS = ["proleptic_gregorian", "noleap", "360_day"]


def _settings(generator):
    def typed(choices):
        text = generator.choice(choices if generator.random() < 0.8 else ODD)
        if generator.random() < 0.3:
            return mutated(text.encode(), generator).decode("latin-1")
        return text

    texts = {"date": typed(DATES), "other": typed(DATES), "duration": typed(DURATIONS)}
    return generator.choice(SETTINGS).format(**texts), generator.choice(CALENDARS)


def _use(given):
    text, calendar = given
    config = parse_document(text, "wx.yaml", DatasetConfig)
    times = TimeAxis(978_307_200 + 21_600 * np.arange(4), calendar)
    for is_sum in (False, True):
        may_be_read(times, config, 86_400 * is_sum)
    for date in filter(None, config.period or ()):
        period = Period.parse(date)
        assert period.first <= period.last
        period.exists_in(calendar)
    assert config.step is None or seconds_in(config.step) > 0
    if config.source[0].start is not None:
        assert np.diff(config.source[0].counted_times(2)) > 0


def test_any_date_in_the_settings_is_usable_or_refused():
    fuzz(_settings, _use, count=300)
