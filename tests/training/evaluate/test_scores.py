"""Scores against xskillscore and the published table, the report, and forecasts."""

import html
import re
from pathlib import Path

import pytest
import xarray as xr
import xskillscore as xs
from archives import Site, weather, write_hdf5
from runs import Recorder, masked_weather, run

from wx_training import WxError
from wx_training.evaluate.evaluation import evaluate
from wx_training.evaluate.predict import predict
from wx_training.evaluate.score_definitions import REVISION, SCORES
from wx_training.evaluate.trained_model import TrainedModel

ODD = "<b>$\\x{$</b>"
NAMES = ["a", "b", ODD]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A site, its values, its scores, and the model's forecast from each start."""
    site = Site(tmp_path_factory.mktemp("scored"))
    data = masked_weather(80).assign_coords(channel=NAMES)
    data[70:72, 0, 2, 2] = 95
    write_hdf5(site.data / "<i>.h5", data)
    splits = {"train": [None, "2001-01-15"], "test": ["2001-01-16", None]}
    ds = site.built(splits=splits, events={"low": {"channel": "a", "reduce": "min", "below": 95.5}})
    run(site, "r", steps=20, learning_rate=0.05)
    trained = TrainedModel(site.folder, "r", "last", print)
    forecasts = []
    for start in data.time.values[61:-3]:
        predict(trained, ds, str(start)[:13], 18, site.root / "f.nc")
        one = xr.load_dataset(site.root / "f.nc", engine="netcdf4", decode_timedelta=False)
        assert one.forecast_reference_time == start
        assert one.forecast_period.values.tolist() == [6, 12, 18]
        forecasts.append(
            one.to_dataarray("channel").assign_coords(channel=NAMES).reset_coords(drop=True)
        )
    return site, data, evaluate(site.folder, "r", Recorder(), lead_hours=18), forecasts


@pytest.mark.parametrize("lead", [1, 3])
@pytest.mark.parametrize("kind", [None, "low"])
def test_each_metric_matches_an_independent_library(scored, lead, kind):
    site, data, result, forecasts = scored
    ds, truth = site.open(), data[61 + lead : 77 + lead].astype(float)
    climatology = truth.copy(data=ds.climatology(truth.time))
    guesses = {
        "model": xr.concat([each.isel(time=lead - 1) for each in forecasts], "time"),
        "persistence": truth.copy(data=data[61:77].values),
        "climatology": climatology,
    }
    truth = truth.sel(time=data.time[70:72]) if kind else truth
    area = xr.ones_like(truth[0, 0], float) * ds.area_weights
    over_area = {"dim": ["lat", "lon"], "weights": area, "skipna": True}
    rows = result["by_event"][kind] if kind else result["scores"]
    rows = [row for row in rows if row["lead_hours"] == 6 * lead]
    assert len(rows) == 9
    for row in rows:
        ours, theirs, normal = (
            each.sel(channel=row["channel"], time=truth.time).astype(float)
            for each in (guesses[row["forecast"]], truth, climatology)
        )
        assert row["starts"] == len(truth)
        assert row["rmse"] == pytest.approx(
            float(xs.mse(ours, theirs, **over_area).mean()) ** 0.5, 1e-5
        )
        assert row["mae"] == pytest.approx(float(xs.mae(ours, theirs, **over_area).mean()), 1e-5)
        assert row["bias"] == pytest.approx(
            float(xs.me(ours, theirs, **over_area).mean()), abs=1e-5
        )
        if row["forecast"] == "climatology":
            assert row["acc"] is None
            continue
        # With each anomaly mirrored, the means are zero, and Pearson's r is the uncentred ACC.
        mirrored = (xr.concat([x - normal, normal - x], "side") for x in (ours, theirs))
        acc = xs.pearson_r(
            *mirrored, ["side", "lat", "lon"], xr.concat([area, area], "side"), skipna=True
        )
        assert row["acc"] == pytest.approx(float(acc.mean()), abs=1e-5)


def test_the_revision_changes_with_the_list_of_scores():
    names = ["rmse", "acc", "bias", "mae", "crps", "spread", "spread_skill"]
    assert (REVISION, [score.name for score in SCORES]) == (2, names), (
        "Raise REVISION with a new score, so that runs are scored again. Then update this test."
    )


def test_the_report_stands_alone_and_keeps_text_as_text(scored):
    site, _, result, _ = scored
    page = Path(result["report"]).read_text()
    addresses = re.findall(r'(?:src|href)="(.*?)"', page)
    assert [address[:14] for address in addresses] == ["data:image/png"] * 9
    assert not re.search("<b>|<i>|<script", page)
    for text in (ODD, "data/<i>.h5", site.open().version, "During events: low"):
        assert html.escape(text) in page


def test_leads_reach_72_hours_where_the_data_allows(scored, monkeypatch):
    monkeypatch.setattr(f"{evaluate.__module__}.render_report", lambda *_: "")  # It is slow.
    site = scored[0]
    assert evaluate(site.folder, "r", Recorder())["scores"][-1]["lead_hours"] == 72
    site.built(splits={"train": [None, "2001-01-18"], "val": ["2001-01-19", None]})
    run(site, "short", steps=1)
    result = evaluate(site.folder, "short", Recorder())
    assert (result["split"], result["scores"][-1]["lead_hours"]) == ("val", 36)
    with pytest.raises(WxError, match="was never validated. Choose from: last, 1"):
        evaluate(site.folder, "short", Recorder(), checkpoint="best")


def test_a_forecast_runs_past_the_data_in_its_calendar_unless_it_needs_truth(site):
    ds = site.built(weather("2001-02-20", 40, calendar="360_day"))
    run(site, "free", steps=1)
    result = site.command_json("predict", "era5", "--run", "free", "--lead-hours", 36)
    assert (result["start"], result["end"]) == ("2001-02-29T18:00", "2001-03-01T06:00")
    forecast = xr.load_dataset(site.root / "forecast.nc", engine="netcdf4")
    assert (forecast.time.dt.calendar, forecast.a.units, forecast.a.shape) == (
        "360_day",
        "K",
        (6, 5, 8),
    )
    assert "--force" in site.command("predict", "era5", "--run", "free").stderr
    run(site, "tied", steps=1, input_only=["c"])
    tied = TrainedModel(site.folder, "tied", "last", print)
    for time, message in (
        (None, "for its rim or input-only"),
        ("2001-02-20", "as inputs"),
        ("2002-01-01", "nearest is"),
    ):
        with pytest.raises(WxError, match=message):
            predict(tied, ds, time, 6, site.root / "other.nc")
