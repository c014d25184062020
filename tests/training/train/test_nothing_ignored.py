"""Training and forecasting act on what was typed or say why not, also on a full disk."""

import json
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from archives import Site, weather
from runs import SMALL, Recorder, logged, run
from typer.testing import CliRunner

from wx_assets.config.schema import DatasetConfig, ProjectConfig
from wx_catalog.settings.training import TrainingSettings
from wx_training import WxError
from wx_training.__main__ import app
from wx_training.evaluate.evaluation import evaluate
from wx_training.evaluate.predict import predict
from wx_training.evaluate.trained_model import TrainedModel
from wx_training.model.description import lead_steps
from wx_training.project import DATASET_KEYS, PROJECT_KEYS
from wx_training.train import checkpoints
from wx_training.train.loss_log import LossLog
from wx_training.train.parent import check_same_roles, data_changes
from wx_training.train.streams import TrainingStreams
from wx_training.train.unused import unused_settings

SPLITS = {"train": [None, "2001-01-08"], "valid": ["2001-01-09", None]}
TRAINED = {"steps": 2, "validate_every": 2, "input_only": ["c"]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A site with the run `r`, and a channel that is blank at one step."""
    site = Site(tmp_path_factory.mktemp("typed"))
    data = weather(steps=44)
    data[10, 1] = np.nan
    site.built(data, splits=SPLITS)
    run(site, "r", **TRAINED)
    return site


@pytest.fixture(scope="module")
def model(trained):
    return TrainedModel(trained.folder, "r", "last", print)


@contextmanager
def full_disk(room=0):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(WxError, match="Free some space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_the_trainer_knows_the_keys_of_the_schema():
    assert set(PROJECT_KEYS) == set(ProjectConfig.model_fields)
    assert set(DATASET_KEYS) == set(DatasetConfig.model_fields)


def test_the_trainer_warns_of_unknown_keys_and_repeated_options(tmp_path, monkeypatch):
    dataset = {"source": "data", "trainig": {"steps": 1}, "batch_size": 2}
    (tmp_path / "wx.yaml").write_text(json.dumps({"outptu": "x", "datasets": {"d": dataset}}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    said = CliRunner().invoke(app, ["d", "--run", "a", "--run=b", "--config", "."]).stderr
    assert "--run takes one value" in said
    assert "'outptu' is ignored. Did you mean 'output'" in said
    assert "'trainig' is ignored. Did you mean 'training'" in said
    assert "'batch_size' is ignored. Move it under the dataset's `training:`" in said


def test_a_split_called_valid_is_validated_on_if_it_is_long_enough(trained):
    assert logged(trained, "r").dropna().step.tolist() == [2]
    warnings = []
    streams = TrainingStreams(
        trained.open(), TrainingSettings(**SMALL | {"rollout": 12}), warnings.append
    )
    assert not streams.validates_at(1000)
    assert "never validated. No window of split 'valid' fits" in warnings[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 10}, ""),
        ({"input_only": ["a"], "channel_weights": {"a": 2}}, "has no effect on a"),
        ({"steps": 10, "rollout": {5: 2, 10: 3}}, "before `rollout` changes at 10"),
        ({"steps": 10, "validate_every": 11}, "before its first validation"),
        ({"steps": 10, "validation_split": "vaild"}, "Did you mean 'valid'"),
        ({"validate_every": 0, "validation_windows": 9}, "`validation_windows` has no effect"),
    ],
)
def test_a_setting_without_effect_warns(trained, settings, message):
    notes = unused_settings(trained.open(), TrainingSettings(**settings))
    assert [message in note for note in notes] == ([True] if message else [])


def test_validation_without_a_split_warns(plain):
    assert unused_settings(plain[1], TrainingSettings()) == []
    [note] = unused_settings(plain[1], TrainingSettings(validate_every=5))
    assert "never validated" in note


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"devices": 99}, "`training.devices` is 99"), ({"devices": 3}, "or `devices` under")],
)
def test_devices_are_refused_by_their_name_in_the_settings(plain, settings, message):
    with pytest.raises(WxError, match=message):
        TrainingStreams(plain[1], TrainingSettings(**settings), print)


def test_weights_are_not_put_on_other_channels(trained, plain):
    with pytest.raises(
        WxError, match=r"wrong channels:\n  input_only: was \['c'\], is now \['a'\]"
    ):
        run(trained, "child", init_from="r", input_only=["a"])
    ds = trained.open()
    for change in ({"output_only": ["a"]}, {"history": 3}):
        with pytest.raises(WxError, match=f"{next(iter(change))}: was"):
            check_same_roles("r", ds, TrainingSettings(), ds, TrainingSettings(**change))
    assert data_changes("r", ds, ds) == []
    assert "on the grid 5x8" in data_changes("r", ds, plain[1])[0]


def test_a_lead_between_two_steps_warns():
    warnings = []
    assert lead_steps(0.3, 0.1, warnings.append) == 3
    assert lead_steps(10, 6, warnings.append) == 1
    assert ["the longest is 6 h" in warning for warning in warnings] == [True]


def test_scoring_names_its_own_flags(trained):
    with pytest.raises(WxError, match="Lower --lead-hours"):
        evaluate(trained.folder, "r", Recorder(), lead_hours=600)
    with pytest.raises(WxError, match="--start-hour from: 0, 6, 12, 18"):
        evaluate(trained.folder, "r", Recorder(), lead_hours=6, start_hours=[3])


def test_a_forecast_has_the_format_of_its_suffix(model, tmp_path):
    for name in ("f.nc", "f.zarr", "f.zarr"):
        predict(model, model.ds, "2001-01-02T02+02:00", 12, tmp_path / name)
    netcdf = xr.load_dataset(tmp_path / "f.nc", engine="netcdf4", decode_timedelta=False)
    zarr = xr.load_dataset(tmp_path / "f.zarr", engine="zarr", decode_timedelta=False)
    xr.testing.assert_identical(netcdf, zarr)
    assert netcdf.forecast_reference_time == np.datetime64("2001-01-02")
    for path, message in ((tmp_path / "f.grib2", "writes no .grib2"), (tmp_path, "is a folder")):
        with pytest.raises(WxError, match=message):
            predict(model, model.ds, "2001-01-02", 12, path)
    for name in ("f.nc", "f.zarr", "new.nc", "new.zarr"):
        with full_disk(room=100):
            predict(model, model.ds, "2001-01-02", 12, tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.nc", "f.zarr"]


def test_a_forecast_names_the_channel_that_is_blank(model, tmp_path):
    with pytest.raises(WxError, match="channel 'b' is blank at 2001-01-03T12:00"):
        predict(model, model.ds, "2001-01-03T18", 6, tmp_path / "f.nc")


def test_a_full_disk_leaves_no_half_row_or_checkpoint(trained, tmp_path):
    log = LossLog(tmp_path / "metrics.csv", 0, 0.0)
    header = (tmp_path / "metrics.csv").read_bytes()
    log.add(1, np.float32(0.123), 1, np.zeros((1, 1)))
    with full_disk(room=len(header) + 5):
        log.flush()
    assert (tmp_path / "metrics.csv").read_bytes() == header
    checkpoint = checkpoints.load(trained.folder.run("r"), 2)
    with full_disk():
        checkpoints.save(tmp_path, checkpoint, 2)
    assert list((tmp_path / "checkpoints").iterdir()) == []


def test_a_checkpoint_without_permission_is_not_called_damaged(trained, monkeypatch):
    def refuse(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    run_dir = trained.folder.run("r")
    with monkeypatch.context() as patch, pytest.raises(WxError, match="Ask its owner") as raised:
        patch.setattr(Path, "open", refuse)
        checkpoints.load_last(run_dir, print)
    assert "start over" not in str(raised.value)
