"""What can be done with trained runs: exporting, forecasting from elsewhere, and comparing."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from archives import ROOT, Site, run_python, weather, write_netcdf
from runs import Recorder, run

from wx_training import WxError, load_model, score
from wx_training.evaluate import evaluation, given_forecasts
from wx_training.evaluate.bootstrap import paired_means
from wx_training.evaluate.evaluation import evaluate

DATA = weather(steps=80, channels=["t2m", "z_500", "z_850", "tp"])
SPLITS = {"train": [None, "2001-01-15"], "test": ["2001-01-16", None]}
SETTINGS = {"learning_rate": 0.05, "output_only": ["tp"]}
FORECAST_ELSEWHERE = """
import sys
import xarray as xr
from wx_training import load_model

model = load_model(sys.argv[1])
model.forecast(xr.load_dataarray(sys.argv[2]), lead_hours=12).to_netcdf(sys.argv[3])
print([name for name in ("linear_model", "equinox", "orbax", "dagster") if name in sys.modules])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("using"))
    site.built(DATA, splits=SPLITS)
    run(site, "single", steps=20, **SETTINGS)
    run(site, "short", steps=1, **SETTINGS)
    run(site, "ensemble", steps=20, members=3, loss="crps", ema=0.9, **SETTINGS)
    return site


@pytest.fixture(scope="module")
def ensemble(site):
    return load_model(site.catalog, "era5", run="ensemble")


@pytest.fixture(scope="module")
def exported(site):
    arguments = "export", "era5", "--run", "ensemble", "--format", "model"
    (path,) = site.command_json(*arguments)["files"]
    return Path(path)


@pytest.fixture(autouse=True)
def _no_slow_reports(monkeypatch):
    for module in (evaluation, given_forecasts):
        monkeypatch.setattr(module, "render_report", lambda *_: "")


def assert_same_scores(found, expected):
    found, expected = pd.DataFrame(found), pd.DataFrame(expected)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "to"), [("single", "all.nc"), ("ensemble", "all.zarr")])
def test_a_runs_written_forecasts_score_as_the_run_does(site, name, to):
    own = evaluate(site.folder, name, Recorder(), lead_hours=12)
    arguments = "--run", name, "--split", "test", "--lead-hours", 12, "--to", to
    site.command_json("predict", "era5", *arguments)
    with xr.open_dataset(site.root / to, decode_timedelta=True) as written:
        assert (written.level.values.tolist(), written.level.units) == ([500, 850], "hPa")
    assert_same_scores(
        site.command_json("evaluate", "era5", "--forecasts", to)["scores"], own["scores"]
    )


def test_a_loaded_model_scores_as_its_run_does(site, ensemble):
    own = evaluate(site.folder, "ensemble", Recorder(), lead_hours=12)
    assert min(row["spread"] for row in own["scores"] if row["forecast"] == "model") > 0
    table = score(site.open(), ensemble.forecast, history=2, lead_hours=12)
    assert_same_scores(table, own["scores"])


def test_a_member_is_the_same_in_an_ensemble_of_any_size(ensemble):
    few, many = (ensemble.forecast(DATA[:9], 12, members=count) for count in (2, 5))
    assert few.dims == ("member", "time", "channel", "lat", "lon")
    np.testing.assert_array_equal(few.time, DATA.time[9:11])
    np.testing.assert_array_equal(few, many[:2])
    assert not np.allclose(few[0], few[1])


def test_a_state_is_read_by_its_labels_and_needs_no_output_only_channel(ensemble):
    shuffled = DATA[:9].sel(channel=["z_850", "t2m", "z_500"]).transpose("lon", ...)
    expected = ensemble.forecast(DATA[:9], 6)
    xr.testing.assert_identical(ensemble.forecast(shuffled.to_dataset("channel"), 6), expected)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (DATA.values, "Give an xarray DataArray"),
        (DATA[:9:2], "must end in 2 times that are 6 h apart"),
        (DATA[:9, 1:], "must have each of t2m once"),
        (DATA[:9, :, ::-1], "does not lie on the grid"),
        (DATA[:9].where(DATA.channel != "z_500"), "'z_500' is blank"),
        (DATA[:9].assign_coords(units=("channel", ["degC", "K", "K", "K"])), "'degC', not 'K'"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(ensemble, state, message):
    with pytest.raises(WxError, match=message):
        ensemble.forecast(state, 6)


@pytest.mark.integration
def test_an_exported_model_needs_neither_catalog_nor_code(site, ensemble, exported, tmp_path):
    paths = [tmp_path / name for name in ("model", "state.nc", "forecast.nc")]
    shutil.copy(exported, paths[0])
    DATA[:9].to_netcdf(paths[1])
    hidden = site.catalog.rename(site.root / "hidden")
    try:
        assert run_python(FORECAST_ELSEWHERE, *paths) == "[]\n"
    finally:
        hidden.rename(site.catalog)
    found = xr.load_dataarray(paths[2], decode_timedelta=False)
    np.testing.assert_array_equal(found, ensemble.forecast(DATA[:9], 12))


def test_a_models_file_names_no_folder_of_its_maker(site, exported):
    content = exported.read_bytes()
    assert b"step.jax" in content and b"stablehlo" in content.lower()  # It is not compressed.
    for folder in (site.root, ROOT, "site-packages"):
        assert str(folder).encode() not in content


def test_a_models_file_has_its_lineage_and_no_pickle(site, exported):
    with zipfile.ZipFile(exported) as archive:
        assert archive.namelist() == ["model.json", "step.jax", "arrays.npz", "weights.npz"]
    model = load_model(exported)
    assert [file["file"] for file in model.lineage["files"]] == ["data/all.nc"]
    assert (model.inputs, model.members) == (("t2m", "z_500", "z_850"), 3)
    np.testing.assert_array_equal(model.stats["mean"], site.open().stats["mean"])


def test_a_damaged_models_file_is_refused(exported, tmp_path):
    whole = exported.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (whole[:middle], flipped, b""):
        (tmp_path / "m.wxmodel").write_bytes(content)
        with pytest.raises(WxError, match="m.wxmodel: is no whole model of wx"):
            load_model(tmp_path / "m.wxmodel")


def test_a_forecast_starts_from_an_analysis_in_its_own_units_and_layout(site, tmp_path):
    state = DATA[:3].assign_coords(time=DATA.time[:3] + np.timedelta64(3000, "D"))
    z = (
        state.sel(channel=["z_500", "z_850"])
        .rename(channel="level")
        .assign_coords(level=[500, 850])
    )
    t2m = (state.sel(channel="t2m", drop=True).astype(float) - 273.15).assign_attrs(units="degC")
    write_netcdf(tmp_path / "now.nc", xr.Dataset({"t2m": t2m, "z": z}).sortby("lat"))
    arguments = "predict", "era5", "--run", "single", "--lead-hours", 12, "--to", tmp_path / "f.nc"
    site.command_json(*arguments, "--from", tmp_path / "now.nc")
    found = xr.load_dataset(tmp_path / "f.nc", decode_timedelta=False)
    expected = load_model(site.config, run="single").forecast(state, 12)
    np.testing.assert_array_equal(found.time, expected.time)
    stacked = np.stack([found.t2m, found.z[:, 0], found.z[:, 1], found.tp], axis=1)
    np.testing.assert_allclose(stacked, expected, rtol=1e-6)

    write_netcdf(tmp_path / "less.nc", xr.Dataset({"t2m": t2m}))
    refused = site.command(*arguments, "--force", "--from", tmp_path / "less.nc")
    assert "less.nc: has no z_500, z_850, which the model needs" in refused.stderr


def test_a_run_is_scored_on_corrected_data(site, tmp_path):
    shutil.copytree(site.root, tmp_path, dirs_exist_ok=True)
    copy = Site(tmp_path).configure(splits=SPLITS)
    corrected = DATA.copy()
    corrected[70, 0] += 1
    ds = copy.built(corrected)
    old = evaluate(copy.folder, "single", Recorder(), lead_hours=12)
    new = evaluate(copy.folder, "single", Recorder(), lead_hours=12, version="latest")
    assert (new["dataset_version"], new["trained_on"]) == (ds.version, old["dataset_version"])
    assert (new["scores"] != old["scores"], new["report"] != old["report"]) == (True, True)
    model = load_model(copy.catalog, "era5", run="single")
    assert_same_scores(score(ds, model.forecast, history=2, lead_hours=12), new["scores"])
    copy.built(splits=SPLITS, channels=["t2m", "tp"])
    with pytest.raises(WxError, match="it lacks 'z_500'"):
        evaluate(copy.folder, "single", Recorder(), version="latest")


def test_a_comparison_has_what_differs_and_each_runs_own_scores(site):
    done = site.command_json("compare", "era5", "short", "single", "ensemble", "--lead-hours", 12)
    assert done["settings"] == {
        "step": [1, 20, 20],
        "loss": ["mse", "mse", "crps"],
        "members": [1, 1, 3],
        "ema": [None, None, 0.9],
    }
    assert (done["data"], len(done["scorecard"])) == ({}, 2 * 2 * 4 * 2)
    for name in ("single", "ensemble"):
        scores = pd.DataFrame(evaluate(site.folder, name, Recorder(), lead_hours=12)["scores"])
        scores = scores.set_index(["forecast", "channel", "lead_hours"]).loc["model"]
        for row in (row for row in done["scorecard"] if row["run"] == name):
            own = scores[row["score"]][row["channel"], row["lead_hours"]]
            assert (row["value"], row["verdict"]) == (pytest.approx(own, 1e-5), "unclear")
    page = Path(done["report"]).read_text()
    for text in ("CRPS of ensemble against short", "There are no intervals", 'alt="Loss curves"'):
        assert text in page


def test_intervals_hold_the_true_ratio_although_neighbouring_starts_are_alike():
    """400 pairs of equally good models, whose errors last for about five start times."""
    noise = np.random.default_rng(0).standard_normal((2, 1200, 400))
    for start in range(1, 1200):
        noise[:, start] = 0.8 * noise[:, start - 1] + 0.6 * noise[:, start]
    ours, theirs = 5 + noise

    def coverage(block):
        means = paired_means(ours, theirs, block)
        return ((means.low < 1) & (means.high > 1)).mean()

    assert coverage(1) < 0.6
    assert 0.88 < coverage(28) < 0.97  # Blocks cut some dependence, and so fall short of 95%.
    assert (paired_means(ours, 0.99 * ours, 28).high < 1).all()  # The luck that they share cancels.
