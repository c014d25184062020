"""Training from a remote catalog, and moving a run between catalogs."""

import json
import shutil

import pytest
from archives import Site
from runs import SMALL, Recorder, run
from test_push_and_pull import empty_site, pull, push

from wx_catalog.settings.training import TrainingSettings
from wx_training import WxError
from wx_training.evaluate.evaluation import evaluate
from wx_training.train.run import train

pytestmark = pytest.mark.integration


def remote_site(root, catalog, **settings):
    site = Site(root)
    project = {"catalog": catalog, "output": "out", "datasets": {"era5": {"training": SMALL}}}
    site.config.write_text(json.dumps(project | settings))
    return site


def test_a_run_resumes_bit_for_bit_wherever_it_moves(grown, cloud, tmp_path):
    home = Site(shutil.copytree(grown.root, tmp_path / "home"))
    straight = run(home, "straight", steps=12)["params_hash"]
    run(home, "moved", steps=4)
    push(home.catalog, "gs://b/c", run="moved")

    pulled = empty_site(tmp_path / "pulled")
    assert pulled.command_json("pull", "gs://b/c", "--run", "moved")["era5"]["run"] == "moved"
    settings = pulled.project.dataset("era5").training
    assert settings.record() == TrainingSettings(**SMALL).record()
    assert pulled.command_json("lineage", "moved") == home.command_json("lineage", "moved")
    train(
        pulled.folder, "moved", settings.model_copy(update={"steps": 8, "devices": 1}), Recorder()
    )
    push(pulled.catalog, "gs://b/c", run="moved")
    with pytest.raises(WxError, match="its run 'moved' is another one, or is further on"):
        push(home.catalog, "gs://b/c", run="moved")
    pull("gs://b/c", home.catalog, run="moved")

    address = f"{cloud.web}/c?token=SECRET"
    remote = remote_site(tmp_path / "remote", address, cache="cache", cache_limit="1GB")
    shutil.copytree(home.home / "runs", remote.root / "out/datasets/era5/runs")
    result = remote.command_json("train", "era5", "--run", "moved", "--steps", 12)
    assert result["params_hash"] == straight
    assert list(remote.root.glob("cache/**/fields/c.*"))
    scores = [
        evaluate(site.folder, name, Recorder(), lead_hours=6)["scores"]
        for site, name in ((remote, "moved"), (home, "straight"))
    ]
    assert scores[0] == scores[1]
    files = [path for path in remote.root.glob("*/**/*") if path.is_file()]
    assert not [path for path in files if b"SECRET" in path.read_bytes()]


def test_commands_read_a_remote_catalog_and_refuse_to_change_it(grown, cloud, tmp_path):
    push(grown.catalog, "gs://b/c", version="old")
    push(grown.catalog, "gs://b/c")
    site = remote_site(tmp_path / "site", "gs://b/c")
    assert site.command_json("status")["era5"]["up_to_date"]
    assert site.command_json("log") == grown.command_json("log")
    assert site.command_json("diff", "old") == grown.command_json("diff", "old")
    timed = site.command_json("bench", "--passes", 2, "--batch-size", 8)["era5"]
    assert timed["cache"] == "remote"
    for command in (["build"], ["gc"], ["verify"], ["tag", "mine"], ["pull", cloud.web]):
        assert "is remote" in site.command(*command).stderr
    site = remote_site(tmp_path / "site", "gs://b/c", output=None)
    assert "Set `output`" in site.command("train", "era5", "--run", "a").stderr
