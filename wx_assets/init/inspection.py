"""What `wx init` does: inspect a source, write a `wx.yaml` under which it builds, and report.

It runs the first steps of a build, up to `assemble`, so it reads only the headers of the files.
"""

import os
import re
from collections import Counter
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig, ProjectConfig
from wx_assets.init.advice import advise, split_dates, static_channels_on
from wx_assets.init.template import config_text, write_new_config
from wx_assets.pipeline.assembly.assemble import Assembly, assemble
from wx_assets.pipeline.assembly.omissions import omission_warnings
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import list_source_files
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import SourceInventory, take_inventory
from wx_assets.pipeline.inventory.unmatched_options import source_warnings
from wx_assets.sources.model.found import needs_setting
from wx_catalog.errors import WxError
from wx_catalog.settings.yaml_file import parse_document
from wx_catalog.storage.address import public_settings
from wx_catalog.storage.url import Url, is_url

_MAX_GAPS_LISTED = 100
_LONGEST_NAME = 40


def init_project(source: str, path: Path, name: str | None) -> dict[str, Any]:
    """Write a new wx.yaml at `path` for a source, and return what `wx init --json` prints.

    If the source is refused but a setting would settle that, the file is still written, so that
    the user can add the setting. The report's `problem` then says which.
    """
    path = _new_config_path(path)
    settings: dict[str, Any] = {"source": _source_setting(source, path.parent)}
    name = name or _dataset_name(source)
    draft = config_text(name, settings, left_out=[])
    project = LoadedProject(path, parse_document(draft, "wx init", ProjectConfig))
    config = project.dataset(name)
    context = BuildContext.for_inspecting(project.folder(name), project.executor(config))
    found = list_source_files(project, config, only_describe=True)
    files = [  # Hashing would read every byte, so each label stands in for a hash.
        SourceFile(file.label, file.options, file.content, hash=file.label, reading="")
        for file in found
    ]

    report: dict[str, Any] = {"config": str(path), "dataset": name, "left_out": {}, "problem": None}
    try:
        inventory = take_inventory(context, files, config)
        advice = advise(inventory)
        settings |= advice.settings
        no_grid = dict.fromkeys(inventory.without_grid, "it has no latitudes and longitudes")
        report["left_out"] = advice.left_out
        if "channels" in settings:  # A build is then silent about them.
            report["left_out"] |= no_grid
        report |= _source_summary(inventory)
        report["warnings"] = advice.notes + source_warnings(config.source, files, config)
        report["warnings"] += found[0].search_notes
        advised = DatasetConfig(**settings)
        assembly = assemble(inventory, advised, project)
        report["warnings"] += inventory.notes + assembly.notes
        report["warnings"] += omission_warnings(inventory, advised, assembly)
        origins = Origins.of("", assembly, static_files=[], notes=[])
        settings["splits"] = split_dates(assembly.times, origins)
        report |= _dataset_summary(assembly, inventory)
    except WxError as error:
        if not needs_setting(error):
            raise
        report["problem"] = str(error)

    if is_url(source):
        settings["automation"] = {"watch": False}
    write_new_config(path, config_text(name, settings, list(report["left_out"])))
    return report | {"settings": public_settings(settings)}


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


def _dataset_summary(assembly: Assembly, inventory: SourceInventory) -> dict[str, Any]:
    """What `wx build` would make."""
    times = assembly.times
    rows, columns = assembly.grid.shape
    frames_before_gaps = np.flatnonzero(~times.joined).tolist()
    listed = frames_before_gaps[:_MAX_GAPS_LISTED]
    return {
        "static": sorted(static_channels_on(assembly.grid, inventory)),
        "channels": assembly.channels,
        "units": assembly.units,
        "grid": str(assembly.grid),
        "calendar": times.calendar,
        "period": [times.iso(0), times.iso(len(times) - 1)],
        "steps": len(times),
        "step": times.duration() if len(times) > 1 else None,
        "gap_count": len(frames_before_gaps),
        "gaps": [[times.iso(frame), times.iso(frame + 1)] for frame in listed],
        "store_bytes": 4 * len(times) * len(assembly.channels) * rows * columns,
    }
