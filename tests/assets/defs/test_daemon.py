"""`wx ui` with its real web server and daemon."""

import shutil
import subprocess
import sys

import pytest
from archives import ROOT, weather, write_netcdf
from processes import free_port, started, wait_until
from runs import LINEAR, logged
from server import Server, serving

from wx_assets.pipeline.asset_graph import INPUT_ASSETS
from wx_catalog.artifacts.folder import DATA_ASSETS
from wx_catalog.artifacts.runs import checkpoint_steps

pytestmark = pytest.mark.integration


def trainers(site):
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
    return [
        line
        for line in table.splitlines()
        if "wx_assets.defs.trainer" in line and str(site.root) in line
    ]


def test_terminate_and_ctrl_c_save_and_a_new_launch_ends_on_the_same_bits(site, truth):
    site.configure(
        automation={"watch": False}, training=LINEAR | {"rollout": 1, "checkpoint_every": 10**6}
    )
    built = site.command_json("build")["era5"]["artifacts"]
    home = site.home / "runs/ui"

    def launch(steps):
        config = {"ops": {"model_era5": {"config": {"run": "ui", "steps": steps}}}}
        return ui.launch("train_era5", config, "model")

    def has_gone_on_from(step):
        return (home / "metrics.csv").exists() and len(
            (home / "metrics.csv").read_text().splitlines()
        ) > step + 20

    with serving(site) as ui:
        versions = ui.versions()
        assert all(versions[asset] == each["version"] for asset, each in built.items())
        assert f"Port {ui.port} cannot be used" in site.command("ui", "--port", ui.port).stderr
        run = launch(10**6)
        wait_until(lambda: has_gone_on_from(0))
        ui.terminate(run)
        assert (ui.ended(run), trainers(site)) == ("CANCELED", [])
        (stopped,) = checkpoint_steps(home)
        assert len(logged(site, "ui")) == stopped == ui.number_of("model", "step")
        assert ui.status_of(run) == f"stopped and saved at step {stopped:,}"
        assert ui.stacks_of(run) == []
        assert ui.ended(launch(stopped + 10)) == "SUCCESS"
        unbroken = site.command_json("train", "era5", "--run", "unbroken", "--steps", stopped + 10)
        assert (
            site.command_json("lineage", "ui")["checkpoint"]["params_hash"]
            == unbroken["params_hash"]
        )
        assert ui.unsynced() == set()
        write_netcdf(site.data / "0.nc", truth[:20] + 0.5)
        assert ui.ended(ui.launch("build_era5")) == "SUCCESS"
        assert ui.ended(launch(stopped + 11)) == "SUCCESS"
        assert ui.unsynced() == {"model"}  # The run has stayed on its version.
        launch(10**6)
        wait_until(lambda: has_gone_on_from(stopped + 11))
        ui.interrupt()
        wait_until(lambda: not trainers(site), 20)
        assert checkpoint_steps(home)[-1] == len(logged(site, "ui"))


def test_dagster_dev_loads_the_workspace(site, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    write_netcdf(site.data / "a.nc", weather())
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(ROOT / name, site.root)
    ui = Server(free_port())
    command = [sys.executable, "-m", "dagster", "dev", "-w", "workspace.yaml", "-p", ui.port]
    with started(command, cwd=site.root):
        assert ui.versions() == {}
        assert ui.ended(ui.launch("build_era5")) == "SUCCESS"
        assert set(ui.versions()) == {*INPUT_ASSETS, *DATA_ASSETS}


def test_an_address_beyond_loopback_gives_a_warning(site, monkeypatch):
    """The server itself is not started, so nothing listens there."""
    monkeypatch.setattr("os.execve", lambda *_: sys.exit(0))
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: None)
    for host, warns in (("0.0.0.0", True), ("localhost", False)):
        done = site.command("ui", "--host", host, "--port", free_port())
        assert (done.returncode, "has no log-in" in done.stderr) == (0, warns)
