"""The commands as a user types them: mistakes, interruptions, the demo and the benchmark."""

import json
import os
import signal
import subprocess

import pytest
import xarray as xr
from archives import WX, weather, write_netcdf
from processes import group_has_ended, started, wait_until
from runs import LINEAR

from wx_assets.demo import archive

SMALL = LINEAR | {"checkpoint_every": 50, "rollout": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build"], "no data files are there"),
        (["build", "era6"], "Did you mean 'era5'?"),
        (["build", "--config", "[red]elsewhere.yaml"], "[red]elsewhere.yaml: no such file"),
        (["train", "era5", "--run", "../up"], "cannot name a run"),
        (["demo", "."], "holds other files"),
    ],
)
def test_a_mistake_gives_a_message_and_no_traceback(site, arguments, message):
    done = site.command(*arguments, "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.integration
def test_a_real_process_exits_with_the_message(site):
    done = site.wx("build", "--config", "elsewhere.yaml", "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "elsewhere.yaml: no such file" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.integration
def test_training_survives_ctrl_c_sigterm_and_a_killed_command(site):
    write_netcdf(site.data / "f.nc", weather())
    site.configure(training=SMALL)
    checkpoints = site.home / "runs/broken/checkpoints"

    def saved():
        return max((int(p.name) for p in checkpoints.glob("*") if p.name.isdigit()), default=0)

    command = [*WX, "train", "era5", "--run", "broken", "--steps", 10**6]
    for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, 9)):
        before = saved()
        with started(command, cwd=site.root, stderr=subprocess.PIPE) as process:
            wait_until(lambda: saved() > before)  # noqa: B023
            send(process.pid, number)
            wait_until(lambda: group_has_ended(process))
            assert process.wait() != 0
            assert number == signal.SIGKILL or "Traceback" not in process.stderr.read()
    steps = saved() + 20
    results = [
        site.command_json("train", "era5", "--run", r, "--steps", steps) for r in ("broken", "b")
    ]
    assert results[0]["params_hash"] == results[1]["params_hash"]
    logs = [(site.home / "runs" / run / "metrics.csv").read_text() for run in ("broken", "b")]
    assert logs[0] == logs[1]


@pytest.mark.integration
def test_the_demo_beats_persistence_on_labelled_simulated_data(site, monkeypatch, optimizing_xla):
    # Scoring ten days takes a sixth of the time that the demo's two months do.
    monkeypatch.setattr(archive, "_CONFIG", archive._CONFIG.replace("2002-11", "2002-12-20"))
    done = site.command("demo", "my demo", "--steps", 80)
    assert done.returncode == 0, done.stderr
    rows = [line.split() for line in done.stdout.splitlines() if " 6 h " in line]
    assert len(rows) == 3
    assert all(float(row[-3]) < 0.7 * float(row[-2]) for row in rows)
    assert "--config 'my demo/wx.yaml'" in done.stdout
    assert (site.root / "my demo/catalog/datasets/simulated/runs/demo/report-test.html").exists()
    with xr.open_dataset(site.root / "my demo/data/simulated_2001.nc") as file:
        assert "Simulated" in file.attrs["title"]
    again = json.loads(site.command("demo", "my demo", "--steps", 80, "--json").stdout)
    assert all(each["reused"] for each in again["build"]["artifacts"].values())


@pytest.mark.integration
@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_bench_times_each_reader_beside_the_limit(plain, cache):
    if cache == "cold" and not hasattr(os, "posix_fadvise"):
        pytest.skip("this system cannot drop files from its cache")
    flags = ["--cold"] if cache == "cold" else []
    # In a process of its own, which has one device where this one has eight.
    result = plain[0].wx_json("bench", "--batch-size", 4, "--passes", 3, *flags)["era5"]
    assert result["cache"] == cache
    assert {"fused", "staged"} <= {each["reader"] for each in result["readers"]}
    for each in result["readers"]:
        assert each["pass_bytes"] == (56 if cache == "warm" else 28) * 2 * 3 * 8 * 12 * 4
        assert each["median"] == sorted(each["seconds"])[1]
    assert result["limit"]["gb_per_second"] > 0
