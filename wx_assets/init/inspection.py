"""What a source holds, and the settings under which it builds. Reads headers only."""

import os
import re
from collections import Counter
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from wx_assets.config.project import Project
from wx_assets.config.schema import DatasetConfig, ProjectConfig
from wx_assets.init.advice import advise, split_dates
from wx_assets.init.template import write_config
from wx_assets.pipeline.assembly.assemble import Assembly, assemble
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import list_source_files
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import SourceInventory, take_inventory
from wx_assets.sources.model.found import needs_setting
from wx_assets.sources.model.orientation import same_grid
from wx_catalog.errors import WxError
from wx_catalog.settings.yaml_file import parse_document
from wx_catalog.storage.url import Url, is_url

_MOST_GAPS = 100


def start_project(source: str, path: Path, name: str | None) -> dict[str, Any]:
    """Where a setting can cure a refusal, the file is still written, and `problem` says which."""
    path = path.expanduser().absolute()
    path = path / "wx.yaml" if path.is_dir() else path
    if os.path.lexists(path):
        raise WxError(f"{path}: is already there. Edit it, or name a new file with --config.")
    settings: dict[str, Any] = {"source": _as_setting(source, path.parent)}
    name = name or _name_for(source)
    text = write_config(None, name, settings, {})
    project = Project(path, parse_document(text, "wx init", ProjectConfig))
    config = project.dataset(name)
    context = BuildContext.for_inspecting(project.folder(name), project.executor(config))
    files = [
        SourceFile(f.label, f.options, f.content, f.label, "")
        for f in list_source_files(project, config, only_describe=True)
    ]
    result: dict[str, Any] = {"config": str(path), "dataset": name, "left_out": {}, "problem": None}
    try:
        found = take_inventory(context, files, config)
        advised, result["left_out"] = advise(found)
        settings |= advised
        result |= _found(found)
        assembly = assemble(found, DatasetConfig(**settings))
        settings["splits"] = split_dates(assembly.times, Origins.of("", assembly, [], []))
        result |= _to_come(assembly, found)
    except WxError as error:
        if not needs_setting(error):
            raise
        result["problem"] = str(error)
    if is_url(source):
        settings["automation"] = {"watch": False}
    write_config(path, name, settings, result["left_out"])
    return result | {"settings": settings}


def _as_setting(source: str, home: Path) -> str:
    if is_url(source) or source.startswith("~") or Path(source).is_absolute():
        return source
    return os.path.relpath(Path(source).resolve(), home.resolve()) if home != Path.cwd() else source


def _name_for(source: str) -> str:
    """That of the source's last part without a wildcard."""
    place = str(Url(source)) if is_url(source) else str(Path(source).expanduser().absolute())
    parts = [part for part in PurePath(place).parts if not re.search(r"[*?\[]|^\.\.$", part)]
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", PurePath(parts[-1]).stem).strip("_-")
    return name[:40] or "weather"


def _found(found: SourceInventory) -> dict[str, Any]:
    stores = {label.rpartition("#")[0] or label: kind for label, kind in found.formats.items()}
    variables: dict[str, dict[str, Any]] = {}
    for source_slice in found.source_slices:
        names = source_slice.names
        for at, channel in enumerate(names.channels):
            facts = {"units": source_slice.unit(at), "levels": []}
            own = variables.setdefault(names.variable if names.levels else channel, facts)
            own["levels"] = sorted({*own["levels"], *(names.levels or ())[at : at + 1]})
    return {"formats": dict(Counter(stores.values())), "variables": variables}


def _to_come(assembly: Assembly, found: SourceInventory) -> dict[str, Any]:
    times, grid = assembly.times, assembly.grid
    gaps = np.flatnonzero(~times.joined).tolist()
    fitting = (
        source_slice for source_slice in found.static if same_grid(source_slice.subset.grid, grid)
    )
    return {
        "static": sorted(
            {name for source_slice in fitting for name in source_slice.names.channels}
        ),
        "channels": assembly.channels,
        "units": assembly.units,
        "grid": str(grid),
        "calendar": times.calendar,
        "period": [times.iso(0), times.iso(len(times) - 1)],
        "steps": len(times),
        "step": times.duration() if len(times) > 1 else None,
        "gap_count": len(gaps),
        "gaps": [[times.iso(at), times.iso(at + 1)] for at in gaps[:_MOST_GAPS]],
        "store_bytes": 4 * len(times) * len(assembly.channels) * grid.shape[0] * grid.shape[1],
        "warnings": found.notes + assembly.notes,
    }
