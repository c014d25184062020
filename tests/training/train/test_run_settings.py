"""Which settings a run gets from wx.yaml, from `--set` and `--fit`, and from its own record."""

import pytest

from wx_catalog.settings.overrides import as_assignments, parse_overrides, with_overrides
from wx_catalog.settings.training import TrainingSettings
from wx_training import WxError
from wx_training.train.run_settings import RunSettings


class Run:
    """A run that is launched without training. Each launch leaves a checkpoint's record."""

    def __init__(self, folder):
        self.folder = folder
        self.record = None

    def launch(self, *assignments, saves_checkpoint=True, **project):
        overrides = parse_overrides(assignments)
        launch = RunSettings(self.folder, TrainingSettings(**project), overrides, self.record)
        self.warnings = []
        launch.explain(self.warnings.append)
        launch.save()
        if saves_checkpoint:
            self.record = launch.settings.record()
        return launch.settings


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "first")


def test_values_are_yaml_and_a_dot_reaches_one_entry():
    project = TrainingSettings(model_options={"depth": 2}, init_from="a", rollout=3)
    texts = [
        "model_options.width=64",
        "channel_weights.pm2.5 = 3",
        "level_weights.min=0.2",
        "training.learning_rate=1e-3",
        "rollout={400: 4}",
        "forcings=[]",
        "init_from=null",
        "model=my:Model",
    ]
    assert with_overrides(project, parse_overrides(texts)) == TrainingSettings(
        model_options={"depth": 2, "width": 64},
        channel_weights={"pm2.5": 3},
        level_weights={"min": 0.2},
        learning_rate=0.001,
        rollout={400: 4},
        forcings=[],
        model="my:Model",
    )
    mapping = {"rollout": {400: 4}, "learning_rate": 1e-5, "model": None}
    assert with_overrides(project, parse_overrides(as_assignments(mapping))) == TrainingSettings(
        **project.model_dump() | mapping
    )


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["seed"], "is not KEY=VALUE"),
        (["seed="], "is not KEY=VALUE"),
        (["sed=1"], "unknown key 'sed'. Did you mean 'seed'"),
        (["seed=x"], "seed: input should be a valid integer"),
        (["seed.x=1"], "seed: input should be a valid integer"),
        (["rollout={1: "], "--set rollout.*not valid YAML"),
        (["seed=1", "seed=2"], "set to both 1 and 2"),
        (["schedule=fit", "decay_steps=9"], "Set `steps` instead"),
    ],
)
def test_a_mistake_is_named(run, texts, message):
    with pytest.raises(WxError, match=message):
        run.launch(*texts)


def test_a_run_keeps_its_settings_when_wx_yaml_goes_on_to_another_experiment(run):
    first = run.launch(seed=1)
    resumed = run.launch(seed=2, history=3, validate_every=7, checkpoint_every=9)
    assert resumed == first.model_copy(update={"validate_every": 7, "checkpoint_every": 9})
    [warning] = run.warnings
    assert warning.endswith("seed: was 1, is now 2\n  history: was 2, is now 3")
    with pytest.raises(WxError, match=r"other settings:\n  seed: was 1, is now 2\nLeave"):
        run.launch("seed=2")


@pytest.mark.parametrize("saves_checkpoint", [True, False])
def test_what_was_set_need_not_be_repeated(run, saves_checkpoint):
    texts = ["model_options.width=8", "validate_every=5", "schedule=fit", "steps=100"]
    first = run.launch(*texts, "devices=2", saves_checkpoint=saves_checkpoint)
    assert run.launch() == run.launch(*texts) == first.model_copy(update={"devices": None})
    assert run.warnings == []


@pytest.mark.parametrize(
    ("project", "texts", "rollout"),
    [
        ({"steps": 2000, "rollout": {1500: 4}}, [], {0: 1, 450: 4}),
        ({"decay_steps": 2000, "rollout": {1500: 4}}, [], {0: 1, 450: 4}),
        ({"rollout": {6000: 4}}, [], {0: 1, 450: 4}),
        ({"rollout": {400: 4}}, [], {0: 1, 400: 4}),
        ({"rollout": 3, "steps": 50}, [], {0: 3}),
        ({"steps": 2000, "rollout": {1500: 4}}, ["rollout={500: 2}"], {0: 1, 500: 2}),
    ],
)
def test_a_fitted_schedule_keeps_the_shares_of_a_rollout(run, project, texts, rollout):
    settings = run.launch("steps=600", "schedule=fit", *texts, **project)
    assert (settings.decay_steps, settings.rollout) == (600, rollout)


@pytest.mark.parametrize("steps", [1, 2, 7, 600, 10**6])
def test_a_fitted_run_reaches_each_of_its_stages(run, steps):
    settings = run.launch(schedule="fit", steps=steps)
    assert max(settings.rollout) < steps
    assert run.warnings == []


def test_a_fitted_run_ends_where_it_was_meant_to_unless_the_launch_says_otherwise(run):
    first = run.launch("steps=600", schedule="fit")
    assert run.launch(schedule="fit", steps=50) == first
    assert run.launch("steps=900", schedule="fit").record() == first.record()
    assert "fitted to 600 steps" in run.warnings[0]
    assert run.launch(schedule="fit").steps == 600


def test_without_fit_the_steps_of_a_launch_are_not_kept(run):
    run.launch("steps=600")
    assert run.launch() == TrainingSettings()
    assert not run.folder.exists()
