"""What a run records of its settings, and that a new setting leaves released runs as they are."""

import json
import shutil
from typing import ClassVar

import pytest
from archives import ROOT, Site
from runs import Recorder

from wx_catalog.artifacts.runs import checkpoint_facts
from wx_catalog.hashing import digest
from wx_catalog.settings.training import TrainingSettings
from wx_training.train.run import train

# These values are those of the first release. They must never change.
DEFAULT_RECORD = (
    '{"batch_size": 8, "seed": 0, "learning_rate": 0.004, "decay_steps": 8000, "optimizer": null, '
    '"optimizer_options": {}, "model": null, "model_options": {}, "init_from": null, '
    '"precision": "float32", "history": 2, "rollout": {"0": 1, "6800": 4, "7850": 8}, '
    '"input_only": [], "output_only": [], "channel_weights": {}, "rim": 0, '
    '"validation_split": null, "validate_every": 1000, "validation_windows": 256}'
)
RELEASED_MODEL_VERSION = "32b18f67c7b6a313"


class LaterSettings(TrainingSettings):
    """The settings of a later wx, which has one more."""

    smoothing: float = 0.0
    RECORDED_IF_CHANGED: ClassVar = TrainingSettings.RECORDED_IF_CHANGED | {"smoothing": 0.0}


@pytest.fixture
def released(tmp_path):
    """A project whose run `old` was trained to step 4 by the first release."""
    site = Site(tmp_path)
    shutil.copytree(ROOT / "tests/formats/1", tmp_path, dirs_exist_ok=True)
    return site


def later_settings(site, **changes):
    return LaterSettings(**site.project.dataset("era5").training.model_dump() | changes)


@pytest.mark.parametrize("name", TrainingSettings.model_fields)
def test_each_setting_says_whether_it_decides_the_result(name):
    lists = (
        TrainingSettings.ALWAYS_RECORDED,
        TrainingSettings.RECORDED_IF_CHANGED,
        TrainingSettings.NOT_RECORDED,
    )
    assert sum(name in names for names in lists) == 1, (
        f"List `{name}` once in TrainingSettings. If it affects the weights, put it in "
        "RECORDED_IF_CHANGED with the value that trains as before. Else put it in NOT_RECORDED."
    )


@pytest.mark.parametrize("kind", [TrainingSettings, LaterSettings])
def test_the_record_of_the_defaults_is_the_released_one(kind):
    assert json.dumps(kind().record()) == DEFAULT_RECORD, (
        "Released runs would no longer resume. Leave ALWAYS_RECORDED and the defaults as they "
        "are, and give a new setting the default that RECORDED_IF_CHANGED holds for it."
    )
    assert digest(kind().record()) == "de13337cc8280428"


def test_the_record_with_every_setting_changed_is_the_released_one():
    settings = TrainingSettings(
        steps=5,
        batch_size=3,
        seed=7,
        learning_rate=1,
        decay_steps=50,
        optimizer="m:o",
        optimizer_options={"decay": 0.5},
        model="m:M",
        model_options={"width": 4},
        init_from="era5/a",
        precision="bfloat16",
        history=3,
        rollout={20: 4, 10: 2},
        input_only=["sst", 10],
        output_only=["tp"],
        channel_weights={"t2m": 2},
        rim=1,
        validation_split="later",
        validate_every=9,
        validation_windows=5,
        checkpoint_every=2,
        keep_checkpoints=4,
        devices=2,
        launcher=["srun"],
    )
    assert digest(settings.record()) == "08d0cf5d203e4522"
    assert TrainingSettings.from_record(settings.record()).record() == settings.record()


def test_a_missing_key_means_the_old_behaviour_whatever_the_default():
    class OtherDefault(LaterSettings):
        smoothing: float = 0.5

    old_record = json.loads(DEFAULT_RECORD)
    assert OtherDefault.from_record(old_record).smoothing == 0
    assert OtherDefault().record() == old_record | {"smoothing": 0.5}


def test_a_new_setting_leaves_a_released_run_its_version_and_lets_it_resume(released):
    shutil.rmtree(released.home / "model")
    finished = train(released.folder, "old", later_settings(released), Recorder())
    assert finished["model_version"] == RELEASED_MODEL_VERSION

    resumed = train(released.folder, "old", later_settings(released, steps=5), Recorder())
    assert resumed["step"] == 5
    record = checkpoint_facts(released.home / "runs/old", 5)["settings"]
    assert record == checkpoint_facts(released.home / "runs/old", 4)["settings"]
    assert record == later_settings(released).record()  # As a new run would write it.


def test_a_new_setting_that_is_changed_is_compared_like_any_other(released):
    changed = later_settings(released, smoothing=0.5)
    unchanged = later_settings(released)
    assert changed.differences_from(unchanged.record()) == ["  smoothing: was 0.0, is now 0.5"]
    assert unchanged.differences_from(changed.record()) == ["  smoothing: was 0.5, is now 0.0"]
