"""The manual: its commands and snippets run, its reference is today's, and its site builds."""

import importlib.util
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
import xarray as xr
from archives import ROOT
from manual import BLOCKS, PAGES, Reader, blocks_in, is_run
from public import settings_models
from public_stores import write_weatherbench2
from remotes import web_server

from wx_assets.cli import app
from wx_assets.config import schema
from wx_assets.config.events import EventFile
from wx_assets.pipeline.index.event_file import read_events
from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.settings.yaml_file import parse_document
from wx_catalog.storage import url
from wx_training import open_dataset

COMMANDS = typer.main.get_command(app).commands
# These have a test each. All other pages carry on in the tutorial's folder.
FOLLOWED_APART = {"tutorial", "how-to/graphcast", "how-to/pytorch", "how-to/weatherbench"}
# A shorter training of a smaller network, which must still do all that the tutorial promises.
SMALLER = {
    "steps 600": "steps 300",
    "steps: 600": "steps: 300",
    "training: {": "training: {model_options: {width: 16, depth: 2}, ",
    # The pages after it do less of the same work.
    "steps: 100": "steps: 20",
    "wx bench era5": "wx bench era5 --gigabytes 0.002",
    "wx compare era5": "wx compare era5 --lead-hours 24 --start-hour 0",
}


def is_settings(block):
    return block.language == "yaml" and not block.is_excused


def escapes(block):
    return not (is_run(block) or is_settings(block) or block.is_excused)


def test_every_block_is_run_or_says_why_not():
    assert [block for block in BLOCKS if escapes(block)] == []


@pytest.mark.parametrize(
    "text",
    [
        "```\nwx build\n```",
        "```bash\nwx build\n```",
        "~~~console\nwx build\n~~~",
        "Type:\n\n    wx build",
        "- Type:\n  ```text\n  wx build\n  ```",
        "<!-- not run -->\n```text\nwx build\n```",
    ],
)
def test_a_block_that_nothing_runs_is_noticed(text):
    (block,) = blocks_in("page", text)
    assert escapes(block)


@pytest.mark.integration
def test_the_tutorial_and_the_pages_after_it_on_real_era5(
    real_data, site, monkeypatch, optimizing_xla
):
    for path in (real_data / "era5_europe").iterdir():
        shutil.copyfile(path, site.data / path.name)
    site.config.unlink()
    monkeypatch.chdir(site.root)
    monkeypatch.setenv("COLUMNS", "200")
    reader = Reader(site, SMALLER)
    reader.follow("tutorial", repeating=True)
    check_the_tutorial(reader.printed)
    for page in sorted({block.page for block in BLOCKS if is_run(block)} - FOLLOWED_APART):
        reader.follow(page)

    # Fine-tuning starts where its parent ended, far below the loss of a new network.
    first, tuned = losses("era5", "first"), losses("recent", "tuned")
    assert tuned[:20].mean() < 0.6 * first[:20].mean()

    # Downscaling does better than giving each point its nearest coarse value.
    downscaling = reader.names["how-to/downscale"]
    fine, coarse = (downscaling[name].to_xarray("val").load() for name in ("fine", "coarse"))
    nearest = coarse.reindex(lat=fine.lat, lon=fine.lon, method="nearest")
    assert downscaling["rmse"] < 0.8 * np.sqrt(((nearest - fine) ** 2).mean())

    ds = open_dataset("backup", "era5", run="first")
    assert ds.version == open_dataset("catalog", "era5", "paper").version
    times = artifacts_of(ds).store.times
    events, (note,) = read_events("named", EventFile(csv="storms.csv"), Path("storms.csv"), times)
    assert [event.id for event in events] == ["Eunice"]
    assert "1 events hold no time step" in note

    wind_chill = reader.names["how-to/derive"]["wind_chill"]
    assert wind_chill(263.15, 20 / 3.6, 1.3) == pytest.approx(-18, abs=0.5)  # At -10 °C, 20 km/h.


def losses(dataset, run):
    return pd.read_csv(f"catalog/datasets/{dataset}/runs/{run}/metrics.csv").loss


def check_the_tutorial(printed):
    assert "1989-12-31T18:00 to 2020-01-01T00:00" in printed["wx init data --name era5"]
    assert "2021-07-01T12:00" in printed["wx diff downloaded"]
    assert re.search("first .* differs", printed["wx lineage --file data/era5_2021.nc"])
    assert "identical\n" in printed.values()
    rows = [line.split() for line in printed["wx evaluate era5 --run first"].splitlines()]
    scores = [row[-3:-1] for row in rows if row[2:4] in (["6", "h"], ["24", "h"])]
    assert len(scores) == 4
    assert all(float(model) < float(persistence) for model, persistence in scores)
    # Persistence RMSE on 2024 as published with the data: msl, then t2m, at 6, 24 and 72 h.
    persistence = [float(row[-2]) for row in rows if row[3:4] == ["h"]]
    assert persistence == pytest.approx([240.4, 684.9, 1161.2, 3.236, 2.366, 3.464], rel=0.01)
    first = losses("era5", "first")
    assert first[-20:].mean() < 0.5 * first[:20].mean()


@pytest.mark.integration
def test_the_weatherbench_page_on_an_imitation_of_the_bucket(site, monkeypatch):
    buckets = site.root / "buckets"
    write_weatherbench2(buckets, "2018-12-01", "2020-01-10")
    monkeypatch.chdir(site.root)
    monkeypatch.setenv("COLUMNS", "200")
    smaller = {
        "[1979, 2020]": "[2018-12, 2020-01-10]",
        "8000": "4, rollout: 1, model: linear_model:Linear",
    }
    reader = Reader(site, smaller)
    with web_server(buckets) as server:
        server.page_size = 1000
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.address)
        url._client.cache_clear()
        try:
            reader.follow("how-to/weatherbench")
        finally:
            url._client.cache_clear()
    *_, scores = reader.printed.values()
    assert re.search(r"z_500 .* 120 h", scores)
    assert re.search(r"t_850 .* 120 h", scores)


def test_the_graphcast_page_on_the_fields_that_it_asks_for(site, monkeypatch):
    levels = [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
    hours = pd.date_range("2020-01-01T01", periods=96, freq="h")
    grid = {"latitude": np.arange(50.0, 46, -1), "longitude": np.arange(5.0)}
    wind, geopotential = "m s**-1", "m**2 s**-2"
    aloft = {"t": "K", "z": geopotential, "u": wind, "v": wind, "w": "Pa s**-1", "q": "kg kg**-1"}
    files = {
        "aloft": (aloft, {"valid_time": hours[5::6], "pressure_level": levels}),
        "surface": (
            {"t2m": "K", "msl": "Pa", "u10": wind, "v10": wind},
            {"valid_time": hours[5::6]},
        ),
        "rain": ({"tp": "m"}, {"valid_time": hours}),
        "static": ({"z": geopotential, "lsm": "(0 - 1)"}, {}),
    }
    random = np.random.default_rng(0)
    for file, (variables, axes) in files.items():
        fields = xr.Dataset(coords=axes | grid)
        for name, units in variables.items():
            values = random.random(tuple(fields.sizes.values()))
            fields[name] = (tuple(fields.sizes), values, {"units": units})
        fields.to_netcdf(site.data / f"{file}.nc")
    site.config.unlink()
    monkeypatch.chdir(site.root)
    reader = Reader(site, {})
    reader.follow("how-to/graphcast")
    names = reader.names["how-to/graphcast"]
    assert names["batch"].inputs.shape == (8, 2, 83, 4, 5)
    assert names["batch"].targets.shape == (8, 1, 83, 4, 5)
    assert names["batch"].forcings.shape == (8, 3, 5, 4, 5)
    assert list(names["stream"].normalized_static) == ["lsm", "z"]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
@pytest.mark.integration
def test_the_pytorch_page_resumes_without_jax(site, truth):
    """In a process of its own, so that PyTorch's threads and memory stay out of this one."""
    site.build()
    blocks = [block.text for block in BLOCKS if block.page == "how-to/pytorch" and is_run(block)]
    train, resume, *others = blocks
    steps = [train, resume, "assert stream.samples_seen == 21 * 32", *others]
    script = "\n".join([*steps, "import sys", "assert 'jax' not in sys.modules"])
    subprocess.run([sys.executable, "-c", script], cwd=site.root, check=True)


def test_the_orbax_example_resumes_bit_for_bit(site, truth, monkeypatch):
    (example,) = [block.text for block in BLOCKS if "CheckpointManager" in block.text]
    site.build()
    monkeypatch.chdir(site.root)
    unbroken, resumed = {}, {}
    exec(example, unbroken)
    shutil.rmtree("checkpoints/100")
    exec(example, resumed)
    assert (unbroken["saved_step"], resumed["saved_step"]) == (0, 50)
    assert resumed["weights"]["gain"] == unbroken["weights"]["gain"] != 0


@pytest.mark.parametrize("block", list(filter(is_settings, BLOCKS)), ids=lambda block: block.page)
def test_each_example_of_settings_is_valid(block):
    if "datasets:" in block.text:
        assert parse_document(block.text, block.page, schema.ProjectConfig).datasets
    else:
        given = parse_document(f"source: data\n{block.text}", block.page, schema.DatasetConfig)
        assert len(given.model_fields_set) > 1


def test_the_reference_is_what_the_source_gives():
    generator = runpy.run_path(ROOT / "docs/generate.py")
    for path in generator["PAGES"]:
        page = path.read_text()
        assert "<!-- generated: " in page
        assert generator["regenerate"](page) == page, "Run `make docs`, and commit the pages."


def test_the_reference_names_every_key_and_public_name():
    def names_in(page):
        code = re.findall("`[^`\n]+`", (ROOT / "docs/reference" / page).read_text())
        return set(re.findall(r"\w+", " ".join(code)))

    keys = {key for _, model in settings_models() for key in model.model_fields}
    assert keys <= names_in("settings.md")
    for module in ("wx_training", "wx_assets", "wx_assets.sources"):
        assert set(importlib.import_module(module).__all__) <= names_in("python.md")


def test_every_link_leads_somewhere():
    """As the pages are read in a clone. The site's build checks them again in its own way."""
    for page in PAGES:
        for target, anchor in re.findall(r'(?:\]\(|src=")([^)#"]*)#?([^)"]*)', page.read_text()):
            if target.startswith("https://"):
                continue
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall("^#+ (.*)", path.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page, target)


def test_every_page_that_the_source_mentions_exists():
    mentioned = set()
    for pattern in ("wx_*/**/*.py", "wx_*/**/*.yaml", "examples/*.*", "Makefile"):
        for path in ROOT.glob(pattern):
            mentioned.update(re.findall(r"docs/[\w/-]+\.\w+", path.read_text()))
    assert mentioned
    assert [name for name in mentioned if not (ROOT / name).exists()] == []


@pytest.mark.integration
def test_the_site_builds_without_a_warning_and_needs_no_other_host(tmp_path):
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning"]
    done = subprocess.run([*command, ROOT / "docs", tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "how-to/accumulate" in (tmp_path / "searchindex.js").read_text()
    loads_from_elsewhere = r"""(<link[^>]*href=|src=|url\(|@import )["']?(https?:)?//"""
    for path in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert not re.search(loads_from_elsewhere, path.read_text()), path


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_parses(name):
    for example in re.fullmatch("Examples?: (.*)", COMMANDS[name].epilog)[1].split("; "):
        program, own, *arguments = shlex.split(example)
        assert (program, own) == ("wx", name)
        COMMANDS[name].make_context(name, arguments)
