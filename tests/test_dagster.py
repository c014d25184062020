"""The assets in a real Dagster instance, and behind its real web server and daemon."""

import json
import os
import shutil
import signal
import sys
import urllib.request
from pathlib import Path

import dagster as dg
from archives import WX, weather, write_netcdf
from processes import free_port, group_has_ended, started, wait_until

from wx_assets.build.outcome import DATA_ASSETS
from wx_assets.defs.project import build_definitions

ASSETS = """{ assetNodes { assetKey { path } staleStatus
                           assetMaterializations(limit: 1) { tags { key value } } } }"""
RUNS = "{ runsOrError { ... on Runs { results { jobName status } } } }"
LAUNCH = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "wx", repositoryName: "__repository__", jobName: "build_era5"
}}) { __typename } }"""


def ask(port, query):
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql",
        json.dumps({"query": query}).encode(),
        {"Content-Type": "application/json"},
    )
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=60) as reply:
            return json.load(reply)["data"]
    except OSError:
        return None


def data_versions(port):
    nodes = wait_until(lambda: (ask(port, ASSETS) or {}).get("assetNodes"))
    return {
        "/".join(node["assetKey"]["path"]): tag["value"]
        for node in nodes
        for event in node["assetMaterializations"]
        for tag in event["tags"]
        if tag["key"] == "dagster/data_version"
    }


def runs(port):
    return [(run["jobName"], run["status"]) for run in ask(port, RUNS)["runsOrError"]["results"]]


def launch_build(port):
    assert ask(port, LAUNCH)["launchRun"]["__typename"] == "LaunchRunSuccess"
    wait_until(lambda: runs(port)[0][1] in ("SUCCESS", "FAILURE"))
    assert runs(port)[0] == ("build_era5", "SUCCESS")


def test_the_ui_shows_command_line_runs_and_launches_its_own(site):
    write_netcdf(site.data / "a.nc", weather())
    site.configure(training={"width": 4, "depth": 1})
    built = site.wx_json("build")["era5"]["artifacts"]
    trained = site.wx_json("train", "era5", "--run", "first", "--steps", 2)
    port = free_port()
    with started([*WX, "ui", "--port", port], cwd=site.root) as ui:
        expected = {f"era5/{asset}": each["version"] for asset, each in built.items()}
        assert data_versions(port) == {**expected, "era5/model": trained["model_version"]}
        assert runs(port) == [("train_era5", "SUCCESS"), ("build_era5", "SUCCESS")]
        assert f"Port {port} cannot be used" in site.wx("ui", "--port", port).stderr
        write_netcdf(site.data / "b.nc", weather("2001-01-11"))
        launch_build(port)
        assert data_versions(port)["era5/dataset"] == site.open().version
        assert len(site.open().to_xarray()) == 80
        os.killpg(ui.pid, signal.SIGINT)
        assert ui.wait(120) == 0
        wait_until(lambda: group_has_ended(ui))


def test_dagster_dev_loads_the_workspace(site, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    write_netcdf(site.data / "a.nc", weather())
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(Path(__file__).parent.parent / name, site.root)
    port = free_port()
    command = [sys.executable, "-m", "dagster", "dev", "-w", "workspace.yaml", "-p", port]
    with started(command, cwd=site.root):
        assert data_versions(port) == {}
        launch_build(port)
        assert set(data_versions(port)) == {f"era5/{asset}" for asset in DATA_ASSETS}


def test_an_asset_alone_builds_what_it_needs(site):
    write_netcdf(site.data / "a.nc", weather())
    site.config.write_text(site.config.read_text().replace("era5", "era5-eu"))
    job = build_definitions(site.config).resolve_job_def("build_era5_eu")
    result = job.execute_in_process(asset_selection=[dg.AssetKey(["era5-eu", "dataset"])])
    (event,) = result.get_asset_materialization_events()
    latest = json.loads((site.catalog / "datasets/era5-eu/latest.json").read_text())
    assert event.materialization.tags["dagster/data_version"] == latest["version"]
