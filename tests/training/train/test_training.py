"""The training loop, its checkpoints and the examples."""

import json
import runpy
import shutil
import sys
from contextlib import contextmanager
from importlib.util import find_spec

import jax
import numpy as np
import pytest
from archives import ROOT, Site, run_python, weather
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from runs import TINY, Recorder, logged, masked_weather, run

from wx_catalog.artifacts.runs import checkpoint_steps, lineage
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.storage.locks import locked
from wx_training import WxError
from wx_training.train.optimization import Optimization, learning_rate

EXAMPLES = ROOT / "examples"
SPLITS = {"train": [None, "2001-01-11"], "val": ["2001-01-12", None]}
RICH = {"rollout": {6: 2}, "validate_every": 5, "validation_windows": 9}
REFERENCE = TINY | {"model": None}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A built site, on which each test trains runs of its own names."""
    site = Site(tmp_path_factory.mktemp("trained"))
    site.built(masked_weather(), splits=SPLITS)
    return site


@pytest.fixture(scope="module")
def whole(shared):
    """The result of the run `whole`, which was never stopped."""
    return run(shared, "whole", steps=14, **RICH)


@pytest.fixture(scope="module")
def reference(shared):
    """The result of the run `reference`, which trains the reference network."""
    return run(shared, "reference", steps=5, **REFERENCE)


def comparable(result):
    return {key: value for key, value in result.items() if key not in ("run", "data_wait")}


@contextmanager
def compiling_afresh():
    jax.config.update("jax_enable_compilation_cache", False)
    reset_cache()
    try:
        yield
    finally:
        jax.config.update("jax_enable_compilation_cache", True)
        reset_cache()


def test_a_stopped_run_ends_on_the_same_bits(shared, whole):
    with pytest.raises(WxError, match="stopped at step 6"):  # Where the rollout grows.
        run(shared, "parts", Recorder(stop_after=6), steps=9, **RICH)
    assert comparable(run(shared, "parts", steps=14, **RICH)) == comparable(whole)
    table = logged(shared, "whole")
    assert logged(shared, "parts").equals(table)
    assert table.rollout.tolist() == [1] * 6 + [2] * 8
    assert table.dropna().step.tolist() == [5, 10]


def test_the_reference_network_resumes_to_the_same_bits_when_compiled_again(shared, reference):
    run_dir = shutil.copytree(shared.home / "runs/reference", shared.home / "runs/again")
    shutil.rmtree(run_dir / "checkpoints/5")
    with compiling_afresh():
        assert comparable(run(shared, "again", steps=5, **REFERENCE)) == comparable(reference)


def test_validation_leaves_training_alone_and_each_length_compiles_once(shared, whole, monkeypatch):
    traced_rollouts = []
    update = Optimization._update

    def _update(self, state, inputs, targets, forcings):
        traced_rollouts.append(targets.shape[1])
        return update(self, state, inputs, targets, forcings)

    monkeypatch.setattr(Optimization, "_update", _update)
    unvalidated = run(shared, "unvalidated", steps=14, **RICH | {"validate_every": 0})
    assert unvalidated["params_hash"] == whole["params_hash"]
    assert traced_rollouts == [1, 2]


def test_a_finished_run_is_left_alone(shared, whole):
    assert comparable(run(shared, "whole", steps=5, **RICH)) == comparable(whole)


def test_other_devices_change_each_loss_only_by_rounding(shared, whole):
    if jax.device_count() < 4:
        pytest.skip("needs four devices")
    run(shared, "spread", steps=4, **RICH)
    run(shared, "spread", steps=14, devices=4, **RICH)
    np.testing.assert_allclose(logged(shared, "spread"), logged(shared, "whole"), 1e-4)


def test_the_last_few_and_the_best_are_kept(shared):
    settings = {"learning_rate": 1.0, "validate_every": 2, "keep_checkpoints": 2}
    best = run(shared, "unsteady", steps=12, checkpoint_every=1, **settings)["best"]
    table = logged(shared, "unsteady").set_index("step")
    assert best == {"step": table.val_loss.idxmin(), "val_loss": table.val_loss.min()}
    assert checkpoint_steps(shared.home / "runs/unsteady") == [best["step"], 11, 12]


@pytest.mark.parametrize("victim", ["params/**/d/*", "rest/**/d/*", "facts/metadata"])
def test_a_damaged_checkpoint_falls_back_with_a_warning(shared, whole, victim):
    name = victim.partition("/")[0]
    run_dir = shutil.copytree(shared.home / "runs/whole", shared.home / "runs" / name)
    for path in (run_dir / "checkpoints/14").glob(victim):
        path.write_bytes(path.read_bytes().replace(b"1", b"2")[:-1] + b" ")
    monitor = Recorder()
    assert run(shared, name, monitor, steps=14, **RICH)["params_hash"] == whole["params_hash"]
    [warning] = monitor.warnings
    assert "step 12 is used instead" in warning
    assert logged(shared, name).equals(logged(shared, "whole"))

    for path in run_dir.glob("checkpoints/*/facts/metadata"):
        path.write_text("")
    with pytest.raises(WxError, match=r"Restore one, or delete .* to start over"):
        run(shared, name, steps=14, **RICH)


def test_other_settings_are_refused(shared, whole):
    with pytest.raises(WxError, match=r"seed: was 0, is now 1\n  history: was 2, is now 3"):
        run(shared, "whole", overrides={"seed": 1, "history": 3}, **RICH)


def test_the_rate_ignores_steps_and_never_falls_to_zero():
    steps = np.array([0, 500, 10**6])
    short = jax.jit(learning_rate(TrainingSettings(steps=10)))(steps)
    long = jax.jit(learning_rate(TrainingSettings(steps=10**6)))(steps)
    np.testing.assert_array_equal(short, long)
    assert np.min(np.asarray(short)) > 0


def test_one_run_has_one_trainer(shared):
    with locked(shared.folder.lock("run-busy")), pytest.raises(WxError, match="another process"):
        run(shared, "busy")


def test_a_run_stays_on_its_version_but_one_that_never_started_does_not(site):
    first = site.built(masked_weather(), splits=SPLITS)
    with pytest.raises(WxError, match="No window of split 'train' fits"):
        run(site, "late", steps=99, rollout={50: 45})
    run(site, "early", steps=1)
    second = site.built(weather(steps=50))
    early = run(site, "early", steps=1)
    assert early["dataset_version"] == first.version

    monitor = Recorder()
    late = run(site, "late", monitor, steps=1, init_from="early", learning_rate=1e-9)
    assert late["dataset_version"] == second.version
    pin = json.loads((site.home / "runs/late/pin.json").read_text())
    assert pin["record"].endswith(second.version)
    assert f'stats: {{version: "{first.version}"' in monitor.warnings[0]
    inherited = np.load(f"{early['path']}/weights.npz")["weight"]
    assert inherited.any()
    np.testing.assert_allclose(np.load(f"{late['path']}/weights.npz")["weight"], inherited, 0, 1e-9)
    assert lineage(site.folder, "late")["checkpoint"]["parent"]["run"] == "early"


def test_weights_of_another_shape_are_refused(shared, reference):
    wider = REFERENCE | {"model_options": {"width": 8, "depth": 1}}
    with pytest.raises(WxError, match=r"do not fit this model.*\n  decode-weight: was \(4, 32\)"):
        run(shared, "wider", init_from="reference", **wider)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(shared):
    with pytest.raises(WxError, match=r"(nan|inf|finite) at step \d, on the windows from 2001-"):
        run(shared, "wild", learning_rate=1e30, checkpoint_every=1)
    assert checkpoint_steps(shared.home / "runs/wild") == [1]


def test_bfloat16_trains_alike(shared, reference):
    run(shared, "half", steps=5, precision="bfloat16", **REFERENCE)
    half = logged(shared, "half").loss
    full = logged(shared, "reference").loss
    np.testing.assert_allclose(half, full, 1e-3)
    assert not half.equals(full)


def test_a_model_with_dropout_and_an_optimizer_plug_in_and_resume(shared, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    plugins = {
        "model": "my_model:TwoLayers",
        "model_options": {"width": 4},
        "optimizer": "my_model:momentum",
    }
    unbroken = run(shared, "dropout", steps=6, **plugins)
    shutil.rmtree(shared.home / "runs/dropout/checkpoints/6")  # It resumes from step 4.
    assert run(shared, "dropout", steps=6, **plugins)["params_hash"] == unbroken["params_hash"]
    with pytest.raises(WxError, match="`model: my_model:Three` cannot be imported"):
        run(shared, "none", model="my_model:Three")
    with pytest.raises(WxError, match="unexpected keyword argument 'depth'.*`model_options`"):
        run(shared, "none", model="my_model:TwoLayers", model_options={"depth": 1})
    with pytest.raises(WxError, match="`model_options.width` is 0. Give a whole number"):
        run(shared, "none", model=None, model_options={"width": 0})


def printed_losses(output):
    return [float(line.split()[-1]) for line in output.splitlines()]


def test_the_jax_example_learns_and_resumes(site, monkeypatch, capsys):
    def example(steps):
        monkeypatch.setattr(sys, "argv", ["jax_loop.py", str(site.catalog), "era5", str(steps)])
        runpy.run_path(str(EXAMPLES / "jax_loop.py"))
        return capsys.readouterr().out

    site.built(weather())
    monkeypatch.chdir(site.root)
    unbroken = example(30)
    (site.root / "jax-loop.json").unlink()
    assert example(15) + example(30) == unbroken
    losses = printed_losses(unbroken)
    assert losses[-1] < 1.1 < losses[0]  # Noise leaves 1.


@pytest.mark.integration
def test_the_torch_example_learns(site):
    if not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    site.built(weather())
    code = (EXAMPLES / "torch_loop.py").read_text()
    losses = printed_losses(run_python(code, site.catalog, "era5", 60))
    assert losses[-1] < 0.8 * losses[0]
