"""`wx ui` with its real web server and daemon."""

import shutil
import subprocess
import sys
import time

import pytest
from archives import ROOT, Site, weather, write_netcdf
from processes import free_port, started, wait_until
from runs import TINY, logged
from server import QUICK, Server, serving

from wx_catalog.artifacts.folder import DATA_ASSETS
from wx_catalog.artifacts.runs import checkpoint_steps
from wx_catalog.storage.locks import locked

pytestmark = pytest.mark.integration


def test_the_sensor_follows_the_archive_with_no_click(site, tmp_path):
    data = weather(steps=100)
    site.configure(automation=QUICK)

    def arrives(values):
        """Within two minutes, on disk and in the UI."""
        expected = Site(tmp_path / "fresh").built(values).version
        wait_until(lambda: (site.folder.latest() or {}).get("version") == expected, 120)
        ui.wait_until(lambda: ui.versions().get("dataset") == expected, 20)
        assert site.open().version == expected

    write_netcdf(site.data / "a.nc", data[:20])
    with serving(site) as ui:
        arrives(data[:20])
        write_netcdf(site.data / "b.nc", data[20:40])
        arrives(data[:40])
        write_netcdf(tmp_path / "c.nc", data[40:60])
        with (tmp_path / "c.nc").open("rb") as whole, (site.data / "c.nc").open("wb", 0) as copy:
            while copy.write(whole.read(1000)):
                time.sleep(0.8)
            assert "file_fingerprints" in ui.unsynced()
        arrives(data[:60])
        changed = data.copy()
        changed[:20] += 0.5
        write_netcdf(site.data / "a.nc", changed[:20])
        arrives(changed[:60])
        write_netcdf(site.data / "a.nc", data[:20])
        arrives(data[:60])
        # Hold a run between its listing of the files and its end, and change them meanwhile.
        stores = set(site.folder.versions("zarr_store"))
        write_netcdf(site.data / "d.nc", data[60:80])
        while not set(site.folder.versions("zarr_store")) - stores:
            time.sleep(0.02)
        with locked(site.folder.lock("build")):
            write_netcdf(site.data / "e.nc", data[80:90])
            time.sleep(6)
            assert "under way" in ui.skip_reason("watch_era5")
        arrives(data[:90])
        ui.wait_until(lambda: ui.skip_reason("watch_era5") == "Up to date.")
        assert [run["status"] for run in ui.runs()] == ["SUCCESS"] * 7
        assert ui.unsynced() == set()
        ui.interrupt()
    write_netcdf(site.data / "f.nc", data[90:])
    with serving(site) as ui:
        arrives(data)
        ui.wait_until(lambda: ui.skip_reason("watch_era5") == "Up to date.")
        time.sleep(12)
        assert len(ui.runs()) == 8
        site.configure(automation=QUICK, stats={"weighting": "none"})
        wait_until(lambda: site.open().stats.attrs["weighting"] == "none", 120, pause=0.5)


def trainers(site):
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
    return [
        line
        for line in table.splitlines()
        if "wx_assets.defs.trainer" in line and str(site.root) in line
    ]


def test_terminate_and_ctrl_c_save_and_a_new_launch_ends_on_the_same_bits(site, truth):
    site.configure(
        automation={"watch": False}, training=TINY | {"rollout": 1, "checkpoint_every": 10**6}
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
        assert ui.versions() == {asset: each["version"] for asset, each in built.items()}
        assert f"Port {ui.port} cannot be used" in site.command("ui", "--port", ui.port).stderr
        run = launch(10**6)
        wait_until(lambda: has_gone_on_from(0))
        ui.terminate(run)
        assert (ui.ended(run), trainers(site)) == ("CANCELED", [])
        (stopped,) = checkpoint_steps(home)
        assert len(logged(site, "ui")) == stopped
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
        assert set(ui.versions()) == set(DATA_ASSETS)


def test_an_address_beyond_loopback_gives_a_warning(site, monkeypatch):
    """The server itself is not started, so nothing listens there."""
    monkeypatch.setattr("os.execve", lambda *_: sys.exit(0))
    for host, warns in (("0.0.0.0", True), ("localhost", False)):
        done = site.command("ui", "--host", host, "--port", free_port())
        assert (done.returncode, "has no log-in" in done.stderr) == (0, warns)
