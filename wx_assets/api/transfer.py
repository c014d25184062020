"""Pushing and pulling versions, for the commands and `Project`.

A pull into a folder without a wx.yaml writes one, from the settings of the version's build.
"""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from wx_assets.api.messages import note, warn
from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import BUILT_ELSEWHERE, ProjectConfig
from wx_catalog.artifacts.folder import DatasetFolder, StrPath
from wx_catalog.errors import WxError
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.settings.yaml_file import parse_document
from wx_catalog.storage.atomic import atomic_write, explaining_write_faults
from wx_catalog.storage.location import Location, locate
from wx_catalog.transfer.contents import dataset_names
from wx_catalog.transfer.copying import CopyOptions, pull, push
from wx_catalog.transfer.shipment import Shipment

_NOT_ABOUT_DATA = ("training", "executor", "automation")  # No record that wx wrote has these.
_HEADER = "# From `wx pull`: the settings that the datasets were built with, elsewhere.\n"


def other_catalog(url: StrPath) -> Location:
    """The catalog that a user names. A relative path starts from the working folder."""
    scheme, _, rest = str(url).partition(":/")
    if rest and not rest.startswith("/") and scheme.isalnum():  # As a `Path` spoils a URL.
        raise WxError(f"An address starts with {scheme}://, and is given as text.")
    if not str(url).strip():
        raise WxError("The catalog's address is empty. Give a URL or a folder.")
    return locate(url, root=Path.cwd())


def push_dataset(
    project: LoadedProject, dataset: str, url: StrPath, options: CopyOptions
) -> dict[str, Any]:
    """Return what `wx push --json` prints for one dataset."""
    result = push(project.folder(dataset), other_catalog(url), options)
    warn(*result["warnings"])
    return result


def pull_dataset(
    project: LoadedProject, dataset: str, url: StrPath, options: CopyOptions
) -> dict[str, Any]:
    """Return what `wx pull --json` prints for one dataset, which wx.yaml need not list."""
    result, shipment = pull(other_catalog(url), project.folder(dataset), options)
    if dataset not in project.config.datasets:
        result["warnings"].append(
            f"{project.origin} does not list {dataset!r}, so only `open_dataset` finds it. For the "
            f"commands, add:\n{_as_yaml({dataset: _settings_of(dataset, shipment)})}"
        )
    warn(*result["warnings"])
    return result


def pull_into_new_project(
    config: Path, dataset: str | None, url: StrPath, options: CopyOptions
) -> dict[str, dict[str, Any]]:
    """Pull one dataset, or all, into a catalog beside `config`, and then write that file."""
    catalog = other_catalog(url)
    names = dataset_names(catalog) if dataset is None else [dataset]
    check_one_dataset(names, options)
    results = {}
    settings = {}
    for name in names:
        folder = DatasetFolder.at(config.parent / "catalog", name)
        results[name], shipment = pull(catalog, folder, options)
        warn(*results[name]["warnings"])
        settings[name] = _settings_of(name, shipment)
    with explaining_write_faults(config), atomic_write(config) as file:
        file.write((_HEADER + _as_yaml(settings)).encode())
    note(f"Wrote {config}.")
    return results


def check_one_dataset(names: list[str], options: CopyOptions) -> None:
    """Refuse a version or a run for several datasets, as it belongs to one."""
    if len(names) > 1 and (options.version or options.run):
        raise WxError(f"With a version or a run, name its dataset too: one of {', '.join(names)}.")


def _settings_of(name: str, shipment: Shipment) -> dict[str, Any]:
    """A dataset's section of wx.yaml, with the training settings of a run that came along.

    Code that another catalog names is never put where `wx status` or `wx build` would run it.
    """
    try:
        recorded = dict(shipment.records[shipment.newest_record]["settings"])
        settings = {key: value for key, value in recorded.items() if key not in _NOT_ABOUT_DATA}
        if not _names_code(settings):
            settings |= _training_of(shipment)
            parse_document(_as_yaml({name: settings}), "", ProjectConfig)
            return settings
        cause = "they name a reader or a function of its builder's own"
    except (WxError, KeyError, TypeError, ValueError):
        cause = "this wx does not know them all"
    warn(
        f"The settings of {name!r} were not taken over, as {cause}. It can be read and trained on "
        "all the same. To build it, get its wx.yaml."
    )
    return {"source": BUILT_ELSEWHERE}


def _names_code(settings: Any) -> bool:
    if isinstance(settings, list):
        return any(map(_names_code, settings))
    if not isinstance(settings, dict):
        return False
    has_code = "reader" in settings or ":" in str(settings.get("function"))
    return has_code or any(map(_names_code, settings.values()))


def _training_of(shipment: Shipment) -> dict[str, Any]:
    run = shipment.run
    facts = run.facts(run.last_step) if run else None
    if facts is None:
        return {}
    settings = TrainingSettings.from_record(facts["settings"])
    changed = settings.model_dump(mode="json", exclude_defaults=True, exclude={"launcher"})
    return {"training": changed} if changed else {}


def _as_yaml(datasets: dict[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = None
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump({"datasets": datasets}, text)
    return text.getvalue()
