"""The manual: its commands and snippets run, its settings are valid, and its tables are true."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
import typer
from public import settings_models
from ruamel.yaml import YAML

from wx_assets.cli import app
from wx_assets.config import schema, selection, sources, stats
from wx_assets.config.events import EventFile
from wx_assets.pipeline.index.event_file import read_events
from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.settings.yaml_file import parse_document

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")], key=lambda p: p.stem != "tutorial")
COMMANDS = typer.main.get_command(app).commands
TABLES = {
    "The project": schema.ProjectConfig,
    "For each dataset": schema.DatasetConfig,
    "Selecting": selection.Selection,
    "For each source": sources.SourceConfig,
    "stats": stats.StatsConfig,
    "audit": schema.AuditConfig,
    "executor": schema.ExecutorConfig,
    "automation": schema.AutomationConfig,
    "Settings": TrainingSettings,
}
# A shorter training of a smaller network, which must still do all that the tutorial promises.
SMALLER = {
    "steps 600": "steps 300",
    "steps: 600": "steps: 300",
    "training: {": "training: {model_options: {width: 16, depth: 2}, ",
}


class Block(NamedTuple):
    page: str
    comment: str
    language: str
    text: str


def blocks(*languages):
    pattern = r"(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)```"
    found = (
        Block(p.stem, *each) for p in PAGES for each in re.findall(pattern, p.read_text(), re.S)
    )
    return [b for b in found if b.language in languages and not b.comment.startswith("not run")]


def _smaller(text):
    for given, smaller in SMALLER.items():
        text = text.replace(given, smaller)
    return text


def _shell(line, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "timeout": 400}
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


def _run(line, site):
    """A plain `wx` command runs in this process, which spares it seconds of imports.

    `wx bench` does not, as this process has eight devices.
    """
    if not re.fullmatch(r"wx (?!bench)[^|&<>$*~]*", line):
        return _shell(line, site.root)
    done = site.command(*shlex.split(line)[1:])
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.mark.integration
def test_every_command_and_snippet_runs_on_real_era5(real_data, site, monkeypatch, optimizing_xla):
    """All in the tutorial's folder. A command that several pages give runs once."""
    for path in (real_data / "era5_europe").iterdir():
        shutil.copyfile(path, site.data / path.name)
    site.config.unlink()
    monkeypatch.chdir(site.root)
    monkeypatch.setenv("COLUMNS", "200")
    printed, names = {}, {}
    for block in blocks("sh", "python", "yaml"):
        if block.language == "python":
            exec(compile(block.text, f"{block.page}.md", "exec"), names)
        elif block.comment == "saved as wx.yaml":
            Path("wx.yaml").write_text(_smaller(block.text))
        for line in block.text.splitlines() if block.language == "sh" else ():
            line = line.partition("  #")[0].strip()
            is_new = block.page == "tutorial" or line not in printed
            if is_new and line != "wx ui":  # That never ends. test_daemon.py runs it.
                printed[line] = _run(_smaller(line), site)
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
    losses = pd.read_csv("catalog/datasets/era5/runs/first/metrics.csv").loss
    assert losses[-20:].mean() < 0.5 * losses[:20].mean()
    (table,) = blocks("csv")
    Path("storms.csv").write_text(table.text)
    times = artifacts_of(names["ds"]).store.times
    events, (note,) = read_events("named", EventFile(csv="storms.csv"), Path("storms.csv"), times)
    assert [event.id for event in events] == ["Eunice"]
    assert "1 events hold no time step" in note


def test_the_orbax_example_resumes_bit_for_bit(site, truth, monkeypatch):
    (example,) = [block.text for block in blocks("python") if "CheckpointManager" in block.text]
    site.build()
    monkeypatch.chdir(site.root)
    unbroken, resumed = {}, {}
    exec(example, unbroken)
    shutil.rmtree("checkpoints/100")
    exec(example, resumed)
    assert (unbroken["saved_step"], resumed["saved_step"]) == (0, 50)
    assert resumed["weights"]["gain"] == unbroken["weights"]["gain"] != 0


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.page)
def test_each_example_of_settings_is_valid(block):
    if "datasets:" in block.text:
        assert parse_document(block.text, block.page, schema.ProjectConfig).datasets
    else:
        given = parse_document(f"source: data\n{block.text}", block.page, schema.DatasetConfig)
        assert len(given.model_fields_set) > 1


@pytest.mark.parametrize("heading", TABLES)
def test_each_table_of_keys_matches_its_model(heading):
    page = ROOT / "docs" / ("how-to/train.md" if heading == "Settings" else "reference/settings.md")
    section = page.read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    model, listed = TABLES[heading], []
    for keys, default in re.findall(r"^\| (`.*?) \| ?(.*?) \|", section, re.M):
        for key in re.findall(r"`(\w+)`", keys):
            listed.append(key)
            field = model.model_fields[key]
            assert field.is_required() == (default == "required")
            if re.fullmatch("`[^`]*`", default) and field.default is not None:
                value = YAML(typ="safe").load(default.strip("`"))
                assert value == field.default or {0: 1, **value} == field.default
            else:
                assert not isinstance(field.default, int | float | str), f"{key} has a default"
    inherited = selection.Selection.model_fields if model is schema.DatasetConfig else {}
    assert sorted(listed) == sorted(model.model_fields.keys() - inherited)


def test_every_other_key_is_explained_somewhere():
    named = set(
        re.findall(r"\w+", " ".join(re.findall("`[^`\n]+`", "".join(p.read_text() for p in PAGES))))
    )
    assert {key for _, model in settings_models() for key in model.model_fields} <= named


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), target
            if anchor:
                headings = re.findall("^#+ (.*)", path.read_text(), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_parses(name):
    for example in re.fullmatch("Examples?: (.*)", COMMANDS[name].epilog)[1].split("; "):
        program, own, *arguments = shlex.split(example)
        assert (program, own) == ("wx", name)
        COMMANDS[name].make_context(name, arguments)
