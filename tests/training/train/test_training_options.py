"""Losses, averaged weights, recomputation, TensorBoard, and starting from the best checkpoint."""

import jax.numpy as jnp
import numpy as np
import pytest
from archives import Site
from runs import Recorder, logged, masked_weather, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from wx_training import WxError
from wx_training.train.checkpoints import load_chosen
from wx_training.train.losses import Outcome, fair_crps
from wx_training.train.run import StoppedError

EVERY_STEP = {"checkpoint_every": 1, "keep_checkpoints": 9}
OWN_LOSSES = """
def squared(forecast, truth):
    return (forecast - truth) ** 2

def one_number(forecast, truth):
    return squared(forecast, truth).mean()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("options"))
    site.built(
        masked_weather(), splits={"train": [None, "2001-01-11"], "val": ["2001-01-12", None]}
    )
    run(site, "plain", steps=4, **EVERY_STEP)
    return site


def weights(site, name, step):
    (array,) = load_chosen(site.folder.run(name), str(step), print).params.values()
    return array.astype(float)


def test_fair_crps_does_not_depend_on_the_number_of_members():
    """For members and a truth that are all standard normal, its mean is 1 / sqrt(pi)."""
    values = np.random.default_rng(0).standard_normal((9, 1, 300, 300), "f4")
    for members in (2, 8):
        outcome = Outcome(values[1:][:members], values[0], values[0] < 99, jnp.ones((1, 1, 1)))
        assert float(fair_crps(outcome).mean()) == pytest.approx(np.pi**-0.5, rel=0.01)


def test_ema_is_the_moving_average_of_the_weights_of_a_plain_run(site):
    run(site, "averaged", steps=4, ema=0.2, **EVERY_STEP)
    average = 0  # The linear model starts from zeros.
    for step in range(1, 5):
        decay = min(0.2, step / (step + 9))
        average = decay * average + (1 - decay) * weights(site, "plain", step)
    np.testing.assert_allclose(weights(site, "averaged", 4), average, rtol=1e-5, atol=1e-9)


def test_a_loss_of_ones_own(site, monkeypatch):
    (site.root / "own_losses.py").write_text(OWN_LOSSES)
    monkeypatch.chdir(site.root)
    run(site, "own", steps=4, loss="own_losses:squared")
    np.testing.assert_allclose(logged(site, "own").loss, logged(site, "plain").loss, rtol=1e-4)
    with pytest.raises(WxError, match="Return the cost at each point"):
        run(site, "mean", steps=1, loss="own_losses:one_number")


def test_recomputing_activations_changes_no_weight_beyond_rounding(site):
    for name, recompute in (("kept", False), ("recomputed", True)):
        run(site, name, steps=3, rollout=3, recompute=recompute)
    np.testing.assert_allclose(
        weights(site, "recomputed", 3), weights(site, "kept", 3), rtol=1e-4, atol=1e-7
    )


def test_tensorboard_has_each_step_once_after_a_resume(site):
    with pytest.raises(StoppedError):
        run(site, "watched", Recorder(stop_after=2), steps=4, tensorboard=True)
    run(site, "watched", steps=4, tensorboard=True)
    events = EventAccumulator(str(site.folder.run("watched") / "tensorboard")).Reload()
    found = [(each.step, float(make_ndarray(each.tensor_proto))) for each in events.Tensors("loss")]
    np.testing.assert_allclose(found, logged(site, "watched")[["step", "loss"]], rtol=1e-6)


def test_a_run_starts_from_anothers_best_checkpoint(site):
    best = run(site, "parent", steps=5, validate_every=2, validation_windows=4)["best"]["step"]
    run(site, "child", steps=1, init_from="parent@best")
    parent = load_chosen(site.folder.run("child"), "last", print).facts["parent"]
    of_best = load_chosen(site.folder.run("parent"), "best", print).facts["params_hash"]
    assert (parent["step"], parent["params_hash"]) == (best, of_best)
    assert best < 5
