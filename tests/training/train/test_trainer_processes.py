"""`python -m wx_training` under real signals, and on two real `jax.distributed` processes."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from archives import Site
from processes import free_port, started, wait_until
from runs import TINY, logged, masked_weather

from wx_catalog.artifacts.runs import checkpoint_steps

SETTINGS = TINY | {"checkpoint_every": 40, "rollout": {100: 2}, "validate_every": 0}
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("killed"))
    site.built(masked_weather(), training=SETTINGS)
    return site


def command(name, steps):
    return [sys.executable, "-m", "wx_training", "era5", "--run", name, "--steps", str(steps)]


def finish(site, name, steps):
    done = subprocess.run(command(name, steps), cwd=site.root, text=True, timeout=280, **PIPES)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def saved(site, name):
    return max(checkpoint_steps(site.home / "runs" / name), default=0)


def test_sigkill_at_random_moments_and_mid_checkpoint_changes_no_bit(site, monkeypatch):
    moments, folder = random.Random(0), site.home / "runs/broken/checkpoints"

    def half_written():
        return [*folder.glob("*orbax-checkpoint-tmp*")]

    for how in ("random", "mid-checkpoint", "random", "sigterm", "random"):
        before = saved(site, "broken")
        with started(command("broken", 10**6), cwd=site.root, **PIPES) as process:
            wait_until(lambda: saved(site, "broken") > before)  # noqa: B023
            time.sleep(moments.uniform(0, 0.3))
            while how == "mid-checkpoint":
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                if half_written():
                    break
                process.send_signal(signal.SIGCONT)
                time.sleep(0.005)
            process.send_signal(signal.SIGTERM if how == "sigterm" else signal.SIGKILL)
            assert process.wait(120) == (143 if how == "sigterm" else -signal.SIGKILL)
            assert how != "mid-checkpoint" or half_written()
            assert how != "sigterm" or len(logged(site, "broken")) == saved(site, "broken")
    steps = saved(site, "broken") + 10
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")  # Compiling again must give the same bits too.
    assert (
        finish(site, "broken", steps)["params_hash"] == finish(site, "whole", steps)["params_hash"]
    )
    logs = [(site.home / "runs" / name / "metrics.csv").read_text() for name in ("broken", "whole")]
    assert logs[0] == logs[1]
    assert not half_written()


def test_two_processes_train_stop_on_one_signal_and_resume(site):
    def both(stack, name, steps):
        shared = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{free_port()}", "JAX_NUM_PROCESSES": "2"}
        environments = (os.environ | shared | {"JAX_PROCESS_ID": str(n)} for n in range(2))
        return [
            stack.enter_context(started(command(name, steps), cwd=site.root, env=e, **PIPES))
            for e in environments
        ]

    def result(name, steps):
        with ExitStack() as stack:
            outputs = [process.communicate(timeout=280) for process in both(stack, name, steps)]
        assert "params_hash" in outputs[0][0], outputs
        assert "params_hash" not in outputs[1][0]
        return json.loads(outputs[0][0].splitlines()[-1])["params_hash"]

    with ExitStack() as stack:
        processes = both(stack, "pair", 10**6)
        wait_until(lambda: saved(site, "pair") or processes[0].poll())
        processes[1].terminate()
        assert [process.wait(120) for process in processes] == [143, 143], processes[
            0
        ].stderr.read()
    steps = saved(site, "pair") + 15
    assert result("pair", steps) == result("unbroken-pair", steps)
    finish(site, "alone", 30)
    np.testing.assert_allclose(logged(site, "pair").loss[:30], logged(site, "alone").loss, 1e-4)
