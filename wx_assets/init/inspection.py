"""What `wx init` does: inspect a source, write a `wx.yaml` under which it builds, and report.

It runs the first steps of a build, up to `assemble`, so it reads the files' headers. Only of
a large source does it also read a few fields.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import ProjectConfig
from wx_assets.init.advice import Advice, advise, static_channels_on
from wx_assets.init.compactness import compact_saving
from wx_assets.init.fitting import fit_recipe
from wx_assets.init.recipe_file import read_recipe
from wx_assets.init.split_dates import split_dates
from wx_assets.init.survey import SourceSurvey, unhashed
from wx_assets.init.template import config_text, to_yaml, write_new_config
from wx_assets.pipeline.assembly.assemble import Assembly, assemble
from wx_assets.pipeline.assembly.omissions import omission_warnings
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.inputs import list_source_files
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.unmatched_options import source_warnings
from wx_assets.sources.model.found import needs_setting
from wx_catalog.channels import variable_and_level
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.yaml_file import parse_document
from wx_catalog.storage.address import public_settings
from wx_catalog.storage.url import Url, is_url
from wx_catalog.times import TimeAxis

_MAX_GAPS_LISTED = 100
_LONGEST_NAME = 40


def init_project(
    source: str, path: Path, name: str | None, recipe_name: str | None = None
) -> dict[str, Any]:
    """Write a new wx.yaml at `path` for a source, and return what `wx init --json` prints.

    If the source is refused but a setting would settle that, the file is still written, so that
    the user can add the setting. The report's `problem` then says which.
    """
    path = _new_config_path(path)
    recipe = None if recipe_name is None else read_recipe(recipe_name)
    settings: dict[str, Any] = {"source": _source_setting(source, path.parent)}
    name = name or _dataset_name(source)
    draft = _project_of(path, name, settings)
    config = draft.dataset(name)
    found = list_source_files(draft, config, only_describe=True)
    files = unhashed(found)

    report: dict[str, Any] = {"config": str(path), "dataset": name, "left_out": {}, "problem": None}
    advice = Advice({}, {}, [])
    try:
        has_period = recipe is not None and recipe.config.period is not None
        survey = SourceSurvey.of(draft, name, files, whole=has_period)
        inventory = survey.inventory(config)
        advice = fit_recipe(recipe, inventory) if recipe else advise(inventory)
        settings |= advice.settings
        report["left_out"] = advice.left_out
        if recipe:
            report |= {"recipe": recipe_name, "lacks": advice.lacks}
        elif "channels" in settings:  # A build is then silent about them.
            no_grid = "it has no latitudes and longitudes"
            report["left_out"] |= dict.fromkeys(inventory.without_grid, no_grid)
        report |= _source_summary(inventory)
        report["warnings"] = advice.notes + source_warnings(config.source, files, config)
        report["warnings"] += found[0].search_notes

        _try_settings(_project_of(path, name, settings), survey, files, settings, report)
    except WxError as error:
        if not (needs_setting(error) or "recipe" in report):
            raise
        report["problem"] = str(error)
        if recipe and "recipe" not in report:  # No header could be read to fit it to.
            settings = recipe.settings | settings

    settings["training"] = {"schedule": "fit", **settings.get("training", {})}
    if is_url(source):
        settings["automation"] = {"watch": False}
    offers = advice.offers | ({"encoding": "compact"} if "compact_saving" in report else {})
    text = config_text(
        name,
        settings,
        heading=recipe.heading if recipe else (),
        remark_on_channels=_remark_on_channels(report),
        offers=offers,
    )
    write_new_config(path, text)
    return report | {"settings": public_settings(settings), "offers": offers}


def _try_settings(
    project: LoadedProject,
    survey: SourceSurvey,
    files: list[SourceFile],
    settings: dict[str, Any],
    report: dict[str, Any],
) -> None:
    """Lay out the dataset as a build would. It adds to the report, and `splits` to the settings."""
    name = report["dataset"]
    config = project.dataset(name)
    inventory = survey.inventory(config)
    assembly = assemble(inventory, config, project)
    report["warnings"] += inventory.notes + assembly.notes
    report["warnings"] += omission_warnings(inventory, config, assembly)
    times = survey.with_later_times(assembly.times)
    origins = Origins.of("", assembly, static_files=[], notes=[])
    settings.setdefault("splits", split_dates(times, origins))
    report |= _dataset_summary(assembly, times)
    on_grid = static_channels_on(assembly.grid, inventory)
    report["static"] = sorted(on_grid if config.static is None else config.static)
    if "encoding" not in settings:
        saving = compact_saving(project, name, files, assembly, report["store_bytes"])
        if saving:
            report["compact_saving"] = round(saving, 1)


def describe_lacks(lacks: Iterable[str]) -> list[str]:
    """Channels with the levels of each variable taken together, as in "w at 50, 100"."""
    levels: dict[str, list[str]] = {}
    at_the_surface = []
    for channel in lacks:
        variable, level = variable_and_level(channel)
        if level is None:
            at_the_surface.append(to_yaml(channel))
        else:
            levels.setdefault(to_yaml(variable), []).append(f"{level:g}")
    return [f"{name} at {', '.join(some)}" for name, some in levels.items()] + at_the_surface


def _remark_on_channels(report: dict[str, Any]) -> str:
    if report.get("lacks"):
        lacks = "; ".join(describe_lacks(report["lacks"]))
        return f"The recipe also has these, which the source lacks: {lacks}."
    if report["left_out"]:
        return f"Left out: {listing(map(to_yaml, report['left_out']))}."
    return ""


def _project_of(path: Path, name: str, settings: dict[str, Any]) -> LoadedProject:
    return LoadedProject(
        path, parse_document(config_text(name, settings), "wx init", ProjectConfig)
    )


def _new_config_path(path: Path) -> Path:
    path = path.expanduser().absolute()
    if path.is_dir():
        path = path / "wx.yaml"
    if os.path.lexists(path):
        raise WxError(f"{path}: is already there. Edit it, or name a new file with --config.")
    return path


def _source_setting(source: str, config_folder: Path) -> str:
    """A relative path starts at the working folder when typed, but at wx.yaml when written."""
    is_relative = not (is_url(source) or source.startswith("~") or Path(source).is_absolute())
    if is_relative and config_folder != Path.cwd():
        return os.path.relpath(Path(source).resolve(), config_folder.resolve())
    return source


def _dataset_name(source: str) -> str:
    """A name made from the last part of the source's path that has no wildcard."""
    location = str(Url(source)) if is_url(source) else str(Path(source).expanduser().absolute())
    parts = [part for part in PurePath(location).parts if not re.search(r"[*?\[]|^\.\.$", part)]
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", PurePath(parts[-1]).stem).strip("_-")
    return name[:_LONGEST_NAME] or "weather"


def _source_summary(inventory: SourceInventory) -> dict[str, Any]:
    """How many files there are of each format, and the units and levels of each variable."""
    formats = {}
    for label, format_name in inventory.formats.items():
        block_of, _, _ = label.rpartition("#")  # The blocks of a Zarr array count as one.
        formats[block_of or label] = format_name
    variables: dict[str, dict[str, Any]] = {}
    for source_slice in inventory.source_slices:
        names = source_slice.names
        for index, channel in enumerate(names.channels):
            variable = names.variable if names.levels else channel
            facts = variables.setdefault(
                variable, {"units": source_slice.units_of(index), "levels": []}
            )
            if names.levels:
                facts["levels"] = sorted({*facts["levels"], names.levels[index]})
    return {"formats": dict(Counter(formats.values())), "variables": variables}


def _dataset_summary(assembly: Assembly, times: TimeAxis) -> dict[str, Any]:
    """What `wx build` would make."""
    rows, columns = assembly.grid.shape
    frames_before_gaps = np.flatnonzero(~times.joined).tolist()
    listed = frames_before_gaps[:_MAX_GAPS_LISTED]
    return {
        "channels": assembly.channels,
        "units": assembly.units,
        "grid": str(assembly.grid).removeprefix("of "),
        "calendar": times.calendar,
        "period": [times.iso(0), times.iso(len(times) - 1)],
        "steps": len(times),
        "step": times.duration() if len(times) > 1 else None,
        "gap_count": len(frames_before_gaps),
        "gaps": [[times.iso(frame), times.iso(frame + 1)] for frame in listed],
        "store_bytes": 4 * len(times) * len(assembly.channels) * rows * columns,
    }
