"""Named events from rules and from spreadsheets, and streams that choose by them."""

import csv

import numpy as np
import pytest
from archives import Site, weather

from wx_assets.config.events import EventFile
from wx_assets.pipeline.index.event_file import read_events
from wx_catalog.times import TimeAxis
from wx_catalog.upkeep.export import export
from wx_training import Stream, WxError

HOURLY = TimeAxis(
    np.arange("2001-01", "2001-04", dtype="datetime64[h]").astype("M8[s]").astype(int)
)
EXPECTED = [
    ("Ángel", "2001-01-14T00:00", "2001-01-15T23:00"),
    ("Bea", "2001-02-03T06:00", "2001-02-03T18:00"),
]


def named(ds, kind):
    return ds.events[ds.events.kind == kind]


def steps_of(events, times):
    return np.flatnonzero([((events.start <= t) & (t <= events.end)).any() for t in times.values])


def test_rules_find_the_deepest_low_and_the_greatest_heat(site, europe, real_data):
    rules = {
        "storm": {"channel": "msl", "reduce": "min", "below": 96000},
        "heat": {"channel": "t2m", "reduce": "max", "above": {"quantile": 0.999}},
    }
    splits = {"train": [1987, 2022], "val": 2023, "test": 2024}
    ds = site.built(source=str(real_data / "era5_europe"), events=rules, splits=splits)
    for kind, time in (("storm", "1988-02-09T06"), ("heat", "2022-07-18T18")):
        events, when = named(ds, kind), np.datetime64(time)
        assert ((events.start <= when) & (when <= events.end)).sum() == 1
    stormy = europe.sel(channel="msl").min(("lat", "lon")) < 96000
    np.testing.assert_array_equal(steps_of(named(ds, "storm"), europe.time), np.flatnonzero(stormy))
    assert named(ds, "storm").steps.sum() == stormy.sum()
    options = {"passes": 1, "drop_last": False, "normalize": False, "backend": "numpy"}
    with Stream(ds, "train", 16, events="storm", **options) as stream:
        lows = [np.minimum(b.inputs, b.targets)[b.mask, 0, 0].min((1, 2)) for b in stream]
    train = stormy.sel(time=slice(None, "2022")).values
    assert np.concatenate(lows).max() < 96000
    assert len(np.concatenate(lows)) == (train[1:] | train[:-1]).sum()
    assert Stream(ds, events={"storm": 0}).num_windows == 8766 - len(np.concatenate(lows))


@pytest.mark.parametrize("region", [None, {"lat": [-50, 50], "lon": [300, 50]}])
@pytest.mark.parametrize("reduce", ["min", "max", "mean"])
def test_a_rule_matches_xarray(site, region, reduce):
    data = weather(steps=300).drop_isel(time=[100, 101])
    data[:, 1, 2, 0] = np.nan
    data[250:, 1] += 1  # In val, which must not move the threshold.
    rule = {"channel": "b", "reduce": reduce, "above": {"quantile": 0.6}, "min_duration": "12h"}
    splits = {"train": [None, "2001-02"], "val": ["2001-03", None]}
    ds = site.built(data, events={"warm": rule | {"region": region}}, splits=splits)
    field = data[:, 1].astype(float)
    field = field.sel(lat=[45, 0, -45], lon=[315, 0, 45]) if region else field
    area = field.lat.copy(data=ds.area_weights[np.isin(ds.lat, field.lat), 0])
    series = getattr(field.weighted(area) if reduce == "mean" else field, reduce)(("lat", "lon"))
    above = (series > series.sel(time=slice(None, "2001-02")).quantile(0.6)).to_series()
    beside = [above.shift(freq=f"{h}h").reindex(above.index, fill_value=False) for h in (6, -6)]
    expected = np.flatnonzero(above & (beside[0] | beside[1]))
    np.testing.assert_array_equal(steps_of(named(ds, "warm"), data.time), expected)


def test_ids_hold_as_data_is_added_and_an_event_is_listed_in_each_split(site):
    data = weather(steps=80)
    data[38:43, 0, 2, 2] = data[60, 0, 1, 1] = 90
    events = {"low": {"channel": "a", "reduce": "min", "below": 91}}
    splits = {"train": [None, "2001-01-10"], "val": ["2001-01-11", None]}
    before = named(site.built(data[20:50], events=events, splits=splits), "low")
    after = named(ds := site.built(data), "low")
    rows = [["low-2001-01-10T12:00", 2, "train"], ["low-2001-01-10T12:00", 3, "val"]]
    assert before[["id", "steps", "split"]].values.tolist() == rows
    assert after[["id", "steps", "split"]].values.tolist()[:2] == rows
    assert Stream(ds, "val", 1, events="low-2001-01-16T00:00", backend="numpy").num_windows == 2


def test_changing_events_keeps_the_statistics_and_mistakes_are_named(site):
    first = site.built(weather())
    site.configure(events={"none": {"channel": "a", "reduce": "max", "above": 1e9}})
    assert site.build()["normalization_stats"].reused
    assert "No event of the kind 'none'" in site.warnings()[0]
    assert Stream(site.open(), events={"none": 0}).num_windows == Stream(first).num_windows
    with pytest.raises(
        WxError, match=r"`events.x` in wx.yaml .* no channel 'aa'. Did you mean 'a'"
    ):
        site.built(events={"x": {"channel": "aa", "reduce": "max", "above": 1}})
    with pytest.raises(WxError, match=r"line \d+: datasets.era5.events.x: set one of `above` and"):
        site.built(events={"x": {"channel": "a", "reduce": "max"}})


def from_text(tmp_path, content, **options):
    (path := tmp_path / "e.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    events, _ = read_events("storm", EventFile(csv="e.csv", **options), path, HOURLY)
    return [(e.id, HOURLY.iso(e.first), HOURLY.iso(e.last)) for e in sorted(events)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "id,start,end\nÁngel,2001-01-14,2001-01-15\nBea,2001-02-03T06:00Z,2001-02-03T18\n",
        "Storms, 2001;;\r\n;;\r\nName;Start date;End date\r\nÁngel;14.01.2001;15.01.2001\r\n"
        "Bea;3.2.2001 06:00;3.2.2001 18:00:00\r\n;;\r\n",
        'sep=,\nEnd (UTC),ID,Start (UTC),note\n1/15/2001,"Ángel",1/14/2001,"a, b"\n'
        "2/3/2001 6:00 PM, Bea ,2/3/2001 6:00 AM\n",
        "name\tfrom\tto\nÁngel\t14 Jan 2001\tJanuary 15th, 2001\n"
        "Bea\t2001020306\t2001/02/03 19:00+01:00",
        "id;start;end\rÁngel;36905;36906\rBea;36925,25;36925,75\rOld;1987-10-15;1987-10-16\r",
    ],
)
def test_spreadsheets_spellings_give_the_same_events(tmp_path, text, encoding):
    assert from_text(tmp_path, text.encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start\n03/02/2001\n", "whether the day or the month comes first. Set `dates:"),
        ("start\n13/02/2001\n02/14/2001\n", "whether the day or the month comes first"),
        ("start\n14/02/01\n", "line 2: '14/02/01' has a year of two digits"),
        ("start\n\n# a note\nsoon\n", "line 4: 'soon' is not a date"),
        ("id,start\nTotal,\n", "line 2: has no start"),
        ("start\n2001-02-30\n", "line 2: '2001-02-30' is no time"),
        ("start,end\n2001-02-03,2001-02-01\n", "line 2: the event ends before it starts"),
        ("when,what\n2001-02-03,x\n", "no row names a column 'start'"),
        ("date,time\n2001-02-03,0600\n", "several columns could give an event's start"),
        ("id,start\nBig, bad,2001-02-03\n", "line 2: has more cells than the header"),
        (b"PK\x03\x04...", "is a workbook"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, text, message):
    with pytest.raises(WxError, match=message):
        from_text(tmp_path, text)


def test_settings_resolve_what_is_ambiguous(tmp_path):
    found = from_text(
        tmp_path, "When,Who\n03/02/2001,Bo\n", dates="day_first", start="when", id="who"
    )
    assert found == [("Bo", "2001-02-03T00:00", "2001-02-03T23:00")]


def test_exported_text_is_no_formula_and_reads_back(site, tmp_path):
    names = ["=cmd|' /C calc'!A0", "+1", "-x", "@sum", 'say "hi", ok']
    with (site.root / "e.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("id", "start"), *((n, f"2001-01-0{at + 1}") for at, n in enumerate(names))]
        )
    splits = {"train": [None, "2001-01-08"], "=val": ["2001-01-09", None]}
    ds = site.built(data := weather(), events={"storm": {"csv": "e.csv"}}, splits=splits)
    assert named(ds, "storm").id.tolist() == names
    export(ds, ["csv"], tmp_path / "out", overwrite=False)
    with (path := tmp_path / "out/events.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[0] in "=+-@"]
    again = Site(tmp_path / "again").built(
        data, events={"storm": {"csv": str(path)}}, splits=splits
    )
    assert again.events.equals(ds.events)
