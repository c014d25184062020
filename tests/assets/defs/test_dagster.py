"""The definitions in a real Dagster instance, without a server."""

import json
import re
import sys

import dagster as dg
import pytest
import xxhash
from archives import weather, write_netcdf
from definitions import execute, failure_of, materialized, tick
from processes import free_port
from runs import LINEAR

import wx_assets
from wx_assets.config.schema import AutomationConfig
from wx_assets.defs.dataset_ref import alive_lock
from wx_assets.defs.instance import open_instance
from wx_assets.defs.rebuild_policy import SensorCursor, Situation, decide
from wx_assets.pipeline.asset_graph import INPUT_ASSETS
from wx_assets.pipeline.audit.checks import SUSPECT
from wx_catalog.artifacts.folder import DATA_ASSETS
from wx_catalog.storage.locks import locked


@pytest.fixture
def instance(site):
    with open_instance(site.catalog) as opened:
        yield opened


def test_an_asset_alone_builds_what_it_needs_and_no_more(site, truth, instance):
    events = materialized(execute(site, instance, "build", ["dataset"]))
    assert events["dataset"].tags["dagster/data_version"] == site.open().version
    assert all(instance.has_asset_key(dg.AssetKey(["era5", asset])) for asset in DATA_ASSETS)
    site.configure(stats={"weighting": "none"})
    assert list(materialized(execute(site, instance, "build", ["event_index"]))) == ["event_index"]
    assert events["dataset"].tags["dagster/data_version"] == site.open().version


def test_materialize_all_trains_nothing(site, truth, instance):
    result = execute(site, instance, None, [*INPUT_ASSETS, *DATA_ASSETS, "model", "scores"])
    assert result.success
    assert set(materialized(result)) == {*INPUT_ASSETS, *DATA_ASSETS}
    assert not site.folder.run("default").exists()


def test_the_page_of_a_dataset_says_what_it_holds(site, truth, instance):
    site.configure(training={"rollout": 3})
    shown = materialized(execute(site, instance, "build"))["dataset"].metadata
    assert shown["period"].value == "2001-01-01T00:00 to 2001-01-15T18:00, every 6 h"
    assert shown["audit"].value.startswith("passes all")
    (split,) = (record.data for record in shown["splits"].records)
    assert (split["steps"], split["windows of 5"]) == ("60", "56")
    write_netcdf(site.data / "1.nc", truth[20:40] + 1)
    shown = materialized(execute(site, instance, "build"))["dataset"].metadata
    assert [row.data["file"] for row in shown["changed_files"].records] == ["data/1.nc"]


def test_checks_block_where_the_audit_says_fail(site):
    def blocking(suspect):
        definitions = wx_assets.load_definitions(site.configure(audit={"suspect": suspect}).config)
        specs = (spec for each in definitions.assets for spec in getattr(each, "check_specs", ()))
        return {spec.name for spec in specs if spec.blocking}

    assert blocking("warn") == {"blank"}
    assert blocking("fail") == {"blank", *SUSPECT}


def test_a_file_is_traced_to_its_versions_and_a_mistyped_one_is_an_error(site, truth, instance):
    version = site.built().version
    traced = materialized(execute(site, instance, "trace", lineage={"file": "data/1.nc"}))["trace"]
    assert [row.data["version"] for row in traced.metadata["versions"].records] == [version]
    message = failure_of(execute(site, instance, "trace", lineage={"file": "data/1.cn"}))
    assert "no version of era5 holds this file. Did you mean 'data/1.nc'?" in message


def test_gc_trims_the_history_and_keeps_what_the_pages_show(site, truth):
    def size():
        return sum(path.stat().st_size for path in site.catalog.glob("dagster/**/*.db*"))

    site.command_json("build")
    after_one = size()
    for _ in range(3):
        site.command_json("build", "--rehash")
    site.command_json("build")  # With nothing to do, it leaves no run.
    assert site.command_json("gc")["era5"]["history"]["runs"] == 0
    assert site.command_json("gc", "--keep-days", 0)["era5"]["history"]["runs"] == 3
    assert size() < 1.2 * after_one
    with open_instance(site.catalog) as instance:
        assert tick(site, instance, "watch").skip_message == "Up to date."


def test_the_component_adds_wx_to_a_dg_project(site, truth, monkeypatch):
    folder = site.root / "their_project/defs/weather"
    folder.mkdir(parents=True)
    (folder / "defs.yaml").write_text("type: wx_assets.WxComponent\nattributes: {config: wx.yaml}")
    for package in folder.parents[:2]:
        (package / "__init__.py").touch()
    settings = '[tool.dg]\ndirectory_type = "project"\nproject.root_module = "their_project"'
    (site.root / "pyproject.toml").write_text(settings)
    monkeypatch.syspath_prepend(site.root)
    definitions = dg.load_from_defs_folder(path_within_project=site.root)
    assert definitions.resolve_job_def("build_era5").execute_in_process().success
    assert site.open().channels == ("a", "b", "c")


def test_materializations_show_what_changed_and_keep_names_out_of_markdown(site, instance):
    odd = "**x** <img src=x> $(id)"
    write_netcdf(
        site.data / "a.nc", weather(channels=["a", "b"]).assign_coords(channel=["b" + odd, "b"])
    )
    execute(site, instance, "build")
    (site.data / "a.nc").rename(site.data / f"{odd}.nc")
    shown = {
        name: event.metadata
        for name, event in materialized(execute(site, instance, "build")).items()
    }
    assert (shown["dataset"]["changed"].value, shown["zarr_store"]["reused"].value) == (
        "1 file renamed",
        True,
    )
    assert shown["dataset"]["channels"].records[0].data["channel"] == "b" + odd
    markdown = [
        v.value
        for each in shown.values()
        for v in each.values()
        if isinstance(v, dg.MarkdownMetadataValue)
    ]
    assert [re.sub(r"\w+\.png", "", text) for text in markdown] == ["![](/pictures/)"] * 3


def test_a_team_can_merge_the_definitions_into_its_own(site, truth):
    @dg.asset(deps=[["era5", "dataset"]])
    def theirs():
        return site.open().version

    merged = dg.Definitions.merge(wx_assets.load_definitions(site.config), dg.Definitions([theirs]))
    dg.Definitions.validate_loadable(merged)
    keys = [dg.AssetKey(["era5", "dataset"]), theirs.key]
    result = merged.resolve_implicit_global_asset_job_def().execute_in_process(asset_selection=keys)
    assert result.output_for_node("theirs") == site.open().version
    assert all(sensor.default_status.value == "STOPPED" for sensor in merged.sensors)


@pytest.mark.integration
def test_a_launcher_runs_two_processes_and_only_one_reports(site, truth, instance):
    (script := site.root / "my launcher.sh").write_text(
        "export JAX_COORDINATOR_ADDRESS=127.0.0.1:$1 JAX_NUM_PROCESSES=2; shift\n"
        'for n in 0 1; do JAX_PROCESS_ID=$n "$@" & done; wait'
    )
    site.configure(training=LINEAR | {"launcher": ["sh", str(script), free_port()]}).build()
    result = execute(
        site, instance, "train", model={"run": "two", "steps": 3, "learning_rate": 0.01}
    )
    events = materialized(result)
    assert (events["model"].metadata["step"].value, events["scores"].metadata["run"].value) == (
        3,
        "two",
    )
    assert events["model"].metadata["training_settings"].value["learning_rate"] == 0.01
    (live,) = result.asset_observations_for_node("model_era5")
    assert {"two: loss", "two: windows_per_second", "two: data_wait"} <= set(live.metadata)
    assert len(events["scores"].metadata["source_files"].records) == 3
    traced = execute(site, instance, "trace", lineage={"file": "data/1.nc"})
    assert materialized(traced)["trace"].metadata["runs"].records[0].data["run"] == "two"


@pytest.mark.parametrize(
    ("training", "launch", "message"),
    [
        ({}, {"run": "../../up"}, "cannot name a run"),
        ({}, {"batch_size": 0}, "batch_size: input should be greater than 0"),
        ({"launcher": ["no such launcher; true"]}, {}, "cannot be started"),
        ({"launcher": [sys.executable, "-c", "exit(3)"]}, {}, "ended with code 3"),
    ],
)
@pytest.mark.integration
def test_a_launch_that_cannot_work_says_why(site, truth, instance, training, launch, message):
    site.configure(training=training).build()
    assert message in failure_of(execute(site, instance, "train", model=launch))


def test_the_sensor_settles_backs_off_and_starts_over_on_a_change():
    memory, launches = SensorCursor(), []
    for now in range(1000, 1400, 5):
        seen = "growing" + str(min(now, 1030)) if now < 1300 else "mended"
        is_building = bool(launches) and now < launches[-1] + 10
        found = Situation(seen, None, now > 1325, now > 1325, is_building)
        memory, launch, reason = decide(memory, found, now, AutomationConfig(settle_seconds=20))
        launches += [now] * (launch == "build")
    assert launches == [1050, 1090, 1160, 1290, 1320]
    assert reason == "Up to date."


def test_the_sensor_says_why_it_skips(site, truth, instance):
    site.configure(automation={"settle_seconds": 0})
    sensor = wx_assets.load_definitions(site.config).resolve_sensor_def("watch_era5")
    assert len(tick(site, instance, "watch").run_requests) == 1
    execute(site, instance, "build")
    assert tick(site, instance, "watch").skip_message == "Up to date."
    site.data.rename(site.root / "unmounted")
    assert "that the disk is mounted" in tick(site, instance, "watch").skip_message
    site.config.write_text("datasets:\n  era5:\n    sorce: data\n")
    assert "line 3" in sensor.evaluate_tick(dg.build_sensor_context(instance)).skip_message


def test_a_killed_run_does_not_block_the_sensor(site, truth, instance, monkeypatch):
    site.configure(automation={"settle_seconds": 0})
    job = wx_assets.load_definitions(site.config).resolve_job_def("build_era5")
    run = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    assert "under way" in tick(site, instance, "watch").skip_message  # It has just logged.
    monkeypatch.setattr("wx_assets.defs.live_runs._TIME_TO_START", 0)
    assert len(tick(site, instance, "watch").run_requests) == 1
    assert not instance.get_run_by_id(run.run_id).is_failure  # It may be in a team's own step.
    with locked(alive_lock(site.project, run.run_id)):
        assert "under way" in tick(site, instance, "watch").skip_message
    assert len(tick(site, instance, "watch").run_requests) == 1
    assert instance.get_run_by_id(run.run_id).is_failure


def test_retraining_waits_for_new_and_clean_training_data(site, truth, instance):
    assert [s.name for s in wx_assets.load_definitions(site.config).sensors] == ["watch_era5"]
    splits = {"train": [None, "2001-01-10"], "val": ["2001-01-11", None]}
    site.configure(splits=splits, automation={"retrain": True, "rehash": "0 3 * * 0"}).build()
    site.open(run="first")
    write_netcdf(site.data / "2.nc", truth[40:] + 1)
    site.build()
    assert (
        tick(site, instance, "retrain").skip_message == "Run first already has this training data."
    )
    write_netcdf(site.data / "0.nc", truth.where(truth.time != truth.time[5], 0)[:20])
    site.build()
    assert "1 training steps fail a check" in tick(site, instance, "retrain").skip_message
    write_netcdf(site.data / "0.nc", truth[:20] + 0.1)
    version = site.built().version
    (request,) = tick(site, instance, "retrain").run_requests
    assert request.run_config["ops"]["model_era5"]["config"]["version"] == version
    definitions = wx_assets.load_definitions(site.config)
    context = dg.build_schedule_context(instance, repository_def=definitions.get_repository_def())
    (rehash,) = definitions.resolve_schedule_def("rehash_era5").evaluate_tick(context).run_requests
    result = definitions.resolve_job_def("build_era5").execute_in_process(
        rehash.run_config, instance
    )
    assert (
        materialized(result)["file_fingerprints"].metadata["source_bytes_read"].value > truth.nbytes
    )


@pytest.mark.integration
def test_lineage_goes_both_ways(site, truth):
    site.configure(training=LINEAR)
    trained = site.command_json("train", "era5", "--run", "old", "--steps", 1)
    scores = site.command_json("evaluate", "era5", "--run", "old")
    hashed = xxhash.xxh3_128_hexdigest((site.data / "1.nc").read_bytes())
    write_netcdf(site.data / "1.nc", truth[20:40] + 1)
    site.built(), site.open(run="new")
    trace = site.command_json("lineage", "old")
    assert (trace["scores"][0]["version"], trace["checkpoint"]["params_hash"]) == (
        scores["version"],
        trained["params_hash"],
    )
    assert trace["artifacts"]["dataset"] == trained["dataset_version"]
    assert (
        f"{hashed}  data/1.nc (2001-01-06T00:00 to 2001-01-10T18:00)"
        in site.command("lineage", "old").stdout
    )
    uses = json.loads(site.command("lineage", "--file", "data/1.nc", "--json").stdout)["era5"]
    assert [(use["run"], use["content_now"]) for use in uses] == [
        ("new", "same"),
        ("old", "differs"),
    ]
