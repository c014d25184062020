"""A variable's name for its levels, and the losses and normalizations of published models."""

import jax
import numpy as np
import pytest
import xarray as xr
from archives import Site, band_areas, weather
from runs import LINEAR, Recorder, run

from wx_catalog.artifacts.runs import checkpoint_facts
from wx_catalog.settings.training import TrainingSettings
from wx_training import Stream, WxError
from wx_training.evaluate.evaluation import score_run
from wx_training.evaluate.predict import predict
from wx_training.evaluate.trained_model import TrainedModel
from wx_training.train.channel_roles import ChannelRoles
from wx_training.train.forecaster import Forecaster
from wx_training.train.parent import check_same_roles
from wx_training.train.unused import unused_settings

CHANNELS = ["z_100", "z_500", "z_900", "q_500", "q_900", "t2m", "msl"]
TRUTH = weather(steps=30, channels=CHANNELS)


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("levels"))
    normalize = {"z_500": "none", "z": "minmax", "q": "std"}
    return site, site.built(TRUTH, stats={"normalize": normalize}, splits={"train": 2001})


def test_a_variable_is_normalized_on_each_level_unless_that_has_its_own_entry(levels):
    _, ds = levels
    methods = ["minmax", "none", "minmax", "std", "std", "standard", "standard"]
    assert ds.stats["normalization"].values.tolist() == methods


def test_std_scales_and_does_not_shift(levels):
    _, ds = levels
    q = TRUTH.sel(channel="q_900").astype(np.float64)
    std = q.weighted(xr.DataArray(band_areas(q.lat.values), dims="lat")).std()
    with Stream(ds, batch_size=1, shuffle=False, backend="numpy") as stream:
        np.testing.assert_allclose(next(stream).inputs[0, 0, 4], q[0] / std, rtol=1e-6)


def test_a_channels_own_role_and_weight_win_over_its_variables(levels):
    _, ds = levels
    settings = TrainingSettings(
        input_only=["z"], output_only=["z_900"], channel_weights={"q_500": 5, "q": 2, "z": 3}
    )
    roles = ChannelRoles(ds, settings)
    assert np.flatnonzero(roles.is_input_only).tolist() == [0, 1]
    assert np.flatnonzero(roles.is_output_only).tolist() == [2]
    assert roles.weights.tolist() == [0, 0, 3, 5, 2, 1, 1]
    assert unused_settings(ds, settings) == []
    (warning,) = unused_settings(ds, settings.model_copy(update={"output_only": []}))
    assert "`channel_weights` has no effect on z:" in warning


def test_init_from_compares_channels_however_they_were_named_and_forcings(levels):
    _, ds = levels
    parent = TrainingSettings(input_only=["q"])
    check_same_roles("a", ds, parent, ds, TrainingSettings(input_only=["q_900", "q_500"]))
    reordered = TrainingSettings(input_only=["q"], forcings=parent.forcings[::-1])
    with pytest.raises(WxError, match="forcings"):
        check_same_roles("a", ds, parent, ds, reordered)


@pytest.mark.parametrize(
    ("level_weights", "expected"),
    [
        ({"reference": "mean"}, [1 / 5, 1, 9 / 5, 5 / 7, 9 / 7, 1, 1]),
        ({"reference": "sum"}, [1 / 15, 5 / 15, 9 / 15, 5 / 14, 9 / 14, 1, 1]),
        ({"reference": 1000, "min": 0.2}, [0.2, 0.5, 0.9, 0.5, 0.9, 1, 1]),
    ],
)
def test_level_weights(levels, level_weights, expected):
    settings = TrainingSettings(level_weights=level_weights, channel_weights={"z": 12})
    weights = ChannelRoles(levels[1], settings).weights
    np.testing.assert_allclose(weights, np.multiply(expected, [12, 12, 12, 1, 1, 1, 1]), 1e-6)
    assert TrainingSettings.from_record(settings.record()) == settings


@pytest.mark.parametrize(("loss", "power"), [("mse", 2), ("mae", 1)])
def test_graphcasts_loss_of_persistence(levels, loss, power):
    """The error over the deviation of changes, by area and pressure, with all leads alike."""
    _, ds = levels
    graphcast = {"level_weights": {}, "channel_weights": {"msl": 0.1}, "lead_weights": "equal"}
    forecaster = Forecaster(ds, TrainingSettings(**LINEAR, **graphcast, loss=loss, forcings=[]))
    window = ds.normalize(TRUTH.values[:5])
    cost, weight = jax.jit(forecaster.loss_sums)(forecaster.params, window[:2], window[2:], None)

    truth = TRUTH.astype(np.float64)
    areas = xr.DataArray(band_areas(truth.lat.values), dims="lat")
    grid_and_time = ("time", "lat", "lon")
    deviation = truth.diff("time").weighted(areas).std(grid_and_time)
    errors = abs((truth[2:5] - truth[1]) / deviation) ** power
    weights = [1 / 5, 1, 9 / 5, 5 / 7, 9 / 7, 1, 0.1]
    expected = np.average(errors.weighted(areas).mean(grid_and_time), weights=weights)
    assert cost / weight == pytest.approx(expected, rel=1e-4)


def test_a_run_without_forcings_trains_scores_and_predicts(levels, tmp_path):
    site, ds = levels
    run(site, "bare", steps=2, forcings=[], loss="mae")
    record = checkpoint_facts(site.folder.run("bare"), 2)["settings"]
    assert (record["forcings"], record["loss"]) == ([], "mae")
    model = TrainedModel(site.folder, "bare", "last", Recorder().warn)
    assert score_run(model, ds, Recorder(), lead_hours=6).tables()["scores"]
    assert predict(model, ds, None, 12, tmp_path / "forecast.nc")["steps"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forcings": ["cos_zenit"]}, "`training.forcings` .* Did you mean 'cos_zenith'"),
        ({"input_only": ["a"], "output_only": ["a"]}, "may share none"),
        ({"level_weights": {}}, "no channel has a level"),
    ],
)
def test_settings_that_match_nothing(plain, options, message):
    with pytest.raises(WxError, match=message):
        Forecaster(plain[1], TrainingSettings(**options))
