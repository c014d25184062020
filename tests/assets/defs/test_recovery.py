"""Mistakes, failures and repairs under the real daemon of `wx ui`, and the colours that follow."""

import json
from urllib.error import HTTPError

import pytest
from archives import Site, weather, write_netcdf
from colours import colours
from runs import LINEAR
from server import serving

from wx_assets.pipeline.asset_graph import INPUT_ASSETS
from wx_catalog.artifacts.folder import DATA_ASSETS

pytestmark = pytest.mark.integration

TRAINING = LINEAR | {"steps": 2, "rollout": 1}
# Changes never settle, so the sensor reports them, and it is left to the tests to build.
SETTINGS = {"automation": {"poll_seconds": 1, "settle_seconds": 10**6}, "training": TRAINING}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("recovery")).configure(**SETTINGS)
    write_netcdf(site.data / "a.nc", weather())
    site.command_json("build")
    return site


@pytest.fixture(scope="module")
def ui(site):
    with serving(site) as server:
        yield server


def wait_for_colours(ui, stale=(), red=()):
    """Of the inputs and the data assets, once no run is under way."""
    assets = {*INPUT_ASSETS, *DATA_ASSETS}

    def are_shown():
        shown, failed = colours(ui.ask)
        found = {asset for asset in assets if shown[asset] != "FRESH"}, failed & assets
        print(found)
        return found == (set(stale), set(red)) and ui.is_idle()

    ui.wait_until(are_shown, 90)


def test_other_splits_make_the_index_stale_and_the_dataset_alone_mends_all(site, ui):
    wait_for_colours(ui)
    site.configure(**SETTINGS, splits={"train": [None, "2001-01-09"]})
    wait_for_colours(ui, stale=["event_index", "normalization_stats", "dataset"])
    assert ui.ended(ui.launch("__ASSET_JOB", asset="dataset")) == "SUCCESS"
    wait_for_colours(ui)


def test_all_is_green_again_once_a_truncated_file_is_moved_out(site, ui):
    (site.data / "cut.nc").write_bytes((site.data / "a.nc").read_bytes()[:999])
    wait_for_colours(ui, stale=DATA_ASSETS)
    run = ui.launch("build_era5")
    assert ui.ended(run) == "FAILURE"
    assert "cut.nc" in ui.status_of(run)
    wait_for_colours(ui, stale=DATA_ASSETS[1:], red=DATA_ASSETS[1:])
    (site.data / "cut.nc").unlink()
    wait_for_colours(ui)


def test_a_renamed_folder_is_red_until_it_is_back(site, ui):
    moved = site.data.rename(site.root / "moved")
    wait_for_colours(ui, red=["source_files"])
    assert "data" in ui.status_of(ui.runs()[0]["id"])
    moved.rename(site.data)
    wait_for_colours(ui)


def test_a_mistyped_key_is_red_and_the_last_good_version_still_trains(site, ui):
    good = site.config.read_text()
    site.configure(**SETTINGS, splitz={})
    wait_for_colours(ui, red=INPUT_ASSETS)
    assert "splitz" in ui.status_of(ui.runs()[0]["id"])
    ui.reload()
    assert ui.ended(ui.launch("train_era5")) == "SUCCESS"
    site.config.write_text(good)
    wait_for_colours(ui)

    refused = ui.launch("train_era5", {"ops": {"model_era5": {"config": {"batch_size": 0}}}})
    assert (ui.ended(refused), "batch_size" in ui.status_of(refused)) == ("FAILURE", True)
    shown, red = colours(ui.ask)
    assert (shown["model"], shown["scores"], red) == ("FRESH", "FRESH", set())


def test_reports_are_served_and_nothing_else_of_the_disk(site, ui):
    run = site.folder.run("shown")
    run.mkdir(parents=True)
    (run / "report-test.html").write_text("<p>A report")
    (run / "notes.html").write_text("<p>Private")
    (run / "report-link.html").symlink_to(site.config)
    with ui.get("/reports/era5/runs/shown/report-test.html") as reply:
        assert reply.read() == b"<p>A report"
        assert reply.headers["Content-Security-Policy"].startswith("sandbox;")
    for address in (
        "/reports/era5/runs/shown/notes.html",
        "/reports/era5/runs/shown/report-link.html",
        "/reports/era5/latest.json",
        "/reports/%2e%2e/%2e%2e/wx.yaml",
        "/pictures/../dagster.yaml",
    ):
        with pytest.raises(HTTPError, match="404"):
            ui.get(address)


def test_an_added_dataset_appears_by_itself_under_its_parent(site, ui):
    document = json.loads(site.config.read_text())
    source = {"path": "catalog", "dataset": "era5"}
    document["datasets"]["child"] = {"source": source, "automation": {"watch": False}}
    site.config.write_text(json.dumps(document))

    def parents():
        nodes = ui.ask("{ assetNodes { assetKey { path } dependencyKeys { path } } }")["assetNodes"]
        found = (node for node in nodes if node["assetKey"]["path"] == ["child", "source_files"])
        return next(found, {}).get("dependencyKeys")

    assert ui.wait_until(parents, 60) == [{"path": ["era5", "dataset"]}]
