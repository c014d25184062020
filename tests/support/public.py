"""wx's public interface as lines of text. Running this file prints them, for public.txt."""

import ast
import dataclasses
import inspect
import tempfile
import textwrap
from pathlib import Path
from typing import get_args

import typer
from pydantic import BaseModel

import wx_assets
import wx_assets.sources
import wx_training
from wx_assets.cli import app
from wx_assets.config.schema import ProjectConfig
from wx_training.__main__ import app as trainer

# The other fields of these are for wx's own formats.
DOCUMENTED = {
    "Piece": ["name", "channels", "units", "times", "lat", "lon", "calendar"],
    "Contents": ["pieces"],
}


def settings_models(annotation=ProjectConfig, place="wx.yaml"):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield place, annotation
        for key, field in annotation.model_fields.items():
            yield from settings_models(field.annotation, f"{place} {key}")
    for inner in get_args(annotation):
        yield from settings_models(inner, place)


def _arguments(name, function):
    yield name
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for at, each in enumerate(parameters):
        place = "keyword" if each.kind == each.KEYWORD_ONLY else f"argument {at}"
        yield f"{name} {place} {each.name}" + f"={each.default!r}" * (
            each.default is not each.empty
        )


def _members(name, kind):
    yield name
    if kind.__name__ in DOCUMENTED:
        yield from (
            f"{name}.{key}" for key in DOCUMENTED[kind.__name__] if key in kind.model_fields
        )
        return
    fields = (
        [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind))))
    targets = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    stored = [target.attr for target in targets if ast.unparse(target.value) == "self"]
    for key in {*vars(kind), *fields, *stored}:
        if not key.startswith("_"):
            member = getattr(kind, key, None)
            yield from (
                _arguments(f"{name}.{key}", member)
                if inspect.isfunction(member)
                else [f"{name}.{key}"]
            )


def _python():
    for module in (wx_training, wx_assets, wx_assets.sources):
        for name in module.__all__:
            thing = getattr(module, name)
            yield from (_members if inspect.isclass(thing) else _arguments)(
                f"{module.__name__}.{name}", thing
            )
    yield from _arguments("wx_training.Stream", wx_training.Stream)


def _commands():
    commands = {f"wx {name}": each for name, each in typer.main.get_command(app).commands.items()}
    for name, command in (
        commands | {"python -m wx_training": typer.main.get_command(trainer)}
    ).items():
        for at, each in enumerate(command.params):
            flag = each.opts[0]
            yield f"{name} {flag}" if flag.startswith("-") else f"{name} argument {at} {each.name}"


def _dagster():
    with tempfile.TemporaryDirectory() as folder:
        settings = (
            "datasets: {NAME: {source: data, automation: {rehash: '0 3 * * 0', retrain: true}}}"
        )
        (path := Path(folder, "wx.yaml")).write_text(settings)
        repository = wx_assets.load_definitions(path).get_repository_def()
        graph = repository.asset_graph
        yield from (f"asset {key.to_user_string()}" for key in graph.get_all_asset_keys())
        yield from (f"check {key.to_user_string()}" for key in graph.asset_check_keys)
        yield from (f"job {job.name}" for job in repository.get_all_jobs() if job.name[0] != "_")
        yield from (f"sensor {sensor.name}" for sensor in repository.sensor_defs)
        yield from (f"schedule {schedule.name}" for schedule in repository.schedule_defs)


def public_lines():
    keys = (f"{place} {key}" for place, model in settings_models() for key in model.model_fields)
    return sorted({*_python(), *_commands(), *keys, *_dagster()})


if __name__ == "__main__":
    print(*public_lines(), sep="\n")
