"""`python -m wx_training` under real signals, and on two real `jax.distributed` processes."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import linear_model
import numpy as np
import psutil
import pytest
from archives import Site
from forking import Forked
from processes import free_port, wait_until
from runs import LINEAR, Recorder, logged, masked_weather

from wx_catalog.artifacts.runs import checkpoint_steps
from wx_training.train.run import train

pytestmark = pytest.mark.integration

SETTINGS = LINEAR | {"checkpoint_every": 40, "rollout": {100: 2}, "validate_every": 0}
# With all that a checkpoint can hold: an ensemble's random key, and averaged weights.
SETTINGS |= {"members": 2, "loss": "crps", "ema": 0.99}
FOREVER = 10**6
# The trainer's command for several runs in turn, which saves starting the processes again.
TRAIN_EACH = """
import sys
from wx_training.__main__ import app
from wx_training.train import hosts

steps, *names = sys.argv[1:]
for name in names:
    app(["era5", "--run", name, "--steps", steps], standalone_mode=False)
    hosts.join = lambda: None  # A process joins only once.
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("killed"))
    shutil.copy(linear_model.__file__, site.root)
    site.built(masked_weather(), training=SETTINGS)
    return site


def trainer(name, steps):
    return [sys.executable, "-m", "wx_training", "era5", "--run", name, "--steps", str(steps)]


def train_here(site, name, steps):
    """Train in this process, on one device as a child does."""
    settings = site.project.dataset("era5").training
    settings = settings.model_copy(update={"steps": steps, "devices": 1})
    return train(site.folder, name, settings, Recorder())


def last_saved(site, name):
    return max(checkpoint_steps(site.home / "runs" / name), default=0)


def half_written(site, name):
    return list(site.home.glob(f"runs/{name}/checkpoints/*orbax-checkpoint-tmp*"))


@contextmanager
def started(site, command, env=None):
    """A process, whose `printed()` is all of its output so far."""
    with tempfile.NamedTemporaryFile() as log:
        process = Forked(command, site.root, env, stdout=log.fileno(), stderr=log.fileno())
        process.printed = Path(log.name).read_text
        try:
            yield process
        finally:
            process.kill()
            process.wait()


@contextmanager
def training_under_way(site, name, delay):
    """A trainer, `delay` seconds after it has saved a further checkpoint."""
    before = last_saved(site, name)
    with started(site, trainer(name, FOREVER)) as process:
        wait_until(lambda: last_saved(site, name) > before or process.poll())
        assert process.poll() is None, process.printed()
        time.sleep(delay)
        yield process


def has_stopped(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def freeze_while_saving(process, site, name):
    while True:
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: has_stopped(process), pause=0.005)
        if half_written(site, name):
            return
        process.send_signal(signal.SIGCONT)
        time.sleep(0.005)


@contextmanager
def two_processes(site, command):
    job = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{free_port()}", "JAX_NUM_PROCESSES": "2"}
    with ExitStack() as stack:
        processes = []
        for number in range(2):
            environment = os.environ | job | {"JAX_PROCESS_ID": str(number)}
            processes.append(stack.enter_context(started(site, command, environment)))
        yield processes


def test_sigkill_at_random_moments_and_mid_checkpoint_changes_no_bit(site, monkeypatch):
    delays = random.Random(0)
    for ending in ("sigkill", "sigkill while saving", "sigkill", "sigterm", "sigkill"):
        with training_under_way(site, "broken", delays.uniform(0, 0.3)) as process:
            if ending == "sigterm":
                process.terminate()
                assert process.wait(120) == 143
                assert len(logged(site, "broken")) == last_saved(site, "broken")
                continue
            if ending == "sigkill while saving":
                freeze_while_saving(process, site, "broken")
            process.kill()
            assert process.wait(120) == -signal.SIGKILL
            if ending == "sigkill while saving":
                assert half_written(site, "broken")

    steps = last_saved(site, "broken") + 10
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")  # Compiling again must give the same bits too.
    options = {"cwd": site.root, "capture_output": True, "text": True, "timeout": 280}
    done = subprocess.run(trainer("broken", steps), **options)  # In a new interpreter.
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["params_hash"] == train_here(site, "whole", steps)["params_hash"]
    runs = site.home / "runs"
    assert (runs / "broken/metrics.csv").read_text() == (runs / "whole/metrics.csv").read_text()
    assert not half_written(site, "broken")


def test_two_processes_train_stop_on_one_signal_and_resume(site):
    with two_processes(site, trainer("pair", FOREVER)) as (first, second):
        wait_until(lambda: last_saved(site, "pair") or first.poll())
        second.terminate()
        assert [first.wait(120), second.wait(120)] == [143, 143], first.printed()

    steps = last_saved(site, "pair") + 15
    command = [sys.executable, "-c", TRAIN_EACH, steps, "pair", "unbroken-pair"]
    with two_processes(site, command) as (first, second):
        assert [first.wait(280), second.wait(280)] == [0, 0], first.printed()
        first_output, second_output = first.printed(), second.printed()
    results = [json.loads(line) for line in first_output.splitlines() if "params_hash" in line]
    assert len(results) == 2, first_output
    assert results[0]["params_hash"] == results[1]["params_hash"]
    assert "params_hash" not in second_output

    train_here(site, "alone", 30)
    np.testing.assert_allclose(logged(site, "pair").loss[:30], logged(site, "alone").loss, 1e-4)
