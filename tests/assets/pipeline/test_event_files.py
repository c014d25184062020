"""Nothing that is typed in an events CSV, a rule or a split is ignored or guessed in silence."""

import tracemalloc

import numpy as np
import pytest
from archives import weather

from wx_assets.config.events import EventFile
from wx_assets.config.splits import RandomSplits
from wx_assets.pipeline.index.event_file import read_events
from wx_assets.pipeline.index.splits import assign_splits
from wx_assets.pipeline.index.spreadsheet import MAX_CSV_BYTES
from wx_catalog.times import TimeAxis
from wx_training import WxError

HOURLY = TimeAxis(np.arange("2020", "2021", dtype="datetime64[h]").astype("M8[s]").astype(int))


@pytest.fixture
def read(tmp_path):
    """Gives the events of a file as "id first last", and its warnings."""

    def events_and_notes(content, **options):
        path = tmp_path / "e.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        setting = EventFile(csv="e.csv", **options)
        events, notes = read_events("storm", setting, path, HOURLY, ["storm", "heat"])
        spans = [
            f"{event.id} {HOURLY.iso(event.first)[5:13]} {HOURLY.iso(event.last)[5:13]}"
            for event in sorted(events)
        ]
        return spans, notes

    return events_and_notes


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,date,date_end\nA,2020-07-08 00:00,2020-07-08 06:00", {}),
        ("id,Start (JST),End (JST)\nA,2020-07-08 09:00,2020-07-08 15:00", {}),
        ("id,Start [UTC-5],End\nA,2020-07-07 19:00,2020-07-08 01:00", {}),
        ("id,Start (Europe/Paris),End (UTC)\nA,2020-07-08 02:00,2020-07-08 06:00", {}),
        ("id,Start (JST),End (JST)\nA,2020-07-08 00:00Z,2020-07-08 07:00+01:00", {}),
        ("id,start,end,Time zone\nA,2020-07-08 05:30,2020-07-08 11:30,+05:30", {}),
        ("id,start,end,CZ_TIMEZONE\nA,2020-07-07 18:00,2020-07-08 00:00,CST-6", {}),
        ("id,start,end,zone\nA,2020-07-08 00:00,2020-07-08 06:00,3", {}),
        (
            "id,Start (local),end\nA,2020-07-08 01:00,2020-07-08 07:00",
            {"timezone": "Europe/London"},
        ),
        ("id,start (JST),start (UTC),end\nA,x,2020070800,2020070806", {"start": "start (UTC)"}),
        ("id,start date,start time,end date,end time\nA,2020-07-08,0:00,2020-07-08,6:00 AM", {}),
        ("id,date,from,to\nA,2020-07-08,00:00,06:00", {}),
        ("id,date,hour,end\nA,2020-07-08,0,2020-07-08T06", {}),
        ("id,kind,start,end\nA,Storm,2020070800,2020070806\nB,heat,20200101,20200102", {}),
        ('note,id,start,end,days\n"two,\nlines",A,2020070800,2020070806,1', {}),
    ],
)
def test_each_way_to_say_a_period_gives_it(read, text, options):
    assert read(text, **options) == (["A 07-08T00 07-08T06"], [])


def test_a_whole_day_is_one_in_its_zone(read):
    events, _ = read("id,date\nA,2020-03-29", timezone="Europe/Paris")
    assert events == ["A 03-28T23 03-29T21"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("start,Duration (h)\n2020-02-08,36", {}, "gives durations.*`end: start`"),
        ("start,n_days\n2020-02-08,3", {}, "gives durations"),
        ("Start (CST)\n2020-02-08 09:00", {}, "'CST' is unclear.*`timezone`"),
        ("Start (Beijing time)\n2020-02-08 09:00", {}, "'Beijing time' is unclear"),
        ("start_local\n2020-02-08 09:00", {"start": "start_local"}, "'local' is unclear"),
        ("start,tz\n2020-02-08,UTC\n2020-02-09,", {}, "line 3: the time zone '' is unclear"),
        ("start\n2020-10-25 02:30", {"timezone": "Europe/Paris"}, "the clocks change"),
        ('start,id\n2020-02-08,"A\n2020-03-08,B\n', {}, "line 2: a quote is not closed"),
        ('start,x\n2020-02-08,"A\n2020-03-08,"B"\n', {}, "line 2: a quote is not closed"),
        ('start,"id\n2020-02-08,A\n', {}, "line 1: a quote is not closed"),
        ('start,id\n2020-02-08,"A\n' + "2020-03-08,B\n" * 20_000, {}, "Close any open quote"),
        ("start,kind,Kind\n2020-02-08,a,b", {}, "several columns could give an event's kind"),
        ("start,end,End\n2020-02-08,,", {}, "several columns could give an event's end"),
        ("start\n2020-02-08", {"end": "bis"}, "has no column 'bis'"),
        ("start\n2020-02-08", {"id": "who"}, "has no column 'who'"),
        ("start\n2020-02-08", {"start": "when"}, "no row names a column 'when'"),
        ("start\n202002082575", {}, "no such time of day"),
        (b"id,start\n\xe9,2020-02-08", {"encoding": "utf-8"}, "is not in utf-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_unclear_is_refused(read, text, options, message):
    with pytest.raises(WxError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "warning"),
    [
        ("start,dissipated\n2020-02-08,2020-02-11", {}, "'dissipated' is not read"),
        ("start,end_day\n2020-02-08,11", {}, "'end_day' is not read"),
        ("date,time\n2020-02-08,06:00", {"start": "date"}, "events are whole days"),
        ("start,storm name\n2020-02-08,A", {}, "set `id: storm name`"),
        ("start,type\n2020-02-08,storm\n2020-02-09,flood", {}, "all rows count as 'storm'"),
        ("start,kind\n2020-02-08,storm\n2020-02-09,strom", {}, "1 rows of other kinds"),
        ("start,kind\n2020-02-08,flood", {}, "no row has the kind 'storm'"),
        ("id,start,end\nA,2020-02-08", {}, "line 2 has fewer cells"),
        ("id,start\n# A,2020-02-08", {}, "line 2 has a '#' in front"),
        ("id,start\nA,2020-02-08\nA,2020-02-09", {}, "used twice"),
        ("All times in JST\nid,start\nA,2020-02-08", {}, "line 1 mentions 'JST'"),
        ("start\n2020-02-08", {"dates": "day_first"}, "`dates` does nothing"),
        ("start\n2020-02-08 06:00Z", {"timezone": "UTC+1"}, "`timezone` does nothing"),
    ],
)
def test_what_is_not_used_gets_a_warning(read, text, options, warning):
    _, (note,) = read(text, **options)
    assert note.startswith("e.csv: ")
    assert warning in note


def test_the_start_as_the_end_settles_other_columns(read):
    text = "id,start,days,reported\nA,2020-02-08,3,2020-03-01"
    assert read(text, end="start") == (["A 02-08T00 02-08T23"], [])


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *[("cp1252", name) for name in ("Inès", "Loïc", "Þór", "Größe", "Niño", "Tempête", "£5")],
        ("cp932", "令和元年東日本台風①"),
        ("cp1251", "Буря"),
    ],
)
def test_a_guessed_encoding_is_named_and_a_set_one_is_not(read, encoding, name):
    content = f"id,start\n{name},2020-02-08\n".encode(encoding)
    expected = [f"{name} 02-08T00 02-08T23"]
    events, (note,) = read(content)
    assert events == expected
    assert "`encoding: " in note
    assert read(content, encoding=encoding) == (expected, [])


@pytest.mark.parametrize("options", [{"encoding": "hex"}, {"encoding": "x"}, {"timezone": "CST"}])
def test_an_unknown_encoding_or_zone_is_refused(options):
    with pytest.raises(ValueError, match="is no "):
        EventFile(csv="e.csv", **options)


def test_size_and_memory_are_bounded(tmp_path):
    path, setting = tmp_path / "e.csv", EventFile(csv="e.csv")
    hours = HOURLY.dates(slice(4000)).tolist()
    path.write_text("start\n" + "".join(f"{hour:%Y%m%d%H}\n" for hour in hours))
    read_events("storm", setting, path, HOURLY)
    tracemalloc.start()
    events, _ = read_events("storm", setting, path, HOURLY)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(events) == len(hours)
    assert peak < 40 * path.stat().st_size
    with path.open("wb") as file:
        file.truncate(MAX_CSV_BYTES + 1)
    with pytest.raises(WxError, match="over the limit of 64 MiB"):
        read_events("storm", setting, path, HOURLY)


def test_a_rule_that_cannot_choose_gets_a_warning(site):
    rule = {"channel": "a", "reduce": "mean", "above": 100}
    events = {
        "fine": rule | {"min_duration": "12h", "region": {"lat": [0, 50]}},
        "all": rule | {"above": 0},
        "none": rule | {"above": 300},
        "long": rule | {"min_duration": "90d"},
        "short": rule | {"min_duration": "3h"},
        "wide": rule | {"region": {"lon": [0, 360]}},
        "swapped": rule | {"region": {"lat": [0, 120]}},
    }
    site.built(weather(), events=events)
    expected = [
        "`events.all` marks every step",
        "'none' was found: the mean of 'a' runs from 99.",
        "`min_duration` is 90d",
        "`events.short.min_duration` drops nothing",
        "`events.wide.region` holds the whole grid",
        "`events.swapped.region` has a `lat` beyond a pole",
    ]
    for words, warning in zip(expected, site.warnings(), strict=True):
        assert words in warning


TWO = {"train": [(None, "2020-06")], "val": [("2020-08", "2020-08")]}


@pytest.mark.parametrize(
    ("splits", "embargo", "warning"),
    [
        (TWO, "7d", ""),
        (TWO | {"test": [("2020-09", "2020-09"), ("2002", "2002")]}, None, "[2002, 2002], which"),
        (TWO, "0.5h", "steps are 1 h apart"),
        ({"train": [(None, None)]}, "7d", "only one split"),
        (RandomSplits(seed=3), None, "holds nothing out"),
    ],
)
def test_a_range_or_an_embargo_without_effect_gets_a_warning(splits, embargo, warning):
    _, notes = assign_splits(splits, embargo, HOURLY, None)
    assert len(notes) == bool(warning)
    assert warning in "".join(notes)


def test_an_embargo_that_takes_a_whole_split_is_named():
    with pytest.raises(WxError, match="`embargo: 90d` drops all of it"):
        assign_splits(TWO, "90d", HOURLY, None)
