"""The loop and its checkpoints, in this process."""

import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from archives import ROOT, Site, run_python, weather
from runs import Recorder, logged, masked_weather, run

from wx_catalog.artifacts.runs import checkpoint_steps, lineage
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.storage.locks import locked
from wx_training import WxError
from wx_training.train import step

EXAMPLES = ROOT / "examples"
SPLITS = {"train": [None, "2001-01-11"], "val": ["2001-01-12", None]}
RICH = {"rollout": {6: 2}, "validate_every": 5, "validation_windows": 9}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("trained"))
    site.built(masked_weather(), splits=SPLITS)
    return site, run(site, "whole", steps=14, **RICH)


def test_a_stopped_run_ends_on_the_same_bits(trained):
    site, whole = trained
    with pytest.raises(WxError, match="stopped at step 6"):  # Where the rollout grows.
        run(site, "parts", Recorder(stop_after=6), steps=9, **RICH)
    resumed = run(site, "parts", steps=14, **RICH)
    assert resumed | {"run": "whole", "data_wait": 0} == whole | {"data_wait": 0}
    assert logged(site, "parts").equals(table := logged(site, "whole"))
    assert table.rollout.tolist() == [1] * 6 + [2] * 8
    assert table.dropna().step.tolist() == [5, 10]


def test_validation_leaves_training_alone_and_each_length_compiles_once(trained, monkeypatch):
    traced, updated = [], step.Stepper._updated
    monkeypatch.setattr(
        step.Stepper, "_updated", lambda *a: traced.append(a[3].shape[1]) or updated(*a)
    )
    site, whole = trained
    assert (
        run(site, "blind", steps=14, **RICH | {"validate_every": 0})["params_hash"]
        == whole["params_hash"]
    )
    assert traced == [1, 2]


def test_a_finished_run_is_left_alone(trained):
    site, whole = trained
    assert run(site, "whole", steps=5, **RICH) | {"data_wait": 0} == whole | {"data_wait": 0}


def test_other_devices_change_each_loss_only_by_rounding(trained):
    site, _ = trained
    run(site, "spread", steps=4, **RICH)
    run(site, "spread", steps=14, devices=4, **RICH)
    np.testing.assert_allclose(logged(site, "spread"), logged(site, "whole"), 1e-4)


def test_the_last_few_and_the_best_are_kept(trained):
    site, _ = trained
    best = run(site, "wide", steps=30, learning_rate=1.0, validate_every=2, keep_checkpoints=2)[
        "best"
    ]
    table = logged(site, "wide").set_index("step")
    assert best == {"step": table.val_loss.idxmin(), "val_loss": table.val_loss.min()}
    assert checkpoint_steps(site.home / "runs/wide") == sorted({best["step"], 28, 30})


@pytest.mark.parametrize("victim", ["params/**/d/*", "rest/**/d/*", "facts/metadata"])
def test_a_damaged_checkpoint_falls_back_with_a_warning(trained, victim):
    site, whole = trained
    home = site.home / "runs" / (name := victim[:4])
    shutil.copytree(site.home / "runs/whole", home)
    for path in (home / "checkpoints/14").glob(victim):
        path.write_bytes(path.read_bytes().replace(b"1", b"2")[:-1] + b" ")
    assert (
        run(site, name, heard := Recorder(), steps=14, **RICH)["params_hash"]
        == whole["params_hash"]
    )
    assert ["step 12 is used instead" in warning for warning in heard.warnings] == [True]
    assert logged(site, name).equals(logged(site, "whole"))
    for path in home.glob("checkpoints/*/facts/metadata"):
        path.write_text("")
    with pytest.raises(WxError, match=r"Restore one, or delete .* to start over"):
        run(site, name, steps=14, **RICH)


def test_other_settings_are_refused(trained):
    with pytest.raises(WxError, match=r"seed: was 0, is now 1\n  history: was 2, is now 3"):
        run(trained[0], "whole", seed=1, history=3, **RICH)


def test_the_rate_ignores_steps_and_never_falls_to_zero():
    short, long = (step.learning_rate(TrainingSettings(steps=n)) for n in (10, 10**6))
    assert [short(n) for n in (0, 500, 10**6)] == [long(n) for n in (0, 500, 10**6)]
    assert min(short(0), short(10**6)) > 0


def test_one_run_has_one_trainer(trained):
    site, _ = trained
    with locked(site.folder.lock("run-whole")), pytest.raises(WxError, match="another process"):
        run(site, "whole")


def test_a_run_stays_on_its_version_but_one_that_never_started_does_not(site):
    first = site.built(weather())
    with pytest.raises(WxError, match="No window of split 'train' fits"):
        run(site, "late", steps=99, rollout={50: 45})
    run(site, "early", steps=1)
    second = site.built(weather(steps=50))
    assert run(site, "early", steps=1)["dataset_version"] == first.version
    late = run(site, "late", heard := Recorder(), steps=1, init_from="early", learning_rate=1e-9)
    assert late["dataset_version"] == second.version
    assert json.loads((site.home / "runs/late/pin.json").read_text())["record"].endswith(
        second.version
    )
    assert f'stats: {{version: "{first.version}"' in heard.warnings[0]
    weights = [
        np.load(f"{run(site, n, steps=1, **o)['path']}/weights.npz")["head-weight"]
        for n, o in (("early", {}), ("late", {"init_from": "early", "learning_rate": 1e-9}))
    ]
    assert weights[0].any()
    np.testing.assert_allclose(*weights, atol=1e-9)
    assert lineage(site.folder, "late")["checkpoint"]["parent"]["run"] == "early"
    with pytest.raises(WxError, match=r"do not fit this model.*\n  decode-weight: was \(4, 32\)"):
        run(site, "wider", init_from="early", model_options={"width": 8, "depth": 1})


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(trained):
    site, _ = trained
    with pytest.raises(WxError, match=r"(nan|inf|finite) at step \d, on the windows from 2001-"):
        run(site, "wild", learning_rate=1e30, checkpoint_every=1)
    assert checkpoint_steps(site.home / "runs/wild") == [1]


def test_bfloat16_trains_alike(trained):
    site, _ = trained
    run(site, "half", steps=5, precision="bfloat16")
    half, full = logged(site, "half").loss, logged(site, "whole").loss[:5]
    np.testing.assert_allclose(half, full, 1e-3)
    assert not half.equals(full)


def test_a_model_with_dropout_and_an_optimizer_plug_in_and_resume(trained, monkeypatch):
    site, _ = trained
    monkeypatch.chdir(EXAMPLES)
    own = {
        "model": "my_model:TwoLayers",
        "model_options": {"width": 4},
        "optimizer": "my_model:momentum",
    }
    run(site, "own", steps=3, **own)
    assert (
        run(site, "own", steps=6, **own)["params_hash"]
        == run(site, "own2", steps=6, **own)["params_hash"]
    )
    with pytest.raises(WxError, match="`model: my_model:Three` cannot be imported"):
        run(site, "none", model="my_model:Three")
    with pytest.raises(WxError, match="unexpected keyword argument 'depth'.*`model_options`"):
        run(site, "none", model="my_model:TwoLayers")


def example(name, site, steps):
    code = (
        f"import os, runpy; os.chdir({str(site.root)!r}); runpy.run_path({str(EXAMPLES / name)!r})"
    )
    return run_python(code, site.catalog, "era5", steps).splitlines()


def test_the_jax_example_learns_and_resumes(site):
    site.built(weather())
    whole = example("jax_loop.py", site, 30)
    (site.root / "jax-loop.json").unlink()
    assert example("jax_loop.py", site, 15) + example("jax_loop.py", site, 30) == whole
    assert float(whole[-1].split()[-1]) < 1.1 < float(whole[0].split()[-1])  # Noise leaves 1.


def test_the_torch_example_learns(site):
    if not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    site.built(weather())
    losses = [float(line.split()[-1]) for line in example("torch_loop.py", site, 60)]
    assert losses[-1] < 0.8 * losses[0]
