"""Writes the reference for wx.yaml, the commands and the Python interface from wx's source.

In each page, it replaces what lies between `<!-- generated: WHAT -->` and `<!-- end -->`.
"""

import inspect
import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import docstring_parser
import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import wx_assets
import wx_training
from wx_assets.cli import app
from wx_assets.config.schema import ProjectConfig
from wx_training.__main__ import app as trainer
from wx_training.model.forecast_model import ForecastModel

PAGES = [
    Path(__file__).parent / "reference" / name
    for name in ("settings.md", "commands.md", "python.md")
]
PYTHON_INTERFACE = [
    wx_training.open_dataset,
    wx_training.Dataset,
    wx_training.Stream,
    wx_training.Batch,
    wx_training.shard_batch,
    wx_training.load_model,
    ForecastModel,
    wx_training.score,
    wx_assets.Project,
    wx_assets.load_definitions,
]
# Users get these from a function, and never call their constructors.
NOT_CONSTRUCTED = (wx_training.Dataset, wx_training.Batch, ForecastModel)
# The place that says more about a key of wx.yaml.
KEY_LINKS = {
    "DatasetConfig.source": "#for-each-source",
    "DatasetConfig.encoding": "encodings.md",
    "DatasetConfig.fingerprint": "../explanation/builds.md#how-wx-notices-a-changed-file",
    "DatasetConfig.splits": "#splits",
    "DatasetConfig.stats": "#stats",
    "DatasetConfig.audit": "#audit",
    "DatasetConfig.events": "#events",
    "DatasetConfig.executor": "#executor",
    "DatasetConfig.automation": "#automation",
    "DatasetConfig.training": "#training",
    "ProjectConfig.executor": "#executor",
    "Selection.accumulate": "../how-to/accumulate.md",
    "Selection.region": "#region",
    "Selection.convert": "../how-to/derive.md#convert-units",
    "Selection.derive": "#derive",
    "Selection.hold": "../how-to/derive.md#join-a-daily-field-to-six-hourly-data",
    "Selection.regrid": "#regrid",
    "DeriveConfig.function": "formulas.md#built-in-functions",
    "ReadOptions.h5_path": "formats.md#yearly-hdf5",
    "ReadOptions.grid": "grids.md#a-separate-grid-file",
    "ReadOptions.time_stamp": "times.md#which-time-a-period-gets",
    "ReadOptions.valid_range": "missing-values.md#valid-ranges",
    "ReadOptions.zarr_fill": "missing-values.md#zarrs-fill-value",
    "ReadOptions.reader": "../how-to/own-reader.md",
    "TrainingSettings.model": "../how-to/train.md#train-your-own-network",
    "TrainingSettings.init_from": "../how-to/fine-tune.md",
    "TrainingSettings.forcings": "../how-to/own-loop.md#choose-what-a-sample-holds",
    "TrainingSettings.loss": "../how-to/train.md#weight-the-loss",
    "TrainingSettings.members": "../how-to/train.md#train-an-ensemble",
    "TrainingSettings.launcher": "../how-to/slurm.md#launch-from-the-login-node",
}


def regenerate(page: str) -> str:
    """A page's text, with each generated part as today's source gives it."""
    writers = {"settings": settings_table, "commands": commands, "python": python_interface}

    def replace(match: re.Match[str]) -> str:
        writer, *arguments = match[1].split()
        return f"<!-- generated: {match[1]} -->\n\n{writers[writer](*arguments)}\n\n<!-- end -->"

    return re.sub(r"<!-- generated: (.*?) -->.*?<!-- end -->", replace, page, flags=re.DOTALL)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(" ".join(cell.split()) for cell in row) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(headings) + " |", "|---" * len(headings) + "|", *lines])


def _paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def _docstring(thing: Any) -> docstring_parser.Docstring:
    return docstring_parser.parse(inspect.getdoc(thing), docstring_parser.Style.GOOGLE)


def _entries(docstring: docstring_parser.Docstring, kind: str) -> dict[str, str]:
    """A docstring's `Args`, for the kind "param", or its `Attributes`, for "attribute"."""
    return {each.arg_name: each.description for each in docstring.params if each.args[0] == kind}


def settings_table(class_name: str) -> str:
    """The keys that one class of settings adds to those that it inherits."""
    model = next(each for each in _settings_classes(ProjectConfig) if each.__name__ == class_name)
    meanings = _entries(_docstring(model), "attribute")
    own_keys = [key for key in model.model_fields if key not in model.__base__.model_fields]
    if set(meanings) != set(own_keys):
        raise ValueError(
            f"{class_name}'s `Attributes` and keys differ: {meanings.keys() ^ own_keys}"
        )
    rows = []
    for key in own_keys:
        link = KEY_LINKS.get(f"{class_name}.{key}")
        label = f"[`{key}`]({link})" if link else f"`{key}`"
        if key in getattr(model, "CHANGEABLE", ()):
            label += " †"
        rows.append([label, _default_of_key(model.model_fields[key]), meanings[key]])
    return _table(["Key", "Default", "Meaning"], rows)


def _settings_classes(annotation: Any) -> Iterator[type[BaseModel]]:
    """Every class of settings within a type, and those that they inherit from."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield from annotation.__mro__
        for field in annotation.model_fields.values():
            yield from _settings_classes(field.annotation)
    for inner in get_args(annotation):
        yield from _settings_classes(inner)


def _default_of_key(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, [], {}) or isinstance(field.default, BaseModel):
        return ""
    as_yaml = json.dumps(field.default).replace('"', "")
    return f"`{as_yaml}`"


def commands() -> str:
    """A section for each `wx` command, and one for the trainer's own."""
    group = typer.main.get_command(app)
    sections = [_command(f"wx {name}", command) for name, command in group.commands.items()]
    return _paragraphs(
        *sections, _command("python -m wx_training", typer.main.get_command(trainer))
    )


def _command(name: str, command: Any) -> str:
    usage = [name]
    rows = []
    for parameter in command.params:
        if parameter.opts[0] in ("--config", "--json"):
            continue
        label = _as_typed(parameter)
        if parameter.required:
            usage.append(label)
        elif parameter.param_type_name == "argument":
            usage.append(f"[{label}]")
        has_default = parameter.default is not None and parameter.default is not False
        default = f" Default: `{parameter.default}`." if has_default else ""
        rows.append([f"`{label}`", parameter.help + default])
    example = None
    if command.epilog:
        word, _, lines = command.epilog.partition(": ")
        example = f"{word}: " + " and ".join(f"`{line}`" for line in lines.split("; "))
    usage_line = f"Usage: `{' '.join(usage)} [OPTIONS]`"
    table = _table(["Argument", "Meaning"], rows)
    return _paragraphs(f"## {name}", command.help, usage_line, table, example)


def _as_typed(parameter: Any) -> str:
    """An argument or option as a user types it, such as `DATASET` or `--run RUN`."""
    if parameter.param_type_name == "argument":
        return parameter.name.upper() + ("..." if parameter.nargs == -1 else "")
    flag = parameter.opts[0]
    if parameter.is_flag:
        return flag
    return f"{flag} {parameter.metavar or flag.rpartition('-')[2].upper()}"


def python_interface() -> str:
    """A section for each public function and class."""
    sections = []
    for thing in PYTHON_INTERFACE:
        sections.append(f"## {thing.__name__}")
        sections.append(_described(thing, None if thing in NOT_CONSTRUCTED else thing.__name__))
        if inspect.isclass(thing):
            sections.extend(_members(thing))
    return _paragraphs(*sections)


def _members(kind: type) -> Iterator[str]:
    """A section for each public property of a class, and then one for each method."""
    members = {}
    for base in reversed(kind.__mro__):
        members |= vars(base)
    public = {name: member for name, member in members.items() if not name.startswith("_")}
    for name, member in public.items():
        if isinstance(member, property | cached_property):
            yield _paragraphs(f"### {kind.__name__}.{name}", _described(member, None))
    for name, member in public.items():
        if inspect.isfunction(member):
            yield _paragraphs(f"### {kind.__name__}.{name}", _described(member, name))


def _described(thing: Any, called_as: str | None) -> str:
    """A docstring as Markdown, under the signature if `thing` is to be called by that name."""
    docstring = _docstring(thing)
    parts = [_signature(thing, called_as)] if called_as else []
    description = re.split(r"\n\n(?:Args|Attributes|Returns|Raises):\n", inspect.getdoc(thing))[0]
    for paragraph in description.split("\n\n"):
        is_code = all(line.startswith("    ") for line in paragraph.splitlines())
        parts.append(_code(textwrap.dedent(paragraph), "a sketch") if is_code else paragraph)
    for kind, heading in (("param", "Argument"), ("attribute", "Attribute")):
        rows = [[f"`{name}`", meaning] for name, meaning in _entries(docstring, kind).items()]
        if rows:
            parts.append(_table([heading, "Meaning"], rows))
    if docstring.returns:
        parts.append(f"**Returns:** {docstring.returns.description}")
    for error in docstring.raises:
        parts.append(f"**Raises `{error.type_name}`:** {error.description}")
    return _paragraphs(*parts)


def _signature(function: Any, name: str) -> str:
    """How to call a function, with its defaults. The docstring tells its types in words."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty))
    call = f"{name}{inspect.Signature(parameters)}".replace("'", '"')
    return _code(textwrap.fill(call, 80, subsequent_indent="    "), "a signature")


def _code(text: str, what: str) -> str:
    return f"<!-- not run: it is {what} -->\n```python\n{text}\n```"


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(regenerate(path.read_text(encoding="utf-8")), encoding="utf-8")
