import json
import shutil

import jax
import numpy as np
import pytest
from archives import Site, frames_at, weather

from wx_training import WxError
from wx_training.artifacts.files import locked
from wx_training.artifacts.layout import DatasetFolder
from wx_training.evaluate.skill import rmse_by_lead
from wx_training.train.loop import train
from wx_training.train.model import Forecaster
from wx_training.train.settings import TrainingSettings

SMALL = {"batch_size": 4, "width": 4, "depth": 1, "checkpoint_every": 4, "devices": 1}


def masked_weather(steps=40):
    data = weather(steps=steps)
    data[:, 1, :2, :3] = np.nan
    return data


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("trained"))
    site.built(masked_weather())
    return site, run(site, "whole", steps=14)


def run(site, name, version=None, should_stop=lambda: False, **settings):
    folder, chosen = DatasetFolder(site.catalog, "era5"), TrainingSettings(**SMALL | settings)
    return train(folder, name, chosen, version=version, should_stop=should_stop)


def logged(site, name):
    return (site.home / "runs" / name / "metrics.csv").read_text()


def test_a_stopped_run_ends_on_the_same_bits(trained):
    site, whole = trained
    answers = iter([False] * 3 + [True])
    with pytest.raises(WxError, match="stopped at step 3"):
        run(site, "parts", steps=9, should_stop=lambda: next(answers))
    assert run(site, "parts", steps=9)["params_hash"] != whole["params_hash"]
    shutil.rmtree(site.home / "runs/parts/checkpoints/9")  # As if killed before that checkpoint.
    resumed = run(site, "parts", steps=14)
    for key in ("step", "loss", "params_hash", "model_version"):
        assert resumed[key] == whole[key]
    assert logged(site, "parts") == logged(site, "whole")
    assert len(logged(site, "whole").splitlines()) == 15


def test_a_finished_run_is_left_alone(trained):
    site, whole = trained
    assert run(site, "whole", steps=5) | {"data_wait": 0} == whole | {"data_wait": 0}


def test_more_devices_change_the_loss_only_by_rounding(trained):
    site, whole = trained
    run(site, "spread", steps=4)
    assert run(site, "spread", steps=14, devices=2)["loss"] == pytest.approx(whole["loss"], 1e-4)


def test_other_settings_are_refused(trained):
    with pytest.raises(WxError, match=r"seed: was 0, is now 1\n  width: was 4, is now 8"):
        run(trained[0], "whole", seed=1, width=8)


def test_one_run_has_one_trainer(trained):
    site, _ = trained
    lock = DatasetFolder(site.catalog, "era5").lock("run-whole")
    with locked(lock), pytest.raises(WxError, match="another process"):
        run(site, "whole")


def test_a_run_stays_on_its_version_but_one_that_never_started_does_not(site):
    first = site.built(weather())
    with pytest.raises(WxError, match="Lower `batch_size`"):
        run(site, "late", batch_size=100)
    run(site, "early", steps=1)
    second = site.built(weather(steps=50))
    assert run(site, "early", steps=1)["dataset_version"] == first.version
    assert run(site, "late", steps=1)["dataset_version"] == second.version
    pin = json.loads((site.home / "runs/late/pin.json").read_text())
    assert pin["record"].endswith(second.version)


def test_a_loss_that_is_not_finite_stops_the_run(trained):
    site, _ = trained
    with pytest.raises(WxError, match=r"loss is (nan|inf) at step \d, on the windows from 2001-"):
        run(site, "wild", learning_rate=1e30)
    assert not list((site.home / "runs/wild/checkpoints").iterdir())


def test_scores_match_brute_force(trained):
    site, whole = trained
    ds, truth = site.open(), masked_weather().astype(np.float64)
    weights = DatasetFolder(site.catalog, "era5").artifact("model", whole["model_version"])
    scores = rmse_by_lead(ds, weights, "train", 2)
    starts = truth.time.values[1:-2]
    for lead in (1, 2):
        error = frames_at(truth, starts + np.timedelta64(6 * lead, "h")) - frames_at(truth, starts)
        area = ~np.isnan(error) * ds.area_weights.astype(np.float64)
        expected = np.sqrt(np.nansum(area * error**2, (0, 2, 3)) / area.sum((0, 2, 3)))
        np.testing.assert_allclose(scores["persistence"][lead - 1], expected, 1e-5)
    assert np.isfinite(scores["model"]).all()


def test_the_model_is_periodic_on_a_global_grid(plain):
    model = Forecaster(plain[1], TrainingSettings())
    model = jax.tree.map(lambda leaf: 0.01 + 0 * leaf, model)
    inputs = np.random.default_rng(0).standard_normal((2, 3, 8, 12)).astype(np.float32)
    forcings = np.zeros((5, 8, 12), np.float32)
    turned = model(np.roll(inputs, 5, -1), forcings)
    np.testing.assert_allclose(turned, np.roll(model(inputs, forcings), 5, -1), atol=1e-5)
