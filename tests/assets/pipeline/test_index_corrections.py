"""An upgrade that changes the event index of unchanged inputs says why."""

from contextlib import contextmanager

import pytest
from archives import weather, write_netcdf

from wx_assets.pipeline import inputs
from wx_assets.pipeline.audit import outcome
from wx_assets.pipeline.index import event_times
from wx_assets.pipeline.status import status

CSV = "id,start,end\nAnna,2001-01-02 06:00,2001-01-02 18:00\n"
EVENTS = {"storm": {"csv": "storms.csv", "timezone": "UTC+6"}}


@contextmanager
def earlier_release():
    """One that takes all times for UTC, and has no check of ranges."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inputs, "_LAST_BUILD_KEY", "built from")
        patch.setattr(event_times, "_utc_offsets", lambda *_: [0, 0])
        patch.setattr(outcome, "find_impossible_values", lambda *_: [])
        yield


@pytest.mark.parametrize("change", ["nothing", "more data", "the file", "the setting"])
def test_events_that_are_read_anew(site, change):
    (site.root / "storms.csv").write_text(CSV)
    with earlier_release():
        earlier = site.built(weather(), events=EVENTS)
    expected = [
        f"This corrects version {earlier.version}, which an earlier wx misread. "
        "storms.csv: its events of the kind 'storm' are read anew ('Anna')."
    ]
    if change == "more data":
        write_netcdf(site.data / "more.nc", weather("2000-12-31", steps=4, seed=1))
    elif change == "the file":
        (site.root / "storms.csv").write_text(CSV.replace("Anna", "Berta"))
        expected = []
    elif change == "the setting":
        site.configure(events={"storm": {"csv": "storms.csv", "timezone": "UTC-6"}})
        expected = []
    assert site.build()["dataset"].warnings == expected
    assert site.build()["dataset"].warnings == []


def test_status_foretells_events_that_are_read_anew(site):
    (site.root / "storms.csv").write_text(CSV)
    with earlier_release():
        site.built(weather(), events=EVENTS)
    stale = status(site.project, "era5")["stale"]
    assert next(iter(stale)) == "event_index"
    assert "storms.csv" in stale["event_index"][0]


def test_new_data_alone_corrects_no_event(site):
    (site.root / "storms.csv").write_text(CSV + "Berta,2000-12-31 06:00,2000-12-31 12:00\n")
    with earlier_release():
        site.built(weather(), events={"storm": {"csv": "storms.csv"}})
    write_netcdf(site.data / "more.nc", weather("2000-12-31", steps=4, seed=1))
    assert site.build()["dataset"].warnings == []


def test_steps_that_the_audit_now_drops(site, monkeypatch):
    finding = outcome.Finding(check="range", first=4, last=5, channel=0, description="is odd")
    monkeypatch.setattr(outcome, "find_impossible_values", lambda *_: [finding])
    with earlier_release():
        earlier = site.built(weather(), audit={"suspect": "exclude"})
    (line,) = site.build()["dataset"].warnings
    assert line.startswith(f"This corrects version {earlier.version}")
    assert "data/all.nc: `suspect: exclude` now drops 2001-01-02" in line
